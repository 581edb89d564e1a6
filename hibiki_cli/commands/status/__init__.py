"""`hibiki status`."""
