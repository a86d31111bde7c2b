"""`debate`."""
