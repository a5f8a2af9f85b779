"""Tells the cells that a declared type holds for from those that `on_error: skip` sets aside with their rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tidegate.formats.cell_reading import Reading

Read = Callable[[Sequence[str]], Reading | None]


def fitting_cells(known: Sequence[str], new: Sequence[str], read: Read) -> list[str]:
    """Those of the new cells that can be read together with the known ones.

    Of two spellings that exclude each other, the more common one fits. If some cells could be in either, as
    01/02/2024 among 13/02/2024 and 02/13/2024, both are given, so that the column is refused.
    """
    if read([*known, *new]):
        return list(new)
    taken: list[str] = []
    odd = []
    for group in sorted(_by_reading(new, read), key=len, reverse=True):
        if read([*known, *taken, *group]):
            taken += group
        else:
            odd.append(group)
    examples = [group[0] for group in _by_reading(filter(str.strip, (*known, *taken)), read)] if odd else []
    return taken + [group[0] for group in odd if any(read([example, group[0]]) for example in examples)]


def _by_reading(cells: Iterable[str], read: Read) -> list[list[str]]:
    """Groups the cells by how each would be read alone, and leaves out those that cannot be."""
    groups = defaultdict(list)
    for cell in cells:
        if reading := read([cell]):
            groups[reading].append(cell)
    return list(groups.values())
