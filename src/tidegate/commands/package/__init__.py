"""Frictionless data packages."""
