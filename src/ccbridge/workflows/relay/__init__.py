"""`relay` and `codify`."""
