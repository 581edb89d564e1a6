"""Fetching the recordings that jobs name by URL."""
