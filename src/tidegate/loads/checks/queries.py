"""The queries of a target's checks, for validating and for loading."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.loads.cursors.local_times import seconds_ahead
from tidegate.plan import names, types
from tidegate.plan.loads import Code, Loads, Node, Target, TargetCheck
from tidegate.sql.translate import with_tables

if TYPE_CHECKING:
    from tidegate.commands.checks.on_target import CheckQueries

# What to put after FROM, and its columns if they are known.
Table = tuple[str, Sequence[StoredColumn] | None]


def check_queries(
    check: TargetCheck,
    dialect: Dialect,
    tables: Mapping[str, Table],
    target: Target,
    watermark: str | None,
    zones: Mapping[str, Collection[str]] | None = None,
    runs_later: bool = False,
) -> "CheckQueries":
    """`watermark` is the column that the upstream watermark has become. `zones` has those that a column may be in.

    A query that `runs_later` has the database look their zone up, since its offset may be another by then.
    """
    from tidegate.commands.checks.on_target import queries

    check = with_time_column(check, tables, target, watermark)
    possible = _possible_zones(check, zones or {}) if _lacks_zone(check, tables) else []
    # A time that is fresh on the clock which is furthest ahead is fresh on all.
    clock: int | str = max((seconds_ahead(zone, check.max_delay_minutes) for zone in possible), default=0)
    doubt = f"its times may be in {' or '.join(possible)}, so give the check a 'timezone:'"
    if runs_later and len(possible) > 1:
        raise Mistake("missing-key", doubt)
    if runs_later and possible not in ([], ["UTC"]):
        [clock] = possible
    found = queries(check, dialect, tables, target.primary_key, clock)
    if len(possible) > 1:
        return replace(found, rule=f"{found.rule} on every clock; {doubt}")
    if check.max_violations:
        return replace(found, rule=f"{found.rule}, apart from {counted(check.max_violations, 'row')}")
    if check.max_percent and not check.quarantines:
        return replace(found, rule=f"{found.rule}, apart from {check.max_percent}% of the rows")
    return found


def _lacks_zone(check: TargetCheck, tables: Mapping[str, Table]) -> bool:
    """Whether it is a `freshness` check of a column that is not known to hold instants."""
    if check.type != "freshness":
        return False
    columns = tables[check.target.lower()][1] or ()
    return not any(types.is_instant(column.type) and names.match(column.name, check.columns) for column in columns)


def _possible_zones(check: TargetCheck, zones: Mapping[str, Collection[str]]) -> list[str]:
    if check.timezone:
        return [check.timezone]
    name = names.match(check.columns[0], zones)
    return sorted(zones[name]) if name else []


def with_time_column(
    check: TargetCheck, tables: Mapping[str, Table], target: Target, watermark: str | None
) -> TargetCheck:
    """Names the column of a `freshness` check that leaves it out."""
    if check.type != "freshness" or check.columns:
        return check
    return check._replace(columns=(_time_column(target, tables[check.target.lower()][1], watermark),))


def with_current_versions(
    check: TargetCheck, loads: Loads, dialect: Dialect, tables: Mapping[str, Table]
) -> dict[str, Table]:
    """The tables that a check reads, without a target's history and its rows that are marked as deleted.

    Those are left in a table if the check names a column of its mode's own, such as `valid_to`.
    """
    nodes = {name.lower(): loads.nodes.get(name) for name in (check.target, *check.inputs)}
    versioned = {name: node.mode for name, node in nodes.items() if isinstance(node, Target) and absence_columns(node)}
    if not versioned:
        return dict(tables)
    if check.code and dialect.name in (check.code.dialect, "duckdb"):
        # This refuses a WITH query that hides a table, which it cannot see once the table is inside a subquery.
        with_tables(check.code.original or check.code.text, check.code.dialect, tables)
    current = dict(tables)
    own = {column.lower() for mode in versioned.values() for column in mode.own_columns}
    for name in versioned.keys() - _read_with_history(check, tables, own):
        table, columns = tables[name]
        is_present = " AND ".join(f"h.{dialect.quoted(own)} IS NULL" for own in absence_columns(nodes[name]))
        current[name] = (f"(SELECT * FROM {table} AS h WHERE {is_present})", columns)
    return current


def absence_columns(node: Node | None) -> tuple[str, ...]:
    """The columns that have a value in a target's history, and in its rows that are marked as deleted."""
    return node.mode.absence_columns if isinstance(node, Target) else ()


def _read_with_history(check: TargetCheck, tables: Mapping[str, Table], own: set[str]) -> set[str]:
    """The lower-cased ids of the tables in which the check names one of the modes' `own` columns."""
    if check.code:
        return _history_in_sql(check.code, tables, own)
    found = set()
    if own & {name.lower() for name in check.columns}:
        found.add(check.target.lower())
    if check.type == "relationship" and (check.to_column or check.columns[0]).lower() in own:
        found.add(check.inputs[0].lower())
    return found


def _history_in_sql(code: Code, tables: Mapping[str, Table], own: set[str]) -> set[str]:
    """`o.valid_to` names the history of the table `o`. A name that could be any table's names that of them all."""
    from sqlglot import exp

    from tidegate.sql.translate.parsing import parsed

    query = parsed(code.original or code.text, code.dialect)
    found: set[str] = set()
    for identifier in query.find_all(exp.Identifier):
        if identifier.name.lower() in own:
            alias = identifier.parent.table.lower() if isinstance(identifier.parent, exp.Column) else ""
            owners = {table.name.lower() for table in query.find_all(exp.Table) if table.alias_or_name.lower() == alias}
            found |= owners if owners and owners <= tables.keys() else tables.keys()
    return found


def _time_column(target: Target, columns: Sequence[StoredColumn] | None, watermark: str | None) -> str:
    if columns is None:
        return watermark or "updated_at"
    own = target.mode.own_columns
    kinds = {column.name: types.kind_of(column.type) for column in columns if column.name not in own}
    if watermark and not any(
        name.casefold() == watermark.casefold() and kind in ("integer", "decimal", "float")
        for name, kind in kinds.items()
    ):
        return watermark
    for wanted in ("timestamp", "date", "empty"):
        if found := [name for name, kind in kinds.items() if kind == wanted]:
            break
    if len(found) == 1 or (found and wanted == "empty"):
        return found[0]
    problem = f"could go by any of {listed(found)}" if found else "has no timestamp to go by"
    raise Mistake("missing-key", f"the freshness of {shown(target.id)} {problem}", "name one with 'column:'")
