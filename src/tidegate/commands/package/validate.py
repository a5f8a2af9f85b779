import codecs
import itertools
import json
import os
import shutil

from tidegate.commands.checks import check
from tidegate.commands.checks.table_schema import Typed, apply_schema, checks_of, key_columns
from tidegate.commands.declaration import command
from tidegate.commands.package.descriptor import (
    FILE_NAME,
    Descriptor,
    PackageFile,
    invalid_package,
    local_path,
    read_checked,
)
from tidegate.commands.package.resource import digest
from tidegate.commands.report_files import refuse_replacing
from tidegate.commands.scope import Report, Scope
from tidegate.commands.shared_arguments import one_character, quote_character
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed
from tidegate.formats.files import split_compression
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import FORMATS, SYNONYMS
from tidegate.formats.rejects import rows_of
from tidegate.plan.sql import cast


@command("package validate", example="datapackage.json", output_stands_for="package_file")
def validate(scope: Scope, package_file: PackageFile = FILE_NAME) -> Report:
    """Check a package's descriptor, and every row of its data against it.

    That covers sizes, hashes, columns, types, constraints, primary keys and foreign keys. An `output` that is named
    .json is the descriptor to check, unless `package_file` is given too.
    """
    resources = read_checked(scope, package_file)
    if scope.output_path:
        refuse_replacing(
            scope.output_path, [path for item in resources for path in _paths(package_file, item)], "output"
        )
    if not scope.is_running:
        return Report("")
    faults: dict[str, list[str]] = {resource["name"]: [] for resource in resources}
    tables: dict[str, Typed] = {}
    has_references = any(resource.get("schema", {}).get("foreignKeys") for resource in resources)
    for resource in resources:
        if typed := _open(scope, package_file, resource, faults[resource["name"]], has_references):
            tables[resource["name"]] = typed
    for name, typed in tables.items():
        checks = checks_of(typed) + _foreign_keys(name, tables)
        faults[name] += [
            str(found) for found in check.count_violations(scope, typed.rows, checks)[1] if found.violations
        ]
    lines = [f"{name}: {fault}" for name, found in faults.items() for fault in found]
    if not lines:
        return Report(f"{package_file} is valid: {counted(len(resources), 'resource')}\n")
    message = f"{package_file} has {counted(len(lines), 'fault')}; the first is in {lines[0]}"
    summary = f"{package_file} has {counted(len(lines), 'fault')}"
    failure = Mistake(
        "check-failed", message, "mend the data, or describe it anew", argument="package_file", summary=summary
    )
    return Report("\n".join(lines) + "\n", failure)


def _paths(package_file: str, resource: Descriptor) -> list[str]:
    written = resource.get("path", [])
    return [local_path(package_file, path) for path in ([written] if isinstance(written, str) else written)]


def _open(
    scope: Scope, package_file: str, resource: Descriptor, faults: list[str], is_read_twice: bool
) -> Typed | None:
    """Check a resource's bytes and columns, and give its rows if it has a schema."""
    paths = _paths(package_file, resource)
    try:
        contents = [scope.require_file(path, "package_file") for path in paths]
    except Mistake as mistake:
        faults.append(mistake.message)
        return None
    content = contents[0] if len(paths) == 1 else _as_one_file(scope, paths, contents, resource.get("data"))
    path = paths[0] if len(paths) == 1 else content
    if paths and resource.get("bytes", os.path.getsize(content)) != os.path.getsize(content):
        faults.append(f"the file has {os.path.getsize(content)} bytes, not {resource['bytes']}")
    algorithm, _, expected = resource.get("hash", "").rpartition(":")
    if (
        paths
        and expected
        and algorithm in ("", "md5", "sha1", "sha256", "sha512")
        and digest(content, algorithm or "md5") != expected.lower()
    ):
        faults.append("the file's hash has changed")
    if "schema" not in resource:
        return None
    table = scope.read(path, _read_options(package_file, resource, is_inline=not paths))
    assert table.source
    if table.source.finds_columns_late:
        table.source.infer_types()
    rows = rows_of(table.source)
    declared = [field["name"].strip() for field in resource["schema"]["fields"]]
    if not table.source.options.header and len(declared) == len(rows.columns):
        rows = rows.with_columns(
            column._replace(name=name) for column, name in zip(rows.columns, declared, strict=True)
        )
    if extra := [name for name in rows.names if name not in declared]:
        faults.append(f"the schema lacks the columns {listed(extra)}")
    # A JSON record may leave out a key whose value is null.
    if not table.source.finds_columns_late and (absent := [name for name in declared if name not in rows.names]):
        faults.append(f"the file lacks the columns {listed(absent)}")
    return apply_schema(scope.keep(rows) if is_read_twice else rows.stored(), resource["schema"])


def _as_one_file(scope: Scope, names: list[str], parts: list[str], inline: object) -> str:
    path = scope.scratch_path() + (split_compression(names[0])[1] if parts else "")
    with open(path, "wb") as file:
        for part in parts:
            with open(part, "rb") as stream:
                shutil.copyfileobj(stream, file)
        if isinstance(inline, list) and inline and all(isinstance(row, list) for row in inline):
            inline = [dict(zip(inline[0], row, strict=False)) for row in inline[1:]]
        if not parts:
            file.write((inline if isinstance(inline, str) else json.dumps(inline)).encode())
    return path


def _read_options(package_file: str, resource: Descriptor, is_inline: bool) -> ReadOptions:
    dialect = resource.get("dialect", {})
    dialect = dialect | dialect.get("csv", {})
    format_name = SYNONYMS.get(resource.get("format", "").lower(), resource.get("format", "").lower())
    try:
        encoding = codecs.lookup(resource["encoding"]).name if "encoding" in resource else None
    except LookupError as error:
        raise invalid_package(package_file, str(error)) from None
    header_rows = dialect.get("headerRows") or [1]
    header_row = max(header_rows)
    return ReadOptions(
        format_in=format_name if format_name in FORMATS and not is_inline else None,
        delimiter=one_character(dialect["delimiter"]) if "delimiter" in dialect else None,
        quotechar=quote_character(dialect.get("quoteChar", '"')),
        encoding=encoding,
        header=dialect.get("header", True),
        header_rows=len(header_rows),
        comment=dialect.get("commentChar") or None,
        skip_rows=min(header_rows) - 1 if dialect.get("headerRows") else None,
        skip_units=next(n for n in itertools.count() if header_row + n + 1 not in dialect.get("commentRows", ())),
        skip_footer=0,
        table=dialect.get("sheetName"),
        range=dialect.get("range"),
        tagname=dialect.get("tagName"),
        records=dialect.get("property"),
        infer=False,
    )


def _foreign_keys(name: str, tables: dict[str, Typed]) -> list[check.Check]:
    checks = []
    for key in tables[name].schema.get("foreignKeys", ()):
        target_name = key["reference"].get("resource") or name
        target, wanted = tables.get(target_name), key["reference"]["fields"]
        if not target or not set([wanted] if isinstance(wanted, str) else wanted) <= target.columns.keys():
            raise Mistake("bad-package", f"a foreign key of {name} points at nothing in {target_name}", "mend the key")
        # As text, so that a key of one type can point at a key of another.
        mine, theirs = (
            [column._replace(value=cast(column.value, "VARCHAR")) for column in key_columns(typed, names)]
            for typed, names in ((tables[name], key["fields"]), (target, wanted))
        )
        checks.append(check.references(mine, target.rows, theirs, f"in {target_name}"))
    return checks
