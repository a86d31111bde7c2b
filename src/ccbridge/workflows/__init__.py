"""Workflows are plain functions of a run. Resuming calls one again; finished steps replay."""
