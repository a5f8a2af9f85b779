"""Times loads between databases beside dbt, Sling and hand-written scripts, and counts their round trips."""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import table
from workloads import (
    capture,
    large_table,
    mariadb,
    models,
    new_files,
    peers,
    preview,
    pushdown,
    refresh,
    replicate,
    round_trips,
    tables,
    verify,
)
from workloads.testbed import OURS, Result, Testbed

WORKLOADS = {
    "models": models.run,
    "tables": tables.run,
    "replicate": replicate.run,
    "large": large_table.run,
    "mariadb": mariadb.run,
    "pushdown": pushdown.run,
    "verify": verify.run,
    "preview": preview.run,
    "refresh": refresh.run,
    "cdc": capture.run,
    "new-files": new_files.run,
}
# These run only if --only names them.
EXTRAS = {"beyond-memory": large_table.run_beyond_memory, "pushdown-tuned": pushdown.run_tuned}
ROUND_TRIPS = "round-trips"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*WORKLOADS, ROUND_TRIPS]
    parser.add_argument("--only", nargs="+", choices=[*usual, *EXTRAS], default=usual)
    parser.add_argument("--repeat", type=int, default=3, choices=range(1, 11), help="runs of each side but Sling")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of rows, such as 0.1")
    parser.add_argument("--delay", type=float, default=20, help="milliseconds that the proxy adds to a round trip")
    parser.add_argument("--dbt", default=shutil.which("dbt"), help="the program, if it is not on PATH")
    parser.add_argument("--sling", default=shutil.which("sling"), help="the program, if it is not on PATH")
    parser.add_argument(
        "--connectorx",
        metavar="PYTHON",
        default=sys.executable if importlib.util.find_spec("connectorx") else None,
        help="a Python that has connectorx, pyarrow and duckdb, if this one does not",
    )
    parser.add_argument(
        "--then", metavar="COMMAND", help="a shell command to run at the end, among the specs and with the servers up"
    )
    return parser.parse_args()


def _peers(arguments: argparse.Namespace) -> dict[str, str]:
    given = {"dbt": arguments.dbt, "Sling": arguments.sling, "connectorx": arguments.connectorx}
    found = {name: str(Path(program).absolute()) for name, program in given.items() if program}
    if found.keys() & {"dbt", "Sling"} and not peers.isolate_network() and found.pop("Sling", None):
        print("Sling is left out, since `unshare --net` cannot keep it off the network here", file=sys.stderr)
    return found


def _verdict(figure: float, most: float | None) -> str:
    if most is None:
        return "-"
    return f"{most:.2g}, {'met' if figure <= most else 'missed'}"


def _timing_line(result: Result) -> list[str]:
    ours = result.times[OURS]
    others = "; ".join(f"{side}: {time.seconds:.2f} s" for side, time in result.times.items() if side != OURS)
    line = [result.workload, f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB", others or "-"]
    if result.yardstick not in result.times:
        return [*line, "-", f"needs {result.yardstick}" if result.yardstick else "-"]
    ratio = ours.seconds / result.times[result.yardstick].seconds
    return [*line, f"**{ratio:.2f}** x {result.yardstick}", _verdict(ratio, result.target)]


def _round_trip_line(found: round_trips.RoundTrips) -> list[str]:
    # The number of logins depends a little on timing.
    verdict = _verdict(round(found.each), found.aim)
    return [found.workload, f"{found.seconds:.2f} s", f"{found.in_all:,}", f"**{found.each:.1f}**", verdict]


def _print_line(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    arguments = _arguments()
    programs = _peers(arguments)
    with (
        tempfile.TemporaryDirectory() as folder,
        Testbed(Path(folder), arguments.scale, arguments.repeat, programs) as bed,
    ):
        if timed := [run for name, run in (WORKLOADS | EXTRAS).items() if name in arguments.only]:
            print(table(["Workload", "Tidegate", "Others", "Ratio", "Target"], []), flush=True)
            for run in timed:
                for result in run(bed):
                    _print_line(_timing_line(result))
        if ROUND_TRIPS in arguments.only:
            print()
            print(
                table([f"Over a link of {arguments.delay:g} ms", "Time", "Round trips", "For each target", "Aim"], [])
            )
            for found in round_trips.run(bed, arguments.delay / 1000):
                _print_line(_round_trip_line(found))
        if arguments.then:
            subprocess.run(arguments.then, shell=True, cwd=folder, check=False)


if __name__ == "__main__":
    main()
