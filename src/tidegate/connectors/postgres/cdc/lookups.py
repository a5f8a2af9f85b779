"""Reads the rows of the keys that have changed, through the same path as a full read, so that no type can differ."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.connectors.postgres import copying
from tidegate.connectors.postgres.cdc.decoding import LEFT, UNKNOWN
from tidegate.connectors.postgres.cdc.positions import Visibility
from tidegate.connectors.postgres.dialect import base_of
from tidegate.plan.relation import Relation
from tidegate.plan.sql import quoted, string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

# About how much of the keys' text goes into one query.
BATCH_BYTES = 2 << 20


class ChangedKeys:
    """The keys of one table that were changed since a snapshot, each once. They are held in the engine."""

    def __init__(
        self, server: "Postgres", table: str, key: Sequence[StoredColumn], path: str, since: Visibility
    ) -> None:
        """`path` is the table's file from the decoding, which does not exist if the table had no change."""
        self.server = server
        self.table = table
        self.key = key
        self._cells = [f"_tg_k{index}" for index in range(len(key))]
        self._stored = ""
        self._count = self._left_count = self._batch_size = 0
        # Whether a row has changed whose key is not known.
        self.has_unknown = False
        if os.path.exists(path):
            self._store(path, since)

    def _store(self, path: str, since: Visibility) -> None:
        database, cells = self.server.database, self._cells
        columns = ", ".join(["xid: 'BIGINT'", "event: 'TINYINT'", *(f"{cell}: 'VARCHAR'" for cell in cells)])
        lines = (
            f"read_csv({string(path)}, columns = {{{columns}}}, auto_detect = false, header = false, delim = ',',"
            " new_line = '\\n', compression = 'none', hive_partitioning = false, buffer_size = 4194304)"
        )
        is_new = " OR ".join([f"xid >= {since.xmax}", f"xid IN ({', '.join(map(str, [0, *since.running]))})"])
        keys = f"SELECT {', '.join([*cells, 'max(event) AS event'])} FROM {lines} WHERE {is_new} GROUP BY ALL"
        # In this order, the keys of one batch lie close together in the index, also if they are numbers.
        order = f" ORDER BY length({cells[0]}), {cells[0]}" if cells else ""
        self._stored = copied(database, f"FROM ({keys}){order}")
        size = " + ".join(["3", *(f"coalesce(length({cell}), 0) // 2" for cell in cells)])
        tally = f"count(event), count(*) FILTER (event = {LEFT}), max(event), max({size})"
        [(self._count, self._left_count, event, longest)] = database.rows(f"SELECT {tally} FROM {self._stored}")
        self.has_unknown = event == UNKNOWN
        self._batch_size = max(1, BATCH_BYTES // (longest or 1))

    def present_rows(self, columns: Sequence[StoredColumn], new_partitions: Collection[str]) -> Relation:
        """The rows that have these keys, and all rows of the partitions with these oids."""
        elsewhere = f" AND tableoid NOT IN ({', '.join(new_partitions)})" if new_partitions else ""
        lookups = (f"{self.table} WHERE {self._has_key_in(batch)}{elsewhere}" for batch in self._batches())
        # Through the table, since the user need have no right to its partitions.
        wholes = [f"{self.table} WHERE {self._within(oid)}" for oid in new_partitions]
        return self._copied(itertools.chain(lookups, wholes), columns)

    def _within(self, partition: str) -> str:
        """A condition on a partition's rows that lets the server pass over the other partitions."""
        [(bounds,)] = self.server.rows(f"SELECT pg_get_partition_constraintdef({partition})")
        return f"tableoid = {partition} AND ({bounds or 'true'})"

    def lost(self) -> Relation:
        """The keys that no row has any more."""
        dialect, tests = self.server.dialect, []
        for column in self.key:
            held, given = f"t.{quoted(column.name)}", f"k.{quoted(column.name)}"
            # The first can use the index. The second tells apart what a type such as citext takes for equal.
            tests += [f"{held} = {given}", f"{dialect.comparable(held, column)} = {dialect.comparable(given, column)}"]
        is_lost = f"NOT EXISTS (SELECT FROM {self.table} AS t WHERE {' AND '.join(tests)})"
        batches = self._batches(f"event = {LEFT}") if self._left_count else ()
        return self._copied((f"({self._listed(batch)}) AS k WHERE {is_lost}" for batch in batches), self.key)

    def rows_or_keys(self, columns: Sequence[StoredColumn]) -> Relation:
        """A row for each of the keys. Where the table has none, its other columns are null."""
        key = ", ".join(quoted(column.name) for column in self.key)
        joins = (f"({self._listed(batch)}) AS k LEFT JOIN {self.table} AS t USING ({key})" for batch in self._batches())
        return self._copied(joins, columns)

    def _copied(self, sources: Iterator[str], columns: Sequence[StoredColumn]) -> Relation:
        first = next(sources, f"{self.table} WHERE false")
        return copying.copy_out(self.server, first, columns, is_bulk=False, more_sources=sources)

    def _batches(self, condition: str = "true") -> Iterator[Sequence[str]]:
        """Gives the keys, a part at a time: for each of their columns, the text of one of the server's arrays."""
        texts = (f"decode(unhex(coalesce({cell}, '')))" for cell in self._cells)
        items = (rf"""'"' || replace(replace({text}, '\', '\\'), '"', '\"') || '"'""" for text in texts)
        # Each list gets the rows in the same order.
        lists = ", ".join(f"'{{' || string_agg({item}, ',') || '}}'" for item in items)
        for start in range(0, self._count, self._batch_size or 1):
            batch = f"rowid >= {start} AND rowid < {start + self._batch_size} AND {condition}"
            [arrays] = self.server.database.rows(f"SELECT {lists} FROM {self._stored} WHERE {batch}")
            if arrays[0]:
                yield arrays

    def _listed(self, arrays: Sequence[str]) -> str:
        """The server's query for a batch's keys."""
        typed = ", ".join(
            f"CAST({cell} AS {base_of(column)}) AS {quoted(column.name)}"
            for cell, column in zip(self._cells, self.key, strict=True)
        )
        given = ", ".join(f"CAST({string(text)} AS text[])" for text in arrays)
        return f"SELECT {typed} FROM unnest({given}) AS _tg_keys ({', '.join(self._cells)})"

    def _has_key_in(self, arrays: Sequence[str]) -> str:
        [first, *others] = self.key
        if others or base_of(first).endswith("[]"):
            return f"({', '.join(quoted(column.name) for column in self.key)}) IN ({self._listed(arrays)})"
        # This is faster than the join. The subquery hides the keys from the planner, which would scan the table.
        array = f"{base_of(first)}[]"
        return f"{quoted(first.name)} = ANY (CAST((SELECT CAST({string(arrays[0])} AS {array})) AS {array}))"
