"""Compresses a file while the engine is writing it. The engine's own gzip works on one thread, and slowly."""

import contextlib
import fcntl
import io
import os
import selectors
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tidegate.formats.gzip_writer import BLOCK_BYTES, open_gzip


@contextlib.contextmanager
def gzip_pipe(path: str, threads: int) -> Iterator[str]:
    """Gives the name of a pipe. Once the block has ended, all that was written to it is in the gzip file."""
    read_end, write_end = os.pipe()
    # Only Linux can enlarge a pipe, and only within the user's quota.
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)
    is_written = threading.Event()
    with open(read_end, "rb", buffering=0) as pipe, ThreadPoolExecutor(1) as pool:
        compressed = pool.submit(_compress, _blocks(pipe, is_written), path, threads)
        try:
            yield f"/dev/fd/{write_end}"
        finally:
            is_written.set()
            os.close(write_end)
        compressed.result()


def _compress(blocks: Iterator[bytes], path: str, threads: int) -> None:
    try:
        with open_gzip(path, threads) as file:
            file.writelines(blocks)
    finally:
        # After a failure, the engine would wait for ever at a full pipe.
        for _ in blocks:
            pass


def _blocks(pipe: io.FileIO, is_written: threading.Event) -> Iterator[bytes]:
    """What comes through the pipe. A query that has failed may not have closed its end, so that is not waited for."""
    with selectors.PollSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while True:
            was_written = is_written.is_set()
            if selector.select(0.05):
                if not (block := pipe.read(BLOCK_BYTES)):
                    return
                yield block
            elif was_written:
                return
