"""Finds stray rows: those that a target has beyond the number that its loads have written.

One by one, a row that someone added looks like a row that the source has dropped since it was loaded.
"""

from typing import NamedTuple

from tidegate.document.wording import counted
from tidegate.loads.verify.differences import Differences


class Strays(NamedTuple):
    """How many of the rows that a target seems to keep no load can have written."""

    rows: int = 0
    # Whether they are all of those rows. Otherwise nothing tells which they are.
    are_known: bool = False
    notes: tuple[str, ...] = ()


def strays_in(found: Differences, written: int | None, unread: int) -> Strays:
    """`written` is the state's count, if it has one. The target has `unread` rows besides those of `found`."""
    tally = found.tally()
    if not (dropped := tally.get("dropped", 0)):
        return Strays()
    if written is None:
        return Strays(notes=("the target has no count of the rows that loads wrote, so one added by hand looks kept",))
    excess = found.actual_count() + unread - written
    if (lost := -excess - tally.get("missing", 0)) > 0:
        return Strays(notes=(f"the target has {counted(lost, 'row')} fewer than its loads wrote",))
    # Rows that were deleted by hand hide as many added ones. They may also never have been loaded, so do not count.
    rows = min(max(excess - tally.get("extra", 0), 0), dropped)
    if not rows:
        return Strays()
    note = f"the target has {counted(rows, 'row')} more than its loads wrote"
    if rows < dropped:
        note += f", among the {dropped:,} that the input does not give"
    return Strays(rows, rows == dropped, (f"{note}: delete them, or accept them with --repair --old-rows keep",))
