"""Works out the change that loads a batch: which columns are made, added or widened, and which rows go in."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from tidegate.connectors.connector import Change, Destination, Rows
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.evolution import ColumnHistory, SchemaEvolution
from tidegate.connectors.inspection import BatchInspector
from tidegate.connectors.keys import one_row_per_key
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import listed, shown
from tidegate.plan import names
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql
from tidegate.plan.write_mode import WriteMode


def prepare_change(
    executor: BatchInspector,
    dialect: Dialect,
    destination: Destination,
    rows: Relation,
    mode: WriteMode,
    key: Sequence[str] = (),
    *,
    latest: Sql | None = None,
    loaded: Collection[str] = (),
    untyped: Collection[str] = (),
    own: Collection[str] = (),
    declared: Mapping[str, StoredColumn] | None = None,
    rebuilds: bool = False,
    is_whole: bool = False,
    means_types: bool = False,
) -> Change:
    """Fits the rows and the destination's columns to each other, and gives the change that loads them.

    `rows` must be kept, since they are read more than once. `rebuilds` and `is_whole` are as in `change_for`.

    Of rows with one key, the one with the greatest `latest` goes in. `loaded` are the columns that the last load
    filled, `untyped` those that have never had a value, and `own` those whose type a load chose and nobody has changed.
    `declared` describes the columns that come unchanged from a table in the same kind of database, by their names
    in `rows`. With `means_types`, a table whose rows are replaced takes the kinds of their numbers and times.
    """
    refuse_unloadable(rows, mode)
    key = key_columns(rows, key) if mode.needs_key else ()
    existing = destination.columns()
    held = {column.name: column for column in existing or ()}
    clears = existing is not None and mode.clears(rebuilds)
    history = ColumnHistory(loaded, untyped, own, declared or {})
    evolution = SchemaEvolution(executor, dialect, destination, rows, key, history, rebuilds, clears, means_types)
    stored, retyped = evolution.columns(held)
    _refuse_one_place_for_two(rows, stored)
    # The database fills a generated or an identity column itself.
    filled = {column.name for column in stored} | {c.name for c in held.values() if c.is_generated or c.is_identity}
    vanished = tuple(name for name in loaded if name in held and name not in filled)
    if vanished and not rebuilds:
        raise _vanished_columns(rows, vanished)
    stored_key = tuple(stored[rows.names.index(name)].name for name in key)
    if key:
        query = one_row_per_key(executor, rows, stored, stored_key, latest)
    else:
        query = executor.query(rows, executor.fitted(rows.columns, stored))
    batch = executor.batch(query, tuple(stored))
    change = change_for(dialect, mode, batch, stored_key, existing, rebuilds=rebuilds, is_whole=is_whole)
    return change._replace(retyped=tuple(retyped), dropped=() if mode.keeps_history else vanished, original=rows)


def change_for(
    dialect: Dialect,
    mode: WriteMode,
    rows: Rows,
    key: tuple[str, ...],
    existing: Sequence[StoredColumn] | None,
    *,
    rebuilds: bool = False,
    is_whole: bool = False,
) -> Change:
    """The change that writes rows which fit their table. It runs no query, so rehearsals and scripts use it too.

    `existing` are the table's columns, or None if it has to be made. `rebuilds` is `--full-refresh`, and `is_whole`
    says that the rows are the whole input, and not only what is new in it.
    """
    held = {column.name for column in existing or ()}
    new = tuple(c for c in with_own_columns(dialect, mode, rows.columns) if names.match(c.name, held) is None)
    return Change(
        mode,
        rows,
        key if mode.needs_key else (),
        created=new if existing is None else (),
        added=() if existing is None else new,
        clears=existing is not None and mode.clears(rebuilds),
        is_snapshot=is_whole and mode.when_missing is not None,
        time=datetime.now(UTC).replace(tzinfo=None),
    )


def with_own_columns(dialect: Dialect, mode: WriteMode, given: Sequence[StoredColumn]) -> list[StoredColumn]:
    """All the columns of a target whose input gives these."""
    return [*given, *(dialect.new_column(name, type_name) for name, type_name in mode.own_columns.items())]


def refuse_unloadable(rows: Relation, mode: WriteMode) -> None:
    """Raises a Mistake for columns that no table could take."""
    if not rows.columns:
        raise Mistake("no-columns", f"{rows.origin} has no columns", "check the input", argument="object")
    names.refuse_case_twins(rows.names, "a table", "object")
    if repeated := [name for name, count in Counter(rows.names).items() if count > 1]:
        message = f"{rows.origin} has the column {shown(repeated[0])} twice"
        raise Mistake("ambiguous-column", message, "give each column a name of its own", argument="object")
    for name in mode.own_columns:
        if names.match(name, rows.names):
            message = f"{rows.origin} has a column {shown(name)}, which {mode.name} fills itself"
            raise Mistake("ambiguous-column", message, upstream("rename it"), argument="write_mode")


def key_columns(rows: Relation, key: Sequence[str]) -> tuple[str, ...]:
    """The key's columns, as the rows spell them."""
    return tuple(dict.fromkeys(names.require(name, rows.names, rows.origin, "primary_key") for name in key))


def _vanished_columns(rows: Relation, vanished: Sequence[str]) -> Mistake:
    message = f"the target has {listed(map(shown, vanished))}, which {rows.origin or 'its input'} no longer gives"
    hint = (
        "give the target 'on_missing_column: keep' (null from now on) or 'on_missing_column: drop', or rebuild it with"
        " --full-refresh; if it is a key that JSON records may lack, declare it under the source's columns"
    )
    return Mistake("vanished-column", message, hint, argument="object")


def _refuse_one_place_for_two(rows: Relation, stored: list[StoredColumn]) -> None:
    taken: dict[str, str] = {}
    for column, held in zip(rows.columns, stored, strict=True):
        if (other := taken.setdefault(held.name, column.name)) != column.name:
            message = f"both {shown(other)} and {shown(column.name)} would go into the column {shown(held.name)}"
            raise Mistake("ambiguous-column", message, "rename one of them", argument="object")
