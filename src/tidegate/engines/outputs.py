"""Every output is written beside its destination, and renamed into place once its step has succeeded."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.engines.private_folder import PrivateFolder
from tidegate.formats.files import COPY_BUFFER
from tidegate.plan.graph import STANDARD_STREAM


class Outputs:
    def __init__(self, scratch_path: Callable[[], str], stdout: IO[bytes]) -> None:
        self.scratch_path = scratch_path
        self.stdout = stdout
        self._folders: dict[str, PrivateFolder] = {}
        self._staged: dict[str, str] = {}

    def stage(self, path: str) -> str:
        if _is_stream(path):
            staged = self.scratch_path()
        else:
            # Missing folders are made only on success, so the file waits in the nearest one that exists.
            parent = _nearest_existing(os.path.dirname(os.path.realpath(path)))
            if parent not in self._folders:
                self._folders[parent] = PrivateFolder(parent)
            staged = self._folders[parent].new_path()
        self._staged[path] = staged
        return staged

    def publish(self) -> list[str]:
        paths = list(self._staged)
        for path in paths:
            staged = self._staged.pop(path)
            if _is_stream(path):
                self._pour(staged, path)
            else:
                _replace(staged, os.path.realpath(path))
        return paths

    def discard(self) -> None:
        for staged in self._staged.values():
            with contextlib.suppress(OSError):
                os.remove(staged)
        self._staged.clear()

    def close(self) -> None:
        while self._folders:
            self._folders.popitem()[1].remove()

    def _pour(self, staged: str, path: str) -> None:
        is_stdout = path in (STANDARD_STREAM, "/dev/stdout")
        with (
            open(staged, "rb") as rows,
            contextlib.nullcontext(self.stdout) if is_stdout else open(path, "wb") as target,
        ):
            shutil.copyfileobj(rows, target, COPY_BUFFER)
            target.flush()


def as_mistake(error: OSError) -> Mistake:
    subject = f"{error.filename}: " if error.filename else ""
    return Mistake(
        "io-error",
        f"{subject}{error.strerror or error}",
        "check the path, its permissions and the free space",
    )


def write_text(path: str, text: str) -> None:
    """Publish one small file outside a run."""
    refuse_unwritable(path)
    try:
        if _is_stream(path):
            Path(path).write_text(text, encoding="utf-8")
            return
        destination = os.path.realpath(path)
        folder = PrivateFolder(_nearest_existing(os.path.dirname(destination)))
        try:
            staged = folder.new_path()
            Path(staged).write_text(text, encoding="utf-8")
            _replace(staged, destination)
        finally:
            folder.remove()
    except OSError as error:
        raise as_mistake(error) from None


def refuse_unwritable(path: str) -> None:
    if _is_stream(path):
        return
    real = os.path.realpath(path)
    parent = _nearest_existing(os.path.dirname(real))
    if os.path.isdir(real):
        raise Mistake("bad-output", f"{path} is a folder", "end the path with / to write into it", argument="output")
    if not os.path.isdir(parent):
        raise Mistake(
            "bad-output",
            f"cannot write {path}: {parent} is not a folder",
            "check the path",
            argument="output",
        )
    if not os.access(parent, os.W_OK | os.X_OK):
        message = f"cannot write {path}: {os.strerror(errno.EACCES)}"
        raise Mistake("bad-output", message, f"choose another folder than {parent}", argument="output")


def _is_stream(path: str) -> bool:
    """Standard output, a device or a pipe: these are written to, never replaced."""
    if path in (STANDARD_STREAM, "/dev/stdout"):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _nearest_existing(folder: str) -> str:
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return folder


def _replace(staged: str, destination: str) -> None:
    with open(staged, "rb") as written:
        os.fsync(written.fileno())
    # A private file stays private.
    with contextlib.suppress(FileNotFoundError):
        old = os.stat(destination)
        with contextlib.suppress(PermissionError):
            os.chown(staged, old.st_uid, old.st_gid)
        os.chmod(staged, stat.S_IMODE(old.st_mode))
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    os.replace(staged, destination)
