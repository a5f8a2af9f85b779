"""Everyday SQL that is translated from and to PostgreSQL, and the awkward rows that it runs on."""
# ruff: noqa: E501

from translation_cases import cases

from tidegate.connectors.postgres.dialect import described

NATIVE = {
    "id": "integer",
    "n": "integer",
    "big": "bigint",
    "d": "numeric(12,3)",
    "f": "double precision",
    "s": "text",
    "b": "boolean",
    "dt": "date",
    "ts": "timestamp without time zone",
    "tz": "timestamp with time zone",
    "j": "jsonb",
    "u": "uuid",
}
COLUMNS = [described(name, native) for name, native in NATIVE.items()]
TABLES = {"t": ("everyday", COLUMNS)}
_UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
_VALUES = [
    (
        7,
        1234,
        "2.5",
        2.5,
        "Ann@x.org",
        True,
        "2024-01-31 23:59:59.999999",
        '{"a": "x", "n": 3, "o": {"k": "é😀"}, "l": [1, "b"]}',
    ),
    (
        -7,
        -1001,
        "-2.5",
        -0.125,
        "a,b,,c",
        False,
        "2024-02-29 00:00:00",
        '{"a": "", "n": 1.50, "o": {"k": null}, "l": []}',
    ),
    (0, 0, "0", 0.0, "", False, "2024-11-03 01:30:00", '{"a": null, "n": -20.0, "o": 1, "l": {"0": 1}, "a.b": true}'),
    (None, None, None, None, None, None, None, None),
    (
        3,
        3000000000,
        "99.995",
        1.005,
        "Éß ü😀  e\u0301",
        True,
        "2024-03-10 02:30:00.5",
        '{"a": "say \\"1.0\\"\\n", "n": 0.25, "l": [null, 2.10]}',
    ),
    (2, 7, "-0.005", 1234.5, " 50%_\\ \t+1 (555) 12\n", None, "1969-07-20 20:17:40", "[1, 2]"),
    (1, 100, "1", 0.285, "xxaxx", True, "2021-01-03 12:00:00", "null"),
    (7, 5, "3.125", -2.675, "it's", False, "0987-12-31 06:00:00", '{"*": 1, "a": "null", "n": 0}'),
]
ROWS = [
    (n, *row[:6], row[6] and row[6][:10], row[6], row[6], row[7], row[7] and _UUID) for n, row in enumerate(_VALUES, 1)
]

# Written alike in both dialects.
_BOTH = r"""
md5(s), md5(coalesce(cast(n AS text), '-') || '-' || coalesce(cast(u AS text), '')), b::text, 'x' || b, d::numeric(9, 2)::text
split_part(s, ',', 1), split_part(s, ',', 3), split_part(s, ',', 9), split_part(s, 'ü😀', -1), split_part(s, 'xx', -2)
concat_ws('-', s, n, NULL), concat_ws(s, 'a', 'b'), concat_ws('', b), concat(b, dt), repeat(s, n), translate(s, 'aé,aÉ', 'Xy')
lpad(s, 7, 'é-'), rpad(s, 3, '0'), lpad(s, 0, 'x'), trim(s, 'x '), ltrim(s, 'xÉ'), rtrim(s, ''), left(s, n), right(s, n), right(s, -2)
regexp_replace(s, '[^0-9]', '', 'g'), regexp_replace(s, 'x+', '-'), regexp_replace(s, '^(.)(.*)$', '\2&\1'), regexp_replace(s, '\s+', ' ', 'g')
regexp_replace(s, '^x', '', 'g'), regexp_replace(s, 'x*$', '!'), regexp_replace(s, '(x*)a?x{1,2}', '<\1>', 'g')
j ->> 'a', j ->> 'n', j -> 'o' ->> 'k', j -> 'l' ->> 0, j -> 'l' ->> 1, j -> 'l' ->> -1, j ->> 'a.b', j ->> 'none', j ->> 1
coalesce(j -> 'o' ->> 'k', j -> 1 ->> 'k', 'none'), upper(j -> 'l' ->> 1)
extract(week FROM dt), extract(doy FROM ts), extract(isodow FROM tz), extract(isoyear FROM dt), extract(second FROM ts), date_part('month', ts)
extract(epoch FROM ts), extract(epoch FROM tz), extract(epoch FROM dt), extract(epoch FROM ts - TIMESTAMP '2024-01-01'), date_trunc('second', ts)
ts + INTERVAL '1 year 1 month -2 days 3 hours', dt - INTERVAL '1 month 1 day', ts + n * INTERVAL '1 month', INTERVAL '2 days' * n + dt, ts + '90 minutes'::interval
SELECT id, tz AT TIME ZONE 'America/New_York', ts AT TIME ZONE 'America/New_York', (tz AT TIME ZONE 'Asia/Kolkata')::date FROM t WHERE id NOT IN (6, 8)
make_date(2024, id, 28), sign(n), sign(d), sign(f), trunc(d), trunc(d, 2), power(n, 2), power(f, 2), sqrt(id), ln(id), exp(n), f::numeric(16, 2)
SELECT b, string_agg(s, '|' ORDER BY id DESC), string_agg(DISTINCT n::text, ',' ORDER BY n::text), string_agg(s, '' ORDER BY id) FILTER (WHERE n > 2) FROM t GROUP BY b
SELECT stddev(f), stddev_samp(f), stddev_pop(f), variance(f), var_pop(f) FILTER (WHERE b), bool_or(b), bool_and(b) FROM t
SELECT b, percentile_cont(0.5) WITHIN GROUP (ORDER BY n), percentile_cont(0.9) WITHIN GROUP (ORDER BY f) FILTER (WHERE id > 1) FROM t GROUP BY b
SELECT id, ntile(3) OVER w, percent_rank() OVER w, cume_dist() OVER w, lag(n, 1, 0) OVER w, lead(s, 2, 'none') OVER w FROM t WINDOW w AS (ORDER BY id)
SELECT id, sum(n) OVER (w ORDER BY id), sum(n) OVER (w ORDER BY n RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t WINDOW w AS (PARTITION BY b)
SELECT DISTINCT ON (b) b, id FROM t ORDER BY b, n DESC, id
SELECT x, y FROM generate_series(1, 7, 3) AS g(x), generate_series(2, 1, -1) AS h(y)
SELECT x::date FROM generate_series(DATE '2024-01-31', DATE '2024-05-01', INTERVAL '1 month') AS g(x)
SELECT x FROM generate_series(3, (SELECT min(id) FROM t)) AS g(x)
SELECT id, label FROM t JOIN (VALUES (7, 'seven'), (0, NULL)) AS v(n, label) USING (n)
"""

_FROM = r"""
d / 3, n / 3.0, big / 7.0, 1 / nullif(d, 0), d / -0.007, n / 2, big / 2, big::numeric / 3, 100.0 * n / nullif(big, 0) > 1, f / 3
big::numeric(16, 2) / 100, n / 100.0, big / 1000.0, big / 1e3, (big / 100)::numeric(16, 2), round(d / 3, 2), round(n / 7.0 * 100, 1), d / 3 / 7
SELECT sum(n) / count(*), sum(big) / count(*), sum(d) / count(*), sum(length(s)) / 3, sum(CASE WHEN b THEN 1 ELSE 0 END) / 2, sum(big::int) FILTER (WHERE id < 3) / 2 FROM t
SELECT b, avg(n), avg(big), avg(d), avg(f), round(avg(d), 2), avg(d) FILTER (WHERE id < 0) FROM t GROUP BY b
SELECT b, stddev(n), stddev_pop(d), variance(d), var_pop(n), stddev(big), round(stddev(d), 3) FROM t GROUP BY b
d / avg(d) OVER (), d / sum(d) OVER (), avg(n) OVER (ORDER BY id), extract(year FROM dt) / 10, date_part('year', dt) / 10, round(n) / 2, floor(n) / 2
WITH c AS (SELECT *, d * 2 AS twice FROM t) SELECT id, twice / 3, (SELECT max(d) FROM c) / 7 FROM c WHERE n = '7' OR b = 'f'
f::numeric, round(f::numeric, 2), (f / 3)::numeric, d::float, (d / 3)::float, d::text, d::numeric::text, round(n, 2)::text, round(d, 5)::text, s::varchar(3)
ts::text, tz::text, n::smallint, n::boolean, ts::text::timestamp, tz::text::timestamptz, ts::text::date, n::text::int, u::text::uuid = u, NULL::int / 2
'2024-01-01T10:00:00Z'::timestamptz, ('2024-01-01 10:00' || '+02')::timestamp, (j ->> 'n')::numeric, (j ->> 'n')::float, (j ->> 'a.b')::boolean
j #>> '{o,k}', json_extract_path_text(j::json, 'o', 'k'), j #> '{o}' ->> 'k', '{"n": 12345678901234567890123.10}'::jsonb ->> 'n', '{"n": [1.00]}'::json -> 'n' ->> 0
substring(s FROM position('@' IN s) + 1), substr(s, n), substr(s, n - 3, 4), substr(s, 0, 3), substring(s FROM '[a-z]+'), substring(s FROM '@(.*)\.')
s ~* '^ann@[W-Z]', s !~* 'X', regexp_replace(s, '[^a-c]', '', 'gi'), s LIKE '%' || n || '%', s ILIKE 'ANN' || '%', n = ANY(ARRAY[7, NULL]), s <> ALL(ARRAY['', 'x'])
to_char(ts, 'YYYY-MM-DD HH24:MI:SS.MS'), to_char(dt, 'yyyymmdd'), to_char(tz, 'IYYY-"W"IW ID'), to_char(dt, 'YYYY "Q"Q'), to_char(ts, 'HH12:MI AM US')
to_char(dt, 'FMMonth FMDD, YY'), to_char(dt, 'Month/Day/Mon/Dy/MON/DY/FMDay/DDD/FMMM')
to_date(to_char(dt, 'DD/MM/YYYY'), 'DD/MM/YYYY'), to_timestamp(to_char(ts, 'YYYYMMDD HH24:MI'), 'YYYYMMDD HH24:MI'), to_timestamp(big), to_timestamp(f)
extract(day FROM ts - dt), extract(hour FROM tz - TIMESTAMP '2024-01-01'), ts - dt > INTERVAL '12 hours', date_trunc('month', dt), ts + INTERVAL '1.5 hours'
extract(year FROM age(DATE '2025-03-01', ts)), extract(month FROM age(dt, DATE '2023-01-31')), extract(day FROM age(DATE '2025-03-01', ts)), extract(epoch FROM age(ts, DATE '2020-03-30'))
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY s), percentile_disc(0) WITHIN GROUP (ORDER BY d), percentile_cont(0.3) WITHIN GROUP (ORDER BY d) FROM t
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY d), string_agg(s, ','), array_agg(n), stddev(d), avg(d) FROM t WHERE id < 0
SELECT array_agg(n ORDER BY id), array_agg(DISTINCT b), string_agg(DISTINCT s, ',') FROM t
SELECT upper(j ->> 'a'), d / 3 + 1, count(*) FROM t GROUP BY j ->> 'a', d / 3 HAVING d / 3 > 0
SELECT string_agg(DISTINCT j ->> 'a', ','), string_agg(DISTINCT d::text, ',' ORDER BY d::text DESC) FROM t
SELECT extract(epoch FROM avg(ts - dt)) FROM t
SELECT n / 2 + 1, to_char(dt, 'YYYY') || 'x' FROM t GROUP BY n / 2, to_char(dt, 'YYYY')
count(*) OVER (PARTITION BY j ->> 'a', n / 2, d / 3, d::text), rank() OVER (ORDER BY d / 3), current_date - dt > 365, extract(year FROM age(dt))
SELECT a.id, o.id FROM t a JOIN t o ON (a.j ->> 'n')::numeric = o.n
SELECT b, n, sum(d) FROM t GROUP BY ROLLUP (b, n)
SELECT t.id, x.other FROM t LEFT JOIN LATERAL (SELECT o.id AS other FROM t o WHERE o.n > t.n ORDER BY o.id LIMIT 1) x ON TRUE
SELECT id, g / 2 FROM t, generate_series(1, n) AS g
SELECT generate_series(DATE '2024-01-01', DATE '2024-01-03', '1 day')
"""

_TO = r"""
strftime(ts, '%Y-%m-%d %H:%M:%S.%f'), strftime(dt, '%Y%m%d'), strftime(tz, '%G-W%V %u Q'), strftime(ts, '%B %-d, %y %I%p %a %b %A %j %g %-m')
epoch(ts), week(dt), isodow(ts), dayofyear(tz), date_diff('month', dt, DATE '2024-03-01'), date_diff('year', ts, DATE '2024-01-01'), dt + INTERVAL (n) DAY
j ->> '$.o.k', j ->> '$.l[1]', json_extract_string(j, '$.a'), (big / 100)::numeric(16, 2), (n / 8)::numeric(9, 2)
SELECT median(n), quantile_cont(f, 0.25), stddev(n), variance(d) FROM t
"""
FROM_POSTGRES = [query for query, _ in cases(_BOTH + _FROM.lstrip())]
TO_POSTGRES = [query for query, _ in cases(_BOTH + _TO.lstrip())]
