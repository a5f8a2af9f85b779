"""Which reading arguments each format has a use for."""

from collections.abc import Collection

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed
from tidegate.formats.options import ReadOptions

_CSV = ("csv", "tsv")
_JSON = ("json", "jsonl")
_WORKBOOKS = ("xlsx", "xls")
# An argument that is not listed is for every format.
_FORMATS_USING = {
    **dict.fromkeys(("delimiter", "quotechar", "escapechar", "widths", "width_unit", "line_pattern"), _CSV),
    "names": (*_CSV, *_WORKBOOKS),
    **dict.fromkeys(("header", "header_rows", "skip_rows", "skip_footer"), (*_CSV, *_WORKBOOKS)),
    "skip_units": (*_CSV, *_WORKBOOKS, "xml"),
    "encoding": (*_CSV, *_JSON, "xml"),
    "comment": _CSV,
    "table": _WORKBOOKS,
    "range": _WORKBOOKS,
    "tagname": ("xml", *_JSON),
    "records": _JSON,
    "infer": (*_CSV, *_JSON, *_WORKBOOKS, "xml"),
}


def unused_options(options: ReadOptions, formats: Collection[str]) -> list[Mistake]:
    """A mistake for each option that is set, and that none of these formats has a use for."""
    defaults = ReadOptions()
    mistakes = []
    for name, users in _FORMATS_USING.items():
        if getattr(options, name) != getattr(defaults, name) and not set(users).intersection(formats):
            message = f"{name} has no effect on {listed(sorted(formats))} input"
            hint = f"leave it out: it is for {listed(users)}"
            mistakes.append(Mistake("unused-argument", message, hint, argument=name))
    if options.on_error == "skip" and not options.types and not {*_CSV, *_JSON}.intersection(formats):
        message = f"on_error has no effect on {listed(sorted(formats))} input without types"
        hint = "no row of it can be malformed: declare the types that its cells must fit, or leave on_error out"
        mistakes.append(Mistake("unused-argument", message, hint, argument="on_error"))
    if options.header_rows and not options.header:
        message = "header_rows has no effect with header: false"
        mistakes.append(Mistake("unused-argument", message, "leave one of them out", argument="header_rows"))
    return mistakes
