"""Checks on rows. A check is a condition for the offending rows; counting them is written once."""
