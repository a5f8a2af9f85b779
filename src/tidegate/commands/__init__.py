"""Data commands. Each is declared once; see `declaration`."""
