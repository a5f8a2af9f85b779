"""How rows are computed: a graph of scans, selects and stored tables."""

import itertools
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any, Protocol, runtime_checkable

from tidegate.plan.sql import Slot, Sql, fresh_name, sql

_numbers = itertools.count()


class Scannable(Protocol):
    """An input that a `Scan` can read."""

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        """Clauses that give these slots for every row, and fail on a row that breaks a guess."""


class ScanUse(Enum):
    """What becomes of a scan's rows."""

    STREAMED = "all are passed on"
    STORED = "all go into a table"
    PARTIAL = "only the first are read"


@runtime_checkable
class TunableScannable(Protocol):
    """An input that is read faster if it knows the use."""

    def scan_for(self, use: ScanUse, slots: Collection[Slot], guessed: Collection[str]) -> str:
        """Like `Scannable.scan`."""


def scan_for(use: ScanUse, source: Scannable, slots: Collection[Slot], guessed: Collection[str]) -> str:
    if isinstance(source, TunableScannable):
        return source.scan_for(use, slots, guessed)
    return source.scan(slots, guessed)


class Stage:
    """One node of the graph. It passes on the slots of its parents, and adds those that it defines."""

    def __init__(self, parents: "tuple[Stage, ...]", defines: Mapping[Slot, Sql]) -> None:
        self.name = fresh_name()
        # A stage is made after its parents, so this sorts any graph.
        self.number = next(_numbers)
        self.parents = parents
        self.defines = defines
        self.depth: int = 1 + max((parent.depth for parent in parents), default=0)

    @property
    def table(self) -> Sql:
        return Sql(self.name)


class Scan(Stage):
    """The first stage of a graph: the rows of an input."""

    def __init__(self, source: Scannable, slots: Collection[Slot]) -> None:
        super().__init__((), {slot: Sql(slot.name) for slot in slots})
        self.source = source


class Select(Stage):
    """`SELECT <slots> <clauses>`. The clauses must read every row of a parent that is not stored."""

    def __init__(self, parents: tuple[Stage, ...], clauses: Sql, defines: Mapping[Slot, Sql] | None = None) -> None:
        super().__init__(parents, defines or {})
        self.clauses = clauses


class FirstOfEach(Select):
    """The first row of each group. An engine for which another query is cheaper may use that instead."""

    def __init__(self, parent: "Stored", key: Sql) -> None:
        template = "FROM {0} WHERE {1} IN (SELECT min({1}) FROM {0} GROUP BY {2})"
        super().__init__((parent,), sql(template, parent.table, parent.rank.sql, key))
        self.key = key
        self.rank = parent.rank


Inspection = Callable[[Callable[[str], list[tuple[Any, ...]]], str], None]


class Stored(Stage):
    """Its parent's rows, computed once and numbered from 0 in the given order.

    Once the table is filled, an inspection gets a way to query and the table's name. It may read the
    `inspected` slots, and raises to stop the run.
    """

    def __init__(
        self,
        parent: Stage,
        order: tuple[Sql, ...],
        defines: Mapping[Slot, Sql] | None = None,
        inspection: Inspection | None = None,
        inspected: frozenset[Slot] = frozenset(),
    ) -> None:
        super().__init__((parent,), defines or {})
        self.depth = 0
        self.storage = f"{self.name}_rows"
        self.order = order
        self.position = Slot()
        # Rises with the position but may skip numbers, which costs a cluster less.
        self.rank = Slot()
        self.inspection = inspection
        self.inspected = inspected
