"""Binds a spec again and again, as an editor does, and skips what has not changed."""

import operator
from collections.abc import Collection, Hashable, Mapping
from typing import ClassVar

from tidegate.document.diagnostic import Diagnostic
from tidegate.loads.validation import SpecValidator
from tidegate.plan.loads import Node, Source, Target, TargetCheck, Transform, inputs_of
from tidegate.plan.relation import Relation

_MOST_KEPT = 20_000
_settings_of = operator.attrgetter(*(name for name in TargetCheck._fields if name not in ("code", "site")))


class RememberingValidator(SpecValidator):
    """Remembers the nodes and checks that bound with no finding, by their content and their inputs' columns.

    It must not connect: what a database says can change between two passes.
    """

    # Of earlier passes in this process: the columns that each gave. A check gives none.
    _last: ClassVar[dict[Hashable, Relation | None]] = {}

    def check(
        self, targets: Collection[Target] | None = None, awaited: Mapping[str, Collection[str]] | None = None
    ) -> list[Diagnostic]:
        self._clean: dict[Hashable, Relation | None] = {}
        self._input_keys: dict[str, tuple[Relation, Hashable]] = {}
        found = super().check(targets, awaited)
        # What follows from a mistake goes unchecked, and is likely to be back with the next keystroke.
        is_full = len(self._last) > _MOST_KEPT
        RememberingValidator._last = self._clean if is_full else self._last | self._clean
        return found

    def _is_bound(self, item: Node | TargetCheck, loaded: Collection[str]) -> bool:
        if (key := self._key(item)) is None:
            return super()._is_bound(item, loaded)
        if key in self._last:
            rows = self._clean[key] = self._last[key]
            if rows is not None:
                self.relations[item.id] = rows
            return True
        reported = len(self.diagnostics)
        is_bound = super()._is_bound(item, loaded)
        if is_bound and len(self.diagnostics) == reported:
            self._clean[key] = None if isinstance(item, TargetCheck) else self.relations.get(item.id)
        return is_bound

    def _key(self, item: Node | TargetCheck) -> Hashable | None:
        """All that an item's binding depends on. None if that reaches beyond its direct inputs."""
        if isinstance(item, Source) or item.site.unresolved:
            return None
        own: Hashable
        if isinstance(item, Transform):
            read, own = item.inputs, (item.id, item.type, _sql_of(item))
        elif isinstance(item, Target):
            if item.mode.follows_groups or item.removes_keys:
                return None
            read, own = inputs_of(item), (self._written(item), *item.column_descriptions, *item.site.keys)
        else:
            target = self.loads.nodes.get(item.target)
            if item.type == "freshness" or not isinstance(target, Target):
                return None
            read, own = (item.target, *item.inputs), (_settings_of(item), _sql_of(item), self._written(target))
        if not all(name in self.relations for name in read):
            return None
        return own, tuple(map(self._input_key, read))

    def _input_key(self, name: str) -> Hashable:
        """An input's id and columns, which all its readers and checks ask for."""
        rows = self.relations[name]
        if name not in self._input_keys or self._input_keys[name][0] is not rows:
            self._input_keys[name] = rows, (name, _columns_of(rows))
        return self._input_keys[name][1]

    def _written(self, target: Target) -> Hashable:
        connection = self.loads.connections.get(target.connection)
        how = (target.write_mode, target.deletes, target.delete_when, target.primary_key, target.indexes)
        return target.id, connection and connection.type, how


def _sql_of(item: Transform | TargetCheck) -> Hashable:
    return item.code and (item.code.text, item.code.original, item.code.dialect, item.code.refusal)


def _columns_of(rows: Relation) -> Hashable:
    return tuple((c.name, c.type, c.doubt, c.is_guessed_text, c.is_guessed_number, c.places) for c in rows.columns)
