"""Tells whether a checkpoint is any good."""
