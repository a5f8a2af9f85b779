"""Reads the day numbers in which spreadsheets store dates: `date excel` and `timestamp excel`."""

from collections.abc import Collection

from tidegate.formats.cell_reading import CELL, Reading
from tidegate.formats.dates import iso_readings
from tidegate.plan import types

# For each way to count, the number of 1970-01-01.
_UNIX_EPOCHS = {"excel": 25569, "excel-1904": 24107}
_MILLISECONDS_A_DAY = 86_400_000
# Up to 2958465, which is 9999-12-31.
_LATER_DAYS = r"[1-9]\d{3,5}|1\d{6}|2[0-8]\d{5}|29[0-4]\d{4}|295[0-7]\d{3}|2958(?:[0-3]\d\d|4[0-5]\d|46[0-5])"
# Excel has no day 0, and its day 60 is a 29 February 1900 that never was.
_EARLY_DAYS = {"excel": r"[1-9]|[1-57-9]\d|6[1-9]|[1-9]\d\d", "excel-1904": r"0|[1-9]\d{0,2}"}


def counts_days(declared: str) -> bool:
    return declared.partition(" ")[2] in _UNIX_EPOCHS


def read_serial_dates(cells: Collection[str], declared: str) -> Reading | None:
    """ISO dates count too: those are what a sheet gives for the cells that are formatted as dates."""
    kind, system = declared.split()
    has_time = kind == "timestamp"
    digit = r"\d" if has_time else "0"
    # In 45,000 and 45.000 the mark may stand before thousands.
    early = rf"(?:{_EARLY_DAYS[system]})(?:[.,](?:{digit}{{1,2}}|{digit}{{4,20}}))?"
    serial = rf"{early}|(?:{_LATER_DAYS})(?:[.,]{digit}{{1,20}})?"
    days = f"CAST(replace({CELL}, ',', '.') AS DOUBLE)"
    if system == "excel":
        days = f"({days} + CASE WHEN {days} < 60 THEN 1 ELSE 0 END)"
    # A day's fraction is a float, whose digits below the millisecond are noise.
    value = f"epoch_ms(CAST(round(({days} - {_UNIX_EPOCHS[system]}) * {_MILLISECONDS_A_DAY}) AS BIGINT))"
    type_name = types.TIMESTAMP if has_time else types.DATE
    serials = Reading(type_name, (serial,), formula=f"CAST({value} AS {type_name})")
    if serials.fits(cells):
        return serials
    iso = next(iso_readings(has_time, time_is_optional=True))
    either = f"CASE WHEN contains({CELL}, '-') THEN {iso.convert(CELL)} ELSE {serials.formula} END"
    mixed = Reading(type_name, (f"{serial}|{iso.patterns[0]}",), formula=either)
    return mixed if mixed.fits(cells) else None
