"""Previews a run: loads stand-ins of the targets, and compares each with what it was."""
