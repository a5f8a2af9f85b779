"""Copies the code that a pipeline refers to, and points the document at the copies."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tidegate.artifacts.generation.passwords import secret_defaults
from tidegate.commands.registry import find_command
from tidegate.commands.script_imports import imported_files
from tidegate.document.diagnostic import Mistake
from tidegate.document.loader import load_document
from tidegate.document.nodes import Document, Scalar, as_plain
from tidegate.document.wording import shown
from tidegate.plan.graph import Plan, Step
from tidegate.plan.loads import Loads
from tidegate.spec.code import find_code
from tidegate.sql.tree import walk

# A name with a dot cannot be imported, so the copy for the id `calendar` does not hide Python's module of that name.
_SCRIPT = ".script.py"


class FolderContent:
    """The content of one generated folder, by relative path."""

    def __init__(self, project_code: Mapping[str, Document]) -> None:
        # By `code_ref`. A project's SQL is copied as it is compiled: without its header, macros and tables' names.
        self.project_code = project_code
        self.content: dict[str, bytes] = {}
        # A spec's code as it is written, by section and id.
        self.code: dict[tuple[str, str], bytes] = {}
        self._folded: set[str] = set()

    def add(self, folder: str, name: str, suffix: str, content: bytes) -> str:
        """Any text can be the name. Two files stay apart also where letter case does not count."""
        # The transform of the model x has the id x.sql, and x.sql is the script of its target.
        name = re.sub(r"\.sql$", ".select", name)
        stem = re.sub(r"[^A-Za-z0-9_.-]|^\.|\.(?=\.)", "_", name)[:200]
        path, count = f"{folder}/{stem}{suffix}", 1
        while path.lower() in self._folded:
            count += 1
            path = f"{folder}/{stem}-{count}{suffix}"
        self.put(path, content)
        return path

    def put(self, path: str, content: bytes) -> None:
        self.content[path] = content
        self._folded.add(path.lower())


def copy_code(plan: Plan, document: dict[str, Any], files: FolderContent) -> None:
    found = list(_of_spec(plan, plan.loads, document, files) if plan.loads else _of_steps(plan, document))
    # First, because what the code refers to must keep its name.
    scripts = [path for *_, path, suffix in found if suffix == _SCRIPT]
    lookups = (pair for _, key, _, path, _ in found if key == "rules" for pair in _lookups(path))
    for name, companion in (*imported_files(scripts), *lookups):
        if files.content.get(copy := f"code/{name}", content := companion.read_bytes()) != content:
            raise Mistake("name-clash", f"the code uses two different files named {shown(name)}", "rename one of them")
        files.put(copy, content)
    for holder, key, name, path, suffix in found:
        given = files.project_code.get(path) if suffix == ".sql" else None
        if given and isinstance(given.root, Scalar):
            content, stem = f"{given.root.text.strip()}\n".encode(), name.removesuffix(suffix)
        else:
            content, stem = Path(path).read_bytes(), name
        holder[key] = files.add("code", stem, suffix, content)
        if suffix == ".sql":
            _refuse_secret_defaults(content.decode(errors="replace"), path)
        files.code["checks" if "target" in holder else "transforms", name] = content


def _refuse_secret_defaults(text: str, path: str) -> None:
    """Code is copied as it is written."""
    for reference in secret_defaults(text):
        message = f"{path} has a default for the secret {shown(reference.name)}, and would be copied with it"
        raise Mistake("secret-in-code", message, "remove the default, or rename the variable if it is no secret")


# The mapping and key that refer to a file; the copy's name; the file, or a project's `code_ref`; the copy's suffix.
_Reference = tuple[dict[str, Any], str, str, str, str]


def _of_spec(plan: Plan, loads: Loads, document: dict[str, Any], files: FolderContent) -> Iterator[_Reference]:
    for item in [*(document.get("transforms") or ()), *(document.get("checks") or ())]:
        ref, name, kind = (loads.variables.expand(str(item.get(key) or "")) for key in ("code_ref", "id", "type"))
        suffix = {"sql": ".sql", "python": _SCRIPT}.get(kind.text.strip().lower())
        if suffix == ".sql" and ref.text in files.project_code:
            yield item, "code_ref", name.text, ref.text, suffix
        elif ref.text and not ref.missing and suffix:
            yield item, "code_ref", name.text, find_code(ref.text, os.path.dirname(plan.file or "")), suffix


def _of_steps(plan: Plan, document: dict[str, Any]) -> Iterator[_Reference]:
    outputs = {os.path.abspath(step.output.path) for step in plan.steps if step.output}
    for step, item in zip(plan.steps, document["steps"], strict=True):
        for written, key in _code_arguments(step, item.get("args") or {}):
            path = os.path.expanduser(step.arguments[key])
            if os.path.isfile(path) and os.path.abspath(path) not in outputs:
                suffix = (
                    _SCRIPT if key == "script" else re.sub(r"[^\w.]", "", os.path.splitext(path)[1], flags=re.ASCII)
                )
                yield item["args"], written, step.name, path, suffix


def _code_arguments(step: Step, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    command = find_command(step.command)
    for written in given:
        parameter = command.parameter(written) if command else None
        # A positional one is a package's descriptor, which is data and belongs beside its resources.
        if parameter and parameter.arg.is_read and not parameter.arg.positional and parameter.name in step.arguments:
            yield written, parameter.name


def _lookups(rule_file: str) -> Iterator[tuple[str, Path]]:
    """The files beside a rule file that its rules look values up in."""
    root, home = load_document(rule_file).root, Path(rule_file).parent
    if not root:
        return
    for node in walk(as_plain(root)):
        name = node.get("file")
        if isinstance(name, str) and not os.path.exists(name) and (home / name).is_file():
            if os.path.normpath(name).startswith(os.pardir):
                message = f"{rule_file} refers to {shown(name)}, which its copy would not find"
                raise Mistake("bad-value", message, "write the path from the working directory")
            yield os.path.normpath(name), home / name
