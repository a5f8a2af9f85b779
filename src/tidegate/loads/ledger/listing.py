"""Lists a source's files and compares them with a ledger, without opening any."""

import os
import time
from typing import NamedTuple

from tidegate.connectors.storage.stamps import FileStamp
from tidegate.engine.file_names import names_within
from tidegate.engine.inputs import missing_file
from tidegate.formats.options import ReadOptions
from tidegate.loads.ledger.record import Ledger
from tidegate.loads.scope import NodeLowering
from tidegate.plan.loads import Source
from tidegate.plan.paths import fixed_start, is_glob, is_remote


class ListedFile(NamedTuple):
    path: str
    stamp: FileStamp
    # Whether `min_age_seconds` leaves it for a later run.
    is_young: bool


class FileListing(NamedTuple):
    """A source's files at one moment."""

    # The file, folder or glob that the source names.
    path: str
    # By their paths from the source's folder, in that order.
    files: dict[str, ListedFile]

    def unlike(self, ledger: Ledger) -> list[str]:
        """The files that are new, or may have changed, and are old enough to be read."""
        return [
            name
            for name, file in self.files.items()
            if not file.is_young and not (name in ledger.files and ledger.files[name].has_stamp(file.stamp))
        ]


def list_files(scope: NodeLowering, source: Source) -> FileListing:
    """Raises a Mistake if there are none, unless the source waits for new files in a folder that exists."""
    named = scope.connections.reader(source).data_files(source.object)
    assert named
    stamps = scope.inputs.stamps(named.path, ReadOptions(**source.reading))
    if not stamps and not may_have_no_files(source, named.path):
        raise missing_file(named.path, "input", relative_to="the spec")
    latest = time.time() - source.min_age_seconds
    files = {
        name: ListedFile(path, stamp, source.min_age_seconds > 0 and stamp.modified > latest)
        for name, (path, stamp) in zip(names_within(named.path, stamps), stamps.items(), strict=True)
    }
    return FileListing(named.path, files)


def may_have_no_files(source: Source, path: str) -> bool:
    """A folder that is missing may be misspelt, or not mounted. On S3 an empty one cannot be told from that."""
    if source.load_mode != "new_files":
        return False
    if is_remote(path) or os.path.isdir(path):
        return True
    is_file_name = bool(os.path.splitext(path)[1])
    return (is_glob(path) or is_file_name) and os.path.isdir(os.path.dirname(fixed_start(path)) or ".")
