"""Runs: their folders, statuses, journal and turns."""
