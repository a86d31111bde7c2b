"""Commands, their environment, the sandbox and protection. Nothing here needs a run."""
