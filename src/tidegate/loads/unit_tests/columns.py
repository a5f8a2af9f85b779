"""Tells the columns of a test's inputs, as far as the spec, local data and the SQL show them."""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tidegate.connectors.registry import FILES
from tidegate.document.diagnostic import Mistake
from tidegate.loads.unit_tests.wiring import WiredTest
from tidegate.plan import types
from tidegate.plan.binding import OTHERS, Origin
from tidegate.plan.database import Database
from tidegate.plan.loads import Loads, Node, Source, Target, inputs_of
from tidegate.plan.relation import Relation
from tidegate.sql.analysis.reads import columns_named
from tidegate.sql.analysis.shapes import Shape, Untraceable, input_shape


class KnownColumns(NamedTuple):
    """What is known of one node's columns."""

    # By name. EMPTY stands for a type that is not known.
    types: Mapping[str, str]
    # Whether there may be others.
    is_open: bool
    # Whether the types go back to a file's cells, so that another file could widen them.
    is_inferred: bool = False


def known_columns(
    database: Database, loads: Loads, nodes: Iterable[Node], bound: Mapping[str, Relation]
) -> dict[str, KnownColumns]:
    """Each of the nodes comes after its inputs. `bound` has those that validation could bind."""
    found: dict[str, KnownColumns] = {}
    for node in nodes:
        inputs = {name: found[name] for name in inputs_of(node) if name in found}
        is_inferred = any(known.is_inferred for known in inputs.values())
        if isinstance(node, Source) and (connection := loads.connections.get(node.connection)):
            is_inferred = connection.type == FILES
        if rows := bound.get(node.id):
            found[node.id] = KnownColumns({column.name: column.type for column in rows.columns}, False, is_inferred)
            continue
        shapes = {name: _shape(name, known.types, known.is_open) for name, known in inputs.items()}
        shape, _ = _result(database, node, shapes)
        named = {field.name: types.EMPTY for field in shape.fields if not field.is_open}
        if isinstance(node, Target):
            named |= node.mode.own_columns
        found[node.id] = KnownColumns(named, bool(shape.open))
    return found


def columns_left_out(
    database: Database, wired: WiredTest, known: Mapping[str, KnownColumns], given: Mapping[str, Relation]
) -> dict[str, list[str]]:
    """By input: the columns that the test's SQL names, but that are neither known nor given."""
    if not any(known[name].is_open for name in given):
        return {}
    shapes = {name: _shape(name, rows.names, known[name].is_open) for name, rows in given.items()}
    named: set[Origin] = set()
    for node in wired.computed:
        shapes[node.id], more = _result(database, node, {name: shapes[name] for name in inputs_of(node)})
        named |= more
    found: dict[str, dict[str, str]] = {}
    for name, column in sorted(named):
        if name in given and column != OTHERS and column.lower() not in shapes[name].named:
            found.setdefault(name, {}).setdefault(column.lower(), column)
    return {name: list(columns.values()) for name, columns in found.items()}


def columns_read(
    database: Database, wired: WiredTest, given: Mapping[str, Relation], compared: Collection[str]
) -> dict[str, set[str]]:
    """By input: its columns that the SQL names, or that bear on the result's rows or its `compared` columns.

    Code that cannot be traced may read any column.
    """
    shapes = {name: input_shape(name, rows.names) for name, rows in given.items()}
    read: set[Origin] = set()
    for node in wired.computed:
        inputs = {name: shapes[name] for name in inputs_of(node)}
        shapes[node.id], named = _result(database, node, inputs)
        read |= named | shapes[node.id].rows.origins
        if shapes[node.id].open:
            read.update(
                origin for shape in inputs.values() for field in shape.fields for origin in field.traced.origins
            )
    result = shapes[wired.computed[-1].id]
    read.update(origin for name in compared for field in result.candidates(name) for origin in field.traced.origins)
    return {name: {column for key, column in read if key == name} for name in given}


def _shape(name: str, columns: Iterable[str], is_open: bool) -> Shape:
    return input_shape(name, [*columns, OTHERS] if is_open else columns)


def _result(database: Database, node: Node, inputs: Mapping[str, Shape]) -> tuple[Shape, set[Origin]]:
    if isinstance(node, Target) and node.input in inputs:
        return inputs[node.input], set()
    if not isinstance(node, Source | Target) and node.type == "sql" and node.code:
        # Binding reports SQL that cannot be read.
        with contextlib.suppress(Mistake, Untraceable):
            return columns_named(database, node.code.text, inputs)
    return input_shape(node.id, [OTHERS]), set()
