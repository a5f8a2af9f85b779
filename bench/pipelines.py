"""Times pipeline files against a hand-written DuckDB script, and against undatum and Miller where installed."""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import data
from harness import Measurement, measure, median, query, script, table


class Workload(NamedTuple):
    title: str
    steps: list[tuple[str, dict[str, Any]]]
    script: str
    output: str
    miller: str = ""
    is_small: bool = False


SIX_STEPS = [
    ("select", {"input": "IN", "filter": "amount > 100"}),
    ("fill", {"fields": "status", "value": "unknown"}),
    ("dedup", {"keys": "user_id"}),
    ("rename", {"map": "ts:created_at"}),
    ("sort", {"by": "amount", "desc": True}),
    ("convert", {"output": "out.parquet"}),
]
SIX_STEPS_MILLER = (
    "--icsv --ojsonl filter '$amount > 100' then put 'if ($status == \"\") {$status = \"unknown\"}'"
    " then head -n 1 -g user_id then rename ts,created_at then sort -nr amount IN > out.jsonl"
)
SIX_STEPS_COLUMNS = (
    "id, user_id, city, ts AS created_at, amount, qty, coalesce(status, 'unknown') AS status, email, token"
)

WORKLOADS = [
    Workload(
        "filter to JSONL, then SQL to Parquet",
        [
            ("select", {"input": "IN", "fields": "id,city,ts", "filter": '`city` == "Berlin"', "output": "mid.jsonl"}),
            (
                "sql",
                {"query": "SELECT * FROM data", "input": "mid.jsonl", "output": "out.parquet", "format": "parquet"},
            ),
        ],
        "COPY (SELECT id, city, ts FROM 'IN' WHERE city = 'Berlin') TO 'mid.jsonl'; "
        "COPY (FROM 'mid.jsonl') TO 'out.parquet'",
        "out.parquet",
        "--icsv --ojsonl filter '$city == \"Berlin\"' then cut -o -f id,city,ts IN > out.jsonl",
    ),
    Workload(
        "convert to JSONL, then dedup to JSONL",
        [
            ("convert", {"input": "IN", "output": "mid.jsonl"}),
            ("dedup", {"input": "mid.jsonl", "keys": "user_id", "output": "out.jsonl"}),
        ],
        "CREATE TEMP TABLE t AS FROM 'IN'; COPY t TO 'mid.jsonl'; "
        "COPY (FROM t WHERE rowid IN (SELECT min(rowid) FROM t GROUP BY user_id) ORDER BY rowid) TO 'out.jsonl'",
        "out.jsonl",
        "--icsv --ojsonl cat IN > mid.jsonl && MLR --jsonl head -n 1 -g user_id mid.jsonl > out.jsonl",
    ),
    Workload(
        "filter, fill, dedup, rename, sort, Parquet",
        SIX_STEPS,
        f"CREATE TEMP TABLE t AS SELECT {SIX_STEPS_COLUMNS} FROM 'IN' WHERE amount > 100; "
        "COPY (FROM t WHERE rowid IN (SELECT min(rowid) FROM t GROUP BY user_id) ORDER BY amount DESC, rowid) "
        "TO 'out.parquet'",
        "out.parquet",
        SIX_STEPS_MILLER,
    ),
    Workload(
        "CSV to Parquet",
        [("convert", {"input": "IN", "output": "out.parquet"})],
        "COPY (FROM 'IN') TO 'out.parquet'",
        "out.parquet",
    ),
    Workload(
        "the six steps on 1,000 rows",
        SIX_STEPS,
        f"COPY (SELECT {SIX_STEPS_COLUMNS} FROM 'IN' WHERE amount > 100 "
        "QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY id) = 1 ORDER BY amount DESC, id) TO 'out.parquet'",
        "out.parquet",
        SIX_STEPS_MILLER,
        is_small=True,
    ),
]


def write_pipeline(path: Path, workload: Workload, source: str, for_undatum: bool) -> str:
    steps = []
    for number, (command, given) in enumerate(workload.steps):
        args = {key: source if value == "IN" else value for key, value in given.items()}
        if for_undatum:
            # It takes no input from the step before, and reads CSV cells as text.
            args.setdefault("input", f"$s{number - 1}")
            args |= {"numeric": args["by"]} if command == "sort" else {}
            args |= {"where": args.pop("filter")} if args.get("filter") == "amount > 100" else {}
        steps.append({"name": f"s{number}", "command": command, "args": args})
    path.write_text(json.dumps({"steps": steps}))
    return path.name


def fingerprint(folder: Path, output: str) -> str:
    """The rows and their order, whatever the types in which a tool holds them."""
    names = query(f"SELECT list(column_name) FROM (DESCRIBE '{output}')", folder)
    casts = {"ts": "TIMESTAMP", "created_at": "TIMESTAMP", "amount": "DECIMAL(18, 2)"}
    typed = ", ".join(f"CAST({name} AS {kind}) AS {name}" for name, kind in casts.items() if f"'{name}'" in names)
    rows = f"SELECT row_number() OVER () AS n, * REPLACE ({typed}) FROM '{output}'"
    return names + query(f"SELECT count(*), bit_xor(hash(CAST(t AS VARCHAR))) FROM ({rows}) t", folder)


def row_count(folder: Path, output: str) -> str:
    return query(f"SELECT count(*) FROM '{output}'", folder)


def timed(command: list[str], folder: Path) -> Measurement:
    for old in [*folder.glob("out.*"), *folder.glob("mid.*")]:
        old.unlink()
    return measure(command, folder)


def compare(workload: Workload, folder: Path, options: argparse.Namespace) -> list[str]:
    source = data.events(folder, 1000 if workload.is_small else options.rows)
    ours = [str(Path(sys.executable).with_name("tidegate")), "pipeline", "run"]
    ours.append(write_pipeline(folder / "ours.json", workload, source, for_undatum=False))
    theirs = script(workload.script.replace("'IN'", f"'{source}'"))
    fingerprints = set()
    for command in (ours, theirs):
        timed(command, folder)
        fingerprints.add(fingerprint(folder, workload.output))
    if len(fingerprints) > 1:
        raise SystemExit(f"{workload.title}: the rows differ: {fingerprints}")
    count = row_count(folder, workload.output)
    pairs = [(timed(ours, folder), timed(theirs, folder)) for _ in range(options.repeat)]
    mine, base = (median(list(side)) for side in zip(*pairs, strict=True))

    def peer(command: list[str] | None, output: str) -> str:
        if not command:
            return "-"
        result = timed(command, folder)
        remark = "" if row_count(folder, output) == count else ", other rows"
        return f"{result.seconds / mine.seconds:.1f} x, {result.megabytes:.0f} MB{remark}"

    undatum = miller = None
    if options.undatum:
        undatum = [options.undatum, "pipeline", "run", write_pipeline(folder / "peer.json", workload, source, True)]
    if options.miller and workload.miller:
        miller = [
            "sh",
            "-c",
            f"MLR {workload.miller}".replace(" IN ", f" {source} ").replace("MLR", shlex.quote(options.miller)),
        ]
    return [
        workload.title,
        f"{mine.seconds:.2f} s, {mine.megabytes:.0f} MB",
        f"{base.seconds:.2f} s, {base.megabytes:.0f} MB",
        f"**{mine.seconds / base.seconds:.2f}**",
        peer(undatum, workload.output),
        peer(miller, "out.jsonl"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeat", type=int, default=5, help="runs of Tidegate and the script; peers run once")
    parser.add_argument("--undatum", default=shutil.which("undatum"), help="its program, or '' to leave it out")
    parser.add_argument("--miller", default=shutil.which("mlr"), help="its program, or '' to leave it out")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_name("data"))
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    header = ["Workload", "Tidegate", "DuckDB script", "Tidegate / script", "undatum / Tidegate", "Miller / Tidegate"]
    print(table(header, [compare(workload, options.folder, options) for workload in WORKLOADS]))
    commands = [str(Path(sys.executable).with_name("tidegate")), "--help"], script("COPY (SELECT 1) TO 'out.csv'")
    usage, base = (median([timed(command, options.folder) for _ in range(options.repeat)]) for command in commands)
    print(f"\ntidegate --help takes {usage.seconds / base.seconds:.2f} times a script with one COPY.")


if __name__ == "__main__":
    main()
