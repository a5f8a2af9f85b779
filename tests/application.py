"""An application's 25 PostgreSQL tables, the seeded days of their life, and a project that replicates them."""

import json
import os
import random

import psycopg
import servers
from support import write

PROJECT = """\
pipeline: {{name: shop, description: Its tables, owner: data@example.com, environment: test, schedule: 0 6 * * *}}
connections:
  - {{id: app, type: postgres, config: {{url: "${{APP_URL}}"}}}}
  - {{id: warehouse, type: postgres, config: {{url: "${{WAREHOUSE_URL}}"}}}}
replicate:
  - from: app
    to: warehouse
    schema: raw
    tables: [public.*, billing.*]
    except: [public.sessions]
    {mode}
"""
MODES = {"full": "", "watermark": "watermark_column: updated_at", "cdc": "load_mode: cdc"}

TYPES = """
CREATE SCHEMA billing;
CREATE TYPE mood AS ENUM ('new', 'paid', 'sent');
CREATE TYPE pair AS (n int, word text);
CREATE DOMAIN email AS text CHECK (VALUE LIKE '%@%');
CREATE DOMAIN cents AS numeric(12, 2) CHECK (VALUE >= 0);
CREATE DOMAIN tag_list AS text[];
CREATE SEQUENCE numbers START 1000;
"""
# By type: SQL for a value that depends on the whole number `n`.
VALUES = {
    "mood": "(enum_range(NULL::mood))[1 + n % cardinality(enum_range(NULL::mood))]",
    "mood[]": "(enum_range(NULL::mood))[1:n % 4]",
    "int[]": "ARRAY[n, NULL, -n]",
    "int[][]": "ARRAY[[n, 1], [2, n]]",
    "text[]": """ARRAY['a,' || n, '', NULL, 'NULL', '"{é}\\']""",
    "jsonb": "(ARRAY['null', '[]', '\"x\"', format('{\"n\": %s.10, \"é\": [null, {}]}', n)])[1 + n % 4]::jsonb",
    "json": 'format(\'{"b":  %s, "a": 1}\', n)::json',
    "email": "n || '@example.com'",
    "cents": "n / 100.0",
    "tag_list": "ARRAY['t' || n]",
    "pair": "ROW(n, 'a \"b\"')::pair",
    "numeric": "n * 1234567.0000001",
    "text": "repeat(md5(n::text), n % 3) || E'\\t\\n😀'",
    "varchar(40)": "'v' || n",
    "uuid": "md5(n::text)::uuid",
    "bytea": "decode(md5(n::text), 'hex')",
    "date": "DATE '2026-01-01' + n % 900",
    "timestamptz": "TIMESTAMPTZ '2026-03-29 00:00+00' + n * interval '1.000001 s'",
    "interval": "make_interval(months => n % 14, secs => n)",
    "boolean": "n % 2 = 0",
    "float8": "n / 7.0::float8",
    "inet": "('10.0.0.' || n % 250)::inet",
    "int4range": "int4range(n, n + 5)",
}
# By kind: a table's key columns with their types and values.
KEYS = {
    "number": {"id": ("bigint", "n")},
    "text": {"code": ("text", "'k' || n")},
    "uuid": {"id": ("uuid", "md5(n::text)::uuid")},
    "pair": {"tenant": ("int", "n % 3"), "id": ("int", "n / 3")},
    "enum": {"state": ("mood", "(enum_range(NULL::mood))[1 + n % 3]"), "id": ("int", "n")},
    "domain": {"address": ("email", "n || '@example.com'")},
    "none": {},
}
# Each table's name, the kind of its key, whether it has a watermark, and what follows its definition.
TABLES = [
    *((name, "number", True, "") for name in ("orders", "customers", "products", "payments", "reviews", "carts")),
    *((name, "number", False, "") for name in ("countries", "plans")),
    ("billing.invoices", "number", True, ""),
    ("billing.taxes", "text", False, ""),
    ('"Order Notes"', "number", True, ""),
    ('"größen"', "text", True, ""),
    ('"user"', "uuid", True, ""),
    ("coupons", "text", True, ""),
    ("order_lines", "pair", True, ""),
    ("stock", "pair", False, ""),
    ("steps", "enum", True, ""),
    ("subscribers", "domain", True, ""),
    ("events", "number", True, "; CREATE TABLE events_a PARTITION OF events FOR VALUES FROM (0) TO (1050)"),
    ("imports", "number", True, "; ALTER TABLE imports SET UNLOGGED"),
    ("audit", "none", True, ""),
    ("clicks", "none", False, ""),
    ("notes", "none", False, "; ALTER TABLE notes REPLICA IDENTITY FULL"),
    ("settings", "number", False, "; ALTER TABLE settings REPLICA IDENTITY FULL"),
    ("queue", "number", True, ""),
]


class Application:
    """The source database and an empty warehouse, which the variables in `environment` name."""

    def __init__(self, port, seed=1):
        self.random, self.day = random.Random(seed), 0
        server = f"postgresql://tide:{servers.PASSWORD}@127.0.0.1:{port}/"
        self.server, self.names = f"{server}postgres", [f"d{os.urandom(6).hex()}" for _ in range(2)]
        with psycopg.connect(self.server, autocommit=True) as connection:
            for name in self.names:
                connection.execute(f"CREATE DATABASE {name}")
        self.environment = {"APP_URL": server + self.names[0], "WAREHOUSE_URL": server + self.names[1]}
        urls = self.environment.values()
        self.app, self.warehouse = (psycopg.connect(url, autocommit=True, prepare_threshold=None) for url in urls)
        # By table: its key's columns and its other columns, each with its type and its value.
        self.keys, self.columns, self.stamped = {}, {}, set()

    def fill(self):
        self.app.execute(f"{TYPES} CREATE TABLE sessions (token text); CREATE VIEW open_sessions AS TABLE sessions")
        kinds = list(VALUES)
        for number, (name, key, has_watermark, more) in enumerate(TABLES):
            self.create(name, key, has_watermark, [kinds[(3 * number + n) % len(kinds)] for n in range(4)], more)
        self.app.execute("CREATE TABLE events_b PARTITION OF events DEFAULT")
        for name in self.keys:
            self.insert(name, 120 if name in ("orders", "clicks") else 20)
        return self

    def create(self, name, key, has_watermark, kinds, more=""):
        self.keys[name] = KEYS[key]
        self.columns[name] = {f"c{n}": (kind, VALUES[kind]) for n, kind in enumerate(kinds)}
        parts = [f"{column} {kind}" for column, (kind, _) in (self.keys[name] | self.columns[name]).items()]
        if has_watermark:
            self.stamped.add(name)
            parts.append("updated_at timestamptz")
        if self.keys[name]:
            parts.append(f"PRIMARY KEY ({', '.join(self.keys[name])})")
        partitions = " PARTITION BY RANGE (id)" if "PARTITION" in more else ""
        self.app.execute(f"CREATE TABLE {name} ({', '.join(parts)}){partitions}{more}")

    def _values(self, name):
        """The columns that an insert and an update both set. Every seventh value is null."""
        values = {
            column: f"CASE WHEN (n + {place}) % 7 > 0 THEN {value} END"
            for place, (column, (_, value)) in enumerate(self.columns[name].items())
        }
        if name in self.stamped:
            values["updated_at"] = (
                f"TIMESTAMPTZ '2026-01-01 08:00+00' + interval '{self.day} day' + n * interval '1 ms'"
            )
        return values

    def insert(self, name, count):
        values = {column: value for column, (_, value) in self.keys[name].items()} | self._values(name)
        numbers = f"SELECT nextval('numbers')::int AS n FROM generate_series(1, {count})"
        # A table with no key has each row twice.
        twice = "" if self.keys[name] else ", generate_series(1, 2)"
        self.app.execute(
            f"INSERT INTO {name} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM ({numbers}) AS s{twice}"
        )

    def _some_rows(self, share):
        return f"abs(hashtext(t::text || '{self.random.random()}')) % 100 < {share}"

    def update(self, name, values, share):
        listed = ", ".join(f"{column} = {value}" for column, value in values.items())
        number = f"(SELECT {self.random.randrange(999)} AS n) AS s"
        self.app.execute(f"UPDATE {name} AS t SET {listed} FROM {number} WHERE {self._some_rows(share)}")

    def live_a_day(self):
        self.day += 1
        if self.day == 2:
            self.app.execute("ALTER TYPE mood ADD VALUE 'lost'")
            self.app.execute("TRUNCATE queue")
        for name in self.random.sample(sorted(self.keys), 7):
            kind, column = self.random.choice(sorted(VALUES)), f"day{self.day}"
            # A default gives the old rows a value, with no change in the log and no new watermark.
            [(value,)] = self.app.execute(f"SELECT quote_literal(({VALUES[kind]})::{kind}) FROM (SELECT 5 AS n) AS s")
            default = self.random.choice(["", f" DEFAULT {value}"])
            self.app.execute(f"ALTER TABLE {name} ADD {column} {kind}{default}")
            self.columns[name][column] = (kind, VALUES[kind])
        for name in self.keys:
            # The others have a quiet day.
            if self.random.random() < 0.85:
                self.update(name, self._values(name), 25)
                self.app.execute(f"DELETE FROM {name} AS t WHERE {self._some_rows(15)}")
                self.insert(name, self.random.randrange(6))
        for name in ("orders", "events", "countries"):
            self.update(name, self._values(name) | {"id": "nextval('numbers')"}, 10)

    def rows(self, connection, table):
        """Each row as its columns' texts. A copy has text for an enum, and a domain's base type for the domain."""
        columns = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
        # A numeric with no limits keeps its value, but not always the zeros at its end.
        listed = ", ".join(f'{"trim_scale" if c.type_display == "numeric" else ""}("{c.name}")::text' for c in columns)
        names = [column.name for column in columns]
        return sorted(
            json.dumps(dict(zip(names, row, strict=True)), sort_keys=True)
            for row in connection.execute(f"SELECT {listed} FROM {table}")
        )

    def differences(self):
        """By table: the rows that only the source has, and those that only its copy has."""
        copies = self.warehouse.execute("SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'raw'")
        assert {name for (name,) in copies} - {"_tidegate_state"} == {name.rpartition(".")[2] for name in self.keys}
        found = {}
        for name in self.keys:
            rows, copy = self.rows(self.app, name), self.rows(self.warehouse, f"raw.{name.rpartition('.')[2]}")
            if rows != copy:
                found[name] = sorted(set(rows) - set(copy))[:2], sorted(set(copy) - set(rows))[:2]
        return found

    def write_project(self, mode):
        return write("tidegate.yml", PROJECT.format(mode=MODES[mode]))

    def close(self):
        self.app.close()
        self.warehouse.close()
        with psycopg.connect(self.server, autocommit=True) as connection:
            for name in self.names:
                connection.execute(
                    "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = %s", [name]
                )
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
