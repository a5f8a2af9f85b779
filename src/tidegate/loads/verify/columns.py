"""Decides which of a target's columns are compared, and gives both sides' values as the target's types hold them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.fitting import fit, without_trailing_zeros
from tidegate.formats.cells import as_text
from tidegate.formats.json_tokens import STRING
from tidegate.loads.planner import may_vary
from tidegate.loads.tracing import lookup_columns_among, shape_in
from tidegate.loads.verify.recomputing import Recomputation
from tidegate.plan import names, types
from tidegate.plan.binding import Traced
from tidegate.plan.loads import Transform
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, cast, joined, literal, sql
from tidegate.sql.analysis.functions import uses_chance

# The cell that spells a row's values which the target's types cannot hold.
MISFITS = "misfits"
_PADDED = re.compile(r"(?i)(char|character)(\(\d+\).*)?")


class ComparedColumn(NamedTuple):
    """A column of the input, with the target's column for it."""

    name: str
    stored: StoredColumn
    # What the comparison's queries call it.
    cell: str
    # The type in which both sides are compared.
    type: str
    # Whether it comes from another table as that was when the row was loaded.
    is_lookup: bool = False
    # Whether it is a computed float, whose last digits may depend on the order of a sum or on the database.
    is_inexact: bool = False
    # Whether its items may come in any order.
    is_unordered: bool = False


class Volatility(NamedTuple):
    """What of a target's input may be otherwise each time that it is computed."""

    columns: frozenset[str] = frozenset()
    # Whether that goes for which rows there are, and whether chance may be the cause.
    rows: bool = False
    uses_chance: bool = False


class ComparedColumns:
    """The columns that the input and the target are compared by."""

    def __init__(self, columns: Sequence[ComparedColumn], dialect: Dialect) -> None:
        self.all = list(columns)
        self.strict = [column for column in columns if not column.is_lookup]
        self.dialect = dialect

    def named(self, wanted: Iterable[str]) -> list[ComparedColumn]:
        """The columns of these names, or none unless all of them are compared."""
        by_name = {column.name: column for column in self.all}
        found = [by_name.get(names.match(name, by_name) or "") for name in wanted]
        return [column for column in found if column] if all(found) else []

    def outputs(self, rows: Relation, chosen: Sequence[ComparedColumn] | None = None) -> list[Sql]:
        """A query's outputs for either side's rows: each column's cell, and then MISFITS."""
        outputs, misfits = [], [Sql("''")]
        for column in self.all if chosen is None else chosen:
            given = rows.columns[rows.names.index(names.require(column.name, rows.names, rows.origin, "object"))]
            value, is_misfit = self._held(given, column)
            outputs.append(sql("{} AS {}", value, Sql(column.cell)))
            if is_misfit and not column.is_lookup:
                label = literal(f"{column.name} = ")
                misfits.append(sql("CASE WHEN {} THEN concat({}, {}, '; ') END", is_misfit, label, as_text(given)))
        return [*outputs, sql("concat({}) AS {}", joined(misfits), Sql(MISFITS))]

    def _held(self, given: Column, column: ComparedColumn) -> tuple[Sql, Sql | None]:
        """A value that is equal only for what the target would hold alike, and the test for one that it cannot hold."""
        if column.type == types.TEXT and column.stored.type == types.ANY_DECIMAL:
            return without_trailing_zeros(as_text(given)), None
        value, is_misfit = fit(given, column.stored._replace(type=column.type))
        if column.type == types.TEXT:
            if _PADDED.fullmatch(column.stored.base or column.stored.native) and self.dialect.name != "sqlite":
                value = sql("rtrim({}, ' ')", value)
            # A DuckDB table's collation may take 'a' for 'A'.
            return sql('({}) COLLATE "binary"', value), is_misfit
        if column.type == types.JSON:
            value = _canonical_json(value)
            return sql("nullif({}, 'null')", value) if column.stored.merges_nulls else value, is_misfit
        if "INTERVAL" in column.type:
            # The engine takes a month for 30 days.
            return cast(value, types.TEXT), is_misfit
        return value, is_misfit


def _canonical_json(value: Sql) -> Sql:
    """A store may reorder keys, drop white space and respell numbers.

    The engine passes numbers through a float, so the digits of any that are too long for one follow the document.
    """
    normal = sql(r"regexp_replace(json_normalize({}), {}, '\1', 'g')", value, literal(rf"({STRING})|\.0\b"))
    digits = sql(
        r"list_transform(regexp_extract_all({}, '[\d.]{{16,}}'), lambda n: trim(replace(n, '.', ''), '0'))", value
    )
    long = sql("array_to_string(list_sort(list_filter({}, lambda n: length(n) > 15)), ' ')", digits)
    return sql("rtrim({} || ' ' || {})", normal, long)


def compared_columns(
    expected: Relation,
    actual: Relation,
    stored: Sequence[StoredColumn],
    lookups: Collection[str],
    computed: Collection[str],
    unordered: Collection[str],
    dialect: Dialect,
) -> ComparedColumns:
    """Pairs each of the expected columns with the target's. `actual` has the target's rows, under the same names."""
    found = []
    for index, (column, held, description) in enumerate(zip(expected.columns, actual.columns, stored, strict=True)):
        type_name = _common_type(column.type, held.type, description.type)
        is_inexact = column.name in computed and types.kind_of(column.type) == "float" and types.is_number(type_name)
        is_unordered = column.name in unordered and (
            type_name in (types.TEXT, types.JSON) or types.is_nested(type_name)
        )
        found.append(
            ComparedColumn(
                column.name, description, f"c{index}", type_name, column.name in lookups, is_inexact, is_unordered
            )
        )
    return ComparedColumns(found, dialect)


def _common_type(expected: str, actual: str, stored: str) -> str:
    """The stored type, with as many decimal places as the values need where it has no limits."""
    if stored == types.EMPTY:
        return types.TEXT
    if stored != types.ANY_DECIMAL:
        return stored
    if types.TEXT in (expected, actual):
        return types.TEXT
    if expected == actual and expected.startswith("DECIMAL("):
        return expected
    float_places = 18 if types.kind_of(expected) == "float" else 0
    return types.decimal(types.MOST_DIGITS, max(types.scale_of(expected), types.scale_of(actual), float_places))


def traced_input(full: Recomputation) -> tuple[dict[str, Traced], Traced | None]:
    """Where each column of a target's input comes from, and what picks its rows. None if that is not known."""
    shape = shape_in(full.scope, full.target, full.whole.relations)
    if shape is None:
        return {}, None
    fields = {name: shape.candidates(name) for name in full.whole.rows.names}
    return {name: found[0].traced for name, found in fields.items() if len(found) == 1}, shape.rows


def computed_columns(full: Recomputation, traced: Mapping[str, Traced]) -> set[str]:
    """The columns that a transform gives, unless they are known to be plain copies."""
    if not isinstance(full.scope.loads.nodes[full.target.input], Transform):
        return set()
    return {name for name in full.whole.rows.names if not (name in traced and traced[name].is_copy)}


def lookup_columns(full: Recomputation, traced: Mapping[str, Traced]) -> set[str]:
    """The columns of an incremental load that depend on an input which is read in full.

    So does the file's name where exports overlap: a row keeps that of the file which it was loaded from.
    """
    file_names = {(s.id, s.filename_column) for s in full.sources if s.filename_column and s.watermark_column}
    of_files = {name for name, column in traced.items() if column.origins & file_names}
    return lookup_columns_among(traced, full.sources) | of_files


def volatility(full: Recomputation, traced: Mapping[str, Traced], rows: Traced | None) -> Volatility:
    """Asks the analyser. Code that it cannot follow, such as Python, is run once more and the results compared."""
    varying = [node for node in full.scope.loads.feeding(full.target) if isinstance(node, Transform) and may_vary(node)]
    if not varying:
        return Volatility()
    has_chance = any(node.type == "python" or (node.code and uses_chance(node.code.original)) for node in varying)
    if rows is not None:
        columns = frozenset(name for name, column in traced.items() if column.is_volatile)
        return Volatility(columns, rows.is_volatile, has_chance)
    (count, *first), (later_count, *second) = (_checksums(full, each) for each in (full.whole.rows, full.of({})))
    if count != later_count or len(first) != len(second):
        return Volatility(rows=True, uses_chance=True)
    pairs = zip(full.whole.rows.names, first, second, strict=True)
    return Volatility(frozenset(name for name, one, other in pairs if one != other), uses_chance=has_chance)


def _checksums(full: Recomputation, rows: Relation) -> tuple[object, ...]:
    """The number of rows, and a checksum of each column."""
    session = full.scope.session
    sums = [sql("sum(hash(CAST({} AS VARCHAR)))", column.value) for column in rows.columns]
    return session.rows(session.query(rows._replace(order=()), [Sql("count(*)"), *sums]))[0]
