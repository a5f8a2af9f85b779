"""`pipeline preview` of one large target in which one row in a hundred changes, against the run that follows it."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import median

from workloads.testbed import INCREMENTAL, MERGE, OURS, Result, Testbed, postgres_at

_RUN = "the run"
_OVERWRITE = {"write_mode": "overwrite", "primary_key": ["id"]}


def run(bed: Testbed) -> Iterator[Result]:
    source, copy, rows = bed.database("preview"), bed.database("preview_ours"), bed.scaled(1_000_000)
    source.fill({"events": rows})
    command = [str(Path(sys.executable).with_name("tidegate")), "pipeline", "preview", "preview.json"]
    postgres, duckdb = postgres_at(copy), ("duckdb", {"path": str(bed.folder / "preview.duckdb")})

    def result(name: str, target: tuple[str, dict[str, str]], mode: Mapping[str, object]) -> Result:
        reading = INCREMENTAL if mode is MERGE else {}
        bed.write_spec(
            "preview",
            {"source": postgres_at(source), "target": target},
            sources=[{"id": "s", "connection_ref": "source", "object": "events", **reading}],
            targets=[{"id": "t", "connection_ref": "target", "object": mode["write_mode"], **mode}],
        )
        bed.tidegate("preview")
        previews, runs = [], []
        for turn in range(bed.repeat):
            latest = "(SELECT max(updated_at) FROM events) + id * interval '1 second'"
            source.psql(f"UPDATE events SET amount = amount + 1, updated_at = {latest} WHERE id % 100 = 0")
            if not turn:
                shown = subprocess.run([*command, "--format=json"], cwd=bed.folder, capture_output=True, check=True)
                if json.loads(shown.stdout)["targets"][0]["changed"] != rows // 100:
                    raise SystemExit(f"{name}: the preview is wrong")
            previews.append(bed.timed(command))
            runs.append(bed.tidegate("preview"))
        return Result(f"Preview {rows:,} rows, {name}", {OURS: median(previews), _RUN: median(runs)}, _RUN)

    yield result("merge into PostgreSQL", postgres, MERGE)
    yield result("overwrite in PostgreSQL", postgres, _OVERWRITE)
    yield result("merge into DuckDB", duckdb, MERGE)
    yield result("overwrite in DuckDB", duckdb, _OVERWRITE)
