"""One column that holds the cells of several, without changing any of them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tidegate.commands.nested import item_type, struct_type
from tidegate.commands.scope import Scope, Table
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.formats.amounts import currency_of
from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.key_spelling import only_marks
from tidegate.formats.typer import EMPTY_STRINGS
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt, Spelling
from tidegate.plan.sql import Sql, cast, joined

_INT64_DIGITS = 19
_LONG_INTEGER_DIGITS = {"UBIGINT": 20, "HUGEINT": 39, "UHUGEINT": 39}


class Union(NamedTuple):
    """The united column without its cells, and the value and the text that each part gives to it."""

    heading: Column
    values: list[Sql]
    texts: list[Sql]

    def column(self, choose: Callable[[list[Sql]], Sql]) -> Column:
        """The united column. `choose` gives the SQL that takes each row's cell from the right part."""
        value = choose(self.values).relying_on(joined(self.values).guesses)
        return self.heading._replace(value=value, text=choose(self.texts) if self.texts else None)


def are_csv(tables: Iterable[Table]) -> bool:
    return all(table.source and table.source.format in ("csv", "tsv") and not table.is_own_output for table in tables)


def unite(scope: Scope, parts: Sequence[Column], is_csv: bool) -> Union:
    """Where no type holds every part, CSV cells become text, and all others keep their JSON types."""
    filled = [part for part in parts if part.type != types.EMPTY] or [parts[0]]
    with_currency = {currency: part for part in filled if (currency := currency_of(part))}
    if len(with_currency) > 1:
        name = filled[0].name
        message = f"column {shown(name)} would have two currencies, {' and '.join(list(with_currency)[:2])}"
        hint = f"their sum would mean nothing: use types: {{{name}: text}}, or convert one of them in SQL first"
        raise Mistake("mixed-column", message, hint, argument="types", word=name)
    kinds = list(dict.fromkeys(types.kind_of(part.type) for part in filled))
    common = common_type([part.type for part in filled])
    heading = Column(parts[0].name, common or (types.TEXT if is_csv else types.JSON), Sql("NULL"))
    if heading.type not in (types.TEXT, types.EMPTY):
        parts = [part._replace(text=None) if part.reading == EMPTY_STRINGS else part for part in parts]
    if heading.type == types.TEXT:
        values = [as_text(part).relying_on(part.value.guesses) for part in parts]
        heading = heading._replace(is_guessed_text=not common or any(p.is_guessed_text or p.doubt for p in parts))
    elif heading.type == types.JSON:
        values = [cast(as_json(part), types.JSON).relying_on(part.value.guesses) for part in parts]
        doubt = Doubt(f"it unites {listed(kinds)} values of no one type", "give them one with types")
        # Before the run, an input that is not written yet may still turn out to be CSV.
        heading = heading._replace(doubt=doubt) if scope.is_running else heading._replace(type=types.EMPTY)
    else:
        values = [cast(part.value, heading.type) for part in parts]
        heading = heading._replace(is_guessed_number=all(part.is_guessed_number for part in filled))
        is_whole_number = types.kind_of(heading.type) == "integer"
        heading = heading._replace(awaits_mark=is_whole_number and all(part.awaits_mark for part in filled))
        heading = heading._replace(borrows_mark=any(part.borrows_mark for part in filled))
    if finders := [part.originals for part in filled if part.originals]:
        heading = heading._replace(originals=lambda: [cells for find in finders for cells in find()])
    # 1.234 and 03/04/2026 would mean two things in one column, so unlike local spellings give way to plain ones.
    locales = {part.reading.locale if isinstance(part.reading, Reading) else () for part in filled}
    if len(locales) > 1:
        parts = list(map(_in_plain_spelling, parts))
    elif types.is_number(heading.type):
        heading = heading._replace(reading=only_marks(filled[0]))
    for part in with_currency.values():
        heading = heading._replace(reading=part.reading)
    if not any(part.text for part in parts):
        return Union(heading, values, [])
    # JSON has no way to keep a spelling such as TRUE or 1.234,50.
    needs_csv_text = any(part.text and part.spelling is Spelling.CSV and part.type != types.TEXT for part in filled)
    if {"object", "list", "mixed"}.intersection(kinds) or not (common or is_csv or needs_csv_text):
        return Union(heading._replace(spelling=Spelling.TOKEN), values, [as_json(part) for part in parts])
    spellings = {part.spelling if part.text else Spelling.CSV for part in filled}
    if common and spellings in ({Spelling.BARE}, {Spelling.STRING}):
        heading = heading._replace(spelling=spellings.pop())
    return Union(heading, values, [as_text(part) for part in parts])


def _in_plain_spelling(part: Column) -> Column:
    if part.text and part.value.refusals:
        # Cells with two readings have no plain spelling.
        return part._replace(text=part.text.relying_on(part.value.guesses))
    return part._replace(text=None) if part.spelling is Spelling.CSV and part.type != types.TEXT else part


def common_type(type_names: Collection[str]) -> str | None:
    """A type that holds every value of each of these exactly, if there is one."""
    if len(set(type_names)) == 1:
        return next(iter(type_names))
    kinds = set(map(types.kind_of, type_names))
    if kinds <= {"integer", "decimal"}:
        return _common_number(type_names)
    if kinds == {"timestamp"} and not any(map(types.is_instant, type_names)):
        return "TIMESTAMP_NS" if "TIMESTAMP_NS" in type_names else types.TIMESTAMP
    if kinds == {"list"}:
        item = common_type([item_type(name) for name in type_names])
        return f"{item}[]" if item else None
    return _common_struct(type_names) if kinds == {"object"} else None


def _common_number(type_names: Collection[str]) -> str | None:
    def whole_digits(name: str) -> int:
        if name.startswith("DECIMAL("):
            return int(name.removeprefix("DECIMAL(").partition(",")[0]) - types.scale_of(name)
        return _LONG_INTEGER_DIGITS.get(name, _INT64_DIGITS)

    if not any(name.startswith("DECIMAL") or name in _LONG_INTEGER_DIGITS for name in type_names):
        return types.INTEGER
    scale = max(map(types.scale_of, type_names))
    fits = max(map(whole_digits, type_names)) + scale <= types.MOST_DIGITS
    return types.decimal(types.MOST_DIGITS, scale) if fits else None


def _common_struct(type_names: Collection[str]) -> str | None:
    structs = [types.fields_of(name) for name in type_names]
    keys = dict.fromkeys(key for struct in structs for key in struct)
    # The engine casts structs by name, and is blind to letter case.
    if not all(structs) or len({key.lower() for key in keys}) < len(keys):
        return None
    found = {key: common_type([struct[key] for struct in structs if key in struct]) for key in keys}
    fields = {key: type_name for key, type_name in found.items() if type_name}
    return struct_type(fields) if len(fields) == len(keys) else None
