"""The worker's side of live sessions."""
