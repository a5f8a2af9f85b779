"""Translates a SELECT clause by clause. A clause that is not named here is refused."""

from dataclasses import replace

from sqlglot import exp

from tidegate.connectors.dialect import StoredColumn
from tidegate.plan import types
from tidegate.plan.relation import UNSIZED, Places
from tidegate.sql.translate.entry import Tables
from tidegate.sql.translate.forms import SMALL
from tidegate.sql.translate.generated_rows import listed_rows, series_rows
from tidegate.sql.translate.operands import condition, constant
from tidegate.sql.translate.outputs import (
    aggregates,
    all_columns,
    distinct_clause,
    group_clause,
    group_keys,
    has_star,
    order_clause,
    outputs_of,
    select_list,
)
from tidegate.sql.translate.parsing import first_word, parsed, unknown_table
from tidegate.sql.translate.places import any_of, chosen, fixed, places_of
from tidegate.sql.translate.scopes import SelectScope, TranslatedRows, described, only
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, SqlWriter, Value, kind_of

_ENDINGS = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify", "windows")
_SETS = {exp.Union: "UNION", exp.Intersect: "INTERSECT", exp.Except: "EXCEPT"}


def translated(text: str, spelling: SqlWriter, tables: Tables | None) -> str:
    return translation(text, spelling, tables).sql


def translation(text: str, spelling: SqlWriter, tables: Tables | None) -> TranslatedRows:
    translator = _Translator(spelling, tables)
    try:
        return translator.query(parsed(text, spelling.source), SelectScope(spelling, translator.query), True)
    except Refused as refusal:
        if refusal.node and (found := first_word(refusal.node, text)):
            raise refusal.mistake(spelling, "query", found.text, found.line) from None
        raise refusal.mistake(spelling, "code_ref") from None
    except RecursionError:
        raise Refused("SQL that is nested so deeply").mistake(spelling, "code_ref") from None


class _Translator:
    def __init__(self, spelling: SqlWriter, tables: Tables | None) -> None:
        self.spelling, self.tables = spelling, tables
        self.quoted = spelling.dialect.quoted

    def query(self, node: exp.Expr, outer: SelectScope, is_result: bool = False) -> TranslatedRows:
        if isinstance(node, exp.Subquery):
            only(node, "this", "alias")
            return self.query(node.this, outer, is_result)
        scope = SelectScope(self.spelling, self.query, outer.ctes, outer)
        start = self._with(node.args.get("with_"), scope)
        if isinstance(node, exp.Select):
            only(node, *_CLAUSES, *_ENDINGS)
            rows = self._select(node, scope, is_result)
        elif isinstance(node, exp.SetOperation):
            only(node, "this", "expression", "distinct", *_ENDINGS)
            rows = self._set(node, scope, is_result)
        else:
            raise Refused(described(node))
        return rows._replace(sql=start + rows.sql + self._limit(node))

    def _with(self, node: exp.Expr | None, scope: SelectScope) -> str:
        if not node:
            return ""
        only(node, "expressions")
        parts = []
        for cte in node.expressions:
            only(cte, "this", "alias", "materialized")
            only(cte.args["alias"], "this")
            rows = self.query(cte.this, scope)
            # Renamed, so that it cannot hide a stored table.
            name = self.quoted(
                cte.alias if self.spelling.is_reader or self.tables is None else f"_tg_{cte.alias.lower()}"
            )
            scope.ctes = {**scope.ctes, cte.alias.lower(): rows._replace(sql=name)}
            parts.append(f"{name} AS (\n{rows.sql}\n)")
        return f"WITH {', '.join(parts)}\n"

    def _set(self, node: exp.SetOperation, scope: SelectScope, is_result: bool) -> TranslatedRows:
        word, is_distinct = _SETS[type(node)], node.args.get("distinct")
        if word != "UNION" and not is_distinct:
            raise Refused(f"{word} ALL").within(node.expression)
        sides = [self.query(side, scope) for side in (node.this, node.expression)]
        texts = [
            rows.sql if isinstance(side, exp.Select) and not side.args.get("with_") else f"SELECT * FROM ({rows.sql}) s"
            for side, rows in zip((node.this, node.expression), sides, strict=True)
        ]
        sql = f"\n{word}{self.spelling.set_quantifier if is_distinct else ' ALL'}\n".join(texts)
        columns, others = (rows.columns for rows in sides)
        if columns:
            if others and len(others) != len(columns):
                raise Refused(f"{word} of different numbers of columns")
            pairs = list(zip(columns, others or [("", UNKNOWN)] * len(columns), strict=True))
            mixed = ((a == "date") != (b == "date") and {a, b} & {"timestamp", "instant"} for (_, a), (_, b) in pairs)
            if any(mixed) and not self.spelling.has_types:
                raise Refused(f"{word} of a date and a timestamp")
            # DuckDB would make text of the column, where PostgreSQL gives a literal the other side's type.
            has_literal = any(
                "text" in (a, b) and {a, b} - {"text", "other", NULL, UNKNOWN} for (_, a), (_, b) in pairs
            )
            if has_literal and self.spelling.reads_postgres and self.spelling.has_types:
                raise Refused(f"{word} of a string that is not cast to the other side's type").within(node.expression)
            columns = [(name, self.spelling.widest([kind, other])) for (name, kind), (_, other) in pairs]
        places = [any_of(pair) for pair in zip(*(rows.places for rows in sides), strict=False)]
        if not (node.args.get("order") or (is_result and any(k in self.spelling.results for _, k in columns or ()))):
            return TranslatedRows(sql, columns, places)
        scope.tables["s"] = columns
        outputs = all_columns(scope, "s")
        order = order_clause(node, scope, outputs)
        return TranslatedRows(
            f"SELECT {select_list(self.spelling, outputs, is_result)} FROM ({sql}) AS s{order}", columns, places
        )

    def _select(self, node: exp.Select, scope: SelectScope, is_result: bool) -> TranslatedRows:
        rest = self._from(node, scope)
        scope.windows = {window.name.lower(): window for window in node.args.get("windows") or ()}
        outputs = outputs_of(node, scope)
        if where := node.args.get("where"):
            rest += f"\nWHERE {condition(where.this, scope).sql}"
        scope.is_grouped = True
        keys = []
        if group := node.args.get("group"):
            keys = group_keys(node, group, scope, outputs)
            rest += group_clause(self.spelling, keys, outputs)
        if having := node.args.get("having"):
            holds = condition(having.this, self._having_scope(node, scope, keys)).sql
            if "HAVING ALONE" in self.spelling.lacks and not (group or any(map(aggregates, node.expressions))):
                rest = f"\nFROM (SELECT COUNT(*), {holds} AS _tg_keep{rest}) AS s WHERE _tg_keep"
            else:
                rest += f"\nHAVING {holds}"
        start = "SELECT "
        if distinct := node.args.get("distinct"):
            start += distinct_clause(distinct, scope, outputs)
        columns = None if has_star(outputs) else [(name, value.kind) for name, value in outputs]
        if qualify := node.args.get("qualify"):
            keep = condition(qualify.this, scope).sql
            if not self.spelling.is_reader:
                inner = f"SELECT {select_list(self.spelling, outputs)}, {keep} AS _tg_keep{rest}"
                rest = f"\nFROM ({inner}) AS s WHERE _tg_keep"
                scope = replace(scope, tables={"s": columns}, aliases={})
                outputs = all_columns(scope, "s")
            else:
                rest += f"\nQUALIFY {keep}"
        sql = start + select_list(self.spelling, outputs, is_result) + rest + order_clause(node, scope, outputs)
        is_counted = columns and self.spelling.reads_postgres
        return TranslatedRows(sql, columns, [places_of(value) for _, value in outputs] if is_counted else ())

    def _having_scope(self, node: exp.Select, scope: SelectScope, keys: list[Value]) -> SelectScope:
        if self.spelling.is_reader:
            return scope
        columns = [value for _, value in scope.visible]
        if "HAVING EXPRESSION" in self.spelling.lacks and any(key not in columns for key in keys):
            totals = frozenset(item.alias.lower() for item in node.expressions if aggregates(item))
            return replace(scope, keys=keys, totals=totals)
        return replace(scope, keys=keys)

    def _from(self, node: exp.Select, scope: SelectScope) -> str:
        if not (first := node.args.get("from_")):
            return ""
        sql, alias = self._table(first.this, scope)
        sql, scope.visible = f"\nFROM {sql}", scope.columns_of(alias)
        follows_comma = False
        for join in node.args.get("joins") or ():
            only(join, "this", "on", "using", "side", "kind")
            if join.kind not in ("", "INNER", "OUTER", "CROSS") or f"{join.side} JOIN" in self.spelling.lacks:
                raise Refused(f"{join.side or join.kind} JOIN").within(join)
            # A comma binds more loosely than the CROSS JOIN that is written for it.
            if follows_comma and join.side in ("RIGHT", "FULL"):
                raise Refused(f"a {join.side} JOIN after a comma").within(join)
            follows_comma |= not any(join.args.get(part) for part in ("on", "using", "side", "kind"))
            table, alias = self._table(join.this, scope)
            shared = [name.name for name in join.args.get("using") or ()]
            if shared and not scope.is_known:
                scope.visible, test = [], f" USING ({', '.join(map(self.quoted, shared))})"
            elif shared:
                test = f" ON {self._using(scope, alias, shared, join.side)}"
            else:
                scope.visible += scope.columns_of(alias)
                test = f" ON {condition(join.args['on'], scope).sql}" if join.args.get("on") else ""
            sql += f"\n{join.side or ('INNER' if test else 'CROSS')} JOIN {table}{test}"
        return sql

    def _using(self, scope: SelectScope, alias: str, shared: list[str], side: str) -> str:
        tests, merged = [], {}
        for name in shared:
            left, right = self.spelling.alike(scope.column(name), scope.column(name, alias))
            tests.append(self.spelling.call("eq", left, right).sql)
            either = left._replace(sql=f"COALESCE({left.sql}, {right.sql})", places=chosen([left, right]))
            merged[name.lower()] = {"FULL": either, "RIGHT": right}.get(side, left)
        scope.visible = [(name, merged.get(name.lower(), value)) for name, value in scope.visible]
        scope.visible += [pair for pair in scope.columns_of(alias) if pair[0].lower() not in merged]
        return " AND ".join(tests)

    def _table(self, node: exp.Expr, scope: SelectScope) -> tuple[str, str]:
        alias = node.alias.lower()
        is_series = isinstance(node.this, exp.GenerateSeries)
        is_generated = self.spelling.has_postgres and (is_series or isinstance(node, exp.Values))
        if (given := node.args.get("alias")) and not is_generated:
            only(given, "this")
        if is_generated:
            # Only DuckDB lets a subquery see the tables before it unasked.
            seen = scope if self.spelling.is_reader else replace(scope, tables={}, visible=[])
            rows = series_rows(node, seen) if is_series else listed_rows(node, seen)
            alias = alias or "generate_series"
        elif isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery) and self.spelling.reads_postgres:
            only(node, "this", "alias")
            inner = self.query(node.this, scope)
            rows = inner._replace(sql=f"LATERAL (\n{inner.sql}\n)")
        elif isinstance(node, exp.Subquery):
            inner = self.query(node, replace(scope, tables={}, visible=[]))
            rows, alias = inner._replace(sql=f"(\n{inner.sql}\n)"), alias or f"_tg_{len(scope.tables)}"
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if node.db:
                raise unknown_table(exp.table_name(node), self.tables or [node.name])
            only(node, "this", "alias")
            rows, alias = scope.ctes.get(node.name.lower()) or self._stored(node.name), alias or node.name.lower()
        else:
            raise Refused(f"{described(node.this if isinstance(node, exp.Table) else node)} after FROM").within(node)
        scope.tables[alias], scope.places[alias] = rows.columns, rows.places
        return rows.sql + ("" if rows.sql == self.quoted(alias) else f" AS {self.quoted(alias)}"), alias

    def _stored(self, name: str) -> TranslatedRows:
        """Columns are made to compare exactly here, once, so that the rest of the query names plain columns."""
        if self.tables is None:
            return TranslatedRows(self.quoted(name), None)
        if name.lower() not in self.tables:
            raise unknown_table(name, self.tables)
        sql, stored = self.tables[name.lower()]
        if stored is None:
            return TranslatedRows(sql, None)
        if self.spelling.is_reader:
            kinds = [(column.name, self._kind_read(column)) for column in stored]
            return TranslatedRows(self.quoted(name), kinds, [self._places_read(name, column) for column in stored])
        values = [(column.name, self._value_written(column)) for column in stored]
        return TranslatedRows(
            f"(SELECT {select_list(self.spelling, values)} FROM {sql} AS _tg_t)", [(name, v.kind) for name, v in values]
        )

    def _kind_read(self, column: StoredColumn) -> str:
        if self.spelling.reads_postgres and column.type in ("TINYINT", "SMALLINT", "INTEGER"):
            return SMALL
        return {types.EMPTY: UNKNOWN, types.JSON: "json", "INTERVAL": "interval"}.get(column.type) or kind_of(column)

    def _places_read(self, table: str, column: StoredColumn) -> Places | None:
        if kind_of(column) != "decimal":
            return None
        own = self.spelling.stored_places.get((table.lower(), column.name))
        return own or (UNSIZED if column.type == types.ANY_DECIMAL else fixed(types.scale_of(column.type)))

    def _value_written(self, column: StoredColumn) -> Value:
        value = self.spelling.stored(self.quoted(column.name), column)
        # A column of the type json may have a key twice, and its numbers in any spelling.
        return value._replace(kind="json") if (column.base or column.native) == "jsonb" else value

    def _limit(self, node: exp.Expr) -> str:
        sql = ""
        for word in ("limit", "offset"):
            if part := node.args.get(word):
                only(part, "expression")
                sql += f" {word.upper()} {constant(part.expression, word.upper(), 0)}"
        return f" LIMIT {2**62 - 1}{sql}" if sql.startswith(" OFFSET") else sql
