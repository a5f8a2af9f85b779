"""`validate` with a `mode`, which gives rows that say which cells keep a rule, and stops nothing."""

from tidegate.commands.checks.check import filled_text
from tidegate.commands.checks.named_rules import Checked, Mode, NamedRule, named_checks
from tidegate.commands.columns import find_all
from tidegate.commands.declaration import Rows, command
from tidegate.commands.scope import Scope, Unchecked
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, cast, joined, sql
from tidegate.plan.stages import Select


@command("validate --mode", example="")
def listing(scope: Scope, rows: Rows, fields: Checked = (), rule: NamedRule = None, mode: Mode = None) -> Relation:
    """The checked cells, each with whether it is valid, or for the mode `stats` one row of counts."""
    rows = scope.keep(rows.with_columns(find_all(scope, rows, fields, "fields"))) if scope.is_running else rows
    checks = named_checks(scope, rows, fields, rule)
    if not checks:
        raise Unchecked
    offences = [sql("coalesce({}, false)", item.offends) for item in checks]
    is_bad = sql("({})", joined(offences, " OR "))
    is_blank = joined((sql("{} IS NULL", filled_text(item.columns[0])) for item in checks), " AND ")
    if scope.is_running:
        [(count,)] = scope.database.rows(scope.database.query(rows.where(is_bad), [Sql("count(*)")]))
        if count:
            message = f"{rows.origin} breaks the rule {rule} in {counted(count, 'row')}"
            scope.report(Mistake("check-failed", message, "leave mode out to make that stop the run"), "warning")
    if mode == "stats":
        return _counts(rows, is_bad, is_blank)
    columns = []
    for item, offends in zip(checks, offences, strict=True):
        [column] = item.columns
        columns += [column, Column(f"{column.name}_valid", types.BOOLEAN, sql("NOT {}", offends))]
    wanted = {"all": Sql("true"), "invalid": is_bad, "valid": sql("NOT {}", is_bad)}[mode or "invalid"]
    return rows.where(sql("{} AND NOT ({})", wanted, is_blank)).with_columns(columns)


def _counts(rows: Relation, is_bad: Sql, is_blank: Sql) -> Relation:
    invalid, blank = (sql("count(*) FILTER (WHERE {})", condition) for condition in (is_bad, is_blank))
    share = cast(sql("100 * {} / greatest(count(*), 1)", invalid), types.FLOAT)
    counts = {"total": Sql("count(*)"), "invalid": invalid, "novalue": blank, "share": share}
    slots = {name: Slot() for name in counts}
    defines = {slots[name]: value for name, value in counts.items()}
    stage = Select((rows.stage,), sql("FROM {} GROUP BY ()", rows.stage.table), defines)
    columns = (
        Column(name, types.FLOAT if name == "share" else types.INTEGER, slot.sql) for name, slot in slots.items()
    )
    return Relation(stage, tuple(columns), is_whole=False)
