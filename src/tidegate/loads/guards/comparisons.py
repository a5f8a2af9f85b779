"""Stops a transform that would get another answer in the local engine than in the database that it is written for.

The engine holds an enum, an address or a collated text as plain text, which it compares by code points.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidegate.connectors.dialect import StoredColumn, Unheld
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.guards.server_settings import described, refuse_other_settings
from tidegate.loads.scope import NodeLowering
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.loads import Code, Transform
from tidegate.plan.relation import Relation
from tidegate.plan.sql import quoted, string

if TYPE_CHECKING:
    from sqlglot import exp

    from tidegate.sql.translate.uses import ColumnUse, Uses

_TEXTS = re.compile(r"(text|character( varying)?|bpchar|name|(.*\.)?citext)(\(\d+\))?")
_PADDED = re.compile(r"character(\(\d+\))?|bpchar")
# Two of PostgreSQL's values of these types are equal just if they print alike. A literal may be spelt otherwise.
_CANONICAL = re.compile(r"(inet|cidr|macaddr8?|bit( varying)?|oid|pg_lsn|int[48]range|daterange)(\(\d+\))?")
# Collations that sort digits and then the letters a to z, one character at a time. Czech, for one, has ch after h.
_ALPHABETICAL = re.compile(
    r"((en|und|de|fr|es|it|nl|pt)([-_][a-z]{2})?(\.utf-?8|-x-icu)?)|nocase|latin1_swedish_ci"
    r"|\w+_(general|unicode|unicode_520|0900|uca1400)(_nopad)?(_a[is])?_ci"
)

# By what a comparison overlooks: a key that is equal for all texts that it may take for the same.
_WITHOUT_PADDING = "rtrim({}, ' ')"
_WITHOUT_CASE = "lower({})"
_WITHOUT_TRAILING_ZEROS = r"regexp_replace({}, '(\.\d*[1-9])0+\b|\.0+\b', '\1', 'g')"
# An ICU sort key starts with its letters, and has accents and case after the byte 01.
_LETTERS_ALONE = "regexp_extract(icu_sort_key(rtrim({}, ' '), 'en'), '^((?:..)*?)(?:01|$)', 1)"


def refuse_other_answers(scope: NodeLowering, transform: Transform, inputs: Mapping[str, Relation]) -> None:
    """For a transform that is about to run in the local engine."""
    assert transform.code
    _refuse_unheld(transform, transform.code, inputs)
    if transform.type != "sql" or transform.code.dialect == "duckdb":
        return
    refuse_other_settings(scope, transform, inputs)
    if special := _special_inputs(scope, transform, transform.code.dialect):
        uses = _uses(transform.code, special)
        for use in uses.found:
            column = _column_for(use.name, special)
            _Judge(scope.database, transform.code.dialect, inputs, uses, use, column).refuse_other_answer()


def _column_for(origin: str, special: Mapping[str, StoredColumn]) -> StoredColumn:
    """Text that is taken out of JSON has the database's collation, which is not known, so a language's is assumed."""
    from tidegate.sql.translate.uses import TEXT_IN

    if origin in special:
        return special[origin]
    return StoredColumn(special[origin.removesuffix(TEXT_IN)].name, types.TEXT, "text", collation="und")


def _uses(code: Code, names: Iterable[str]) -> "Uses":
    from tidegate.sql.translate.uses import Uses

    return Uses(code.original or code.text, code.dialect, names)


def _refuse_unheld(transform: Transform, code: Code, inputs: Mapping[str, Relation]) -> None:
    """A number or an array that was read as its text can be passed on, and no more."""
    columns = (column for rows in inputs.values() for column in rows.columns)
    unheld = {c.name.lower(): c.doubt.mistake(c.name) for c in columns if isinstance(c.doubt, Unheld)}
    if not unheld:
        return
    used = [use.name for use in _uses(code, unheld).found] if transform.type == "sql" else list(unheld)
    if used:
        from tidegate.sql.translate.uses import TEXT_IN

        raise unheld[used[0].removesuffix(TEXT_IN)]


def _special_inputs(scope: NodeLowering, transform: Transform, dialect: str) -> dict[str, StoredColumn]:
    """By lower-cased name, the columns that come from a database of the dialect and compare in their own way there."""
    found: dict[str, StoredColumn] = {}
    for node in (scope.loads.nodes[name] for name in transform.inputs):
        if not isinstance(node, Transform):
            if scope.loads.connections[node.connection].type == dialect:
                stored = described(scope, node)
                found |= {column.name.lower(): column for column in stored if _is_special(column, dialect)}
        elif node.type == "sql" and node.code and node.code.dialect == dialect:
            before = _special_inputs(scope, node, dialect)
            found |= {name: _column_for(origin, before) for name, origin in _uses(node.code, before).origins.items()}
    return found


def _type_of(column: StoredColumn) -> str:
    return column.base or column.native


def _is_special(column: StoredColumn, dialect: str) -> bool:
    if column.is_enum or column.collation or column.has_loose_equality:
        return True
    if dialect != "postgres":
        return False
    return _is_opaque(column) or _key_for(column, dialect) is not None or _type_of(column) == "money"


def _is_opaque(column: StoredColumn) -> bool:
    """Whether it is one of PostgreSQL's types whose operators the engine lacks."""
    is_text_here = column.type.startswith((types.TEXT, types.JSON))
    return is_text_here and not column.is_enum and not _TEXTS.fullmatch(_type_of(column).removesuffix("[]"))


def _key_for(column: StoredColumn, dialect: str) -> str | None:
    """None where only the same texts are equal."""
    collation = column.collation.lower()
    if column.has_loose_equality:
        if collation == "rtrim" or collation.endswith("_bin"):
            return _WITHOUT_PADDING
        return _WITHOUT_CASE if collation == "nocase" else _LETTERS_ALONE
    if dialect == "postgres" and _PADDED.fullmatch(_type_of(column)):
        return _WITHOUT_PADDING
    if dialect == "postgres" and _type_of(column) == "jsonb":
        return _WITHOUT_TRAILING_ZEROS
    return _WITHOUT_CASE if dialect == "postgres" and _type_of(column).endswith("citext") else None


@dataclass
class _Judge:
    """Decides whether one use of one column has the same answer here as in its own database."""

    database: Database
    dialect: str
    inputs: Mapping[str, Relation]
    uses: "Uses"
    use: "ColumnUse"
    column: StoredColumn

    @property
    def key(self) -> str | None:
        return _key_for(self.column, self.dialect)

    def refuse_other_answer(self) -> None:
        if not (cause := self._cause()):
            return
        column = self.column
        collated = f" and the collation {column.collation}" if column.collation not in column.native else ""
        message = (
            f"column {shown(column.name)} has the type {column.native}{collated}, so outside {self.dialect}"
            f" {shown(self.use.node.sql(self.dialect))} could get another answer: {cause}"
        )
        hint = f"work it out in a view in {self.dialect}; or, to compare it as plain text, set `dialect: duckdb`"
        if self.dialect == "postgres":
            hint += "; on the one connection of its source and its target, this SQL runs in PostgreSQL itself"
        raise Mistake("untranslatable", message, hint, argument="query", word=column.name)

    def _cause(self) -> str | None:
        column, use = self.column, self.use
        if _type_of(column) == "money":
            return "money is rounded at each step" if use.node.key in ("mul", "div") else None
        if _type_of(column) == "bpchar" and self._has_value_like("ends_with(v, ' ')"):
            return "it overlooks the spaces that some values end with"
        if self.dialect == "postgres" and _is_opaque(column):
            has_literal = any(leaf.key != "column" for each in use.operands for leaf in self.uses.alternatives(each))
            is_by_text = use.kind == "equality" and not has_literal
            if is_by_text and self.key:
                return self._near_equals(use.operands)
            is_alike = is_by_text and _CANONICAL.fullmatch(_type_of(column))
            return None if is_alike else "that type has operators of its own"
        if use.kind == "order":
            is_binary = not column.collation or column.collation.lower().endswith(("_bin", "rtrim"))
            if column.is_enum or not (is_binary or _ALPHABETICAL.fullmatch(column.collation.lower())):
                return "its values sort in an order of their own"
            if not is_binary or self.key == _WITHOUT_CASE:
                return self._doubtful_order(use.operands)
            return self._near_equals(use.operands) if self.key else None
        if use.kind == "equality":
            return self._near_equals(use.operands) if self.key else None
        if self.dialect == "postgres" and self.key == _WITHOUT_PADDING:
            sees_padding = use.node.key in ("like", "ilike", "regexplike", "regexpilike", "concat", "concatws")
            return "it sees the spaces that pad the values" if sees_padding and self._is_padded() else None
        if use.kind == "search" and self.dialect != "sqlite" and self.key in (_WITHOUT_CASE, _LETTERS_ALONE):
            return self._loose_search()
        return None

    def _compared(self, operands: "tuple[exp.Expr, ...]") -> str | None:
        """A query for every text `v` that the operands may have. None if they cannot be told, and empty if none."""
        leaves = [leaf for operand in operands for leaf in self.uses.alternatives(operand)]
        literals = [f"SELECT {string(leaf.name)} AS v, true AS is_literal" for leaf in leaves if leaf.is_string]
        others = [self._values(leaf) for leaf in leaves if leaf.key not in ("literal", "null")]
        if None in others:
            return None
        return " UNION ALL ".join([*literals, *(query for queries in others for query in queries or ())])

    def _doubtful_order(self, operands: "tuple[exp.Expr, ...]") -> str | None:
        """Looks for two neighbours in the order of code points that an alphabetical collation may swap.

        It cannot where they first differ in digits or letters a to z that are in that order whatever their case, nor
        where the second only adds such characters.
        """
        if not (pool := self._compared(operands)):
            return "its values sort in an order of their own"
        pairs = f"SELECT lag(v) OVER (ORDER BY v) AS a, v AS b FROM (SELECT DISTINCT v FROM ({pool}))"
        position = "list_position(list_transform(range(1, length(b) + 1), lambda i: a[i] <> b[i]), true)"
        is_sure = (
            "CASE WHEN p > length(a) THEN regexp_matches(b[p:], '^[ -~]*[0-9A-Za-z]')"
            " ELSE regexp_full_match(a[p] || b[p], '[0-9A-Za-z]+') AND lower(a[p]) < lower(b[p]) END"
        )
        query = f"SELECT a, b FROM (SELECT *, {position} AS p FROM ({pairs})) WHERE NOT {is_sure} LIMIT 1"
        for first, second in self.database.rows(query):
            return f"{shown(first)} may not sort before {shown(second)} there"
        return None

    def _near_equals(self, operands: "tuple[exp.Expr, ...]") -> str | None:
        """Looks among all that is compared for two texts that differ here, and may be equal there."""
        if (pool := self._compared(operands)) is None:
            return "texts that differ may be equal there"
        if not pool:
            return None
        # Texts that are only compared with literals are not compared with each other.
        unknowns = [operand for operand in operands if not operand.is_string]
        is_literal_test = self.use.node.key in ("eq", "neq", "in") and len(unknowns) == 1
        assert self.key
        groups = f"SELECT min(v), max(v) FROM ({pool}) GROUP BY {self.key.format('v')} HAVING min(v) <> max(v)"
        if is_literal_test:
            groups += " AND bool_or(is_literal)"
        for first, second in self.database.rows(f"{groups} LIMIT 1"):
            return f"{shown(first)} may equal {shown(second)} there"
        return None

    def _values(self, leaf: "exp.Expr") -> list[str] | None:
        """A query for an expression's texts in each input that has its columns. None if they cannot be told."""
        from sqlglot import exp

        from tidegate.sql.translate import to_duckdb

        bare = leaf.transform(lambda node: exp.column(node.this) if isinstance(node, exp.Column) else node)
        names = {node.name.lower() for node in bare.find_all(exp.Column)}
        if bare.find(exp.AggFunc, exp.Window, exp.Query, exp.Star):
            return None
        query = to_duckdb(f"SELECT {bare.sql(self.dialect)} AS v FROM t", self.dialect)
        found = []
        for rows in self.inputs.values():
            columns = [column for column in rows.columns if column.name.lower() in names]
            if len(columns) == len(names):
                values = self.database.query(rows._replace(order=()), [c.value for c in columns or rows.columns[:1]])
                listed = ", ".join(quoted(column.name) for column in columns) or "unused"
                distinct = f"SELECT DISTINCT CAST(v AS VARCHAR) AS v, false AS is_literal FROM ({query})"
                found.append(f"FROM (WITH t({listed}) AS ({values}) {distinct})")
        # A bare name that no input has is an alias, and what it stands for is among the alternatives.
        return found if found or isinstance(bare, exp.Column) else None

    def _any_value(self, operand: "exp.Expr", condition: str) -> bool:
        found = [self._values(leaf) for leaf in self.uses.alternatives(operand)]
        tests = (f"FROM ({query}) WHERE {condition} LIMIT 1" for each in found for query in each or ())
        return None in found or any(map(self.database.rows, tests))

    def _is_padded(self) -> bool:
        return self._has_value_like(f"length(v) < {self.column.max_length or 0}")

    def _has_value_like(self, condition: str) -> bool:
        from sqlglot import exp

        return self._any_value(exp.column(self.use.name), condition)

    def _loose_search(self) -> str | None:
        node, cause = self.use.node, "it overlooks letter case there"
        if node.key == "ilike" or (node.key == "replace" and self.dialect == "mysql"):
            return None
        if node.key != "like" or not node.expression.is_string:
            return cause
        fold = "lower({})" if self.key == _WITHOUT_CASE else "lower(strip_accents({}))"
        pattern = string(node.expression.name)
        exact, loose = (f"({form.format('v')} LIKE {form.format(pattern)} ESCAPE '\\')" for form in ("{}", fold))
        return cause if self._any_value(node.this, f"{exact} <> {loose}") else None
