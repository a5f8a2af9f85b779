"""Writes times as text, and reads them, by a format: PostgreSQL's `to_char` and `to_date`, and DuckDB's `strftime`."""

import re

from sqlglot import exp

from tidegate.sql.translate.forms import GROUPS
from tidegate.sql.translate.operands import rule, value_of
from tidegate.sql.translate.scopes import SelectScope, described
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, Value

# By PostgreSQL's name. These are the ones that can be read too.
_NUMBERS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_FIELDS = _NUMBERS | {
    "YY": "%y",
    "HH12": "%I",
    "HH": "%I",
    "MS": "%g",
    "US": "%f",
    "DDD": "%j",
    "IYYY": "%G",
    "IW": "%V",
    "ID": "%u",
    "FMMM": "%-m",
    "FMDD": "%-d",
    "AM": "%p",
    "PM": "%p",
}
_NAMES = {"Mon": "%b", "Dy": "%a", "FMMonth": "%B", "FMDay": "%A"}
# What has no code in strftime, as SQL on the time {0}.
_COMPUTED = {
    "Q": "CAST(QUARTER({0}) AS VARCHAR)",
    "Month": "RPAD(STRFTIME({0}, '%B'), 9, ' ')",
    "Day": "RPAD(STRFTIME({0}, '%A'), 9, ' ')",
    "MON": "UPPER(STRFTIME({0}, '%b'))",
    "DY": "UPPER(STRFTIME({0}, '%a'))",
}
_CODES = _FIELDS | {name.lower(): code for name, code in _FIELDS.items() if code != "%p"} | _NAMES
_SEPARATOR = r"[-/:., _]"
# SSSS, the seconds since midnight, is listed so that it is not taken for SS twice.
_TOKEN = re.compile(
    "|".join(["SSSS", "ssss", *sorted([*_CODES, *_COMPUTED], key=len, reverse=True), r'"[^"\\]*"', "(?s:.)"])
)


def _format_of(node: exp.Expr) -> str:
    if not node.meta.get("format"):
        raise Refused(f"{described(node)} with a format that is empty or not a string literal")
    return str(node.meta["format"])


@rule(exp.TimeToStr, reads="this format", needs_postgres=True)
def _time_as_text(node: exp.TimeToStr, scope: SelectScope) -> Value:
    spelling, value = scope.spelling, value_of(node.this, scope)
    if value.kind not in (*GROUPS["day"], UNKNOWN, NULL) or re.search("[09]{2}|[09][.,]", _format_of(node)):
        raise Refused(f"{described(node)} of anything but a date or a time")
    if not spelling.is_reader:
        pattern = "".join(_for_to_char(token) for token in re.findall(r"(?s)%-?.?|.", _format_of(node)))
        return spelling.call("format_time", spelling.as_kind(value, "timestamp"), spelling.string(pattern))
    parts, codes = [], ""
    for token in _TOKEN.findall(_format_of(node)):
        if token in _COMPUTED:
            parts += [spelling.call("format_time", value, spelling.string(codes)).sql] if codes else []
            parts.append(_COMPUTED[token].format(value.sql))
            codes = ""
        else:
            codes += _for_strftime(token, _CODES)
    if codes:
        parts.append(spelling.call("format_time", value, spelling.string(codes)).sql)
    return Value(f"CASE WHEN ISFINITE({value.sql}) THEN NULLIF({' || '.join(parts)}, '') END", "text")


@rule(exp.StrToDate, exp.StrToTime, reads="this format", needs_postgres=True)
def _text_as_time(node: exp.Expr, scope: SelectScope) -> Value:
    spelling = scope.spelling
    if not spelling.is_reader:
        raise Refused(described(node))
    codes = "".join(_for_strftime(token, _NUMBERS) for token in _TOKEN.findall(_format_of(node).upper()))
    if "%Y" not in codes:
        raise Refused(f"{described(node)} with no YYYY")
    time = spelling.call("parse_time", value_of(node.this, scope), spelling.string(codes))
    return spelling.call("to_date", time) if isinstance(node, exp.StrToDate) else time


def _for_strftime(token: str, codes: dict[str, str]) -> str:
    if token in codes:
        return codes[token]
    if re.fullmatch(_SEPARATOR, token):
        return token
    if len(token) > 1 and token[0] == '"':
        return token[1:-1].replace("%", "%%")
    raise Refused(f"{token} in the format of a time")


def _for_to_char(token: str) -> str:
    """Empty quotes keep two fields from being read as one."""
    for name, code in (_FIELDS | _NAMES).items():
        if code == token:
            return f'{name}""'
    if token[0] in '%"\\':
        raise Refused(f"{token} in the format of a time")
    return f'"{token}"'
