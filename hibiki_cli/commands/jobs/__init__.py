"""`hibiki jobs`."""
