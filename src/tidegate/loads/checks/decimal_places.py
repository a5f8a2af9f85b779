"""Rewrites a spec's SQL so that plain DuckDB keeps every decimal place: for checks, and for generated files."""

import re
from collections.abc import Mapping

from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.loads.checks.queries import Table
from tidegate.loads.scope import NodeLowering, typed_code
from tidegate.plan.loads import Code, Loads
from tidegate.plan.relation import Column
from tidegate.plan.sql import Sql, quoted
from tidegate.sql.binding import without_rounding

# The ways in which a query's text, or a column's type, can bring in a decimal.
_DECIMAL = re.compile(r"\bdec(imal)?\b|numeric|\d\.|\.\d", re.IGNORECASE)


def keeping_places(scope: NodeLowering, code: Code, tables: Mapping[str, Table]) -> tuple[Code, dict[str, Table]]:
    """The query and its tables with the casts that they need. `code` itself comes back if there are none.

    A target's decimals have all 38 digits, so DuckDB would round where two scales meet.
    """
    held = {name: [Column(c.name, c.type, Sql("")) for c in stored or ()] for name, (_, stored) in tables.items()}
    code = typed_code(code, held)
    if code.refusal or not (exact := without_rounding(scope, scope.parsed(code)[0], held)):
        return code, dict(tables)
    query, type_of = exact

    def retyped(name: str) -> str:
        cells = (
            f"CAST({quoted(c.name)} AS {type_of(c)}) AS {quoted(c.name)}" for c in held[name] if type_of(c) != c.type
        )
        replaced = ", ".join(cells)
        return f"(SELECT * REPLACE ({replaced}) FROM {tables[name][0]})" if replaced else tables[name][0]

    rewritten = code._replace(text=query, dialect="duckdb", original="")
    return rewritten, {name: (retyped(name), stored) for name, (_, stored) in tables.items()}


class OfflineRewriter:
    """`keeping_places` outside a run. It starts an engine only for a query that may meet a decimal."""

    def __init__(self) -> None:
        self._session: Session | None = None

    def keeping_places(self, loads: Loads, code: Code, tables: Mapping[str, Table]) -> tuple[Code, dict[str, Table]]:
        column_types = (column.type for _, columns in tables.values() for column in columns or ())
        if code.dialect == "duckdb" and not any(map(_DECIMAL.search, (code.text, *column_types))):
            return code, dict(tables)
        return keeping_places(self.scope(loads), code, tables)

    def scope(self, loads: Loads) -> NodeLowering:
        self._session = self._session or Session(None, None)
        scope = NodeLowering(self._session, Inputs(self._session, None, will_run=False), loads)
        scope.is_running = False
        return scope

    def close(self) -> None:
        if self._session:
            self._session.close()
