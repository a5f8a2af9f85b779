"""A check has the keys that its type takes, and no others."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import listed, shown
from tidegate.plan.set_aside import percentage
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec
from tidegate.spec.schema import expanded_schema

_COMMON = ("id", "type", "target", "severity", "on_fail", "description")
_THRESHOLDS = ("max_violations", "max_percent")
# For each type: the keys that it needs, and those that it may have.
_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "freshness": ((), ("column", "max_delay_minutes", "timezone")),
    "not_null": (("column",), _THRESHOLDS),
    "unique": (("column",), _THRESHOLDS),
    "accepted_values": (("column", "values"), _THRESHOLDS),
    "range": (("column",), ("min", "max", *_THRESHOLDS)),
    "pattern": (("column", "pattern"), _THRESHOLDS),
    "relationship": (("column", "to"), ("to_column", *_THRESHOLDS)),
    "row_count": ((), ("min", "max")),
    "sql": (("code_ref",), ("inputs", "dialect", *_THRESHOLDS)),
}


def check_keys(spec: Spec) -> Iterator[Diagnostic]:
    for check in spec.checks:
        if not (kind := check.text("type")):
            continue
        found = [*_missing(check, kind), *_misfits(check, kind), *_bounds(check, kind), *_thresholds(check)]
        if found or any(key not in check.values for key in check.places):
            spec.unsound_checks.add(check)
        # A misspelt key has been reported, and is likely to be the missing one.
        is_misspelt = any(not check.has(key) and not key.startswith("x-") for key in check.values)
        yield from (item for item in found if not (is_misspelt and item.rule == "missing-key"))


def _missing(check: Fields, kind: str) -> Iterator[Diagnostic]:
    needed, optional = _KEYS[kind]
    about = expanded_schema()["properties"]["checks"]["items"]["properties"]
    for key in needed:
        if not check.has(key) or (key in check.values and not check.texts(key)):
            hint = f"add '{key}:'. {about[key]['description']}"
            yield check.report(key, Mistake("missing-key", f"a check of type {kind} needs '{key}'", hint))
    if "min" in optional and not (check.has("min") or check.has("max")):
        yield check.place.report(
            Mistake("missing-key", f"a check of type {kind} needs a bound", "add 'min:' or 'max:'")
        )


def _misfits(check: Fields, kind: str) -> Iterator[Diagnostic]:
    own = sum(_KEYS[kind], ())
    for key in check.places:
        if key not in own and key not in _COMMON:
            hint = f"remove it; the keys of this type are: {listed(own)}"
            yield check.report(key, Mistake("unused-key", f"a check of type {kind} takes no '{key}'", hint))
    if len(check.placed("column")) > 1 and "column" in own and kind not in ("unique", "not_null"):
        mistake = Mistake("bad-value", f"a check of type {kind} takes one column", "write a check for each")
        yield check.report("column", mistake)


def _bounds(check: Fields, kind: str) -> Iterator[Diagnostic]:
    bounds = {key: text for key in ("min", "max") if (text := check.text(key))}
    for key, text in bounds.items():
        if kind == "row_count" and not (text.isascii() and text.isdigit() and len(text) < 19):
            mistake = Mistake("bad-value", f"expected a whole number, found {shown(text)}", "write it as 1000")
            yield check.report(key, mistake)
    if len(bounds) == 2 and _is_above(bounds["min"], bounds["max"]):
        message = f"min {bounds['min']} is above max {bounds['max']}, so nothing can pass"
        yield check.report("min", Mistake("empty-range", message, "swap them"))


def _thresholds(check: Fields) -> Iterator[Diagnostic]:
    if check.text("on_fail") == "quarantine":
        if check.has("max_violations"):
            mistake = Mistake("unused-key", "a check that quarantines takes no 'max_violations'", "use 'max_percent'")
            yield check.report("max_violations", mistake)
        if check.text("severity") == "warning":
            message = "a warning lets its rows in, and 'on_fail: quarantine' keeps them out"
            yield check.report("severity", Mistake("bad-value", message, "remove one of the two"))
    elif all(map(check.has, _THRESHOLDS)):
        mistake = Mistake(
            "bad-value", "a check takes 'max_violations' or 'max_percent'", "keep one, or write two checks"
        )
        yield check.report("max_percent", mistake)
    try:
        percentage(check.text("max_percent") or "0")
    except Mistake as mistake:
        yield check.report("max_percent", mistake)


def _is_above(low: str, high: str) -> bool:
    readers: tuple[Any, ...] = (Decimal, datetime.fromisoformat)
    for read in readers:
        try:
            return bool(read(low) > read(high))
        except (ArithmeticError, ValueError, TypeError):
            continue
    return False
