"""Writes gzip on several threads."""

import io
import struct
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

from isal import isal_zlib

BLOCK_BYTES = 1 << 20
# It gives the size of zlib's default level in a tenth of the time.
_LEVEL = 2
# It holds no name and no time, so that the same rows give the same bytes.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


def open_gzip(path: str, threads: int) -> IO[bytes]:
    return io.BufferedWriter(_GzipWriter(path, threads), BLOCK_BYTES)


class _GzipWriter(io.RawIOBase):
    """Compresses each block by itself, into one gzip member: some readers stop after the first of several.

    isal's own threaded writer writes on a thread whose errors nobody sees, so it hangs on a full disk.
    """

    def __init__(self, path: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._most_waiting = 2 * threads
        self._blocks: deque[Future[bytes]] = deque()
        self._checksum = self._size = 0
        try:
            self._file = open(path, "wb")  # noqa: SIM115
        except OSError:
            super().close()
            raise
        self._file.write(_HEADER)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        block = bytes(data[:BLOCK_BYTES])
        self._blocks.append(self._pool.submit(_deflated, block, isal_zlib.Z_SYNC_FLUSH))
        self._checksum = isal_zlib.crc32(block, self._checksum)
        self._size += len(block)
        self._write_blocks(self._most_waiting)
        return len(block)

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        with self._file, self._pool:
            self._write_blocks(0)
            self._file.write(_deflated(b"", isal_zlib.Z_FINISH))
            self._file.write(struct.pack("<II", self._checksum, self._size % 2**32))

    def _write_blocks(self, left: int) -> None:
        while len(self._blocks) > left:
            self._file.write(self._blocks.popleft().result())


def _deflated(block: bytes, ending: int) -> bytes:
    compressor = isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
    return compressor.compress(block) + compressor.flush(ending)
