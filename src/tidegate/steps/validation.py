"""Binds every step against the real columns, and refuses harmful outputs. It writes nothing, and samples its inputs."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tidegate.commands.declaration import Command
from tidegate.commands.files_read import direct_feeders, has_unknown_paths, paths_read
from tidegate.commands.parts import no_file, write_partitions
from tidegate.commands.registry import find_command
from tidegate.commands.report_files import refuse_replacing
from tidegate.commands.scope import Report, Table, TableLoad, Unchecked
from tidegate.connectors.storage.outputs import refuse_unwritable
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, has_errors
from tidegate.document.wording import listed, shown
from tidegate.engine.file_names import with_file_names
from tidegate.engine.inputs import Inputs, missing_file
from tidegate.engine.rehearsal import rehearse
from tidegate.engine.session import Session
from tidegate.formats.clean_names import with_clean_names
from tidegate.formats.file_settings import names_of, options_at, unmatched_entries
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.read_arguments import unused_options
from tidegate.formats.registry import FORMATS, format_named_by, stem_of
from tidegate.plan import types
from tidegate.plan.graph import STANDARD_STREAM, Input, Output, Plan, Step
from tidegate.plan.paths import covers, identity, is_remote, is_stream
from tidegate.plan.relation import Column, Relation
from tidegate.steps.batches import early_reads
from tidegate.steps.lowering import StepLowering, StepSite, inputs_at, read_options
from tidegate.steps.read_back import WrittenFile
from tidegate.steps.writing import file_for


class StepValidator(StepLowering):
    """Calls each step's command without running it, and collects the mistakes."""

    is_running = False

    def __init__(self, session: Session, inputs: Inputs, before_run: bool) -> None:
        super().__init__(session, inputs)
        # A file that is missing now may be there when the pipeline runs, unless that is now.
        self.before_run = before_run
        self.writers: dict[str, Step] = {}
        # For each step, the paths that its rows were first read from.
        self._paths_behind: dict[str, set[str]] = {}
        # For each step, every path that it or a step behind it reads, rule files and scripts among them.
        self._subjects: dict[str, set[str]] = defaultdict(set)

    def check(self, plan: Plan) -> list[Diagnostic]:
        while True:
            self.diagnostics, self.writers = [], {}
            unchecked = [step for step in plan.steps if not self._check_step(step)]
            if not (self.may_be_wrong_guess() and self.infer_types()):
                break
        self.diagnostics += early_reads(plan.steps) + unmasked_rejects(plan.steps)
        if unchecked and not self.before_run:
            message = f"columns were not checked in: {listed(step.name for step in unchecked)}"
            hint = "they are checked once the inputs exist and the steps before are valid, at the latest in the run"
            self.diagnostics.append(unchecked[0].report(Mistake("unchecked", message, hint), "note"))
        return self.diagnostics

    def _check_step(self, step: Step) -> bool:
        """Whether the step was bound, or else is known to be wrong."""
        before = len(self.diagnostics)
        result, tables = self.lower(step)
        behind = (self._paths_behind[item.step] if item.step else {item.path or ""} for item in step.inputs)
        self._paths_behind[step.name] = set().union(*behind) - {STANDARD_STREAM}
        command = find_command(step.command)
        self._subjects[step.name].update(step.other_files, *(self._subjects[i.step] for i in step.inputs if i.step))
        try:
            if command:
                self._check_reading_arguments(step, command, tables)
                self._check_side_files(step, command)
            if command and command.database_use:
                from tidegate.steps.databases import check_database

                check_database(step)
            if step.output:
                self._announce(step, result)
            if isinstance(result, Relation) and step.output and not has_errors(self.diagnostics):
                self._rehearse(step, result)
            elif isinstance(result, Report) and command and not has_errors(self.diagnostics):
                self._rehearse_report(step, command, tables)
        except Mistake as mistake:
            self.report(mistake)
        is_bound = result is not None and not step.unresolved.keys() - {"output"}
        return is_bound or has_errors(self.diagnostics[before:]) or not command

    def _check_reading_arguments(self, step: Step, command: Command, tables: list[Table]) -> None:
        opened = {identity(table.path): table.source.format for table in tables if table.path and table.source}

        def format_of(path: str, item: Input | None) -> str | None:
            output = self.writers[path].output if path in self.writers else None
            written_as = output.format if output else None
            return read_options(step, item).format_in or opened.get(path) or written_as or format_named_by(path)

        if "format_in" in step.unresolved:
            return
        self._check_file_settings(step, tables)
        for item in step.inputs:
            if item.settings and item.path and (format_name := format_of(identity(item.path), item)):
                unused = unused_options(ReadOptions(**item.settings), [format_name])
                self.diagnostics += map(StepSite(step, item).report, unused)
        if not any(name in step.arguments for name in command.reading_arguments) or has_unknown_paths(step, command):
            return
        formats = [format_of(path, item) for path in paths_read(step) for item in inputs_at(step, path)]
        if formats and all(formats):
            for mistake in unused_options(read_options(step), set(filter(None, formats))):
                self.report(mistake)

    def _check_file_settings(self, step: Step, tables: list[Table]) -> None:
        sources = [table.source for table in tables if table.source]
        entries = list(itertools.chain(*step.values_of("file_settings")))
        if not entries or len(sources) < len(paths_read(step)):
            return
        files = names_of([file for source in sources for file in source.files])
        for mistake, severity in unmatched_entries(entries, files):
            self.report(mistake, severity)

    def _check_side_files(self, step: Step, command: Command) -> None:
        """Refuse a report or a file of rejects that would replace what the step reads, or rejects over its output."""
        subjects = self._subjects[step.name]
        if step.output and not command.gives_rows:
            # A package's descriptor is read so that it can be written anew.
            inputs = {item.path for item in step.inputs if item.path} | self._paths_behind[step.name]
            refuse_replacing(step.output.path, inputs if command.default_output else subjects, "output")
        if "violation_report" in step.arguments:
            refuse_replacing(step.arguments["violation_report"], subjects, "violation_report")
        if path := step.arguments.get("quarantine"):
            others = (step.arguments.get(name) for name in ("violation_report", "rejects"))
            refuse_replacing(path, [*subjects, *filter(None, others)], "quarantine")
            refuse_harmful(Output(path, format_name := format_named_by(path)), self._paths_behind[step.name])
            FORMATS[format_name or ""].require_writer()
            self.stage(path)
        if "rejects" in step.arguments:
            outputs = [step.output.path] if step.output else []
            refuse_replacing(step.arguments["rejects"], [*subjects, *outputs], "rejects")

    def _rehearse(self, step: Step, rows: Relation) -> None:
        assert step.output
        write = FORMATS[step.output.format or "jsonl"].write_function
        rehearse(self.session, lambda: write()(self.database, rows, self.scratch_path(), WriteOptions()), [rows])

    def _rehearse_report(self, step: Step, command: Command, tables: list[Table]) -> None:
        def report() -> None:
            scope = _EmptyScope(self)
            scope._call(command, step, tables)
            for refusal in scope.mistakes:
                raise refusal

        # These copy and write files of their own.
        if not (command.parts_folder or command.default_output):
            rehearse(self.session, report, [table.rows for table in tables])

    def _announce(self, step: Step, result: object) -> None:
        assert step.output
        if step.output.format:
            refuse_harmful(step.output, self._paths_behind[step.name])
            FORMATS[step.output.format].require_writer()
        if step.output.is_folder and isinstance(result, Relation):
            write_partitions(self, result, step.arguments, step.output, WriteOptions())
        else:
            self.stage(step.output.path, no_file if step.output.is_folder else None)

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        self._subjects[self.step.name].add(path)
        writer = self.writers.get(identity(path))
        output = writer.output if writer and not is_stream(path) else None
        if writer and identity(writer.arguments.get("quarantine", STANDARD_STREAM)) == identity(path):
            output = None
        if writer and output and output.format and not output.is_folder and (rows := self.results[writer.name]):
            options = options_at(path, options or self.options_for(path))
            read_back = _as_read_back(rows, file_for(writer, []), options)
            if options.filename_column:
                read_back = with_file_names(read_back, options.filename_column, [path])
            return Table(read_back, (stem_of(path),), path, None, is_own_output=True)
        self._require_files(path, "input")
        return super().read(path, options)

    def require_file(self, path: str, argument: str) -> str:
        self._subjects[self.step.name].add(path)
        if self._require_files(path, argument) != [path]:
            raise missing_file(path, argument)
        return self.inputs.file(path).path

    def _require_files(self, path: str, argument: str) -> list[str]:
        is_unwritten = any(covers(path, written) or covers(written, path) for written in self.writers)
        if (is_stream(path) and not self.before_run) or (is_unwritten and not is_stream(path)):
            raise Unchecked
        try:
            if found := self.inputs.matching(path):
                return found
            mistake = missing_file(path, argument)
        except Mistake as error:
            mistake = error
        # CI may have neither the data nor the keys to it.
        self.report(mistake, "error" if self.before_run or mistake.rule == "missing-extra" else "warning")
        raise Unchecked

    def load(self, load: TableLoad) -> None:
        """Whether the rows fit the table shows only in the run."""

    def stage(self, path: str, replaces: Callable[[str], object] | None = None) -> str:
        # Of a folder that other files share, such as the working directory, only the new parts are unknown.
        is_shared = replaces is not None and not is_remote(path) and covers(path, ".")
        self.writers[identity(os.path.join(path, "*[-=]*") if is_shared else path)] = self.step
        try:
            refuse_unwritable(path, is_folder=replaces is not None)
        except Mistake as mistake:
            self.report(mistake, "error" if self.before_run or mistake.rule == "missing-extra" else "warning")
        return os.devnull


class _EmptyScope(StepValidator):
    """The scope in which a command makes its report of no rows."""

    is_running = True

    def __init__(self, check: StepValidator) -> None:
        super().__init__(check.session, check.inputs, check.before_run)
        self.step, self.results, self.writers = check.step, check.results, dict(check.writers)
        self.mistakes: list[Mistake] = []

    def report(self, mistake: Mistake, severity: Severity = "error") -> None:
        if severity == "error":
            self.mistakes.append(mistake)

    def keep(self, relation: Relation) -> Relation:
        return self.session.keep(relation)

    def load(self, load: TableLoad) -> None:
        self.keep(load.rows)


def _as_read_back(rows: Relation, file: WrittenFile, options: ReadOptions) -> Relation:
    """What a later step will find in a file that is not written yet. A type that is left to the reader stays open."""
    if not file.has_same_columns(options):
        raise Unchecked
    if options.clean_names:
        rows = with_clean_names(rows)
    if file.has_same_rows(options):
        return rows
    return rows.with_columns(
        column if file.keeps_type(column, options) else Column(column.name, types.EMPTY, column.value)
        for column in rows.columns
    )


def refuse_harmful(output: Output, paths_read: Iterable[str]) -> None:
    for path in paths_read:
        if identity(path) == identity(output.path):
            if output.format == "xlsx" and _has_several_sheets(path):
                message = f"writing {output.path} would drop its other sheets"
                raise Mistake("bad-output", message, "write to another file", argument="output")
        elif covers(path, output.path) and (output.is_folder or format_named_by(output.path)):
            message = f"{path} covers the output {output.path}, so the next run would read its rows twice"
            raise Mistake("bad-output", message, "write it elsewhere, or narrow the input", argument="output")


def unmasked_rejects(steps: Sequence[Step]) -> list[Diagnostic]:
    """The steps that would set rows aside as they were read, in a place that nobody chose, ahead of a mask."""
    masks = {step.name: step.name for step in steps if step.command == "mask"}
    skipping = [step for step in steps if "skip" in step.values_of("on_error")]
    if not (masks and skipping):
        return []
    for name, feeders in reversed(direct_feeders(steps).items()):
        if name in masks:
            masks = dict.fromkeys(feeders, masks[name]) | masks
    found = []
    for step in skipping:
        if step.name in masks and "rejects" not in step.arguments and "rejects" not in step.unresolved:
            message = (
                f"skipped rows would be written beside an output, and step {shown(masks[step.name])} cannot mask them"
            )
            hint = "give rejects a path where unmasked rows may be kept"
            found.append(step.report(Mistake("unmasked-rejects", message, hint, argument="on_error")))
    return found


def _has_several_sheets(path: str) -> bool:
    from tidegate.formats.xlsx_archive import sheet_count

    return sheet_count(path) > 1
