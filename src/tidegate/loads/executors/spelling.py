"""Spells a transform's SQL for a warehouse. Where a translation only comes close, it is refused here, or it stops."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from tidegate.connectors.idioms import idioms_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.executors.local import NotPushed
from tidegate.plan.loads import Code
from tidegate.sql.translate.entry import Tables
from tidegate.sql.translate.forms import SPREADS
from tidegate.sql.translate.parsing import parsed
from tidegate.sql.translate.queries import translation
from tidegate.sql.translate.spelling import SqlWriter
from tidegate.sql.translate.writers import writer


@functools.cache
def _exact(dialect: str) -> SqlWriter:
    usual = writer(dialect)
    # Their last digits depend on the order of the rows, and on how each database rounds.
    refused = dict.fromkeys(("sum float", "avg", "percentile_cont number number", "power number number"))
    refused |= dict.fromkeys(f"{name} number" for name in (*SPREADS, "ln", "exp"))
    return replace(usual, forms={**usual.forms, **refused, **idioms_of(dialect).forms})


def for_warehouse(
    name: str, code: Code, dialect: str, tables: Tables, columns: Sequence[str] = (), spelling: SqlWriter | None = None
) -> str:
    """The SQL of the transform `name`, with the meaning that it has in the local engine, and with its `columns`.

    A view has nowhere else to run, so it gives the usual `spelling`, which also takes what only comes close.
    """
    spelling = spelling or _exact(dialect)
    # A database widens single precision where DuckDB does not, so such a column may only be passed on.
    guarded = {
        key: (table, stored and [c._replace(type="BLOB") if c.type == "FLOAT" else c for c in stored])
        for key, (table, stored) in tables.items()
    }
    try:
        rows = translation(code.text, spelling, guarded)
    except Mistake as mistake:
        raise NotPushed(f"in {shown(name)}, {mistake.message}") from None
    if not columns:
        return rows.sql
    # The translator numbers the columns that have no AS, where the engine names them by their expressions.
    own = [found for found, _ in rows.columns or ()]
    pairs = list(zip(own, columns, strict=False))
    if len(own) != len(columns) or not all(a == b or re.fullmatch(r"_\d+", a) for a, b in pairs):
        pairs = list(zip(columns, columns, strict=True))
    quoted = spelling.dialect.quoted
    return f"SELECT {', '.join(f'_tg_q.{quoted(a)} AS {quoted(b)}' for a, b in pairs)} FROM ({rows.sql}) AS _tg_q"


def named_in(code: Code, columns: list[str]) -> list[str]:
    """The columns that SQL in another dialect can see."""
    query = parsed(code.original, code.dialect)
    rows = {table.alias_or_name.lower() for table in query.find_all(exp.Table)}
    sees_all = (
        any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
        or any(column.name.lower() in rows for column in query.find_all(exp.Column))
        or any(query.find_all(exp.TableColumn))
        or any(join.method for join in query.find_all(exp.Join))
        or any(table.alias_column_names for table in query.find_all(exp.Table))
    )
    written = {word.name.lower() for word in query.find_all(exp.Identifier)}
    return [name for name in columns if sees_all or name.lower() in written]
