"""Assembles a project folder into one spec."""
