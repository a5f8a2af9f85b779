"""Helpers that run Tidegate, and read its outputs without it."""

import contextlib
import csv
import io
import json
import subprocess
import sys
import textwrap
import zipfile
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet

import tidegate

# More rows than any sample, ours or the engine's.
PAST_THE_SAMPLE = 30_000
# The `engine` fixture replaces it with a command that runs on Spark.
COMMAND = [sys.executable, "-m", "tidegate"]


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def jsonl(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def archive(members, method=zipfile.ZIP_DEFLATED):
    """The bytes of a zip archive with these names and contents."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return packed.getvalue()


def read(name):
    return Path(name).read_bytes().decode()


def parse_json(text):
    return json.loads(text, parse_float=Decimal)


def records(name):
    name = str(name)
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name).to_pylist()
    if name.endswith(".jsonl"):
        return [parse_json(line) for line in read(name).split("\n") if line]
    if name.endswith(".json"):
        return parse_json(read(name))
    return list(csv.DictReader(io.StringIO(read(name), newline=""), delimiter="\t" if name.endswith(".tsv") else ","))


def column(rows, name):
    return [row[name] for row in rows]


def said(result):
    return "\n".join(f"{item.message} | {item.hint}" for item in result.diagnostics)


def succeed(command, /, **arguments):
    result = tidegate.run_command(command, **arguments)
    assert result.ok, said(result)
    return result


def rows(command, source, /, to="jsonl", **arguments):
    """The records that a command gives for one input."""
    succeed(command, input=source, output=f"result.{to}", **arguments)
    return records(f"result.{to}")


def text(command, source, /, to="csv", **arguments):
    succeed(command, input=source, output=f"result.{to}", **arguments)
    return read(f"result.{to}")


def failure(command, source, /, **arguments):
    """What a command says when it fails. It must have written nothing."""
    result = tidegate.run_command(command, input=source, **{"output": "refused.jsonl"} | arguments)
    assert not result.ok
    assert not result.outputs
    assert not list(Path().glob("refused.*"))
    return said(result)


def pipeline(content, name="pipeline.yml"):
    return write(name, textwrap.dedent(content).lstrip("\n"))


def steps(*calls, name="pipeline.json"):
    """A step file for (command, args) pairs. The steps are named s1, s2 and so on."""
    listed = [{"name": f"s{n}", "command": command, "args": args} for n, (command, args) in enumerate(calls, 1)]
    return write(name, json.dumps({"steps": listed}, indent=1))


def run(file, **variables):
    result = tidegate.run(file, variables)
    assert result.ok, said(result)
    return result


def errors(result):
    return [item for item in result.diagnostics if item.severity == "error"]


@contextlib.contextmanager
def started(*arguments):
    """The command, under way. It hears Ctrl-C even if the tests run in the background, and ends with the block."""
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def cli(*arguments, status=0, stdin=b"", **settings):
    done = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, **settings)
    stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert "Traceback" not in stderr, stderr
    assert done.returncode == status, stdout + stderr
    return subprocess.CompletedProcess(arguments, done.returncode, stdout, stderr)
