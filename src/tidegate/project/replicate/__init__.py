"""A project's `replicate` section, which stands for a source and a target for each table."""
