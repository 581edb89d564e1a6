"""`hibiki service`, which makes a worker a launchd daemon."""
