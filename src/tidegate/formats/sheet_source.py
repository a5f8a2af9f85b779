"""Reads xlsx and xls, by handing a copy of each workbook's sheet to the CSV reader."""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cell_reading import Reading
from tidegate.formats.csv_source import CsvSource
from tidegate.formats.files import bad_data
from tidegate.formats.numbers import DecimalMark
from tidegate.formats.options import ReadOptions
from tidegate.formats.sheet_csv import SheetCsv
from tidegate.formats.source import FileSource, RowPlace
from tidegate.formats.typer import share_decimal_mark
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot


class _Copies(CsvSource):
    """The sheets' copies. Their commas, and the points of their number cells, say nothing of how text is spelt."""

    def __init__(self, name: str, sheets: list[SheetCsv], options: ReadOptions, database: Database) -> None:
        self.sheets = sheets
        super().__init__(name, "csv", [sheet.file for sheet in sheets], options, database)

    def columns_where(self, flags: Callable[[SheetCsv], list[bool]]) -> set[str]:
        pairs = zip(self.sheets, self.headers, strict=True)
        return {name for sheet, names in pairs for name in itertools.compress(names, flags(sheet))}

    @cached_property
    def with_fractions(self) -> set[str]:
        return self.columns_where(lambda sheet: sheet.has_fractions)

    def row_places(self) -> Iterator[RowPlace]:
        for sheet, part in zip(self.sheets, self.parts, strict=True):
            for place in part.row_places():
                yield RowPlace(sheet.workbook.name, sheet.row_at(place.line), place.text)

    def declared_types(self, columns: Collection[str]) -> dict[str, str]:
        declared = super().declared_types(columns)
        others = self.columns_where(lambda sheet: [not flag for flag in sheet.has_percent_cells])
        return declared | {
            n: "decimal" for n, kind in declared.items() if kind.startswith("percent") and n not in others
        }

    def _usual_mark(self, name: str) -> DecimalMark:
        return DecimalMark.POINT if name in self.with_fractions else DecimalMark.UNKNOWN

    def _share_decimal_mark(self) -> bool:
        return share_decimal_mark([typer for name, typer in self.typers.items() if name not in self.with_fractions])


def _for_copy(options: ReadOptions) -> ReadOptions:
    """A sheet's copy lacks the skipped rows at the top. A 0 still says that no title is to be looked for."""
    skip_rows = None if options.skip_rows is None else 0
    return options._replace(delimiter=",", quotechar='"', encoding=None, skip_rows=skip_rows, is_sheet=True)


class SheetSource(FileSource):
    """One sheet of each workbook, read as one table."""

    has_row_texts = True

    def _sample(self) -> None:
        own = [self.options.for_file(file.name) for file in self.files]
        self.sheets = list(map(SheetCsv, self.files, own))
        by_copy = {
            sheet.file.name: _for_copy(options)._replace(has_null_rows=sheet.has_null_rows)
            for sheet, options in zip(self.sheets, own, strict=True)
        }
        options = _for_copy(self.options)._replace(by_file=by_copy)
        with self._speaking_of_sheets():
            self.copy = _Copies(self.name, self.sheets, options, self.database)
        self.file_number = self.copy.file_number
        self._collect_notes()

    def row_places(self) -> Iterator[RowPlace]:
        return self.copy.row_places()

    def columns_by_file(self) -> list[list[str]]:
        return self.copy.headers

    def relation(self) -> Relation:
        rows = self.copy.relation()
        used = set()
        for sheet, part, names in zip(self.sheets, self.copy.parts, self.copy.headers, strict=True):
            # A title may stand to the left of its table, above columns that hold nothing else.
            above = sheet.row_at(part.layout.header_line) - sheet.corner.row - 1
            margin = next(index for index, depth in enumerate(sheet.depths) if depth > above)
            used |= set(names if part.options.names else names[margin:])
        needs_mark = self.copy.columns_where(lambda sheet: sheet.needs_mark)
        for column in rows.columns:
            if column.name in self.copy.with_fractions:
                self._refuse_decimal_comma(column)
                if column.name in needs_mark:
                    self._refuse_open_mark(column)
        return rows.with_columns(column for column in rows.columns if column.name in used)

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        return self.copy.scan(slots, guessed)

    def _learn(self) -> bool:
        with self._speaking_of_sheets():
            changed = self.copy.infer_types()
        self._collect_notes()
        return changed

    def _collect_notes(self) -> None:
        for part in self.copy.parts:
            # Blank rows are counted only once the engine's input is made.
            part.engine_input()
        self.notes = [note for sheet in self.sheets for note in sheet.notes]
        self.notes += [note for part in self.copy.parts for note in part.notes]

    def _refuse_decimal_comma(self, column: Column) -> None:
        """Refuse number cells among text with a decimal comma.

        Beside the text 2,5 the number 1.234 would pass for 1234.
        """
        if isinstance(column.reading, Reading) and ("decimalChar", ",") in column.reading.locale:
            cause = f"column {shown(column.name)} mixes numbers with text that has a decimal comma"
            raise bad_data(self.name, None, cause, f"mend the text cells, or use types: {{{column.name}: text}}")

    def _refuse_open_mark(self, column: Column) -> None:
        """Refuse number cells among text whose mark is unclear.

        Beside the number 1.5 the text 2.500 would pass for 2.5.
        """
        if column.is_guessed_number:
            cause = f"column {shown(column.name)} mixes numbers with text whose point or comma can mark thousands"
            hint = f"mend the text cells, or use types: {{{column.name}: decimal}} if their decimal mark is a point"
            raise bad_data(self.name, None, cause, hint)

    @contextlib.contextmanager
    def _speaking_of_sheets(self) -> Iterator[None]:
        """Turn the lines in the CSV reader's mistakes into rows."""
        try:
            yield
        except Mistake as mistake:
            for sheet, workbook in zip(self.sheets, self.files, strict=True):
                mistake.hint = mistake.hint.replace(sheet.file.name, workbook.name)
                if found := re.match(rf"{re.escape(sheet.file.name)}, line (\d+)", mistake.message):
                    line = int(found[1])
                    row = sheet.row_at(line)
                    cause = mistake.message[found.end() :].replace(": this line", ": this row", 1)
                    hint = sheet.with_own_counts(mistake.hint).partition(", and another delimiter")[0]
                    where = f"{sheet.file.name}, row {row}"
                    raise Mistake(mistake.rule, where + cause, hint, argument=mistake.argument, summary=where) from None
            raise
