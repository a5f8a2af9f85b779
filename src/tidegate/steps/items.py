"""Lists the items of a step file with `for_each`, and finds what they would do to each other before any runs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tidegate.commands.declaration import Kind
from tidegate.commands.files_read import paths_read
from tidegate.commands.registry import find_command
from tidegate.commands.scope import Unchecked
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.wording import counted, listed, shown
from tidegate.engine.inputs import Inputs
from tidegate.formats.registry import extension, format_named_by, stem_of
from tidegate.plan.graph import STANDARD_STREAM, ForEach, Plan, Step
from tidegate.plan.paths import covers, fixed_start, identity, is_glob, is_stream, with_home
from tidegate.steps.batches import batches

# Of the items that fail in one way at one place, this many are shown in full.
_SHOWN_ALIKE = 3


class ItemPlan(NamedTuple):
    """One item's steps, with what is wrong with them for this item alone."""

    item: str
    plan: Plan
    diagnostics: list[Diagnostic]


class _Claim(NamedTuple):
    """Something that a step writes, and that no other item may."""

    path: str
    step: Step
    argument: str
    # For a folder: the paths of files like those that it gets.
    samples: tuple[str, ...] = ()
    is_table: bool = False


def planned_items(
    for_each: ForEach, inputs: Inputs, missing: Severity, at_most: int | None = None
) -> tuple[list[ItemPlan], list[Diagnostic]]:
    """The items in their order, and the mistakes that concern all of them. `missing` is the severity of no match."""
    try:
        names = inputs.data_files(for_each.pattern) if for_each.pattern else list(for_each.values)
    except Mistake as mistake:
        if mistake.rule == "missing-input" and not (is_glob(for_each.pattern) or os.path.isdir(for_each.pattern)):
            mistake.hint += "; values that are no files go in a list, as [north, south]"
        return [], [for_each.place.report(mistake, missing)]
    except Unchecked:
        return [], []
    items = [ItemPlan(name, *for_each.plan_for(name)) for name in names[:at_most]]
    items = [
        item._replace(plan=item.plan._replace(steps=tuple(map(_printing_lines, item.plan.steps)))) for item in items
    ]
    claims = {item.item: list(_claims(item.plan)) for item in items}
    found = [*_shared_outputs(items, claims), *_shared_streams(items)]
    if for_each.pattern:
        found += _future_items(for_each.pattern, claims)
        for item in items:
            item.diagnostics.extend(_misread_names(item, claims[item.item]))
    # One of each kind says it all.
    firsts = {(mistake.rule, mistake.span, mistake.hint): mistake for mistake in reversed(found)}
    return items, list(firsts.values())


def _prints_rows(step: Step) -> bool:
    command = find_command(step.command)
    return bool(command and command.gives_rows and step.output and is_stream(step.output.path))


def _printing_lines(step: Step) -> Step:
    """Only JSON Lines of several items are still one table when they are printed one after another."""
    if step.output and not step.output.format and _prints_rows(step):
        return step._replace(output=step.output._replace(format="jsonl"))
    return step


def _claims(plan: Plan) -> Iterator[_Claim]:
    for batch in batches(plan.steps):
        for step in batch:
            yield from _claims_of(step)
            yield from _default_rejects(step, batch[-1])


def _claims_of(step: Step) -> Iterator[_Claim]:
    if not (command := find_command(step.command)):
        return
    if (output := step.output) and output.is_folder:
        sample = os.path.join(output.path, "key=value", "data" + extension(output.format or "parquet", None))
        yield _Claim(output.path, step, "output", (sample,))
    elif output and not is_stream(output.path):
        yield _Claim(output.path, step, "output")
    if command.parts_folder:
        yield _parts(step, command.parts_folder(step.arguments))
    if command.database_use == "writes" and step.arguments.get("mode") == "replace" and "db" in step.arguments:
        table = f"{step.arguments['db']}\0{step.arguments.get('table', '').lower()}"
        yield _Claim(table, step, "mode", is_table=True)
    for name, path in step.arguments.items():
        parameter = command.parameters[name]
        is_written = parameter.kind is Kind.PATH and not parameter.arg.is_read
        if is_written and name not in ("output", "dirname") and not is_stream(path):
            yield _Claim(with_home(path), step, name)


def _parts(step: Step, folder: str) -> _Claim:
    """Parts are named after their input, so those of different files may share a folder."""
    path = step.inputs[0].path if step.inputs else None
    ending = extension(step.arguments.get("format_out") or format_named_by(path or "") or "jsonl", None)
    if step.arguments.get("hive"):
        return _Claim(folder, step, "dirname", (os.path.join(folder, "key=value", f"data{ending}"),))
    stem = stem_of(path) if path and not (is_glob(path) or path.endswith("/")) else "data"
    return _Claim(os.path.join(folder, f"{stem}-part-00001{ending}"), step, "dirname")


def _default_rejects(step: Step, last: Step) -> Iterator[_Claim]:
    """With no output to stand beside, rejects are named after their input."""
    has_file = last.output and not is_stream(last.output.path)
    if "skip" in step.values_of("on_error") and "rejects" not in step.arguments and not has_file:
        yield from (_Claim(f"{stem_of(path) or step.name}.rejects", step, "on_error") for path in paths_read(step))


def _shared_outputs(items: list[ItemPlan], claims: dict[str, list[_Claim]]) -> Iterator[Diagnostic]:
    owners: dict[str, tuple[str, _Claim]] = {}
    for item, own in claims.items():
        for claim in own:
            first, _ = owners.setdefault(claim.path if claim.is_table else identity(claim.path), (item, claim))
            if first != item:
                yield _clash(first, item, claim)
    files = {path: owner for path, owner in owners.items() if not owner[1].is_table}
    for path, (item, _) in files.items():
        for folder in _folders_above(path):
            if folder in files and files[folder][0] != item:
                yield _clash(files[folder][0], item, files[folder][1])
    yield from _read_by_others(items, files)


def _folders_above(path: str) -> Iterator[str]:
    while (folder := os.path.dirname(path)) != path:
        yield (path := folder)


def _clash(first: str, second: str, claim: _Claim) -> Diagnostic:
    both = f"the items {shown(first)} and {shown(second)} would both"
    if claim.is_table:
        message = f"{both} replace the table {claim.step.arguments.get('table')}"
        hint = "use mode: append or upsert, or put ${item_stem} into the table's name"
    else:
        message = f"{both} write {claim.path}"
        name = "rejects" if claim.argument == "on_error" else claim.argument
        hint = f"put {'${item}' if stem_of(first) == stem_of(second) else '${item_stem}'} into the path in {name}"
    return claim.step.report(Mistake("name-clash", message, hint, argument=claim.argument))


def _read_by_others(items: list[ItemPlan], files: dict[str, tuple[str, _Claim]]) -> Iterator[Diagnostic]:
    """What an item read of another's output would depend on which ran first."""
    below: dict[str, list[str]] = {}
    for path in files:
        for folder in (path, *_folders_above(path)):
            below.setdefault(folder, []).append(path)
    for item in items:
        for step in item.plan.steps:
            for read in {*paths_read(step), *map(identity, step.other_files)}:
                start = fixed_start(read) if is_glob(read) and read not in files else read
                near = below.get(read if start == read else os.path.dirname(start), [])
                near = [path for path in near if path.startswith(start) and covers(read, path)]
                near += [folder for folder in _folders_above(start) if folder in files]
                if other := next((files[path] for path in near if files[path][0] != item.item), None):
                    message = f"the item {shown(item.item)} would read {other[1].path}, which {shown(other[0])} writes"
                    hint = "read the items' outputs in a pipeline of its own, after this one"
                    yield step.report(Mistake("name-clash", message, hint, argument="input"))
                    return


def _shared_streams(items: list[ItemPlan]) -> Iterator[Diagnostic]:
    sources = [source for item in items for step in item.plan.steps for source in step.inputs]
    for source in (source for source in sources if source.path == STANDARD_STREAM):
        hint = "save it to a file first; for a file named -, write the glob as ./*"
        yield source.place.report(Mistake("bad-input", "standard input cannot be read once for each item", hint))
    for step in (step for item in items[1:] for step in item.plan.steps):
        if step.output and step.output.format != "jsonl" and _prints_rows(step):
            message = f"several items would print {step.output.format}, one after another, which is no one table"
            hint = "give each an output, as out/${item_stem}.csv, or print jsonl"
            yield step.report(Mistake("bad-output", message, hint, argument="format_out"))


def _future_items(pattern: str, claims: dict[str, list[_Claim]]) -> Iterator[Diagnostic]:
    for item, own in claims.items():
        for claim in own:
            is_in_place = not claim.is_table and identity(claim.path) == identity(item)
            if claim.is_table or is_in_place:
                continue
            if any(covers(pattern, path) for path in claim.samples or [claim.path]):
                message = f"{pattern} covers the output {claim.path}, so the next run would take it for an item"
                hint = "write it elsewhere, or narrow for_each"
                yield claim.step.report(Mistake("bad-output", message, hint, argument=claim.argument))


def _misread_names(item: ItemPlan, claims: list[_Claim]) -> Iterator[Diagnostic]:
    """Finds where a file's name would mean more than text: as a glob, as another folder, or as an escape."""
    stem = stem_of(item.item)
    own = {identity(claim.path) for claim in claims if not claim.is_table}
    reason = ""
    if stem in (".", "..", STANDARD_STREAM) or with_home(stem) != stem:
        reason = f"the stem {shown(stem)} has a meaning of its own in a path"
    for step in item.plan.steps:
        for path in paths_read(step) - own:
            if is_glob(path) and any(part in path and fixed_start(part) != part for part in (item.item, stem)):
                reason = f"{os.path.basename(path)} is no file, and this name would make a glob of it"
        if "db" in step.arguments and "\\" in item.item and "\\" in step.arguments.get("query", ""):
            reason = "a database may take the backslash in this name for an escape"
    if reason:
        yield item.plan.steps[0].report(Mistake("bad-input", reason, "rename the file"))


def named_by_item(found: Iterable[tuple[str, Iterable[Diagnostic]]]) -> list[Diagnostic]:
    """The items' diagnostics, each with its item's name. One that many share is said once, with their names."""
    shared: dict[Diagnostic, list[str]] = {}
    for item, diagnostics in found:
        for diagnostic in dict.fromkeys(diagnostics):
            shared.setdefault(diagnostic, []).append(item)
    result = []
    counts: Counter[object] = Counter()
    more: dict[object, tuple[Diagnostic, list[str]]] = {}
    for diagnostic, items in shared.items():
        kind = diagnostic.severity, diagnostic.rule, diagnostic.span
        counts[kind] += 1
        if diagnostic.severity == "error" and counts[kind] > _SHOWN_ALIKE:
            more.setdefault(kind, (diagnostic, []))[1].extend(items)
        elif len(items) == 1 and items[0] in diagnostic.message.replace(",", " ").replace(":", " ").split():
            result.append(diagnostic)
        else:
            result.append(diagnostic._replace(message=f"for {listed(items)}: {diagnostic.message}"))
    for diagnostic, items in more.values():
        message = f"likewise for {counted(len(set(items)), 'more item')}: {listed(dict.fromkeys(items))}"
        result.append(diagnostic._replace(message=message, hint="run with --format json for each one's message"))
    return result
