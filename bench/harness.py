"""Times whole processes, and checks that they gave the same rows."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# The harness keeps DuckDB out of its own process: a child's peak memory starts from its parent's.
_SQL = "import duckdb, sys; print(duckdb.connect().execute(sys.argv[1]).fetchall())"


class Measurement(NamedTuple):
    seconds: float
    megabytes: float


def script(sql: str) -> list[str]:
    """A hand-written DuckDB script, as a command."""
    return [sys.executable, "-c", "import duckdb, sys; duckdb.connect().execute(sys.argv[1])", sql]


def query(sql: str, folder: Path) -> str:
    return subprocess.run(
        [sys.executable, "-c", _SQL, sql], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def measure(command: list[str], folder: Path) -> Measurement:
    with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{(folder / 'stderr').read_text()[-2000:]}")
    return Measurement(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def median(measurements: list[Measurement]) -> Measurement:
    return Measurement(*map(statistics.median, zip(*measurements, strict=True)))


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
