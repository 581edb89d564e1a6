"""`hibiki translate`."""
