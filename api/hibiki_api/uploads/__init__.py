"""Uploads that go straight to storage, for a job to use afterwards."""
