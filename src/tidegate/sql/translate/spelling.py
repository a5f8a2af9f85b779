"""Values with their kinds, and how one direction of translation spells the operations on them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.plan import types
from tidegate.plan.relation import Places
from tidegate.sql.translate.forms import FORMS, GROUPS, POSTGRES_FORMS, SMALL
from tidegate.sql.translate.places import fixed, with_places

if TYPE_CHECKING:
    from sqlglot import exp

# The kinds that fit any operand: a column whose type is not known, and NULL.
UNKNOWN, NULL = "unknown", "null"
# Some spellings repeat an operand, so nesting them multiplies the text.
_LONGEST_SQL = 1_000_000
# The fraction of a time that DuckDB would cut.
LONG_FRACTION = re.compile(r"\d\d:?\d\d(\.\d{6}0*[1-9]\d*)")
_FAMILIES = ((SMALL, "integer", "decimal", "float"), ("date", "timestamp", "instant"))
# PostgreSQL gives an integer for these, and DuckDB a bigint.
_SMALL_RESULTS = ("length text", "position text text", "subtract date date", "ntile integer")
_BY_NAME: dict[str, list[str]] = {}
for _form in FORMS:
    _BY_NAME.setdefault(_form.split()[0], []).append(_form)


class Value(NamedTuple):
    # Safe as an operand: a name, a call, or in parentheses.
    sql: str
    kind: str
    # The text of a string literal, which may yet turn out to be a date.
    text: str | None = None
    # The digits of a literal such as 0.5 in BigQuery, which is a float unless it meets a decimal.
    digits: str | None = None
    # For a decimal in PostgreSQL's dialect. Where they vary, `spelt` may be SQL for its text with each value's own.
    places: Places | None = None
    spelt: str | None = None


class Refused(Exception):
    """Names a construct that is not known to keep its meaning."""

    # The smallest part of the query that is known to hold it.
    node: "exp.Expr | None" = None

    def __init__(self, construct: str, hint: str = "") -> None:
        super().__init__(construct)
        self.hint = hint

    def within(self, node: "exp.Expr") -> "Refused":
        self.node = self.node or node
        return self

    def mistake(self, spelling: "SqlWriter", argument: str, word: str = "", line: int = 1) -> Mistake:
        target = spelling.dialect.name
        message = f"{self} cannot be translated from {spelling.source} to {target} with the same meaning"
        hint = self.hint or f"write it in an SQL file for {target} itself, with `dialect: {target}`"
        return Mistake("untranslatable", message, hint, argument=argument, word=word, line=line)


def whole(number: int) -> Value:
    return Value(str(number) if number >= 0 else f"({number})", "integer")


def kind_of(column: StoredColumn) -> str:
    kind = types.kind_of(column.type)
    if types.is_instant(column.type):
        return "instant"
    if kind == "integer" and (column.type.startswith("DECIMAL") or column.type.endswith(("HUGEINT", "UBIGINT"))):
        return "decimal"
    return kind if kind in GROUPS["value"] else {"UUID": "uuid", types.EMPTY: NULL}.get(column.type, "other")


def widest(kinds: Sequence[str]) -> str:
    known = set(kinds) - {NULL}
    if UNKNOWN in known or len(known) < 2:
        return UNKNOWN if UNKNOWN in known else next(iter(known), NULL)
    for family in _FAMILIES:
        if known <= set(family):
            return max(known, key=family.index)
    raise Refused(f"a mix of {' and '.join(sorted(known))}")


def moment(text: str) -> datetime:
    """An ISO date or time, in UTC."""
    value = datetime.fromisoformat(text)
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


@dataclass(frozen=True)
class SqlWriter:
    """Writes values and operations of one dialect in another, or refuses them."""

    # The dialect that is read, and the one that is written.
    source: str
    dialect: Dialect
    # Where a spelling is not DuckDB's, by form or by the operation's name. None refuses it.
    forms: Mapping[str, str | None]
    # By kind: how a stored column enters a query, how a result leaves it, and how a literal is written.
    columns: Mapping[str, str] = field(default_factory=dict)
    results: Mapping[str, str] = field(default_factory=dict)
    literals: Mapping[str, str] = field(default_factory=dict)
    # By kind: what to group or join a stored column by, where that is not how it enters a query.
    keys: Mapping[str, str] = field(default_factory=dict)
    # Any value as text for a message: by kind, or else "other".
    shown: Mapping[str, str] = field(default_factory=lambda: {"other": "CAST({0} AS VARCHAR)"})
    # The columns of a subquery called `found`, as values that the driver gives plainly.
    shown_row: str = "*"
    # A time in UTC, {0}, on the clock of the zone {1}. Empty if the database knows no zones.
    local_time: str = "TIMEZONE({1}, TIMEZONE('UTC', {0}))"
    # Respells a LIKE pattern whose escape is "!".
    like_pattern: Callable[[str], str] = str
    # What a regular expression starts with, and how it says "the very end".
    regex_flags: str = ""
    regex_end: str = r"\z"
    # The clauses that the database lacks: "NULLS LAST", "FULL JOIN", "LIMIT IN", "HAVING ALONE" (with no aggregate),
    # "HAVING EXPRESSION" (naming one that the rows are grouped by).
    lacks: tuple[str, ...] = ()
    set_quantifier: str = ""
    # Whether a query in another dialect is read with the types of its tables' columns.
    has_types: bool = False
    # With `has_types`: by a table's lower-cased name and a column's name, the places that vary in PostgreSQL.
    stored_places: Mapping[tuple[str, str], Places] = field(default_factory=dict)
    # Whether only the result's columns are wanted, so that a value with no translation is one of an unknown kind.
    is_sketch: bool = False

    @property
    def is_reader(self) -> bool:
        return self.source != "duckdb"

    @property
    def reads_postgres(self) -> bool:
        return self.source == "postgres"

    @property
    def has_postgres(self) -> bool:
        """Whether PostgreSQL's is one of the two dialects."""
        return "postgres" in (self.source, self.dialect.name)

    def template(self, form: str) -> str | None:
        if form in POSTGRES_FORMS:
            return self.forms.get(form)
        return self.forms.get(form, self.forms.get(form.split()[0], FORMS[form][1]))

    def form(self, name: str, kinds: Sequence[str]) -> str:
        kinds = ["integer" if kind == SMALL else kind for kind in kinds]
        forms = [form for form in _BY_NAME.get(name, ()) if form not in POSTGRES_FORMS or self.template(form)]
        for form in forms:
            wanted = form.split()[1:]
            if len(wanted) == len(kinds) and all(
                kind in (UNKNOWN, NULL) or kind in GROUPS.get(word, (word,))
                for word, kind in zip(wanted, kinds, strict=True)
            ):
                if self.template(form):
                    return form
                break
        else:
            # A reader's spellings hold for every type, and DuckDB refuses what does not fit.
            if self.is_reader and any(len(kinds) == form.count(" ") for form in forms):
                return self.form(name, [UNKNOWN] * len(kinds))
        known = [kind for kind in dict.fromkeys(kinds) if kind != UNKNOWN]
        raise Refused(name.replace("_", " ") + (f" on {' and '.join(known)}" if known else ""))

    def call(self, name: str, *operands: Value, over: str = "") -> Value:
        operands = self.with_exact_literals(*operands)
        kinds = [operand.kind for operand in operands]
        form = self.form(name, kinds)
        kind = FORMS[form][0]
        if kind in ("same", "first"):
            kind = kinds[0] if kind == "first" or " time" in form else self.widest(kinds)
        if self.is_reader and name in ("round", "divide", "sum") and (UNKNOWN in kinds or not self.has_types):
            kind = UNKNOWN
        if self.is_reader and name == "subtract" and UNKNOWN in kinds:
            # A date minus a column is a date, a number or an interval.
            kind = UNKNOWN
        sql = (self.template(form) or "").format(*[operand.sql for operand in operands], over=over)
        if len(sql) > _LONGEST_SQL:
            raise Refused(f"{name.replace('_', ' ')} nested so deeply")
        if self.has_types and self.reads_postgres and form in _SMALL_RESULTS:
            return Value(f"CAST({sql} AS INTEGER)", SMALL)
        if self.has_types and self.reads_postgres and kind == "decimal":
            return with_places(Value(sql, kind), name, operands, over)
        return Value(sql, kind)

    def widest(self, kinds: Sequence[str]) -> str:
        """Where the columns' types are known, a mix that has no rule here is left for DuckDB to judge."""
        try:
            return widest(kinds)
        except Refused:
            if self.has_types:
                return UNKNOWN
            raise

    def with_exact_literals(self, *values: Value) -> tuple[Value, ...]:
        if not any(value.kind == "decimal" for value in values):
            return values
        return tuple(Value(value.digits, "decimal") if value.digits else value for value in values)

    def column(self, sql: str, kind: str) -> Value:
        return Value(self.columns.get(kind, "{0}").format(sql), kind)

    def stored(self, sql: str, column: StoredColumn) -> Value:
        """A table's column, with the value that the local engine would read from it."""
        return self.column(self.dialect.plain(sql, column), kind_of(column))

    def string(self, text: str) -> Value:
        return Value(self.literals.get("text", "{0}").format(self.dialect.string(text)), "text", text)

    def number(self, text: str) -> Value:
        """A plain number, typed as DuckDB types it."""
        kind = "float" if "e" in text.lower() else "decimal" if "." in text or abs(int(text)) >= 2**63 else "integer"
        before, _, after = text.partition(".")
        if kind == "decimal" and len(before.lstrip("-") + after) > types.MOST_DIGITS and not self.is_reader:
            raise Refused(f"a number of more than {types.MOST_DIGITS} digits")
        is_long = kind == "decimal" and (len(before) > 29 or len(after) > 9)
        spelt = self.literals.get("long decimal" if is_long else kind, "{0}").format(text)
        if self.has_types and self.source == "bigquery" and kind == "decimal":
            return Value(f"CAST({spelt} AS DOUBLE)", "float", digits=spelt)
        if self.has_types and self.reads_postgres and kind == "integer" and abs(int(text)) < 2**31:
            kind = SMALL
        return Value(f"({spelt})" if spelt[0] == "-" else spelt, kind, places=fixed(len(after)))

    def time(self, value: date, kind: str) -> Value:
        text = value.isoformat(" ", "microseconds") if isinstance(value, datetime) else value.isoformat()
        word = "date" if kind == "date" else "timestamp"
        return Value(self.literals.get(word, word.upper() + " '{0}'").format(text), kind)

    def as_kind(self, value: Value, kind: str) -> Value:
        """The casts that DuckDB makes unasked, and that other databases make differently or not at all."""
        if value.text is not None and kind in GROUPS["day"]:
            try:
                time = moment(value.text)
                if kind != "date" and self.is_reader:
                    time += self._rounding_of(value.text)
            except (ValueError, OverflowError):
                raise Refused(f"{value.text!r} as a {kind}") from None
            if kind != "instant" and moment(value.text) != datetime.fromisoformat(value.text):
                raise Refused(f"a time with an offset as a {kind}")
            if kind == "date" and self.is_reader and any(time.timetuple()[3:6]):
                return self.time(time, "timestamp")
            return self.time(time.date() if kind == "date" else time, kind)
        if value.text is not None and kind == "uuid":
            return Value(self.dialect.string(value.text.lower()), kind)
        if value.kind == "date" and kind in GROUPS["time"]:
            return self.call("to_timestamp", value)._replace(kind=kind)
        return value

    def _rounding_of(self, text: str) -> timedelta:
        """What the dialect adds to a time that has been cut after its microseconds."""
        if not (found := LONG_FRACTION.search(text)):
            return timedelta()
        if not self.reads_postgres:
            # MySQL rounds it, and MariaDB cuts it.
            raise Refused("a time with more than 6 digits after its seconds", "write it with 6 digits at most")
        return timedelta(microseconds=round(float(found[1]) * 1e6) - int(found[1][1:7]))

    def _with_all_places(self, value: Value) -> Value:
        """A number in quotes as a number. DuckDB would round it to the places of the decimal beside it."""
        if value.text is None:
            return value
        if not (found := re.fullmatch(r" *\+?(-?[0-9]*\.?[0-9]+) *", value.text)):
            raise Refused(f"{value.text!r} as a number")
        return self.number(found[1])

    def alike(self, *values: Value) -> list[Value]:
        """Values that are compared, or that stand in one another's place."""
        values = self.with_exact_literals(*values)
        kind = self.widest([value.kind for value in values if value.text is None])
        if self.has_types:
            if kind == "decimal" or (kind == "integer" and self.source == "mysql"):
                values = tuple(map(self._with_all_places, values))
            if kind in GROUPS["time"]:
                values = tuple(self.as_kind(v, kind) if LONG_FRACTION.search(v.text or "") else v for v in values)
            # DuckDB gives a string literal the type of the others, as the dialect does.
            return [value if value.text is None or kind == NULL else Value(value.sql, kind) for value in values]
        values = tuple(self.as_kind(value, kind) for value in values)
        widest([value.kind for value in values])
        return list(values)
