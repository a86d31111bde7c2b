"""Runs: their folders, journal, turns, worker and reports."""
