"""The arguments that every command takes for reading and for writing, and the type names in `types`."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.formats.clean_names import clean_name
from tidegate.formats.currencies import CURRENCY

TYPE_NAMES = (
    *("text", "integer", "decimal", "decimal-comma", "float", "percent", "money"),
    *("boolean", "date", "timestamp"),
)
# The `delimiter` that stands for any run of spaces and tabs.
WHITESPACE = "whitespace"
_SYNONYMS = {
    **dict.fromkeys(("string", "str", "varchar"), "text"),
    **dict.fromkeys(("int", "bigint"), "integer"),
    **dict.fromkeys(("number", "numeric"), "decimal"),
    "double": "float",
    "percentage": "percent",
    "currency": "money",
    "bool": "boolean",
    "datetime": "timestamp",
}


class ReadOptions(NamedTuple):
    """How to read an input. What is not set is found from the file."""

    format_in: str | None = None
    delimiter: str | None = None
    # Empty for no quoting. None stands for `"` too, but leaves open whether the file uses quoting.
    quotechar: str | None = None
    escapechar: str | None = None
    widths: tuple[str, ...] = ()
    width_unit: str | None = None
    line_pattern: str | None = None
    names: tuple[str, ...] = ()
    clean_names: bool = False
    encoding: str | None = None
    header: bool = True
    header_rows: int | None = None
    comment: str | None = None
    skip_rows: int | None = None
    skip_units: int | None = None
    skip_footer: int | None = None
    table: str | None = None
    range: str | None = None
    tagname: str | None = None
    records: str | None = None
    member: str | None = None
    # Each entry has a `path`, and options for the files that it names.
    file_settings: tuple[Mapping[str, Any], ...] = ()
    # What those entries come to, by the names of the opened files.
    by_file: Mapping[str, "ReadOptions"] = MappingProxyType({})
    # Steps and loads add this column to the reader's rows.
    filename_column: str | None = None
    infer: bool = True
    types: Mapping[str, str] = MappingProxyType({})
    # Whether `types` is for several inputs, each of which may lack some of its columns.
    shares_types: bool = False
    # The options that are given for several files at once, and so may not be meant for each of them.
    shared: tuple[str, ...] = ()
    null_values: tuple[str, ...] = ()
    on_error: Literal["fail", "skip"] = "fail"
    # The share of the rows that `skip` may set aside.
    max_percent: float | None = None
    # For fixlengths: what to do with rows of the wrong length, and what short ones are padded with.
    ragged: Literal["pad", "truncate"] | None = None
    padding: str | None = None
    # Whether the text is a sheet's copy, in which `skip_footer` counts rows and no line is a comment.
    is_sheet: bool = False
    # Whether a row of bare separators in a sheet's copy is a row of nulls.
    has_null_rows: bool = False
    # Whether the reader's `file_number` will be used.
    numbers_files: bool = False

    @property
    def column_widths(self) -> list[int]:
        return [int(width) for width in self.widths]

    @property
    def seen_types(self) -> Mapping[str, str]:
        """`types`, under the names that the columns have once they are read."""
        return {clean_name(name): kind for name, kind in self.types.items()} if self.clean_names else self.types

    @property
    def describes_text(self) -> bool:
        """Whether it says how lines are cut into cells, so that a file whose name tells nothing is text."""
        return bool(self.delimiter or self.escapechar or self.widths or self.line_pattern)

    @property
    def quote(self) -> str:
        return '"' if self.quotechar is None else self.quotechar

    def for_file(self, name: str) -> "ReadOptions":
        return self.by_file.get(name, self)


class WriteOptions(NamedTuple):
    """How to write an output."""

    compression: str | None = None
    delimiter: str | None = None
    quote: str = "minimal"
    escape: str = "double"
    line_ending: str = "unix"


def declared_type(written: str) -> str:
    """The one spelling of an entry in `types`, such as `integer` or `date %d/%m/%Y`."""
    name, _, spelling = written.strip().partition(" ")
    name = _SYNONYMS.get(name.lower(), name.lower())
    if name not in TYPE_NAMES:
        raise Mistake("bad-value", f"unknown type {shown(written)}", suggestion(name, TYPE_NAMES, "types"), word=name)
    if name in ("money", "percent"):
        return _amount_type(name, spelling.split())
    if name in ("date", "timestamp") and spelling.strip().lower() in ("excel", "excel-1904"):
        return f"{name} {spelling.strip().lower()}"
    is_format = name in ("date", "timestamp") and re.fullmatch(r"(?:[^%]*%-?[aAbBdfgHIjmMnpSyYzZ%])+[^%]*", spelling)
    if spelling and not is_format:
        hint = "only date and timestamp take a format, such as 'date %d/%m/%Y' or 'date excel'"
        raise Mistake("bad-value", f"cannot use the format in {shown(written)}", hint)
    return f"{name} {spelling.strip()}".strip()


def _amount_type(name: str, words: list[str]) -> str:
    """`money` or `percent`, with the currency and the decimal mark if they are given."""
    marks = [word.lower() for word in words if word.lower() in ("point", "comma")]
    currencies = [word for word in words if name == "money" and re.fullmatch(CURRENCY, word)]
    if len(marks) > 1 or len(currencies) > 1 or len(marks) + len(currencies) < len(words):
        hint = "the decimal mark may follow, as point or comma; money also takes a currency, as in 'money € comma'"
        raise Mistake("bad-value", f"cannot use {shown(' '.join(words))} after {name}", hint)
    return " ".join([name, *currencies, *marks])
