"""One recording's way: cut it, translate each piece, judge it, and join the pieces."""
