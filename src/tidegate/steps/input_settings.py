"""Reads an input that has settings of its own, such as `{path: a.csv, skip_footer: 1}`."""

from collections.abc import Callable, Iterator
from typing import Any

from tidegate.commands.declaration import Parameter
from tidegate.commands.shared_arguments import INPUT_SETTINGS
from tidegate.document.checker import Checker, Entry, key_place, unknown_key_hint
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.document.substitution import Unresolved
from tidegate.document.wording import nearest, shown
from tidegate.plan.graph import Step
from tidegate.plan.paths import covers, identity


def input_settings(
    checker: Checker, item: Entry, value_at: Callable[[Parameter, Entry], Any]
) -> tuple[Entry, dict[str, Any], dict[str, Place]]:
    """An input's path, its settings and their places. Raises Unresolved once it has reported all that is wrong."""
    entries, before = checker.mapping(item), len(checker.diagnostics)
    settings: dict[str, Any] = {}
    places: dict[str, Place] = {}
    is_resolved = True
    for written, entry in entries.items():
        if written == "path":
            continue
        parameter = INPUT_SETTINGS.get(written.replace("-", "_"))
        if parameter is None:
            hint = unknown_key_hint(item, written, ["path", *INPUT_SETTINGS])
            if written == "rejects":
                hint = "put it beside the step's other arguments"
            message = f"an input has no setting {shown(written)}"
            checker.error(key_place(item, written), "unknown-argument", message, hint)
        elif parameter.name in places:
            message = f"{shown(written)} is another name for {shown(parameter.name)}, which is already given"
            checker.error(key_place(item, written), "repeated-key", message, "keep one of them")
        else:
            places[parameter.name] = entry.place
            try:
                if (value := value_at(parameter, entry)) is not None:
                    settings[parameter.name] = value
            except Mistake as mistake:
                checker.report(entry.place, mistake)
            except Unresolved:
                is_resolved = False
    if not nearest("path", entries) and "path" not in entries:
        checker.error(item.place, "missing-key", "the input has no 'path'", "write it as {path: a.csv, skip_footer: 1}")
    if "path" not in entries or not is_resolved or len(checker.diagnostics) > before:
        raise Unresolved
    return entries["path"], settings, places


def inputs_read_twice(step: Step) -> Iterator[Diagnostic]:
    """Finds a file that `cat` would read with its own settings, and again as part of a folder or a glob."""
    if step.command != "cat":
        return
    paths = [item.path for item in step.inputs if item.path]
    for item in step.inputs:
        if not (item.settings and item.path):
            continue
        for wider in paths:
            if identity(wider) != identity(item.path) and covers(wider, item.path):
                message = f"{wider} covers {item.path} too, so its rows would be read twice"
                hint = "keep only the folder or the glob, and give the file its settings under file_settings"
                yield item.place.report(Mistake("bad-input", message, hint))
