"""Downloading what a job made."""
