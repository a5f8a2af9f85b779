"""Tells the keys that an input lacks because their rows are rejects from those that its source has dropped."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tidegate.connectors.local_tables import relation_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.formats.source import Reject
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.entries import table_of
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.preparing import Preparation
from tidegate.loads.quarantine.side_rows import held_fingerprints, not_yet_held, rows_of_rejects, stamped_rejects
from tidegate.loads.scope import column_named
from tidegate.loads.tracing import origins_in
from tidegate.plan import names
from tidegate.plan.relation import Relation
from tidegate.plan.set_aside import REJECTS

_SEPARATORS = re.compile(r'[,;\t|"{}]')
Key = tuple[str, ...]


class RejectedKeys:
    """The keys of one load's rejects, as far as they can be read."""

    def __init__(self, load: Preparation, batch: Batch, keys: KeySets) -> None:
        self.load = load
        self.scope = load.scope
        self.keys = keys
        self._traced = origins_in(self.scope, load.target, batch.relations, [column.name for column in keys.columns])

    def dropped_among(self, missing: str) -> str:
        """A query for those of the missing keys that are no reject's. Raises a Mistake where that is not known."""
        keys, scope = self.keys, self.scope
        if not keys.has_any(missing):
            return missing
        texts = ", ".join(f"CAST({name} AS VARCHAR)" for name in keys.names)
        absent = set(scope.session.rows(f"SELECT {texts} FROM ({missing})"))
        by_first: dict[str, list[Key]] = defaultdict(list)
        for key in absent:
            by_first[key[0]].append(key)
        spared, unknown = set[Key](), []
        for source, reject in scope.rejects_behind(self.load.target):
            if own := self._key_in(source, scope.shared.misfit_cells.get((source, reject), {})):
                spared.add(own)
            elif len(named := list(_named_in(reject.text, by_first))) == 1 and self._columns_in(source):
                spared.update(named)
            else:
                unknown.append((source, reject, bool(named) or not self._columns_in(source)))
        dropped = keys.minus(missing, keys.of(self._as_rows(sorted(spared)))) if spared else missing
        if unknown and not (scope.plan and scope.plan.options.allow_deletes) and keys.has_any(dropped):
            self._refuse_doubt(dropped, unknown)
        return dropped

    def _columns_in(self, source: str) -> list[str]:
        """The source's columns of which the key's are copies. There are none unless all are."""
        copies = [item for column in self.keys.columns if (item := self._traced.get(column.name)) and item.is_copy]
        found = [[name for node, name in item.origins if node == source] for item in copies]
        return [own[0] for own in found] if [len(own) for own in found] == [1] * len(self.keys.columns) else []

    def _key_in(self, source: str, cells: Mapping[str, str | None]) -> Key | None:
        values = [cells.get(names.match(name, cells) or "") for name in self._columns_in(source)]
        return tuple(filter(None, values)) if values and all(values) else None

    def _as_rows(self, found: Sequence[Key]) -> Relation:
        session, columns = self.scope.session, self.keys.columns
        cells = [f"c{index}" for index in range(len(columns))]
        # As hex digits, any text stays as it is.
        table = table_of(session, cells, ([f"x{value.encode().hex()}" for value in key] for key in found))
        values = (f"TRY_CAST(decode(unhex({cell}[2:])) AS {c.type})" for cell, c in zip(cells, columns, strict=True))
        return relation_of(session, f"SELECT {', '.join(values)} FROM {table}", [column.name for column in columns])

    def _refuse_doubt(self, dropped: str, unknown: Sequence[tuple[str, Reject, bool]]) -> None:
        """Each reject comes with whether it may have been some key's all along. If not, only a new one is in doubt."""
        scope, target = self.scope, self.load.target
        places = [(reject.file, reject.line) for _, reject, is_suspect in unknown if is_suspect]
        if not places:
            rows = rows_of_rejects(scope, (item[:2] for item in unknown))
            rows = stamped_rejects(rows, scope.shared.started.replace(tzinfo=None))
            new = not_yet_held(scope, rows, held_fingerprints(scope, target, REJECTS), counts_copies=True)
            place = [column_named(new, name, "object").value for name in ("_file", "_line")]
            places = [(file, line) for file, line in scope.session.rows(f"{scope.session.query(new, place)} LIMIT 1")]
        for file, line in places[:1]:
            [(count,)] = scope.session.rows(f"SELECT count(*) FROM ({dropped})")
            message = f"the input of {shown(target.id)} lacks {counted(count, 'key')}"
            message += f", and the reject in {file}, line {line}, whose key cannot be read, may be the row of one"
            hint = "mend that row, or let the keys go with --allow-deletes"
            raise Mistake("unreadable-key", message, hint, argument="write_mode", summary=message)


def _named_in(text: str, by_first: Mapping[str, list[Key]]) -> Iterator[Key]:
    """The keys whose values are all among the fields of a malformed row."""
    fields = {field.strip(" :\r\n") for field in _SEPARATORS.split(text)}
    return (key for field in fields for key in by_first.get(field, ()) if fields.issuperset(key))
