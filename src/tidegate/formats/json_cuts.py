"""Copies a long JSON list into short ones without reading it, by cutting where a record seems to start.

A wrong cut costs only time: the part before it ends in half a record, so the engine refuses it.
"""

import itertools
import json
import os
import re
from collections.abc import Callable
from typing import BinaryIO

from tidegate.formats.files import COPY_BUFFER
from tidegate.formats.json_stream import stays_in_list

_SEARCHED_BYTES = 1 << 17
_TRIED_COMMAS = 30


def cut_list(path: str, first_key: str, part_bytes: int, new_path: Callable[[], str]) -> tuple[str, ...]:
    """The parts' paths. There are none if too few records start with this key."""
    with open(path, "rb") as file:
        commas = _commas(file, first_key, part_bytes)
        if not commas:
            return ()
        paths = []
        file.seek(0)
        for end in [*commas, os.fstat(file.fileno()).st_size]:
            paths.append(new_path())
            with open(paths[-1], "wb") as part:
                if len(paths) > 1:
                    file.read(1)
                    part.write(b"[")
                while block := file.read(min(COPY_BUFFER, end - file.tell())):
                    part.write(block)
                if len(paths) <= len(commas):
                    part.write(b"]")
    return tuple(paths)


def _commas(file: BinaryIO, first_key: str, part_bytes: int) -> list[int]:
    """Where to cut: after each `part_bytes`, at a comma between two objects of a list that goes on for long."""
    key = re.escape(json.dumps(first_key, ensure_ascii=False).encode())
    between = re.compile(rb"\}\s*+(,)\s*+\{\s*+" + key + rb"\s*+:")
    size, commas = os.fstat(file.fileno()).st_size, [0]
    while (offset := commas[-1] + part_bytes) + 3 * _SEARCHED_BYTES < size:
        file.seek(offset)
        text = file.read(2 * _SEARCHED_BYTES)
        candidates = between.finditer(text, 0, _SEARCHED_BYTES)
        starts = (found.start(1) for found in itertools.islice(candidates, _TRIED_COMMAS))
        start = next((start for start in starts if stays_in_list(text[start:].decode(errors="replace"))), None)
        if start is None:
            return []
        commas.append(offset + start)
    return commas[1:]
