"""Refuses an output that would destroy more than it replaces, or feed the next run."""

import contextlib
import os
from collections.abc import Iterable

from tidegate.document.diagnostic import Mistake
from tidegate.formats.registry import format_named_by
from tidegate.plan.graph import Output
from tidegate.plan.paths import covers, identity


def refuse_harmful(output: Output, paths_read: Iterable[str]) -> None:
    for path in paths_read:
        if identity(path) == identity(output.path):
            if output.format == "xlsx" and _sheet_count(path) > 1:
                message = f"writing {output.path} would drop its other sheets"
                raise Mistake("bad-output", message, "write to another file", argument="output")
        elif covers(path, output.path) and (output.is_folder or format_named_by(output.path)):
            message = f"{path} covers the output {output.path}, so the next run would read its rows twice"
            raise Mistake("bad-output", message, "write it elsewhere, or narrow the input", argument="output")


def _sheet_count(path: str) -> int:
    import zipfile

    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as workbook:
        return sum(os.path.dirname(name) == "xl/worksheets" for name in workbook.namelist())
    return 0
