"""A run's life: starting, working, resuming, stopping, delivering and removing it."""
