"""The language server: diagnostics, quick fixes, completion, hover and definitions for an editor."""
