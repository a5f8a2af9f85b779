r"""Keeps text such as `\\N`, which is `\N` once it is unescaped, from being taken for one of the `null_values`."""

from tidegate.formats.options import ReadOptions
from tidegate.plan.sql import string

# Follows such a cell in a file's CSV copy, until nulls have been told from text. Unicode keeps it for internal use.
NOT_NULL = "\ufdd0"


def nulls_with_escape(options: ReadOptions) -> list[str]:
    """The `null_values` that hold the `escapechar`."""
    return [word for word in options.null_values if options.escapechar and options.escapechar in word]


def unmarked(cell: str) -> str:
    return f"replace({cell}, {string(NOT_NULL)}, '')"
