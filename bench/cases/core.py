"""Text formats and Parquet, and the commands that shape, split or check rows."""

from case import Case

FIRSTS = "rowid IN (SELECT min(rowid) FROM t GROUP BY user_id)"
RULES = """
open("rules.yml", "w").write('''rules:
  - {field: id, required: true, unique: true}
  - {field: amount, min: 0, max: 1000}
  - {field: status, enum: [new, paid, sent]}
  - {field: email, format: email}
''')
open("schema.json", "w").write('''{"required": ["id"], "properties": {"amount": {"type": "number", "minimum": 0},
  "status": {"enum": ["new", "paid", "sent"]}, "email": {"type": "string", "format": "email"}}}''')
"""
COMMON_CHECKS = (
    "count_if(id IS NULL), count_if(amount < 0), count_if(status NOT IN ('new', 'paid', 'sent')), "
    r"count_if(NOT regexp_full_match(email, '[^@\s]+@[^@\s.]+(\.[^@\s.]+)+'))"
)
HASH_AND_TYPES = """import duckdb, hashlib
hashlib.file_digest(open("events.csv", "rb"), "sha256")
duckdb.sql("SELECT count(COLUMNS(*)) FROM 'events.csv'").fetchall()"""


def copy(source: str, target: str, setup: str = "") -> Case:
    made = f"import duckdb; duckdb.sql(\"COPY (FROM 'events.csv') TO '{source}' {setup}\")" if setup else ""
    array = "(ARRAY)" if target.endswith(".json") else ""
    title = f"convert {source} to {target.partition('.')[2]}"
    return Case(title, f"convert {source} {target}", f"COPY (FROM '{source}') TO '{target}' {array}", target, made)


def to_csv(title: str, arguments: str, select: str, before: str = "", options: str = "") -> Case:
    return Case(title, f"{arguments} -o out.csv", f"{before}COPY ({select}) TO 'out.csv' {options}", "out.csv")


CASES = [
    *(copy("events.csv", f"out.{to}") for to in ("csv", "jsonl", "json", "parquet", "csv.gz", "jsonl.zst")),
    *(copy(f"events.{kind}", f"out.{to}") for kind in ("jsonl", "parquet") for to in ("csv", "jsonl", "parquet")),
    copy("nested.jsonl", "out.parquet"),
    copy("array.json", "out.parquet", "(ARRAY)"),
    copy("tabs.tsv", "out.parquet", "(DELIMITER '\\t')"),
    copy("packed.csv.gz", "out.parquet", "(FORMAT csv)"),
    copy("packed.csv.zst", "out.parquet", "(FORMAT csv)"),
    Case(
        "convert, partitioned",
        "convert events.csv out --partition-by city",
        "COPY (FROM 'events.csv') TO 'out' (FORMAT parquet, PARTITION_BY city)",
        "out/*/*.parquet",
    ),
    Case(
        "split by size",
        "split events.csv --chunksize 10000 --dirname out",
        "COPY (SELECT *, (row_number() OVER () - 1) // 10000 AS part FROM 'events.csv') TO 'out' (PARTITION_BY part)",
        "out/**/*.csv",
    ),
    Case(
        "split by fields",
        "split events.csv --fields city --dirname out",
        "COPY (FROM 'events.csv') TO 'out' (PARTITION_BY city, WRITE_PARTITION_COLUMNS)",
        "out/**/*.csv",
    ),
    to_csv(
        "select",
        "select events.csv -f id,email --filter 'amount > 100' --add 'total = amount * qty'",
        "SELECT id, email, amount * qty AS total FROM 'events.csv' WHERE amount > 100",
    ),
    to_csv(
        "dedup",
        "dedup events.csv --keys user_id",
        f"FROM t WHERE {FIRSTS} ORDER BY rowid",
        "CREATE TEMP TABLE t AS FROM 'events.csv'; ",
    ),
    to_csv("sort by a number", "sort events.csv --by amount", "FROM 'events.csv' ORDER BY amount, id"),
    to_csv("sort by text", "sort events.csv --by email", "FROM 'events.csv' ORDER BY email, id"),
    to_csv(
        "fill",
        "fill events.csv -f status --value none",
        "SELECT * REPLACE (coalesce(status, 'none') AS status) FROM 'events.csv'",
    ),
    to_csv(
        "fill forward",
        "fill events.csv -f qty --strategy forward",
        "SELECT * REPLACE (last_value(qty IGNORE NULLS) OVER (ORDER BY id) AS qty) FROM 'events.csv' ORDER BY id",
    ),
    to_csv("rename", "rename events.csv --map ts:at", "SELECT * RENAME (ts AS created) FROM 'events.csv'"),
    to_csv(
        "sql",
        "sql 'SELECT city, sum(amount) FROM data GROUP BY city ORDER BY city' events.csv",
        "SELECT city, sum(amount) FROM 'events.csv' GROUP BY city ORDER BY city",
    ),
    to_csv(
        "fmt", "fmt events.csv -d ';' --quote always", "FROM 'events.csv'", options="(DELIMITER ';', FORCE_QUOTE *)"
    ),
    to_csv("fixlengths", "fixlengths events.csv", "FROM read_csv('events.csv', null_padding=true, all_varchar=true)"),
    Case(
        "validate with rules",
        "validate events.csv --rules rules.yml",
        f"SELECT {COMMON_CHECKS}, count_if(amount > 1000), count(*) - count(DISTINCT id) FROM 'events.csv'",
        setup=RULES,
    ),
    Case(
        "validate with a quarantine",
        "validate events.csv --rules small.yml --quarantine bad.csv --output out.csv",
        """CREATE TABLE e AS FROM read_csv('events.csv', all_varchar=true);
        COPY (FROM e WHERE id::BIGINT >= 50) TO 'out.csv';
        COPY (SELECT *, rowid + 2 AS _line FROM e WHERE id::BIGINT < 50) TO 'bad.csv'""",
        setup="open('small.yml', 'w').write('rules: [{field: id, min: 50}]')",
    ),
    Case(
        "validate with a schema",
        "validate events.csv --schema schema.json",
        f"SELECT {COMMON_CHECKS} FROM 'events.csv'",
        setup=RULES,
    ),
    Case("package create", "package create events.csv -o out.json", HASH_AND_TYPES),
    Case(
        "package validate",
        "package validate datapackage.json",
        HASH_AND_TYPES,
        setup="import tidegate; tidegate.run_command('package create', input='events.csv')",
    ),
]
