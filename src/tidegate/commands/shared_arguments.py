"""The arguments that commands get for having an input or an output."""

import codecs

from tidegate.commands.declaration import Arg, Kind, Parameter
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.file_settings import FOR_ALL_FILES
from tidegate.formats.line_patterns import checked_line_pattern
from tidegate.formats.options import TYPE_NAMES, ReadOptions, declared_type
from tidegate.formats.registry import FORMATS, SYNONYMS, WRITABLE
from tidegate.formats.sheet_range import checked_range
from tidegate.formats.text_arguments import checked_delimiter, checked_width
from tidegate.formats.width_units import WIDTH_UNITS
from tidegate.plan.set_aside import percentage

# Steps written for undatum may tune its engines. Ours needs none of it.
IGNORED = (
    *("engine", "threads", "low_memory", "batch_size", "atomic"),
    *("checkdates", "progress", "verbose", "scan_limit"),
    *("duckdb_threads", "duckdb_memory", "duckdb_temp_dir", "native_batch", "strict_native", "use_pandas"),
    *("no_progress", "totals", "use_totals", "batch", "use_appender", "max_open_files"),
)


def one_character(text: str) -> str:
    character = "\t" if text.lower() in ("tab", "\\t") else text
    if len(character) != 1 or character in "\r\n\0" or not character.isascii():
        raise Mistake("bad-value", f"expected one ASCII character, found {shown(text)}", "for a tab, write 'tab'")
    return character


def quote_character(text: str) -> str:
    return one_character(text) if text else ""


def _comment(text: str) -> str:
    if not text.strip() or text[0] == '"' or "\n" in text or "\r" in text:
        raise Mistake("bad-value", f"a comment cannot start with {shown(text)}", 'give its mark, such as "#" or "//"')
    return text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except (LookupError, ValueError):
        raise Mistake("bad-value", f"unknown encoding {shown(text)}", "try utf-8, cp1252, latin-1 or utf-16") from None
    return codecs.lookup(text).name


def _records_path(text: str) -> str:
    from tidegate.formats.json_documents import path_parts

    path_parts(text)
    return text


def output(positional: bool) -> Parameter:
    text = "The file to write. A path that ends in / is a folder. Default: standard output."
    return Parameter("output", Kind.PATH, None, Arg(text, "", ("output_file", "to"), "o", positional))


PARTITIONING = [
    Parameter(
        "partition_by", Kind.FIELDS, None, Arg("Write the output as a folder of field=value folders, as Hive does.")
    ),
    Parameter(
        "keep_partitions",
        Kind.FLAG,
        None,
        Arg("If the folder has partitions that get no rows: true keeps them, false removes them. Default: stop."),
    ),
]


NESTING = [
    Parameter("flatten_nested", Kind.FLAG, False, Arg("Add a dotted column for each field of the input's objects.")),
    Parameter(
        "keep_nested_parents",
        Kind.FLAG,
        True,
        Arg("Whether the objects stay beside their fields.", needs=("flatten_nested",)),
    ),
    Parameter(
        "max_nested_depth",
        Kind.COUNT,
        None,
        Arg("How many levels of objects to take apart. Default: all.", minimum=1, needs=("flatten_nested",)),
    ),
]


def _reader(name: str, kind: Kind, arg: Arg) -> Parameter:
    return Parameter(name, kind, ReadOptions._field_defaults.get(name), arg)


_FORMAT_SYNONYMS = tuple(SYNONYMS.items())
_COMPRESSIONS = tuple(dict.fromkeys(name for entry in FORMATS.values() for name in entry.compressions))

WRITER = [
    Parameter(
        "format_out",
        Kind.CHOICE,
        None,
        Arg(
            "The output's format. Default: by its extension.",
            "",
            ("format",),
            "O",
            choices=WRITABLE,
            synonyms=_FORMAT_SYNONYMS,
        ),
    ),
    Parameter(
        "compression",
        Kind.CHOICE,
        None,
        Arg("The output's compression. Default: by its extension; snappy for Parquet.", choices=_COMPRESSIONS),
    ),
]

MAX_PERCENT = Arg("The share of more than 100 rows that may be set aside as bad. Default: 10.", check=percentage)

READER = [
    _reader(
        "format_in",
        Kind.CHOICE,
        Arg(
            "The input's format. Default: by its extension.",
            short="F",
            choices=tuple(FORMATS),
            synonyms=_FORMAT_SYNONYMS,
        ),
    ),
    _reader(
        "delimiter",
        Kind.TEXT,
        Arg(
            "The input's separator: any text, tab or whitespace. Default: found in the file.",
            short="d",
            check=checked_delimiter,
        ),
    ),
    _reader(
        "quotechar",
        Kind.TEXT,
        Arg(
            "The input's CSV quote. Empty if quotes are plain text. Default: a double quote.",
            check=quote_character,
            may_be_empty=True,
        ),
    ),
    _reader(
        "escapechar",
        Kind.TEXT,
        Arg("The character that makes a quote or a separator after it plain text.", check=one_character),
    ),
    _reader(
        "widths", Kind.FIELDS, Arg("For fixed-width text: each column's number of characters.", check=checked_width)
    ),
    _reader(
        "width_unit",
        Kind.CHOICE,
        Arg("What widths count in text that is not ASCII. Default: found in the file.", choices=WIDTH_UNITS),
    ),
    _reader(
        "line_pattern",
        Kind.TEXT,
        Arg(
            "A regular expression for each whole line, with a named group for each column.", check=checked_line_pattern
        ),
    ),
    _reader("names", Kind.FIELDS, Arg("The columns' names, for a file with no header.")),
    _reader("clean_names", Kind.FLAG, Arg("Whether to respell names such as 'Unit Price (EUR)' as unit_price_eur.")),
    _reader("encoding", Kind.TEXT, Arg("The input's text encoding. Default: UTF-8.", check=_encoding)),
    _reader(
        "header",
        Kind.FLAG,
        Arg("Whether the first row names the columns. If not, they are column_1 and so on."),
    ),
    _reader(
        "header_rows",
        Kind.COUNT,
        Arg("How many rows the header has. Their names are joined, and blank upper cells carry right.", minimum=1),
    ),
    _reader("comment", Kind.TEXT, Arg("What a CSV line starts with if it is a comment, such as #.", check=_comment)),
    _reader("skip_rows", Kind.COUNT, Arg("How many lines stand above the header. Default: found in the file.")),
    _reader(
        "skip_units",
        Kind.COUNT,
        Arg("How many lines under the header to leave out, such as a row of units. In XML, how many first records."),
    ),
    _reader("skip_footer", Kind.COUNT, Arg("How many lines below the data to leave out, such as a totals row.")),
    _reader(
        "table",
        Kind.TEXT,
        Arg("The workbook's sheet. Default: the first with data, unless it looks like a cover.", aliases=("sheet",)),
    ),
    _reader("range", Kind.TEXT, Arg("The part of the sheet to read, such as B4:K90.", check=checked_range)),
    _reader(
        "tagname",
        Kind.TEXT,
        Arg("The name or path of the XML element that is a record. Default: the repeated one. For JSON, as records."),
    ),
    _reader(
        "records",
        Kind.TEXT,
        Arg("The path to the records in a JSON document, such as data.items. A dot is the whole.", check=_records_path),
    ),
    _reader("member", Kind.TEXT, Arg("The file to read in a zip archive, or a glob. Default: the only one.")),
    _reader(
        "file_settings",
        Kind.FILE_SETTINGS,
        Arg("Reading arguments for some files of a folder or a glob, each as {path: a.csv, skip_footer: 1}."),
    ),
    _reader(
        "filename_column", Kind.TEXT, Arg("A column to add with each row's file, from the folder or the glob's start.")
    ),
    _reader("infer", Kind.FLAG, Arg("Whether to type columns from their cells. If not, CSV cells are all text.")),
    _reader(
        "types",
        Kind.PAIRS,
        Arg(f"Columns' types, as zip:text. The types are {', '.join(TYPE_NAMES)}.", check=declared_type),
    ),
    _reader("null_values", Kind.FIELDS, Arg("Cells to read as null, such as N/A.")),
    _reader(
        "on_error",
        Kind.CHOICE,
        Arg(
            "What to do with a row that is malformed or does not fit types: stop, or set it aside in the rejects.",
            choices=("fail", "skip"),
            synonyms=(("raise", "fail"),),
        ),
    ),
    _reader("max_percent", Kind.NUMBER, MAX_PERCENT._replace(needs=("on_error", "skip"))),
    _reader(
        "rejects",
        Kind.PATH,
        Arg("Where skipped rows go. Default: the output's path plus .rejects.", aliases=("error_log",)),
    ),
]

# By every spelling. `rejects` is not among them: a step has one file for the rows of all its inputs.
INPUT_SETTINGS = {
    name: parameter
    for parameter in READER
    if parameter.name in ReadOptions._fields
    for name in (parameter.name, *parameter.arg.aliases)
}
FILE_SETTINGS = {name: parameter for name, parameter in INPUT_SETTINGS.items() if name not in FOR_ALL_FILES}
