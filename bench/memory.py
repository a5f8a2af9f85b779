"""Runs convert, dedup, sort and join on four times --memory-limit, and compares the rows with unlimited SQL."""

import argparse
import sys
import tempfile
from pathlib import Path

from data import events
from harness import measure, query, table

_BYTES_PER_ROW = 110
_EVENTS = "FROM read_csv('events.csv', types={amount: 'DECIMAL(18, 2)'})"
# Two thirds of the ids and as many others, in no order. The wide rows have 2 kB each.
_INPUTS = f"""
    CREATE TABLE e AS {_EVENTS};
    COPY e TO 'events.jsonl';
    COPY (SELECT to_json(e) FROM e) TO 'wrapped.json'
        (FORMAT csv, HEADER false, QUOTE '', NEW_LINE ',', PREFIX '{{"data":{{"items":[', SUFFIX ']}},"next":null}}');
    COPY e TO 'events.csv.gz';
    COPY e TO 'events.parquet';
    COPY (SELECT id * 3 // 2 AS id, repeat(token, 3) AS note FROM e ORDER BY token) TO 'notes.csv';
    COPY (SELECT id, user_id, repeat(token, 62) AS note FROM e WHERE id % 18 = 0) TO 'wide.csv'"""
_KEPT = (
    "SELECT e.* FROM e JOIN (SELECT min(id) AS head, {0}(id) AS id FROM e GROUP BY user_id) USING (id) ORDER BY head"
)
_SORTED = "FROM e ORDER BY city, amount DESC, id"
_JOINED = """SELECT id, e.* EXCLUDE (id), note FROM e {} JOIN (SELECT *, row_number() OVER () AS n FROM 'notes.csv')
    USING (id) ORDER BY e.id NULLS LAST, n"""
_TWINS = "SELECT e.*, COLUMNS(* EXCLUDE (id)) AS '\\0_2' FROM e"

CASES = {
    "convert wrapped.json --records data.items -o out.parquet": "FROM e",
    "dedup events.csv --keys user_id -o out.csv": _KEPT.format("min"),
    "dedup events.jsonl --keys user_id --keep last -o out.parquet": _KEPT.format("max"),
    "dedup events.parquet -o out.jsonl": "FROM e",
    "sort events.csv --by city,-amount -o out.csv": _SORTED,
    "sort events.jsonl --by city,-amount -o out.jsonl": _SORTED,
    "sort events.csv.gz --by city,-amount -o out.parquet": _SORTED,
    "sort wide.csv --by user_id -o out.parquet": "FROM 'wide.csv' ORDER BY user_id, id",
    "join events.csv events.csv --on id -o out.csv": _TWINS,
    "join events.parquet notes.csv --on id --type left -o out.csv.gz": _JOINED.format("LEFT"),
    "join events.csv notes.csv --on id --type full -o out.parquet": _JOINED.format("FULL"),
}


def is_right(output: str, answer: str, folder: Path) -> bool:
    digest = "SELECT count(*), sum(hash(rowid, *COLUMNS(*))) FROM"
    comparison = f"""
        CREATE VIEW e AS {_EVENTS};
        CREATE TABLE expected AS {answer};
        CREATE TABLE found AS FROM expected LIMIT 0;
        INSERT INTO found BY NAME FROM '{output}';
        SELECT count(*) FROM (({digest} expected) INTERSECT ({digest} found))"""
    return query(comparison, folder).strip().endswith("[(1,)]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=250, help="the limit")
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--only", default="", help="run the cases that hold this text")
    options = parser.parse_args()
    limits = ["--memory-limit", f"{options.megabytes}MB", "--threads", str(options.threads)]
    has_missed = False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / events(folder, options.megabytes * 4_000_000 // _BYTES_PER_ROW)).rename(folder / "events.csv")
        query(_INPUTS, folder)
        print(f"{(folder / 'events.csv').stat().st_size / 1e6:,.0f} MB as CSV, {' '.join(limits)}\n")
        print(table(["Command", "Time", "Peak memory", "Rows"], []))
        for command, answer in CASES.items():
            if options.only in command:
                seconds, megabytes = measure([sys.executable, "-m", "tidegate", *command.split(), *limits], folder)
                verdict = "right" if is_right(output := command.split()[-1], answer, folder) else "WRONG"
                (folder / output).unlink()
                has_missed |= verdict != "right" or megabytes > 2 * options.megabytes
                print(f"| `{command}` | {seconds:.1f} s | {megabytes:.0f} MB | {verdict} |", flush=True)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
