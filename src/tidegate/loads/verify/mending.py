"""Picks the rows that a repair writes and removes, as far as the target's mode and `deletes` allow."""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.connectors.connector import Rows
from tidegate.connectors.local_tables import copied
from tidegate.document.wording import counted
from tidegate.loads.batch import Batch, with_own_version, with_rows
from tidegate.loads.guards.carrying import version_of
from tidegate.loads.verify.columns import MISFITS, ComparedColumn
from tidegate.loads.verify.comparison import TargetComparison
from tidegate.loads.verify.differences import LACKING, SURPLUS, cells_of, same
from tidegate.plan import types
from tidegate.plan.results import OldRows
from tidegate.plan.sql import Sql, quoted, sql

_DIFFERS = "verdict IN ('missing', 'extra', 'different')"
# More columns would tell few more rows apart, and some databases index the groups by them.
_GROUP_COLUMNS = 8
# Beyond this, replacing most of a table row by row takes much longer than writing it anew.
_MANY_ROWS = 10_000


class Mending(NamedTuple):
    """What one repair writes."""

    batch: Batch
    # How many of the differences that mends, and why the others stay.
    mended: int
    notes: tuple[str, ...] = ()
    deleted: Rows | None = None
    replaced_groups: Rows | None = None
    # Whether all rows are written anew, because the wrong ones are most of them or cannot be singled out.
    clears: bool = False
    # For a mode with no key: how many rows go for good, and how many the target has afterwards.
    removes: int = 0
    size: int | None = None
    # Whether it writes the rows within the lookback that no run has loaded.
    loads_reread_rows: bool = False
    # How many stray rows stay, without being accepted as written.
    strays: int = 0


class Mender:
    """Turns a comparison's verdicts into the rows of a change."""

    def __init__(self, comparison: TargetComparison, old_rows: OldRows | None) -> None:
        self.comparison = comparison
        self.mode = comparison.target.mode
        self.old_rows = old_rows
        self.found = comparison.found
        self.session = comparison.scope.session

    def mending(self) -> Mending:
        """Stray rows stay, unless --old-rows replace removes them from an append. `keep` accepts them."""
        strays, found = self.comparison.strays, self.found
        if strays.are_known and self.old_rows == "replace" and not self.mode.needs_key:
            verdict = "CASE verdict WHEN 'dropped' THEN 'extra' ELSE verdict END"
            found.table = copied(self.session, f"SELECT * REPLACE ({verdict} AS verdict) FROM {found.table}")
            return self._by_groups()
        mending = self._by_key() if self.mode.needs_key else self._by_groups()
        if not strays.rows:
            return mending
        if self.old_rows == "keep":
            return mending._replace(mended=mending.mended + strays.rows)
        return mending._replace(notes=(*mending.notes, *strays.notes), strays=strays.rows)

    def _by_key(self) -> Mending:
        key, table = self.found.matching.key, self.found.table
        if not key:
            return Mending(self.found.batch, 0, ("its key is not the same when it is computed again",))
        cells, is_repeat = cells_of(key), "(verdict = 'extra' AND is_given)"
        # Writing a key anew would take its history with it.
        is_mendable = f"NOT {is_repeat}" if self.mode.keeps_history else "true"
        written = f"(FROM {table} WHERE verdict IN ('missing', 'different') OR ({is_repeat} AND {is_mendable}))"
        positions = f"SELECT position FROM ({{}}) AS e SEMI JOIN {written} AS d ON {same(cells, 'e', 'd')}"
        if self.found.matching.has_ties:
            # A row that overlapping exports repeat is written once, whatever their names.
            alike = ", ".join([*self.found.cells, "version"])
            positions += f" QUALIFY row_number() OVER (PARTITION BY {alike} ORDER BY position DESC) = 1"
        batch = self._chosen(positions)
        left = self.found.count(f"NOT ({is_mendable})")
        return Mending(
            batch,
            self.found.count(_DIFFERS) - left,
            (f"{counted(left, 'repeated key')} must be ended by hand, as history is never deleted",) if left else (),
            deleted=self._stored(key, f"{table} WHERE verdict = 'extra' AND NOT is_given"),
            replaced_groups=self._stored(key, f"{table} WHERE {is_repeat} AND {is_mendable}"),
        )

    def _by_groups(self) -> Mending:
        """Removes each group of rows that has a wrong one, and puts the group's right rows back."""
        comes, goes, notes = self._allowed()
        found, table, columns = self.found, self.found.table, self._group_columns()
        is_lost = f"{goes} AND {MISFITS} <> ''" if columns else goes
        removes = max(found.count(goes) - found.count(comes), 0)
        is_mostly_wrong = found.count(goes) > max(_MANY_ROWS, found.actual_count() // 2)
        if self.mode.replaces_rows and (is_mostly_wrong or found.count(is_lost)):
            return Mending(found.batch, found.count(_DIFFERS), clears=True, removes=removes)
        cells = cells_of(columns)
        groups = copied(self.session, f"SELECT DISTINCT {', '.join(cells) or 1} FROM {table} WHERE {goes}")
        in_group = f"EXISTS (FROM {groups} AS g WHERE {same(cells, 'g', 'e') or 'true'})"
        if self.session.rows(f"FROM {table} AS e WHERE {is_lost} OR ({SURPLUS} AND NOT {goes} AND {in_group}) LIMIT 1"):
            return Mending(found.batch, 0, ("its wrong rows cannot be told from rows that it keeps",))
        mended = found.count(f"{_DIFFERS} AND ({comes} OR {goes})")
        # The state knows the rows within the lookback one by one, and can only be told of all of them.
        is_append = self.mode.doubles_rows and bool(self.comparison.cursors)
        loads_reread = is_append and bool(self.old_rows or found.count(f"{comes} AND is_reread"))
        if loads_reread:
            comes = f"({comes} OR (verdict = 'pending' AND is_reread))"
        listed = ", ".join(found.cells)
        counts = f"count(*) AS lacking, count(*) FILTER ({comes}) AS coming"
        needs = f"(SELECT {listed}, {counts} FROM {table} WHERE {LACKING} GROUP BY ALL)"
        touched = (
            f"SELECT e.*, {in_group} AS is_replaced, coalesce(lacking, 0) AS lacking, coalesce(coming, 0) AS coming"
            f" FROM ({{}}) AS e LEFT JOIN {needs} AS d ON {same(found.cells, 'e', 'd')}"
        )
        wanted = "coming + CASE WHEN is_replaced THEN count(*) OVER alike - lacking ELSE 0 END"
        batch = self._chosen(
            f"SELECT position FROM ({touched}) WHERE is_replaced OR coming > 0"
            f" WINDOW alike AS (PARTITION BY {listed}) QUALIFY row_number() OVER alike <= {wanted}"
        )
        return Mending(
            batch,
            mended,
            notes,
            replaced_groups=self._stored(columns, groups),
            removes=removes,
            size=found.actual_count() - found.count(goes) + found.count(comes),
            loads_reread_rows=loads_reread,
        )

    def _allowed(self) -> tuple[str, str, tuple[str, ...]]:
        """Tests for the lacking rows that go in and for the surplus ones that go, and why other differences stay.

        An append removes no row by itself. Nor does it add one that may be another form of a row that it has.
        """
        found, matching = self.found, self.found.matching
        is_appended_again = not (self.mode.replaces_rows or self.comparison.full.sources)
        # With nothing to know a row by, any row that the input no longer gives may be a missing one's old form.
        is_doubtful = not (matching.identity or is_appended_again) and bool(found.count("verdict = 'dropped'"))
        coming, going = ["missing", "different"], ["extra", "partner"]
        if self.old_rows == "replace" and is_doubtful:
            going.append("dropped")
        if not (self.mode.replaces_rows or self.old_rows == "replace"):
            is_known_by_key = bool(matching.watermark and found.columns.named(self.comparison.target.primary_key))
            going = ["partner"] if is_known_by_key and not self.old_rows else []
            if not (self.old_rows or is_known_by_key):
                coming = [] if is_doubtful else ["missing"]
        comes, goes = (f"list_contains({verdicts}::VARCHAR[], verdict)" for verdicts in (coming, going))
        # Copies of a row cannot be told apart, so they go together.
        is_copy = f"bool_or({goes}) OVER (PARTITION BY {', '.join(found.cells)})"
        found.table = copied(self.session, f"SELECT *, {is_copy} AS goes FROM {found.table}")
        goes, notes = "goes", []
        if left := found.count(f"{_DIFFERS} AND {LACKING} AND NOT {comes}"):
            notes.append(
                f"{counted(left, 'row')} may be in the target with other values: add them beside the old rows with"
                " --old-rows keep, or put them in their place with --old-rows replace"
            )
        if left := found.count(f"verdict = 'extra' AND NOT {goes}"):
            notes.append(f"an append removes no rows: remove {counted(left, 'extra row')} with --old-rows replace")
        return comes, goes, tuple(notes)

    def _group_columns(self) -> list[ComparedColumn]:
        """The columns by which the rows that go are picked. The target must compare them as the engine does."""
        identity = list(self.found.matching.identity)
        ordered = identity
        if not (self.mode.replaces_rows and identity):
            ordered = [*identity, *(column for column in self.found.columns.strict if column not in identity)]
        held = {column.name for column in self.comparison.stored or ()}
        return [column for column in ordered if column.stored.name in held and _is_plain(column)][:_GROUP_COLUMNS]

    def _stored(self, columns: Sequence[ComparedColumn], source: str) -> Rows | None:
        """The different values of these columns in what follows FROM, under their stored names, if it has any."""
        if not self.session.rows(f"FROM {source} LIMIT 1"):
            return None
        outputs = ", ".join(f"{column.cell} AS {quoted(column.stored.name)}" for column in columns)
        table = copied(self.session, f"SELECT DISTINCT {outputs} FROM {source} ORDER BY ALL")
        return Rows(f"FROM {table}", tuple(column.stored for column in columns))

    def _chosen(self, template: str) -> Batch:
        """Narrows the batch to the positions that a query gives. Its `{}` has cells, `version` and `position`."""
        batch, session = self.found.batch, self.session
        kept = session.keep(with_own_version(batch))
        _, position = kept.numbered()
        version = version_of(kept)
        more = [sql("{} AS version", version.value if version else Sql("0")), sql("{} AS position", position)]
        cells = session.query(kept, [*self.found.columns.outputs(kept), *more])
        positions = copied(session, template.replace("{}", cells))
        chosen = session.keep(kept.where(sql("{} IN (FROM {})", position, Sql(positions)))._replace(order=(position,)))
        return with_rows(batch, chosen)


def _is_plain(column: ComparedColumn) -> bool:
    kinds = ("integer", "decimal", "boolean", "date", "timestamp", "text")
    is_own_type = column.type == types.TEXT and (column.stored.type != types.TEXT or column.stored.is_enum)
    return (types.kind_of(column.type) in kinds or column.type == "UUID") and not is_own_type
