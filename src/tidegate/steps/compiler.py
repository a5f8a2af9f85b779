"""Compiles a step file, or one command, to a plan."""

import functools
import os
from collections.abc import Collection, Mapping
from typing import Any

from tidegate.commands.declaration import Command
from tidegate.commands.registry import DEFAULT_SUBCOMMANDS, GROUPS, find_command, subcommands, top_level_names
from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, has_errors
from tidegate.document.nodes import Document, Place, Scalar, Sequence, node_from
from tidegate.document.nodes import Mapping as MappingNode
from tidegate.document.secrets import Secrets, is_secret_name, passwords_in_url
from tidegate.document.wording import shown, suggestion
from tidegate.plan.graph import CODE_KEY, ForEach, Header, Plan, Step
from tidegate.plan.header import check_header, name_from
from tidegate.steps.cut_values import cut_values
from tidegate.steps.for_each import MARKS, ItemValue, pattern_and_values
from tidegate.steps.query_files import ReadCode
from tidegate.steps.substitution import StepSubstitution
from tidegate.steps.undatum import INGEST, in_own_terms
from tidegate.steps.wiring import Wiring

HEADER_KEYS = (
    "name",
    "description",
    "owner",
    "environment",
    "schedule",
    "timezone",
    "version",
    "tags",
    "report_samples",
)
# These may also stand at the top, as in files written for undatum.
_TITLES = ("name", "description")
MAX_STEPS = 10_000


def compile_steps(
    file: str,
    document: Document,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    missing: Severity,
    read_code: ReadCode = lambda path: None,
) -> tuple[Plan, list[Diagnostic]]:
    """Compile a step file to its plan and its diagnostics.

    `missing` is the severity of a variable with no value. The plan is partial if there are errors.
    """
    # Every item is compiled with the same values and the same code, whenever that is.
    compile_for = functools.partial(
        _compile, file, document, overrides, dict(environment), missing, functools.cache(read_code)
    )
    plan, diagnostics, (pattern, values, place) = compile_for(None)
    if not place:
        return plan, diagnostics

    def plan_for(item: str) -> tuple[Plan, list[Diagnostic]]:
        own, found, _ = compile_for(ItemValue(item, is_file=bool(pattern)))
        return own._replace(item=item), [diagnostic for diagnostic in found if diagnostic not in diagnostics]

    return plan._replace(for_each=ForEach(pattern, values, place, plan_for)), diagnostics


def _compile(
    file: str,
    document: Document,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    missing: Severity,
    read_code: ReadCode,
    for_item: ItemValue | None,
) -> tuple[Plan, list[Diagnostic], tuple[str, tuple[str, ...], Place | None]]:
    """Also gives what `for_each` says, and where, unless it compiles for one item."""
    assert document.root
    checker = Checker()
    root = Entry(document.root, document.place)
    # Keys that start with x- are the user's own, as a home for YAML anchors.
    own_keys = [key for key in root.node.entries if key.startswith("x-")] if isinstance(root.node, MappingNode) else []
    top = checker.record(root, ["steps"], ["variables", "pipeline", "for_each", *_TITLES, "$schema", *own_keys])
    header = checker.record(top["pipeline"], [], HEADER_KEYS) if "pipeline" in top else {}
    for key in filter(header.__contains__, top.keys() & _TITLES):
        checker.error(top[key].place, "repeated-key", f"{key} is also given under pipeline", "keep one of them")
    titles = top | header
    # An empty one is not left out: the steps would run once, for no item.
    for_each = Checker().mapping(root).get("for_each")
    records = [
        (item, checker.record(item, ["name", "command"], ["args", "description"])) for item in _items(checker, top)
    ]
    names = [checker.text(record.get("name")) for _, record in records]
    substitution = StepSubstitution(
        checker, top.get("variables"), overrides, environment, set(filter(None, names)), missing, bool(for_each)
    )
    pattern, values = pattern_and_values(substitution, for_each) if for_each and not for_item else ("", ())
    substitution.item, substitution.pattern = for_item, pattern
    copies = root.node.entries.get(CODE_KEY, (None, None))[1] if isinstance(root.node, MappingNode) else None
    copied = copies.entries if isinstance(copies, MappingNode) else {}
    settings = _header(checker, substitution, header) if header else None
    wiring = Wiring(checker, substitution, lambda path: read_code(_copy_of(path, file, copied)))
    for position, ((item, record), written) in enumerate(zip(records, names, strict=True)):
        place = item.place.at(record["name"].node) if written else item.place
        step_name = _unique_name(checker, substitution, wiring.steps, written, place) or f"#{position + 1}"
        if command := _command(checker, substitution, record):
            is_last, about = position == len(records) - 1, checker.text(record.get("description")) or ""
            args = in_own_terms(substitution, checker.text(record["command"]) or "", command.name, record.get("args"))
            wiring.add(step_name, command, args, place, is_last, about)
        else:
            wiring.add_unknown(step_name, place)
    steps = tuple(wiring.steps.values())
    if for_each and not for_item:
        _check_item_names(substitution, for_each.place, overrides, steps)
    substitution.report_unused(
        top["variables"].place if "variables" in top else document.place, MARKS if for_each else ()
    )
    checker.diagnostics += (found for step in steps for found in cut_values(step))
    if copied:
        steps = tuple(_with_copies(step, file, copied) for step in steps)
    name = checker.text(titles.get("name")) or name_from(file)
    description = checker.text(titles.get("description")) or ""
    plan = Plan(name, description, steps, substitution.secrets(_secret_arguments(steps)), file, settings)
    return plan, document.diagnostics + checker.diagnostics, (pattern, values, for_each.place if for_each else None)


def _check_item_names(
    substitution: StepSubstitution, place: Place, overrides: Collection[str], steps: Collection[Step]
) -> None:
    checker = substitution.checker
    for name in MARKS:
        if name in substitution.entries or name in overrides:
            message = f"for_each sets the variable {shown(name)}, which has another value too"
            checker.error(place, "name-clash", message, "rename your variable")
    has_unread_query = any("query_file" in step.argument_places and "query" not in step.arguments for step in steps)
    if not (substitution.variables.named & MARKS.keys() or has_unread_query or has_errors(checker.diagnostics)):
        message = "no step uses ${item} or ${item_stem}, so each item would do the same"
        checker.error(place, "unused-key", message, "write input: ${item}, or leave for_each out")


def _copy_of(path: str, file: str, copies: Collection[str]) -> str:
    """A generated file's code is in its own folder, whatever the working directory is."""
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(file))), path) if path in copies else path


def _with_copies(step: Step, file: str, copies: Collection[str]) -> Step:
    """Point a step at the copies of its code."""
    paths = {path: _copy_of(path, file, copies) for path in step.other_files if path in copies}
    moved = {key: paths[value] for key, value in step.arguments.items() if isinstance(value, str) and value in paths}
    other_files = tuple(paths.get(path, path) for path in step.other_files)
    return step._replace(arguments={**step.arguments, **moved}, other_files=other_files)


def _load_text(file: str) -> Document:
    """Imports the loader only for a command that has a file of code, since no other needs YAML."""
    from tidegate.document.loader import load_text

    return load_text(file)


def compile_command(name: str, arguments: Mapping[str, object]) -> tuple[Plan, list[Diagnostic]]:
    checker = Checker()
    wiring = Wiring(checker, None, _load_text)
    if command := _found(checker, name, Place()):
        wiring.add(name.rpartition(" ")[2], command, Entry(node_from(dict(arguments)), Place()), Place(), is_last=True)
    steps = tuple(wiring.steps.values())
    return Plan(name, "", steps, Secrets(_secret_arguments(steps))), checker.diagnostics


def _header(checker: Checker, substitution: StepSubstitution, entries: dict[str, Entry]) -> Header:
    def text(entry: Entry) -> str | None:
        written = checker.text(entry)
        return substitution.known_text(Scalar(written, entry.node.span), entry.place) if written else written

    texts = ("owner", "environment", "schedule", "timezone", "version", "report_samples")
    known: dict[str, Any] = {key: value for key in texts if key in entries and (value := text(entries[key]))}
    word = known.pop("report_samples", "false")
    if word.lower() not in ("true", "false"):
        message = f"expected true or false, found {shown(word)}"
        checker.error(entries["report_samples"].place, "bad-value", message, "write true or false")
    if "timezone" in known and "schedule" not in entries:
        message = "timezone has no effect without a schedule: steps always compute in UTC"
        checker.error(entries["timezone"].place, "unused-key", message, "add a schedule, or leave timezone out")
    tags = entries.get("tags")
    if tags and isinstance(tags.node, Sequence):
        words = [text(item) or "" for item in checker.sequence(tags)]
    else:
        listed_tags = text(tags) if tags else None
        words = [word.strip() for word in (listed_tags or "").split(",")]
    header = Header(**known, tags=tuple(filter(None, words)), report_samples=word.lower() == "true")
    if name := Checker().text(entries.get("name")):
        known["name"] = name
    checker.diagnostics += check_header(known, {key: entry.place for key, entry in entries.items()})
    return header


def _secret_arguments(steps: tuple[Step, ...]) -> list[str]:
    named = [str(value) for step in steps for name, value in step.arguments.items() if is_secret_name(name)]
    urls = (step.arguments.get("db") or step.unresolved.get("db", "") for step in steps)
    return named + [password for url in urls for password in passwords_in_url(str(url)) if not password.startswith("$")]


def _items(checker: Checker, top: dict[str, Entry]) -> list[Entry]:
    items = checker.sequence(top.get("steps"))
    if "steps" in top and isinstance(top["steps"].node, Sequence) and not items:
        checker.error(top["steps"].place, "missing-key", "there are no steps", "add one, with a name and a command")
    if len(items) > MAX_STEPS:
        checker.error(top["steps"].place, "too-large", f"there are more than {MAX_STEPS:,} steps", "split the file")
        return []
    return items


def _unique_name(
    checker: Checker, substitution: StepSubstitution, steps: Mapping[str, Step], name: str | None, place: Place
) -> str | None:
    if name in steps and name and (span := steps[name].place.span):
        message = f"the step on line {span.line} is also named {shown(name)}"
        checker.error(place, "repeated-name", message, "give each step a name of its own")
        return None
    if name and substitution.is_variable(name):
        substitution.report_clash(name, place)
    return name


def _command(checker: Checker, substitution: StepSubstitution, record: dict[str, Entry]) -> Command | None:
    name = checker.text(record.get("command"))
    if not name:
        return None
    place = record["command"].place
    name = "db load" if name == INGEST else name
    if " " in name and (entry := Checker().mapping(record.get("args")).get("subcommand")):
        message = f"subcommand has no effect, since the command is {shown(name)}"
        checker.error(entry.place, "unused-argument", message, "leave it out")
    if name in GROUPS:
        entry = checker.mapping(record.get("args")).get("subcommand")
        place = entry.place if entry else place
        written = Scalar(checker.text(entry) or "", place.span)
        if (subcommand := substitution.known_text(written, place)) is None:
            return None
        subcommand = subcommand or DEFAULT_SUBCOMMANDS.get(name, "")
        name = f"{name} {subcommand.replace('_', '-')}"
    return _found(checker, name, place)


def _found(checker: Checker, name: str, place: Place) -> Command | None:
    try:
        if command := find_command(name):
            return command
        raise _unknown_command(name)
    except Mistake as mistake:
        checker.report(place, mistake)
    return None


def _unknown_command(name: str) -> Mistake:
    group, _, subcommand = name.partition(" ")
    if name in ("tui", "web"):
        return Mistake("unknown-command", f"{shown(name)} is interactive, so it cannot be a step", "remove the step")
    if group in GROUPS:
        hint = suggestion(subcommand, subcommands(group), "subcommands")
        return Mistake("unknown-command", f"{group} has no subcommand {shown(subcommand)}", hint)
    return Mistake("unknown-command", f"unknown command {shown(name)}", suggestion(name, top_level_names(), "commands"))
