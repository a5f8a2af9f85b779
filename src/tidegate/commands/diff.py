import json
from collections.abc import Sequence
from typing import Annotated

from tidegate.commands.combining.equality import comparable, is_same
from tidegate.commands.combining.keys import with_distinct_keys
from tidegate.commands.combining.sides import (
    FirstInputs,
    JoinKey,
    SecondInput,
    Side,
    by_name,
    find_keys,
    joined_stage,
    keys_match,
    two_inputs,
)
from tidegate.commands.declaration import Arg, Fields, command
from tidegate.commands.scope import Report, Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted
from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_json
from tidegate.formats.text_writers import as_record
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Slot, Sql, joined, literal, sql
from tidegate.plan.stages import Scan, Select

_KINDS = ("added", "removed", "changed")
_COUNTS = tuple(f"{name}_count" for name in ("file1", "file2", *_KINDS))


@command(
    "diff", example="orders.csv orders.csv --key order_id --max-changed-rows 0", is_check=True, report_extension="json"
)
def diff(
    scope: Scope,
    tables: FirstInputs,
    file2: SecondInput = None,
    key: Annotated[
        Fields, Arg("The columns that identify a row. Default: its position.", aliases=("keys", "key_fields"))
    ] = (),
    summary_only: Annotated[bool, Arg("Give the counts without the rows.")] = False,
    max_added_rows: Annotated[int | None, Arg("Fail if more rows were added.")] = None,
    max_removed_rows: Annotated[int | None, Arg("Fail if more rows were removed.")] = None,
    max_changed_rows: Annotated[int | None, Arg("Fail if more rows were changed.")] = None,
) -> Report:
    """Compare an old input with a new one.

    The report is JSON: `summary`, the `added` and `removed` rows, and for each `changed` row its `key`, `old` and
    `new`. Cells are compared by value and keys as in `join`; a missing column counts as null. Rows that share a
    key are paired in order. The report is written even if a limit fails the run.
    """
    inputs = _as_spelt([table.rows for table in two_inputs(tables, file2)])
    old, new = map(Side.of, with_distinct_keys(scope, inputs, key, "key") if key else inputs)
    keys = find_keys(scope, old, new, key, "key")
    if all(isinstance(rows.stage, Scan) for rows in inputs):
        old, new = _typed_late(old), _typed_late(new)
    if not scope.is_running:
        return Report("")
    findings = scope.keep(_findings(scope, old, new, keys, summary_only))
    kept = scope.database.rows(scope.database.query(findings, [column.value for column in findings.columns]))
    if not kept:
        # A rehearsal keeps no rows.
        return Report("")
    found = dict(zip(findings.names, kept[0], strict=True))
    members = [f'"summary": {json.dumps({name: found[name] for name in _COUNTS})}']
    if not summary_only:
        for kind in _KINDS:
            members.append(f'"{kind}": [\n    {found[kind]}\n  ]' if found[kind] else f'"{kind}": []')
    limits = dict(zip(_KINDS, (max_added_rows, max_removed_rows, max_changed_rows), strict=True))
    failures = (_past_limit(kind, found[f"{kind}_count"], limit) for kind, limit in limits.items())
    return Report("{\n  " + ",\n  ".join(members) + "\n}\n", next(filter(None, failures), None))


def _as_spelt(inputs: list[Relation]) -> list[Relation]:
    """Let cells that have two readings in both inputs be compared as text."""
    old, new = ({column.name for column in rows.columns if column.value.refusals} for rows in inputs)
    return [rows.without_refusals() for rows in inputs] if old == new else inputs


def _typed_late(side: Side) -> Side:
    """Has a file's cells stored and joined as text alone, since few of them differ and so need their values."""

    def late(column: Column) -> Column:
        if not (column.text and isinstance(column.reading, Reading) and column.spelling is not Spelling.TOKEN):
            return column
        value = column.text._replace(text=column.reading.convert(column.text.text))
        return column._replace(value=value.relying_on(column.value.guesses)) if column.reading.patterns else column

    return side._replace(rows=side.rows._replace(columns=tuple(map(late, side.rows.columns))))


def _is_unchanged(old: Column, new: Column) -> Sql:
    if old.text and new.text and old.reading and old.reading == new.reading:
        return sql("CASE WHEN {} = {} THEN true ELSE {} END", old.text, new.text, is_same(old, new))
    return is_same(old, new)


def _past_limit(kind: str, count: int, limit: int | None) -> Mistake | None:
    if limit is None or count <= limit:
        return None
    message = f"{counted(count, 'row')} {kind}, and max_{kind}_rows allows {limit:,}"
    return Mistake("check-failed", message, "see the report", argument=f"max_{kind}_rows", summary=message)


def _findings(scope: Scope, old: Side, new: Side, keys: list[JoinKey], summary_only: bool) -> Relation:
    """One row with the counts, and each kind's entries as JSON text."""
    same = joined([Sql("true"), *(_is_unchanged(*pair) for pair in by_name([old.rows, new.rows]))], " AND ")
    has_changed = Slot()
    pairs = _pairs(scope, old, new, keys)
    pairs = Select((pairs,), sql("FROM {}", pairs.table), {has_changed: sql("NOT ({})", same)})
    tests = {
        "added": sql("{} IS NULL", old.position),
        "removed": sql("{} IS NULL", new.position),
        "changed": sql("{} IS NOT NULL AND {} IS NOT NULL AND {}", old.position, new.position, has_changed.sql),
    }
    counts = [sql("count({})", side.position) for side in (old, new)]
    counts += [sql("count(*) FILTER ({})", test) for test in tests.values()]
    totals = {name: (types.INTEGER, count) for name, count in zip(_COUNTS, counts, strict=True)}
    if not summary_only:
        entries = {"added": as_record(new.rows), "removed": as_record(old.rows), "changed": _change(old, new, keys)}
        template = "string_agg(CASE WHEN {0} THEN {1} END, E',\\n    ' ORDER BY {2}) FILTER ({0})"
        for kind, entry in entries.items():
            totals[kind] = (types.TEXT, sql(template, tests[kind], entry, (new if kind == "added" else old).position))
    slots = {name: Slot() for name in totals}
    stage = Select((pairs,), sql("FROM {}", pairs.table), {slots[name]: total for name, (_, total) in totals.items()})
    return Relation(stage, tuple(Column(name, totals[name][0], slot.sql) for name, slot in slots.items()))


def _pairs(scope: Scope, old: Side, new: Side, keys: list[JoinKey]) -> Select:
    if not keys:
        return joined_stage(old, new, "FULL", sql("{} = {}", old.position, new.position))
    old_values, new_values = zip(*(comparable(*key) for key in keys), strict=True)
    (old, old_number), (new, new_number) = (
        _with_occurrence(scope, old, old_values),
        _with_occurrence(scope, new, new_values),
    )
    return joined_stage(old, new, "FULL", sql("{} AND {} = {}", keys_match(keys), old_number, new_number))


def _with_occurrence(scope: Scope, side: Side, values: Sequence[Sql]) -> tuple[Side, Sql]:
    """Numbers the rows that share a key. Only those go through a window, which is slow."""
    table, occurrence, key = side.rows.stage.table, Slot(), joined(values)
    may_repeat = Sql("true")
    if len(values) == 1 and not scope.database.is_translated:
        # Keys that rise after the first row cannot repeat. Exports often have such keys, and that is quick to see.
        rising = "(SELECT count(*) > 1 FROM (SELECT {0} > lag({0}) OVER () AS rises FROM {1}) WHERE rises IS NOT TRUE)"
        may_repeat = sql(rising, key, table)
    clauses = sql(
        "FROM {0} LEFT JOIN (SELECT {1} AS place, row_number() OVER (PARTITION BY {2} ORDER BY {1}) AS nth FROM {0}"
        " WHERE hash({2}) IN (SELECT hash({2}) FROM {0} WHERE {3} GROUP BY 1 HAVING count(*) > 1)) ON {1} = place",
        table,
        side.position,
        key,
        may_repeat,
    )
    stage = Select((side.rows.stage,), clauses, {occurrence: Sql("coalesce(nth, 1)")})
    return side._replace(rows=side.rows._replace(stage=stage)), occurrence.sql


def _change(old: Side, new: Side, keys: list[JoinKey]) -> Sql:
    key = sql("'[' || concat_ws(',', {}) || ']'", joined(as_json(key.left) for key in keys)) if keys else old.position
    parts = [literal('{"key":'), key, literal(',"old":'), as_record(old.rows), literal(',"new":'), as_record(new.rows)]
    return sql("concat({})", joined([*parts, literal("}")]))
