"""Finds the columns of SQL that only its own database can run, so that what reads it is still checked."""

import contextlib
import functools
import re
from collections.abc import Mapping

from tidegate.commands.scope import Unchecked
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.idioms import idioms_of
from tidegate.connectors.selection import selection_of
from tidegate.document.diagnostic import Mistake
from tidegate.loads.placement import placement_of, runs_loads
from tidegate.loads.scope import NodeLowering
from tidegate.plan import types
from tidegate.plan.loads import Target, Transform
from tidegate.plan.relation import Relation
from tidegate.sql.translate import with_tables

# The name that a database's message is about.
_BLAMED = re.compile(r'(?:column|function|type|near|name:) "?(?:\w+\.)?(\w+)')


class NativeColumns:
    """Asks a transform's database for its columns, or reads them from its select list."""

    def __init__(self, scope: NodeLowering, relations: Mapping[str, Relation]) -> None:
        self.scope = scope
        # The rows of the nodes that have been bound so far.
        self.relations = relations
        self._described: dict[str, list[StoredColumn]] = {}

    @functools.cached_property
    def _homes(self) -> dict[str, Target | None]:
        """By a transform's id: a target in whose database it runs as written. None if any load runs it elsewhere."""
        loads = self.scope.loads
        homes: dict[str, Target | None] = {}
        for target in (target for target in loads.targets if target.connection in loads.connections):
            placement, kind = placement_of(loads, target), loads.connections[target.connection].type
            for name, code in placement.codes.items():
                is_home = code.dialect == kind and runs_loads(kind) and not placement.obstacle
                homes[name] = homes.get(name, target) if is_home else None
        return homes

    def runs_as_written(self, transform: Transform) -> bool:
        return self._homes.get(transform.id) is not None

    def described(self, transform: Transform) -> list[StoredColumn]:
        """Raises a Mistake if the database does not take the SQL, and Unchecked if it cannot be asked."""
        if transform.id in self._described:
            return self._described[transform.id]
        if not (transform.code and (home := self._homes.get(transform.id))):
            raise Unchecked
        tables = {name.lower(): (self._blank_row(name, home), None) for name in transform.inputs}
        query = with_tables(transform.code.original, transform.code.dialect, tables)
        connector = self.scope.connections.connector(home)
        try:
            self._described[transform.id] = connector.columns(selection_of(transform.id, None, query, ()))
        except Mistake as mistake:
            word = found[1] if (found := _BLAMED.search(mistake.message)) else ""
            hint = f"this SQL runs in {transform.code.dialect} as it is written"
            raise Mistake("sql-error", mistake.message, hint, argument="query", word=word) from None
        return self._described[transform.id]

    def sketched(self, transform: Transform) -> list[StoredColumn]:
        """Raises Unchecked if the select list does not tell every name."""
        from tidegate.sql.translate.with_types import sketched_columns

        assert transform.code
        tables = {}
        for name in transform.inputs:
            rows = self.relations.get(name)
            tables[name.lower()] = name, [StoredColumn(c.name, c.type) for c in rows.columns] if rows else None
        if not (columns := sketched_columns(transform.code.original, transform.code.dialect, tables)):
            raise Unchecked
        return columns

    def _blank_row(self, name: str, home: Target) -> str:
        """Stands for an input, which the run may have yet to make."""
        if name not in self.relations:
            raise Unchecked
        dialect, own = self.scope.connections.dialect(home), {column.name: column for column in self._stored(name)}
        cells = []
        for column in self.relations[name].columns:
            if column.name not in own and column.type == types.EMPTY:
                raise Unchecked
            stored = own.get(column.name) or dialect.new_column(column.name, column.type)
            cells.append(f"{idioms_of(dialect.name).cast('NULL', stored)} AS {dialect.quoted(column.name)}")
        return f"(SELECT {', '.join(cells)})"

    def _stored(self, name: str) -> list[StoredColumn]:
        """A node's columns with the database's own types, such as an enum, where it can tell them."""
        node = self.scope.loads.nodes[name]
        if isinstance(node, Target):
            return self._stored(node.input)
        with contextlib.suppress(Mistake, Unchecked):
            if isinstance(node, Transform):
                return self.described(node)
            if runs_loads(self.scope.backend(node).name):
                return self.scope.connections.source_columns(node)
        return []
