"""Finds the target's keys that a row of the batch no longer gives: it fails a filter, or its list has lost an item."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.connectors.connector import Change
from tidegate.connectors.local_tables import relation_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.entries import table_of
from tidegate.loads.deletes.comparison import computed
from tidegate.loads.deletes.flow import KeyFlow
from tidegate.loads.deletes.held import HeldKeys, as_texts, key_among, spelt
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.deletes.left_out import LeftOutRows
from tidegate.loads.preparing import Preparation
from tidegate.plan import names, types
from tidegate.plan.loads import CHOOSE_DELETES, Transform
from tidegate.plan.relation import Relation


class DroppedKeys:
    """Looks at the rows that one load has read, before its transforms, and at the keys that came of them."""

    def __init__(self, load: Preparation, held: HeldKeys, batch: Batch) -> None:
        self.load = load
        self.held = held
        self.batch = batch
        self.nodes = load.scope.loads.feeding(load.target)
        self._read = [node.id for node in self.nodes if not isinstance(node, Transform)]
        self.flow = KeyFlow(load.scope, load.target, {name: batch.relations[name].names for name in self._read})

    @property
    def keys(self) -> KeySets:
        return KeySets(self.load.executor, self.held.columns)

    def refuse(self) -> None:
        """Raises a Mistake if there is such a key, for a target that does not say what becomes of it."""
        left_out = LeftOutRows(self.load, self.flow, self.batch)
        sources = left_out.sources()
        if not ((self.flow.may_lose_keys or sources) and self.held.columns and (row_key := self.flow.row_key())):
            return
        part, read = KeySets(self.load.executor, key_among(self.held.columns, row_key)), []
        if self.flow.may_lose_keys:
            # A lookup is read whole, though only the new rows of the others are.
            nodes = [source.id for source in self.load.sources] or self._read
            read += self._keys_from(part, {name: self.batch.relations[name] for name in nodes})
        for source in sources:
            read += self._keys_from(part, {source.id: left_out.read(source)})
        self.load.scope.at(target := self.load.target)
        for found in self.held.matching(
            part, part.union(*read), self.keys, self.keys.of(self.batch.all_rows), "LIMIT 1"
        ):
            cause = f"a row that was read no longer gives a key that {shown(target.id)} holds"
            message = f"{cause}, such as {spelt(self.keys.columns, found)}"
            hint = CHOOSE_DELETES
            if any(self.load.scope.backend(source).holds_deliveries for source in self.load.sources):
                hint += "; as an earlier file may still give it, let the SQL pick each key's latest row before all else"
            raise Mistake("deletes-not-set", message, hint, argument="write_mode", summary=cause)

    @property
    def may_hide_keys(self) -> bool:
        """Whether a row that was read may no longer give a key, though `refuse` cannot tell which key was its own."""
        flow, executor = self.flow, self.load.executor
        if not (self._read and self.held.columns and flow.may_drop_rows) or flow.row_key():
            return False
        if self.load.sources and not any(map(executor.has_rows, self._driving_rows)):
            return False
        if flow.key or self.load.record.makes_keys:
            return True
        keys = self.keys
        if not (taken := self._keys_read(keys)):
            return True
        # Code that has never given a key but those that it read, and now gives them all, has dropped none.
        given = keys.of(self.batch.all_rows)
        is_same = not (keys.has_any(keys.minus(taken, given)) or keys.has_any(keys.minus(given, taken)))
        return not (is_same and keys.has_any(given))

    def makes_keys(self, change: Change) -> bool:
        """Whether code that cannot be traced has given a key beside those that it read."""
        keys = KeySets(self.load.executor, key_among(change.rows.columns, change.key))
        if self.flow.key or not (taken := self._keys_read(keys)):
            return False
        return keys.has_any(keys.minus(keys.of(self.batch.all_rows), taken))

    @property
    def _driving_rows(self) -> list[Relation]:
        return [self.batch.relations[name] for name in [source.id for source in self.load.sources] or self._read]

    def _keys_read(self, keys: KeySets) -> str | None:
        """A query for what was read in columns of the key's names, if there are such."""
        with_key = [rows for rows in self._driving_rows if all(names.match(c.name, rows.names) for c in keys.columns)]
        try:
            return keys.union(*map(keys.of, with_key)) if with_key else None
        except Mistake:
            # The code has changed the key's type.
            return None

    def refuse_among(self, missing: Relation) -> None:
        """Raises a Mistake at one of these keys of the target, which a full load lacks, unless the batch has it."""
        executor, target = self.load.executor, self.load.target
        keys = KeySets(executor, self.held.columns)
        self.load.scope.at(target)
        for found in executor.rows(f"{keys.minus(keys.of(missing), keys.of(self.batch.all_rows))} LIMIT 1"):
            cause = f"{shown(target.input)} no longer gives a key that {shown(target.id)} holds"
            message = f"{cause}, such as {spelt(keys.columns, found)}"
            raise Mistake("deletes-not-set", message, CHOOSE_DELETES, argument="write_mode", summary=cause)

    def _keys_from(self, part: KeySets, inputs: Mapping[str, Relation]) -> list[str]:
        """Queries for the keys that these rows of some inputs would give, if no filter held them back."""
        found = []
        for node, rows in inputs.items():
            copies = self.flow.copies(node)
            own = [copies.get(names.match(column.name, copies) or "") for column in part.columns]
            if all(own):
                found.append(part.of(rows, [name for name in own if name]))
        return found or [part.of(self._unfiltered({**self.batch.relations, **inputs}))]

    def _unfiltered(self, inputs: Mapping[str, Relation]) -> Relation:
        """The rows that the transforms would give if they let every row pass."""
        load, spares_casts = self.load, not self.load.executor.is_remote
        nodes = [self.flow.without_filters(n, spares_casts) if isinstance(n, Transform) else n for n in self.nodes]
        return computed(load.scope, load.executor, nodes, lambda node: inputs[node.id])

    def by_report(self, source: str, deleted: Relation) -> Relation | None:
        """The keys that go, given those that a source has `deleted`, if the target's key includes a copy of its own."""
        copies = {name: own for name, own in self.flow.copies(source).items() if names.match(own, deleted.names)}
        if len({names.folded(own) for own in copies.values()}) < len(deleted.names) or self.load.is_per_batch:
            return None
        if any(len(self.flow.key[name].origins) > 1 for name in copies):
            return None
        # A key that the engine could read only as text, such as a number of 40 digits, is deleted by that text.
        read = (deleted, self.batch.relations[source])
        doubted = {c.name for rows in read for c in rows.columns if c.doubt}
        columns = as_texts(self.load.dialect, self.held.columns, [name for name in copies if copies[name] in doubted])
        keys, part = KeySets(self.load.executor, columns), KeySets(self.load.executor, key_among(columns, copies))
        own = list(copies.values())
        touched = part.union(part.of(deleted, own), part.of(self.batch.relations[source], own))
        given = keys.of(self.batch.all_rows)
        if len(part.columns) == len(keys.columns):
            return keys.kept(keys.minus(touched, given))
        if not all(types.kind_of(c.type) in ("integer", "text", "date") or c.type == "UUID" for c in keys.columns):
            return None
        return self._in_engine(self.held.matching(part, touched, keys, given))

    def _in_engine(self, rows: Sequence[Sequence[Any]]) -> Relation:
        """Brings keys that their text spells exactly into the engine. As hex digits, any text stays as it is."""
        session, keys = self.load.executor.session, self.keys
        cells = [f"c{index}" for index in range(len(keys.columns))]
        table = table_of(session, cells, ([f"x{str(value).encode().hex()}" for value in row] for row in rows))
        texts = (f"decode(unhex({cell}[2:])) AS {name}" for cell, name in zip(cells, keys.names, strict=True))
        return relation_of(session, f"SELECT {', '.join(texts)} FROM {table}")
