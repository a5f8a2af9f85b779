"""Checks and runs a plan."""
