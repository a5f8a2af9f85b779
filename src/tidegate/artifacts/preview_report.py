"""Prints a preview: as text, as JSON for scripts, or as Markdown for a pull request."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from tidegate.document import render
from tidegate.document.markup import markdown_text, plain_text
from tidegate.document.wording import SHOWN_LENGTH, counted, shortened
from tidegate.plan.preview import Cells, ColumnChange, Preview, Previewed, RowChange
from tidegate.plan.results import CheckResult

# An example names at most this many columns.
_COLUMNS = 6
_OUTCOMES = {"failed": "would fail", "skipped": "would be skipped", "unknown": "could not be previewed"}
_SIGNS = {"added": "+", "changed": "~", "removed": "-"}


def as_text(result: Preview) -> str:
    lines = []
    for item in result.targets:
        counts = (
            f"{item.added:,} added, {item.changed:,} changed, {item.removed:,} removed" if _has_counts(item) else ""
        )
        lines.append(f"{item.target}: {', '.join(filter(None, [_outcome(item), counts]))}")
        lines += [f"  {line}" for line in _details(item)]
    if result.targets:
        lines.append(f"{_verdict(result)} Nothing was changed ({result.seconds:.2f} s).")
    return "".join(f"{plain_text(line)}\n" for line in lines)


def as_json(result: Preview) -> str:
    targets = [
        item._asdict()
        | {
            "columns": [column._asdict() for column in item.columns],
            "examples": [example._asdict() for example in item.examples],
            "checks": [_check_record(check) for check in item.checks],
            "set_aside": [each._asdict() for each in item.set_aside],
        }
        for item in result.targets
    ]
    diagnostics = json.loads(render.as_json(result.diagnostics, result.ok))["diagnostics"]
    content = {"ok": result.ok, "targets": targets, "diagnostics": diagnostics}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def as_markdown(result: Preview) -> str:
    """It has no time in it, so a comment that is posted again changes only with the outcome."""
    lines = [f"**{_verdict(result)}**"]
    if result.targets:
        lines += ["", "| Target | Added | Changed | Removed | |", "|---|--:|--:|--:|---|"]
    for item in result.targets:
        counts = [f"{count:,}" if _has_counts(item) else "" for count in (item.added, item.changed, item.removed)]
        lines.append(f"| {' | '.join([markdown_text(item.target), *counts, _outcome(item)])} |")
    for item in result.targets:
        if details := list(_details(item)):
            lines += ["", f"### {markdown_text(item.target)}", "", *_code_block(details)]
    if problems := [item for item in result.diagnostics if item.severity != "note"]:
        lines += ["", "### Errors and warnings", "", *_code_block(render.as_text(problems).splitlines(), "text")]
    return "\n".join(lines) + "\n"


REPORTS: Mapping[str, Callable[[Preview], str]] = {"text": as_text, "json": as_json, "markdown": as_markdown}


def _code_block(lines: Iterable[str], language: str = "diff") -> list[str]:
    """In a block, no cell becomes a link, an image or a mention. No line of it can be as long a fence as its own."""
    plain = list(map(plain_text, lines))
    fence = "```"
    while any(fence in line for line in plain):
        fence += "`"
    return [fence + language, *plain, fence]


def _verdict(result: Preview) -> str:
    if result.would_fail:
        return "The run would fail."
    if not result.ok:
        return "The preview could not tell what the run would do."
    if not result.targets:
        return "The run would have nothing to do."
    if any(item.caveats for item in result.targets):
        return "The run would succeed, as far as it was tried."
    return "The run would succeed."


def _has_counts(item: Previewed) -> bool:
    return item.status == "loaded" and item.added is not None


def _outcome(item: Previewed) -> str:
    if item.status != "loaded":
        return _OUTCOMES[item.status]
    if item.is_new:
        return "new"
    return "" if _has_counts(item) else "its rows could not be compared"


def _details(item: Previewed) -> Iterator[str]:
    yield from map(_column_line, item.columns)
    yield from map(_row_line, item.examples)
    yield from (f"would set {counted(each.rows, 'row')} aside in {each.place}" for each in item.set_aside if each.rows)
    if passed := sum(not check.has_failed for check in item.checks):
        yield f"{counted(passed, 'check')} would pass"
    for check in item.checks:
        if check.has_failed:
            yield f"check {check.id} would {'fail' if check.severity == 'error' else 'warn'}: {check.message}"
    yield from (f"caveat: {caveat}" for caveat in item.caveats)


def _column_line(column: ColumnChange) -> str:
    if column.before is None:
        return f"+ column {column.name} {column.after}"
    if column.after is None:
        return f"- column {column.name} {column.before}"
    return f"~ column {column.name} {column.before} -> {column.after}"


def _row_line(row: RowChange) -> str:
    cells = _assignments(row.before or row.after)
    if row.kind == "changed":
        differing = [name for name in row.after if row.before[name] != row.after[name]]
        cells = [f"{name} {_value(row.before[name])} -> {_value(row.after[name])}" for name in differing]
        row = row._replace(key=row.key or {name: text for name, text in row.after.items() if name not in differing})
    return f"{_SIGNS[row.kind]} {': '.join(filter(None, map(_listed, [_assignments(row.key), cells])))}"


def _assignments(cells: Cells) -> list[str]:
    return [f"{name} = {_value(text)}" for name, text in cells.items()]


def _listed(parts: list[str]) -> str:
    more = f", and {len(parts) - _COLUMNS} more" if len(parts) > _COLUMNS else ""
    return ", ".join(parts[:_COLUMNS]) + more


def _value(text: str | None) -> str:
    """Only a number stands without quotes, so no text can pass for null or for two cells."""
    if text is None:
        return "null"
    short = shortened(text, SHOWN_LENGTH)
    return short if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) else repr(short)


def _check_record(check: CheckResult) -> dict[str, object]:
    names = ("id", "type", "target", "severity", "violations", "message")
    return {name: getattr(check, name) for name in names} | {"passed": not check.has_failed}
