"""Applies `file_settings`: the reading arguments for some of the files of a folder, a glob or an archive."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.formats.files import DataFile
from tidegate.formats.options import ReadOptions
from tidegate.formats.read_arguments import unused_options
from tidegate.plan.paths import ends_like, has_wildcard

# These are about the table that all the files make, and not about where it stands in one of them.
FOR_ALL_FILES = (
    "format_in",
    "infer",
    "types",
    "null_values",
    "on_error",
    "clean_names",
    "filename_column",
    "file_settings",
)


def is_for(entry: Mapping[str, Any], file: DataFile) -> bool:
    """Whether an entry names a file, or the archive that it is in."""
    return ends_like(file.name, entry["path"]) or ends_like(file.listed_name, entry["path"])


def options_of(file: DataFile, options: ReadOptions, format_name: str | None = None) -> ReadOptions:
    """A file's options, in which a later entry wins. With a format, refuses a setting that it has no use for."""
    for entry in options.file_settings:
        if not is_for(entry, file):
            continue
        settings = {name: value for name, value in entry.items() if name != "path"}
        if format_name and (unused := unused_options(ReadOptions(**settings), [format_name])):
            unused[0].argument = "file_settings"
            raise unused[0]
        own = () if has_wildcard(entry["path"]) else settings
        options = options._replace(**settings, shared=tuple(name for name in options.shared if name not in own))
    return options


def with_file_options(options: ReadOptions, files: Sequence[DataFile], format_name: str) -> ReadOptions:
    if not options.file_settings:
        return options
    return options._replace(by_file={file.name: options_of(file, options, format_name) for file in files})
