"""The conversation that a run comes from."""
