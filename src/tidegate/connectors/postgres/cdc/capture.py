"""One run's use of one slot. It sets the slot up, decodes it once for each snapshot, and reads each table's changes.

A read gives the rows of the keys that were changed by the transactions which its snapshot sees, and which the
cursor's snapshot did not. So the target becomes the table as that snapshot sees it.
"""

import contextlib
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import snapshots
from tidegate.connectors.postgres.cdc import slots, tables
from tidegate.connectors.postgres.cdc.decoding import Decoded, decode
from tidegate.connectors.postgres.cdc.lookups import ChangedKeys
from tidegate.connectors.postgres.cdc.positions import LogPosition, Visibility, lsn_number
from tidegate.connectors.postgres.cdc.slots import ReplicationSlot, SlotState
from tidegate.connectors.postgres.cdc.tables import CapturedTable
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.postgres.driver import beginning
from tidegate.connectors.reader import Extract, ReadRequest, with_null_texts
from tidegate.connectors.selection import narrowed
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.relation import Relation

_REBUILD = "rebuild the target with --full-refresh"


class _NotListed(Exception):
    """Why the log does not list all that has changed in a table. It reads on from "because"."""


class _CapturedMoment(NamedTuple):
    """What one snapshot sees: the tables, the publication, and the keys that have changed."""

    snapshot: str
    seen: SlotState
    # By the object's name: the table, and its file of keys.
    files: Mapping[str, tuple[CapturedTable, str]]
    decoded: Decoded

    def can_follow(self, name: str, position: LogPosition | None) -> bool:
        """Whether a target at this position can be taken to this moment, and on from there by the slot."""
        now, then = self.decoded.state, self.seen.record
        if not (name in self.files and now.is_usable and now.record and now.start and then):
            return False
        if then.id != now.record.id or str(self.files[name][0].oid) not in self.seen.members:
            return False
        if position:
            is_later = not Visibility.parse(self.snapshot).is_before(Visibility.parse(position.snapshot))
            return is_later and now.serves(position)
        # Another run may have moved the slot since. What had been recorded by then is safe.
        return lsn_number(now.start) <= max(map(lsn_number, [then.moved_to, *then.targets.values()]))


class Capture:
    """Is shared by the tasks of one run, each of which brings its own connector."""

    def __init__(self, pipeline: str, environment: str, declared: Collection[str], read: Collection[str]) -> None:
        """Of the objects that the spec has `declared` for capture on this connection, the run will `read` some."""
        self.pipeline = pipeline
        self.environment = environment
        self.declared = declared
        self.read = read
        self._lock = threading.Lock()
        self._name = ""
        self._has_set_up = False
        # By the id of an exported snapshot.
        self._moments: dict[str, _CapturedMoment] = {}

    @contextlib.contextmanager
    def _slot(self, own: Postgres) -> Iterator[ReplicationSlot]:
        """Lends the slot on a worker's connector, or on another if that one is holding a target."""
        with self._lock, contextlib.ExitStack() as stack:
            server = own
            if own.driver.is_in_transaction:
                server = stack.enter_context(contextlib.closing(own.another(own.workspace)))
            self._name = self._name or slots.slot_name(server.driver, self.pipeline, self.environment)
            yield ReplicationSlot(server.driver, self._name)

    def set_up(self, own: Postgres, name: str, token: str | None) -> None:
        """Publishes a table that is new. A target that starts afresh also gets a slot, if there is none."""
        position = _position(token)
        with self._slot(own) as slot:
            state = slot.state()
            if position and not state.serves(position):
                raise _lost(slot.name, state, position)
            table = tables.describe(own, name)
            if not (state.is_usable and state.has_own_options):
                slot.make_publication()
            if str(table.oid) not in state.members:
                slot.publish(table)
            if not self._has_set_up:
                self._has_set_up = True
                self._publish_the_rest(own, slot, name, state)
            if not state.is_usable:
                slot.make_slot()

    def _publish_the_rest(self, own: Postgres, slot: ReplicationSlot, first: str, state: SlotState) -> None:
        """Publishes the run's other tables before its snapshot begins, and drops those that have left the spec."""
        members = set(state.members)
        for name in self.read:
            # The table's own load reports what is wrong with it.
            with contextlib.suppress(Mistake):
                if (oid := str(own.oid_of(name))) not in members:
                    if name != first:
                        slot.publish(tables.describe(own, name))
                    members.add(oid)
        if len(members) > len(self.declared):
            with contextlib.suppress(Mistake):
                slot.keep_only([tables.describe(own, name).oid for name in self.declared])

    def extract(
        self, own: Postgres, lent: Postgres, request: ReadRequest, columns: Sequence[StoredColumn], token: str | None
    ) -> tuple[Extract, str]:
        """Reads a table's changes since a cursor, or all of its rows, and then says why if there was a cursor.

        `columns` are all of the table's. `lent` may read the run's snapshot, which is used if it is neither older
        than the slot nor than the cursor.
        """
        name, position = request.object, _position(token)
        with self._reading(own, lent, name, position) as (server, moment):
            if not moment.can_follow(name, position):
                raise self._cannot_follow(moment, name, position)
            table, following = moment.files[name][0], self._position_at(moment, name, columns)
            try:
                keys = position and _changed_keys(server, moment, name, columns, position, following)
                why_whole = ""
            except _NotListed as reason:
                keys, why_whole = None, str(reason)
            if not (position and keys):
                return Extract(server.extract(request, None).rows, following.token(), is_whole=True), why_whole
            rows = keys.present_rows(request.columns, table.storage.keys() - position.storage.keys())
            # A table with no key comes here only if nothing has changed, so it has no rows.
            deleted = keys.lost() if table.key else rows
            snapshots.confirm_read(server, name, table.name, request.columns)
            rows, deleted = (with_null_texts(each, request.null_values) for each in (rows, deleted))
            return Extract(rows, following.token(), deleted), ""

    def changed_rows(self, own: Postgres, name: str, columns: Sequence[StoredColumn], token: str) -> Relation | None:
        """The rows that have changed since a cursor, and the keys of those that have gone. None if any row may have."""
        position = _position(token)
        assert position
        with self._reading(own, own, name, position) as (server, moment):
            if not moment.decoded.state.serves(position):
                raise _lost(self._name, moment.decoded.state, position)
            if not moment.can_follow(name, position):
                return None
            following = self._position_at(moment, name, columns)
            if following.storage != position.storage:
                return None
            try:
                return _changed_keys(server, moment, name, columns, position, following).rows_or_keys(columns)
            except _NotListed:
                return None

    def unread_rows(self, own: Postgres, name: str, columns: Sequence[StoredColumn], token: str | None) -> str | None:
        """Selects the rows that were written since a cursor, by their transactions' ids. None if all would be read.

        It serves a preview, as even a look at the slot's changes would keep a load from them.
        """
        if not (position := _position(token)):
            return None
        with self._slot(own) as slot:
            if not (state := slot.state()).serves(position):
                raise _lost(slot.name, state, position)
        table = tables.describe(own, name)
        definition = _definition(table, columns, state.members.get(str(table.oid), ""))
        if not table.key or (definition, table.storage) != (position.definition, position.storage):
            return None
        return narrowed(name, f"age(xmin) <= age('{Visibility.parse(position.snapshot).xmin}'::xid8::xid)")

    @contextlib.contextmanager
    def _reading(
        self, own: Postgres, lent: Postgres, name: str, position: LogPosition | None
    ) -> Iterator[tuple[Postgres, _CapturedMoment]]:
        if snapshot_id := lent.driver.snapshot_id:
            with self._slot(own) as slot:
                if snapshot_id not in self._moments:
                    self._moments[snapshot_id] = _moment(lent, slot, self.read)
            if self._moments[snapshot_id].can_follow(name, position):
                yield lent, self._moments[snapshot_id]
                return
        with contextlib.closing(own.another(own.workspace)) as server, contextlib.ExitStack() as stack:
            stack.callback(server.driver.roll_back)
            server.driver.begin(*beginning("REPEATABLE READ READ ONLY"))
            [(server.driver.snapshot_id,)] = server.rows("SELECT pg_export_snapshot()")
            with self._slot(own) as slot:
                moment = _moment(server, slot, [name])
            yield server, moment

    def _position_at(self, moment: _CapturedMoment, name: str, columns: Sequence[StoredColumn]) -> LogPosition:
        table, record = moment.files[name][0], moment.seen.record
        assert record
        # The columns were described before the snapshot, and so may lack one that the definition has.
        definition = _definition(table, columns, moment.seen.members[str(table.oid)])
        return LogPosition(self._name, record.id, moment.snapshot, moment.decoded.lsn, definition, table.storage)

    def _cannot_follow(self, moment: _CapturedMoment, name: str, position: LogPosition | None) -> Mistake:
        state = moment.decoded.state
        if position and not state.serves(position):
            return _lost(self._name, state, position)
        if position and Visibility.parse(moment.snapshot).is_before(Visibility.parse(position.snapshot)):
            message = f"the target has changes of {shown(name)} that its database lacks, as after a restore"
            return Mistake("source-changed", message, _REBUILD, argument="object", summary=message)
        message = f"{shown(name)} or the slot {self._name} was altered during the run"
        return Mistake("snapshot-lost", message, "run it again", argument="object", summary=message)

    def acknowledge(self, own: Postgres, target: str, tokens: Collection[str], targets: Collection[str]) -> None:
        """Is told that a target has committed these cursors. `targets` are all those that the slot serves."""
        earliest = min(map(LogPosition.parse, tokens), key=lambda position: lsn_number(position.lsn))
        with self._slot(own) as slot:
            slot.acknowledge(target, earliest, targets)


def _position(token: str | None) -> LogPosition | None:
    try:
        return None if token is None else LogPosition.parse(token)
    except (ValueError, TypeError):
        message = "the target's cursor is not a place in PostgreSQL's log"
        raise Mistake("source-changed", message, _REBUILD, argument="object") from None


def _definition(table: CapturedTable, columns: Sequence[StoredColumn], membership: str) -> str:
    return tables.digest(table.definition, [(column.name, column.native) for column in columns], membership)


def _moment(server: Postgres, slot: ReplicationSlot, names: Collection[str]) -> _CapturedMoment:
    """Looks at the tables through the server's snapshot, and then decodes the slot up to the present."""
    files = {}
    with server.driver.transaction():
        [(snapshot,)] = server.rows("SELECT pg_current_snapshot()")
        seen = ReplicationSlot(server.driver, slot.name).state()
        for name in names:
            try:
                files[name] = (tables.describe(server, name), server.workspace.scratch_path())
            except Mistake:
                # Where others share this moment, the table's own load comes to report it.
                if len(names) == 1:
                    raise
    decoded = decode(slot, Visibility.parse(snapshot), list(files.values()), server.database)
    return _CapturedMoment(snapshot, seen, files, decoded)


def _changed_keys(
    server: Postgres,
    moment: _CapturedMoment,
    name: str,
    columns: Sequence[StoredColumn],
    position: LogPosition,
    following: LogPosition,
) -> ChangedKeys:
    """Raises _NotListed if rows may have changed that the log does not name. A new partition is no such case."""
    (table, path), by_name = moment.files[name], {column.name: column for column in columns}
    if position.definition != following.definition or not by_name.keys() >= set(table.key):
        raise _NotListed("its columns, its key or its publication have changed")
    if not position.storage.items() <= following.storage.items():
        raise _NotListed("it was truncated or rewritten, or has lost a partition")
    key = [by_name[each] for each in table.key]
    keys = ChangedKeys(server, table.name, key, path, Visibility.parse(position.snapshot))
    if keys.has_unknown:
        raise _NotListed("the log does not name a changed row's key" if key else "it has no primary key")
    return keys


def _lost(name: str, state: SlotState, position: LogPosition) -> Mistake:
    hint = _REBUILD
    if position.slot != name:
        cause = f"it was loaded through the slot {position.slot}, and this pipeline's is now {name}"
        hint += f"; then free the old slot's WAL: SELECT pg_drop_replication_slot('{position.slot}')"
    elif not state.has_slot:
        cause = f"the slot {name} does not exist in this database"
    elif not state.start:
        cause = f"the server has removed the WAL of the slot {name}, as max_slot_wal_keep_size allows"
    elif not state.record:
        cause = f"the publication {name} was dropped, or its comment was changed"
    elif state.record.id != position.slot_id:
        cause = f"the slot {name} was made anew, or is in another database"
    else:
        cause = f"the slot {name} has moved past them, as when the target is restored from a backup"
        cause += ", or another spec has this one's name and environment"
    message = f"the changes since the target's last load are lost: {cause}"
    return Mistake("slot-lost", message, hint, argument="object", summary=message)
