"""Telling an app that its job has ended, as Standard Webhooks specifies."""
