"""Where bad rows are kept, and how many of them are too many."""

import re
from fractions import Fraction

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown

# What follows a target's name in those of its side tables.
QUARANTINE, REJECTS = "_quarantine", "_rejects"
DEFAULT_MAX_PERCENT = 10
# Of so few rows, a share says little.
_FEW_ROWS = 100
_FILE_ENDING = re.compile(r"(?i)(\.[^./]*)?(\.(gz|zst|bz2|xz))?$")


def side_object(name: str, suffix: str, is_file: bool) -> str:
    """The table or file beside a target, such as `orders_quarantine` or `orders_quarantine.csv.gz`."""
    ending = _FILE_ENDING.search(name) if is_file else re.search(r'["`]?\s*$', name)
    assert ending
    return name[: ending.start()] + suffix + ending[0]


def percentage(text: str) -> str:
    """Raises a Mistake unless the text is a number from 0 to 100."""
    if not (re.fullmatch(r"[0-9]+(\.[0-9]*)?|\.[0-9]+", text) and float(text) <= 100):
        raise Mistake("bad-value", f"expected a number from 0 to 100, found {shown(text)}", "write it as 0.5")
    return text


def excess(bad: int, total: int, max_percent: str | float | None) -> str:
    """Says how the bad rows are too many to go on without them. It is empty if they are not."""
    limit = DEFAULT_MAX_PERCENT if max_percent is None else max_percent
    if bad and bad >= total:
        return "its only row is bad" if total == 1 else f"all of its {total:,} rows are bad"
    if total > _FEW_ROWS and bad * 100 > Fraction(str(limit)) * total:
        return f"{bad:,} of its {counted(total, 'row')} are bad, which is over {float(limit):g}%"
    return ""


def excess_hint(bad: int, total: int, remedy: str) -> str:
    """No `max_percent` lets a run go on with no row at all."""
    return remedy if bad >= total else f"{remedy}; or, if so many are to be set aside, raise max_percent"
