"""Writes a step's rows, and the rows that its readers set aside."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable

from tidegate.commands.columns import note_doubtful_text
from tidegate.commands.parts import write_partitions
from tidegate.commands.registry import find_command
from tidegate.commands.scope import Scope, Table
from tidegate.formats.options import WriteOptions
from tidegate.formats.registry import DIVISIBLE, FORMATS, extension, stem_of
from tidegate.formats.source import FileSource, Reject
from tidegate.plan.graph import Output, Step
from tidegate.plan.paths import PART_NAME, is_remote, is_stream
from tidegate.plan.relation import Relation
from tidegate.plan.transfers import ManyFiles
from tidegate.steps.read_back import DELIMITERS, WrittenFile


def file_for(step: Step, tables: list[Table]) -> WrittenFile:
    """How a step's rows will be written."""
    command = find_command(step.command)
    assert command
    assert step.output
    format_name = step.output.format or _printed_format(step, tables, command.prints_input_format)
    own = {name: step.arguments[name] for name in command.write_arguments if name in step.arguments}
    return WrittenFile(format_name, WriteOptions(step.arguments.get("compression"), **own))


def write_rows(scope: Scope, step: Step, rows: Relation, file: WrittenFile) -> int:
    assert step.output
    if step.output.is_folder:
        count = write_partitions(scope, rows, step.arguments, step.output, file.options)
    else:
        path = _staged(scope, step.output, file.format, file.options)
        count = FORMATS[file.format].write_function()(scope.database, rows, path, file.options)
    note_doubtful_text(scope, rows.columns if file.format not in DELIMITERS and not rows.record else (), "output")
    return count


def _staged(scope: Scope, output: Output, format_name: str, options: WriteOptions) -> str:
    # S3 cannot swap a folder in one step.
    is_divisible = output.may_be_parts and format_name in DIVISIBLE and not is_remote(output.path)
    if not (is_divisible and scope.database.writes_many_files):
        return scope.stage(output.path)
    files = ManyFiles(scope.stage(output.path, re.compile(PART_NAME).fullmatch))
    files.extension = extension(format_name, options.compression)
    return files


def _printed_format(step: Step, tables: list[Table], follows_input: bool) -> str:
    source = tables[0].source if tables and not step.inputs[0].step else None
    return source.format if source and follows_input and source.format in DELIMITERS else "jsonl"


def rejects_path(source: FileSource, reader: Step, last: Step) -> str:
    has_file = last.output and not is_stream(last.output.path)
    base = last.output.path.rstrip("/") if last.output and has_file else stem_of(source.name) or reader.name
    return str(reader.arguments.get("rejects", f"{base}.rejects"))


def write_rejects(scope: Scope, path: str, rejects: Iterable[Reject]) -> None:
    lines = [json.dumps(reject._asdict()) + "\n" for reject in rejects]
    # An old file is emptied, or it would pass for this run's.
    if lines or os.path.exists(path):
        with open(scope.stage(path), "w", encoding="utf-8") as file:
            file.writelines(lines)


class ReplacedSideFiles:
    """Keeps an old file of bad rows as `<path>.previous` until the outputs that lack those rows are replaced."""

    def __init__(self) -> None:
        self._copies: list[str] = []

    def keep(self, path: str) -> None:
        self._copies.append(copy := f"{path}.previous")
        # One that a killed run has left still belongs to the outputs.
        if os.path.isfile(path) and not os.path.exists(copy):
            try:
                os.link(os.path.realpath(path), copy)
            except OSError:
                shutil.copy(path, copy)

    def drop(self) -> None:
        while self._copies:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                os.remove(self._copies.pop())
