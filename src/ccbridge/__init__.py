"""Make Claude Code and Codex work together."""
