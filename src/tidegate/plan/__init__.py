"""The plan that a pipeline compiles to, and the relations that its steps lower to."""
