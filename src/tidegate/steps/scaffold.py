"""The built-in templates, and the files made from them."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.plan.paths import is_remote, is_stream

_VARIABLE = re.compile(r"(?m)^  (?P<name>\w+): \$\{(?P=name)(?::-(?P<default>.*))?\}\n")
_OPTIONAL_STEP = re.compile(r"(?m)^(?P<head>  - name: \w+)  # only with (?P<variable>\w+)\n(?P<body>(?:    .*\n)+\n?)")


class Template(NamedTuple):
    """A built-in step file, spec or project to start from."""

    name: str
    description: str
    # Each variable's default; None for a required one.
    variables: dict[str, str | None]
    text: str
    # The files that go beside it, by their relative paths.
    companions: dict[str, str]

    @property
    def is_project(self) -> bool:
        return re.search("(?m)^models:", self.text) is not None


def templates() -> list[Template]:
    found = []
    for path in sorted(Path(__file__).with_name("templates").glob("*.yml")):
        text = path.read_text(encoding="utf-8")
        variables = {match["name"]: match["default"] for match in _VARIABLE.finditer(text)}
        folder = path.with_suffix("")
        files = sorted(folder.rglob("*.*"))
        companions = {str(file.relative_to(folder)): file.read_text(encoding="utf-8") for file in files}
        description = text.partition("description: ")[2].partition("\n")[0]
        found.append(Template(path.stem, description, variables, text, companions))
    return found


def _named(name: str) -> Template:
    by_name = {template.name: template for template in templates()}
    if name not in by_name:
        raise Mistake("unknown-template", f"no template {shown(name)}", suggestion(name, by_name, "templates"))
    return by_name[name]


def write_template(name: str, text: str, output: str, force: bool) -> None:
    """Writes none of the files if that would change one, unless it is forced."""
    from tidegate.connectors.storage.outputs import write_text

    template = _named(name)
    companions = template.companions
    if companions and (is_remote(output) or is_stream(output)):
        raise Mistake("bad-output", f"{name} is several files", "name a file on disk as the output")
    if template.is_project and os.path.basename(output) not in ("tidegate.yml", "tidegate.yaml"):
        if output.endswith((".yml", ".yaml", ".json")):
            raise Mistake("bad-output", f"{name} is a project", "name a folder as the output, or its tidegate.yml")
        output = os.path.join(output, "tidegate.yml")
    files = {os.path.join(os.path.dirname(output), path): content for path, content in companions.items()}
    files[output] = text
    for path, content in files.items():
        if not force and os.path.isfile(path) and Path(path).read_bytes() != content.encode():
            raise Mistake("bad-output", f"{path} exists", "choose another place, or replace it with --force")
    for path, content in files.items():
        write_text(path, content)


def scaffold(name: str, given: Mapping[str, str]) -> str:
    """A required variable that is not given is left to come from outside."""
    template = _named(name)
    for variable in given.keys() - template.variables.keys():
        hint = suggestion(variable, template.variables, "variables")
        raise Mistake("unused-variable", f"{name} has no variable {shown(variable)}", hint)
    values = template.variables | dict(given)
    left_out = {step["variable"] for step in _OPTIONAL_STEP.finditer(template.text) if not values[step["variable"]]}

    def variable_line(line: re.Match[str]) -> str:
        value = values[line["name"]]
        if line["name"] in left_out:
            return ""
        # A JSON string is a YAML string.
        return (
            line[0]
            if value is None
            else f"  {line['name']}: {json.dumps(value.replace('$', '$$'), ensure_ascii=False)}\n"
        )

    steps = _OPTIONAL_STEP.sub(
        lambda s: "" if s["variable"] in left_out else f"{s['head']}\n{s['body']}", template.text
    )
    return _VARIABLE.sub(variable_line, steps)
