"""Sandboxes: a DuckDB file or a schema that takes the place of a spec's targets."""
