"""All that ccb knows of Codex's flags, files and events."""
