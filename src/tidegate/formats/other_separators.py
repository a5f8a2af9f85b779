"""Notices text whose cells are set apart in a way that is not looked for, and that would be read as one column."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from tidegate.formats.cell_reading import compiled
from tidegate.formats.csv_layout import JUDGED_ROWS, MAX_TITLE_ROWS
from tidegate.formats.dates import DATE_LIKE
from tidegate.formats.files import bad_data
from tidegate.formats.registry import format_named_by

# Signs that stand between cells, but hardly ever in a column's name.
_RARE_SIGN = r"[:|~^!@#*$%&=+]{2,}|[~^¦§þ¬\x01\x02\x1c-\x1f]"
_GAP = r"\S  +\S"
_NUMBER = r"[-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?"
_LOG_LINE = (
    r"(?:\W{0,2}(?:\d{4}[-/]\d\d|\d+\.\d+\.\d+\.\d|\d{6} \d{6})|^[^,;\t]{0,80}?\d\d[:.]\d\d[:.]\d\d)"
    r"\S* +\S+ +\S"
)
_MILLISECONDS = r"(?<=:\d\d),(?=\d{3}\W)"
_LONGEST_JUDGED_LINE = 10_000
_MAX_TITLE_LINES = 4
# Numbers grow wider further down, so widths are measured on more lines than are judged.
_MEASURED_LINES = 5000
_PROSE_WORDS = 8
# So many lines of three words each are no accident.
_MANY_LINES = 6


def may_be_unsplit(first_row: Sequence[str | None]) -> bool:
    """A quick test, which spares nearly every file a second look at its lines."""
    if len(first_row) < 2 or not all(first_row[:-1]):
        return True
    return bool(re.search(f"{_RARE_SIGN}|{_GAP}|{_LOG_LINE}", ",".join(filter(None, first_row))))


def refuse_other_separator(file: str, read: Callable[[int], Mapping[int, str]], has_header: bool, usual: str) -> None:
    """Stops if the first lines are a table under a setting that is not given.

    `read` gives that many lines, by their numbers. `usual` are the separators tried.
    """
    lines = read(JUDGED_ROWS)
    rows = [line[:_LONGEST_JUDGED_LINE] for line in lines.values()]
    bare = [re.sub(r'"[^"]*"', "x", row) for row in rows]
    if len(rows) < 2:
        return
    is_log = has_header and all(re.match(_LOG_LINE, row) for row in rows[:3])
    if is_log:
        bare = [re.sub(_MILLISECONDS, ".", row, count=1) for row in bare]
    splitting = [sign for sign in usual if _most(sign in row for row in bare) and sign in bare[0]]
    if separator := _separator_of(bare, splitting, has_header and not is_log):
        spelt = separator if separator.isprintable() else f"\\x{ord(separator):02x}"
        cause, setting = f'"{spelt}" seems to stand between the cells', f'delimiter: "{spelt}"'
    elif _is_split_well(bare, splitting, is_log) or _are_two_word_values(file, bare):
        return
    elif layout := _aligned_layout(bare, read, is_log) or _spaced_layout(bare, has_header, is_log):
        cause, setting = "the cells seem to be set apart by spaces", layout
    elif is_log:
        cause, setting = "the lines look like a log", "line_pattern: '(?P<line>.*)', with a group for each column"
    else:
        return
    other = (splitting or [","])[0].replace("\t", "tab")
    hint = f'use {setting}; or delimiter: "{other}" if {"that is the one" if splitting else "each line is one cell"}'
    raise bad_data(file, next(iter(lines)), cause, hint, "ambiguous-layout")


def _is_split_well(rows: Sequence[str], splitting: Sequence[str], is_log: bool) -> bool:
    """Whether a usual separator splits the lines. In a log's messages it occurs any number of times."""
    return bool(splitting) and not (is_log and len({row.count(splitting[0]) for row in rows}) > 1)


def _are_two_word_values(file: str, rows: Sequence[str]) -> bool:
    """Whether a file that is named as CSV has one column of values such as `AB 12`."""
    is_pair = all(row.strip().count(" ") == 1 for row in rows)
    return is_pair and format_named_by(file) == "csv" and not all(map(compiled(_NUMBER).fullmatch, rows[-1].split()))


def _most(votes: Iterable[object]) -> bool:
    counted = list(map(bool, votes))
    return sum(counted) * 2 > len(counted)


def _separator_of(rows: Sequence[str], splitting: Sequence[str], has_header: bool) -> str | None:
    """A sign that the first line and most others have equally often, and that gives more cells than the usual one."""
    for start, first in enumerate(rows[:-1][: 1 if splitting else _MAX_TITLE_LINES + 1]):
        # Times and addresses have colons too, but a header has none of those.
        takes_colon = has_header and not (start or splitting or re.search(r"\d:\d|://|: ", first))
        for sign in dict.fromkeys(re.findall(_RARE_SIGN + ("|:" if takes_colon else ""), first)):
            count = first.count(sign)
            # Under a header of one word, `std::vec` is one value.
            if (start and count < 2) or not _most(row.count(sign) == count for row in rows[start + 1 :]):
                continue
            rivals = {other: first.replace(sign, "").count(other) for other in splitting}
            if not any(rival >= count or (rival and other in sign) for other, rival in rivals.items()):
                return str(sign)
    return None


def _aligned_layout(bare: Sequence[str], read: Callable[[int], Mapping[int, str]], is_log: bool) -> str | None:
    """The settings for columns that are padded with spaces."""
    if not _most(re.search(_GAP, row) for row in bare):
        return None
    start = 0 if is_log else _below_prose(bare)
    lines = list(read(_MEASURED_LINES).items())[start:]
    skipping = f"skip_rows: {lines[0][0] - 1} with " if start else ""
    if len({len(row.split()) for row in bare[start:] if re.search(_GAP, row)}) == 1:
        return f"{skipping}delimiter: whitespace"
    if is_log:
        return None
    aligned = [line[:_LONGEST_JUDGED_LINE] for _, line in lines if re.search(_GAP, line)]
    judged = _widths(aligned[:JUDGED_ROWS])
    # A note far down may run across the gaps.
    widths = max(_widths(aligned), judged, key=len)
    return f"{skipping}widths: {widths}" if len(widths) > 1 else None


def _below_prose(rows: Sequence[str]) -> int:
    """The index of the row under the last sentence at the top. A sentence may have two spaces, as a table has."""
    most_words = max(_PROSE_WORDS, *(len(row.split()) for row in rows[len(rows) // 2 :]))
    top = enumerate(itertools.takewhile(lambda row: not row.lstrip()[:1].isdigit(), rows[:MAX_TITLE_ROWS]), 1)
    return max((below for below, row in top if len(row.split()) > most_words and not re.search(_GAP, row)), default=0)


def _spaced_layout(bare: Sequence[str], has_header: bool, is_log: bool) -> str | None:
    starts = range(min(_MAX_TITLE_LINES + 1, len(bare) - 1))
    is_table = any(_is_table_of_words(bare[start:], has_header, is_first=not start) for start in starts)
    return "delimiter: whitespace" if is_table and not is_log else None


def _is_table_of_words(rows: Sequence[str], has_header: bool, is_first: bool) -> bool:
    """Whether single spaces separate cells, and not the words of values such as `12 Main St` or `31 Jan 2026`."""
    first, *others = (row.split() for row in rows)
    alike = [words for words in others if len(words) == len(first)]
    if len(first) < 2 or len(alike) * 4 < len(others) * 3 or compiled(DATE_LIKE).fullmatch(rows[-1].strip()):
        return False
    is_number = compiled(_NUMBER).fullmatch
    numbered = [all(map(is_number, column)) for column in zip(*alike, strict=True)]
    if not is_first:
        return len(first) > 2 and any(numbered) and not any(map(is_number, first))
    if any(numbered):
        return has_header or len(first) > 2 or all(numbered)
    return has_header and len(first) > 2 and len(alike) == len(others) >= _MANY_LINES


def _widths(rows: Sequence[str]) -> list[int]:
    """Cuts the lines after each stretch that is blank in all of them, unless that is a space between two words."""
    columns = itertools.zip_longest(*rows, fillvalue=" ")
    shape = "".join(" " if set(characters) == {" "} else "x" for characters in columns)
    gaps = re.finditer(r"(?<=x) +(?=x)", shape)
    edges = [gap.end() for gap in gaps if any("  " in row[gap.start() - 1 : gap.end() + 1] for row in rows)]
    return [end - start for start, end in itertools.pairwise([0, *edges, len(shape)])]
