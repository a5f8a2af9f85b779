import filecmp
import json
import os
import re
import shutil
from collections.abc import Mapping
from typing import Annotated, Any

from tidegate.commands.declaration import Arg, Path, Tables, command
from tidegate.commands.package.descriptor import (
    FILE_NAME,
    Descriptor,
    PackageFile,
    is_inside,
    read_json,
    resources_of,
)
from tidegate.commands.package.resource import describe, slug
from tidegate.commands.profiling.profile import survey
from tidegate.commands.scope import Report, Scope, Table
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.options import WriteOptions
from tidegate.formats.rejects import rows_of
from tidegate.formats.text_writers import write_jsonl
from tidegate.plan.frames import IN_MEMORY
from tidegate.plan.graph import STANDARD_STREAM


def _package_name(text: str) -> str:
    if not re.fullmatch(r"[-a-z0-9._/]+", text):
        hint = f"use lower-case letters, digits and - . _, as in {shown(slug(text))}"
        raise Mistake("bad-value", f"{shown(text)} cannot be a package's name", hint)
    return text


def _descriptor_path(arguments: Mapping[str, Any]) -> str:
    return os.path.join(arguments.get("package_dir", ""), FILE_NAME)


@command("package create", example="orders.csv --name orders --package-dir dist", default_output=_descriptor_path)
def create(
    scope: Scope,
    inputs: Tables,
    name: Annotated[str | None, Arg("The package's name. Default: its first file's.", check=_package_name)] = None,
    title: Annotated[str | None, Arg("A title for people.")] = None,
    description: Annotated[str | None, Arg("What the data is.")] = None,
    package_dir: Annotated[Path | None, Arg("A folder to copy the files into, with the descriptor.")] = None,
) -> Report:
    """Write a datapackage.json that describes data files.

    Types come from every row. A package can point only into its own folder, so a file from elsewhere is
    copied there, and a step's rows that have no file are written there as JSON Lines.
    """
    output = scope.output_path or FILE_NAME
    folder = os.path.dirname(output)
    if package_dir and os.path.realpath(package_dir) != os.path.realpath(folder):
        message = f"the descriptor {output} is not in package_dir, {package_dir}"
        raise Mistake(
            "bad-value",
            message,
            f"leave output out, or use {os.path.join(package_dir, FILE_NAME)}",
            argument="output",
        )
    if not scope.is_running:
        return Report("")
    try:
        replaceable = resources_of(read_json(scope, output), output)
    except Mistake:
        replaceable = []
    resources = _with_resources(scope, [], inputs, folder, replaceable)
    about = {"name": name or resources[0]["name"], "title": title, "description": description}
    return _report({key: value for key, value in about.items() if value} | {"resources": resources})


@command(
    "package add-resource",
    example="datapackage.json customers.jsonl",
    takes_output=False,
    default_output=lambda arguments: arguments.get("package_file"),
)
def add_resource(scope: Scope, package_file: PackageFile, inputs: Tables) -> Report:
    """Add data files to a package.

    A file that the package already lists is described anew. What people wrote about it is kept.
    """
    descriptor = read_json(scope, package_file)
    resources = resources_of(descriptor, package_file)
    if not scope.is_running:
        return Report("")
    return _report(
        descriptor | {"resources": _with_resources(scope, resources, inputs, os.path.dirname(package_file), resources)}
    )


def _report(descriptor: Descriptor) -> Report:
    return Report(json.dumps(descriptor, indent=2, ensure_ascii=False) + "\n")


def _with_resources(
    scope: Scope, resources: list[Descriptor], inputs: list[Table], folder: str, replaceable: list[Descriptor]
) -> list[Descriptor]:
    resources = list(resources)
    placed: dict[str, str] = {}
    for table in [single for given in inputs for single in _file_by_file(scope, given)]:
        path, content = _place(scope, table, folder, [resource.get("path") for resource in replaceable])
        origin = os.path.realpath(table.path) if table.path else table.rows.origin
        if placed.setdefault(path, origin) != origin:
            raise Mistake(
                "name-clash",
                f"two inputs would both be {path} in the package",
                "rename one",
                argument="input",
            )
        position = next((index for index, old in enumerate(resources) if old.get("path") == path), len(resources))
        described = describe(table, path, content)
        if position < len(resources):
            resources[position] = _refreshed(resources[position], described)
            continue
        taken = {resource.get("name") for resource in resources}
        numbered = (f"{described['name']}-{number}" for number in range(2, len(taken) + 3))
        resources.append(described | {"name": next(n for n in (described["name"], *numbered) if n not in taken)})
    return resources


def _file_by_file(scope: Scope, table: Table) -> list[Table]:
    """A table for each file under a glob, since each is a resource of its own."""
    is_frame = (table.path or "").startswith(IN_MEMORY)
    # A copy of an archive is no table, and one of the file would lack the added column.
    is_unlike_file = table.source and (
        table.source.options.filename_column or any(file.name != file.listed_name for file in table.source.files)
    )
    if not table.source or table.path == STANDARD_STREAM or is_unlike_file or is_frame:
        return [table._replace(rows=scope.keep(table.rows), path=None, source=None)]
    tables = []
    for file in table.source.files:
        source = scope.read(file.name, table.source.options.for_file(file.name)._replace(file_settings=())).source
        assert source
        # This proves the guessed types, which takes one pass where finding them takes two.
        survey(scope, rows_of(source).without_refusals())
        tables.append(table._replace(rows=rows_of(source), path=file.name, source=source))
    return tables


def _place(scope: Scope, table: Table, folder: str, replaceable: list[object]) -> tuple[str, str]:
    """A table's path within the package, and where its bytes are until the package is published."""
    if table.path and table.source and is_inside(table.path, folder):
        content = table.source.files[0].path
        return os.path.relpath(os.path.realpath(table.path), os.path.realpath(folder)), content
    name = os.path.basename(table.path) if table.path else f"{slug(table.names[0] if table.names else 'data')}.jsonl"
    destination = os.path.join(folder, name)
    staged = scope.stage(destination)
    if table.source:
        shutil.copyfile(table.source.files[0].path, staged)
    else:
        write_jsonl(scope.database, table.rows, staged, WriteOptions())
    if os.path.exists(destination) and name not in replaceable and not filecmp.cmp(staged, destination, False):
        message = f"the package needs a copy of {table.rows.origin} at {destination}, where another file is"
        raise Mistake("name-clash", message, "move that file, or choose another package_dir", argument="input")
    return name, staged


def _refreshed(old: Descriptor, new: Descriptor) -> Descriptor:
    schema = old["schema"] if isinstance(old.get("schema"), dict) else {}
    old_fields = {field.get("name"): field for field in schema.get("fields", ()) if isinstance(field, dict)}
    measured = ("type", "format", "decimalChar", "groupChar")
    fields = [
        {key: value for key, value in old_fields.get(field["name"], {}).items() if key not in measured} | field
        for field in new["schema"]["fields"]
    ]
    return old | new | {"name": old.get("name", new["name"]), "schema": schema | new["schema"] | {"fields": fields}}
