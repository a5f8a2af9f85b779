"""For files with a watermark, in a load that counts rows: finds the rows that were loaded from any file before.

A row is known by the fingerprint of all its columns, also those that no transform uses. The ledger has those of the
latest rows. Older rows are *doubtful*, and `guards/changed_files.py` looks for them in the target.
"""

import hashlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.connectors.local_tables import copied
from tidegate.loads.cursors.entries import entries_of, table_of
from tidegate.loads.cursors.fingerprints import fingerprint
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.cursors.positions import Range, parse_position, position_of
from tidegate.loads.ledger.numbered_rows import NumberedRows
from tidegate.loads.ledger.overlaps import Overlaps
from tidegate.loads.ledger.picking import FilePicking, SharedRows
from tidegate.loads.ledger.places import any_meet, place_in, place_literal, place_of, place_text, range_around
from tidegate.loads.ledger.record import Ledger, LoadedFile
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql

# How many fingerprints the ledger keeps, unless there are more from the floor on.
KNOWN_ROWS = 20_000


class _KnownPrint(NamedTuple):
    """The loaded rows with one fingerprint."""

    rows: int
    place: float | None
    # The tag of the file that they were loaded from.
    owner: str


def _tag(name: str) -> str:
    return hashlib.md5(name.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()[:10]


class KnownRows:
    """Picks the rows of one reading that the target may lack, and records the reading in the ledger."""

    def __init__(
        self,
        increment: Increment,
        read: NumberedRows,
        watermark: Column,
        before: Mapping[str, LoadedFile],
        ledger: Ledger,
        picking: FilePicking,
    ) -> None:
        """`before` are the ledger's files before this reading."""
        self.increment = increment
        self.session = increment.session
        self.read = read
        self.before = before
        self.ledger = ledger
        self.picking = picking
        self.is_number = types.is_number(watermark.type)
        self.place = place_in(watermark)
        self.known = {
            key: _KnownPrint(int(count), float(place) if place else None, owner)
            for key, count, place, owner in entries_of(ledger.known)
        }
        floor = increment.cursor.floor
        self.floor = place_of(parse_position(floor)) if floor else -math.inf
        if floor and increment.cursor.ledger is None:
            # Files may have gone before there was a ledger.
            ledger.lost_until = self.floor
        if floor and not before:
            picking.lacks_ledger = True
            ledger.known_from = self.floor
        # By each file that has only grown: the number of its first added row.
        self.added_from: dict[int, int] = {}

    def new_rows(self) -> tuple[Relation, str]:
        """Gives the rows, and the entries of the cursor's own `seen` that no file has accounted for."""
        picking, backfill = self.picking, self.increment.backfill
        counted, seen = self._counted_without_ledger()
        spans = self._spans()
        cut = self._cut()
        prints = self._prints(spans, cut)
        files = self._files_table(spans)
        known = self._known_table({} if backfill else self.known, spans)
        overlaps = Overlaps(self.session, self.read, self.ledger, prints, files, known)
        shared = overlaps.shared
        if not backfill:
            self._find_corrections(prints, files, known, shared, spans)
        is_doubtful = "false" if backfill else self._find_doubtful(prints, files, shared)
        replaced = ", ".join(f"'{_tag(name)}'" for name in picking.replaces) or "''"
        is_repeat = f"owner IS NOT NULL AND NOT (is_known AND ({is_doubtful} OR owner IN ({replaced})))"
        marked = f"{prints} JOIN {files} USING (file) LEFT JOIN {shared} USING (number)"
        if not backfill:
            self._find_conflicts(overlaps, replaced)
            self._find_late(marked, is_doubtful, spans)
        if self.increment.source.filename_column:
            self._find_repeat(marked, replaced)
        left_out = f"SELECT number FROM {marked} WHERE {is_repeat}"
        left_out += " OR number < added_from" + (f" OR {is_doubtful}" if picking.skips_doubtful else "")
        rows, choice = self.read.without(self.session, left_out + counted)
        picking.selection += choice
        if picking.only_doubtful:
            others = ", ".join(f"'{_tag(name)}'" for name in picking.other_files) or "''"
            numbers = copied(self.session, f"SELECT number FROM {marked} WHERE {is_doubtful} AND tag NOT IN ({others})")
            rows = rows.where(sql("{} IN (SELECT number FROM {})", self.read.number, Sql(numbers)))
        self._record(prints, cut)
        return rows, seen

    def _find_conflicts(self, overlaps: Overlaps, replaced: str) -> None:
        """Finds the files that disagree with others. What a file's last version may have shared is settled."""
        is_settled = f"is_known AND (owner IN (tag, {replaced}) OR coalesce(place <= old_high, false))"
        is_open = f"NOT ({is_settled}) AND coalesce(number >= added_from, true)"
        if self.picking.lacks_ledger:
            # Earlier loads have dealt with the others.
            is_open += f" AND place >= {place_literal(self.floor)}"
        found = overlaps.conflicts(is_open)
        names = {_tag(name): name for name in self.ledger.files} if found else {}
        self.picking.conflicts = [SharedRows(self.read.names[file], names.get(tag), n) for file, tag, n in found]

    def _find_repeat(self, marked: str, replaced: str) -> None:
        """Finds a file with rows that another one brought first."""
        is_lent = f"owner NOT IN (tag, '-') AND NOT (is_known AND owner IN ({replaced}))"
        query = f"SELECT file, owner, count(*) FROM {marked} WHERE {is_lent} GROUP BY file, owner ORDER BY file, owner"
        for file, owner, count in self.session.rows(f"{query} LIMIT 1"):
            other = next((name for name in self.ledger.files if _tag(name) == owner), None)
            self.picking.repeat = SharedRows(self.read.names[file], other, count)

    def _find_late(self, marked: str, is_doubtful: str, spans: Mapping[int, tuple[float, float]]) -> None:
        """Finds where a row that is not known may have the watermark of another file's row."""
        self.picking.spans_meet = any_meet(spans.values()) and not self.picking.lacks_ledger
        is_late = f"owner IS NULL AND added_from IS NULL AND place <= {place_literal(self._highest)}"
        tallies = f"min(place), max(place), count(*) FILTER (NOT {is_doubtful})"
        [(low, high, recent)] = self.session.rows(f"SELECT {tallies} FROM {marked} WHERE {is_late}")
        self.picking.has_uncompared_rows = bool(recent) and not self.session.rows(
            f"SELECT 1 FROM {marked} WHERE is_known LIMIT 1"
        )
        self.picking.late = None if low is None else range_around(low, high, self.is_number)

    def _spans(self) -> dict[int, tuple[float, float]]:
        """The lowest and the highest place in each file that has any. It enters them in the ledger."""
        places = self.session.query(self.read.rows, [self.read.file, self.place, self.read.number])
        tallies = "file, min(place), max(place), min(number), count(*)"
        found = self.session.rows(f"SELECT {tallies} FROM ({places}) AS t(file, place, number) GROUP BY file")
        for file, low, high, first, count in found:
            name = self.read.names[file]
            self.ledger.files[name] = self.ledger.files[name]._replace(rows=count, low=low, high=high)
            if name in self.picking.grown:
                self.added_from[file] = first + self.before[name].rows
        return {file: (low, high) for file, low, high, _, _ in found if low is not None}

    @property
    def _next_floor(self) -> float:
        floor = self.increment.next_cursor.floor
        return place_of(parse_position(floor)) if floor else -math.inf

    def _cut(self) -> float:
        """The place below which this reading alone has more rows than the ledger keeps."""
        places = f"({self.session.query(self.read.rows, [self.place])}) AS t(place)"
        query = f"SELECT place FROM {places} WHERE place IS NOT NULL ORDER BY place DESC LIMIT 1 OFFSET {KNOWN_ROWS}"
        found = self.session.rows(query)
        return min(found[0][0], self._next_floor) if found else -math.inf

    @property
    def _highest(self) -> float:
        """No row above this place has been loaded."""
        places = [known.place for known in self.known.values() if known.place is not None]
        return max([*places, self.floor, -math.inf if self.ledger.known_from is None else self.ledger.known_from])

    def _prints(self, spans: Mapping[int, tuple[float, float]], cut: float) -> str:
        """A table of the rows that may have been loaded, may be in two files, or are to be remembered.

        `print0` is over all columns, and the others over fewer. `nth0` and so on count a file's rows that are alike.
        """
        read, ledger, rows = self.read, self.ledger, self.read.rows
        if not any_meet(spans.values()):
            bounds = Sql(place_literal(cut)), Sql(place_literal(self._highest))
            rows = rows.where(sql("coalesce({0} >= {1} OR {0} <= {2}, true)", self.place, *bounds))
        if backfill := self.increment.backfill:
            rows = rows.where(self._within(backfill))
        widths = [None, *ledger.widths]
        outputs = [read.number, read.file, self.place, *(read.fingerprint(ledger.covered, width) for width in widths)]
        names = ", ".join(f"print{index}" for index in range(len(widths)))
        ranks = ", ".join(
            f"row_number() OVER (PARTITION BY file, print{index} ORDER BY number) AS nth{index}"
            for index in range(len(widths))
        )
        query = f"({self.session.query(rows, outputs)}) AS t(number, file, place, {names})"
        return copied(self.session, f"SELECT number, file, place, {names}, {ranks} FROM {query}")

    def _within(self, span: Range) -> Sql:
        name = self.increment.cursor.column.casefold()
        [watermark, *_] = [column for column in self.read.rows.columns if column.name.casefold() == name]
        return span.holds(position_of(watermark), self.increment.executor.dialect)

    def _files_table(self, spans: Mapping[int, tuple[float, float]]) -> str:
        entries = []
        for number, name in enumerate(self.read.names):
            old = self.before.get(name)
            numbers = (self.added_from.get(number), old.high if old else None, *spans.get(number, (None, None)))
            entries.append((str(number), _tag(name), str(name in self.before), *map(place_text, numbers)))
        table = table_of(self.session, ("file", "tag", "is_changed", "added_from", "old_high", "low", "high"), entries)
        casts = "CAST(file AS BIGINT) AS file, tag, is_changed = 'True' AS is_changed"
        casts += ", CAST(added_from AS BIGINT) AS added_from, CAST(old_high AS DOUBLE) AS old_high"
        return f"(SELECT {casts}, CAST(low AS DOUBLE) AS low, CAST(high AS DOUBLE) AS high FROM {table}) AS files"

    def _known_table(self, known: Mapping[str, _KnownPrint], spans: Mapping[int, tuple[float, float]]) -> str:
        """The known rows that these files can have, or that their earlier versions had."""
        low = min((low for low, _ in spans.values()), default=math.inf)
        entries = (
            (key, str(item.rows), place_text(item.place), item.owner)
            for key, item in known.items()
            if item.place is None or item.place >= low
        )
        table = table_of(self.session, ("print", "n", "place", "owner"), entries)
        casts = "print, CAST(n AS BIGINT) AS n, CAST(place AS DOUBLE) AS known_place, owner"
        return copied(self.session, f"SELECT {casts} FROM {table}")

    def _counted_without_ledger(self) -> tuple[str, str]:
        """For a cursor that counted rows before it had a ledger: more of a query for those, and its entries left."""
        cursor, rows = self.increment.cursor, self.read.rows
        if not cursor.seen or self.increment.backfill:
            return "", cursor.seen
        covered = self.increment.covered_among(rows.names)
        if not covered.keys() <= set(rows.names):
            # The ledger knows none of those rows, so they are doubtful.
            places = [place_of(parse_position(place)) for *_, place in entries_of(cursor.seen) if place[:1].isdigit()]
            self.ledger.known_from = math.nextafter(max([*places, self._highest]), math.inf)
            return "", ""
        table = table_of(self.session, ("print", "n", "place"), entries_of(cursor.seen))
        old_print = fingerprint({column.name: column for column in rows.columns}, covered)
        recent = rows.where(self._within(self.increment.range))
        prints = f"({self.session.query(recent, [self.read.number, old_print])}) AS t(number, print)"
        ranked = f"SELECT number, print, row_number() OVER (PARTITION BY print ORDER BY number) AS nth FROM {prints}"
        both = f"({ranked}) AS ranked JOIN {table} USING (print)"
        found = copied(self.session, f"SELECT number, print FROM {both} WHERE nth <= CAST(n AS BIGINT)")
        met = dict(self.session.rows(f"SELECT print, count(*) FROM {found} GROUP BY print"))
        rest = ((key, int(count) - met.get(key, 0), place) for key, count, place in entries_of(cursor.seen))
        seen = ";".join(f"{key},{count},{place}" for key, count, place in rest if count)
        return f" UNION SELECT number FROM {found}", seen

    def _find_corrections(
        self, prints: str, files: str, known: str, shared: str, spans: Mapping[int, tuple[float, float]]
    ) -> None:
        """Finds the changed files that have lost a row within their span, or have another in its place."""
        changed = {number: self.before[name] for number, name in enumerate(self.read.names) if name in self.before}
        if not changed:
            return
        now = " UNION ALL ".join(
            f"SELECT tag, print{index} AS print, nth{index} AS nth FROM {prints} JOIN {files} USING (file)"
            for index in range(len(self.ledger.widths) + 1)
        )
        counts = f"(SELECT tag, print, max(nth) AS nth FROM ({now}) AS t GROUP BY tag, print) AS counts"
        own = f"{known} JOIN {files} ON owner = tag LEFT JOIN {counts} USING (tag, print)"
        gone = f"SELECT file, known_place AS place FROM {own} WHERE coalesce(nth, 0) < n AND known_place >= low"
        come = f"SELECT file, place FROM {prints} WHERE number NOT IN (SELECT number FROM {shared} WHERE is_known)"
        kept = f"SELECT file FROM {shared} JOIN {prints} USING (number) WHERE is_known"
        paired = f"SELECT file FROM ({gone}) AS gone JOIN ({come}) AS come USING (file, place)"
        # A file that was renamed, or sent again, has rows that were loaded from another.
        lent = f"SELECT DISTINCT file, owner FROM {shared} JOIN {prints} USING (number) WHERE is_known AND owner <> '-'"
        others = f"{known} JOIN ({lent}) AS lent USING (owner) JOIN {files} USING (file)"
        lacked = f"SELECT file, known_place AS place FROM {others} LEFT JOIN {counts} USING (tag, print)"
        lacked += " WHERE owner <> tag AND coalesce(nth, 0) < n AND known_place <= old_high"
        crossed = f"SELECT file FROM ({lacked}) AS lacked JOIN ({come}) AS come USING (file, place)"
        has_lost, has_kept, has_pair, corrects_other = (
            {file for (file,) in self.session.rows(f"SELECT DISTINCT file FROM ({query}) AS t")}
            for query in (gone, kept, paired, crossed)
        )
        for number, old in changed.items():
            if (name := self.read.names[number]) in self.picking.torn and old.rows:
                self.picking.replaceable.append(name)
                self.picking.corrected.append(name)
                continue
            if number in self.added_from or number not in spans or old.low is None or old.high is None:
                continue
            low, high = spans[number]
            has_old_span = low == old.low and high >= old.high and (old.low < old.high or old.high < self.floor)
            # Otherwise it is another delivery under the same name, such as the next one of a day.
            is_same = number in has_kept or has_old_span
            if low > old.low or not is_same:
                # The rows that it no longer has are history, which no correction may remove.
                self.ledger.files[name] = self.ledger.files[name]._replace(written=0)
            if not is_same:
                continue
            if number in corrects_other and not self._lacks_columns(name):
                # Its own name does not find the old row.
                self.picking.corrected.append(name)
                continue
            has_doubtful = self.ledger.known_from is not None and old.low < self.ledger.known_from
            if low <= old.low and (number in has_lost or has_doubtful):
                self.picking.replaceable.append(name)
            if number in has_pair and not self._lacks_columns(name):
                self.picking.corrected.append(name)

    def _lacks_columns(self, name: str) -> bool:
        """Whether a file lacks a column in which a known row may have had a value."""
        earlier = [self.before[name]] if name in self.before else list(self.before.values())
        common = set.intersection(*map(set, {file.columns for file in earlier})) if earlier else set()
        return not common <= set(self.ledger.files[name].columns)

    def _find_doubtful(self, prints: str, files: str, shared: str) -> str:
        """Gives a condition for the doubtful rows. There are none if the ledger knows every row that is so old."""
        picking, known_from = self.picking, self.ledger.known_from
        tests = [] if known_from is None else [f"place < {place_literal(known_from)}"]
        if narrow := [str(number) for number, name in enumerate(self.read.names) if self._lacks_columns(name)]:
            tests.append(f"(file IN ({', '.join(narrow)}) AND coalesce(place <= {place_literal(self._highest)}, true))")
        if not tests:
            return "false"
        replaced = ", ".join(f"'{_tag(name)}'" for name in picking.replaces) or "''"
        is_old = f"coalesce(({' OR '.join(tests)}) AND tag NOT IN ({replaced}) AND added_from IS NULL, false)"
        marked = f"{prints} JOIN {files} USING (file) LEFT JOIN {shared} USING (number)"
        unknown = "count(*) - count(CASE WHEN is_known THEN 1 END)"
        query = (
            f"SELECT {unknown}, min(place), max(place), count(*) - count(place), count(CASE WHEN is_changed THEN 1 END)"
        )
        [(count, low, high, nulls, reread)] = self.session.rows(f"{query} FROM {marked} WHERE {is_old}")
        if not count:
            return "false"
        picking.rereads_files = bool(reread) or picking.lacks_ledger
        picking.doubtful = Range(includes_nulls=True) if nulls else range_around(low, high, self.is_number)
        covered, widths = list(self.ledger.covered), self.ledger.widths
        layouts = {self.ledger.files[name].columns for name in self.read.names}
        picking.partial_columns = {name for name in covered if any(name not in layout for layout in layouts)}
        picking.partial_columns.update(covered[widths[0] :] if widths else ())
        if low is not None:
            picking.neighbours = [
                name
                for name, file in self.ledger.files.items()
                if file.low is not None and file.high is not None and file.low <= high and file.high >= low
                if name not in self.read.names
            ]
        picking.strangers = self._strangers(marked, is_old)
        return is_old

    def _strangers(self, marked: str, is_doubtful: str) -> list[str]:
        """The files with doubtful rows as old as some that no file has any more, and no sign of being sent again."""
        if self.ledger.lost_until is None:
            return []
        may_be_lost = f"bool_or({is_doubtful} AND coalesce(place <= {place_literal(self.ledger.lost_until)}, true))"
        repeats_known = "count(*) FILTER (is_known) > 0"
        found = self.session.rows(
            f"SELECT file FROM {marked} GROUP BY file HAVING {may_be_lost} AND NOT {repeats_known}"
        )
        digests = {file.digest for file in self.before.values()}
        names = [self.read.names[file] for (file,) in sorted(found)]
        return [name for name in names if self.ledger.files[name].digest not in digests and not self._goes_on(name)]

    def _goes_on(self, name: str) -> bool:
        """Whether a file's span meets that of its last version."""
        old, new = self.before.get(name), self.ledger.files[name]
        if old is None or old.low is None or old.high is None or new.low is None or new.high is None:
            return False
        return old.low <= new.high and new.low <= old.high

    def _record(self, prints: str, cut: float) -> None:
        """Adds the reading's latest rows to the ledger, and drops the oldest."""
        ledger, known, backfill = self.ledger, self.known, self.increment.backfill
        replaced = set(map(_tag, self.picking.replaces))
        known = {key: item for key, item in known.items() if item.owner not in replaced}
        if backfill and self.increment.forgets_missing:
            start = -math.inf if backfill.start is None else place_of(backfill.start)
            end = math.inf if backfill.end is None else place_of(backfill.end)
            known = {key: item for key, item in known.items() if item.place is None or not start <= item.place < end}
        tags = list(map(_tag, self.read.names))
        self._disown_corrected(known, prints)
        latest = f"{prints} WHERE coalesce(place >= {place_literal(cut)}, true)"
        query = f"SELECT print0, max(nth0), min(place), min(file) FROM {latest} GROUP BY print0"
        for key, count, place, file in self.session.rows(query):
            old = known.get(key) or _KnownPrint(count, place, tags[file])
            known[key] = old._replace(rows=max(old.rows, count))
        places = sorted(item.place for item in known.values() if item.place is not None)
        if len(places) > KNOWN_ROWS:
            cut = max(cut, min(places[-KNOWN_ROWS], self._next_floor))
        if cut > -math.inf:
            ledger.known_from = cut if ledger.known_from is None else max(cut, ledger.known_from)
        if len(known) - len(places) > KNOWN_ROWS:
            present = set(map(_tag, ledger.files))
            known = {key: item for key, item in known.items() if item.place is not None or item.owner in present}
        kept = sorted((key, item) for key, item in known.items() if item.place is None or item.place >= cut)
        ledger.known = ";".join(f"{key},{item.rows},{place_text(item.place)},{item.owner}" for key, item in kept)

    def _disown_corrected(self, known: dict[str, _KnownPrint], prints: str) -> None:
        """Keeps a row that stays in the target beside its correction from stopping every later run."""
        corrected = set(map(_tag, self.picking.corrected))
        if not corrected:
            return
        present = {key for (key,) in self.session.rows(f"SELECT DISTINCT print0 FROM {prints}")}
        for key, item in known.items():
            if item.owner in corrected and key not in present:
                known[key] = item._replace(owner="-")
