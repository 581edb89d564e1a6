"""`hibiki live`."""
