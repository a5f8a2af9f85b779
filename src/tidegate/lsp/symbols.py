"""The names that can stand at a cursor. Completion lists them; hover and definitions pick the one that is there."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind

from tidegate.document.diagnostic import Span
from tidegate.document.wording import listed
from tidegate.engine.session import Session
from tidegate.lsp.pipelines import OpenPipeline
from tidegate.lsp.snapshots import PlanSnapshot
from tidegate.plan.binding import OTHERS
from tidegate.plan.loads import Node, Site, Transform
from tidegate.sql.table_names import quoted_name


class Symbol(NamedTuple):
    """A key, a value, an id, a column or a macro."""

    name: str
    kind: CompletionItemKind
    # A type, or a few words.
    detail: str = ""
    # Gives the rest of its hover, which may take a trace.
    explain: Callable[[], str] = str
    definition: Span | None = None
    # What completion writes after a key.
    suffix: str = ""
    # If not, it is only for hover and definitions.
    is_offered: bool = True


class Completions(NamedTuple):
    """What can stand at a cursor, and how it is written there."""

    symbols: list[Symbol]
    # How many characters of it stand before the cursor.
    typed: int = 0
    # Quotes a name if it needs that there.
    spell: Callable[[str], str] = str


def symbol_at(text: str, offset: int, symbols: Iterable[Symbol]) -> tuple[Symbol, int] | None:
    """The first of the longest symbols whose names stand at an offset, and where it starts."""
    for symbol in sorted(symbols, key=lambda symbol: -len(symbol.name)):
        size = len(symbol.name)
        for start in range(max(offset - size, 0), offset + 1):
            if size and text[start : start + size].lower() == symbol.name.lower():
                edges = text[start - 1 : start] + text[start + size : start + size + 1]
                if not re.search(r"\w", edges):
                    return symbol, start
    return None


def table_columns(pipeline: OpenPipeline, tables: Iterable[str]) -> list[Symbol]:
    found = []
    for table in dict.fromkeys(tables):
        if snapshot := pipeline.knowing(table):
            found += column_symbols(snapshot, table, snapshot.title(table))
    return found


def column_symbols(snapshot: PlanSnapshot, table: str, title: str) -> list[Symbol]:
    return [
        Symbol(name, CompletionItemKind.Field, kind, functools.partial(_explain_column, snapshot, table, name, title))
        for name, kind in snapshot.columns(table).items()
    ]


def node_symbol(pipeline: OpenPipeline, node: Node, name: str = "") -> Symbol:
    """`name` is how it is written, if not as its id."""
    kind = type(node).__name__.lower()
    detail = f"{node.type} {kind}" if isinstance(node, Transform) else f"{kind} {node.object} on {node.connection}"
    explain = functools.partial(explain_table, pipeline, node.id, getattr(node, "description", ""))
    return Symbol(name or node.id, CompletionItemKind.Class, detail, explain, span_of(node.site))


def span_of(site: Site) -> Span | None:
    return site.keys.get("id", site.place).span


def explain_table(pipeline: OpenPipeline, table: str, description: str) -> str:
    snapshot = pipeline.knowing(table)
    columns = snapshot.columns(table) if snapshot else {}
    return "\n".join(filter(None, [description, *(f"  {name}: {kind}" for name, kind in columns.items())]))


def _explain_column(snapshot: PlanSnapshot, table: str, column: str, title: str) -> str:
    lines = [snapshot.description(table, column), f"In {title}"]
    if origins := [(name, own) for name, own in snapshot.origins(table, column) if own != OTHERS]:
        lines.append("From " + listed(f"{own} of {snapshot.title(name)}" for name, own in origins))
    return "\n".join(filter(None, lines))


def spelled_in_sql(name: str, dialect: str) -> str:
    # PostgreSQL would fold the capitals of a bare name.
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and (dialect != "postgres" or name == name.lower())
    return name if is_plain and name.lower() not in _reserved_words() else quoted_name(name, dialect)


def spelled_in_yaml(name: str) -> str:
    is_plain = re.fullmatch(r"[\w$./][\w$./ -]*(?<! )", name) and name != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=False)


@functools.cache
def _reserved_words() -> frozenset[str]:
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
    with closing(Session(threads=1)) as session:
        return frozenset(word for (word,) in session.rows(query))
