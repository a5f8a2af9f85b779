"""Pipeline files: values with positions, variables, and diagnostics."""
