"""Pivots, and a step file that runs for each of many files. Scripts keep the commands' row order."""

from case import Case
from cases.rows import derived

TYPED = "read_csv('events.csv', types={amount: 'DECIMAL(18, 2)'})"


def pivot(title: str, command: str, rows: str, clauses: str, setup: str = "") -> Case:
    """`rows` has the key as k. The script numbers them, to put each key where it first stood."""
    script = f"""CREATE TEMP TABLE e AS {rows};
        COPY (SELECT * EXCLUDE (head) FROM (PIVOT e {clauses} GROUP BY k)
            JOIN (SELECT k, min(rowid) AS head FROM e GROUP BY k) USING (k) ORDER BY head) TO 'out.csv'"""
    return Case(title, f"{command} -o out.csv", script, "out.csv", setup)


LONG = "SELECT (id - 1) // 4 AS k, 'q' || id % 4 AS quarter, amount FROM read_csv('events.csv')"
DAYS = "SELECT user_id % 1000 AS k, CAST(ts AS DATE) AS day, amount FROM read_csv('events.csv')"
WIDE = "SELECT id, amount AS jan, qty AS feb, user_id AS mar FROM read_csv('events.csv')"
SUMS = "PIVOT {} ON city USING sum(amount) GROUP BY user_id ORDER BY user_id"

DROPS = """import itertools, os, pathlib
os.makedirs("drops", exist_ok=True)
with open("events.csv") as file:
    header, *lines = itertools.islice(file, 50_001)
for number in range(500):
    pathlib.Path(f"drops/{number}.csv").write_text(header + "".join(lines[number::500]))
pathlib.Path("each.yml").write_text('''for_each: drops/*.csv
steps:
  - {name: large, command: convert, args: {input: "${item}", where: amount > 100, output: "out/${item_stem}.parquet"}}
''')
"""
EACH_DROP = """import duckdb, os
os.makedirs("out", exist_ok=True)
for name in sorted(os.listdir("drops")):
    duckdb.execute(f"COPY (FROM 'drops/{name}' WHERE amount > 100) TO 'out/{name[:-4]}.parquet'")
"""

CASES = [
    pivot(
        "pivot, sums",
        "pivot events.csv --on city --value amount --by user_id --aggregate sum",
        f"SELECT user_id AS k, city, amount FROM {TYPED}",
        "ON city USING sum(amount)",
    ),
    pivot(
        "pivot, one value to a cell",
        "pivot long.csv --on quarter --value amount",
        "FROM read_csv('long.csv', all_varchar=true)",
        "ON quarter USING first(amount)",
        derived("long.csv", LONG),
    ),
    pivot(
        "pivot, 359 columns",
        "pivot days.csv --on day --value amount --aggregate sum",
        "FROM read_csv('days.csv', types={amount: 'DECIMAL(18, 2)'})",
        "ON day USING sum(amount)",
        derived("days.csv", DAYS),
    ),
    Case(
        "sql, PIVOT",
        f"sql '{SUMS.format('data')}' events.csv -o out.csv",
        f"COPY ({SUMS.format(TYPED)}) TO 'out.csv'",
        "out.csv",
    ),
    Case(
        "unpivot",
        "unpivot wide.csv --keep id -o out.csv",
        "COPY (UNPIVOT read_csv('wide.csv', all_varchar=true) ON COLUMNS(* EXCLUDE id)) TO 'out.csv'",
        "out.csv",
        derived("wide.csv", WIDE),
    ),
    Case("for_each, 500 files of at most 100 rows", "pipeline run each.yml", EACH_DROP, "out/*.parquet", DROPS),
]
