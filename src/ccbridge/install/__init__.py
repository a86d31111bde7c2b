"""What `ccb init` puts in the two CLIs' settings, and whether it works."""
