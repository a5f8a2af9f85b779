"""The command under kills, signals, full disks and rivals. `make faults` kills it 200 times and more."""

import collections
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet
import pytest
from conftest import EFFORT
from interrupting import Command
from support import read, steps, write
from syncing import Sync, at, in_order

LOADS = [
    (kind, mode) for kind in ("parquet", "sqlite", "duckdb", "postgres") for mode in ("append", "merge", "scd2")
] + [("postgres-inside", "merge")]
OUTPUTS = ["file", "partitions", "partitions-and-more"]
# One mode for each kind of target, unless more is asked for.
SOME_LOADS = LOADS if EFFORT > 1 else LOADS[::4]


class Load:
    """A source whose rows change from run to run, and what its target must then hold."""

    def __init__(self, new_store, kind, mode):
        target = new_store(kind.removesuffix("-inside"))
        self.sync = Sync(target if kind.endswith("-inside") else new_store("parquet"), target, mode)
        self.versions, self.clock = [], 0

    def change(self, chance, count=300):
        self.clock += 1
        keys = chance.sample(range(count * 3), count)
        self.versions += [(key, f"{chance.getrandbits(128):x}", at(self.clock)) for key in keys]
        latest = {row[0]: row for row in self.versions}
        self.sync.put(*(self.versions if self.sync.mode == "append" else latest.values()))
        current = set(self.sync.content)
        kept = self.versions if self.sync.mode == "scd2" else self.sync.content
        self.wanted = in_order((*row, row in current) for row in kept)
        return self.sync.file()

    def found(self):
        return in_order((*row[:3], row[3] is None) for row in self.sync.rows("id", "v", "at", "valid_to"))

    def strays(self):
        target = self.sync.target
        if target.type == "file":
            return {path.name for path in target.folder.rglob("*.parquet*")} - {
                f"dst.parquet{end}" for end in ("", ".journal", ".journal.lock", ".lock")
            }
        if target.type == "sqlite":
            names = [name for (name,) in target.sql("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        else:
            found = target.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()")
            names = [row["table_name"] for row in (found if target.type == "postgres" else found.to_pylist())]
        return set(names) - {"src", "dst", "_tidegate_state"}


class Steps:
    """The same for a step file."""

    def __init__(self, kind):
        self.kind = kind
        if kind == "partitions-and-more":
            write("out/README", "mine")

    def change(self, chance, count=3000):
        parts = chance.sample(range(20), 12)
        self.wanted = [(key, chance.choice(parts), f"v{chance.getrandbits(128):x}") for key in range(count)]
        write("in.csv", "id,part,v\n" + "".join("{},{},{}\n".format(*row) for row in self.wanted))
        partitions = {"output": "out", "partition_by": "part", "keep_partitions": False}
        output = {"output": "out.parquet"} if self.kind == "file" else partitions
        return steps(("sort", {"input": "in.csv", "by": "v"}), ("convert", output))

    def found(self):
        assert self.kind != "partitions-and-more" or read("out/README") == "mine"
        return sorted(
            (row["id"], row["part"] if "part" in row else int(path.parent.name.removeprefix("part=")), row["v"])
            for path in [*Path().glob("out.parquet"), *Path().glob("out/*/*.parquet")]
            for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()
        )

    def strays(self):
        return set(os.listdir()) - {"in.csv", "pipeline.json", "out", "out.parquet"}


@pytest.fixture(params=[*map(" ".join, SOME_LOADS), *OUTPUTS[:: 1 if EFFORT > 1 else 2]])
def job(request, new_store):
    return Steps(request.param) if request.param in OUTPUTS else Load(new_store, *request.param.split())


def temporary_files():
    return [*Path().rglob(".tidegate-tmp-*"), *Path(os.environ["TMPDIR"]).glob(".tidegate-tmp-*")]


def run_to_the_end(job, file):
    run = Command("pipeline", "run", file).end()
    assert run.status == 0, run.said
    assert job.found() == job.wanted
    assert not job.strays()
    assert not temporary_files()
    return run


def stop_at_random(job, chance, signals):
    """Every other signal is sent while it writes, which is the short end of a run."""
    timed = run_to_the_end(job, job.change(chance))
    whole, writing = timed.ended - timed.started, timed.ended - timed.began_writing
    tally = collections.Counter()
    while signals:
        before, file = job.wanted, job.change(chance)
        run = Command("pipeline", "run", file)
        if is_late := len(signals) % 2:
            run.await_writing()
        run.signal_after(chance.uniform(0, writing if is_late else whole), signals[-1])
        found = run.end().status, job.found()
        assert found[1] in (before, job.wanted), run.said
        if run.status == 0:
            tally["too late"] += 1
            whole, writing = run.ended - run.started, run.ended - run.began_writing
        else:
            tally["before writing" if not run.began_writing else "writing" if found[1] == before else "committed"] += 1
            if signals.pop() == signal.SIGKILL:
                assert run.status == -signal.SIGKILL, run.said
            else:
                assert (run.status, "Interrupted" in run.said) == (130, True), run.said
        run_to_the_end(job, file)
    return dict(tally)


def test_a_kill_at_any_moment_leaves_old_or_new_rows(job, request):
    tally = stop_at_random(job, random.Random(request.node.name), [signal.SIGKILL] * EFFORT)
    print(request.node.callspec.id, tally)


def test_ctrl_c_at_any_moment_leaves_old_or_new_rows(job, request):
    chance = random.Random(request.node.name)
    print(
        request.node.callspec.id, stop_at_random(job, chance, chance.choices([signal.SIGINT, signal.SIGTERM], k=EFFORT))
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["click", "tidegate.api", "_duckdb"])
def test_ctrl_c_during_start_up(module, stop):
    program = f"""
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Stopper:
    def find_spec(name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), {stop})
sys.meta_path.insert(0, Stopper)
runpy.run_module("tidegate", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", program, "sql", "SELECT 1", "-o", "out.csv"], capture_output=True)
    assert (done.returncode, done.stderr.strip()[:11], os.listdir()) == (130, b"Interrupted", [])


def test_a_full_disk_leaves_the_old_rows(job):
    chance = random.Random(0)
    run_to_the_end(job, job.change(chance))
    before, file = job.wanted, job.change(chance, 3000)
    for size in (2000, 8000, 40_000)[:EFFORT]:
        run = Command("pipeline", "run", file, largest_file=size).end()
        assert not temporary_files()
        if run.status == 0:
            break
        assert (run.status, job.found()) == (1, before)
        assert ("space" in run.said, "exception_type" in run.said) == (True, False), run.said
    run_to_the_end(job, file)


@pytest.mark.parametrize("kind", OUTPUTS)
def test_of_step_files_at_once_one_wins_whole(kind):
    job, chance = Steps(kind), random.Random(kind)
    for _ in range(EFFORT):
        wanted = []
        for name in "ab":
            write(f"{name}.json", read(job.change(chance)).replace("in.csv", f"{name}.csv"))
            os.rename("in.csv", f"{name}.csv")
            wanted.append(job.wanted)
        runs = [Command("pipeline", "run", f"{name}.json") for name in "ab"]
        assert [run.end().status for run in runs] == [0, 0]
        assert job.found() in wanted


@pytest.mark.parametrize("arguments", [["pipeline", "schema"], ["sql", "SELECT 1"]])
def test_standard_output_that_is_closed_or_full(arguments):
    def run(stdout):
        done = subprocess.run([sys.executable, "-m", "tidegate", *arguments], stdout=stdout, stderr=subprocess.PIPE)
        return done.returncode, done.stderr.decode()

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert run(pipe) == (141, "")
    with open("/dev/full", "wb") as full:
        status, said = run(full)
    assert (status, "No space left" in said, "Traceback" in said) == (1, True, False)


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_connection_cut_at_any_moment_leaves_old_or_new_rows(new_store, is_apart):
    job, chance = Load(new_store, "postgres-inside", "merge"), random.Random(is_apart)
    server = job.sync.target
    server.is_apart = is_apart
    timed = run_to_the_end(job, job.change(chance))
    others = (
        "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND usename = 'tide'"
    )
    for _ in range(EFFORT):
        before, file = job.wanted, job.change(chance)
        [[since]] = [row.values() for row in server.sql("SELECT now()::text")]
        run = Command("pipeline", "run", file)
        time.sleep(chance.uniform(0.3, 1) * (timed.ended - timed.started))
        server.sql(f"SELECT pg_terminate_backend(pid) {others} AND backend_start > '{since}'")
        run.end()
        print(run.status, re.findall(r"error\[(.*?)\]", run.said))
        assert job.found() in ([before, job.wanted] if run.status else [job.wanted])
        assert run.status == 0 or "connection-lost" in run.said or "connection-failed" in run.said, run.said
        timed = run_to_the_end(job, file)
