"""Times every command and format, on a small and a large input, against a hand-written script."""

import argparse
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import data
from case import Case
from harness import Measurement, measure, median, query, script, table


def all_cases() -> list[Case]:
    files = sorted(Path(__file__).with_name("cases").glob("*.py"))
    return [case for file in files for case in runpy.run_path(str(file))["CASES"]]


def compare(case: Case, folder: Path, repeat: int) -> tuple[Measurement, Measurement]:
    def timed(command: list[str]) -> Measurement:
        for old in folder.glob("out*"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        result = measure(command, folder)
        if case.output and len(counts) < 2:
            counts.append(query(f"SELECT count(*) FROM '{case.output}'", folder))
        return result

    if case.setup:
        measure([sys.executable, "-c", case.setup], folder)
    counts: list[str] = []
    ours = [sys.executable, "-m", "tidegate", *shlex.split(case.command)]
    theirs = [sys.executable, "-c", case.script] if case.script.startswith("import") else script(case.script)
    pairs = [(timed(ours), timed(theirs)) for _ in range(repeat)]
    if len(set(counts)) > 1:
        raise SystemExit(f"{case.title}: the row counts differ: {counts}")
    mine, base = zip(*pairs, strict=True)
    return median(list(mine)), median(list(base))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help="run only the cases whose title holds one of these")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_name("data"))
    options = parser.parse_args()
    print(table(["Case", "1,000 rows", "/ script", f"{options.rows:,} rows", "/ script", "Peak memory"], []))
    for case in all_cases():
        if options.titles and not any(word in case.title for word in options.titles):
            continue
        cells = [case.title]
        for rows in (1000, options.rows // 10 if case.is_spreadsheet else options.rows):
            mine, base = compare(case, data.inputs(options.folder, rows), options.repeat)
            cells += [f"{mine.seconds:.2f} s", f"{mine.seconds / base.seconds:.2f}"]
        print(f"| {' | '.join(cells)} | {mine.megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
