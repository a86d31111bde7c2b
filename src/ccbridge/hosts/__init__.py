"""Setting up the two CLIs that host the live bridge."""
