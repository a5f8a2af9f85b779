"""What PostgreSQL's operations mean in DuckDB."""

from tidegate.sql.translate.forms import BEFORE_1970, MORE_FIELDS, SPREADS, TRIMS
from tidegate.sql.translate.source_forms import (
    EXACT_TYPES,
    KEEPS_SHARP_S,
    NONZERO,
    ROUNDS_FLOATS_TO_EVEN,
    as_text,
    average_unless,
    let,
    only_for,
    stop,
    unless_exact,
    writer_from,
)


def _on_one(result: str) -> str:
    """A spelling that uses its first operand, $v, more than once."""
    return let([{"v": "{0}"}], result)


def _read(pattern: str, kind: str, text: str = "$v") -> str:
    """A cast of text, for the spellings that the two databases read alike."""
    refusal = stop(f"a text is not a plainly written {kind.lower()}, so PostgreSQL may read it otherwise")
    plain = _on_one(f"CASE WHEN NOT REGEXP_FULL_MATCH($v, ' *{pattern} *') THEN {refusal} ELSE {text} END")
    return f"CAST({plain} AS {kind})"


def _json_at(path: str, is_in_doubt: str, doubt: str) -> str:
    """A part of a document. Its numbers are taken out as strings, since DuckDB would make 1.5 of 1.50."""
    marked = r"""REGEXP_REPLACE($v, '("(?:[^"\\]|\\.)*")|(-?\d[\d.eE+-]*)', '\1' || CHR(1) || '\2' || CHR(2), 'g')"""
    quoted = f"""REPLACE(REPLACE(REPLACE({marked}, CHR(1) || CHR(2), ''), CHR(1), '"_tg_number '), CHR(2), '"')"""
    exact = rf"""REGEXP_REPLACE(JSON_EXTRACT({quoted}, {path}), '"_tg_number ([^"]*)"', '\1', 'g')"""
    may_be_respelt = r"""REGEXP_MATCHES($part, '(^|[:,\[])(-?\d+[.e]|-?0\b)')"""
    part = f"CASE WHEN {is_in_doubt} THEN {stop(doubt)} WHEN {may_be_respelt} THEN {exact} ELSE $part END"
    stages = [{"v": "CAST({0} AS VARCHAR)"}, {"part": f"CAST(JSON_EXTRACT($v, {path}) AS VARCHAR)"}]
    return f"CAST({let(stages, part)} AS JSON)"


# PostgreSQL's numeric has no limit.
_KEEPS_ALL_PLACES = (
    "CASE WHEN REGEXP_MATCHES(CAST({0} AS VARCHAR), '\\.\\d{{9}}0*[1-9]|[eE]-')"
    " THEN ERROR('a cast to numeric would keep only 9 places here: give it a size, such as numeric(38, 18)')"
    " ELSE CAST({0} AS DECIMAL(38, 9)) END"
)
# A float becomes a decimal by its first 15 digits, and a real by its first 6.
_FLOAT_DIGITS = "PRINTF(CASE WHEN TYPEOF({0}) = 'FLOAT' THEN '%.6g' ELSE '%.15g' END, {0})"
_FLOAT_WITH_ALL_PLACES = _on_one(
    f"CASE WHEN ABS($v) < 1e-9 AND $v <> 0 THEN {stop('a float is too small for numeric here: round it')}"
    f" ELSE CAST({_FLOAT_DIGITS.format('$v')} AS DECIMAL(38, {{1}})) END"
)
# One with more than 18 places is a quotient, which is padded here.
_FIXED_DECIMALS = r"|DECIMAL\(\d+,(\d|1[0-8])\)"
_DAY = r"\d{{4}}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"
_OFFSET = r"(Z|[-+]\d\d(:?\d\d)?)"
_TIME = f"{_DAY}({_CLOCK}{_OFFSET}?)?"
_WITHOUT_OFFSET = f"REGEXP_EXTRACT($v, '{_DAY}({_CLOCK})?')"
_MICROSECONDS = "(CAST({} AS DECIMAL(24, 0)) * 0.000001)"
# The characters that are white space under some collations only.
_DOUBTFUL_SPACE = (
    r"[\x1c-\x1f\x85\xa0\x{{1680}}\x{{180e}}\x{{2000}}-\x{{200a}}\x{{2028}}\x{{2029}}\x{{202f}}\x{{205f}}\x{{3000}}]"
)
_SORTED = "LIST_SORT(LIST({0}) FILTER (WHERE {0} IS NOT NULL))"
# PostgreSQL divides months, days and time apart, as floats, and carries each rest down, rounded to six places.
_AVERAGE_INTERVAL = let(
    [
        {
            "months": "SUM(YEAR({0}) * 12 + MONTH({0})){over} / NULLIF(COUNT({0}){over}, 0)",
            "days": "SUM(DAY({0})){over} / NULLIF(COUNT({0}){over}, 0)",
            "micros": "SUM((HOUR({0}) * 60 + MINUTE({0})) * 60000000 + MICROSECOND({0})){over} / COUNT({0}){over}",
        },
        {"carried": "ROUND_EVEN(($months - TRUNC($months)) * 30 * 1e6, 0) / 1e6"},
        {"seconds": "ROUND_EVEN(($days - TRUNC($days) + $carried - TRUNC($carried)) * 86400 * 1e6, 0) / 1e6"},
        {"more": "TRUNC($seconds / 86400)"},
    ],
    "TO_MONTHS(CAST(TRUNC($months) AS INTEGER)) + TO_DAYS(CAST(TRUNC($days) + TRUNC($carried) + $more AS INTEGER))"
    " + TO_MICROSECONDS(CAST(ROUND_EVEN($micros + ($seconds - $more * 86400) * 1e6, 0) AS BIGINT))",
)

_NUMBERS = {
    # On floats this is plain division.
    "divide": unless_exact("DECIMAL.*", f"({{0}} // {NONZERO})"),
    "quotient": f"({{0}} // {NONZERO})",
    "avg": average_unless(EXACT_TYPES),
    "round": ROUNDS_FLOATS_TO_EVEN,
    "sign number": "CAST_TO_TYPE(SIGN({0}), {0})",
    "trunc decimal integer": "TRUNC({0}, {1})",
    "power number number": let(
        [{"v": "POWER({0}, {1})"}], f"CASE WHEN NOT ISFINITE($v) THEN {stop('a power has no finite value')} ELSE $v END"
    ),
    **{f"{name} number": f"{name.upper()}({{0}})" for name in ("sqrt", "ln", "exp")},
    **{f"{name} number": f"{name.upper()}({{0}}){{over}}" for name in SPREADS},
    "percentile_cont number number": let(
        [{"v": _SORTED}, {"at": "CAST({1} AS DOUBLE) * (LEN($v) - 1)"}, {"low": "CAST(FLOOR($at) AS BIGINT) + 1"}],
        "CASE WHEN $at = FLOOR($at) THEN $v[$low] ELSE $v[$low] + ($at - FLOOR($at)) * ($v[$low + 1] - $v[$low]) END",
    ),
    "percentile_disc sorted number": let(
        [{"v": _SORTED}], "$v[GREATEST(CAST(CEIL(CAST({1} AS DOUBLE) * LEN($v)) AS BIGINT), 1)]"
    ),
    "ntile integer": "NTILE({0}){over}",
    **{name: f"{name.upper()}(){{over}}" for name in ("percent_rank", "cume_dist")},
    **{f"{name} equal integer equal": f"{name.upper()}({{0}}, {{1}}, {{2}}){{over}}" for name in ("lag", "lead")},
    "series integer integer integer": "UNNEST(GENERATE_SERIES({0}, {1}, {2}))",
}
_CASTS = {
    "to_text": as_text(_FIXED_DECIMALS),
    "to_text decimal": only_for(f".*INT(EGER)?{_FIXED_DECIMALS}", "CAST({0} AS VARCHAR)", "a cast to text"),
    **{f"to_text {kind}": "CAST({0} AS VARCHAR)" for kind in ("boolean", "uuid", "time")},
    "to_numeric": _KEEPS_ALL_PLACES,
    "to_decimal float integer integer": f"CAST({_FLOAT_DIGITS} AS DECIMAL({{1}}, {{2}}))",
    "to_all_places float integer": _FLOAT_WITH_ALL_PLACES,
    # DuckDB's own cast of a long decimal can miss the nearest float.
    "to_nearest_float decimal": "CAST(CAST({0} AS VARCHAR) AS DOUBLE)",
    "to_integer text": _read(r"[-+]?\d+", "BIGINT"),
    "to_float text": "CAST({0} AS DOUBLE)",
    "to_date text": _read(_TIME, "DATE", f"REGEXP_EXTRACT($v, '{_DAY}')"),
    "to_timestamp text": _read(_TIME, "TIMESTAMP", _WITHOUT_OFFSET),
    "to_instant text": _read(_TIME, "TIMESTAMPTZ"),
    "to_uuid text": "CAST({0} AS UUID)",
    "to_json text": "CAST({0} AS JSON)",
    **dict.fromkeys(("to_boolean text", "to_boolean integer"), "CAST({0} AS BOOLEAN)"),
}
_TEXT = {
    "upper": KEEPS_SHARP_S,
    "md5 text": "MD5({0})",
    "split_part text text integer": "SPLIT_PART({0}, {1}, {2})",
    "translate text text text": "TRANSLATE({0}, {1}, {2})",
    **{f"{name} text integer text": f"{name.upper()}({{0}}, {{1}}, {{2}})" for name in ("lpad", "rpad")},
    "repeat text integer": "REPEAT({0}, {1})",
    **{f"{name}_of text text": f"{name.upper()}({{0}}, {{1}})" for name in TRIMS},
    "left_by text integer": "LEFT({0}, {1})",
    "right_by text integer": "RIGHT({0}, {1})",
    # Positions before the first count, and hold nothing.
    "slice text integer integer": let(
        [{"v": "{0}", "start": "CAST({1} AS BIGINT)", "length": "{2}"}],
        f"CASE WHEN $length < 0 AND $v IS NOT NULL THEN {stop('negative substring length not allowed')}"
        " WHEN $start + $length IS NOT NULL"
        " THEN SUBSTR($v, GREATEST($start, 1), GREATEST($start + $length - GREATEST($start, 1), 0)) END",
    ),
    "replace_matches text text text text": "REGEXP_REPLACE({0}, {1}, {2}, {3})",
    "first_match text text integer": "CASE WHEN REGEXP_MATCHES({0}, {1}) THEN REGEXP_EXTRACT({0}, {1}, {2}) END",
    "like_any_pattern text text": r"({0} LIKE {1} ESCAPE '\')",
    "with_sure_spaces text": _on_one(
        f"CASE WHEN REGEXP_MATCHES($v, '{_DOUBTFUL_SPACE}')"
        f" THEN {stop('a text has a space outside ASCII, which only some collations match: list the spaces in [ ]')}"
        " ELSE $v END"
    ),
}
_JSON = {
    "json_member json text": _json_at(
        """'$."' || {1} || '"'""",
        "LEN(LIST_FILTER(JSON_KEYS($v), LAMBDA _tg_key: _tg_key = {1})) > 1",
        "a JSON object has a key twice: store it as jsonb",
    ),
    "json_item json integer": _json_at(
        "'$[' || CASE WHEN {1} < 0 THEN '#' ELSE '' END || {1} || ']'",
        "{1} IN (0, -1) AND JSON_TYPE($v) NOT IN ('ARRAY', 'OBJECT', 'NULL')",
        "a JSON value that is read by position is not an array",
    ),
    "json_text json": let(
        [{"v": "CAST({0} AS VARCHAR)"}],
        f"CASE WHEN LEFT($v, 1) IN ('[', CHR(123)) THEN {stop('->> gives an object or an array here: use ->')}"
        r" WHEN REGEXP_MATCHES($v, '^(-?[\d.]+[eE]|-0(\.0+)?$)')"
        f" THEN {stop('json and jsonb spell a number differently here: store it as jsonb')}"
        """ WHEN LEFT($v, 1) = '"' THEN JSON_EXTRACT_STRING($v, '$') ELSE NULLIF($v, 'null') END""",
    ),
}
_TIMES = {
    **{f"{unit}_of time": f"EXTRACT({unit.upper()} FROM {{0}})" for unit in MORE_FIELDS},
    **{
        f"{unit}_of interval": f"EXTRACT({unit.upper()} FROM {{0}})"
        for unit in ("year", "month", "day", "hour", "minute")
    },
    "epoch_of time": _MICROSECONDS.format("EPOCH_US({0})"),
    # A year has 365.25 days in PostgreSQL, and 360 in DuckDB.
    "epoch_of interval": _MICROSECONDS.format("EPOCH_US({0}) + YEAR({0}) * 453600000000"),
    "second_of time": _MICROSECONDS.format("MICROSECOND({0})"),
    "subtract day day": "({0} - {1})",
    "age day day": "AGE(CAST({0} AS TIMESTAMP), CAST({1} AS TIMESTAMP))",
    "avg_of interval": _AVERAGE_INTERVAL,
    "start_of_second time": "DATE_TRUNC('second', {0})",
    "format_time day text": "STRFTIME({0}, {1})",
    "parse_time text text": "CAST(STRPTIME({0}, {1}) AS TIMESTAMPTZ)",
    "from_epoch number": "TO_TIMESTAMP({0})",
    "make_date integer integer integer": "MAKE_DATE({0}, {1}, {2})",
    "since_1970 time": f"CASE WHEN {{0}} < '1970-01-01' AND ISFINITE({{0}}) THEN {stop(BEFORE_1970)} ELSE {{0}} END",
    **dict.fromkeys(("in_zone instant text", "in_zone timestamp text"), "TIMEZONE({1}, {0})"),
    "series time time interval": "UNNEST(GENERATE_SERIES({0}, {1}, {2}))",
}

TO_DUCKDB = writer_from("postgres", _NUMBERS | _CASTS | _TEXT | _JSON | _TIMES)
