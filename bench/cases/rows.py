"""The commands that choose, change and combine rows. Each script keeps the row order that its command promises."""

from case import Case

# Where cells are only copied, a careful script reads them as text, which is also the fastest way.
EVENTS = "read_csv('events.csv', all_varchar=true)"
USERS = "read_csv('users.csv', all_varchar=true)"
STORE = f"CREATE TEMP TABLE e AS FROM {EVENTS};"


def to_csv(title: str, command: str, select: str, before: str = "", setup: str = "") -> Case:
    return Case(title, f"{command} -o out.csv", f"{before} COPY ({select}) TO 'out.csv'", "out.csv", setup)


def to_jsonl(title: str, command: str, select: str) -> Case:
    return Case(title, f"{command} out.jsonl", f"COPY ({select}) TO 'out.jsonl'", "out.jsonl")


def derived(name: str, select: str) -> str:
    copy = f"COPY ({select}) TO '{name}'"
    return f"import duckdb, os; os.path.exists({name!r}) or duckdb.execute({copy!r})"


FLAT = """SELECT id, user.id AS "user.id", user.email AS "user.email", user.address.city AS "user.address.city",
    amount, tags FROM 'nested.jsonl'"""

PROCESS = """
def process(record):
    record["city"] = record["city"].upper()
    return record if record["status"] else None
"""

APPLY = """import duckdb, json, runpy
process = runpy.run_path("upper.py")["process"]
rows = duckdb.execute("FROM 'events.csv'")
names = [name for name, *_ in rows.description]
with open("out.jsonl", "w") as file:
    while batch := rows.fetchmany(10_000):
        for row in batch:
            if (record := process(dict(zip(names, row)))) is not None:
                file.write(json.dumps(record, default=str) + "\\n")
"""

DIFF = """CREATE TEMP TABLE a AS FROM 'events.csv'; CREATE TEMP TABLE b AS FROM 'edited.csv';
COPY (SELECT {file1_count: count(a.id), file2_count: count(b.id)} AS summary,
    list(b ORDER BY b.rowid) FILTER (a.id IS NULL) AS added, list(a ORDER BY a.rowid) FILTER (b.id IS NULL) AS removed,
    list({key: [a.id], old: a, new: b} ORDER BY a.rowid) FILTER (a.id = b.id AND a IS DISTINCT FROM b) AS changed
    FROM a FULL JOIN b ON a.id = b.id) TO 'out.json'"""
EDITED = f"SELECT * REPLACE (if(id LIKE '%00', 'Bern', city) AS city) FROM {EVENTS} WHERE id NOT LIKE '%001'"

CASES = [
    to_csv(
        "replace",
        "replace events.csv --field email --pattern example --replacement test",
        f"SELECT * REPLACE (regexp_replace(email, 'example', 'test') AS email) FROM {EVENTS}",
    ),
    to_csv(
        "search",
        "search events.csv --pattern '7+@' --fields email",
        f"FROM {EVENTS} WHERE regexp_matches(email, '7+@')",
    ),
    to_csv("head", "head events.csv", f"FROM {EVENTS} LIMIT 10"),
    # A type holds only if every row has it, and sample_size=-1 is how a script gets that.
    to_jsonl("head, typed", "head events.csv -o", "FROM read_csv('events.csv', sample_size=-1) LIMIT 10"),
    to_csv("tail", "tail events.csv", f"FROM {EVENTS} OFFSET (SELECT count(*) - 10 FROM {EVENTS})"),
    to_csv("slice", "slice events.csv --start 500 --end 99999", f"FROM {EVENTS} LIMIT 99500 OFFSET 500"),
    to_csv("reverse", "reverse events.csv", "FROM e ORDER BY rowid DESC", STORE),
    to_csv(
        "sample",
        "sample events.csv --limit 500 --seed 1",
        "FROM e WHERE rowid IN (SELECT rowid FROM e ORDER BY hash(rowid, 1) LIMIT 500) ORDER BY rowid",
        STORE,
    ),
    to_csv("enum", "enum events.csv", f"SELECT *, row_number() OVER () AS row_id FROM {EVENTS}"),
    to_jsonl(
        "explode",
        "explode nested.jsonl --field tags -o",
        "SELECT * REPLACE (unnest(tags) AS tags) FROM 'nested.jsonl'",
    ),
    to_jsonl("flatten", "flatten nested.jsonl -o", FLAT),
    to_jsonl("convert --flatten-data", "convert --flatten-data nested.jsonl", FLAT),
    to_csv(
        "transpose (at most 5,000 rows)",
        "transpose short.csv",
        "PIVOT (UNPIVOT (SELECT row_number() OVER () AS n, * FROM read_csv('short.csv', all_varchar=true))"
        " ON COLUMNS(* EXCLUDE n) INTO NAME field VALUE cell) ON n USING first(cell)",
        setup=derived("short.csv", f"FROM {EVENTS} LIMIT 5000"),
    ),
    to_csv(
        "join",
        "join events.csv users.csv --on user_id --type left",
        f"SELECT e.*, name FROM e LEFT JOIN {USERS} USING (user_id) ORDER BY e.rowid",
        STORE,
    ),
    to_csv(
        "exclude",
        "exclude events.csv users.csv --on user_id",
        f"FROM e ANTI JOIN {USERS} USING (user_id) ORDER BY e.rowid",
        STORE,
    ),
    to_csv("cat", "cat events.csv users.csv", f"FROM {EVENTS} UNION ALL BY NAME FROM {USERS}"),
    to_csv(
        "cat, columns",
        "cat events.csv users.csv --mode columns",
        f"FROM {EVENTS} e POSITIONAL JOIN {USERS} u",
    ),
    to_csv(
        "uniq",
        "uniq events.csv --fields user_id",
        f"SELECT user_id FROM (SELECT user_id, row_number() OVER () AS n FROM {EVENTS}) GROUP BY 1 ORDER BY min(n)",
    ),
    to_csv(
        "frequency",
        "frequency events.csv --fields city,status",
        f"SELECT city, status, count(*) AS count FROM {EVENTS} GROUP BY ALL ORDER BY count DESC",
    ),
    to_csv(
        "mask",
        "mask events.csv --fields email --method hash --salt pepper",
        f"SELECT * REPLACE (left(sha256('pepper' || email), 16) AS email) FROM {EVENTS}",
    ),
    to_jsonl(
        "mask, nested",
        "mask nested.jsonl --fields user.email -o",
        "SELECT * REPLACE (struct_update(user, email := '***') AS user) FROM 'nested.jsonl'",
    ),
    Case(
        "apply",
        "apply events.csv --script upper.py -o out.jsonl",
        APPLY,
        "out.jsonl",
        f"import pathlib; pathlib.Path('upper.py').write_text({PROCESS!r})",
    ),
    Case("diff", "diff events.csv edited.csv --key id -o out.json", DIFF, setup=derived("edited.csv", EDITED)),
]
