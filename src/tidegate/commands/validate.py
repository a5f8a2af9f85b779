import json
from collections.abc import Sequence
from typing import Annotated, Any

from tidegate.commands import shared_arguments
from tidegate.commands.checks import json_schema, table_schema
from tidegate.commands.checks.check import Check, CheckOutcome, count_violations
from tidegate.commands.checks.named_rules import Checked, Mode, NamedRule, named_checks
from tidegate.commands.checks.quarantine import RowParting, quarantine_path
from tidegate.commands.checks.rules import RuleFile
from tidegate.commands.declaration import REQUIRED, Arg, OneTable, Path, command
from tidegate.commands.package.descriptor import descriptor_faults
from tidegate.commands.report_files import refuse_misnamed
from tidegate.commands.scope import Report, Scope, Unchecked
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import as_plain
from tidegate.document.wording import counted, nearest, shown
from tidegate.plan.database import QueryFailed
from tidegate.plan.names import unknown_column
from tidegate.plan.relation import Relation, Spelling
from tidegate.plan.sql import Sql, string
from tidegate.sql.tree import walk

REPORTED_ROWS = 100
_QUARANTINING = "validate --quarantine"
_TEXT_FORMATS = ("csv", "tsv", "xml")
_SCHEMA_HINT = "write a JSON Schema or a Table Schema; `tidegate schema --format jsonschema` drafts one"
_SEVERITY_NAMES = {"error": "error", "warning": "warning", "note": "info"}


@command(
    "validate",
    example="orders.csv --rules rules.yml",
    is_check=True,
    variants={"quarantine": _QUARANTINING, "mode": "validate --mode"},
    read_options=lambda arguments: {"max_percent": arguments.get("max_percent")},
)
def validate(
    scope: Scope,
    table: OneTable,
    rules: Annotated[Path | None, Arg("A rule file.", is_read=True)] = None,
    schema: Annotated[Path | None, Arg("A JSON Schema for each record, or a Table Schema.", is_read=True)] = None,
    violation_report: Annotated[Path | None, Arg("A JSON file for the report, with 100 rows for each rule.")] = None,
    fail_on_warnings: Annotated[bool, Arg("Fail on a rule of severity warning too.", needs=("rules",))] = False,
    as_json: Annotated[bool, Arg("Report as JSON. That is the default for an output named .json.", "json")] = False,
    quarantine: Annotated[
        Path | None,
        Arg("A file for the rows that break a rule. The others are then the output.", check=quarantine_path),
    ] = None,
    max_percent: Annotated[float | None, shared_arguments.MAX_PERCENT] = None,
    fields: Checked = (),
    rule: NamedRule = None,
    mode: Mode = None,
) -> Report | Relation:
    """Check every row against rules or a schema.

    A violated rule of severity error fails the run, and outputs of these rows are not published. The report is
    written either way. With neither rules nor schema, it checks that every row can be read.

    With quarantine it gives the good rows in place of the report, and fails only if too many are bad.
    """
    if max_percent is not None and not (quarantine or scope.is_given("on_error")):
        message = "max_percent has no effect without quarantine"
        scope.report(Mistake("unused-argument", message, "add quarantine, or leave it out", argument="max_percent"))
    if violation_report:
        refuse_misnamed(violation_report, "json", "violation_report")
    rule_file = RuleFile(scope, rules, _document(scope, rules, "rules")) if rules else None
    schema_content = as_plain(_document(scope, schema, "schema").node) if schema else None
    rows = rule_file.with_conditions(table.rows) if rule_file else table.rows
    checks: list[Check] = []
    if schema:
        is_csv = table.source.format in _TEXT_FORMATS if table.source else _is_from_csv(rows)
        rows, checks = _schema_checks(scope, rows, schema, schema_content, is_csv)
    if rule_file:
        rows = rule_file.with_distinct_keys(rows)
    rows = rows.stored()
    checks = [*(rule_file.checks(rows) if rule_file else ()), *checks, *named_checks(scope, rows, fields, rule)]
    report_path = scope.stage(violation_report) if violation_report else None
    parting = RowParting(scope, table.rows, rows, checks, fail_on_warnings) if quarantine else None
    if not scope.is_running or has_errors(scope.diagnostics):
        return parting.good_rows() if parting else Report("")
    if parting:
        row_count, outcomes = parting.counted(REPORTED_ROWS)
    else:
        row_count, outcomes = count_violations(scope, rows, checks, REPORTED_ROWS)
    violated = [outcome for outcome in outcomes if outcome.violations]
    failing = ("error", "warning") if fail_on_warnings else ("error",)
    failed = [item for item in violated if item.check.severity in failing]
    document = json.dumps(_summary(row_count, outcomes, not failed), indent=2, ensure_ascii=False) + "\n"
    if report_path:
        with open(report_path, "w", encoding="utf-8") as file:
            file.write(document)
    if parting and quarantine:
        parting.write_bad_rows(quarantine, row_count, max_percent, _line(failed[0]) if failed else "")
        for item in violated:
            if item.check.severity not in failing:
                scope.report(Mistake("check-failed", _line(item), "these rows were passed on"), item.check.severity)
        return parting.good_rows()
    failure = None
    if failed:
        message = f"{rows.origin} breaks {counted(len(failed), 'rule')}; the first: {_line(failed[0])}"
        first = f"{counted(failed[0].violations, 'violation')}, from row {failed[0].examples[0].row}"
        summary = f"{counted(len(failed), 'rule')} broken; the first has {first}"
        failure = Mistake("check-failed", message, "mend the data, or lower the rule's severity", summary=summary)
    if as_json or (scope.output_path or "").lower().endswith(".json"):
        return Report(document, failure)
    lines = [f"{_SEVERITY_NAMES[item.check.severity]}: {_line(item)}" for item in violated]
    lines.append(f"{counted(row_count, 'row')}, {counted(len(checks), 'check')}, {len(violated)} violated")
    return Report("\n".join(lines) + "\n", failure)


# With `quarantine` it gives rows, and so is planned as another command.
quarantining = validate._replace(
    name=_QUARANTINING,
    gives_rows=True,
    keeps_columns=True,
    variants={},
    parameters={name: parameter for name, parameter in validate.parameters.items() if name not in ("json", "mode")}
    | {parameter.name: parameter for parameter in shared_arguments.WRITER}
    | {"quarantine": validate.parameters["quarantine"]._replace(default=REQUIRED)},
)
validate.parameters.update(
    {each.name: each._replace(arg=each.arg._replace(needs=("quarantine",))) for each in shared_arguments.WRITER}
)


def _document(scope: Scope, path: str, argument: str) -> Entry:
    from tidegate.document.loader import load_document

    document = load_document(path, scope.require_file(path, argument))
    scope.diagnostics += document.diagnostics
    if document.root is None:
        raise Unchecked
    return Entry(document.root, document.place)


def _is_from_csv(rows: Relation) -> bool:
    return any(column.is_guessed_text and column.spelling is Spelling.CSV for column in rows.columns)


def _schema_checks(scope: Scope, rows: Relation, path: str, schema: Any, is_csv: bool) -> tuple[Relation, list[Check]]:
    try:
        if not isinstance(schema, dict):
            raise TypeError("it must be an object")
        if "rules" in schema:
            raise ValueError("it is a rule file, so give it as rules")
        if "fields" not in schema:
            for name in [name for name in schema.get("properties", ()) if name not in rows.names]:
                if near := nearest(name, set(rows.names) - schema["properties"].keys()):
                    message = f"the schema has {shown(name)}, so {shown(near)} in {rows.origin} would go unchecked"
                    hint = f"mend the name; if they are two columns, list {shown(near)} under properties too"
                    scope.report(Mistake("unknown-column", message, hint, argument="schema"))
                elif is_csv:
                    scope.report(unknown_column(name, rows.names, rows.origin, "schema"), "warning")
            rows, checks = json_schema.checks_of(rows, schema, is_csv)
        elif faults := descriptor_faults("Schema", schema):
            raise ValueError("; ".join(faults))
        else:
            rows = rows.stored()
            checks = table_schema.checks_of(table_schema.apply_schema(rows, schema))
            missing = [field["name"] for field in schema["fields"] if field["name"].strip() not in rows.names]
            checks += [Check(f"in a table with a column {name!r}", (), Sql("true")) for name in missing if is_csv]
        for pattern in _patterns(schema):
            scope.database.rows(f"SELECT regexp_matches('', {string(pattern)})")
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError, QueryFailed) as error:
        raise Mistake("bad-schema", f"{path} is not a valid schema: {error}", _SCHEMA_HINT, argument="schema") from None
    return rows, checks


def _patterns(schema: Any) -> list[str]:
    return [node["pattern"] for node in walk(schema) if isinstance(node.get("pattern"), str)]


def _line(outcome: CheckOutcome) -> str:
    return f"{outcome.check.name}: {outcome}" if outcome.check.name else str(outcome)


def _summary(row_count: int, outcomes: Sequence[CheckOutcome], is_valid: bool) -> dict[str, Any]:
    checks = [
        {
            "name": check.name or None,
            "field": check.field or None,
            "rule": check.rule,
            "severity": _SEVERITY_NAMES[check.severity],
            "violations": violations,
            "rows": [example._asdict() for example in examples],
        }
        for check, violations, examples in outcomes
    ]
    return {"valid": is_valid, "rows": row_count, "checks": checks}
