"""How the engine's threads share a CSV file: the size of their buffer, and whether they may share it at all."""

import math
import os
from collections.abc import Sequence

from tidegate.formats.csv_records import Splitter

USUAL_LONGEST_LINE = 2_000_000
# The engine reads fastest with this buffer, which must hold several of the longest lines.
_USUAL_BUFFER_BYTES = 16_000_000
_LARGEST_BUFFER_BYTES = 128_000_000
# A thread reads a quarter of a buffer at a time. Where that is less than a table's row group, storing copies it twice.
_STRETCHES_PER_BUFFER = 4
_ROW_GROUP_ROWS = 122_880
# Later rows are often longer than the first, as their ids are.
_GROWTH = 1.25


def buffer_bytes(path: str, sample: Sequence[Sequence[str | None]], room: int) -> int:
    """The buffer for a file. With room for it, one that gives each thread whole row groups."""
    if not (room and sample) or (size := os.path.getsize(path)) < 2 * _USUAL_BUFFER_BYTES:
        return _USUAL_BUFFER_BYTES
    row_bytes = sum(len(cell or "") + 1 for cells in sample for cell in cells) / len(sample)
    lines = math.ceil(row_bytes * _GROWTH * _ROW_GROUP_ROWS / USUAL_LONGEST_LINE)
    wanted = lines * USUAL_LONGEST_LINE * _STRETCHES_PER_BUFFER
    # A file of a few stretches would leave threads idle.
    is_affordable = wanted <= min(room, _LARGEST_BUFFER_BYTES, size // 2)
    return max(wanted, _USUAL_BUFFER_BYTES) if is_affordable else _USUAL_BUFFER_BYTES


def splits_cleanly(path: str, splitter: Splitter, width: int, buffer: int) -> bool:
    """Whether threads may share the file.

    Each thread guesses where a row starts in its stretch. DuckDB 2.0 notices a stretch that was skipped for
    starting with a bad row, unless it is the last: then its rows are lost in silence.
    """
    size = os.path.getsize(path)
    if size <= USUAL_LONGEST_LINE:
        return True
    is_clean = splitter.clean_line_test(width)
    with open(path, "rb") as stream:
        ends_in_return = stream.readline(USUAL_LONGEST_LINE).endswith(b"\r\n")
        # Stretches start at multiples of the longest line, and none is longer than the buffer.
        for start in range(USUAL_LONGEST_LINE, size, USUAL_LONGEST_LINE)[-buffer // USUAL_LONGEST_LINE :]:
            stream.seek(start - 1)
            _, *lines = (stream.readline(USUAL_LONGEST_LINE) for _ in range(4))
            for line in filter(None, lines):
                if line.endswith(b"\r\n") != ends_in_return or not is_clean(line.decode(errors="replace")):
                    return False
    return True
