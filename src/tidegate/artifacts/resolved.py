"""Each step with its variables and wiring resolved, as the dry run and the document show it."""

from collections.abc import Mapping

from tidegate.plan.graph import STANDARD_STREAM, Input, Plan, Step


def resolved_arguments(step: Step) -> dict[str, str]:
    inputs: dict[str, list[str]] = {}
    for item in step.inputs:
        inputs.setdefault(item.argument, []).append(_input(item))
    arguments = {name: ", ".join(items) for name, items in inputs.items()}
    arguments |= {name: _value(value) for name, value in step.arguments.items() if name not in ("output", "format_out")}
    arguments |= step.unresolved
    if step.output:
        path = "standard output" if step.output.path == STANDARD_STREAM else step.output.path
        arguments["output"] = f"{path} ({step.output.format})" if step.output.format else path
    return arguments


def dry_run(plan: Plan) -> str:
    lines = []
    for number, step in enumerate(plan.steps, 1):
        lines.append(f"{number}. {step.name}: {step.command}")
        for name, value in resolved_arguments(step).items():
            lines.append(f"   {name}: " + plan.secrets.hide(value).rstrip("\n").replace("\n", "\n     "))
    return "\n".join(lines) + "\n"


def _input(item: Input) -> str:
    if item.path == STANDARD_STREAM:
        return "standard input"
    if item.path and item.step:
        return f"{item.path} (from step {item.step})"
    return item.path or f"the rows of step {item.step}"


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
