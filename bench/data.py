"""The benchmark's input: the same rows on every run."""

from pathlib import Path

from harness import query


def _pick(salt: int, count: int) -> str:
    return f"CAST(hash(i, {salt}) % {count} AS BIGINT)"


def events(folder: Path, rows: int) -> str:
    """Nine columns, about three rows for each user, and blanks in a tenth of qty and status."""
    name = f"events_{rows}.csv"
    if not (folder / name).exists():
        select = f"""
            SELECT i + 1 AS id, {_pick(1, max(1, rows // 3))} AS user_id,
                ['Berlin', 'Paris', 'Rome', 'Oslo', 'Lima', 'Cairo', 'Tokyo', 'Quito'][{_pick(2, 8)} + 1] AS city,
                TIMESTAMP '2026-01-01' + to_seconds({_pick(3, 31_000_000)}) AS ts,
                CAST({_pick(4, 100_000)} * 0.01 AS DECIMAL(9, 2)) AS amount,
                CASE WHEN {_pick(5, 10)} > 0 THEN {_pick(6, 50)} END AS qty,
                CASE WHEN {_pick(7, 10)} > 0 THEN ['new', 'paid', 'sent'][{_pick(8, 3)} + 1] END AS status,
                'user' || user_id || '@example.com' AS email, md5(CAST(i AS VARCHAR)) AS token
            FROM range({rows}) t(i)"""
        query(f"COPY ({select}) TO '{name}.part' (FORMAT csv)", folder)
        (folder / f"{name}.part").rename(folder / name)
    return name


def inputs(parent: Path, rows: int) -> Path:
    """A folder with the events in each format, their users, and nested records."""
    folder = parent / str(rows)
    if not (folder / "nested.jsonl").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "events.csv").unlink(missing_ok=True)
        (folder / "events.csv").hardlink_to(parent / events(parent, rows))
        query(
            """CREATE TABLE e AS FROM read_csv('events.csv', types={amount: 'DECIMAL(18, 2)'});
            COPY e TO 'events.jsonl';
            COPY e TO 'events.parquet';
            COPY (SELECT DISTINCT user_id, 'name' || user_id AS name FROM e WHERE user_id % 2 = 0 ORDER BY 1)
                TO 'users.csv';
            COPY (SELECT id, {id: user_id, email: email, address: {city: city}} AS user, amount,
                [city, coalesce(status, 'none')] AS tags FROM e) TO 'nested.jsonl'""",
            folder,
        )
    return folder
