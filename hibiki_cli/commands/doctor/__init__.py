"""`hibiki doctor`."""
