"""The SQL of a spec's checks, for the database that holds the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tidegate.commands.checks import conditions
from tidegate.commands.checks.check import EXAMPLES
from tidegate.commands.checks.typed_values import check_pattern, in_single_precision, typed
from tidegate.connectors.dialect import Dialect
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.plan import names
from tidegate.plan.loads import TargetCheck
from tidegate.sql.translate import Tables, from_duckdb, patterns, with_tables
from tidegate.sql.translate.forms import GROUPS
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, Value, whole, widest
from tidegate.sql.translate.writers import writer

# One row dated years ahead would keep a table fresh for years. A day leaves room for any time zone.
_MOST_SECONDS_AHEAD = 24 * 60 * 60


@dataclass(frozen=True)
class CheckQueries:
    # Selects one count, named `violations`.
    count: str
    # Selects a few offending rows.
    examples: str
    # What must hold.
    rule: str
    # The names of the examples' columns, where they are known.
    labels: tuple[str, ...] = ()
    # For a test of single rows: what follows FROM for those that offend, as `t`.
    offenders: str = ""


class _CheckedColumn(NamedTuple):
    name: str
    # As it is stored, and as it compares.
    stored: str
    value: Value
    type: str = ""


def queries(
    check: TargetCheck, dialect: Dialect, tables: Tables, key: Sequence[str] = (), clock: int | str = 0
) -> CheckQueries:
    """`clock` is the zone of the times in a `freshness` check's column, or how many seconds they are ahead of UTC."""
    builder = _Builder(check, dialect, tables, key, clock)
    try:
        return _BUILDERS[check.type](builder)
    except Refused as refusal:
        raise refusal.mistake(builder.spelling, "pattern" if check.type == "pattern" else "column") from None


class _Builder:
    def __init__(
        self, check: TargetCheck, dialect: Dialect, tables: Tables, key: Sequence[str], clock: int | str
    ) -> None:
        self.check, self.dialect, self.tables = check, dialect, tables
        self.clock = clock
        self.spelling = writer(dialect.name)
        self.rows = f"{tables[check.target.lower()][0]} AS t"
        self.columns = [self._column(check.target, name, "column") for name in check.columns]
        self.subject = listed(column.name for column in self.columns)
        keys = [self._column(check.target, name, "primary_key") for name in key]
        self.shown = list(dict.fromkeys([*keys, *self.columns]))

    def not_null(self) -> CheckQueries:
        missing = conditions.is_missing(column.stored for column in self.columns)
        return self._where(missing, f"{self.subject} must not be null")

    def unique(self) -> CheckQueries:
        """Every row but the first of a key offends."""
        key = ", ".join(map(self._key, self.columns))
        complete = conditions.is_key(column.stored for column in self.columns)
        groups = f"SELECT COUNT(*) AS n FROM {self.rows} WHERE {complete} GROUP BY {key} HAVING COUNT(*) > 1"
        order = ", ".join(self._key(column) for column in self.shown)
        kept = ", ".join(column.stored for column in self.shown)
        place = f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {order})"
        numbered = f"(SELECT {kept}, {place} AS _tg_place FROM {self.rows} WHERE {complete}) AS t"
        return CheckQueries(
            f"SELECT {self._whole('COALESCE(SUM(n - 1), 0)')} AS violations FROM ({groups}) AS repeated",
            self._examples(f"{numbered} WHERE _tg_place > 1"),
            f"{self.subject} must be unique",
            tuple(column.name for column in self.shown),
        )

    def accepted_values(self) -> CheckQueries:
        [column] = self.columns
        values = [self._typed(text, column, "values") for text in self.check.values]
        rule = f"{self.subject} must be one of {listed(self.check.values)}"
        return self._where(conditions.is_unlisted(column.value.sql, values), rule)

    def range(self) -> CheckQueries:
        [column] = self.columns
        self._require(column, GROUPS["number"] | GROUPS["day"], "numbers, dates or timestamps")
        outside, words = self._outside(column)
        return self._where(outside, f"{self.subject} must be {words}")

    def pattern(self) -> CheckQueries:
        [column], pattern = self.columns, self.check.pattern or ""
        check_pattern(pattern)
        self._require(column, {"text", "uuid", "integer", "date"}, "text")
        text = column.value
        if text.kind != "text":
            text = self.spelling.call("to_text", text._replace(kind="date" if text.kind == "date" else "integer"))
        matches = patterns.search(self.spelling, text, pattern, is_full=True)
        return self._where(f"NOT {matches.sql}", f"{self.subject} must match {shown(pattern)}")

    def relationship(self) -> CheckQueries:
        [column], [other] = self.columns, self.check.inputs
        key = self._column(other, self.check.to_column or column.name, "to_column")
        try:
            widest([column.value.kind, key.value.kind])
        except Refused as refusal:
            message = f"{shown(column.name)} and {shown(key.name)} of {other} are {refusal}"
            raise Mistake("wrong-type", message, "cast one of them in a transform", argument="to_column") from None
        ours, theirs = self._key(column), self._key(key)
        if column.value.kind != key.value.kind:
            ours, theirs = (value.sql for value in self.spelling.alike(column.value, key.value))
        # Every database joins this in linear time, which is not so for NOT IN or NOT EXISTS.
        known = f"(SELECT DISTINCT {theirs} AS _tg_key FROM {self.tables[other.lower()][0]} AS t) AS known"
        return self._where(
            f"{conditions.is_key([column.stored])} AND known._tg_key IS NULL",
            f"{self.subject} must be among the {key.name} values of {other}",
            f" LEFT JOIN {known} ON {ours} = known._tg_key",
        )

    def row_count(self) -> CheckQueries:
        outside, words = self._outside(_CheckedColumn("the number of rows", "", Value("COUNT(*)", "integer")))
        return CheckQueries(
            f"SELECT CASE WHEN {outside} THEN 1 ELSE 0 END AS violations FROM {self.rows}",
            f"SELECT COUNT(*) AS row_count FROM {self.rows}",
            f"the number of rows must be {words}",
        )

    def freshness(self) -> CheckQueries:
        if not self.columns:
            raise Mistake("missing-key", "no column says how fresh the rows are", "add `column:`", argument="column")
        [column], minutes, call = self.columns, self.check.max_delay_minutes, self.spelling.call
        self._require(column, GROUPS["day"], "dates or timestamps")
        horizon = call("plus_second", call("now"), whole(_MOST_SECONDS_AHEAD))
        rows = f"{self.rows} WHERE {call('lte', *self.spelling.alike(column.value, horizon)).sql}"
        latest = call("max", column.value)
        is_fresh = call("gte", *self.spelling.alike(latest, self._time_on_clock(minutes)))
        return CheckQueries(
            f"SELECT CASE WHEN {is_fresh.sql} THEN 0 ELSE 1 END AS violations FROM {rows}",
            f"SELECT {self._text(latest.sql, latest.kind)} AS latest FROM {rows}",
            f"the latest {self.subject} must be at most {counted(minutes, 'minute')} old"
            " (values more than a day ahead do not count)",
        )

    def _time_on_clock(self, minutes_ago: int) -> Value:
        call = self.spelling.call
        if isinstance(self.clock, int):
            return call("plus_second", call("now"), whole(self.clock - 60 * minutes_ago))
        if not self.spelling.local_time:
            raise Refused(f"the time in {self.clock}")
        in_utc = call("plus_second", call("now"), whole(-60 * minutes_ago))
        return in_utc._replace(sql=self.spelling.local_time.format(in_utc.sql, self.dialect.string(self.clock)))

    def sql(self) -> CheckQueries:
        from tidegate.sql.translate.parsing import selects_only

        code, name = self.check.code, self.dialect.name
        assert code
        if code.dialect == name:
            query = with_tables(code.original or code.text, name, self.tables)
        else:
            query = from_duckdb(code.text, name, self.tables)
        rows = f"(\n{query}\n) AS found"
        if selects_only(code.original or code.text, code.dialect if code.original else "duckdb", "violations"):
            # Summed, so that no row or a row for each group gives one count too.
            count = f"SELECT {self._whole('COALESCE(SUM(violations), 0)')} AS violations FROM {rows}"
            return CheckQueries(count, count, f"{code.ref} must count no violations")
        count = f"SELECT COUNT(*) AS violations FROM {rows}"
        cells = self.spelling.shown_row
        return CheckQueries(count, f"SELECT {cells} FROM {rows} LIMIT {EXAMPLES}", f"{code.ref} must select no rows")

    def _column(self, node: str, name: str, argument: str) -> _CheckedColumn:
        if (columns := self.tables[node.lower()][1]) is None:
            stored = f"t.{self.dialect.quoted(name)}"
            return _CheckedColumn(name, stored, self.spelling.column(stored, UNKNOWN))
        known = {column.name: column for column in columns}
        column = known[names.require(name, known, node, argument)]
        stored = f"t.{self.dialect.quoted(column.name)}"
        return _CheckedColumn(column.name, stored, self.spelling.stored(stored, column), column.type)

    def _require(self, column: _CheckedColumn, kinds: set[str], words: str) -> None:
        if column.value.kind not in {*kinds, UNKNOWN, NULL}:
            message = f"a {self.check.type} check needs {words}, and {shown(column.name)} is {column.value.kind}"
            raise Mistake("wrong-type", message, "cast the column in a transform", argument="column", word=column.name)

    def _outside(self, column: _CheckedColumn) -> tuple[str, str]:
        bounds = (("min", self.check.min, ">=", "at least"), ("max", self.check.max, "<=", "at most"))
        tests = {
            f"{words} {text}": conditions.is_beyond(column.value.sql, sign, self._typed(text, column, argument))
            for argument, text, sign, words in bounds
            if text is not None
        }
        return " OR ".join(tests.values()) or "FALSE", " and ".join(tests)

    def _typed(self, text: str, column: _CheckedColumn, argument: str) -> str:
        if column.type == "FLOAT":
            text = in_single_precision(text)
        return typed(self.spelling, text, column.value.kind, column.name, argument)

    def _key(self, column: _CheckedColumn) -> str:
        template = self.spelling.keys.get(column.value.kind)
        return template.format(column.stored) if template else column.value.sql

    def _whole(self, total: str) -> str:
        return self.spelling.call("to_integer", Value(total, "decimal")).sql

    def _text(self, value: str, kind: str) -> str:
        return self.spelling.shown.get(kind, self.spelling.shown["other"]).format(value)

    def _examples(self, rows: str) -> str:
        cells = (f"{self._text(c.stored, c.value.kind)} AS {self.dialect.quoted(c.name)}" for c in self.shown)
        return f"SELECT {', '.join(cells)} FROM {rows} ORDER BY {self._key(self.shown[0])} LIMIT {EXAMPLES}"

    def _where(self, offends: str, rule: str, join: str = "") -> CheckQueries:
        rows = f"{self.rows}{join} WHERE {offends}"
        labels = tuple(column.name for column in self.shown)
        return CheckQueries(f"SELECT COUNT(*) AS violations FROM {rows}", self._examples(rows), rule, labels, rows)


_BUILDERS: dict[str, Callable[[_Builder], CheckQueries]] = {
    "freshness": _Builder.freshness,
    "not_null": _Builder.not_null,
    "unique": _Builder.unique,
    "accepted_values": _Builder.accepted_values,
    "range": _Builder.range,
    "pattern": _Builder.pattern,
    "relationship": _Builder.relationship,
    "row_count": _Builder.row_count,
    "sql": _Builder.sql,
}
