"""Picks the new rows of an incremental source, and works out how far they take its cursor."""

import contextlib
from collections.abc import Hashable
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.connectors.reader import Window
from tidegate.connectors.writers import OpenWriters
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.cursors import local_times, sequences
from tidegate.loads.cursors.entries import entries_of, table_of
from tidegate.loads.cursors.holds import Holds
from tidegate.loads.cursors.positions import Position, Range, not_a_watermark, parse_position, spelt
from tidegate.loads.executors.local import SEEN_COLUMNS, Executor
from tidegate.loads.state import REFRESH, Cursor
from tidegate.plan import names, types
from tidegate.plan.loads import DEFAULT_LOOKBACK_MINUTES, Source
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, sql

if TYPE_CHECKING:
    from tidegate.loads.ledger.picking import FilePicking

# A state takes about 50 bytes for each, and is held in memory.
HELD_FINGERPRINTS_AT_MOST = 10_000_000


class Increment:
    """Picks the new rows of one incremental source in one load, and moves its cursor."""

    def __init__(
        self,
        executor: Executor,
        source: Source,
        cursor: Cursor,
        counts_rows: bool,
        backfill: Range | None = None,
        forgets_missing: bool = False,
    ) -> None:
        """`counts_rows` is for loads in which a row that is read twice would be there twice.

        Such a row stays known while it is missing, as from a replica that lags, unless the load `forgets_missing`.
        """
        if backfill and source.keeps_cursor:
            message = f"{shown(source.id)} goes by its own cursor, so it has no range to read again"
            raise Mistake("bad-backfill", message, f"leave --from and --to out, or {REFRESH}", argument="write_mode")
        if backfill and cursor.type:
            zone = local_times.zone_of(source.timezone, cursor.type, cursor.watermark)
            backfill = local_times.backfill_in(zone, backfill)
        self.executor = executor
        self.session = executor.session
        self.source = source
        self.cursor = cursor
        self.counts_rows = counts_rows
        self.backfill = backfill
        self.forgets_missing = forgets_missing
        self.range = backfill or self._from(cursor.floor)
        # Whether the rows that earlier loads have counted are left out.
        self.skips_seen = not backfill
        # Whether to look for counted rows that have changed, though their watermark has not.
        self.looks_for_changes = False
        # Whether the floor waits for rows that are committed late.
        self.is_held_for_late_rows = False
        # Whether to go on without a column by which the counted rows are known, and whether that was needed.
        self.may_lose_columns = self.has_lost_columns = False
        self._writers: OpenWriters | None = None
        self._read_from = local_times.now()
        # For files: whether to read those too that the ledger has, and how their rows are picked.
        self.reads_every_file = False
        self.files: FilePicking | None = None
        # Set by `new_rows`.
        self.next_cursor = cursor
        self.has_nulls = False
        self.changed_rows = 0
        # What a reader that keeps a cursor has reported with the rows, as in its Extract.
        self.deleted: Relation | None = None
        self.is_whole = False
        # The open transactions that hold the floor, for a message.
        self.holders = ""
        # Signs that the cursor cannot tell which rows are new.
        self.is_below_floor = False
        self.has_repeated_number = False

    @property
    def selection(self) -> Hashable:
        """Is equal for increments that pick the same rows of one source."""
        if self.files:
            return self.backfill, self.range.end, self.files.only_doubtful, self.files.selection
        if not (self.counts_rows and self.skips_seen and (self.cursor.seen or self.cursor.runs)):
            return self.range
        cursor = self.cursor
        return self.range, cursor.seen, cursor.runs, cursor.unheld, tuple((cursor.covered or {}).items())

    @staticmethod
    def _from(floor: str | None) -> Range:
        return Range(parse_position(floor) if floor else None, includes_nulls=True)

    def covered_among(self, present: list[str]) -> dict[str, str]:
        """The columns that the cursor covers, which from now on go by their present spelling."""
        if self.cursor.covered:
            covered = {names.match(name, present) or name: kind for name, kind in self.cursor.covered.items()}
            self.cursor = self.next_cursor = replace(self.cursor, covered=covered)
        return self.cursor.covered or {}

    def window(self, column: StoredColumn | None = None) -> Window | None:
        """The rows to ask a reader for. Without the watermark's description, its type is what the last load found."""
        if column is None:
            is_time = any(isinstance(bound, datetime) for bound in (self.range.start, self.range.end))
            usual = types.TIMESTAMP if is_time else types.ANY_DECIMAL
            column = StoredColumn(self.cursor.column, self.cursor.type or usual)
        return self.range.window(column) if self.range.is_on_line_of(column.type) else None

    def remember_columns(self, present: list[str]) -> None:
        """Records the columns of a source whose later batches may lack some, or be empty."""
        self.cursor = self.next_cursor = replace(self.cursor, columns=present)

    def move_to(self, token: str | None, rows: Relation) -> None:
        """Takes the cursor that a reader gave with these rows, in place of `new_rows`."""
        if token is not None and token != self.cursor.token:
            self.next_cursor = replace(self.cursor, token=token)
        elif self.counts_rows and self.executor.has_rows(rows):
            message = f"the reader of {shown(self.source.id)} gave rows but did not move its cursor"
            hint = "the next run would load them again: mend the reader, or use merge"
            raise Mistake("read-failed", message, hint, argument="object", summary=message)

    def follow(self, writers: OpenWriters | None, read_from: datetime) -> None:
        """Is told the transactions that were open during the read, and a time before it began."""
        self._writers, self._read_from = writers, read_from

    def _refuse_other_line(self, name: str, type_name: str) -> None:
        if self.backfill and not self.backfill.is_on_line_of(type_name):
            wanted = "numbers" if types.is_number(type_name) else "times, such as 2026-01-31 or 2026-01-31T06:00Z"
            message = f"--from and --to do not fit the watermark {shown(name)}"
            raise Mistake("bad-value", message, f"give them as {wanted}", argument="watermark_column")
        if not self._from(self.cursor.unheld).is_on_line_of(type_name):
            message = f"the watermark {shown(name)} was of type {self.cursor.type}, and is now of type {type_name}"
            raise Mistake("source-changed", message, REFRESH, argument="watermark_column")

    def _refuse_other_clock(self, watermark: Column, value: str | None) -> None:
        """Stops a backfill whose offsets were read before it was known whether the watermark is a local time."""
        if not self.backfill or watermark.type == types.EMPTY or (watermark.type == types.TEXT and value is None):
            return
        right = local_times.backfill_in(local_times.zone_of(self.source.timezone, watermark.type, value), self.backfill)
        if right.zone != self.backfill.zone:
            message = f"the watermark {shown(watermark.name)} is a time in {right.zone}, and no load has found that yet"
            bounds = (("--from", right.start), ("--to", right.end))
            flags = " ".join(f"{flag} {bound.isoformat()}" for flag, bound in bounds if isinstance(bound, datetime))
            raise Mistake("bad-backfill", message, f"write {flags}", argument="watermark_column")

    def new_rows(self, read: Relation, watermark: Column, wanted: list[str]) -> Relation:
        """Gives the rows that the target lacks, and sets `next_cursor`.

        `read` can be queried more than once, and has the `wanted` columns and those that the cursor covers.
        """
        executor = self.executor
        position = executor.position(watermark)
        null_count, odd, highest, value, count = executor.tally(read, watermark, self.source.timezone)
        self.has_nulls = bool(null_count)
        if odd is not None:
            raise not_a_watermark(watermark.name, f"holds the text {shown(odd)}")
        self._refuse_other_line(watermark.name, watermark.type)
        self._refuse_other_clock(watermark, value)
        is_exact = executor.is_remote or self.range == self._from(None)
        rows = read if is_exact else read.where(self.range.holds(position, executor.dialect))
        is_sequence = False
        if not self.backfill:
            self.is_below_floor = self._is_below_floor(rows, watermark, highest)
            holds = self._holds(watermark, highest, value)
            is_sequence = self._is_long_sequence(rows, watermark, holds)
            self.next_cursor, self.holders = holds.on(self.next_cursor), holds.holders()
        if self.is_held_for_late_rows and not self.counts_rows:
            start = None if self.range.start is None else str(self.range.start)
            count = count if is_exact else executor.count(rows, count)
            self.next_cursor = replace(self.next_cursor, read_from=start, rows_read=int(count))
        if not self.counts_rows:
            self.next_cursor = replace(self.next_cursor, covered=None, seen="", runs=None)
            return rows
        columns = {column.name: column for column in read.columns}
        unknown, counted = self._outside_runs(rows, position, is_sequence)
        if self.skips_seen:
            rows = unknown
        vanished = [name for name in self.cursor.covered or () if name not in columns]
        if vanished and self.cursor.seen and self.may_lose_columns:
            self.cursor, self.has_lost_columns = replace(self.cursor, seen=""), True
        if not self.cursor.seen:
            self._count(counted, position, "", columns, wanted)
            return rows
        if vanished:
            message = f"{self.source.object} no longer has the column {shown(vanished[0])}"
            message += ", by which its last rows are known"
            hint = "give the target 'on_missing_column: keep' (null from now on) or 'on_missing_column: drop'"
            hint += f", declare it under columns if it is an optional key, or {REFRESH}"
            raise Mistake("vanished-column", message, hint, argument="object")
        # Its positions stay text, since a number may have gained digits since.
        texts = table_of(self.session, list(SEEN_COLUMNS), entries_of(self.cursor.seen))
        seen = f"(SELECT print, CAST(n AS BIGINT) AS n, place FROM {texts})"
        if self.looks_for_changes:
            rows = self._without_old_edits(rows, position, seen, columns)
        self._count(counted, position, seen, columns, wanted)
        return executor.unseen(rows, self.cursor.covered or {}, seen) if self.skips_seen else rows

    def _is_below_floor(self, rows: Relation, watermark: Column, highest: str | None) -> bool:
        """Whether the source has no row from the floor on, though the last load has left one there."""
        floor = self.range.start
        if floor is None or not self.is_held_for_late_rows or (highest and parse_position(highest) >= floor):  # type: ignore[operator]
            return False
        # There may be some in the future.
        return not self.executor.has_rows(rows.where(sql("{} IS NOT NULL", watermark.value)))

    def _holds(self, watermark: Column, highest: str | None, value: str | None) -> Holds:
        """Notes the greatest watermark, and works out how far the floor may follow it."""
        minutes = self.source.lookback_minutes
        if minutes is None:
            minutes = 0 if watermark.type == types.DATE else DEFAULT_LOOKBACK_MINUTES
        lookback, unheld = timedelta(minutes=minutes), self.cursor.unheld
        if highest is not None and value is not None:
            self.next_cursor = replace(self.cursor, type=watermark.type, watermark=value)
            peak = parse_position(highest)
            if isinstance(peak, datetime):
                zone = local_times.zone_of(self.source.timezone, watermark.type, value)
                peak = local_times.earliest_since(peak, lookback, zone)
            unheld = str(peak)
        holds = Holds(self.cursor, unheld)
        if self.is_held_for_late_rows and types.is_number(watermark.type):
            holds.for_lookback(lookback, self._read_from)
        if self.is_held_for_late_rows and self._writers:
            holds.for_writers(self._writers, StoredColumn(watermark.name, watermark.type), lookback)
        return holds

    def _is_long_sequence(self, rows: Relation, watermark: Column, holds: Holds) -> bool:
        """Whether the floor is held below many whole numbers that have one row each.

        If none is missing among them, no late row can come, and the floor is let go instead.
        """
        if types.kind_of(watermark.type) != "integer" or holds.unheld is None:
            return False
        start, end = Decimal(holds.floor or 1), Decimal(holds.unheld)
        if end - start <= sequences.FINGERPRINTED_AT_MOST:
            return False
        position = self.executor.position(watermark)
        held = rows.where(self._from(holds.floor).holds(position, self.executor.dialect))
        count, different, least = sequences.spread_of(self.executor, held, position)
        if count != different or least is None:
            return False
        if least <= start and count == end - least + 1:
            holds.raise_to(holds.unheld)
            return False
        return count > sequences.FINGERPRINTED_AT_MOST

    def _outside_runs(self, rows: Relation, position: Sql, adds_runs: bool) -> tuple[Relation, Relation]:
        """Gives the rows that the cursor's runs do not know, and those of them that the next cursor's will not."""
        if not (self.cursor.runs or adds_runs):
            return rows, rows
        runs = sequences.Runs(self.executor, self.cursor.runs or "", position)
        if self.cursor.runs:
            rows, self.has_repeated_number = runs.others(rows)
        counted, added = rows, None
        if adds_runs:
            # The greatest number keeps its fingerprint, as a row may tie with it.
            is_last = self._from(self.next_cursor.unheld).holds(position, self.executor.dialect)
            counted, added = rows.where(is_last), rows.where(sql("NOT {}", is_last))
        self.next_cursor = replace(self.next_cursor, runs=runs.text(self.next_cursor.floor, added) or None)
        return rows, counted

    def _counts(self, rows: Relation, position: Sql, columns: dict[str, Column], covered: dict[str, str]) -> str:
        """The engine's query for each fingerprint among the rows, with its number of rows and their position."""
        executor = self.executor
        outputs = [
            sql("{} AS print", executor.fingerprint(columns, covered)),
            sql("{} AS place", executor.to_text(position)),
        ]
        read = executor.query(rows._replace(order=()), outputs)
        return executor.fetched(
            f"SELECT print, count(*) AS n, min(place) AS place FROM ({read}) AS _tg_t GROUP BY print", SEEN_COLUMNS
        )

    def _without_old_edits(self, rows: Relation, position: Sql, seen: str, columns: dict[str, Column]) -> Relation:
        """Sets `changed_rows`. A changed row that is only read again because the floor is held is left out instead.

        It must be the only one with its watermark, so that no late row can be taken for it.
        """
        edited = []
        for place, changed, present in self._changes(rows, position, seen, columns):
            if present == 1 and place and self.cursor.unheld_floor and self._is_held(place):
                edited.append(spelt(parse_position(place), self.executor.dialect))
            else:
                self.changed_rows += int(changed)
        if not (edited and self.skips_seen):
            return rows
        return rows.where(sql("coalesce({} NOT IN ({}), true)", position, joined(edited)))

    def _is_held(self, place: str) -> bool:
        with contextlib.suppress(ValueError):
            return parse_position(place) < parse_position(self.cursor.unheld or "")  # type: ignore[operator]
        return False

    def _changes(self, rows: Relation, position: Sql, seen: str, columns: dict[str, Column]) -> list[tuple[Any, ...]]:
        """The positions at which counted rows are missing and unknown ones have come: how many, among how many."""
        at = self._place_on_line(self.range.start, self._from(self.cursor.unheld).start)
        [(last,)] = self.session.rows(f"SELECT arg_max(place, {at.text}) FROM {seen}")
        with contextlib.suppress(ValueError):
            # Later rows cannot be counted ones, and they may be many.
            bound = spelt(parse_position(last or ""), self.executor.dialect)
            rows = rows.where(sql("coalesce({} <= {}, true)", position, bound))
        now = self._counts(rows, position, columns, self.cursor.covered or {})
        both = f"SELECT print, n, place FROM ({now}) UNION ALL SELECT print, -n, place FROM {seen}"
        gains = f"SELECT sum(n) AS n, sum(greatest(n, 0)) AS present, min({at.text}) AS place FROM ({both})"
        changed = "least(sum(greatest(n, 0)), sum(greatest(-n, 0))) AS changed"
        return self.session.rows(
            f"SELECT CAST(place AS VARCHAR), {changed}, sum(present) FROM ({gains} GROUP BY print)"
            " GROUP BY place HAVING changed > 0"
        )

    def _place_on_line(self, *bounds: Position | None) -> Sql:
        """A fingerprint's position, in a type that compares with these bounds."""
        if all(cursor.type and types.kind_of(cursor.type) == "integer" for cursor in (self.cursor, self.next_cursor)):
            # A float would take large neighbours for one.
            return Sql("TRY_CAST(place AS HUGEINT)")
        is_time = any(isinstance(bound, datetime) for bound in bounds)
        return sql("TRY_CAST(place AS {})", Sql(types.TIMESTAMP if is_time else types.FLOAT))

    def with_rows_seen(self, rows: Relation, position: Sql) -> Cursor:
        """The cursor of a target that has just these rows from the floor on, besides those with no watermark."""
        cursor = self.cursor
        if cursor.runs:
            rows, _ = sequences.Runs(self.executor, cursor.runs, position).others(rows)
        counts = self._counts(rows, position, {c.name: c for c in rows.columns}, self.covered_among(rows.names))
        entries = self.session.rows(f"SELECT concat(print, ',', n, ',', place) FROM ({counts})")
        unmarked = (",".join(entry) for entry in entries_of(cursor.seen) if not entry[2])
        return replace(cursor, seen=";".join(sorted([*unmarked, *(entry for (entry,) in entries)])))

    def _count(self, rows: Relation, position: Sql, seen: str, columns: dict[str, Column], wanted: list[str]) -> None:
        """Record the rows that the next load will read again."""
        old = self.cursor.covered if self.cursor.seen else None
        covered = old if old and self.backfill else {name: columns[name].type for name in wanted}
        again = self._from(self.next_cursor.floor)
        counts = self._counts(rows.where(again.holds(position, self.executor.dialect)), position, columns, covered)
        if old and old.keys() == covered.keys():
            at = self._place_on_line(again.start, self.range.start, self.range.end)
            is_forgotten = self.range.holds(at, Executor.dialect).text if self.forgets_missing else "false"
            counts += f" UNION ALL FROM {seen} WHERE {again.holds(at, Executor.dialect).text} AND NOT {is_forgotten}"
            if any(kind != covered[name] and types.TEXT in (kind, covered[name]) for name, kind in old.items()):
                # A row that is still there is known by its new fingerprint from now on, and would else seem to be gone.
                counts += f" AND print NOT IN (SELECT print FROM ({self._counts(rows, position, columns, old)}))"
        entries = f"SELECT concat(print, ',', max(n), ',', min(place)) AS entry FROM ({counts}) GROUP BY print"
        if self.next_cursor.unheld_floor:
            entries = f"FROM {copied(self.session, entries)}"
            self._refuse_too_many(self.session.rows(f"SELECT count(*) {entries}")[0][0])
        # Joined here, since the engine cannot spill a list.
        text = ";".join(entry for (entry,) in self.session.rows(f"{entries} ORDER BY entry"))
        self.next_cursor = replace(self.next_cursor, covered=covered, seen=text)

    def _refuse_too_many(self, fingerprints: int) -> None:
        if fingerprints <= HELD_FINGERPRINTS_AT_MOST:
            return
        message = f"late rows may yet come among {fingerprints:,} rows of {shown(self.source.id)}"
        message += ", which are too many to remember one by one"
        hint = "use merge, which remembers none, or "
        if any("writers" in hold for hold in self.next_cursor.holds or ()):
            hint += f"run it again when the open transactions ({self.holders or 'on the source'}) have ended"
        else:
            hint += "give the source 'lookback_minutes: 0' if its rows are committed in order"
        raise Mistake("floor-held", message, hint, argument="watermark_column", summary=message)
