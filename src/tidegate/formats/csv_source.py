"""Reads CSV and TSV. Every cell arrives as text, and is typed only where a result needs its value."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.amounts import AmountType
from tidegate.formats.clean_names import clean_name
from tidegate.formats.csv_late_rows import LateRows, refuse_late_rows
from tidegate.formats.escaped_nulls import NOT_NULL, nulls_with_escape, unmarked
from tidegate.formats.files import as_patterns
from tidegate.formats.numbers import DecimalMark
from tidegate.formats.source import SAMPLE_FILES, SAMPLE_ROWS, FileSource, RowPlace
from tidegate.formats.text_layouts import open_text_table
from tidegate.formats.typer import PLAIN_CELL, Misfit, Typer, learn_from_all_rows, share_decimal_mark
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.names import folded
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Guess, Slot, string
from tidegate.plan.stages import Scan, ScanUse
from tidegate.plan.transfers import FileTable


class CsvSource(FileSource):
    """CSV files, read as one table whose columns are united by name."""

    usual_delimiter = ","
    has_row_texts = True

    def _sample(self) -> None:
        self.parts = [
            open_text_table(
                file, self.options, self.usual_delimiter, SAMPLE_ROWS if index < SAMPLE_FILES else 1, self.database
            )
            for index, file in enumerate(self.files)
        ]
        self.typers: dict[str, Typer] = {}
        self.slots: dict[str, Slot] = {}
        # Where a check converts the cell anyway, the scan passes the value on in one of these.
        self.value_slots: dict[str, Slot] = defaultdict(Slot)
        self.delimiters = dict.fromkeys(part.layout.dialect.delimiter for part in self.parts)
        self._by_separator: dict[str, CsvSource] = {}
        self._gather()

    def _gather(self) -> None:
        """Unite the files' columns by name, and take in what reading them has shown so far."""
        united: dict[tuple[str, ...], list[str]] = {}
        known: dict[str, str] = {}
        key = clean_name if self.options.clean_names else folded
        owns = [tuple(name.replace(NOT_NULL, "") for name in part.names) for part in self.parts]
        for own in dict.fromkeys(owns):
            spellings = set(known.values())
            header = [name if name in spellings else known.get(key(name), name) for name in own]
            united[own] = header if len(set(header)) == len(header) else list(own)
            known = {key(name): name for name in united[own]} | known
        self.headers = [united[own] for own in owns]
        names = dict.fromkeys(itertools.chain.from_iterable(united.values()))
        self.refuse_too_wide(len(names))
        declared = self.declared_types(names)
        for name in [name for name in names if name not in self.typers]:
            self.slots[name] = Slot()
            self.typers[name] = Typer(
                name,
                declared.get(name),
                self.options.null_values,
                mark=self._usual_mark(name),
                skips_misfits=self.options.on_error == "skip",
            )
            self.typers[name].has_mixed_origins = len(self.delimiters) > 1
            self.typers[name].quotes_nulls = True
        self.sparse = {name for header in united.values() for name in names.keys() - set(header)}
        # A typer judges all its cells anew whenever it learns, so it gets those of all files at once.
        sampled: dict[str, list[str | None]] = defaultdict(list)
        for part, header in zip(self.parts, self.headers, strict=True):
            for name, cells in zip(header, zip(*part.sample, strict=False), strict=False):
                sampled[name] += cells
        for name, column in sampled.items():
            distinct = dict.fromkeys(column)
            if None in distinct:
                self.sparse.add(name)
            if not distinct.keys() <= self.typers[name].cells.keys():
                self.typers[name].learn(distinct)
        self._share_decimal_mark()
        self._collect_findings()

    def _usual_mark(self, name: str) -> DecimalMark:
        """The decimal mark that a column's separator suggests.

        Those who write decimal commas separate their cells with something else.
        """
        return DecimalMark.LIKELY_POINT if "," in self.delimiters else DecimalMark.UNKNOWN

    def _share_decimal_mark(self) -> bool:
        return len(self.delimiters) == 1 and share_decimal_mark(self.typers.values())

    def _refuse_thousands_among_decimals(self, guessed: Collection[str]) -> None:
        """Refuse a number that may have a thousands mark.

        Files with different separators get plain numbers only, but 1.5 in one says nothing of 2.500 in another.
        """
        names = [n for n in guessed if types.scale_of(self.typers[n].reading.type) >= 3 and not self.typers[n].declared]
        if not names or len(self.delimiters) == 1:
            return
        for source in (self._source_with(delimiter) for delimiter in self.delimiters if delimiter != ","):
            source.infer_types()
            for name in source.typers.keys() & names:
                if source.typers[name].needs_mark and source.typers[name].mark is not DecimalMark.POINT:
                    message = (
                        f"{source.name}: the points in column {shown(name)} can stand before thousands, "
                        "and the files differ in their separator"
                    )
                    hint = f"use types: {{{name}: decimal}} if they are decimal points, or else read the files apart"
                    raise Mistake("mixed-column", message, hint, argument="types", word=name, summary=source.name)

    def _refuse_borrowed_marks(self, guessed: Collection[str]) -> None:
        """Refuse amounts such as €1.204 whose decimal mark only a file with another separator shows."""
        names = [name for name in guessed if (kind := AmountType.parse(self.typers[name].declared)) and not kind.mark]
        if not names or len(self.delimiters) == 1:
            return
        for delimiter in self.delimiters:
            source = self._source_with(delimiter)
            source.infer_types()
            for name in source.typers.keys() & names:
                source.typers[name].refuse_if_undecided()

    def _source_with(self, delimiter: str) -> "CsvSource":
        """A source of the files that have this separator."""
        if delimiter not in self._by_separator:
            pairs = zip(self.files, self.parts, strict=True)
            files = [file for file, part in pairs if part.layout.dialect.delimiter == delimiter]
            self._by_separator[delimiter] = type(self)(files[0].name, self.format, files, self.options, self.database)
        return self._by_separator[delimiter]

    def _collect_findings(self) -> None:
        self.notes = [note for part in self.parts for note in part.notes]
        self.rejects = [reject for part in self.parts for reject in part.rejects]

    def relation(self) -> Relation:
        self.refuse_unknown_types(self.typers)
        for typer in self.typers.values():
            typer.refuse_if_undecided()
        columns = []
        repeats = self._repeats()
        for name, typer in self.typers.items():
            column = typer.column(self.slots[name].sql, Guess(self, name), self.name)
            if typer.quick_value(self.slots[name].name):
                column = column._replace(value=self.value_slots[name].sql.relying_on(column.value.guesses))
            columns.append(column._replace(repeats=repeats.get(name, "")))
        slots = [*self.slots.values(), *self.value_slots.values(), self.file_number]
        return Relation(Scan(self, slots), tuple(columns), origin=self.name)

    def _repeats(self) -> dict[str, str]:
        """For each column that was numbered, the name that its header repeats."""
        pairs = (zip(part.layout.header, part.layout.headings, strict=False) for part in self.parts)
        return {name: heading for name, heading in itertools.chain.from_iterable(pairs) if name != heading}

    def row_places(self) -> Iterator[RowPlace]:
        return itertools.chain.from_iterable(part.row_places() for part in self.parts)

    def columns_by_file(self) -> list[list[str]]:
        return self.headers

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        return self.scan_for(ScanUse.STREAMED, slots, guessed)

    def scan_for(self, use: ScanUse, slots: Collection[Slot], guessed: Collection[str]) -> str:
        self._refuse_thousands_among_decimals(guessed)
        self._refuse_borrowed_marks(guessed)
        guessed = self.guesses_to_check(self.typers, guessed)
        read = [n for n, slot in self.slots.items() if slot in slots or self.value_slots[n] in slots or n in guessed]
        values, misfits, is_translated = "", [], self.database.is_translated
        for name in read:
            typer, cell, value = self.typers[name], self.slots[name].name, self.value_slots[name].name
            quick = typer.quick_value(f"{PLAIN_CELL}({cell})" if is_translated else cell)
            values += f", {quick} AS {value}" if quick else ""
            misfits.append(
                typer.misfits(cell, value if quick and not is_translated else None) if name in guessed else None
            )
        if self._may_have_blank_rows and not self.has_inferred_types:
            # A row of bare separators has nothing in a column that is never empty, so one column can stand for all.
            dense = [name for name in (*read, *self.typers) if name not in self.sparse]
            misfits.append(self._all_null(dict.fromkeys([dense[0], *read]) if dense else self.typers))
        if not self.has_inferred_types:
            checked = [n for n in guessed if self.typers[n].reading.type != types.TEXT and not self.typers[n].declared]
            misfits += self._late_row_guards([self.slots[name].name for name in checked])
        # An engine that reads line by line stops at a line break in any cell.
        sees_all_cells = is_translated or len(read) == len(self.typers)
        stops_at_line_breaks = sees_all_cells and not (self.has_inferred_types or self.options.ragged)
        # Copying a few narrow columns twice costs less than the larger buffer that would spare it.
        is_narrow = use is ScanUse.STORED and len(read) * 2 < len(self.typers)
        clauses = self._clauses(stops_at_line_breaks, ScanUse.STREAMED if is_narrow else use)
        if not is_translated and any(part.may_hide_stray_quotes for part in self.parts):
            # The pattern of a checked type already refuses a line break.
            misfits += [self._spans_rows(n) for n in read if not (n in guessed and self.typers[n].reading.patterns)]
        return self.guarded(
            f"FROM (SELECT *{values} {clauses})", sorted(slot.name for slot in slots), dict.fromkeys(misfits)
        )

    def _late_rows(self) -> list[LateRows]:
        """The tests for the files that are longer than their samples. One stands for all with its header."""
        firsts: dict[object, LateRows] = {}
        for part, header in zip(self.parts, self.headers, strict=True):
            options = part.options
            settings = options.header_rows, options.skip_footer == 0, options.on_error, part.may_have_comments
            key = *header, *part.layout.headings, part.layout.first_name, settings
            if part.has_late_rows and key not in firsts:
                firsts[key] = LateRows(part, [self.slots[name].name for name in header])
        return list(firsts.values())

    def _late_row_guards(self, checked: Collection[str] = ()) -> list[str]:
        return list(dict.fromkeys(test for late in self._late_rows() for test in late.guards(checked)))

    def _has_row(self, tests: Collection[str]) -> bool:
        """Whether any test holds for a row. It reads every row, and so fails at a malformed one."""
        query = f"SELECT count(*) {self._clauses()} WHERE {' OR '.join(tests)}"
        return bool(tests and self.database.rows(query)[0][0])

    def _spans_rows(self, name: str) -> str:
        """SQL that is true for a cell that could be several rows between stray quotes."""
        cell = self.slots[name].name
        has_line_break = f"(contains({cell}, chr(10)) OR contains({cell}, chr(13)))"
        if len(self.delimiters) > 1 or any(part.width == 1 for part in self.parts):
            return has_line_break
        [delimiter] = self.delimiters
        return f"CASE WHEN contains({cell}, {string(delimiter)}) THEN {has_line_break} ELSE false END"

    @property
    def _may_have_blank_rows(self) -> bool:
        return len(self.typers) > 1 and not all(part.layout.has_null_rows for part in self.parts)

    def _all_null(self, names: Collection[str]) -> str:
        cells = ", ".join(self.slots[name].name for name in names)
        return f"coalesce({cells}) IS NULL" if len(names) > 1 else f"{cells} IS NULL"

    def _clauses(
        self, stops_at_line_breaks: bool = False, use: ScanUse = ScanUse.STREAMED, for_typers: bool = False
    ) -> str:
        # A typer tells nulls from text by itself, so it needs the marks.
        drops_marks = not for_typers and any(nulls_with_escape(part.options) for part in self.parts)
        is_stored = use is ScanUse.STORED and not self.database.is_translated and len(self.parts) == 1
        room = self.database.spare_bytes() if is_stored else 0
        inputs = []
        for part, header in zip(self.parts, self.headers, strict=True):
            path, settings = part.engine_input(stops_at_line_breaks, use is ScanUse.PARTIAL, room)
            inputs.append((path, (settings, header, part.lines)))
        self._collect_findings()
        if any(part.width > len(header) for part, header in zip(self.parts, self.headers, strict=True)):
            raise QueryFailed("a column with no name turned out to have values", {})
        selects = []
        for paths, (settings, header, lines), number in self.scans_by_file(inputs):
            positions = {name: f"c{index}" for index, name in enumerate(header)}
            texts = {n: typer.without_nulls(positions.get(n, "NULL::VARCHAR")) for n, typer in self.typers.items()}
            cells = ", ".join(
                f"{unmarked(text) if drops_marks else text} AS {self.slots[name].name}" for name, text in texts.items()
            )
            if self.options.numbers_files:
                cells += f", {number} AS {self.file_number.name}"
            columns = ", ".join(f"{position}: 'VARCHAR'" for position in positions.values())
            scan = (
                f"read_csv({as_patterns(paths)}, columns={{{columns}}}, {settings}, auto_detect=false, "
                "header=false, allow_quoted_nulls=false, strict_mode=true, hive_partitioning=false, compression='none')"
            )
            selects.append(f"SELECT {cells} FROM {self.database.table(FileTable(scan, paths, lines))}")
        return f"FROM ({' UNION ALL '.join(selects)})"

    def _learn(self) -> bool:
        for part in self.parts:
            part.engine_input()
        self._gather()
        blank = self._all_null(self.typers)
        # This also fails at a malformed row, in a table whose types leave nothing else to check.
        if self._has_row([blank, *self._late_row_guards()]):
            if self._may_have_blank_rows and self._has_row([blank]):
                self._repair()
            if self._has_row([test for late in self._late_rows() for test in late.candidates()]):
                for part in self.parts:
                    refuse_late_rows(part)
        typers = {self.slots[name].name: typer for name, typer in self.typers.items()}
        learn_from_all_rows(self.database, self._clauses(for_typers=True), typers)
        while self._share_decimal_mark():
            learn_from_all_rows(self.database, self._clauses(), typers)
        # Even if no guess changed, the scan no longer stops at a row that only looks blank.
        return True

    def leave_out_blank_rows(self) -> bool:
        trimmed = [part.trim(has_failed=True) for part in self.parts]
        return any(trimmed)

    def _repair(self) -> bool:
        repaired = [part.repair() for part in self.parts]
        self._gather()
        return any(repaired)

    def _locate(self, misfit: Misfit) -> tuple[str, int | None]:
        for part in self.parts:
            if line := part.line_of(misfit.column, misfit.cell):
                return part.file.name, line
        return self.name, None


class TsvSource(CsvSource):
    usual_delimiter = "\t"
