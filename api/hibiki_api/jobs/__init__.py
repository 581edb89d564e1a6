"""Submitting, following, canceling and deleting jobs."""
