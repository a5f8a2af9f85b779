"""Texts made from a plan."""
