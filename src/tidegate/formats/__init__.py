"""Reading and writing data files under the rules in docs/values.md."""
