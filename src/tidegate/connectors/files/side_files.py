"""Commits a file beside a target's, such as its quarantine, together with the target.

Two files cannot be replaced at once. So the side file's next version first waits in the journal's folder, and its own
journal notes which commit of the target it belongs to. It takes its place after that commit. If the run is killed,
the next one to open the target finds it, and publishes or drops it by whether that commit happened.
"""

import hashlib
import shutil

from tidegate.connectors import errors
from tidegate.connectors.files import journal
from tidegate.connectors.files.journal import JournalEntry
from tidegate.connectors.files.locations import Fetched
from tidegate.connectors.files.target_file import TargetFile
from tidegate.connectors.storage.outputs import Staged


def waiting_path(target: str, suffix: str) -> str:
    return journal.journal_of(target) + suffix


def hold(
    target: TargetFile, commit: JournalEntry, suffix: str, side: TargetFile, entry: JournalEntry, staged: Staged
) -> JournalEntry:
    """Makes a side file's next version outlast the run, ahead of the target's `commit`. Gives its entry."""
    entry = entry._replace(state=_label(commit))
    side.commit(entry, None)
    waiting = target.place.outputs.stage(waiting_path(target.path, suffix))
    shutil.copyfile(staged.temporary, waiting.temporary)
    if not target.place.replace(waiting, None):
        raise errors.busy(target.name)
    return entry


def committed(target: TargetFile, waiting: Fetched, side: TargetFile) -> JournalEntry | None:
    """The entry of a waiting version, if its target was committed."""
    digest, label = journal.digest(waiting.path), target.entry and _label(target.entry)
    return next((entry for entry in side.entries if label and (entry.sha256, entry.state) == (digest, label)), None)


def recover(target: TargetFile, suffix: str, waiting: Fetched, side: TargetFile) -> None:
    """Publishes the version that a killed run has left waiting, if its target was committed."""
    if entry := committed(target, waiting, side):
        staged = side.place.outputs.stage(side.path)
        shutil.copyfile(waiting.path, staged.temporary)
        side.commit(entry, staged)
    target.place.remove(waiting_path(target.path, suffix))


def _label(commit: JournalEntry) -> str:
    return hashlib.sha256(f"{commit.sha256} {commit.state}".encode()).hexdigest()
