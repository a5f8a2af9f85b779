"""Names files from their folder, and adds the `filename_column` to their rows."""

import os
from collections.abc import Iterable, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.source import FileSource
from tidegate.plan import names, types
from tidegate.plan.paths import existing_folder, fixed_start, has_wildcard, is_glob, is_remote
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, literal, sql, string


def names_within(path: str, files: Iterable[str]) -> list[str]:
    """The paths of the files that a path stands for, from its folder or from its glob's fixed part."""
    folder = path
    if is_glob(path):
        folder = fixed_start(path).rpartition("/")[0] if is_remote(path) else existing_folder(path)
    start = len(folder.rstrip("/"))
    return [os.path.basename(file) if file == path else file[start:].lstrip("/") for file in files]


def file_names(opened: FileSource) -> list[str]:
    """What the `filename_column` has for each file. An archive's name is followed by the member that a glob chose."""
    found = names_within(opened.name, (file.listed_name for file in opened.files))
    for position, file in enumerate(opened.files):
        if has_wildcard(opened.options.for_file(file.name).member or ""):
            found[position] += file.name.removeprefix(file.listed_name)
    return found


def with_file_names(rows: Relation, column: str, files: Sequence[str], file_number: Sql | None = None) -> Relation:
    """Adds a last column with each row's file. `file_number` is its position in `files`, if those are several."""
    if names.match(column, rows.names, "filename_column"):
        message = f"{rows.origin} has a column {shown(column)} already"
        raise Mistake("ambiguous-column", message, "choose another name", argument="filename_column")
    value = literal(files[0])
    if file_number and len(files) > 1:
        value = sql("[{}][CAST({} AS INTEGER) + 1]", Sql(", ".join(map(string, files))), file_number)
    # A later JSON record may bring a key of this name. Any one column relies on there being no further ones.
    if rows.columns:
        first = rows.columns[0]
        value = value.relying_on((first.text or first.value).without_refusals().guesses)
    return rows.with_columns([*rows.columns, Column(column, types.TEXT, value)])
