"""How a CSV file of only text holds a row of nulls.

Such a row is bare separators, which is also how a spreadsheet saves a blank row. Every other spelling has an empty
string in it. So a file in which these rows count says so in a way that changes nothing for other readers: one name of
its header is quoted without need, or is the only one that is not.
"""

import re
from collections.abc import Sequence


def marked_header(cells: Sequence[str]) -> list[str] | None:
    """The cells of a header, as they are written, with the mark. None if too few are bare to show it."""
    bare = [index for index, cell in enumerate(cells) if not cell.startswith('"')]
    if len(bare) < 2:
        return None
    # Some programs quote each name that has a space, or that is no number.
    words = [index for index in bare if re.fullmatch(r"\w+", cells[index])]
    marked = (words or bare)[-1]
    return [f'"{cell}"' if index == marked else cell for index, cell in enumerate(cells)]


def header_with_one_bare(names: Sequence[str], delimiter: str) -> list[str] | None:
    """The cells of a header whose names are all to be quoted, with the mark. None if too few can be bare."""
    plain = [index for index, name in enumerate(names) if header_cell(name, delimiter) == name and "\\" not in name]
    if len(plain) < 2:
        return None
    # Programs that quote only some names leave numbers bare, and names with no space.
    bare = max(plain, key=lambda index: (" " in names[index], not re.fullmatch(r"[-\d.]+", names[index]), index))
    return [name if index == bare else _quoted(name) for index, name in enumerate(names)]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def header_cell(name: str, delimiter: str) -> str:
    """A name, in quotes if a reader needs them to find the separator and the header."""
    needs_quotes = delimiter in name or not name or re.search(r'[",;\t|\r\n]|^#(?! of )[ #]|^#.*[:=]', name)
    return _quoted(name) if needs_quotes else name


def has_mark(header: str, names: Sequence[str], delimiter: str) -> bool:
    if '"' not in header:
        return False
    marks = marked_header([header_cell(name, delimiter) for name in names]), header_with_one_bare(names, delimiter)
    return any(cells and header.rstrip("\r\n") == delimiter.join(cells) for cells in marks)
