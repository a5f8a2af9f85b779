"""Reads columns that are declared as `money` or `percent`, such as ($1,204.50) and 26.18%, as exact decimals."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tidegate.document.wording import shown
from tidegate.formats.cell_reading import Reading, compiled, undecided
from tidegate.formats.currencies import CURRENCY
from tidegate.formats.numbers import FLOAT_SAFE_DIGITS, DecimalMark
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt
from tidegate.plan.sql import string

AMOUNT_TYPES = ("money", "percent")

_MARKS = {"point": ".", "comma": ","}
_RARE_GAPS = "\xa0\u202f'’"
_MINUS = "\u2212"
_AROUND = f"[-+(){_MINUS} \xa0\u202f]*+"
_PARTS = (
    rf"{_AROUND}(?P<before>%|{CURRENCY})?{_AROUND}(?P<digits>[\d.,](?:[\d., {_RARE_GAPS}]*\d)?)?"
    rf"{_AROUND}(?P<after>%|{CURRENCY})?{_AROUND}"
)
_FITS_EITHER_MARK = compiled(r"[1-9]\d{0,2}[.,]\d{3}").fullmatch
# Those who write these signs first, and a comma before three digits, mean thousands.
_WRITTEN_WITH_POINT = ("$", "US$", "£", "¥", "₹")
_NO_JSON_FRACTION = r"-?\d+|.*[^-\d. ].*"
# A JSON string of this kind gets a sign that no JSON number has, so that its point may mark thousands.
_LIKE_JSON_NUMBER = r" *-?[1-9]\d{0,2}(?:[.]\d{3})+ *"
_CENTS = 2


class AmountType(NamedTuple):
    """An entry in `types`, such as `money € comma`."""

    name: str
    mark: str = ""
    currency: str = ""
    # Whether a cell such as 1.234 may be a number of JSON's own, whose point marks no thousands.
    in_json: bool = False

    @classmethod
    def parse(cls, declared: str | None) -> "AmountType | None":
        """None for any other type."""
        name, *words = (declared or "text").split()
        if name not in AMOUNT_TYPES:
            return None
        mark = next((_MARKS[word] for word in words if word in _MARKS), "")
        return cls(name, mark, next((word for word in words if word not in _MARKS), ""))

    def with_mark(self, word: str) -> str:
        return " ".join(filter(None, [self.name, self.currency, word]))


class _Amount(NamedTuple):
    """One cell, taken apart."""

    unit: str
    digits: str
    is_unit_first: bool


def _parts(cell: str) -> re.Match[str] | None:
    return compiled(_PARTS).fullmatch(cell)


def _amounts(cells: Collection[str]) -> list[_Amount] | None:
    found = []
    for cell in cells:
        if not (parts := _parts(cell)):
            return None
        found.append(_Amount(parts["before"] or parts["after"] or "", parts["digits"] or "", bool(parts["before"])))
    return found


def as_json_string(text: str) -> str:
    """The cell for an amount that is a JSON string, and not a JSON number."""
    if not compiled(_LIKE_JSON_NUMBER).fullmatch(text):
        return text
    return f"+{text.strip(' ')}".replace("+-", _MINUS)


def json_amount(cell: str, token: str) -> str:
    """SQL that does the same, for a cell and its JSON text."""
    is_alike = f"starts_with({token}, '\"') AND regexp_full_match({cell}, {string(_LIKE_JSON_NUMBER)})"
    return f"CASE WHEN {is_alike} THEN replace('+' || trim({cell}, ' '), '+-', {string(_MINUS)}) ELSE {cell} END"


def units_in(cells: Collection[str]) -> list[str]:
    """The currencies and percent signs of those cells that are amounts."""
    units = (parts["before"] or parts["after"] for parts in map(_parts, cells) if parts and parts["digits"])
    return list(dict.fromkeys(filter(None, units)))


def amount_type_for(cells: Collection[str]) -> str | None:
    """The type that cells such as these need, if they are no plain numbers."""
    if units := units_in(cells):
        return "percent" if units[0] == "%" else "money"
    return "money" if any(re.fullmatch(r" *\(\d[\d., ]*\) *", cell) for cell in cells) else None


def leaves_mark_open(cells: Collection[str]) -> bool:
    """Whether the amounts have points or commas, each of which could stand before decimals or before thousands."""
    marked = [amount.digits for amount in _amounts(cells) or () if "." in amount.digits or "," in amount.digits]
    return bool(marked) and all(map(_FITS_EITHER_MARK, marked))


def read_amounts(cells: Collection[str], column: str, declared: AmountType, mark: DecimalMark) -> Reading | None:
    """None unless all cells have one currency and one decimal mark. `mark` is what the rest of the file suggests."""
    amounts = _amounts(cells)
    if amounts is None:
        return None
    unit = declared.currency or next((amount.unit for amount in amounts if amount.unit), "")
    if declared.name == "percent":
        unit = "%"
    elif unit == "%":
        return None
    fitting: dict[str, Reading] = {}
    # One slip such as $1,20 must not make each $1,204 a thousand times smaller.
    has_thousands = mark is not DecimalMark.COMMA and any(_has_usual_thousands(amount) for amount in amounts)
    for candidate in declared.mark or ("." if has_thousands else ".,"):
        for reading in _readings(cells, amounts, unit, candidate):
            if declared.in_json and candidate == ",":
                reading = reading._replace(patterns=(*reading.patterns, _NO_JSON_FRACTION))
            if candidate not in fitting and reading.fits(cells):
                fitting[candidate] = reading
    if len(fitting) < 2:
        return next(iter(fitting.values()), None)
    marked = (pair for pair in zip(cells, amounts, strict=True) if _FITS_EITHER_MARK(pair[1].digits))
    if not (first := next(marked, None)):
        # No cell has a mark yet, so the first one that has must be looked at.
        return fitting["."]._replace(patterns=fitting["."].patterns + _without_marks(unit), locale=_currency(unit))
    cell, amount = first
    if settled := _usual_mark(amount, unit, mark):
        return fitting[settled]
    cause = f"{shown(cell)} can mean {re.sub('[.,]', '.', amount.digits)} or {re.sub('[.,]', '', amount.digits)}"
    entries = (f"{{{column}: {declared.with_mark(word)}}}" for word in _MARKS)
    return undecided(fitting.values(), Doubt(cause, f"name its decimal mark with types: {' or '.join(entries)}"))


def _without_marks(unit: str) -> tuple[str]:
    return (f"(?:[^.,]|{_spelt(unit)})*" if "." in unit else "[^.,]*",)


def _has_usual_thousands(amount: _Amount) -> bool:
    """Whether it is such as $1,204."""
    is_usual = amount.unit in _WRITTEN_WITH_POINT and amount.is_unit_first
    return is_usual and "," in amount.digits and bool(_FITS_EITHER_MARK(amount.digits))


def _usual_mark(amount: _Amount, unit: str, mark: DecimalMark) -> str | None:
    """The decimal mark of cells such as €1,204, which do not show it."""
    if mark in (DecimalMark.POINT, DecimalMark.COMMA):
        return str(mark.value)
    has_point = "." in amount.digits
    # Few prices have three decimals, so the separator alone does not make $1.204 one of them.
    return "." if unit == "%" and has_point and mark is DecimalMark.LIKELY_POINT else None


def _readings(cells: Collection[str], amounts: list[_Amount], unit: str, mark: str) -> Iterator[Reading]:
    """A reading with this decimal mark for each size of decimal.

    Rare spellings are allowed only once they are seen, since each costs a step for every cell.
    """
    scale = max(0 if unit == "%" else _CENTS, *(len(amount.digits.partition(mark)[2]) for amount in amounts))
    text = "".join(cells)
    gaps = "".join(gap for gap in _RARE_GAPS if gap in text)
    minus = f"[-{_MINUS}]" if _MINUS in text else "-"
    has_last_minus = any(re.search(rf"{minus}\D*$", cell) for cell in cells)
    grouper = "," if mark == "." else "."
    swaps = [*((old, "") for old in (unit, grouper, " ", *gaps, ")", "+") if old), ("(", "-")]
    swaps += [(old, new) for old, new in ((_MINUS, "-"), (mark, ".")) if old in text and old != new]
    before = "replace(" * len(swaps)
    after = "".join(f", {string(old)}, {string(new)})" for old, new in swaps)
    if has_last_minus:
        # The 0 also makes a number of the lone dash, which accountants write for nothing.
        before, after = f"regexp_replace({before}", rf"{after}, '^(.*)-$', '-0\1')"
    places = scale + 2 if unit == "%" else scale
    for precision, digits in ((18, FLOAT_SAFE_DIGITS - places), (types.MOST_DIGITS, types.MOST_DIGITS - places)):
        if digits < 4:
            continue
        number = _number(mark, (f"[{grouper}]", f"[ {gaps}]"), digits, scale)
        space = f"[ {gaps}]*".replace("'", "").replace("’", "")
        pattern = _signed(number, _spelt(unit), unit == "%", space, minus, has_last_minus, mark)
        type_name = types.decimal(precision, places)
        reading = Reading(type_name, (pattern,), f"CAST({before}", f"{after} AS {type_name})")
        if unit == "%":
            cast = f"{after} AS {types.decimal(precision - 2, scale)}) * 0.01 AS {type_name})"
            reading = reading._replace(before=f"CAST(CAST({before}", after=cast)
        yield reading._replace(locale=(("decimalChar", mark), *_currency(unit)))


def _currency(unit: str) -> tuple[tuple[str, str], ...]:
    return () if unit in ("", "%") else (("currency", unit),)


def only_currency(reading: Reading) -> Reading | None:
    """What a column keeps of its reading, so that it is not put together with amounts in another currency."""
    unit = dict(reading.locale).get("currency")
    return Reading(types.TEXT, locale=_currency(unit)) if unit else None


def currency_of(column: Column) -> str:
    return dict(column.reading.locale).get("currency", "") if isinstance(column.reading, Reading) else ""


def _spelt(unit: str) -> str:
    return re.sub(r"[$.]", r"[\g<0>]", unit)


def _number(mark: str, gaps: Collection[str], digits: int, scale: int) -> str:
    wholes = [rf"\d{{1,{digits}}}"]
    if digits >= 6:
        wholes += [rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}}){{1,{digits // 3 - 1}}}" for gap in gaps]
    if digits >= 7 and mark == ".":
        # As in India: 12,34,567.
        wholes.append(rf"[1-9]\d?(?:,\d\d){{1,{(digits - 5) // 2}}},\d{{3}}")
    whole = f"(?:{'|'.join(wholes)})"
    fraction = rf"[{mark}]\d{{1,{scale}}}"
    return f"(?:{whole}(?:{fraction})?|{fraction})" if scale else whole


def _signed(number: str, unit: str, needs_unit: bool, space: str, minus: str, has_last_minus: bool, mark: str) -> str:
    """A pattern for a number with at most one sign, and the unit on either side of that."""
    signs = [f"(?:(?:{minus}|[+]){space})?{{}}", f"[(]{space}{{}}{space}[)]"]
    if has_last_minus:
        signs.append(f"{{}}{space}{minus}")

    def with_sign(inner: str) -> str:
        return f"(?:{'|'.join(sign.format(inner) for sign in signs)})"

    def with_unit(inner: str) -> str:
        return f"(?:{unit}{space}{inner}|{inner}{space}{unit})"

    # A bare 26 may be 26% or 2600%, but 0 is 0 either way.
    forms = [f"0(?:[{mark}]0{{1,2}})?" if needs_unit else with_sign(number)]
    if unit:
        forms += [with_sign(with_unit(number)), with_unit(with_sign(number))]
    if unit and has_last_minus and not needs_unit:
        forms.append(with_unit(minus))
    return "|".join(forms)
