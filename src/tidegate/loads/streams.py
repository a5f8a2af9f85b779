"""Copies the records or Arrow batches that a reader streams into the engine, with little of them in memory."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tidegate.commands.scope import Unchecked
from tidegate.connectors.connector import Connector
from tidegate.connectors.local_tables import copied, relation_of
from tidegate.connectors.reader import Reader, with_null_texts
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.engine.session import Session
from tidegate.formats.files import DataFile
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import FORMATS
from tidegate.plan.database import QueryFailed
from tidegate.plan.loads import Source
from tidegate.plan.relation import Relation

_END = object()


@contextlib.contextmanager
def failures_of_reader(source: Source, reader: Reader) -> Iterator[None]:
    """Turns whatever a reader raises into a Mistake, so that only its own targets fail."""
    try:
        yield
    except (Mistake, QueryFailed, Unchecked):
        raise
    except Exception as error:
        if isinstance(reader, Connector):
            # Those raise Mistakes, so this is a fault that should show where it is.
            raise
        raise unreadable(source, f"{type(error).__name__}: {error}") from None


def unreadable(source: Source, cause: str) -> Mistake:
    subject = f"cannot read {shown(source.object)} from {shown(source.connection)}"
    return Mistake("read-failed", f"{subject}: {cause}", "the target is unchanged", argument="object", summary=subject)


def streamed_rows(session: Session, source: Source, stream: Iterable[Any]) -> Relation | None:
    """Reads a stream to its end. Gives None if it was empty, and so had no columns."""
    items = iter([stream] if _is_whole_table(stream) else stream)
    if (first := next(items, _END)) is _END:
        return None
    items = itertools.chain([first], items)
    if isinstance(first, Mapping):
        return _record_rows(session, source, items)
    return with_null_texts(_arrow_rows(session, source, items), source.null_values)


def _is_whole_table(rows: object) -> bool:
    return hasattr(rows, "__arrow_c_stream__")


def _record_rows(session: Session, source: Source, records: Iterator[Any]) -> Relation:
    """Records go through the JSON reader, so that their values are typed as exactly as a file's."""
    from tidegate.commands.user_script import exact_encoder

    encode, path = exact_encoder(), session.scratch_path()
    with open(path, "w", encoding="utf-8") as lines:
        for record in records:
            if not isinstance(record, Mapping):
                raise unreadable(source, f"the reader gave a {type(record).__name__} among its records")
            lines.write(encode(record if isinstance(record, dict) else dict(record)) + "\n")
    file = DataFile(source.object, path, session.scratch_path)
    options = ReadOptions(**{"records": ".", **source.reading})
    records_file = FORMATS["jsonl"].source_class()(file.name, "jsonl", [file], options, session)
    # A wrong guess would mean asking the source again.
    records_file.infer_types()
    return records_file.relation()


def _arrow_rows(session: Session, source: Source, batches: Iterator[Any]) -> Relation:
    table, columns = "", []
    for batch in batches:
        if not _is_whole_table(batch):
            raise unreadable(source, f"the reader gave a {type(batch).__name__}, which is no record or Arrow batch")
        with session.arrow_stream(batch) as name:
            described = session.describe(f"FROM {name}")
            if not table:
                table, columns = copied(session, f"FROM {name}"), described
            elif described == columns:
                session.rows(f"INSERT INTO {table} FROM {name}")
            else:
                # An INSERT would cast the values, and could change them.
                raise unreadable(source, "the reader's batches differ in their columns or types")
    return relation_of(session, f"FROM {table}")
