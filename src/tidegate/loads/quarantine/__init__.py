"""Rows that a load sets aside: those that break a check with `on_fail: quarantine`, and its files' rejects."""
