"""Who may call: keys, the guard that stands in for them, and signed links."""
