"""Both CLIs side by side in a terminal."""
