"""Runs a checked plan, one batch of fused steps at a time."""

import contextlib
import json
import os
import re
from typing import NamedTuple

from tidegate.commands.registry import find_command
from tidegate.commands.scope import Report, Table, Unchecked
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import counted, shown
from tidegate.engines.batches import batches, readers_of
from tidegate.engines.inputs import Inputs, missing_file
from tidegate.engines.lowering import Lowering, read_options
from tidegate.engines.outputs import Outputs, as_mistake
from tidegate.engines.session import Session
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.registry import FORMATS, stem_of
from tidegate.formats.source import Reject
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.graph import STANDARD_STREAM, Plan, Step
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.results import Written
from tidegate.plan.sql import Sql, cast, joined, sql
from tidegate.plan.stages import Select

_PRINTABLE_FORMATS = ("csv", "tsv")


class _Produced(NamedTuple):
    rows: Relation
    row_count: int
    format: str


class Run(Lowering):
    is_running = True

    def __init__(self, session: Session, inputs: Inputs, outputs: Outputs) -> None:
        super().__init__(session, inputs)
        self.outputs = outputs
        self.written: list[Written] = []
        self.batch: list[Step] = []
        self._produced: dict[str, _Produced] = {}
        self._kept: dict[str, Relation] = {}

    def run(self, plan: Plan) -> list[Diagnostic]:
        readers = readers_of(plan.steps)
        findings: list[Diagnostic] = []
        done = 0
        for self.batch in batches(plan.steps):
            done += len(self.batch)
            self.diagnostics = []
            try:
                self._run_batch(is_read_later=bool(readers[self.batch[-1].name]))
            except BrokenPipeError:
                raise
            except OSError as error:
                self.report(as_mistake(error))
            findings += self.diagnostics
            if has_errors(self.diagnostics):
                break
            self._kept = {name: rows for name, rows in self._kept.items() if readers[name][-1] >= done}
            if done < len(plan.steps):
                self.session.release(self._kept.values())
        return findings

    def _run_batch(self, is_read_later: bool) -> None:
        """Try on the guesses made from samples. If that fails, read the inputs in full and try again."""
        while True:
            self.diagnostics, self.sources = [], {}
            try:
                if self._attempt(is_read_later):
                    return
                failure = None
            except QueryFailed as error:
                failure = error
            except Mistake as mistake:
                self.report(mistake)
                failure = None
            self.outputs.discard()
            self.session.release(self._kept.values())
            if failure:
                may_be_guess = not _is_lack_of_room(failure)
            else:
                may_be_guess = self.may_be_wrong_guess([item for item in self.diagnostics if item.severity == "error"])
            changed = may_be_guess and self.settle()
            if not changed:
                if failure and changed is not None:
                    self._report_failure(failure, find_step=may_be_guess)
                return

    def _attempt(self, is_read_later: bool) -> bool:
        for step in self.batch:
            result, tables = self.lower(step)
            if result is None or has_errors(self.diagnostics):
                return False
        assert result is not None
        produced = None
        if isinstance(result, Report):
            self._write_report(step, result)
        elif step.output:
            result = self.session.keep(result) if is_read_later else result
            produced = self._write_rows(step, result, tables)
        elif not is_read_later:
            self._compute(result)
        if is_read_later and isinstance(result, Relation):
            self.results[step.name] = self._kept[step.name] = self.session.keep(result)
        self._account_for_inputs(step)
        self._publish(step, produced)
        if isinstance(result, Report) and result.failure:
            self.report(result.failure)
        return True

    def _compute(self, rows: Relation) -> None:
        """Compute rows that nothing takes, for the sake of their errors."""
        values = self.session.query(rows, [sql("hash({})", joined([Sql("1"), *(c.value for c in rows.columns)]))])
        self.session.rows(f"SELECT max(h) FROM ({values}) t(h)")

    def _write_report(self, step: Step, report: Report) -> None:
        if step.output:
            with open(self.outputs.stage(step.output.path), "wb") as file:
                file.write(report.content.encode() if isinstance(report.content, str) else report.content)

    def _write_rows(self, step: Step, rows: Relation, tables: list[Table]) -> _Produced:
        assert step.output
        format_name = step.output.format or _printed_format(step, tables)
        options = WriteOptions(step.arguments.get("compression"))
        count = FORMATS[format_name].write_function()(self.session, rows, self.outputs.stage(step.output.path), options)
        if format_name not in _PRINTABLE_FORMATS and not rows.record:
            for column in rows.columns:
                # JSON strings were meant as text, whatever they hold.
                if (
                    column.doubt
                    and column.is_guessed_text
                    and column.spelling is Spelling.CSV
                    and column.type == types.TEXT
                ):
                    message = f"column {shown(column.name)} is written as text, because {column.doubt.cause}"
                    self.report(Mistake("text-column", message, column.doubt.remedy, argument="output"), "note")
        return _Produced(rows, count, format_name)

    def _account_for_inputs(self, last: Step) -> None:
        """Report what the readers skipped, and stage the rejects."""
        rejects: dict[str, list[Reject]] = {}
        for source, (step, item) in self.sources.items():
            for note in source.notes:
                self._report_at(step, item, Mistake("skipped-rows", note, argument="input"), "note")
            if source.options.on_error == "skip":
                has_file = last.output and last.output.path != STANDARD_STREAM
                base = last.output.path if last.output and has_file else stem_of(source.name) or step.name
                path = step.arguments.get("rejects", f"{base}.rejects")
                rejects.setdefault(path, []).extend(source.rejects)
                if source.rejects:
                    message = f"{source.name}: set {counted(len(source.rejects), 'malformed row')} aside in {path}"
                    self._report_at(step, item, Mistake("rejected-rows", message, argument="input"), "warning")
        for path, rows in rejects.items():
            # An old file is emptied, or it would pass for this run's.
            if rows or os.path.exists(path):
                with open(self.outputs.stage(path), "w", encoding="utf-8") as file:
                    file.writelines(json.dumps(row._asdict()) + "\n" for row in rows)

    def _publish(self, step: Step, produced: _Produced | None) -> None:
        for path in self.outputs.publish():
            self.inputs.forget(path)
            self._produced.pop(os.path.realpath(path), None)
            is_main = step.output is not None and path == step.output.path
            self.written.append(Written(step.name, path, produced.row_count if produced and is_main else None))
            if produced and is_main:
                self._produced[os.path.realpath(path)] = produced

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        produced = self._produced.get(os.path.realpath(path))
        if not produced:
            return super().read(path, options)
        if not produced.row_count and produced.format in ("json", "jsonl"):
            # A JSON file with no records has lost its columns, but this run knows them.
            return Table(_without_rows(produced.rows), (stem_of(path),), path, None)
        options = options or read_options(self.step)
        # Nothing about the layout of our own file needs to be guessed.
        delimiter = {"csv": ",", "tsv": "\t"}.get(produced.format)
        options = options._replace(
            format_in=options.format_in or produced.format,
            delimiter=options.delimiter or delimiter,
            skip_rows=options.skip_rows or 0,
            skip_footer=options.skip_footer or 0,
        )
        source = self.inputs.open(path, options)
        if not source.is_settled:
            source.trust(produced.rows)
        return super().read(path, options)

    def keep(self, relation: Relation) -> Relation:
        if has_errors(self.diagnostics):
            raise Unchecked
        return self.session.keep(relation)

    def stage(self, path: str) -> str:
        return self.outputs.stage(path)

    def require_file(self, path: str, argument: str) -> None:
        if not os.path.exists(path):
            raise missing_file(path, argument)

    def _report_failure(self, failure: QueryFailed, find_step: bool) -> None:
        culprit = self.step
        if find_step and len(self.batch) > 1:
            # The steps ran as one query, so run them one by one to see whose fault it is.
            with contextlib.suppress(QueryFailed, Mistake):
                for culprit in self.batch:
                    if isinstance(rows := self.lower(culprit)[0], Relation):
                        self.results[culprit.name] = self.session.keep(rows)
        self.step, self.diagnostics = culprit, []
        message = re.split(r"\n|\. Use TRY|,? or SET ", failure.message)[0]
        hints = {
            "Out of Memory": "raise --memory-limit, or lower --threads",
            "IO": "check the output's folder and the free space, also in TMPDIR",
            "Conversion": "use TRY_CAST to get null instead, or read such cells as null with null_values",
        }
        hint = hints.get(
            failure.details.get("exception_type", ""), "wrap the expression in TRY(...) to get null instead"
        )
        self.report(Mistake("run-failed", f"step {shown(culprit.name)} failed: {message}", hint))


def _is_lack_of_room(failure: QueryFailed) -> bool:
    return failure.details.get("exception_type") == "Out of Memory" or "Could not write" in failure.message


def _printed_format(step: Step, tables: list[Table]) -> str:
    command = find_command(step.command)
    source = tables[0].source if tables and not step.inputs[0].step else None
    keeps_format = command and command.prints_input_format and source and source.format in _PRINTABLE_FORMATS
    return source.format if source and keeps_format else "jsonl"


def _without_rows(rows: Relation) -> Relation:
    columns = tuple(
        Column(column.name, types.EMPTY if column.type == types.TEXT else column.type, Sql("NULL"))
        for column in rows.columns
    )
    typed = tuple(column._replace(value=cast(column.value, column.type)) for column in columns)
    return Relation(Select((), Sql("WHERE false")), typed, origin=rows.origin).computed()
