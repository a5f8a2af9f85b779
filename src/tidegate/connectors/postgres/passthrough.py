"""Passes a table's rows into PostgreSQL as the bytes of a COPY, which nothing on the way decodes."""

import collections
import contextlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from tidegate.connectors.connector import Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import column_types, snapshots
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.postgres.destination import PostgresDestination
from tidegate.connectors.postgres.dialect import bare, base_of, described
from tidegate.connectors.selection import is_query
from tidegate.document.diagnostic import Mistake
from tidegate.plan import types
from tidegate.plan.sql import quoted

# Built-in types whose binary form means the same in every database. Their arrays do too, as their items' oids are
# fixed. Text is converted to UTF-8 on the way.
_PORTABLE = frozenset(
    (
        *("boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "bytea", "uuid"),
        *("text", "character varying", "character", "json", "jsonb", "date", "interval"),
        *("time without time zone", "timestamp without time zone", "timestamp with time zone"),
    )
)
# An older server would take the bytes of an infinite interval for a very long one.
_INFINITE_INTERVALS_SINCE = 170000


class Copied(NamedTuple):
    touched: int
    # The rows of each query that was sent along.
    answers: list[list[tuple[Any, ...]]]


class Pipe(ABC):
    """Copies some columns of a source's table into a table of the target's open transaction."""

    # How COPY is to read the bytes.
    options: ClassVar[str]

    def __init__(
        self,
        source: Any,
        name: str,
        columns: Sequence[StoredColumn],
        sent: Sequence[StoredColumn],
        window: Window | None,
    ) -> None:
        self.source = source
        self.name = name
        self.columns = tuple(columns)
        self.sent = tuple(sent)
        self.table: str | None = None if is_query(name) else source.whole_table(name)
        self.from_clause = source.from_item(name) + source.where(window)
        # The mistake that stopped a copy, if the source was its cause.
        self.source_failure: Mistake | None = None

    @staticmethod
    @abstractmethod
    def sent_as(column: StoredColumn, source: Any, target: Postgres) -> StoredColumn | None:
        """Describes the form in which a source's column crosses. None if only the engine can carry it."""

    @abstractmethod
    def blocks(self) -> Generator[bytes, None, None]:
        """Gives the source's rows as COPY reads them."""

    def fits_table(self, target: PostgresDestination, stored: Sequence[StoredColumn]) -> bool:
        """Whether COPY can write the bytes straight into the target, and does there just what INSERT would."""
        table = target.facts.table
        if table.is_view or table.has_children or table.has_row_security or target.has_triggers:
            return False
        return all(
            (held.name, held.native) == (sent.name, sent.native) and not held.is_generated
            for held, sent in zip(stored, self.sent, strict=True)
        )

    def into(self, target: Postgres, table: str, is_new: bool = False, then: Sequence[str] = ()) -> Copied:
        """Copies the rows, and runs queries on them in the same round trip.

        Rows of a table that `is_new` in this transaction are frozen, so no later reader has to write them again.
        """
        names = ", ".join(quoted(column.name) for column in self.sent)
        statement = f"COPY {table} ({names}) FROM STDIN ({self.options}{', FREEZE' if is_new else ''})"
        blocks = self._noting_failure()
        try:
            # A source that cannot be read fails here, before the target's COPY has begun.
            first = next(blocks, b"")
            copied, *answers = target.driver.copy_in(statement, itertools.chain([first], blocks), then)
        except Mistake:
            self._drain(blocks)
            raise
        finally:
            blocks.close()
        return Copied(copied.touched, [answer.rows for answer in answers])

    def _noting_failure(self) -> Generator[bytes, None, None]:
        try:
            yield from self.blocks()
        except Mistake as mistake:
            self.source_failure = mistake
            raise

    def _drain(self, blocks: Iterator[bytes]) -> None:  # noqa: B027
        """Deals with the rows that are left when the target has refused some."""


class BinaryPipe(Pipe):
    """Passes the bytes of one PostgreSQL database's binary COPY on to another."""

    options = "FORMAT binary"
    source: Postgres

    @staticmethod
    def sent_as(column: StoredColumn, source: Postgres, target: Postgres) -> StoredColumn | None:
        """A domain crosses as the type that it restricts. A type that the engine reads as its text crosses as that."""
        base = base_of(column)
        item = bare(base).removesuffix("[]")
        if source.dialect.is_taken_as_text(column):
            return None
        is_too_old = source.driver.server_version >= _INFINITE_INTERVALS_SINCE > target.driver.server_version
        if item == "interval" and is_too_old:
            return None
        if item in _PORTABLE:
            return described(column.name, base)
        return described(column.name, "text") if column.type == types.TEXT else None

    @property
    def _query(self) -> str:
        return f"SELECT {', '.join(map(self._value, self.columns, self.sent))} FROM {self.from_clause}"

    def _value(self, column: StoredColumn, sent: StoredColumn) -> str:
        """Casts every column: bytes do not say their type, and the table may have been altered since it was described.

        The cast has no size, at which it would cut a text short.
        """
        unlimited = re.sub(r"^character(?! varying)", "bpchar", bare(sent.native))
        return f"CAST({self.source.dialect.plain(quoted(column.name), column)} AS {unlimited})"

    def blocks(self) -> Generator[bytes, None, None]:
        driver = self.source.driver
        rewritten = [snapshots.REWRITTEN_TABLES] if driver.snapshot_id else []
        then = [*rewritten]
        if self.table:
            then.append(column_types.types_query(self.table))
        with self.source.guarding(self.name), driver.copy_out(self._query, "binary", then) as copy:
            yield from copy.blocks
        if rewritten:
            snapshots.refuse_rewritten(copy.answers[0].rows)
        if self.table:
            column_types.refuse_retyped(self.name, self.columns, copy.answers[-1].rows)

    def _drain(self, blocks: Iterator[bytes]) -> None:
        """Reads to the end where the source's transaction must live on, since stopping a COPY drops its connection."""
        if self.source.driver.is_in_transaction:
            with contextlib.suppress(Mistake):
                collections.deque(blocks, maxlen=0)
