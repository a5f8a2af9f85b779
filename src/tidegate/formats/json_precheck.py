"""Checks large JSON files against the sample's shapes before a scan, so that the scan need not.

Inside the engine, the check of a record takes twice as long as parsing it, and forces a second parse. A template in
Python's `re` takes half of that time. Where it fails nothing is lost but time: the scan then checks as usual.
"""

import contextlib
import itertools
import marshal
import os
import re
import subprocess
import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tidegate.formats import json_matcher
from tidegate.formats.json_template import run_of_records
from tidegate.plan.database import Database

# A process takes as long to start as to check this much.
_BYTES_PER_PROCESS = 1 << 22
_MOST_PROCESSES = 16
_SEARCHED_BYTES = 1 << 18
# With fewer records that the strict pattern matches, the engine's own check is as fast.
_USUAL_SHARE = 0.7


class Stretch(NamedTuple):
    """Bytes of a file that hold whole records."""

    path: str
    start: int
    end: int


def _stamps(paths: Sequence[str]) -> list[tuple[int, ...]] | None:
    try:
        return [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
    except OSError:
        return None


class Precheck:
    """One check of some files, whose answer holds for as long as they stay unchanged."""

    def __init__(self, paths: Sequence[str], strict: str, lenient: str, dates: Collection[str]) -> None:
        """`dates` are the keys whose strings the two templates check as well."""
        self.dates = dates
        self.subject = (paths, strict, lenient)
        self.paths = paths
        self.strict = strict
        self.lenient = lenient
        self.stamps = _stamps(paths)
        self.has_passed = False

    def is_current(self) -> bool:
        return _stamps(self.paths) == self.stamps

    def run(self, database: Database, sample: Sequence[str]) -> None:
        # A pattern may be nested too deeply to compile, and a frozen program has no Python to start.
        with contextlib.suppress(OSError, RecursionError):
            usual = re.compile(self.strict.encode())
            matches = [usual.fullmatch(json_matcher.without_escaped_quotes(text.encode())) for text in sample]
            is_usual = sum(map(bool, matches)) >= _USUAL_SHARE * len(sample)
            if is_usual and sys.executable and not getattr(sys, "frozen", False):
                self.has_passed = self._match(database, self._shares(usual, database.thread_count()))

    def _shares(self, usual: re.Pattern[bytes], threads: int) -> list[list[Stretch]]:
        """The stretches for each process.

        A file is cut where a record seems to start. If none does, the stretch before ends in half a record, and fails.
        """
        sizes = [os.path.getsize(path) for path in self.paths]
        count = max(1, min(threads, _MOST_PROCESSES, sum(sizes) // _BYTES_PER_PROCESS))
        share = sum(sizes) // count + 1
        shares: list[list[Stretch]] = [[] for _ in range(count)]
        passed = 0
        for path, size in zip(self.paths, sizes, strict=True):
            cuts = {0, size}
            for offset in range(share - passed % share, size, share):
                with open(path, "rb") as file:
                    file.seek(offset)
                    if found := usual.search(json_matcher.without_escaped_quotes(file.read(_SEARCHED_BYTES))):
                        cuts.add(offset + found.start())
            for start, end in itertools.pairwise(sorted(cuts)):
                shares[(passed + start) // share].append(Stretch(path, start, end))
            passed += size
        return list(filter(None, shares))

    def _match(self, database: Database, shares: list[list[Stretch]]) -> bool:
        pattern = run_of_records(self.strict, self.lenient).encode()
        command = [sys.executable, "-I", "-S", json_matcher.__file__]
        processes: list[subprocess.Popen[bytes]] = []

        def stop() -> None:
            for process in processes:
                process.kill()

        with contextlib.ExitStack() as stack:
            for _ in shares:
                started = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
                processes.append(stack.enter_context(started))
                stack.callback(started.kill)
            for process, share in zip(processes, shares, strict=True):
                assert process.stdin
                with process.stdin as stdin:
                    stdin.write(marshal.dumps((pattern, list(map(tuple, share)))))
            return database.call(lambda: all(process.wait() == 0 for process in processes), stop)
