"""Proves that a large file has no quote, on a core that would be idle while the engine starts.

A thread cannot do that, since loading the engine holds the interpreter's lock. So a helper process reads from the
front. Whoever needs the answer reads from the back until the two meet, which also makes up for a slow or dead helper.
"""

import contextlib
import os
import signal
import sys
import weakref

LARGE_BYTES = 1 << 24
# Small enough to stay in the processor's cache.
BLOCK_BYTES = 1 << 18

# Prints a point for each block without a quote, and a quote for the first block with one.
_HELPER = """
import posix, sys
block = bytearray(int(sys.argv[1]))
while posix.readv(0, [block]) == len(block) and b'"' not in block:
    posix.write(1, b".")
if b'"' in block:
    posix.write(1, b'"')
"""


class QuoteSearch:
    """A search that starts at once, and ends when it is asked for its answer or dropped."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._version = _version(path)
        self._progress, reports = os.pipe()
        os.set_blocking(self._progress, False)
        helper = None
        with contextlib.suppress(OSError, TypeError, ValueError):
            streams = [
                (os.POSIX_SPAWN_DUP2, reports, 1),
                (os.POSIX_SPAWN_OPEN, 0, path, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            command = [sys.executable, "-I", "-S", "-c", _HELPER, str(BLOCK_BYTES)]
            helper = os.posix_spawn(sys.executable, command, os.environ, file_actions=streams)
        os.close(reports)
        self.stop = weakref.finalize(self, _stop, helper, self._progress, os.getpid())

    def lacks_quotes(self) -> bool:
        """Whether the file surely has none."""
        try:
            return self._meets_helper() and _version(self._path) == self._version
        finally:
            self.stop()

    def _meets_helper(self) -> bool:
        with open(self._path, "rb", buffering=0) as stream:
            front, back = 0, os.fstat(stream.fileno()).st_size // BLOCK_BYTES
            while True:
                with contextlib.suppress(BlockingIOError):
                    reports = os.read(self._progress, 1 << 16)
                    if reports.strip(b"."):
                        return False
                    front += len(reports)
                if back < front:
                    return True
                if b'"' in os.pread(stream.fileno(), BLOCK_BYTES, back * BLOCK_BYTES):
                    return False
                back -= 1


def _version(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _stop(helper: int | None, progress: int, parent: int) -> None:
    os.close(progress)
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        # Once it has been waited for, its number may be another process's.
        if helper and os.getpid() == parent and not os.waitpid(helper, os.WNOHANG)[0]:
            os.kill(helper, signal.SIGKILL)
            os.waitpid(helper, 0)
