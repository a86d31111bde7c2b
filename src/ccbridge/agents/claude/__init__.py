"""All that ccb knows of Claude Code's flags, files and events."""
