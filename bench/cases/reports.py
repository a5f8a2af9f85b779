"""The report commands. A script computes the numbers; it is spared the drawing."""

from case import Case

_MEASURES = """
import duckdb
db = duckdb.connect()
db.execute("CREATE TABLE e AS FROM read_csv('events.csv', types={amount: 'DECIMAL(18, 2)'})")

def histogram(name, kind, bins):
    value = f"epoch({name})" if kind == "TIMESTAMP" else name
    low, high = db.sql(f"SELECT min({value})::DOUBLE, max({value})::DOUBLE FROM e").fetchall()[0]
    return db.sql(f"SELECT floor(({value} - {low}) / {(high - low) / bins}), count(*) FROM e GROUP BY 1").fetchall()

for name, kind, *_ in db.sql("DESCRIBE e").fetchall():
    totals = f", sum({name}), avg({name})" if kind not in ("VARCHAR", "TIMESTAMP") else ""
    print(db.sql(f"SELECT count({name}), min({name}), max({name}){totals} FROM e").fetchall())
    print(db.sql(f'''
        WITH c AS MATERIALIZED (SELECT {name} AS v, count(*) AS n FROM e WHERE v IS NOT NULL GROUP BY v)
        SELECT v, n, (SELECT count(*) FROM c) FROM c ORDER BY n DESC, v LIMIT 5''').fetchall())
"""
_HISTOGRAMS = """
    if kind != "VARCHAR":
        print(histogram(name, kind, 24))
print(db.sql("FROM e LIMIT 10").fetchall())
"""
# Without sample_size, DuckDB's types and keys would hold for its sample only.
_NULLS = "SELECT count(*), count(COLUMNS(*)) FROM read_csv('events.csv', sample_size=-1)"
_AMOUNTS = """
    CREATE TABLE a AS SELECT amount FROM 'events.csv';
    SELECT floor((amount - low) / (high - low) * 50), count(*)
    FROM a, (SELECT min(amount) AS low, max(amount) AS high FROM a) GROUP BY 1"""

CASES = [
    Case("count", "count events.csv", "SELECT count(*) FROM 'events.csv'"),
    Case("headers, CSV", "headers events.csv", "DESCRIBE FROM 'events.csv'"),
    Case(
        "headers, JSONL",
        "headers events.jsonl",
        "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects('events.jsonl')",
    ),
    Case("sniff", "sniff events.csv", _NULLS),
    Case("table", "table events.csv", "SELECT count(*) FROM 'events.csv'; FROM 'events.csv' LIMIT 20"),
    Case("stats", "stats events.csv --json", _MEASURES.lstrip()),
    Case("schema, JSON Schema", "schema events.csv --format jsonschema", _NULLS),
    Case("doc, HTML", "doc events.csv --output out.html", _MEASURES.lstrip() + _HISTOGRAMS),
    Case("plot, SVG", "plot events.csv --field amount --output out.svg", _AMOUNTS),
]
