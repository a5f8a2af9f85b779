"""Types a column of text cells from the cells seen so far, and learns from those that prove it wrong."""

import copy
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.formats.amounts import (
    AmountType,
    amount_type_for,
    leaves_mark_open,
    only_currency,
    read_amounts,
    units_in,
)
from tidegate.formats.cell_reading import TEXT, Reading, by_cast, compiled, first_unreadable
from tidegate.formats.dates import by_format, read_dates
from tidegate.formats.escaped_nulls import NOT_NULL
from tidegate.formats.misfits import fitting_cells
from tidegate.formats.numbers import (
    FLOAT_SAFE_DIGITS,
    DecimalMark,
    depends_on_mark,
    has_marks,
    read_declared_numbers,
    read_numbers,
    read_plain_numbers,
)
from tidegate.formats.serial_dates import counts_days, read_serial_dates
from tidegate.formats.strays import doubt_about
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Spelling
from tidegate.plan.sql import Guess, Sql, string

_EXAMPLES = {"date": "2000-01-01", "timestamp": "2000-01-01 00:00", "boolean": "true"}

# Changes no ASCII text. It tells a translation that the cast of a cell counts only if a plain pattern fits it.
PLAIN_CELL = "nfc_normalize"

_JUDGED_MISFITS = 2000

_EMPTY = Reading(types.EMPTY)
# Only `""`, which is null among numbers and text among text.
EMPTY_STRINGS = Reading(types.EMPTY, ("",), "nullif(", ", '')")
_BLANK = Reading(types.TEXT, (" *",))
_BOOLEANS = (
    by_cast(types.BOOLEAN, "true|false", Spelling.BARE),
    by_cast(types.BOOLEAN, "[tT][rR][uU][eE]|[fF][aA][lL][sS][eE]"),
)
_DECLARED_BOOLEAN = by_cast(types.BOOLEAN, "(?i:true|false|yes|no|[tfyn01])")


class Misfit(Exception):
    """A cell that is not of its column's declared type."""

    def __init__(self, column: str, cell: str, declared: str, fitting: Collection[str] = ()) -> None:
        """`fitting` are the cells before it."""
        self.column = column
        self.cell = cell
        self.cause = f"column {shown(column)} is declared as {declared}, but holds {shown(cell)}"
        self.hint = f"mend the cell, change its entry in types, read it as null with null_values: [{shown(cell)}]"
        self.hint += ", or set its row aside with on_error: skip"
        units = units_in([*fitting, cell])
        if declared.startswith("money") and len(units) > 1 and "%" not in units:
            self.cause = f"column {shown(column)} has two currencies, {units[0]} and {units[1]}, as in {shown(cell)}"
            self.hint = f"their sum would mean nothing: use types: {{{column}: text}}, and take the cells apart in SQL"
        elif declared == "money" and read_amounts(
            [*fitting, cell], column, AmountType(declared, ","), DecimalMark.COMMA
        ):
            self.hint = f"if its decimal mark is a comma, use types: {{{column}: money comma}}; otherwise {self.hint}"
        elif declared.endswith("excel") and cell.strip(" ").partition(".")[0] == "60":
            self.cause += ", which is Excel's 29 February 1900, a day that never was"
        elif other := _other_type(cell.strip(" "), declared):
            self.hint = f"if {other[0]}, use types: {{{column}: {other[1]}}}; otherwise mend the cell"


def _other_type(cell: str, declared: str) -> tuple[str, str] | None:
    """What the cell may be instead, and the entry in `types` for that."""
    is_plain_number = declared in ("decimal", "float")
    if is_plain_number and read_declared_numbers([cell], "decimal-comma"):
        return "its decimal mark is a comma", "decimal-comma"
    if (is_plain_number or declared in ("integer", "decimal-comma")) and (wanted := amount_type_for([cell])):
        return "it holds percentages" if wanted == "percent" else "it holds money", wanted
    if declared.startswith("percent") and read_declared_numbers([cell], "decimal"):
        return "the column holds fractions, such as 0.25 for 25%", "decimal"
    if declared in ("date", "timestamp", "date excel"):
        for wanted in ("timestamp excel",) if declared == "timestamp" else ("date excel", "timestamp excel"):
            if read_serial_dates([cell], wanted):
                return "it counts days as a spreadsheet does", wanted
    return None


class Typer:
    """Infers one column's type, and gives the SQL that converts its cells and finds those that do not fit."""

    def __init__(
        self,
        name: str,
        declared: str | None,
        null_values: Iterable[str] = (),
        dates_only: bool = False,
        mark: DecimalMark = DecimalMark.LIKELY_POINT,
        skips_misfits: bool = False,
    ) -> None:
        self.name = name
        self.declared = declared
        self._amounts = AmountType.parse(declared)
        self.null_values = frozenset(null_values)
        # A JSON string is never a number, but JSON has no other way to hold a date.
        self.dates_only = dates_only
        # Cells from files that are saved in different ways: `1,5` in one says nothing of `1.500` in another.
        self.has_mixed_origins = False
        # Whether an empty string may stand for no value, as it does in a CSV file that quotes every cell.
        self.quotes_nulls = False
        # The decimal mark to go by where the file's other columns show none, and the one to go by now.
        self.usual_mark = self.mark = mark
        # Whether a cell that is not of the declared type only costs its row.
        self.skips_misfits = skips_misfits and declared is not None
        # Whether all rows were read, and such cells were found.
        self.has_misfits = False
        self.cells: dict[str, None] = {}
        self.reading = self._read()

    def learn(self, cells: Iterable[str | None]) -> bool:
        """Whether these cells changed the reading."""
        new = [c for c in cells if c is not None and c.strip(" ") not in self.null_values]
        if self.null_values:
            new = [cell.replace(NOT_NULL, "") for cell in new]
        if self.skips_misfits:
            new = fitting_cells(
                list(self.cells), [c for c in dict.fromkeys(new) if c not in self.cells], self._reading_of
            )
        self.cells |= dict.fromkeys(new)
        before, self.reading = self.reading, self._read()
        return self.reading != before

    def _reading_of(self, cells: Sequence[str]) -> Reading | None:
        trial = copy.copy(self)
        trial.cells = dict.fromkeys(cells)
        try:
            return trial._read()
        except Misfit:
            return None

    @property
    def needs_mark(self) -> bool:
        """Whether its cells are numbers that leave their decimal mark open, as 2.500 and 1,234 do."""
        if self._amounts:
            return not self._amounts.mark and leaves_mark_open(self.cells)
        return not (self.declared or self.dates_only) and depends_on_mark(self.cells)

    def shown_mark(self) -> DecimalMark | None:
        """The decimal mark that its cells, or its declared type, prove."""
        if self.needs_mark or not (types.is_number(self.reading.type) and has_marks(self.cells)):
            return None
        if self._amounts and "decimalChar" not in dict(self.reading.locale):
            return None
        return DecimalMark(dict(self.reading.locale).get("decimalChar", "."))

    def follow(self, shown: Collection[DecimalMark]) -> bool:
        """Go by the decimal marks that the other columns show, and say whether that changed the reading."""
        if DecimalMark.COMMA not in shown:
            mark = DecimalMark.POINT if shown else self.usual_mark
        elif len(shown) == 1 and self.usual_mark is DecimalMark.UNKNOWN:
            mark = DecimalMark.COMMA
        else:
            mark = DecimalMark.UNKNOWN
        if mark is self.mark:
            return False
        self.mark = mark
        return self.learn(())

    def refusal(self, file: str) -> Mistake | None:
        """What stops a use of cells such as 2.500, which any later reader would take for plain numbers.

        Cells such as 2,500 pass for no number, so they can go on as doubtful text.
        """
        if not ((doubt := self.reading.doubt) and self.needs_mark and any("." in cell for cell in self.cells)):
            return None
        message = f"{file}: column {shown(self.name)} has two readings: {doubt.cause}"
        return Mistake("mixed-column", message, doubt.remedy, argument="types", word=self.name, summary=file)

    def without_nulls(self, cell: str) -> str:
        if not self.null_values:
            return cell
        words = ", ".join(map(string, sorted(self.null_values)))
        return f"CASE WHEN trim({cell}, ' ') IN ({words}) THEN NULL ELSE {cell} END"

    def quick_value(self, cell: str) -> str | None:
        """SQL that converts any cell without failing, where the cells so far are spelt as the engine prints them."""
        printed = _printed_form(self.reading.type)
        is_plain = self.reading.spelling is not Spelling.CSV and not self.declared
        if printed and is_plain and all(map(compiled(printed[0]).fullmatch, itertools.islice(self.cells, 100))):
            return f"TRY_CAST({cell} AS {self.reading.type})"
        return None

    def misfits(self, cell: str, quick_value: str | None = None) -> str | None:
        """SQL that is true for a cell that the reading does not hold for, if there can be one that is not expected."""
        return None if self.has_misfits else self._misfit_test(cell, quick_value)

    def _misfit_test(self, cell: str, quick_value: str | None = None) -> str | None:
        if quick_value and (printed := _printed_form(self.reading.type)):
            # A cell that its value prints back as needs no pattern, and that test costs a third as much.
            is_printed = f"CAST({quick_value} AS VARCHAR) = {cell} AND strlen({cell}) {printed[1]}"
            return f"CASE WHEN {is_printed} THEN false ELSE {self.misfits(cell)} END"
        if self.reading.type == types.EMPTY:
            return f"{cell} <> ''" if self.reading == EMPTY_STRINGS else f"{cell} IS NOT NULL"
        if self.reading.patterns:
            return f"NOT ({self.reading.accepts(cell)})"
        if self.reading.type != types.TEXT:
            return f"(trim({cell}) <> '' AND {self.reading.convert(cell)} IS NULL)"
        return None

    def column(self, cell: Sql, guess: Guess, file: str | None = None) -> Column:
        """The typed column.

        With the name of its `file`, a column that has two readings refuses the use of its values.
        """
        if not (self.has_misfits and (test := self._misfit_test(cell.text))):
            return self._typed(cell, guess, file)
        misfit = cell._replace(text=f"CASE WHEN {test} THEN {cell.text} END")
        column = self._typed(cell, guess._replace(misfit=misfit), file)
        # The engine may convert cells before it has dropped their rows.
        value = column.value._replace(text=f"CASE WHEN NOT ({test}) THEN {column.value.text} END")
        return column._replace(value=value)

    def _typed(self, cell: Sql, guess: Guess, file: str | None) -> Column:
        reading = self.reading
        if file:
            guess = guess._replace(refusal=self.refusal(file))
        value = cell._replace(text=reading.convert(cell.text)).relying_on([guess])
        if self._amounts or reading.formula:
            # No other reader would find the value in the cell's text, so that text is not kept.
            return Column(self.name, reading.type, value, reading=only_currency(reading))
        is_guessed_text = reading.type == types.TEXT and not self.declared
        doubt = reading.doubt or (doubt_about(self.cells, self.name) if is_guessed_text else None)
        column = Column(self.name, reading.type, value, cell, reading.spelling, reading, doubt, is_guessed_text)
        is_whole_number = reading.type == types.EMPTY or types.kind_of(reading.type) == "integer"
        shows_no_mark = is_whole_number and not (self.declared or reading.locale)
        return column._replace(
            is_guessed_number=types.is_number(reading.type) and not self.declared,
            shows_mark=bool(reading.locale) and not (self.declared or self.needs_mark),
            awaits_mark=self.usual_mark is DecimalMark.UNKNOWN and shows_no_mark,
            borrows_mark=self.usual_mark is DecimalMark.UNKNOWN and self.needs_mark,
        )

    def _read(self) -> Reading:
        if self.declared == "text":
            return TEXT
        if self.declared and "%" in self.declared:
            return _loosened(by_format(*self.declared.split(" ", 1)))
        trimmed = {cell.strip(" "): None for cell in self.cells}
        is_loose = "" in trimmed or trimmed.keys() != self.cells.keys()
        trimmed.pop("", None)
        if self.declared:
            reading = self._read_declared(list(trimmed) or [self._example], self.declared)
        elif not trimmed:
            if self.cells.keys() == {""} and self.quotes_nulls:
                return EMPTY_STRINGS
            return _BLANK if self.cells else _EMPTY
        else:
            reading = self._infer(trimmed)
        return _loosened(reading) if is_loose and reading.patterns else reading

    @property
    def _example(self) -> str:
        """A cell of the declared type, to go by until there are any."""
        return "1000" if counts_days(self.declared or "") else _EXAMPLES.get(self.declared or "", "0")

    def _infer(self, cells: Mapping[str, None]) -> Reading:
        if self.dates_only:
            return read_dates(cells, self.name) or TEXT
        booleans = (reading for reading in _BOOLEANS if reading.fits(cells))
        numbers = read_plain_numbers(cells) if self.has_mixed_origins else read_numbers(cells, self.name, self.mark)
        return numbers or next(booleans, None) or read_dates(cells, self.name) or TEXT

    def _read_declared(self, cells: list[str], declared: str) -> Reading:
        def read(some: Sequence[str]) -> Reading | None:
            if self._amounts:
                return self._read_amounts(some, self._amounts)
            if counts_days(declared):
                return read_serial_dates(some, declared)
            if declared == "boolean":
                return _DECLARED_BOOLEAN if _DECLARED_BOOLEAN.fits(some) else None
            if declared in ("date", "timestamp"):
                return read_dates(some, self.name, declared)
            return read_declared_numbers(some, declared)

        if reading := read(cells):
            return reading
        misfit = first_unreadable(cells, read) or cells[0]
        raise Misfit(self.name, misfit, declared, cells[: cells.index(misfit)])

    def _read_amounts(self, cells: Sequence[str], declared: AmountType) -> Reading | None:
        if self.usual_mark is DecimalMark.POINT:
            # A sheet's number cells are among these, and 1.234 there is no thousand.
            declared = declared._replace(mark=".")
        return read_amounts(cells, self.name, declared._replace(in_json=self.dates_only), self.mark)

    def refuse_if_undecided(self) -> None:
        if self.declared and (doubt := self.reading.doubt):
            message = f"column {shown(self.name)} is declared as {self.declared}, but {doubt.cause}"
            raise Mistake("mixed-column", message, doubt.remedy, argument="types", word=self.name)


def _printed_form(type_name: str) -> tuple[str, str] | None:
    """How the engine prints a type's values, and the lengths at which such a text is sure to fit the reading."""
    if type_name.startswith("DECIMAL(18,"):
        return rf"-?\d+\.\d{{{types.scale_of(type_name)}}}", f"<= {FLOAT_SAFE_DIGITS + 1}"
    forms = {types.INTEGER: (r"-?\d+", "<= 18"), types.DATE: (".{10}", "= 10"), types.TIMESTAMP: (".{10} .{8}", "= 19")}
    return forms.get(type_name)


def _loosened(reading: Reading) -> Reading:
    """The same reading for cells that have spaces around them, or nothing else."""
    is_converted = reading.type != types.TEXT
    return reading._replace(
        patterns=tuple(f" *(?:{pattern})? *" for pattern in reading.patterns),
        before=reading.before + "nullif(trim(" if is_converted else reading.before,
        after="), '')" + reading.after if is_converted else reading.after,
        spelling=Spelling.CSV,
    )


def shown_marks(typers: Iterable[Typer]) -> set[DecimalMark]:
    return {mark for typer in typers if (mark := typer.shown_mark())}


def share_decimal_mark(typers: Collection[Typer], shown_elsewhere: Iterable[DecimalMark] = ()) -> bool:
    """Let the columns of one table that show their decimal mark decide for the others. True if a reading changed."""
    open_typers = [typer for typer in typers if typer.needs_mark]
    if not open_typers:
        return False
    shown = shown_marks(typers).union(shown_elsewhere)
    changed = [typer.follow(shown) for typer in open_typers]
    return any(changed)


def learn_from_all_rows(database: Database, clauses: str, typers: Mapping[str, Typer]) -> bool:
    """Widen each typer until it holds for its whole column. `typers` is keyed by the SQL for a cell."""
    changed = False
    while doubted := {cell: test for cell, typer in typers.items() if (test := typer.misfits(cell))}:
        misfits = ", ".join(f"CASE WHEN {test} THEN {cell} END" for cell, test in doubted.items())
        names = [f"m{index}" for index in range(len(doubted))]
        # The extremes are the cells most likely to show the final type in one round.
        extremes = ", ".join(
            f"[min({name}), max({name}), arg_max({name}, strlen({name})),"
            f" arg_max({name}, strlen({name}) - strpos({name} || '.', '.'))]"
            for name in names
        )
        [found] = database.rows(f"SELECT {extremes} FROM (SELECT {misfits} {clauses}) t({', '.join(names)})")
        widened = {}
        for cell, cells in zip(doubted, found, strict=True):
            typer = typers[cell]
            if cells[0] is None:
                continue
            if typer.skips_misfits:
                _learn_despite_misfits(database, clauses, cell, typer)
            elif not typer.learn(cells):
                assert typer.declared, f"the patterns for {typer.name} disagree on {listed(cells)}"
                raise Misfit(typer.name, cells[0], typer.declared)
            widened[cell] = typer
        changed |= bool(widened)
        typers = widened
    return changed


def _learn_despite_misfits(database: Database, clauses: str, cell: str, typer: Typer) -> None:
    """Widens a typer until only cells are left that its declared type cannot hold."""
    while test := typer.misfits(cell):
        cells = f"SELECT DISTINCT {cell} AS cell {clauses} WHERE {test}"
        some = [found for (found,) in database.rows(f"FROM ({cells}) ORDER BY md5(cell) LIMIT {_JUDGED_MISFITS}")]
        if typer.learn(some):
            continue
        if len(some) == _JUDGED_MISFITS:
            # A column that is mostly wrong would take long to judge cell by cell, and stops the run in any case.
            [(misfits, rows)] = database.rows(f"SELECT count(CASE WHEN {test} THEN 1 END), count(*) {clauses}")
            if misfits * 2 < rows and typer.learn(sorted(found for (found,) in database.rows(cells))):
                continue
        typer.has_misfits = bool(some)
        return
