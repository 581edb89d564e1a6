"""`hibiki submit`."""
