"""Runs unit tests: a transform on given rows, with no connection."""
