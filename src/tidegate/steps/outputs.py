"""Works out where a step writes, in which format and with which compression."""

import os

from tidegate.commands.declaration import Command
from tidegate.commands.report_files import extension_for, format_named, refuse_misnamed
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.files import split_compression
from tidegate.formats.registry import COMPRESSION_BY_SUFFIX, FORMATS, WRITABLE, extension, format_named_by, is_zip
from tidegate.plan.graph import STANDARD_STREAM, Output, Step
from tidegate.plan.paths import is_stream, with_home


def with_output(step: Step, command: Command, is_last: bool) -> Step:
    if command.database_use == "writes":
        return step
    path = step.arguments.get("output")
    if not path and command.default_output:
        path = command.default_output(step.arguments)
    if not command.gives_rows:
        report_format = _report_format(step, command, path)
        if path and path.endswith("/"):
            path += _report_name(step, command, report_format)
        if path and not step.unresolved.keys() & {"format", "json"}:
            refuse_misnamed(path, report_format, "output")
        return step._replace(output=Output(with_home(path or STANDARD_STREAM), None))
    if "partition_by" in step.arguments:
        if not path or is_stream(path):
            raise Mistake("missing-argument", "partition_by needs an output folder", "add one", argument="partition_by")
        format_name = step.arguments.get("format_out") or format_named_by(path.rstrip("/"))
        format_name = format_name or command.default_format or "parquet"
        _compression(STANDARD_STREAM, format_name, step.arguments.get("compression"))
        return step._replace(output=Output(with_home(path), format_name, is_folder=True))
    if not (path or is_last):
        return step
    path = with_home(path or STANDARD_STREAM)
    format_name = step.arguments.get("format_out")
    if is_in_folder := path.endswith("/"):
        format_name = format_name or command.default_format or "jsonl"
        path += step.name.replace("/", "_") + extension(format_name, step.arguments.get("compression"))
    format_name = format_name or format_named_by(path) or command.default_format
    if format_name not in WRITABLE and path != STANDARD_STREAM and not path.startswith("/dev/"):
        hint = f"use an extension, or format_out, out of: {', '.join(WRITABLE)}; or end a folder's name with /"
        raise Mistake("unknown-format", f"cannot tell in which format to write {path}", hint, argument="output")
    compression = _compression(path, format_name or "jsonl", step.arguments.get("compression"))
    arguments = {**step.arguments, "compression": compression} if compression else step.arguments
    return step._replace(arguments=arguments, output=Output(path, format_name, may_be_parts=is_in_folder))


def _report_format(step: Step, command: Command, path: str | None) -> str:
    """The format that is asked for, else the path's if the command has it, else the command's usual one."""
    wanted = step.arguments.get("format")
    if step.arguments.get("json"):
        if wanted not in (None, "json"):
            message = f"format: {wanted} has no effect beside json"
            raise Mistake("unused-argument", message, "keep one of them", argument="format")
        return "json"
    offered = list(command.parameters["format"].arg.choices) if "format" in command.parameters else []
    if "json" in command.parameters:
        offered.append("json")
    named = format_named(path)
    usual = "json" if command.default_output else format_named(f"report.{command.report_extension}")
    return wanted or (named if named in offered else usual)


def _report_name(step: Step, command: Command, report_format: str) -> str:
    if command.default_output and (usual := command.default_output({})):
        return os.path.basename(usual)
    return f"{step.name.replace('/', '_')}.{extension_for(report_format)}"


def _compression(path: str, format_name: str, wanted: str | None) -> str | None:
    """An output's compression. Readers go by a file's name, so the name must tell how it is compressed."""
    entry, suffix = FORMATS[format_name], ".zip" if is_zip(path) else split_compression(path)[1]
    compression = wanted or COMPRESSION_BY_SUFFIX.get(suffix, suffix) or None
    is_named_right = path == STANDARD_STREAM or split_compression(extension(format_name, compression))[1] == suffix
    if compression and (compression not in entry.compressions or not is_named_right):
        message = f"cannot write {path} with the compression {shown(compression)}"
        hint = "for a text format, end the name with .gz or .zst; for Parquet and Arrow, use compression alone"
        raise Mistake("bad-value", message, hint, argument="output")
    return compression
