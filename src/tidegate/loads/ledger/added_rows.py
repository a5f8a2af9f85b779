"""For `new_files` in a load that counts rows: tells a file that has only grown from one that was rewritten."""

from collections.abc import Mapping

from tidegate.engine.session import Session
from tidegate.loads.cursors.entries import table_of
from tidegate.loads.ledger.numbered_rows import NumberedRows
from tidegate.loads.ledger.picking import FilePicking
from tidegate.loads.ledger.record import Ledger, LoadedFile
from tidegate.plan import types
from tidegate.plan.loads import Source
from tidegate.plan.paths import has_wildcard
from tidegate.plan.relation import Relation


def added_rows(
    session: Session,
    source: Source,
    read: NumberedRows,
    before: Mapping[str, LoadedFile],
    ledger: Ledger,
    picking: FilePicking,
) -> Relation:
    """Leaves out the first rows of each file that still starts with the rows that were loaded.

    It goes by rows and not by bytes, so that it holds in every format. It records each file's rows in the ledger.
    """
    loaded = {number: before[name] for number, name in enumerate(read.names) if name in before}
    table = table_of(session, ("file", "n"), ((str(number), str(file.rows)) for number, file in loaded.items()))
    counts = f"(SELECT CAST(file AS BIGINT) AS file, CAST(n AS BIGINT) AS n FROM {table})"
    numbers = f"({session.query(read.rows, [read.file, read.number])}) AS t(file, number)"
    starts = f"(SELECT file, min(number) AS start FROM {numbers} GROUP BY file)"
    prints = session.query(
        read.rows, [read.file, read.number, read.fingerprint(_member_column(source) | ledger.covered)]
    )
    # The weight makes the sum depend on the order of the rows.
    term = "CAST(CAST('0x' || print[:12] AS BIGINT) AS HUGEINT) * (number - start + 1)"
    sums = f"file, count(*), sum({term}), sum({term}) FILTER (number - start < n)"
    joined = f"({prints}) AS t(file, number, print) JOIN {starts} USING (file) LEFT JOIN {counts} USING (file)"
    found = {file: rest for file, *rest in session.rows(f"SELECT {sums} FROM {joined} GROUP BY file")}
    grown = []
    for number, name in enumerate(read.names):
        count, digest, digest_of_start = found.get(number, (0, 0, 0))
        ledger.files[name] = ledger.files[name]._replace(rows=count, rows_digest=digest)
        if number in loaded and loaded[number].rows_digest == (digest_of_start or 0):
            grown.append(str(number))
        elif number in loaded:
            picking.replaceable.append(name)
            picking.corrected.append(name)
    if not grown:
        return read.rows
    old = f"SELECT number FROM {numbers} JOIN {starts} USING (file) JOIN {counts} USING (file)"
    rows, choice = read.without(session, f"{old} WHERE file IN ({', '.join(grown)}) AND number - start < n")
    picking.selection += choice
    return rows


def _member_column(source: Source) -> dict[str, str]:
    """The `filename_column`, if it names members. A row that has moved to another member has then changed."""
    members = (settings.get("member", "") for settings in (source.reading, *source.reading.get("file_settings", ())))
    return {source.filename_column: types.TEXT} if source.filename_column and any(map(has_wildcard, members)) else {}
