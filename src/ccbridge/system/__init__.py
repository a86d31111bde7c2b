"""Processes, their cancellation, and every difference between operating systems."""
