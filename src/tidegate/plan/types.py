"""Column types, under their DuckDB names."""

import functools
import re
from collections.abc import Iterator
from typing import Literal

TEXT = "VARCHAR"
JSON = "JSON"
BOOLEAN = "BOOLEAN"
INTEGER = "BIGINT"
FLOAT = "DOUBLE"
DATE = "DATE"
TIMESTAMP = "TIMESTAMP"
INSTANT = "TIMESTAMP WITH TIME ZONE"
BYTES = "BLOB"
# A database's column that takes a decimal of any size, such as PostgreSQL's plain `numeric`. No relation has it.
ANY_DECIMAL = "DECIMAL"
# The type of a column with no values. It compares with anything, so a day with no rows breaks no filter.
EMPTY = '"NULL"'
MOST_DIGITS = 38

# The way to a part of a nested type: a field's name, or None for a list's items.
Path = tuple[str | None, ...]

Kind = Literal[
    "text",
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "timestamp",
    "object",
    "list",
    "mixed",
    "empty",
    "other",
]

_KINDS: dict[str, Kind] = {
    TEXT: "text",
    JSON: "mixed",
    BOOLEAN: "boolean",
    FLOAT: "float",
    "FLOAT": "float",
    DATE: "date",
    EMPTY: "empty",
    ANY_DECIMAL: "decimal",
}


def kind_of(type_name: str) -> Kind:
    if type_name in _KINDS:
        return _KINDS[type_name]
    if type_name.endswith("]"):
        return "list"
    if type_name.startswith(("STRUCT", "MAP")):
        return "object"
    if type_name.startswith("TIMESTAMP"):
        return "timestamp"
    if type_name.startswith("DECIMAL"):
        return "integer" if type_name.endswith(",0)") else "decimal"
    return "integer" if re.fullmatch("U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?", type_name) else "other"


def is_number(type_name: str) -> bool:
    return kind_of(type_name) in ("integer", "decimal", "float")


def is_nested(type_name: str) -> bool:
    return kind_of(type_name) in ("object", "list")


def is_instant(type_name: str) -> bool:
    return type_name in (INSTANT, "TIMESTAMPTZ_NS")


def decimal(precision: int, scale: int) -> str:
    return f"DECIMAL({precision},{scale})"


def scale_of(type_name: str) -> int:
    return int(type_name[:-1].rpartition(",")[2]) if kind_of(type_name) == "decimal" else 0


def replacing(type_name: str, pattern: str, replacement: str) -> str:
    """Replace a type wherever it stands in a nested type, leaving quoted field names alone."""
    return re.sub(
        rf'(?P<type>{pattern})(?=$|[,)\[])|"(?:[^"]|"")*"',
        lambda found: found.expand(replacement) if found["type"] else found[0],
        type_name,
    )


@functools.lru_cache(maxsize=1000)
def widest(type_name: str, places: int = 0) -> str:
    """The type in which arithmetic cannot overflow for want of digits, and that leaves room for this many places."""
    for scale in map(int, set(re.findall(r"DECIMAL\(\d+,(\d+)\)", type_name))):
        roomy = decimal(MOST_DIGITS - max(places - scale, 0), scale)
        type_name = replacing(type_name, rf"DECIMAL\(\d+,{scale}\)", roomy)
    return type_name


def plainest(type_name: str) -> str:
    """A roomy type for the same values, among those that every database has. What has none is kept as text."""
    kind = kind_of(type_name)
    if kind in ("object", "list"):
        return JSON
    if type_name.startswith("DECIMAL") or type_name in ("UBIGINT", "HUGEINT", "UHUGEINT"):
        return decimal(MOST_DIGITS, scale_of(type_name))
    if kind == "timestamp":
        return INSTANT if is_instant(type_name) else TIMESTAMP
    if type_name in (JSON, BOOLEAN, DATE, BYTES, "TIME", "UUID"):
        return type_name
    return INTEGER if kind == "integer" else FLOAT if kind == "float" else TEXT


def fields_of(type_name: str) -> dict[str, str]:
    """The field types of a struct, by name."""
    if not (type_name.startswith("STRUCT(") and type_name.endswith(")")):
        return {}
    fields: dict[str, str] = {}
    depth = 0
    words: list[str] = []
    for token in re.findall(r"""(?s)"(?:[^"]|"")*"|'(?:[^']|'')*'|\w+|.""", type_name[len("STRUCT(") : -1] + ","):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            name = words[0][1:-1].replace('""', '"') if words[0].startswith('"') else words[0]
            fields[name], words = "".join(words[1:]).strip(), []
        elif words or token != " ":
            words.append(token)
    return fields


def parts_of(type_name: str) -> dict[str | None, str]:
    """The types one level down in a list or a struct, by their steps in a Path."""
    if type_name.endswith("[]"):
        return {None: type_name.removesuffix("[]")}
    return dict(fields_of(type_name).items())


def text_paths(type_name: str, path: Path = ()) -> Iterator[Path]:
    """The way to each text within a nested type."""
    if path and type_name == TEXT:
        yield path
    for step, part in parts_of(type_name).items():
        yield from text_paths(part, (*path, step))


def text_parts(held: str, given: str, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each part of a nested type that is text in `held` and has another type in `given`, with that type."""
    if path and held == TEXT and given not in (TEXT, EMPTY):
        yield path, given
    given_parts = {step.lower() if step else step: part for step, part in parts_of(given).items()}
    for step, part in parts_of(held).items():
        if other := given_parts.get(step.lower() if step else step):
            yield from text_parts(part, other, (*path, step))


def with_part(type_name: str, path: Path, new: str) -> str:
    """A nested type with another type at a path."""
    if not path:
        return new
    parts = parts_of(type_name)
    parts[path[0]] = with_part(parts[path[0]], path[1:], new)
    if None in parts:
        return f"{parts[None]}[]"
    fields = ('"{}" {}'.format(str(name).replace('"', '""'), part) for name, part in parts.items())
    return f"STRUCT({', '.join(fields)})"
