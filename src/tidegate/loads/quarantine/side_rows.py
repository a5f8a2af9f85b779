"""The rows of a target's side tables. Each has a fingerprint, by which it is known when it is read again."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.local_tables import copied, relation_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.files import as_pattern
from tidegate.formats.source import Reject
from tidegate.loads.cursors.fingerprints import DIGITS, fingerprint
from tidegate.loads.scope import NodeLowering, column_named
from tidegate.plan import names, types
from tidegate.plan.loads import Target
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, literal, sql, string

# The ids of the checks that a row breaks, the time of its load, and what it is known by.
CHECK, TIME, FINGERPRINT = "_check", "_quarantined_at", "_fingerprint"
# Of a quarantine alone: what tells rows that are alike apart, and when a load was done with the row.
ROW_ID, RESOLVED = "_row_id", "_resolved_at"
_REJECT_COLUMNS = {
    "_source": "VARCHAR",
    "_file": "VARCHAR",
    "_line": "BIGINT",
    "_errors": "VARCHAR",
    "_text": "VARCHAR",
}


def refuse_own_columns(rows: Relation) -> None:
    """Raises a Mistake if the rows have a column of the quarantine's own."""
    for name in (CHECK, TIME, FINGERPRINT, ROW_ID, RESOLVED):
        if names.match(name, rows.names):
            message = f"{rows.origin} has a column {shown(name)}, which the quarantine fills itself"
            raise Mistake("ambiguous-column", message, "rename it or leave it out, in a transform", argument="object")


def fingerprint_of(rows: Relation, identity: Collection[str]) -> Sql:
    """A hash of the names and values of some columns. A null is left out, so an empty new column changes nothing."""
    parts, wanted = [Sql("''")], set(map(names.folded, identity))
    for column in sorted(rows.columns, key=lambda column: names.folded(column.name)):
        if names.folded(column.name) in wanted:
            cell = fingerprint({column.name: column}, {column.name: column.type})
            name = literal(names.folded(column.name))
            parts.append(sql("CASE WHEN {} IS NOT NULL THEN {} || {} END", column.value, name, cell))
    # The letter keeps a reader of an edited CSV file from taking it for a number.
    return sql("'r' || md5(concat({}))[:{}]", joined(parts), Sql(str(DIGITS)))


def stamped(rows: Relation, identity: Collection[str], time: datetime) -> Relation:
    """The rows with the time of the load and, last, their fingerprints."""
    now = Sql(Dialect().literal(time, StoredColumn(TIME, types.INSTANT)))
    own = [Column(TIME, types.INSTANT, now), Column(FINGERPRINT, types.TEXT, fingerprint_of(rows, identity))]
    return rows.with_columns([*rows.columns, *own])


def stamped_rejects(rows: Relation, time: datetime) -> Relation:
    """A reject is known by its file and its text."""
    return stamped(rows, ("_file", "_text"), time)


def with_status(rows: Relation, resolved: str) -> Relation:
    """The `stamped` rows as a quarantine takes them. `resolved` is a table of the fingerprints that need no retry."""
    *_, time, own_print = rows.columns
    status = sql("CASE WHEN {} IN (FROM {}) THEN {} END", own_print.value, Sql(resolved), time.value)
    own = [Column(ROW_ID, types.TEXT, Sql("CAST(uuid() AS VARCHAR)")), Column(RESOLVED, types.INSTANT, status)]
    return rows.with_columns([*rows.columns, *own])


def side_rows(scope: NodeLowering, target: Target, suffix: str, only: str = "") -> Relation | None:
    """The rows of a side table, if it exists: whole, or with `only` one column."""
    side = target._replace(object=scope.loads.side_object(target, suffix))
    connector = scope.connections.connector(target)
    if rows := connector.waiting_beside(target.object, suffix):
        return rows
    columns = [column for column in scope.connections.stored_columns(side) or () if only in ("", column.name)]
    return connector.read(side.object, columns) if columns else None


def held_fingerprints(scope: NodeLowering, target: Target, suffix: str) -> str:
    """Makes a table of each `print` that a side table has, with the number `n` of its rows."""
    return counted_fingerprints(scope, side_rows(scope, target, suffix, FINGERPRINT))


def counted_fingerprints(scope: NodeLowering, rows: Relation | None) -> str:
    prints = "SELECT '' WHERE false"
    if rows:
        prints = scope.session.query(rows, [column_named(rows, FINGERPRINT, "object").value])
    return copied(scope.session, f"SELECT print, count(*) AS n FROM ({prints}) AS t(print) GROUP BY print")


def not_yet_held(scope: NodeLowering, rows: Relation, held: str, counts_copies: bool) -> Relation:
    """Those of the `stamped` rows that a side table lacks. If it `counts_copies`, it may lack a second copy."""
    rows, number = scope.session.keep(rows).numbered()
    prints = scope.session.query(rows._replace(order=()), [number, rows.columns[-1].value])
    known = f"SELECT number FROM ({prints}) AS t(number, print) JOIN {held} USING (print)"
    if counts_copies:
        known += " QUALIFY row_number() OVER (PARTITION BY print ORDER BY number) <= n"
    return rows.where(sql("{} NOT IN (FROM {})", number, Sql(copied(scope.session, known))))


def rows_of_rejects(scope: NodeLowering, rejects: Iterable[tuple[str, Reject]]) -> Relation:
    """Brings rejects into the engine, each with its source's id."""
    longest = 0
    with open(path := scope.scratch_path(), "w", encoding="utf-8") as file:
        for source, reject in rejects:
            # No PostgreSQL text holds a zero byte.
            error, text = (part.replace("\0", "\\0") for part in (reject.error, reject.text))
            cells = (source, reject.file, reject.line, error, text)
            longest = max(longest, file.write(json.dumps(dict(zip(_REJECT_COLUMNS, cells, strict=True))) + "\n"))
    settings = f"format='newline_delimited', maximum_object_size={max(longest, 1 << 24)}"
    table = copied(scope.session, f"FROM read_json({string(as_pattern(path))}, columns={_REJECT_COLUMNS}, {settings})")
    return relation_of(scope.session, f"FROM {table}")
