"""Matches XML elements to `tagname`, which is a name or a path."""

from collections.abc import Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.formats.files import bad_data
from tidegate.plan.names import folded

# The tags from the root down to an element.
ElementPath = tuple[str, ...]
_MAX_SHOWN_LEVELS = 5


def is_named(path: ElementPath, tagname: str) -> bool:
    """Whether a path ends with the steps of `tagname`. With a slash before them, they start at the root."""
    steps = folded(tagname).removeprefix("/").split("/")
    if len(steps) > len(path) or (tagname.startswith("/") and len(steps) < len(path)):
        return False
    pairs = zip(steps, path[-len(steps) :], strict=True)
    return all(step in (folded(tag), folded(tag.rpartition(":")[2])) for step, tag in pairs)


def ask_for_level(file: str, paths: Sequence[ElementPath]) -> Mistake:
    choices = ", or ".join(f"tagname: /{'/'.join(path)}" for path in paths[:_MAX_SHOWN_LEVELS])
    cause = f"<{paths[0][-1]}> is nested in itself, so the records could be at more than one level"
    return bad_data(file, None, cause, f"name the level by its path: use {choices}", "ambiguous-layout")
