"""Adds a source's rejects to the file that its `rejects` names."""

import fcntl
import json
import os
from collections import Counter
from collections.abc import Sequence

from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Mistake
from tidegate.formats.source import Reject


def add_rejects(path: str, rejects: Sequence[Reject]) -> int:
    """Appends those that the file lacks, and counts them. It is done before the commit, so no row is ever missing."""
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "a+b") as file:
            # Each target of the source comes here, perhaps from a process of its own.
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            *lines, torn = file.read().split(b"\n")
            held = Counter(_identity(path, line) for line in lines if line.strip())
            if torn and not (torn.startswith(b'{"file"') and not torn.endswith(b'"}')):
                held[_identity(path, torn)] += 1
                file.write(b"\n")
            elif torn:
                # A killed run has left half a line, and did not commit.
                file.truncate(file.tell() - len(torn))
            added = 0
            for reject in rejects:
                held[reject.file, reject.text] -= 1
                if held[reject.file, reject.text] < 0:
                    file.write(json.dumps(reject._asdict()).encode() + b"\n")
                    added += 1
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise as_mistake(error) from None
    return added


def _identity(path: str, line: bytes) -> tuple[str, str]:
    try:
        reject = Reject(**json.loads(line))
    except (ValueError, TypeError):
        message = f"{path} holds something other than rejects"
        raise Mistake("bad-output", message, "give 'rejects' another path", argument="rejects") from None
    return reject.file, reject.text
