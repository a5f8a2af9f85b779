"""Each step or node with its variables and wiring resolved, as the dry run and the document show it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tidegate.document.wording import counted, listed
from tidegate.plan.graph import STANDARD_STREAM, Input, Plan, Step
from tidegate.plan.loads import DEFAULT_MAX_DELETED_PERCENT, Code, Loads, Node, Source, TargetCheck, Transform
from tidegate.plan.results import RunOptions

if TYPE_CHECKING:
    from tidegate.loads.planner import RunPlan


class Item(NamedTuple):
    """One step, node or check, with its settings as text."""

    name: str
    # A step's command, or what sort of node it is.
    kind: str
    arguments: dict[str, str]
    description: str = ""
    # The names and descriptions of a target's columns.
    columns: tuple[tuple[str, str], ...] = ()


def items_of(plan: Plan) -> list[Item]:
    """Lists a plan's steps, or its nodes and checks, with their secrets hidden."""
    items = [Item(step.name, step.command, _step_arguments(step), step.description) for step in plan.steps]
    if loads := plan.loads:
        items += [*(_node_item(loads, node) for node in loads.nodes.values()), *map(_check_item, loads.checks)]
    # SQL may hold a secret in an escaped form.
    hide = plan.secrets.hide_in_message
    return [
        Item(
            plan.secrets.hide(name),
            kind,
            {key: hide(text) for key, text in given.items()},
            hide(description),
            tuple((column, hide(text)) for column, text in columns),
        )
        for name, kind, given, description, columns in items
    ]


def _node_item(loads: Loads, node: Node) -> Item:
    if isinstance(node, Transform):
        given = {"inputs": node.inputs, "per_batch": node.per_batch, **_code(node.code, node.type)}
        return Item(node.id, f"{node.type} transform", _given(given))
    connection = loads.connections[node.connection]
    place = {"connection": f"{connection.id} ({connection.type})", "object": node.object}
    if isinstance(node, Source):
        marks = {"watermark_column": node.watermark_column, "lookback_minutes": node.lookback_minutes}
        kind = f"{node.load_mode} source"
        marks |= {"min_age_seconds": node.min_age_seconds or None, "filename_column": node.filename_column}
        zone = None if node.timezone == "UTC" or not node.watermark_column else node.timezone
        marks |= {"timezone": zone, "on_missing_column": node.on_missing_column}
        place |= {"object": "", "query": node.query} if node.query else {}
        return Item(node.id, kind, _given({**place, "where": node.where, **marks, **node.reading}))
    if not node.input:
        return Item(node.id, "target, only read", _given(place))
    keys: dict[str, object] = {"primary_key": node.primary_key, "refresh_by": node.refresh_by}
    keys |= {"deletes": node.deletes, "delete_when": node.delete_when, "on_missing_column": node.on_missing_column}
    if node.max_deleted_percent != DEFAULT_MAX_DELETED_PERCENT:
        keys["max_deleted_percent"] = node.max_deleted_percent
    keys |= {"trigger_sets": node.trigger_sets, "trigger_deletes": node.trigger_deletes}
    indexes = (f"{'unique ' if index.is_unique else ''}({', '.join(index.columns)})" for index in node.indexes or ())
    grants = (f"{privilege} to {', '.join(roles) or 'nobody'}" for privilege, roles in node.grants.items())
    keys |= {"indexes": tuple(indexes), "grants": "; ".join(grants), "after_sql": "\n".join(node.after_sql)}
    arguments = _given({"input": node.input, **place, **keys, "tags": node.tags})
    return Item(
        node.id, f"{node.write_mode} target", arguments, node.description, tuple(node.column_descriptions.items())
    )


def _check_item(check: TargetCheck) -> Item:
    keys: tuple[str, ...] = ("target", "severity", "columns", "values", "min", "max", "pattern", "inputs", "to_column")
    keys += ("max_violations", "max_percent", "runs_after", "timezone", "quarantines")
    given = {key: value for key, value in check._asdict().items() if key in keys} | _code(check.code, "sql")
    delay = check.max_delay_minutes if check.type == "freshness" else None
    return Item(check.id, f"{check.type} check", _given({**given, "max_delay_minutes": delay}))


def _code(code: Code | None, language: str) -> dict[str, str]:
    if not code:
        return {}
    if language != "sql":
        return {"code_ref": code.ref}
    return {"code_ref": code.ref, "sql": (code.original or code.text).strip()}


def _given(values: Mapping[str, object]) -> dict[str, str]:
    return {name: _value(value) for name, value in values.items() if value is not False and value not in (None, "", ())}


def _step_arguments(step: Step) -> dict[str, str]:
    inputs: dict[str, list[str]] = {}
    for item in step.inputs:
        inputs.setdefault(item.argument, []).append(_input(item) + _settings(item))
    arguments = {name: ", ".join(items) for name, items in inputs.items()}
    arguments |= {name: _value(value) for name, value in step.arguments.items() if name not in ("output", "format_out")}
    arguments |= step.unresolved
    if step.output:
        path = "standard output" if step.output.path == STANDARD_STREAM else step.output.path
        arguments["output"] = f"{path} ({step.output.format})" if step.output.format else path
    return arguments


def dry_run(plan: Plan, places: Mapping[str, str]) -> str:
    """Lists the steps of a step file. `places` says where some of them run."""
    remarks = {name: [f"runs: {place}"] for name, place in places.items()}
    return "".join(f"{line}\n" for line in _item_lines(plan, remarks))


def dry_run_of_items(plan: Plan, items: Sequence[Plan], places: Mapping[str, str]) -> str:
    """Lists the items of a `for_each` with their outputs, and then the steps of the first."""
    assert plan.for_each
    if not items:
        return plan.secrets.hide_in_message(f"{plan.for_each.description} There is none now.\n") + dry_run(plan, places)
    lines = [f"The steps run once for each of {counted(len(items), 'item')}:"]
    for item in items:
        outputs = [step.output.path for step in item.steps if step.output and step.output.path != STANDARD_STREAM]
        lines.append(f"   {listed([item.item or ''])}" + (f" -> {listed(dict.fromkeys(outputs))}" if outputs else ""))
    lines.append("For the first:")
    return "".join(f"{plan.secrets.hide_in_message(line)}\n" for line in lines) + dry_run(items[0], places)


def description_of(plan: Plan) -> str:
    """What a pipeline's page says under its name."""
    parts = [plan.description, plan.for_each.description if plan.for_each else ""]
    return plan.secrets.hide(" ".join(filter(None, parts)))


def dry_run_of_spec(plan: Plan, run_plan: "RunPlan") -> str:
    """Lists what a planned run reads, computes and loads, where it does so, and what each target waits for."""
    from tidegate.loads.executors.forecast import places_of_run

    remarks = {name: [f"runs: {place}"] for name, place in places_of_run(run_plan).items()}
    for task in run_plan.tasks:
        remarks[task.target.id] += [f"waits for: {wait.target}, because {wait.reason}" for wait in task.after]
    items = _item_lines(plan._replace(loads=run_plan.loads.only(run_plan.targets)), remarks)
    return "".join(f"{line}\n" for line in (*_option_lines(run_plan.options), *items))


def _option_lines(options: RunOptions) -> Iterator[str]:
    if options.sandbox:
        yield f"Every target is a table in {options.sandbox}."
    if options.sandbox_schema:
        yield f"Every target is written into the sandbox {options.sandbox_schema}."
    if options.from_production:
        yield f"Not in the sandbox, so read from production: {', '.join(options.from_production)}."
    if options.full_refresh:
        yield "Sources are read in full, and targets are rebuilt. The history of an scd2 target stays."
    if (options.start, options.end) != (None, None):
        yield f"Backfills from {options.start or 'the start'} to before {options.end or 'the end'}."
    if options.old_rows:
        fate = "kept" if options.old_rows == "keep" else "replaced"
        yield f"Old rows that the source no longer gives are {fate}."


def _item_lines(plan: Plan, remarks: Mapping[str, list[str]]) -> Iterator[str]:
    for number, item in enumerate(items_of(plan), 1):
        yield f"{number}. {item.name}: {item.kind}"
        for name, text in item.arguments.items():
            yield f"   {name}: " + text.rstrip("\n").replace("\n", "\n     ")
        # A check may have the id of a node.
        if not item.kind.endswith("check"):
            yield from (f"   {plan.secrets.hide_in_message(remark)}" for remark in remarks.get(item.name, ()))


def _input(item: Input) -> str:
    if item.path == STANDARD_STREAM:
        return "standard input"
    if item.path and item.step:
        return f"{item.path} (from step {item.step})"
    return item.path or f"the rows of step {item.step}"


def _settings(item: Input) -> str:
    settings = "; ".join(f"{name}: {_value(value)}" for name, value in item.settings.items())
    return f" ({settings})" if settings else ""


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ", ".join(f"{{{_value(item)}}}" if isinstance(item, Mapping) else str(item) for item in value)
    return str(value).lower() if isinstance(value, bool) else str(value)
