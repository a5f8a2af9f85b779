"""Turns a graph of stages into DuckDB queries that compute only the slots that are asked for."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tidegate.plan.sql import Guess, Slot, Sql, joined, raise_refusal
from tidegate.plan.stages import Scan, ScanUse, Select, Stage, Stored, scan_for


class Query(NamedTuple):
    """One SELECT, with the views that it reads and its order."""

    views: str
    columns: str
    source: str
    order: str
    # The stored stages that it reads.
    reads: list[Stored]

    @property
    def text(self) -> str:
        order_by = f" ORDER BY {self.order}" if self.order else ""
        return f"WITH {self.views}\nSELECT {self.columns} FROM {self.source}{order_by}"


class Fill(NamedTuple):
    """The query that fills the table of a stored stage."""

    stage: Stored
    slots: frozenset[Slot]
    query: Query
    # False if its one reader goes through all rows once, so that they need not be held.
    is_held: bool = True


class Program:
    """The tables to fill, in order, and then the query for `outputs`."""

    def __init__(
        self,
        stage: Stage,
        outputs: list[Sql],
        order: tuple[Sql, ...],
        filled: Mapping[Stored, frozenset[Slot]],
    ) -> None:
        self.filled = filled
        self.needed: dict[Stage, set[Slot]] = defaultdict(set)
        self.guesses: set[Guess] = set()
        self.counted: set[Stored] = set()
        self.stages = stages = self._find_needs(stage, joined([*outputs, *order]))
        raise_refusal(self.guesses)
        self._use = ScanUse.STORED
        self.fills = [self.fill(item) for item in stages if isinstance(item, Stored) and item not in filled]
        self._use = ScanUse.STREAMED
        self.result = self._select(stage, [output.text for output in outputs], order)

    def _find_needs(self, last: Stage, wanted: Sql) -> list[Stage]:
        """Walk from the last stage back, so that each one is reached after all that use it."""
        self.needed[last] |= wanted.slots
        self.guesses |= wanted.guesses
        pending, visited = [(-last.number, last)], []
        while pending:
            _, stage = heapq.heappop(pending)
            visited.append(stage)
            needed = self.needed[stage]
            if isinstance(stage, Stored) and stage.position in needed:
                self.counted.add(stage)
            if isinstance(stage, Stored) and stage in self.filled:
                assert needed <= self.filled[stage] | {stage.position, stage.rank}, (
                    "rows that are read twice must be kept"
                )
                continue
            if isinstance(stage, Stored):
                needed |= stage.inspected
                needed -= {stage.position, stage.rank}
            uses = [stage.defines[slot] for slot in needed if slot in stage.defines]
            uses += stage.order if isinstance(stage, Stored) else [stage.clauses] if isinstance(stage, Select) else []
            used = joined(uses)
            self.guesses |= used.guesses
            from_parents = used.slots | (needed - stage.defines.keys())
            for parent in stage.parents:
                if parent not in self.needed:
                    heapq.heappush(pending, (-parent.number, parent))
                self.needed[parent] |= from_parents if len(stage.parents) == 1 else from_parents & self._offers(parent)
        return visited[::-1]

    def _offers(self, last: Stage) -> set[Slot]:
        slots: set[Slot] = set()
        for stage in _ancestry(last, stop_at=self.filled):
            slots |= stage.defines.keys()
            if isinstance(stage, Stored):
                slots |= {stage.position, stage.rank, *self.filled.get(stage, ())}
        return slots

    def columns(self, stage: Stage) -> list[str]:
        """A stage's select list.

        Defined slots come first and in their own order, which is the order in which users' SQL sees them.
        """
        needed = self.needed[stage]
        defined = [f"{value.text} AS {slot.name}" for slot, value in stage.defines.items() if slot in needed]
        return defined + sorted(slot.name for slot in needed if slot not in stage.defines)

    def fill(self, stage: Stored) -> Fill:
        return Fill(
            stage,
            frozenset(self.needed[stage]),
            self._select(stage.parents[0], self.columns(stage), stage.order),
        )

    def _select(self, source: Stage, columns: list[str], order: tuple[Sql, ...]) -> Query:
        stages = sorted(_ancestry(source, stop_at=None), key=lambda stage: stage.number)
        views = ",\n".join(f"{stage.name} AS NOT MATERIALIZED ({self.view(stage)})" for stage in stages)
        reads = [stage for stage in stages if isinstance(stage, Stored)]
        return Query(views, or_nothing(columns), source.name, joined(order).text, reads)

    def view(self, stage: Stage) -> str:
        if isinstance(stage, Stored):
            # Not a star: a query over one of 500 columns would spend most of its time binding the others.
            held = sorted(f"{slot.name}, " for slot in self.needed[stage] - {stage.position, stage.rank})
            places = f"rowid AS {stage.position.name}, rowid AS {stage.rank.name}"
            return f"SELECT {''.join(held)}{places} FROM {stage.storage}"
        if isinstance(stage, Scan):
            guessed = {guess.column for guess in self.guesses if guess.source is stage.source}
            clauses = scan_for(self._use, stage.source, self.needed[stage], guessed)
        else:
            assert isinstance(stage, Select)
            clauses = stage.clauses.text
        return f"SELECT {or_nothing(self.columns(stage))} {clauses}"


def or_nothing(columns: list[str]) -> str:
    return ", ".join(columns) or "1 AS _tg0"


def _ancestry(last: Stage, stop_at: Collection[Stored] | None) -> set[Stage]:
    """A stage and those that feed it, up to the given stored stages, or up to any if none are given."""
    found, pending = {last}, [last]
    while pending:
        stage = pending.pop()
        if not (isinstance(stage, Stored) and (stop_at is None or stage in stop_at)):
            pending += [parent for parent in stage.parents if parent not in found]
            found.update(stage.parents)
    return found
