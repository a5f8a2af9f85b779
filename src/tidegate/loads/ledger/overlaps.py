"""Finds the rows that files share, and the files that share rows though they cannot be exports of one table.

The rule is that a row which several files have is one row. So a target has each row as often as the file that has it
most often, in whatever order and runs the files come. Nothing here changes that result: it only finds when to stop.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tidegate.connectors.local_tables import copied
from tidegate.engine.session import Session
from tidegate.loads.ledger.numbered_rows import NumberedRows
from tidegate.loads.ledger.record import Ledger


class Conflict(NamedTuple):
    """A file that shares rows with an earlier one, and disagrees with it about other rows of that time."""

    file: int
    # The earlier file's tag.
    owner: str
    shared_rows: int


class Overlaps:
    """Compares the files of one reading with each other, and with the rows that the ledger knows."""

    def __init__(
        self, session: Session, read: NumberedRows, ledger: Ledger, prints: str, files: str, known: str
    ) -> None:
        """`prints`, `files` and `known` are the tables of `KnownRows`."""
        self.session = session
        self.read = read
        self.ledger = ledger
        self.prints = prints
        self.files = files
        self.known = known
        # A table of the rows that the ledger knows, or else an earlier file of this reading has, with that `owner`.
        self.shared = self._shared()

    def _shared(self) -> str:
        prints = self.prints
        matches = " UNION ALL ".join(
            f"SELECT number, owner FROM {prints} JOIN {self.known} ON print = print{index} WHERE nth{index} <= n"
            for index in range(len(self.ledger.widths) + 1)
        )
        old = copied(self.session, f"SELECT number, min(owner) AS owner FROM ({matches}) AS t GROUP BY number")
        query = f"SELECT number, owner, true AS is_known FROM {old}"
        if len(self.read.names) > 1:
            firsts = [f"SELECT number, file, min(file) OVER (PARTITION BY print0, nth0) AS first FROM {prints}"]
            firsts += self._firsts_by_fewer_columns()
            is_repeat = f"file > first AND number NOT IN (SELECT number FROM {old})"
            repeats = f"FROM ({' UNION ALL '.join(firsts)}) AS t WHERE {is_repeat} GROUP BY number"
            query += f" UNION ALL SELECT number, tag, false FROM (SELECT number, min(first) AS file {repeats}) AS t"
            query += f" JOIN {self.files} USING (file)"
        return copied(self.session, query)

    def _firsts_by_fewer_columns(self) -> Iterator[str]:
        """Queries for the first file that has each row, among exports of which some have gained or lost columns."""
        read, covered = self.read, self.ledger.covered
        layouts = [frozenset(self.ledger.files[name].columns) for name in read.names]
        for layout in sorted(set(layouts), key=sorted):
            wider = ", ".join(str(file) for file, other in enumerate(layouts) if other > layout)
            if not (wider and layout):
                continue
            exact = ", ".join(str(file) for file, other in enumerate(layouts) if other == layout)
            own_print = read.fingerprint({name: kind for name, kind in covered.items() if name in layout})
            rows = f"({self.session.query(read.rows, [read.number, read.file, own_print])}) AS t(number, file, print)"
            rank = "row_number() OVER (PARTITION BY file, print ORDER BY number) AS nth"
            ranked = f"SELECT number, file, print, {rank} FROM {rows} WHERE file IN ({exact}, {wider})"
            ranked += f" AND number IN (SELECT number FROM {self.prints})"
            firsts = f"SELECT number, file, min(file) OVER (PARTITION BY print, nth) AS first FROM ({ranked}) AS t"
            yield f"SELECT number, file, first FROM ({firsts}) AS t WHERE file IN ({exact}) OR first IN ({exact})"

    def conflicts(self, is_open: str) -> list[Conflict]:
        """Compares each file with each owner of rows that it shares, within the span that both cover.

        A later export has all of the earlier one's rows there, and perhaps late ones too. Or it only lacks some, which
        were deleted or have moved on. `is_open` tests for the shared rows that no earlier run has settled.
        """
        session, prints, files = self.session, self.prints, self.files
        rows = f"{self.shared} JOIN {prints} USING (number) JOIN {files} USING (file)"
        pairs = copied(
            session, f"SELECT file, owner, count(*) AS open FROM {rows} WHERE {is_open} GROUP BY file, owner"
        )
        if not session.rows(f"SELECT 1 FROM {pairs} LIMIT 1"):
            return []
        unshared = f"{prints} JOIN {files} USING (file) WHERE number NOT IN (SELECT number FROM {self.shared})"
        owned = f"SELECT owner, known_place AS place, n, n > 1 AS is_twin FROM {self.known}"
        owned += f" UNION ALL SELECT tag, place, 1, nth0 > 1 FROM {unshared}"
        theirs = (
            "SELECT file, owner, place, n AS theirs, 0 AS common, is_twin"
            f" FROM {pairs} JOIN {files} USING (file) JOIN ({owned}) AS owned USING (owner)"
            " WHERE place BETWEEN low AND high OR (place IS NULL AND low IS NULL)"
        )
        common = f"SELECT file, owner, place, 0, 1, false FROM {rows} WHERE place IS NOT NULL OR low IS NULL"
        # At each place in a file's span: how many rows the owner has, and how many of them the file has too.
        sums = "sum(theirs) AS theirs, sum(common) AS common, bool_or(is_twin) AS has_twins"
        places = (
            f"SELECT file, owner, place, {sums} FROM ({theirs} UNION ALL {common}) AS t GROUP BY file, owner, place"
        )
        places = copied(session, places)
        lacking = copied(
            session,
            "SELECT file, owner, min(place) AS since, max(place) AS until, bool_or(has_twins) AS has_twins,"
            " max(CASE WHEN common < theirs THEN place END) AS last_gap"
            f" FROM {places} GROUP BY file, owner HAVING sum(common) < sum(theirs)",
        )
        # The owner's last day may have been unfinished, so a further row there counts only in place of another.
        is_within = "since IS NULL OR (place >= since AND place < until) OR place = last_gap"
        own = f"SELECT DISTINCT file, owner FROM {lacking} JOIN (SELECT file, place FROM {unshared}) AS t USING (file)"
        own = f"(SELECT *, true AS has_own FROM ({own} WHERE {is_within}) AS t) AS own"
        # A small file, or one of rows that repeat anyway, may lie within another by chance.
        totals = f"(SELECT file, sum(common) AS total FROM {places} GROUP BY file) AS totals"
        goes_on = "high > until AND total > 1 AND NOT has_twins AND has_own IS NULL"
        found = session.rows(
            f"SELECT file, owner, open FROM {lacking} JOIN {pairs} USING (file, owner) JOIN {files} USING (file)"
            f" JOIN {totals} USING (file) LEFT JOIN {own} USING (file, owner)"
            f" WHERE NOT coalesce({goes_on}, false) ORDER BY file, owner"
        )
        return [Conflict(*row) for row in found]
