"""A run's result in each format."""
