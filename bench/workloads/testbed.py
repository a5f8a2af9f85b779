"""What the load workloads share: servers, the rows, specs, and timing several sides in turn."""

import contextlib
import functools
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import servers
from harness import Measurement, measure, median

COLUMNS = ("id", "user_id", "city", "updated_at", "amount", "qty", "status", "email", "token")
ROWS = """SELECT i::bigint AS id, (i * 7919::bigint) % 333333 AS user_id, 'city' || i % 8 AS city,
    timestamptz '2026-01-01' + i * interval '1 second' AS updated_at, (i % 100000 / 100.0)::numeric(9, 2) AS amount,
    nullif(i % 50, 0) AS qty, (ARRAY['new', 'paid', 'sent'])[i % 4] AS status,
    'user' || i % 333333 || '@example.com' AS email, md5(i::text) AS token FROM generate_series(1, {}) AS i"""
OURS = "Tidegate"
INCREMENTAL = {"load_mode": "incremental", "watermark_column": "updated_at"}
MERGE = {"write_mode": "merge", "primary_key": ["id"]}
# Sling takes several times as long as the other sides, so it runs once.
_RUN_ONCE = ("Sling",)


class Result(NamedTuple):
    """One line of the report."""

    workload: str
    # By side. A peer that is not installed is left out.
    times: Mapping[str, Measurement]
    # The side that the target is set against, and the greatest ratio that meets it.
    yardstick: str = ""
    target: float | None = None


class PostgresDatabase(NamedTuple):
    port: int
    name: str

    @property
    def url(self) -> str:
        return f"postgresql://tide:{servers.PASSWORD}@127.0.0.1:{self.port}/{self.name}"

    def psql(self, *statements: str) -> str:
        command = ["psql", self.url, "-qAt", "-v", "ON_ERROR_STOP=1", *(f"--command={text}" for text in statements)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def fill(self, tables: Mapping[str, int]) -> None:
        """Makes tables with these numbers of rows, and an index on their watermark."""
        for name, rows in tables.items():
            self.psql(f"CREATE TABLE {name} AS {ROWS.format(rows)}", f"CREATE INDEX ON {name} (updated_at)")
        self.psql(f"VACUUM ANALYZE {', '.join(tables)}")

    def clear(self, schema: str = "public") -> None:
        self.psql(f"DROP SCHEMA IF EXISTS {schema} CASCADE", f"CREATE SCHEMA {schema}")

    def checksums(self, *tables: str) -> str:
        """Each table's number of rows and a sum of their hashes, whichever types a tool has chosen for them."""
        respelt = {"amount": "amount::numeric(12, 2)", "updated_at": "extract(epoch FROM updated_at)"}
        cells = ", ".join(respelt.get(name, name) for name in COLUMNS)
        return self.psql(*(f"SELECT count(*), sum(hashtext(({cells})::text)) FROM {name}" for name in tables))


class Testbed(contextlib.ExitStack):
    """The servers and settings of one benchmark run. A server starts when a workload first needs it."""

    def __init__(self, folder: Path, scale: float, repeat: int, peers: Mapping[str, str]) -> None:
        super().__init__()
        self.folder = folder
        self.scale = scale
        self.repeat = repeat
        # The program of each peer that is installed.
        self.peers = peers

    @functools.cached_property
    def postgres(self) -> PostgresDatabase:
        port = self.enter_context(servers.postgres("autovacuum=off", "max_wal_size=4GB"))
        return PostgresDatabase(port, "postgres")

    @functools.cached_property
    def mariadb_port(self) -> int:
        return int(self.enter_context(servers.mariadb()))

    def database(self, name: str) -> PostgresDatabase:
        """A new, empty database."""
        self.postgres.psql(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
        return self.postgres._replace(name=name)

    def scaled(self, rows: int) -> int:
        return max(10, round(rows * self.scale))

    def write_spec(self, name: str, connections: Mapping[str, tuple[str, dict[str, str]]], **sections: Any) -> None:
        """`connections` have a type and a config each. Sources and targets take their connection's type."""
        sections["sources"] = [{"load_mode": "full"} | source for source in sections["sources"]]
        for section in ("sources", "targets"):
            sections[section] = [item | {"type": connections[item["connection_ref"]][0]} for item in sections[section]]
        spec = {
            "pipeline": {"name": "b", "description": "b", "owner": "b", "environment": "b", "schedule": "0 6 * * *"},
            "connections": [{"id": key, "type": kind, "config": config} for key, (kind, config) in connections.items()],
        }
        (self.folder / f"{name}.json").write_text(json.dumps(spec | sections, indent=1))

    def timed(self, command: list[str]) -> Measurement:
        self.postgres.psql("CHECKPOINT")
        return measure(command, self.folder)

    def tidegate(self, spec: str, *options: str) -> Measurement:
        return self.tidegate_on(f"{spec}.json", *options)

    def tidegate_on(self, path: str, *options: str) -> Measurement:
        program = str(Path(sys.executable).with_name("tidegate"))
        return self.timed([program, "pipeline", "run", path, *options])

    def in_turns(
        self, sides: Mapping[str, Callable[[], Measurement]], before: Callable[[int], object] = lambda turn: None
    ) -> dict[str, Measurement]:
        """Each side's median. They take turns to go first, since a later one finds the source's pages at hand."""
        times: dict[str, list[Measurement]] = {name: [] for name in sides}
        for turn in range(self.repeat):
            before(turn)
            for name in reversed(sides) if turn % 2 else sides:
                if not (turn and name in _RUN_ONCE):
                    times[name].append(sides[name]())
        return {name: median(found) for name, found in times.items()}


def postgres_at(database: PostgresDatabase) -> tuple[str, dict[str, str]]:
    return "postgres", {"url": database.url}


def require_same(workload: str, checksums: Mapping[str, str]) -> None:
    if len(set(checksums.values())) > 1:
        raise SystemExit(f"{workload}: the sides' rows differ: {checksums}")
