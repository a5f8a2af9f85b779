"""Parts checked rows into the good ones, which go on, and the others, which go to a file."""

from collections.abc import Sequence

from tidegate.commands.checks.check import Check, CheckOutcome, is_read_from_files, tally
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.formats.files import split_compression
from tidegate.formats.options import WriteOptions
from tidegate.formats.registry import COMPRESSION_BY_SUFFIX, FORMATS, WRITABLE, format_named_by
from tidegate.formats.rejects import places_of
from tidegate.plan import names, types
from tidegate.plan.paths import is_stream, with_home
from tidegate.plan.relation import Column, Relation
from tidegate.plan.set_aside import excess, excess_hint
from tidegate.plan.sql import Slot, Sql, cast, joined, literal, sql, string
from tidegate.plan.stages import Select, Stage, Stored

FILE, LINE, ERRORS = "_file", "_line", "_errors"


def quarantine_path(path: str) -> str:
    """Raises a Mistake unless a path names a file of rows."""
    format_name, suffix = format_named_by(path), split_compression(path)[1]
    if is_stream(path) or format_name not in WRITABLE:
        hint = f"name a file such as bad.csv; the formats are {listed(WRITABLE)}"
        raise Mistake("bad-value", f"{shown(path)} does not name a file that rows can be written to", hint)
    if suffix and (format_name in ("parquet", "arrow", "xlsx") or suffix not in COMPRESSION_BY_SUFFIX):
        raise Mistake("bad-value", f"cannot write {path} with that compression", f"leave out {suffix}")
    return with_home(path)


class RowParting:
    """Stored rows with their checks, of which some keep a row that breaks them from going on."""

    def __init__(self, scope: Scope, given: Relation, rows: Relation, checks: Sequence[Check], strict: bool) -> None:
        """`rows` are the `given` ones with what the checks need. If it is `strict`, warnings count too."""
        for name in (FILE, LINE, ERRORS):
            if names.match(name, given.names):
                message = f"{given.origin} has a column {shown(name)}, which the quarantine fills itself"
                raise Mistake(
                    "ambiguous-column", message, "rename or drop it in an earlier step", argument="quarantine"
                )
        self.scope = scope
        self.given = given
        self.checks = checks
        self.severities = ("error", "warning") if strict else ("error",)
        flags = {Slot(): sql("({}) IS TRUE", check.offends) for check in checks}
        assert isinstance(rows.stage, Stored)
        looks_at_others = any(check.looks_into or check.any_offends for check in checks)
        source: Stage
        if looks_at_others or isinstance(given.stage, Stored) or not is_read_from_files(rows.stage):
            source, order = rows.stage, rows.numbered()[0].order
        else:
            # The rows are kept with their flags, so they need not be stored before that as well.
            source, order = rows.stage.parents[0], rows.stage.order
        parents = (source, *(check.looks_into for check in checks if check.looks_into))
        self.rows = rows._replace(stage=Select(parents, sql("FROM {}", source.table), flags), order=order)
        self.flags = [flag.sql for flag in flags]

    @property
    def _is_bad(self) -> Sql:
        flags = (flag for flag, check in zip(self.flags, self.checks, strict=True) if check.severity in self.severities)
        return sql("({})", joined([Sql("false"), *flags], " OR "))

    def good_rows(self) -> Relation:
        return self.rows.where(sql("NOT {}", self._is_bad))

    def counted(self, examples: int) -> tuple[int, list[CheckOutcome]]:
        """Computes the rows and their checks, once. Gives the number of rows, and each check's outcome."""
        own = self.rows.columns
        flags = [Column("", types.BOOLEAN, flag) for flag in self.flags]
        shown_cells = [column for check in self.checks for column in check.columns]
        kept = self.scope.keep(self.rows._replace(columns=(*own, *flags, *shown_cells)))
        more = iter(kept.columns[len(own) :])
        self.flags = [next(more).value for _ in flags]
        self.checks = [
            Check(c.rule, tuple(next(more) for _ in c.columns), flag, c.severity, c.name)
            for c, flag in zip(self.checks, self.flags, strict=True)
        ]
        self.rows = kept._replace(columns=kept.columns[: len(own)])
        return tally(self.scope, self.rows, self.checks, examples)

    def write_bad_rows(self, path: str, total: int, max_percent: float | None, first_fault: str) -> None:
        """Stages the file, also with no rows, or an old one would pass for this run's. Stops at too many."""
        database = self.scope.database
        rows, position = self.rows.numbered()
        bad = rows.where(self._is_bad)
        [(count,)] = database.rows(database.query(bad._replace(order=()), [Sql("count(*)")]))
        if cause := excess(count, total, max_percent):
            hint = excess_hint(count, total, "mend the data or the rules")
            message = f"{self.given.origin} was not passed on, as {cause}; the first rule: {first_fault}"
            raise Mistake("too-many-bad-rows", message, hint, argument="quarantine", summary=cause)
        positions = [number for (number,) in database.rows(database.query(bad, [position]))]
        bad = self.scope.keep(bad.with_columns([*bad.columns, Column(ERRORS, types.TEXT, self._errors())]))
        bad, number = bad.numbered()
        *own, errors = bad.columns
        bad = bad.with_columns([*own, *self._origins(positions, number), errors])
        options = WriteOptions(COMPRESSION_BY_SUFFIX.get(split_compression(path)[1]))
        FORMATS[format_named_by(path) or ""].write_function()(database, bad, self.scope.stage(path), options)
        self.scope.note_set_aside(path, count)

    def _errors(self) -> Sql:
        texts = [cast(Sql("NULL"), types.TEXT)]
        for check in self.checks:
            if check.severity in self.severities:
                text = f"{check.field} must be {check.rule}".strip()
                text = f"{check.name}: {text}" if check.name else text
                texts.append(sql("CASE WHEN {} THEN {} END", check.offends, literal(text)))
        return sql("concat_ws('; ', {})", joined(texts))

    def _origins(self, positions: Sequence[int], number: Sql) -> list[Column]:
        """The file and the line of each bad row, by its `number`. Rows that have lost them name their step."""
        file, line = literal(self.given.origin), cast(Sql("NULL"), types.INTEGER)
        if positions and (places := places_of(self.given, positions)):
            files = {name: nth for nth, name in enumerate(dict.fromkeys(place.file for place in places), 1)}
            file = sql("[{}][{}]", joined(map(literal, files)), _nth([files[place.file] for place in places], number))
            line = _nth([place.line for place in places], number)
        return [Column(FILE, types.TEXT, file), Column(LINE, types.INTEGER, line)]


def _nth(values: Sequence[int], number: Sql) -> Sql:
    """One text is parsed far sooner than a long list of constants."""
    listed_values = Sql(f"string_split({string(','.join(map(str, values)))}, ',')")
    return cast(sql("{}[{} + 1]", listed_values, number), types.INTEGER)
