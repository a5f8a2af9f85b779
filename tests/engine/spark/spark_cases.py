"""What Spark must answer as DuckDB does. A line is a query, or expressions that are selected for every row of `t`."""
# ruff: noqa: E501

from databases import ROWS, TYPES

_MORE = [
    (-3, "-0.5", -0.5, "ßŉǅᾀ İıΣAΣ K", True, "0001-01-01 00:00:00"),
    (15, "-99999.999", -0.0, "baaac,😀,,a.b", False, "9999-12-31 23:59:59.999999"),
    (-25, "15.555", 0.49999999999999994, "a\r\nb\x85\x0b&-]\\", None, "1582-10-10 12:00:00.000001"),
    (3, "1.005", 1.005, " 😀", True, "1969-12-31 23:59:59.5"),
]
T_ROWS = ROWS + [(n, *row[:5], row[5][:10], row[5], row[5]) for n, row in enumerate(_MORE, len(ROWS) + 1)]
_NUMERALS = (
    "0|-0|+7|007| 12 |\t1\n|\x011|1\x7f|\xa01|1 2||-|+|.|1.|.5|-.5|2.5|-2.5|1.49|0.0005|-0.0004|1e3|1e3.|1E-1|1.5e1|15e-1|1e|e1|1_000|1__0|_1|1_|1_0.1_1|"
    "0x1F|0X_1|-0x1|0x1f |0b101|0x|0xFFFFFFFFFFFFFFFF|0x1p3|1d|1f|1L|1,5|٣|1٣1|--1|+-1|127|128|2147483647|2147483648|-2147483648|9223372036854775807|"
    "9223372036854775808|-9223372036854775808|99999999999999999999999999999999999999|999999999999999.9995|1e999|1e-999|inf|-Infinity|+inf|NaN|-nan|infi|"
    "true|T|yes|N|no|FALSE| t|on|1|abc|0.12345678901234567890123456789"
)
_MOMENTS = (
    "2024-02-29|2023-02-29|2024-13-01|0001-01-01|0000-01-01|9999-12-31|12345-01-01|24-1-2|2024/1/2|2024 01 02|2024-01/02| 2024-01-02|2024-01-02 |2024|2024-01|20240102|"
    "2024-01-02x|2024-01-02T10:00|2024-01-02 1:2:3|2024-01-02 10:00:00.1234567|2024-01-02 10:00:00.|2024-01-02 24:00:00|2024-01-02 24:00:01|2024-01-02 25:00|2024-01-02 10:60|"
    "2024-01-02 23:59:60|2024-01-02 10:00Z|2024-01-02 10:00:00Z|2024-01-02 23:00:00-05|2024-01-02 10:00:00.5+05:30|2024-01-02 10:00+0530|2024-01-02 10:00:00 UTC|2024-01-02 10:00:00-00:30|"
    "2024-01-02  10:00:00 |2024-01-02 10|2024-01-02T|1582-10-10 00:00:00|10:00:00|today||abc|1/2/2024|31/12/99|01/02/69 |30/2/2024|1  jan 2024|1 January 2024|May 5, 2024 12:05 am|May 5, 2024 0:05 PM|"
    "1/2/2024 13:05:09.25|1/2/2024 +02|1/2/2024 -0130|Mon 1"
)
_FLOATS = "0 -0.0 1 0.1 1e-4 1.5e-5 0.002 123456789.125 0.185 0.0625 250 7.251600099945834e18 1e15 1e16 2e23 1e23 2.82879384806159e17 9007199254740993 9223372036854775808 -9223372036854775808 1.7976931348623157e308 5e-324 2.2250738585072014e-308 0.30000000000000004 -2.5 3.5 1e37 inf -inf nan"
_EXACT = "0 1 -1 0.5 -0.000000000000000001 9007199254740993.1 12345678901234567890.123456789012345678 -99999999999999999999.4"

# Each table's columns and rows.
TABLES = {
    "t": (", ".join(f"{name} {kinds[0]}" for name, kinds in TYPES.items()), T_ROWS),
    "numerals": ("s VARCHAR", [(text,) for text in (*_NUMERALS.split("|"), None)]),
    "moments": ("s VARCHAR", [(text,) for text in (*_MOMENTS.split("|"), None)]),
    "floats": ("f DOUBLE", [(text,) for text in (*_FLOATS.split(), None)]),
    "others": (
        "u UINTEGER, r FLOAT",
        [(0, 0.1), (4294967295, 1e-4), (7, 3.4e38), (1, 16777216), (2, -1.17e-7), (3, 2.5e17), (None, None)],
    ),
    "endless": (
        "dt DATE, ts TIMESTAMP, tz TIMESTAMPTZ",
        [(text,) * 3 for text in ("infinity", "-infinity", "2024-01-01", None)],
    ),
    "blobs": ("x BLOB", [(b"",), (b"\x00\xffa",), (None,)]),
    "decimals": ("d DECIMAL(38,18)", [(text,) for text in (*_EXACT.split(), None)]),
}

NUMBERS = r"""
i + id, d - i, d * 1.5, f * f, -d, +i, abs(i), @d, i / 0, f / 0, 1 / f, d / i, f // 2, i // -2, i % -3, d % 2, mod(f, 2), f % 0, d % 0.3, i & 6, i | 1, xor(i, 5), i >> 1
sign(i), sign(d), sign(f), round(i), trunc(i), round(d), round(f), floor(d), ceil(d), ceiling(f), floor(f), trunc(d), trunc(f), floor(i), pi()
round(i, -1), round(i, 2), round(d, 1), round(d, -1), round(d, 5), round(f, 2), round(f, -1), mod(i, 3), ceiling(d), id ^ 2, pow(id, 3), round(log(id), 9), round(log2(id), 9), round(d / 3, 4), greatest(i, d, f), least(s, 'a', NULL), greatest(b, false), least(dt)
i::HUGEINT * 100000000000 // 7, i::HUGEINT * 10000000000000000000 % 7, (i::HUGEINT * 12345678901234567890123)::DOUBLE, -i::HUGEINT, id::TINYINT // 2::TINYINT, random() < 1
SELECT f, round(f), floor(f), ceil(f), trunc(f), round(f, 2), round(f, 3), round(f, -2), sign(f), isnan(f), isinf(f), isfinite(f), f / f, f % 2, 2 % f, f > 1, f = f, greatest(f, 1), sqrt(f) FROM floats
SELECT f, left(ln(f)::VARCHAR, 12), left(log10(f)::VARCHAR, 12), left(exp(f)::VARCHAR, 12), pow(f, 2), f ** 0, pow(1, f), pow(-1, f) FROM floats
SELECT d, d + 1, d * 0, d % 7, round(d, 3), floor(d), ceil(d), trunc(d), d::DOUBLE, d::VARCHAR, d::HUGEINT, TRY_CAST(d AS BIGINT), TRY_CAST(d AS DECIMAL(4,1)), TRY_CAST(d AS DECIMAL(20,20))::VARCHAR, d::BOOLEAN FROM decimals
"""

CASTS = r"""
3.75::INT, (d + 1.25)::INT, f::INT, f::DECIMAL(10,2), i::VARCHAR, i::BOOLEAN, f::BOOLEAN, b::INT, b::DOUBLE, b::VARCHAR, i::DECIMAL(18,2), i::DOUBLE, d::DOUBLE, d::VARCHAR, TRY_CAST(i AS INT), TRY_CAST(i AS DECIMAL(3,2))
dt::VARCHAR, ts::VARCHAR, tz::VARCHAR, (dt - 400)::VARCHAR, (ts + INTERVAL 1 DAY)::VARCHAR, (tz - INTERVAL 3 YEAR)::VARCHAR, dt::TIMESTAMP, dt::TIMESTAMPTZ, ts::DATE, ts::TIMESTAMPTZ, tz::DATE, tz::TIMESTAMP, length(uuid()::VARCHAR)
SELECT f::VARCHAR, TRY_CAST(f AS INT), TRY_CAST(f AS BIGINT), TRY_CAST(f AS HUGEINT), TRY_CAST(f AS DECIMAL(18,3)), TRY_CAST(f AS DECIMAL(38,18)), f::BOOLEAN FROM floats
SELECT s, TRY_CAST(s AS TINYINT), TRY_CAST(s AS INT), TRY_CAST(s AS BIGINT), TRY_CAST(s AS HUGEINT), TRY_CAST(s AS DECIMAL(18,3)), TRY_CAST(s AS DECIMAL(38,0)), TRY_CAST(s AS DOUBLE), TRY_CAST(s AS BOOLEAN) FROM numerals
SELECT s, TRY_CAST(s AS DATE), TRY_CAST(s AS TIMESTAMP), TRY_CAST(s AS TIMESTAMPTZ) FROM moments
i::VARCHAR::BIGINT, d::VARCHAR::DECIMAL(12,2), f::VARCHAR::DOUBLE, b::VARCHAR::BOOLEAN, dt::VARCHAR::DATE, ts::VARCHAR::TIMESTAMP, tz::VARCHAR::TIMESTAMPTZ, CASE WHEN id < 0 THEN 'x'::INT END
SELECT u::BIGINT, u::DECIMAL(12,1), u::DOUBLE, u::VARCHAR, u::BOOLEAN, r::DOUBLE, r::VARCHAR, isfinite(r), max(u) OVER (), min(r) OVER (), hash(u) = hash(u) FROM others
SELECT dt::VARCHAR, ts::VARCHAR, tz::VARCHAR, isfinite(dt), isinf(ts), isfinite(tz), dt::TIMESTAMP::VARCHAR, ts::DATE::VARCHAR, ts::TIMESTAMPTZ::VARCHAR, tz::TIMESTAMP::VARCHAR, dt = ts, tz > now() FROM endless
TRY_CAST(i AS UTINYINT), TRY_CAST(i::DECIMAL(20,0) AS UBIGINT), (upper(md5(s))[:8] || '-0000-4000-8000-00000000000a')::UUID::VARCHAR
"""

TEXTS = r"""
s || 'x', strlen(s), length(s), starts_with(s, 'a'), ends_with(s, ''), contains(s, ''), strpos(s, '😀'), position('' IN s), replace(s, 'a', ''), replace(s, '', 'x'), repeat(s, id - 3), ascii(s), unicode(s), md5(s), sha1(s), sha256(s)
trim(s), ltrim(s), rtrim(s), trim(s, 'a😀'), ltrim(s, ''), rtrim(s, s), lpad(s, id::INT - 2, 'é.'), rpad(s, 4, '0'), upper(s), lower(s), concat(s, NULL, i), concat_ws(s, 'a', NULL, 'b'), concat_ws('-', s, s), printf('%s: %04X %d%%', s, id, i)
left(s, 2), left(s, i), right(s, 2), right(s, i), s[i], s[-1], s[2:], s[:-2], s[i:3], s[2:i], substr(s, 2), substr(s, 2, 3), substr(s, i), substr(s, i, 2), substr(s, 3, i), substr(s, -2, i), substring(s, 0, 2), substring(s FROM id FOR -3)
string_split(s, ','), string_split(s, ''), string_split('a.b', s), split_part(s, ',', 2), split_part(s, 'a', -1), split_part(s, ',', 0), split_part(s, '', 2), CASE WHEN id < 0 THEN error(s) ELSE s END, nullif(s, '')
s LIKE 'a_', s LIKE '%\%', s NOT LIKE s, s LIKE '_😀', s ILIKE '%İI%', s NOT ILIKE 'É%', s LIKE '%#%#_\%' ESCAPE '#', s NOT ILIKE 'A#%' ESCAPE '#', s SIMILAR TO 'a.'
regexp_matches(s, 'a$'), regexp_matches(s, '(?m)^b'), regexp_matches(s, 'a..b', 's'), regexp_matches(s, '(?i)é[ẞ]'), regexp_matches(s, 'k$', 'i'), regexp_matches(s, '*[', 'l'), regexp_full_match(s, 'A|', 'i'), regexp_full_match(s, '(a*)*'), regexp_matches(s, regexp_escape('a.b')), regexp_escape(s)
regexp_replace(s, 'a', 'b'), regexp_replace('aaa', 'a', 'b'), regexp_replace(s, 'a*', 'X', 'g'), regexp_replace(s, '', '-', 'g'), regexp_replace(s, '(a)|(b)', '<\21$\\\0>', 'g'), regexp_replace(s, '(\w)(.)', '\2\1'), regexp_replace(s, '\b', '|', 'g'), regexp_replace(s, '$', '!'), regexp_replace(s, 'a*?', 'X', 'g')
regexp_replace(s, '.', 'x', 'g'), regexp_replace(s, '\s', '_', 'g'), regexp_replace(s, '[[:space:][:upper:]]', '_', 'g'), regexp_replace(s, '[]a&&[-]', '_', 'g'), regexp_replace(s, '[^\W\d]', '_', 'gi'), regexp_replace(s, '\x85|\x{1F600}|\v|\101', '_', 'g'), regexp_replace(s, '\pL+', '_', 'g'), regexp_replace(s, '[\p{Greek}\PL]', '_', 'g'), regexp_replace(s, '(?i:[h-j])|\Q.b\E|{', '_', 'g'), regexp_replace(s, '(?U)a+', '_')
regexp_extract(s, '\d+'), regexp_extract(s, '(?P<x>a)|(b)', 2), regexp_extract(s, '(A)', 1, 'i'), regexp_extract_all(s, 'a*'), regexp_extract_all(s, '(\w)\W', 1), regexp_extract_all(s, '(?:ab|c)+|A', 0, 'i')
regexp_full_match('"' || repeat('a\"', 200000 + id) || '"', '"(?:[^"\\]|\\.)*"'), regexp_matches(repeat('"a":1,', 20000 + id) || ']', '^(?:"(?:[^"\\]|\\.)*"|[^"])*,\s*[\]}]')
char_length(s), prefix(s, 'a'), s ^@ 'a', suffix(s, 'a'), s ILIKE 'A#%' ESCAPE '#', s NOT LIKE 'a#_' ESCAPE '#', list_extract(s, 2), length(gen_random_uuid()::VARCHAR), length(uuidv4()::VARCHAR), printf('%.17e', f)
SELECT hex(x) FROM blobs
"""

TIMES = r"""
year(dt), quarter(ts), month(tz), day(dt), dayofmonth(ts), hour(dt), minute(ts), second(tz), millisecond(ts), microsecond(ts), dayofweek(dt), isodow(ts), dayofyear(tz), week(dt), isoyear(dt), epoch(ts), epoch(dt), epoch_us(tz), epoch_ms(ts), dayname(dt), monthname(ts), last_day(ts), isfinite(dt), isinf(ts)
extract(dow FROM dt), extract(epoch FROM tz), date_part('doy', ts), date_part('Years', dt), extract(second FROM ts), epoch_ms(i), make_timestamp(i), to_timestamp(f), make_date(2024, id % 12 + 1, id), 1 + dt, dt - 1, dt + id::INT, dt - DATE '2024-01-01'
date_trunc('year', dt), date_trunc('quarter', ts), date_trunc('month', tz), date_trunc('week', dt), date_trunc('day', ts), date_trunc('hour', tz), date_trunc('minute', ts), date_trunc('second', ts), date_trunc('millisecond', ts)
date_diff('day', TIMESTAMP '2024-01-30 23:00:00', ts), date_diff('year', dt, DATE '2024-01-01'), date_diff('quarter', ts, TIMESTAMP '2024-04-01'), date_diff('month', ts, TIMESTAMP '2024-02-01'), date_diff('week', dt, DATE '2024-01-08'), date_diff('hour', ts, TIMESTAMP '2024-02-01 00:30:00'), date_diff('minute', ts, TIMESTAMP '1960-01-01 00:00:30'), date_diff('second', ts, TIMESTAMP '2024-02-01'), date_diff('millisecond', ts, TIMESTAMP '2024-02-01')
date_diff('day', TIMESTAMPTZ '2024-01-30 23:00:00', tz), date_diff('year', tz, TIMESTAMPTZ '2024-01-01'), date_diff('quarter', tz, TIMESTAMPTZ '2024-04-01'), date_diff('month', tz, TIMESTAMPTZ '2024-02-01'), date_diff('hour', tz, TIMESTAMPTZ '2024-02-01 00:30:00'), date_diff('second', tz, TIMESTAMPTZ '1960-02-01'), date_trunc('week', tz), year(tz), week(tz), epoch(tz - TIMESTAMPTZ '2024-02-01')
dt + INTERVAL 1 MONTH, INTERVAL '1 year 2 days 03:00:00.5' + ts, tz - INTERVAL (id) DAY, ts - id * INTERVAL 1 HOUR, ts + INTERVAL 1 WEEK * 2, ts + -INTERVAL 1 QUARTER, ts + (INTERVAL 1 YEAR - INTERVAL 1 MINUTE), ts + (to_seconds(f) + to_milliseconds(id) + to_microseconds(i)), epoch(ts - TIMESTAMP '2024-02-01'), ts - TIMESTAMP '2024-01-01' > INTERVAL 1 MONTH, epoch(to_months(id::INT))
strftime(ts, '%Y-%m-%d %H:%M:%S.%f %y %-d/%-m %I%p %-I %-H %-M %-S %g {0}'''), strftime(dt, '%a %A %b %B %j %u %w %G-%V %%'), strftime(tz, '%c%z'), now() > tz, current_date > dt, current_localtimestamp() > ts, now() = current_timestamp, strptime(strftime(dt, '%d.%m.%Y'), ['%Y', '%d.%m.%Y'])
SELECT s, try_strptime(s, '%d/%m/%Y'), try_strptime(s, '%d/%m/%y'), try_strptime(s, '%Y%m%d'), try_strptime(s, ['%d %b %Y', '%d %B %Y']), try_strptime(s, '%b %-d, %Y %I:%M %p'), try_strptime(s, '%m/%d/%Y %T.%f'), try_strptime(s, '%d/%m/%Y %z'), try_strptime(s, '%a %d') FROM moments
yearweek(dt), day(ts - TIMESTAMP '2024-02-01'), extract(hour FROM ts - TIMESTAMP '2024-02-01'), minute(ts - dt), second(TIMESTAMP '2024-02-01' - ts), year(to_months(-7 * id::INT)), month(to_months(-7 * id::INT))
SELECT id, time_bucket(INTERVAL 15 MINUTE, ts), time_bucket(INTERVAL '1 week', dt), time_bucket(INTERVAL 5 HOUR, tz), time_bucket(INTERVAL 3 DAY, tz), time_bucket(INTERVAL 5 MONTH, ts), time_bucket(INTERVAL 1 YEAR, dt), time_bucket(INTERVAL 2 MONTH, tz), time_bucket(INTERVAL 7 HOUR, dt) FROM t WHERE year(dt) > 1
ts + INTERVAL (id) WEEK * 2, ts + -INTERVAL (id) QUARTER, ts + (INTERVAL (id) YEAR - INTERVAL (id) MINUTE), ts + INTERVAL (id) HOUR, weekday(dt), weekofyear(ts), today() > dt, transaction_timestamp() > tz, if(tz >= '1970-01-01', tz AT TIME ZONE 'Europe/Paris', NULL), if(tz >= '1970-01-01', tz AT TIME ZONE 'America/New_York', NULL), ts AT TIME ZONE 'UTC', datepart('dow', ts), datepart('epoch', tz), datediff('day', dt, dt + 1), datetrunc('day', ts)
"""

AGGREGATES = r"""
SELECT b, count(*), count(s), count(DISTINCT i), count_if(i > 0), sum(i), sum(DISTINCT i), sum(d), sum(b), sum(round(f)), avg(i), avg(d), avg(round(f)), min(s), max(s), min(b), max(tz), bool_and(i > 0), bool_or(i > 0) FROM t GROUP BY b
SELECT count(*), count_if(b), sum(i), avg(d), min(s), list(i), string_agg(s), first(s), median(i), stddev(i) FROM t WHERE id < 0
SELECT b, first(s), last(s), any_value(i), first(s ORDER BY i DESC, id), arg_max(s, id), arg_min(s, id), arg_max(id, i), arg_min(id, i), list(i), list(s ORDER BY d DESC, id), string_agg(s), string_agg(s, '|' ORDER BY s) FILTER (id > 1), sum(i) FILTER (i < 5) FROM t GROUP BY b
SELECT b, string_agg(DISTINCT s, '|' ORDER BY s), list(DISTINCT i ORDER BY i DESC), count(DISTINCT (i, s)), median(i), median(f + 1), quantile_cont(f + 1, 0.25), quantile_disc(i, 0.3), quantile_disc(s, 0.5), median(d) FROM t GROUP BY b
SELECT b, round(stddev(id), 9), round(stddev_pop(id), 9), round(var_samp(id), 9), round(var_pop(id), 9), round(corr(id, d), 9), round(covar_pop(id, f), 9), round(covar_samp(id, f), 9) FROM t GROUP BY b
SELECT round(corr(i, f), 9), stddev(i), var_pop(i) FROM t GROUP BY id
SELECT min(f), max(f), count(DISTINCT f) FROM floats
SELECT b, i > 0, grouping(b), grouping(b, i > 0), count(*), sum(id), max(b) FROM t GROUP BY ROLLUP (b, i > 0)
SELECT b, count(*) FROM t WHERE id < 0 GROUP BY CUBE (b)
SELECT 1 AS one, s, s, count(*) FROM t GROUP BY ALL HAVING count(*) > 1
SELECT 5 FROM t HAVING count(*) > 1
"""

WINDOWS = r"""
row_number() OVER (), rank() OVER (), dense_rank() OVER (ORDER BY i DESC), percent_rank() OVER (ORDER BY i NULLS FIRST), cume_dist() OVER (PARTITION BY b ORDER BY s), ntile(3) OVER (ORDER BY id), sum(i) OVER (), count(*) OVER (PARTITION BY b)
SELECT id, lag(i) OVER w, lead(s, 2) OVER w, lag(i, 1, id) OVER w, lag(i, -1) OVER w, lead(i) OVER w, lead(i, 2, 0) OVER w, lag(i IGNORE NULLS) OVER w, first_value(i) OVER w, last_value(i) OVER w, last_value(i IGNORE NULLS) OVER w, first_value(s IGNORE NULLS) OVER w, nth_value(i, 2) OVER w FROM t WINDOW w AS (PARTITION BY b ORDER BY id DESC)
sum(d) OVER (ORDER BY i), avg(i) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING), max(s) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING), count(i) OVER (ORDER BY i RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING), count_if(b) OVER (ORDER BY id), last_value(id) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
sum(id) OVER (ORDER BY i RANGE BETWEEN 2 PRECEDING AND 5 FOLLOWING), count(*) OVER (ORDER BY dt DESC RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW), sum(i) FILTER (b) OVER (ORDER BY id), count(*) FILTER (b) OVER (), count(DISTINCT s) OVER (PARTITION BY b)
SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY b ORDER BY i DESC, id) <= 2 ORDER BY id
SELECT b, sum(sum(id)) OVER (ORDER BY b) FROM t GROUP BY b
"""

RELATIONS = r"""
SELECT * REPLACE (i + 1 AS i) FROM t
SELECT p = q, x = y FROM (SELECT uuid() AS p, uuid() AS q, random() AS x, random() AS y FROM t)
SELECT a.id, o.id FROM t a FULL JOIN t o ON a.i = o.id AND a.b AND o.id > 1
SELECT a.id, o.id FROM t a LEFT JOIN t o ON a.i < o.id AND a.s IS NOT DISTINCT FROM o.s WHERE o.id IS NULL OR a.b
SELECT a.id, o.id FROM t a RIGHT JOIN t o ON a.i = o.id OR a.id + o.id = 3
SELECT a.id, o.id, o.one, a.two FROM (SELECT *, 2 AS two FROM t) a FULL JOIN (SELECT id, 1 AS one FROM t) o ON a.i = o.id
SELECT left('abc', o.n), 10 // o.n, o.n IS NULL, o.n::VARCHAR FROM t LEFT JOIN (SELECT 2 AS n) o ON t.b
SELECT id FROM t SEMI JOIN (SELECT i AS j FROM t) ON j = id
SELECT id FROM t ANTI JOIN (SELECT i AS j FROM t) ON j > id + 3000000
SELECT count(*) FROM floats a JOIN floats o USING (f) NATURAL JOIN (SELECT DISTINCT f FROM floats)
i IN (SELECT id FROM t), id IN (SELECT i FROM t), i NOT IN (SELECT id FROM t WHERE id < 0), EXISTS (FROM t WHERE id > 99), (SELECT max(i) FROM t), (SELECT i FROM t WHERE id < 0)
EXISTS (FROM t o WHERE o.i = t.id), i IN (SELECT o.i FROM t o WHERE o.b = t.b AND o.id <> t.id), (SELECT count(*) FROM t o WHERE o.i > t.i), (SELECT o.s FROM t o WHERE o.id = t.i)
id, (SELECT o.id FROM t o WHERE o.b = t.b ORDER BY o.d DESC, o.id LIMIT 1), (SELECT sum(o.id) + t.id FROM t o WHERE o.s = t.s), (SELECT t.i + 1)
i > ALL (SELECT id FROM t), i <= ANY (SELECT i FROM t WHERE id > 3), id <> ALL (SELECT i FROM t WHERE i > 0), id > ANY (SELECT o.i FROM t o WHERE o.b = t.b)
SELECT id FROM t WHERE i IN (SELECT id FROM t) AND id NOT IN (SELECT i FROM t WHERE i > 2) AND EXISTS (FROM t o WHERE o.id = t.id + 1)
SELECT id FROM t WHERE (i, b) IN (SELECT id, b FROM t)
SELECT t.id, o.n FROM t, LATERAL (SELECT count(*) AS n FROM t z WHERE z.i = t.i) o
SELECT i, s FROM t UNION SELECT id, 'a' FROM t UNION ALL SELECT 1.5, NULL
SELECT id, s FROM t WHERE b UNION ALL BY NAME SELECT dt, id FROM t ORDER BY id, dt
SELECT i FROM t EXCEPT ALL SELECT id FROM t
SELECT i, b FROM t INTERSECT ALL SELECT i, b FROM t WHERE id > 1
SELECT DISTINCT ON (b) b, id FROM t ORDER BY b DESC, i, id
SELECT DISTINCT ON (s) id FROM t
SELECT DISTINCT b FROM t ORDER BY b NULLS FIRST LIMIT 2
SELECT id FROM t ORDER BY s, id DESC OFFSET 3
SELECT id FROM (FROM t ORDER BY id LIMIT 5 OFFSET 2) WHERE b ORDER BY 1 LIMIT (SELECT 2)
SELECT id FROM t LIMIT 0
SELECT n FROM (SELECT k, v::INT AS n FROM (VALUES ('n', '1'), ('t', 'x')) x(k, v)) WHERE k = 'n'
SELECT b, count(NULL), sum(1) FROM (SELECT *, 5 AS k FROM t) GROUP BY ROLLUP (b, k) HAVING k IS NULL OR left('abc', k) = 'abc'
SELECT f::VARCHAR FROM floats WHERE f <> 0 ORDER BY f DESC
SELECT * FROM (VALUES (1, 'a', DATE '2024-01-01'), (2.5, NULL, NULL)) v(n, s, d), t WHERE id = n
SELECT * FROM range(3), range(10, 1, -4) r(a), generate_series(1, 2) g(b)
SELECT id, trim(part) FROM t, unnest(string_split(s, ',')) u(part)
SELECT id, n, x FROM t LEFT JOIN unnest(list_filter([i, id, NULL], lambda x: x > id)) WITH ORDINALITY u(x, n) ON true
SELECT a.id, n FROM (SELECT a.id, [a.i, o.id] AS l FROM t a JOIN t o USING (b)) a, unnest(l) WITH ORDINALITY u(x, n) WHERE x > 3
SELECT * FROM unnest(['b', NULL, 'a']) WITH ORDINALITY, range(2, 4) WITH ORDINALITY r(a, n)
SELECT id, n FROM t, range(id::INT, 4) r(n) WHERE EXISTS (FROM unnest([i, 2]) u(x) WHERE x = n)
SELECT day FROM (SELECT min(dt) AS low, max(dt) AS high FROM t WHERE year(dt) = 2024), generate_series(low, high, INTERVAL 1 WEEK) g(day)
SELECT day, count(id) FROM generate_series(DATE '2024-02-27', DATE '2024-03-01', INTERVAL 1 DAY) g(day) LEFT JOIN t ON dt = day GROUP BY 1
SELECT id, m FROM (FROM t WHERE id < 11), range(date_trunc('month', ts), TIMESTAMP '2024-03-01', INTERVAL 1 MONTH) g(m)
SELECT id, generate_series(tz, TIMESTAMPTZ '2024-02-29', INTERVAL 300 HOUR), range(ts, ts + INTERVAL 2 DAY, INTERVAL 1 DAY), generate_series(TIMESTAMP '2023-11-28 10:00', ts, INTERVAL 1 QUARTER) FROM t WHERE year(dt) IN (2023, 2024) OR dt IS NULL
SELECT * FROM (UNPIVOT (SELECT id, i, d FROM t) ON i, d INTO NAME k VALUE v)
SELECT * FROM (SELECT id, s, s || 'x' AS x FROM t) UNPIVOT INCLUDE NULLS (v FOR k IN (s, x))
WITH c AS MATERIALIZED (SELECT id, i FROM t) SELECT a.id, o.id FROM c a JOIN c o ON a.i = o.id
WITH c AS MATERIALIZED (SELECT id, random() AS r FROM t) SELECT count(*) FROM c a JOIN c o USING (id) WHERE a.r = o.r
SELECT id, 10 // i FROM t WHERE i <> 0 AND 10 // i > 0
SELECT id FROM (SELECT id, 10 // i AS q FROM (FROM t WHERE i <> 0)) WHERE q > 0
SELECT * FROM (PIVOT t ON b IN (true, false) USING sum(id) GROUP BY s)
i BETWEEN 0 AND id, i NOT IN (1, NULL), i IS DISTINCT FROM id, b IS NOT TRUE, coalesce(i, d), ifnull(s, 'x'), if(b, i, f), CASE i WHEN 7 THEN 'x' END, NULL, NULL + 1, NULL::DATE
"""

# The forms of lists and JSON that test_spark_nested.py leaves out.
NESTED = r"""
list_transform([i, id], lambda x: x + i), list_filter([i, id], lambda x, n: x > n), length([i]), array_length([s]), contains([i], 7), list_extract([i], 1), list_pack(), [i, id][:], json_array(), json_object(), json_valid(s), to_json(s)::VARCHAR, struct_extract_at((i, s), 1)
array_to_json([i]), row_to_json({'i': i}), json_quote(s), from_json(json_object('i', i), '{"i": "BIGINT"}'), json_extract_path(to_json([s]), 0), json_extract_path_text(to_json(s), '$'), json_extract_string(to_json([s]), 0)
SELECT min((i, s)), max([i]), min((i, s), 2), max((i, s), 2) FROM t
"""

# Every group of cases. A file of cases of its own joins here.
ANSWERED = (NUMBERS, CASTS, TEXTS, TIMES, AGGREGATES, WINDOWS, RELATIONS, NESTED)

# Both engines stop.
FAILING = r"""
i * 9223372036854775807
id::TINYINT * 100::TINYINT
id // i
d % i
f // 0
i::INT
d::DECIMAL(4,1)
CAST(f * 1e300 AS BIGINT)
s::INT
s::DATE
strptime(s, '%Y')
error(s)
lpad(s, 5, '')
make_date(2023, 2, id + 20)
id, (SELECT i FROM t)
id, (SELECT o.id FROM t o WHERE o.s = t.s)
SELECT (-9223372036854775807 - id) // -1 FROM t WHERE id = 1
SELECT d::DECIMAL(18,3) * 100000000000000::DECIMAL(18,0) FROM t
"""

# With the words that the refusal has.
REFUSED = {
    "SELECT s GLOB 'a*' FROM t": "GLOB",
    "SELECT s LIKE s ESCAPE '#' FROM t": "LIKE",
    r"SELECT regexp_matches(s, '\B') FROM t": r"\B",
    "SELECT hash(s) FROM t": "hash()",
    "SELECT json_extract_path(s, 'a') FROM t": "json_extract_path()",
    "SELECT jaccard(s, s) FROM t": "jaccard()",
    "SELECT regexp_matches(s, s) FROM t": "a regular expression that is not written out",
    "SELECT dt::TIMESTAMP_NS FROM t": "TIMESTAMP_NS",
    "SELECT INTERVAL (i) DAY FROM t": "INTERVAL",
    "SELECT strftime(dt, '%U') FROM t": "%U",
    "SELECT date_trunc('century', dt) FROM t": "'century'",
    "SELECT s COLLATE NOCASE = 'a' FROM t": "COLLATE",
    "SELECT * FROM t JOIN t o ON random() < 0.5 AND t.i = o.i": "random()",
    "SELECT dt::TIMESTAMP AT TIME ZONE 'Europe/Paris' FROM t": "AT TIME ZONE",
    "SELECT sum(i) OVER (ORDER BY i ROWS BETWEEN 1 PRECEDING AND 3 PRECEDING) FROM t": "ends before it starts",
    "SELECT * FROM range((SELECT max(i) FROM t))": "a subquery in range()",
    "SELECT time_bucket(INTERVAL (i) DAY, dt) FROM t": "a step of time_bucket()",
    "SELECT * FROM t USING SAMPLE 1": "SAMPLE",
    "SELECT * FROM t ASOF JOIN t o USING (i)": "ASOF JOIN",
    "WITH RECURSIVE r(n) AS (SELECT i FROM t UNION SELECT n FROM r) FROM r": "WITH RECURSIVE",
}
