"""Runs a checked plan, one batch of fused steps at a time."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tidegate.commands.columns import note_doubtful_text
from tidegate.commands.files_read import files_behind, paths_read
from tidegate.commands.scope import Report, Table, TableLoad, Unchecked
from tidegate.connectors.storage.outputs import Outputs, Staged, as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import counted, shown
from tidegate.engine.failures import failure_mistake, is_lack_of_room
from tidegate.engine.inputs import Inputs, missing_file
from tidegate.engine.session import Session
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.registry import FORMATS
from tidegate.formats.rejects import rejects_of
from tidegate.formats.source import Reject
from tidegate.plan.database import QueryFailed
from tidegate.plan.frames import Frame
from tidegate.plan.graph import STANDARD_STREAM, Plan, Step
from tidegate.plan.paths import identity, is_stream
from tidegate.plan.relation import Cells, Column, Relation
from tidegate.plan.results import PrintedRows, SetAside, Written
from tidegate.plan.sql import Sql, joined, raise_refusal, sql
from tidegate.steps.appends import Appends
from tidegate.steps.batches import batches, file_readers_of, last_checks, readers_of
from tidegate.steps.lowering import inputs_at, read_options
from tidegate.steps.own_outputs import OutputReader
from tidegate.steps.read_back import WrittenFile, with_confirmed_types
from tidegate.steps.resume import Checkpoints
from tidegate.steps.writing import ReplacedSideFiles, file_for, rejects_path, write_rejects, write_rows

if TYPE_CHECKING:
    from tidegate.connectors.connector import Connector


class _Finished(NamedTuple):
    """A batch that has done its work, with the outputs that it has staged."""

    step: Step
    staged: list[Staged]
    produced: WrittenFile | None
    # A failed check. Its report is published all the same.
    failure: Mistake | None
    loads: list[TableLoad]
    set_aside: list[SetAside]


class StepRunner(OutputReader):
    """Runs the batches of a step file in order, and publishes each output once its checks have passed."""

    is_running = True

    def __init__(
        self, session: Session, inputs: Inputs, outputs: Outputs, plan: Plan, printed_rows: PrintedRows = "print"
    ) -> None:
        super().__init__(session, inputs)
        self.outputs = outputs
        self.plan = plan
        self.printed_rows = printed_rows
        self.kept_rows: Frame | Diagnostic | None = None
        self.batches = batches(plan.steps)
        self._file_readers = file_readers_of(plan.steps)
        self.checkpoints = Checkpoints(plan, self.batches, self._file_readers, inputs)
        self.appends = Appends(plan, inputs)
        self.written: list[Written] = []
        self.skipped: list[str] = []
        self.set_aside: list[SetAside] = []
        self._set_aside_by_batch: list[SetAside] = []
        self.batch: list[Step] = []
        self._staged: dict[str, Staged] = {}
        self._loads: list[TableLoad] = []
        self._waiting: list[_Finished] = []
        self._replaced = ReplacedSideFiles()
        self._kept: dict[str, Relation] = {}
        # The cells that SQL copied from files which have since been changed in place.
        self._originals: list[Relation] = []

    def run(self, resume: bool) -> list[Diagnostic]:
        readers, waits_for = readers_of(self.plan.steps), last_checks(self.plan.steps)
        unchanged = self.checkpoints.unchanged(self.appends.resume()) if resume else set()
        findings: list[Diagnostic] = []
        done = 0
        for batch in self.batches:
            done += len(batch)
            self.batch, self.step, self.diagnostics = batch, batch[-1], []
            try:
                if self.step.name in unchanged:
                    self._skip(unchanged)
                elif finished := self._run_batch(is_read_later=bool(readers[self.step.name])):
                    self._hold(finished)
                # Outputs appear in step order, so one that waits for a check holds back those after it.
                while (
                    self._waiting
                    and not has_errors(self.diagnostics)
                    and waits_for.get(self._waiting[0].step.name, -1) < done
                ):
                    self._publish(self._waiting.pop(0))
            except BrokenPipeError:
                raise
            except OSError as error:
                self.report(as_mistake(error))
            except Mistake as mistake:
                self.report(mistake)
            findings += self.diagnostics
            if has_errors(self.diagnostics):
                break
            self._kept = {
                name: rows for name, rows in self._kept.items() if max(readers[name] + self._file_readers[name]) >= done
            }
            if done < len(self.plan.steps):
                self._release()
        return findings

    def _skip(self, unchanged: set[str]) -> None:
        self.skipped += [step.name for step in self.batch]
        if not (output := self.step.output):
            return
        self.produced.pop(identity(output.path), None)
        if record := self.checkpoints.written_file(self.step.name):
            self.produced[identity(output.path)] = WrittenFile.from_record(record)
        elif self.checkpoints.is_read_again(self.step.name, unchanged):
            message = (
                f"this step has changed {output.path} in place, and the file alone does not tell its columns' types"
            )
            hint = "put the original file back and run without --resume, or give this step another output"
            raise Mistake("cannot-resume", message, hint, argument="output")

    def _release(self) -> None:
        waiting = (load.rows for finished in self._waiting for load in finished.loads)
        self.session.release([*self._kept.values(), *self._originals, *waiting])

    def _run_batch(self, is_read_later: bool) -> _Finished | None:
        self.checkpoints.note_start(self.batch[-1].name)
        return self.on_guesses(lambda: self._attempt(is_read_later), self._report_failure)

    def undo_attempt(self) -> None:
        for staged in self._staged.values():
            self.outputs.discard(staged)
        self._release()

    def _attempt(self, is_read_later: bool) -> _Finished | None:
        self._staged, self._loads, self._set_aside_by_batch = {}, [], []
        for step in self.batch:
            result, tables = self.lower(step)
            if result is None or has_errors(self.diagnostics):
                return None
        produced = None
        if isinstance(result, Relation):
            if is_read_later:
                result = self.results[step.name] = self._stored(result)
            if step.output and step.output.path == STANDARD_STREAM and self.printed_rows != "print":
                produced = self._keep_for_caller(step, result, tables)
            elif step.output:
                produced = self._write(step, result, tables)
            elif not is_read_later:
                self._compute(result)
            if is_read_later:
                self._kept[step.name] = result
        elif result and step.output:
            with open(self.stage(step.output.path), "wb") as file:
                file.write(result.content.encode() if isinstance(result.content, str) else result.content)
        if isinstance(result, Report) and result.parts:
            produced = WrittenFile(result.parts[0], WriteOptions(), result.parts[1].columns)
        self._account_for_inputs(step)
        failure = result.failure if isinstance(result, Report) else None
        return _Finished(
            step, list(self._staged.values()), produced, failure, list(self._loads), self._set_aside_by_batch
        )

    def _keep_for_caller(self, step: Step, rows: Relation, tables: list[Table]) -> WrittenFile | None:
        """Puts the rows that would be printed into memory, with their types, and may print them too."""
        from tidegate.formats.arrow import as_table

        if self.printed_rows == "keep":
            self.kept_rows = Frame(as_table(self.database, rows))
            note_doubtful_text(self, rows.columns, "output")
            return None
        rows = self._stored(rows)
        try:
            self.kept_rows = Frame(as_table(self.database, rows))
        except Mistake as mistake:
            # Text may hold what a typed table cannot, and the caller may want only the text.
            [self.kept_rows] = self.plan.secrets.hide_in([step.report(mistake)])
        return self._write(step, rows, tables)

    def _write(self, step: Step, rows: Relation, tables: list[Table]) -> WrittenFile:
        assert step.output
        file = file_for(step, tables)
        is_read_back = bool(self._file_readers[step.name])
        if is_read_back and not step.output.is_folder and file.needs_holding(rows):
            rows = self._kept[step.name] = self._stored(rows)
            file = file._replace(held=rows.with_columns(rows.columns))
        # A step that changes its input cannot run again to find its types for a resumed run.
        if (
            is_read_back
            or FORMATS[file.format].has_types
            or (self._reads(step.output.path) and not file.needs_holding(rows))
        ):
            rows = with_confirmed_types(rows)
            file = file._replace(columns=rows.columns)
        if file.columns and is_read_back and self._reads(step.output.path):
            columns = tuple(map(self._with_kept_originals, file.columns))
            file = file._replace(columns=columns, held=file.held and file.held.with_columns(columns))
        return file._replace(row_count=write_rows(self, step, rows, file))

    def _with_kept_originals(self, column: Column) -> Column:
        """Keeps the cells that SQL copied, which would go with the file that is being replaced."""
        if not column.originals:
            return column
        kept = [self._stored(cells.rows.with_columns([cells.column])) for cells in column.originals()]
        self._originals += kept
        return column._replace(originals=[Cells(rows, rows.columns[0]) for rows in kept].copy)

    def _reads(self, path: str) -> bool:
        """Whether the current batch reads this file."""
        return not is_stream(path) and any(identity(path) in paths_read(step) for step in self.batch)

    def _compute(self, rows: Relation) -> None:
        """Compute rows that nothing takes, for the sake of their errors."""
        rows = rows.without_refusals()
        values = self.session.query(rows, [sql("hash({})", joined([Sql("1"), *(c.value for c in rows.columns)]))])
        self.session.rows(f"SELECT max(h) FROM ({values}) t(h)")

    def _account_for_inputs(self, last: Step) -> None:
        """Report what the readers skipped, and stage the rejects."""
        rejects: dict[str, list[Reject]] = {}
        self.note_skipped_rows()
        for source, site in self.sources.items():
            if source.options.on_error == "skip":
                path = rejects_path(source, site.step, last)
                self.step = site.step
                rejects.setdefault(path, []).extend(found := rejects_of(source))
                if found:
                    self.note_set_aside(path, len(found))
                    message = f"{source.name}: set {counted(len(found), 'malformed row')} aside in {path}"
                    self.diagnostics.append(site.report(Mistake("rejected-rows", message, argument="input"), "warning"))
        self.step = last
        for path, rows in rejects.items():
            write_rejects(self, path, rows)

    def note_set_aside(self, path: str, rows: int) -> None:
        if rows:
            self._set_aside_by_batch.append(SetAside(self.step.name, path, rows))

    def _hold(self, finished: _Finished) -> None:
        """Let later steps read a batch's outputs, though they are not published yet."""
        if finished.failure:
            self._publish(finished)
            withheld = [item.path for waiting in self._waiting for item in waiting.staged if not is_stream(item.path)]
            withheld += [load.title for waiting in self._waiting for load in waiting.loads]
            if withheld:
                finished.failure.message += f"; not published: {', '.join(withheld)}"
            raise finished.failure
        self._waiting.append(finished)
        for staged in finished.staged:
            if is_stream(staged.path):
                continue
            for path, temporary in self.outputs.changes(staged).items():
                self.inputs.held[identity(path)] = (path, temporary)
                self.inputs.forget(path)
                self.produced.pop(identity(path), None)
                if finished.produced and temporary and staged.replaces:
                    self.produced[identity(path)] = finished.produced._replace(held=None)
        if finished.produced and (file := _file_written_by(finished.step)):
            self.produced[identity(file)] = finished.produced

    def _publish(self, finished: _Finished) -> None:
        self.step, produced = finished.step, finished.produced
        # The rows that were set aside come first, so that a kill leaves no output without them.
        places = {item.place for item in finished.set_aside} | {self.step.arguments.get("quarantine")}
        for staged in finished.staged:
            if staged.path in places:
                self._replaced.keep(staged.path)
                self._publish_file(staged, None)
        for load in finished.loads:
            if (count := self.appends.commit(self.step, load, self)) is None:
                self.skipped += [step.name for step in self.checkpoints.batches[self.step.name]]
            else:
                self.written.append(Written(self.step.name, load.title, count))
        for staged in finished.staged:
            if staged.path not in places:
                is_main = self.step.output is not None and staged.path == self.step.output.path
                self._publish_file(staged, produced.row_count if produced and is_main else None)
        if not self._waiting:
            self._replaced.drop()
        self.set_aside += finished.set_aside
        if not (finished.failure or (produced and produced.has_lost_columns)):
            record = produced.as_record() if produced and _file_written_by(self.step) else None
            self.checkpoints.note_success(self.step.name, [staged.path for staged in finished.staged], record)

    def _publish_file(self, staged: Staged, row_count: int | None) -> None:
        for path, temporary in self.outputs.changes(staged).items():
            if self.inputs.held.get(identity(path)) == (path, temporary):
                del self.inputs.held[identity(path)]
            self.inputs.forget(path)
        self.outputs.publish(staged)
        self.written.append(Written(self.step.name, staged.path, row_count))

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        self.checkpoints.note_read(self.batch[-1].name, path)
        return super().read(path, options)

    def keep(self, relation: Relation) -> Relation:
        if has_errors(self.diagnostics):
            raise Unchecked
        return self._stored(relation)

    def _stored(self, rows: Relation) -> Relation:
        """Keeps rows. Cells with two readings can be kept, and stop only the step that uses their values."""
        kept = self.session.keep(rows.without_refusals())
        pairs = zip(kept.columns, rows.columns, strict=True)
        columns = tuple(new._replace(value=new.value.relying_on(old.value.refusals)) for new, old in pairs)
        return kept._replace(columns=columns)

    def files_in(self, folder: str) -> list[str]:
        return self.outputs.files_in(folder)

    def stage(self, path: str, replaces: Callable[[str], object] | None = None) -> str:
        self._staged[path] = self.outputs.stage(path, replaces)
        return self._staged[path].temporary

    def read_file(self, path: str, options: ReadOptions) -> Relation:
        return self.inputs.read_whole(path, options)

    def connect(self, url: str) -> "contextlib.AbstractContextManager[Connector]":
        from tidegate.steps.databases import connected

        return connected(url, self)

    def load(self, load: TableLoad) -> None:
        load = load._replace(rows=self.keep(load.rows))
        # A table takes the values of every column.
        raise_refusal(joined(column.value for column in load.rows.columns).guesses)
        if load.mode.replaces_rows and not load.allows_empty and self._is_empty(load.rows):
            files = [
                (step, path)
                for step, path in files_behind(self.plan.steps, self.step.name)
                if self.inputs.matching(path)
            ]
            inputs = (
                self.inputs.open(path, read_options(step, item))
                for step, path in files
                for item in inputs_at(step, path) or [None]
            )
            load = load._replace(is_empty_delivery=any(self._is_empty(source.relation()) for source in inputs))
        self._loads.append(load)

    def _is_empty(self, rows: Relation) -> bool:
        return not self.session.rows(f"{self.session.query(rows._replace(order=()), [Sql('1')])} LIMIT 1")

    def require_file(self, path: str, argument: str) -> str:
        self.checkpoints.note_read(self.batch[-1].name, path)
        if self.inputs.matching(path) != [path]:
            raise missing_file(path, argument)
        return self.inputs.file(path).path

    def _report_failure(self, failure: QueryFailed) -> None:
        culprit = self.step
        if not is_lack_of_room(failure) and len(self.batch) > 1:
            # The steps ran as one query, so run them one by one to see whose fault it is.
            with contextlib.suppress(QueryFailed, Mistake):
                for culprit in self.batch:
                    if isinstance(rows := self.lower(culprit)[0], Relation):
                        self.results[culprit.name] = self._stored(rows)
        self.step, self.diagnostics = culprit, []
        self.report(failure_mistake(failure, f"step {shown(culprit.name)}", "this step's output was not written"))


def _file_written_by(step: Step) -> str | None:
    """The path of a step's output, unless that is a stream or a folder of partitions."""
    if not step.output or step.output.is_folder or is_stream(step.output.path):
        return None
    return step.output.path
