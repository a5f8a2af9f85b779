"""The allow-list: every operation by the kinds of its operands, with its result's kind and DuckDB's spelling.

Inside a translated query an instant is a timestamp in UTC, so that no session's zone matters.
"""

# The words for operands that stand for several kinds.
GROUPS = {
    "number": {"integer", "decimal", "float"},
    "exact": {"integer", "decimal"},
    "time": {"timestamp", "instant"},
    "day": {"date", "timestamp", "instant"},
    "sorted": {"integer", "decimal", "float", "text", "date", "timestamp", "instant"},
}
GROUPS["value"] = GROUPS["sorted"] | {"boolean"}
GROUPS["equal"] = GROUPS["value"] | {"uuid"}
GROUPS["all"] = GROUPS["equal"] | {"other", "json", "interval"}
# The kind of PostgreSQL's smallint and integer. Their sum is a whole number there, where that of a bigint is a decimal.
SMALL = "small integer"

SIGNS = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
STEPS = ("month", "day", "second")
PERIODS = ("year", "quarter", "month", "week", "day", "hour", "minute")
FIELDS = ("year", "quarter", "month", "day", "dow", "hour", "minute")
MORE_FIELDS = ("week", "doy", "isodow", "isoyear")
SPREADS = ("stddev_samp", "stddev_pop", "var_samp", "var_pop")
TRIMS = ("trim", "ltrim", "rtrim")
# What DuckDB trims: Unicode's spaces, but no tab or line end.
SPACES = " \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
# Tables of zones agree only from 1970 on. Oslo, for one, has Berlin's earlier history in some.
BEFORE_1970 = "AT TIME ZONE met a time before 1970, where tables of zones differ: keep such times out of it with CASE"
# A regular expression for the letters whose case depends on a database's tables: on their age, or on whether they
# make two letters of one. Those of the common Latin, Greek and Cyrillic alphabets are not among them.
ODD_LETTERS = (
    "[\u0130\u0149\u0180-\u019f\u01a2-\u01ae\u01b1-\u01cc\u01dd-\u0217\u021c-\u029e\u0345\u0370-\u0377\u037b-\u037d"
    "\u037f\u0390\u03b0\u03cf-\u03ff\u048a-\u048f\u04c0-\u04cf\u04f6-\u052f\u0587\u10a0-\u10ff\u13a0-\u13fd"
    "\u1c80-\u1cbf\u1d79-\u1d8e\u1e96-\u1e9f\u1efa-\u1fff\u2132\u214e\u2183\u2184\u2c00-\u2d2d\ua640-\ua7ff\uab53-\uabbf"
    "\ufb00-\ufb17\U00010400-\U00010d8f\U000118a0-\U000118df\U00016e40-\U00016edf\U0001e900-\U0001e943]"
)
ODD_CASE = "upper, lower or ILIKE met a letter whose case differs between databases: use the dialect of this one"
RANKS = ("row_number", "rank", "dense_rank")

_SCALED = "({0} * 1e{1})"
_HIGH_BITS = f"({{0}} * {2**27 + 1} - ({{0}} * {2**27 + 1} - {{0}}))"
# What rounding takes from the scaled float, exactly (Dekker's method). The factor has under 27 bits.
_LOST = f"({_HIGH_BITS} * 1e{{1}} - {_SCALED} + ({{0}} - {_HIGH_BITS}) * 1e{{1}})"
# DuckDB's round() of a float, elsewhere. Databases differ on halves, and scaling can make one of a value near it.
ROUNDED_FLOAT = (
    f"(CASE WHEN ABS({_SCALED} - ROUND({_SCALED})) <> 0.5 THEN ROUND({_SCALED})"
    f" WHEN COALESCE(NULLIF({_LOST}, 0), {{0}}) < 0 THEN {_SCALED} - 0.5 ELSE {_SCALED} + 0.5 END / 1e{{1}})"
)

# The result "same" is the widest kind among the operands. Where a kind is unknown, the first form is taken.
FORMS: dict[str, tuple[str, str]] = {
    **{
        f"{name} {'equal equal' if 'eq' in name else 'value value'}": ("boolean", f"({{0}} {sign} {{1}})")
        for name, sign in SIGNS.items()
    },
    "differs equal equal": ("boolean", "({0} IS DISTINCT FROM {1})"),
    "and boolean boolean": ("boolean", "({0} AND {1})"),
    "or boolean boolean": ("boolean", "({0} OR {1})"),
    "not boolean": ("boolean", "(NOT {0})"),
    "is_null all": ("boolean", "({0} IS NULL)"),
    "is_true boolean": ("boolean", "({0} IS TRUE)"),
    "is_false boolean": ("boolean", "({0} IS FALSE)"),
    "nullif equal equal": ("same", "NULLIF({0}, {1})"),
    "greatest sorted sorted": ("same", "GREATEST({0}, {1})"),
    "least sorted sorted": ("same", "LEAST({0}, {1})"),
    # Numbers
    "add integer integer": ("same", "({0} + {1})"),
    "add exact exact": ("same", "({0} + {1})"),
    "add number number": ("same", "({0} + {1})"),
    "add date integer": ("date", "({0} + CAST({1} AS INTEGER))"),
    "subtract integer integer": ("same", "({0} - {1})"),
    "subtract exact exact": ("same", "({0} - {1})"),
    "subtract number number": ("same", "({0} - {1})"),
    "subtract date integer": ("date", "({0} - CAST({1} AS INTEGER))"),
    "subtract date date": ("integer", "({0} - {1})"),
    "multiply integer integer": ("same", "({0} * {1})"),
    "multiply exact exact": ("same", "({0} * {1})"),
    "multiply number number": ("same", "({0} * {1})"),
    "divide number number": ("float", "({0} / {1})"),
    "quotient integer integer": ("integer", "({0} // {1})"),
    "modulo integer integer": ("integer", "({0} % {1})"),
    "negate number": ("same", "(- {0})"),
    "abs number": ("same", "ABS({0})"),
    **{
        f"{name} {kind}": ("same", "{0}" if kind == "integer" else f"{name.upper()}({{0}})")
        for name in ("floor", "ceil")
        for kind in ("decimal", "float", "integer")
    },
    "round decimal integer": ("decimal", "ROUND({0}, {1})"),
    "round float integer": ("float", "ROUND({0}, {1})"),
    # Casts
    "to_integer decimal": ("integer", "CAST({0} AS BIGINT)"),
    "to_integer boolean": ("integer", "CAST({0} AS BIGINT)"),
    "to_float number": ("float", "CAST({0} AS DOUBLE)"),
    "to_decimal exact integer integer": ("decimal", "CAST({0} AS DECIMAL({1}, {2}))"),
    "to_text integer": ("text", "CAST({0} AS VARCHAR)"),
    "to_text date": ("text", "CAST({0} AS VARCHAR)"),
    "to_date day": ("date", "CAST({0} AS DATE)"),
    "to_timestamp date": ("timestamp", "CAST({0} AS TIMESTAMP)"),
    # Text
    "join text text": ("text", "({0} || {1})"),
    "length text": ("integer", "LENGTH({0})"),
    "upper text": ("text", "UPPER({0})"),
    "lower text": ("text", "LOWER({0})"),
    **{f"{name} text": ("text", f"{name.upper()}({{0}}, '{SPACES}')") for name in TRIMS},
    "substring text integer integer": ("text", "SUBSTR({0}, {1}, {2})"),
    "right text integer": ("text", "RIGHT({0}, {1})"),
    "replace text text text": ("text", "REPLACE({0}, {1}, {2})"),
    "position text text": ("integer", "STRPOS({0}, {1})"),
    "like text text": ("boolean", "({0} LIKE {1} ESCAPE '!')"),
    "search text text": ("boolean", "REGEXP_MATCHES({0}, {1})"),
    # Dates and times
    "now": ("instant", "TIMEZONE('UTC', CURRENT_TIMESTAMP)"),
    **{f"plus_{unit} time integer": ("same", f"({{0}} + INTERVAL ({{1}}) {unit.upper()})") for unit in STEPS},
    **{f"start_of_{unit} time": ("same", f"DATE_TRUNC('{unit}', {{0}})") for unit in PERIODS},
    **{f"{unit}_of time": ("integer", f"EXTRACT({unit.upper()} FROM {{0}})") for unit in FIELDS},
    # These have no spelling but where a dialect that is read gives one.
    "bytes text": ("integer", ""),
    "to_numeric number": ("decimal", ""),
    "retyped day day": ("same", ""),
    # Aggregates. {over} is empty outside a window.
    "partition equal": ("same", "{0}"),
    "count_rows": ("integer", "COUNT(*){over}"),
    "count all": ("integer", "COUNT({0}){over}"),
    "count_distinct equal": ("integer", "COUNT(DISTINCT {0})"),
    "sum integer": ("same", "SUM({0}){over}"),
    "sum decimal": ("same", "SUM({0}){over}"),
    "sum float": ("same", "SUM({0}){over}"),
    "avg number": ("float", "AVG({0}){over}"),
    "min sorted": ("same", "MIN({0}){over}"),
    "max sorted": ("same", "MAX({0}){over}"),
    **{name: ("integer", f"{name.upper()}(){{over}}") for name in RANKS},
    "lag equal integer": ("first", "LAG({0}, {1}){over}"),
    "lead equal integer": ("first", "LEAD({0}, {1}){over}"),
    "first_value equal": ("same", "FIRST_VALUE({0}){over}"),
    "last_value equal": ("same", "LAST_VALUE({0}){over}"),
}

# The forms that only PostgreSQL has, as the dialect that is read or the one that is written, with their results' kinds.
# Each must be spelt under its whole name.
POSTGRES_FORMS = {
    "sign number": "same",
    "trunc decimal integer": "decimal",
    "power number number": "float",
    **dict.fromkeys(("sqrt number", "ln number", "exp number"), "float"),
    # Casts
    **{f"to_{kind} text": kind for kind in ("integer", "float", "date", "timestamp", "instant", "uuid", "json")},
    **dict.fromkeys(("to_boolean text", "to_boolean integer"), "boolean"),
    **dict.fromkeys(("to_text boolean", "to_text uuid", "to_text time", "to_text decimal"), "text"),
    **dict.fromkeys(("to_decimal float integer integer", "to_all_places float integer"), "decimal"),
    "to_nearest_float decimal": "float",
    # Text
    **dict.fromkeys(("md5 text", "split_part text text integer", "translate text text text"), "text"),
    **dict.fromkeys(("lpad text integer text", "rpad text integer text", "repeat text integer"), "text"),
    **{f"{name}_of text text": "text" for name in TRIMS},
    **dict.fromkeys(("left_by text integer", "right_by text integer", "slice text integer integer"), "text"),
    "replace_matches text text text text": "text",
    "first_match text text integer": "text",
    "like_any_pattern text text": "boolean",
    "with_sure_spaces text": "text",
    # JSON
    **dict.fromkeys(("json_member json text", "json_item json integer"), "json"),
    "json_text json": "text",
    # Dates and times
    **{f"{unit}_of time": "integer" for unit in MORE_FIELDS},
    **{f"{unit}_of interval": "integer" for unit in ("year", "month", "day", "hour", "minute")},
    **dict.fromkeys(("epoch_of time", "epoch_of interval", "second_of time"), "decimal"),
    **dict.fromkeys(("subtract day day", "age day day"), "interval"),
    "start_of_second time": "same",
    "format_time day text": "text",
    "parse_time text text": "instant",
    "from_epoch number": "instant",
    "make_date integer integer integer": "date",
    "since_1970 time": "same",
    "in_zone instant text": "timestamp",
    "in_zone timestamp text": "instant",
    **dict.fromkeys(("series integer integer integer", "series time time interval"), "first"),
    # Aggregates and windows
    **{f"{name} number": "float" for name in SPREADS},
    "avg_of interval": "interval",
    "percentile_cont number number": "float",
    "percentile_disc sorted number": "first",
    "ntile integer": "integer",
    **dict.fromkeys(("percent_rank", "cume_dist"), "float"),
    **{f"{name} equal integer equal": "first" for name in ("lag", "lead")},
}
FORMS |= {form: (kind, "") for form, kind in POSTGRES_FORMS.items()}
