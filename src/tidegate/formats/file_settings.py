"""Applies `file_settings`: the reading arguments for some of the files of a folder, a glob or an archive."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tidegate.document.diagnostic import Mistake, Severity
from tidegate.document.wording import nearest, shown
from tidegate.formats.files import DataFile, split_compression
from tidegate.formats.options import ReadOptions
from tidegate.formats.read_arguments import unused_options
from tidegate.formats.text_arguments import displaced_by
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
_SUGGESTED_FILES = 2000


def is_for(entry: Mapping[str, Any], file: DataFile) -> bool:
    """Whether an entry names a file, or the archive that it is in."""
    return ends_like(file.name, entry["path"]) or ends_like(file.listed_name, entry["path"])


def unmatched_entries(
    entries: Sequence[Mapping[str, Any]], files: Collection[str]
) -> Iterator[tuple[Mistake, Severity]]:
    """A mistake for each entry that fits none of these files.

    Files differ from day to day, so it is an error only if the entry would fit one but for a slip.
    """
    paths = [entry["path"] for entry in entries]
    unmatched = [path for path in paths if not any(ends_like(file, path) for file in files)]
    if not unmatched:
        return
    free = [file for file in files if not any(ends_like(file, path) for path in paths if not has_wildcard(path))]
    for path in unmatched:
        slip = next((file for file in free if _is_slip(path, file)), None)
        near = slip or nearest(path, map(os.path.basename, free[:_SUGGESTED_FILES]))
        hint = f"did you mean {shown(os.path.basename(near))}?" if near else "check the path, or leave the entry out"
        message = f"no input file is {shown(path)}"
        mistake = Mistake("unused-argument", message, hint, argument="file_settings", word=path)
        yield mistake, "error" if slip else "warning"


def _is_slip(path: str, file: str) -> bool:
    """Whether a path fits a file but for letter case, the file's extension or that of its compression."""
    plain = split_compression(file)[0].casefold()
    return any(ends_like(name, path.casefold()) for name in (file.casefold(), plain, os.path.splitext(plain)[0]))


def _settings_in(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if name != "path"}


def options_of(file: DataFile, options: ReadOptions, format_name: str | None = None) -> ReadOptions:
    """A file's options. With a format, refuses a setting that it has no use for."""
    entries = [entry for entry in options.file_settings if is_for(entry, file)]
    for entry in entries:
        if format_name and (unused := unused_options(ReadOptions(**_settings_in(entry)), [format_name])):
            unused[0].argument = "file_settings"
            raise unused[0]
    return _with_entries(options, entries)


def options_at(path: str, options: ReadOptions) -> ReadOptions:
    """The options of a file that may not have been written yet."""
    return _with_entries(options, [entry for entry in options.file_settings if ends_like(path, entry["path"])])


def _with_entries(options: ReadOptions, entries: Sequence[Mapping[str, Any]]) -> ReadOptions:
    """A later entry wins."""
    for entry in entries:
        settings = _settings_in(entry)
        own = () if has_wildcard(entry["path"]) else settings
        defaults = {name: ReadOptions._field_defaults[name] for name in displaced_by(settings)}
        shared = tuple(name for name in options.shared if name not in own)
        options = options._replace(**defaults, **settings, shared=shared)
    return options


def names_of(files: Sequence[DataFile]) -> list[str]:
    """What an entry may call these files: their names, and those of their archives."""
    return list(dict.fromkeys(name for file in files for name in (file.name, file.listed_name)))


def with_file_options(options: ReadOptions, files: Sequence[DataFile], format_name: str) -> ReadOptions:
    if not options.file_settings:
        return options
    return options._replace(by_file={file.name: options_of(file, options, format_name) for file in files})
