"""Commands that choose rows by where they stand."""

import re
from collections.abc import Collection
from typing import Annotated

from tidegate.commands.declaration import Arg, Fields, Rows, command
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.relation import Relation
from tidegate.plan.shuffle import scrambled
from tidegate.plan.sql import Slot, Sql, joined, sql
from tidegate.plan.stages import Scan, Scannable, ScanUse, Select, scan_for
from tidegate.sql.expressions import Where, matching

Limit = Annotated[int, Arg("How many rows to keep.", aliases=("n",), short="n")]


def _index(text: str) -> str:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Mistake("bad-value", f"expected a row's position, found {shown(text)}", "write them as 0,5,9")
    return text


@command("head", example="orders.csv --limit 3", keeps_columns=True)
def head(scope: Scope, rows: Rows, limit: Limit = 10, where: Where = None) -> Relation:
    """Keep the first rows.

    Reading stops there if the result needs no types, as from CSV to CSV, so a bad row further down goes unseen.
    Otherwise the whole input is read, because a type has to hold for every row.
    """
    return _stretch(matching(scope, rows, None, where), 0, limit)


@command("tail", example="orders.csv --limit 3", keeps_columns=True)
def tail(scope: Scope, rows: Rows, limit: Limit = 10) -> Relation:
    """Keep the last rows, in their order."""
    rows, position = rows.numbered()
    return rows.where(sql("{} >= (SELECT count(*) FROM {}) - {}", position, rows.stage.table, Sql(str(limit))))


@command("slice", example="orders.csv --start 2 --end 4", keeps_columns=True)
def slice_rows(
    scope: Scope,
    rows: Rows,
    start: Annotated[int | None, Arg("The first row to keep. Default: 0.")] = None,
    end: Annotated[int | None, Arg("The last row to keep. Default: the input's last.")] = None,
    indices: Annotated[Fields, Arg("The rows to keep, such as 0,5,9.", check=_index)] = (),
) -> Relation:
    """Keep a range of rows, or the rows at some positions.

    Positions count from 0, and `end` is included. Rows come once each and in the input's order, and a position
    past the last row is no error. Reading stops early as in `head`.
    """
    if bool(indices) == (start is not None or end is not None):
        rule = "bad-value" if indices else "missing-argument"
        raise Mistake(rule, "slice takes either 'start' and 'end', or 'indices'", "give one of the two")
    if indices:
        rows, position = _stretch(rows, 0, max(map(int, indices)) + 1).numbered()
        return rows.where(sql("{} IN ({})", position, joined(map(Sql, indices))))
    start = start or 0
    if end is not None and end < start:
        raise Mistake("bad-value", f"the end, {end}, is before the start, {start}", "swap them", argument="end")
    return _stretch(rows, start, None if end is None else end - start + 1)


@command("reverse", example="orders.csv", keeps_columns=True)
def reverse(scope: Scope, rows: Rows) -> Relation:
    """Put the last row first."""
    rows, position = rows.ranked()
    return rows._replace(order=(sql("{} DESC", position),))


def _stretch(rows: Relation, start: int, count: int | None) -> Relation:
    limit = f"LIMIT {'ALL' if count is None else count} OFFSET {start}"
    if isinstance(rows.stage, Scan) and not rows.order:
        return _PartialScan(rows.stage.source, limit).instead_of(rows)
    rows = rows.with_order_key()
    clauses = sql("FROM {} ORDER BY {} {}", rows.stage.table, joined(rows.order), Sql(limit))
    return rows._replace(stage=Select((rows.stage,), clauses), is_whole=False)


class _PartialScan:
    """Some rows of a file. Only a scan is told which guesses a result relies on, so only it may stop early."""

    def __init__(self, source: Scannable, limit: str) -> None:
        self.source = source
        self.limit = limit

    def instead_of(self, rows: Relation) -> Relation:
        def adopted(cell: Sql) -> Sql:
            guesses = (guess._replace(source=self) if guess.source is self.source else guess for guess in cell.guesses)
            return cell._replace(guesses=frozenset(guesses))

        return rows._replace(
            stage=Scan(self, rows.stage.defines.keys()),
            columns=tuple(
                c._replace(value=adopted(c.value), text=adopted(c.text) if c.text else None) for c in rows.columns
            ),
            record=adopted(rows.record) if rows.record else None,
            is_whole=False,
        )

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        some = f"SELECT * {scan_for(ScanUse.PARTIAL, self.source, slots, guessed)} {self.limit}"
        if not guessed:
            return f"FROM ({some})"
        # This branch gives no row, but has to test the guesses on all of them to find that out.
        check = f"SELECT 1 AS checked FROM (SELECT count(*) AS n {self.source.scan((), guessed)}) WHERE n < 0"
        return f"FROM (({check}) UNION ALL BY NAME ({some}))"


@command(
    "sample",
    example="orders.csv --limit 3 --seed 1",
    keeps_columns=True,
    is_repeatable=lambda arguments: "seed" in arguments,
)
def sample(
    scope: Scope,
    rows: Rows,
    limit: Annotated[int | None, Arg("How many rows to keep.", aliases=("n",), short="n")] = None,
    percent: Annotated[float | None, Arg("How many of a hundred rows to keep.")] = None,
    seed: Annotated[int | None, Arg("Gives the same rows on every run.")] = None,
    where: Where = None,
) -> Relation:
    """Keep rows at random, in the input's order.

    No row is taken twice. `percent` gives an exact share, rounded to the nearest row.
    """
    if (limit is None) == (percent is None):
        rule = "missing-argument" if limit is None else "bad-value"
        raise Mistake(rule, "sample takes either 'limit' or 'percent'", "give one of the two")
    if percent is not None and percent > 100:
        raise Mistake("bad-value", f"{percent:g} percent is more than all rows", "the most is 100", argument="percent")
    rows, position = matching(scope, rows, None, where).numbered()
    table = rows.stage.table
    share = sql("(SELECT CAST(round(count(*) * {} / 100) AS BIGINT) FROM {})", Sql(f"{percent or 0:.12f}"), table)
    # A row's random rank depends only on its position and the seed, whichever thread draws it.
    rank = scrambled(position, seed)
    size = share if limit is None else Sql(str(limit))
    return rows.where(sql("{0} IN (SELECT {0} FROM {1} ORDER BY {2}, {0} LIMIT {3})", position, table, rank, size))
