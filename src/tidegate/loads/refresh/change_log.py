"""The log in a target's state that says which groups its latest loads have changed."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tidegate.loads.refresh.groups import MOST_GROUPS, Groups, InDoubt

# A log keeps the latest versions within both limits. A refresh that is further behind recomputes everything.
_MOST_VERSIONS = 500
_MOST_LOGGED_GROUPS = 2 * MOST_GROUPS
EDITED = "was changed by something other than its load"


class Version(NamedTuple):
    """The target's rows after one load that changed some."""

    # It is random, so that a table which was rebuilt or restored never repeats one.
    id: str
    # By `Grouping.key`: the groups that the load changed as JSON, or why they are not known.
    groups: dict[str, str]
    doubts: dict[str, str]
    size: int
    # Whether the target has no rows, so that the next load can tell if somebody has emptied it.
    is_empty: bool
    # In the latest version: the table's stamp after the last load. With another, somebody else has written to it.
    stamp: str | None = None


class ChangeLog:
    """A target's versions, oldest first. A load that does not keep the log drops it, so it never has a gap."""

    def __init__(self, stored: list[dict[str, Any]] | None) -> None:
        self.versions = [Version(**item) for item in stored or ()]

    @property
    def latest(self) -> Version | None:
        return self.versions[-1] if self.versions else None

    def stored(self) -> list[dict[str, Any]]:
        entries = (version._asdict().items() for version in self.versions)
        return [{key: value for key, value in items if value is not None} for items in entries]

    def is_whole(self, stamp: str | None) -> bool:
        """Whether it has every change of a table that now has this stamp."""
        return bool(self.latest and stamp and self.latest.stamp == stamp)

    def set_stamp(self, stamp: str | None) -> None:
        *earlier, latest = self.versions
        self.versions = [*(version._replace(stamp=None) for version in earlier), latest._replace(stamp=stamp)]

    def add(self, changed: Mapping[str, Groups | InDoubt], is_empty: bool) -> None:
        """Adds a version, with what it changed in each grouping."""
        known = {key: item for key, item in changed.items() if isinstance(item, Groups)}
        groups = {key: json.dumps([item.kinds, sorted(item.rows, key=repr)]) for key, item in known.items()}
        doubts = {key: str(item) for key, item in changed.items() if key not in known}
        size = max((len(item.rows) for item in known.values()), default=0)
        self.versions.append(Version(os.urandom(8).hex(), groups, doubts, size, is_empty))
        del self.versions[:-_MOST_VERSIONS]
        while sum(version.size for version in self.versions[1:]) > _MOST_LOGGED_GROUPS:
            del self.versions[0]
        # Nobody can ask what led to the oldest version.
        self.versions[0] = self.versions[0]._replace(groups={}, doubts={}, size=0)

    def doubt_about(self, stamp: str | None) -> InDoubt:
        """Why it is not whole."""
        return InDoubt(EDITED if stamp and self.latest and self.latest.stamp else "has no record of its changes")

    def since(self, seen: str | None, key: str) -> Groups:
        """The groups that have changed after an earlier version than the latest. Raises InDoubt."""
        ids = [version.id for version in self.versions]
        if seen not in ids:
            raise InDoubt("has no record of its changes since the last refresh")
        parts = []
        for version in self.versions[ids.index(seen) + 1 :]:
            if key not in version.groups:
                raise InDoubt(version.doubts.get(key, "has no record of its changes for this refresh"))
            kinds, rows = json.loads(version.groups[key])
            parts.append(Groups(tuple(kinds), frozenset(map(tuple, rows))))
        return Groups.united(parts)
