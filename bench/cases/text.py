"""Reading text that is not plain CSV, and cells that need a declared type. "CSV to Parquet" is the clean case."""

from case import Case

WIDTHS = {
    "id": 9,
    "user_id": 9,
    "city": 8,
    "ts": 20,
    "amount": 8,
    "qty": 4,
    "status": 7,
    "email": 25,
    "token": 32,
}
TYPED = (
    "CAST(id AS BIGINT) AS id, CAST(user_id AS BIGINT) AS user_id, city, CAST(ts AS TIMESTAMP) AS ts, "
    "CAST(amount AS DECIMAL(18, 2)) AS amount, CAST(qty AS BIGINT) AS qty, status, email, token"
)
PATTERN = " ".join(f"(?P<{name}>[^ ]+)" for name in WIDTHS)


def run(statement: str) -> str:
    return f"import duckdb\nduckdb.sql({statement!r})"


def lines(name: str) -> str:
    return f"read_csv('{name}', columns={{line: 'VARCHAR'}}, delim='|', quote='', header=false, auto_detect=false)"


def write_lines(name: str, line: str) -> str:
    """Writes the events with no header, and with no space or null in a cell."""
    filled = "replace(ts::TEXT, ' ', 'T') AS ts, coalesce(qty, 0) AS qty, coalesce(status, 'no') AS status"
    events = f"SELECT * REPLACE ({filled})"
    return run(f"COPY (SELECT {line} FROM ({events} FROM 'events.parquet')) TO '{name}' (HEADER false, QUOTE '')")


def to_parquet(cells: list[str], source: str) -> str:
    named = ", ".join(f"{cell} AS {name}" for cell, name in zip(cells, WIDTHS, strict=True))
    return f"COPY (SELECT {TYPED} FROM (SELECT {named} FROM {source})) TO 'out.parquet'"


NAMES = ",".join(WIDTHS)
STARTS = [sum(list(WIDTHS.values())[:index]) + 1 for index in range(len(WIDTHS))]
ALIGNED = write_lines("events.txt", " || ".join(f"rpad({name}::TEXT, {width}, ' ')" for name, width in WIDTHS.items()))

CASES = [
    Case(
        "read text separated by ::",
        f"convert events.dat out.parquet --delimiter :: --names {NAMES}",
        "COPY (FROM read_csv('events.dat', delim='::', header=false)) TO 'out.parquet'",
        "out.parquet",
        write_lines("events.dat", f"concat_ws('::', {NAMES})"),
    ),
    Case(
        "read text separated by white space",
        f"convert events.txt out.parquet --delimiter whitespace --names {NAMES}",
        to_parquet(
            [f"cells[{index + 1}]" for index in range(len(WIDTHS))],
            f"(SELECT string_split_regex(line, ' +') AS cells FROM {lines('events.txt')})",
        ),
        "out.parquet",
        ALIGNED,
    ),
    Case(
        "read fixed widths",
        f"convert events.txt out.parquet --widths {','.join(map(str, WIDTHS.values()))} --names {NAMES}",
        to_parquet(
            [f"trim(substr(line, {start}, {width}))" for start, width in zip(STARTS, WIDTHS.values(), strict=True)],
            lines("events.txt"),
        ),
        "out.parquet",
        ALIGNED,
    ),
    Case(
        "read a log by a pattern",
        f"convert events.log out.parquet --line-pattern '{PATTERN}'",
        to_parquet(
            [f"found.{name}" for name in WIDTHS],
            f"(SELECT regexp_extract(line, '^{PATTERN}$', {list(WIDTHS)}) AS found FROM {lines('events.log')})",
        ),
        "out.parquet",
        write_lines("events.log", f"concat_ws(' ', {NAMES})"),
    ),
    Case(
        "read CSV with escapes",
        "convert escaped.csv out.parquet --escapechar '\\'",
        "COPY (FROM read_csv('escaped.csv', escape='\\')) TO 'out.parquet'",
        "out.parquet",
        run(
            "COPY (SELECT * REPLACE (city || ' \"old\"' AS city) FROM 'events.parquet') TO 'escaped.csv' (ESCAPE '\\')"
        ),
    ),
    Case(
        "read money and percentages",
        "convert usd.csv out.parquet --types amount:money,qty:percent",
        "COPY (SELECT * REPLACE (CAST(replace(replace(amount, '$', ''), ',', '') AS DECIMAL(18, 2)) AS amount, "
        "CAST(rtrim(qty, '%') AS DECIMAL(16, 0)) * 0.01 AS qty) FROM 'usd.csv') TO 'out.parquet'",
        "out.parquet",
        run("COPY (SELECT * REPLACE ('$' || amount AS amount, qty || '%' AS qty) FROM 'events.parquet') TO 'usd.csv'"),
    ),
]
