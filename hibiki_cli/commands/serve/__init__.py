"""`hibiki serve`."""
