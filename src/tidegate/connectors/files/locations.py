"""Where a target's file and its journal are: on disk, or in S3. Both replace a file only if it is as it was seen."""

import contextlib
import fcntl
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidegate.connectors import errors
from tidegate.connectors.connector import LOCK_WAIT_SECONDS
from tidegate.connectors.storage.outputs import Outputs, Staged, file_version, sync
from tidegate.connectors.storage.private_folder import remove_abandoned
from tidegate.connectors.storage.s3 import S3


class Fetched(NamedTuple):
    # Where the engine can read the bytes.
    path: str
    version: str


class Location(ABC):
    """Fetches, replaces and locks files in one kind of storage."""

    def __init__(self, scratch_path: Callable[[], str], s3: S3) -> None:
        self.s3 = s3
        self.scratch_path = scratch_path
        self.outputs = Outputs(scratch_path, None, s3)

    @abstractmethod
    def fetch(self, path: str) -> Fetched | None: ...

    @abstractmethod
    def replace(self, staged: Staged, version: str | None) -> str | None:
        """Gives the new version, or None if the file is no longer at `version`, which is None for no file."""

    @abstractmethod
    def remove(self, path: str) -> None: ...

    @abstractmethod
    def lock(self, journal: str, name: str) -> contextlib.AbstractContextManager[object]: ...


class Bucket(Location):
    """Files in S3. A file's version is its ETag."""

    def fetch(self, path: str) -> Fetched | None:
        version = self.s3.fetch(path, copy := self.scratch_path())
        return Fetched(copy, version) if version else None

    def replace(self, staged: Staged, version: str | None) -> str | None:
        return self.s3.upload_over(staged.temporary, staged.path, version)

    def remove(self, path: str) -> None:
        self.s3.delete(path)

    def lock(self, journal: str, name: str) -> contextlib.AbstractContextManager[object]:
        """S3 has no lock that a killed run would lose. Of two runs, the later one to write is refused."""
        return contextlib.nullcontext()


class Disk(Location):
    """Local files, locked with `flock`."""

    def fetch(self, path: str) -> Fetched | None:
        version = file_version(path)
        return Fetched(path, version) if version else None

    def replace(self, staged: Staged, version: str | None) -> str | None:
        if file_version(staged.path) != version:
            return None
        self.outputs.publish(staged)
        # After a power cut too, the journal must be no older than the file.
        sync(os.path.dirname(staged.path))
        return file_version(staged.path)

    def remove(self, path: str) -> None:
        os.remove(path)

    @contextlib.contextmanager
    def lock(self, journal: str, name: str) -> Iterator[None]:
        path, folder = f"{journal}.lock", os.path.dirname(journal)
        made = [folder]
        while not os.path.exists(folder := os.path.dirname(folder)):
            made.append(folder)
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while (lock := _try_lock(path)) is None:
            if time.monotonic() > deadline:
                raise errors.busy(name)
            time.sleep(0.05)
        try:
            # After a run that was killed once it had published, the next may have nothing to write.
            remove_abandoned(made[0])
            remove_abandoned(os.path.dirname(made[0]))
            yield
        finally:
            with contextlib.suppress(OSError):
                os.remove(path)
                # They are empty only after a first load that failed.
                for folder in made:
                    os.rmdir(folder)
            os.close(lock)


def _try_lock(path: str) -> int | None:
    """Gives the locked file's descriptor, or None. Its holder may remove the file and its folder at any moment."""
    with contextlib.suppress(FileNotFoundError, BlockingIOError), contextlib.ExitStack() as unless_held:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        unless_held.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock), os.stat(path)):
            unless_held.pop_all()
            return lock
    return None
