"""A long recording's pieces: stored as they finish, and shared with idle workers."""
