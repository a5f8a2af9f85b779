"""Reads XML. Its records are copied to JSON Lines with every value as text, and typed like CSV cells."""

import functools
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any
from xml.etree.ElementTree import Element

from tidegate.formats.files import COPY_BUFFER, as_pattern, bad_data
from tidegate.formats.json_record import MAX_DEPTH
from tidegate.formats.numbers import DecimalMark
from tidegate.formats.parquet import TypedSource
from tidegate.formats.source import FILE_NUMBER, MAX_RECORD_CHARACTERS, SAMPLE_ROWS, RowPlace
from tidegate.formats.typer import Typer, learn_from_all_rows, share_decimal_mark, shown_marks
from tidegate.formats.xml_file import XmlFile
from tidegate.formats.xml_labels import JUDGED_RECORDS, refuse_labels
from tidegate.formats.xml_paths import ElementPath, ask_for_level, is_named
from tidegate.formats.xml_templates import RecordTemplates
from tidegate.plan import types
from tidegate.plan.names import refuse_case_twins
from tidegate.plan.sql import Slot, fresh_name, quoted, string
from tidegate.plan.transfers import FileTable

TEXT_KEY = "#text"
_MARKUP = ("xmlns:", "xsi:nil", "xsi:schemaLocation", "xsi:noNamespaceSchemaLocation")
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_MARKS = {"decimal": DecimalMark.POINT, "decimal-comma": DecimalMark.COMMA}


class TooDeep(Exception):
    pass


class XmlShape:
    """Text, or an object if it has fields; and a list of either if it is repeated."""

    def __init__(self, depth: int = 0, record: "XmlShape | None" = None) -> None:
        if depth > MAX_DEPTH:
            raise TooDeep
        self.depth = depth
        self.fields: dict[str, XmlShape] = {}
        self.is_repeated = False
        self.is_plain = True
        self._record = record or self
        # For a record: how often a value that was given has turned out to need an object or a list around it.
        self.outgrowths = 0

    @property
    def type(self) -> str:
        members = ", ".join(f"{quoted(name)} {field.type}" for name, field in self.fields.items())
        item = f"STRUCT({members})" if self.fields else types.TEXT
        return f"{item}[]" if self.is_repeated else item

    def paths_of_parts(self, above: ElementPath) -> Iterator[ElementPath]:
        """The path of each object and list within it."""
        for tag, field in self.fields.items():
            if not field.is_plain:
                yield (*above, tag)
                yield from field.paths_of_parts((*above, tag))

    def members_of(self, element: Element) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for name, value in element.items():
            if _is_data(name):
                self._field("@" + name)
                members["@" + name] = value
        has_text = bool(element.text and not element.text.isspace())
        fields = self.fields
        for child in element:
            tag = child.tag
            field = fields.get(tag) or self._field(tag)
            if field.is_plain and tag not in members and not (len(child) or child.keys()):
                members[tag] = child.text
            else:
                field._add(child, members)
            if (tail := child.tail) and not tail.isspace():
                has_text = True
        if has_text:
            # Text around children reads as a whole only with theirs.
            self._field(TEXT_KEY)
            members[TEXT_KEY] = "".join(element.itertext())
        return members

    def _field(self, name: str) -> "XmlShape":
        if name not in self.fields:
            self.fields[name] = XmlShape(self.depth + 1, self._record)
        return self.fields[name]

    def _add(self, element: Element, members: dict[str, Any]) -> None:
        was_text = not self.fields
        has_parts = len(element) or any(map(_is_data, element.attrib))
        value = (self.members_of(element) or None) if self.fields or has_parts else element.text
        if was_text and self.fields:
            self._record.outgrowths += 1
            self.is_plain = False
        if element.tag in members and not self.is_repeated:
            self._record.outgrowths += 1
            self.is_plain, self.is_repeated = False, True
            members[element.tag] = [members[element.tag]]
        if self.is_repeated:
            members.setdefault(element.tag, []).append(value)
        else:
            members[element.tag] = value


def as_line(shape: XmlShape, added: dict[str, int], record: Element) -> str:
    """A record as a line of JSON, with some added keys. The shape grows to hold it."""
    return _encode(shape.members_of(record) | added) + "\n"


def _is_data(attribute: str) -> bool:
    """Whether an attribute holds data. The others say how to read the document."""
    return attribute != "xmlns" and not attribute.startswith(_MARKUP)


class XmlSource(TypedSource):
    """XML files, read as one table with a row for each record element."""

    def open_table(self) -> FileTable:
        self.parts = [XmlFile(file, self.options.for_file(file.name)) for file in self.files]
        self.shape = XmlShape()
        path = self.files[0].scratch_path()
        self._copy(path)
        self.notes = [note for part in self.parts for note in part.notes]
        if not self.shape.fields:
            raise bad_data(self.name, None, "its records hold no values", "check tagname", "empty-input")
        self.refuse_too_wide(self._count_fields(self.shape))
        columns = ", ".join(f"{string(name)}: {string(field.type)}" for name, field in self.shape.fields.items())
        if self.options.numbers_files:
            columns += f", {FILE_NUMBER}: 'INTEGER'"
        records = (
            f"read_json({string(as_pattern(path))}, columns={{{columns}}}, format='newline_delimited', records=true, "
            f"maximum_object_size={MAX_RECORD_CHARACTERS}, hive_partitioning=false, compression='uncompressed')"
        )
        self.nested = self._nested_typers(records)

        def typed(leaf: XmlShape, cell: str) -> str:
            typer = self.nested.get(leaf)
            return typer.reading.convert(typer.without_nulls(cell)) if typer else cell

        values = [
            f"{_rebuilt(field, quoted(name), typed)} AS {quoted(name)}" for name, field in self.shape.fields.items()
        ]
        if self.options.numbers_files:
            values.append(FILE_NUMBER)
        return FileTable(f"(SELECT {', '.join(values)} FROM {records})")

    def _sample(self) -> None:
        super()._sample()
        plain = [name for name, field in self.shape.fields.items() if field.is_plain]
        for name in plain:
            if name not in self.declared:
                self.typers[name] = self._typer(name)
        if plain:
            typers = {quoted(name): self.typers[name] for name in plain}
            self._learn_from_sample(f"FROM {self.table}", typers)
            self._share_decimal_mark()

    def _share_decimal_mark(self) -> bool:
        return share_decimal_mark(self.typers.values(), shown_marks(self.nested.values()))

    def _learn(self) -> bool:
        changed = super()._learn()
        while self._share_decimal_mark():
            super()._learn()
            changed = True
        return changed

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        for typer in self.nested.values():
            if self.slots[typer.name] in slots and (refusal := typer.refusal(self.name)):
                raise refusal
        return super().scan(slots, guessed)

    def row_places(self) -> Iterator[RowPlace]:
        return (RowPlace(part.file.name, line) for part in self.parts for line in part.record_lines())

    def _lines(self) -> Iterator[str]:
        """The records as JSON Lines, one at a time or, by templates, many."""
        for number, part in enumerate(self.parts):
            line_of = functools.partial(
                as_line, self.shape, {FILE_NUMBER: number} if self.options.numbers_files else {}
            )
            templates = RecordTemplates(line_of, lambda: self.shape.outgrowths)
            first: list[str] = []
            try:
                for record in part.records(templates):
                    lines = record if isinstance(record, str) else line_of(record)
                    if len(first) < JUDGED_RECORDS:
                        first += lines.split("\n")[:-1]
                    yield lines
            except TooDeep:
                raise part.too_deep() from None
            self._refuse_nested_records(part)
            refuse_labels(part, first[:JUDGED_RECORDS], self.options.null_values)

    def _refuse_nested_records(self, part: XmlFile) -> None:
        """Stop if `tagname` also names an element within a record. One with only text is a value of the record."""
        for path in part.named_paths:
            if inner := [found for found in self.shape.paths_of_parts(path) if is_named(found, part.tagname or "")]:
                raise ask_for_level(part.file.name, [path, *inner])

    def _copy(self, path: str) -> None:
        """Writes the records until a pass has ended with the shape that it began with."""
        outgrowths = None
        while outgrowths != self.shape.outgrowths:
            outgrowths = self.shape.outgrowths
            with open(path, "w", COPY_BUFFER, encoding="utf-8") as copy:
                lines, count = self._lines(), 0
                while count < SAMPLE_ROWS and (some := next(lines, "")):
                    copy.write(some)
                    count += some.count("\n")
                # With the first records' shape known, one more pass is enough unless a later record outgrows it.
                if outgrowths == self.shape.outgrowths:
                    copy.writelines(lines)

    def _count_fields(self, shape: XmlShape) -> int:
        refuse_case_twins(shape.fields, f"{self.name}: the XML reader", "input")
        return sum(self._count_fields(field) or 1 for field in shape.fields.values())

    def declared_types(self, columns: Collection[str]) -> dict[str, str]:
        given_marks = self._given_marks()
        return {name: kind for name, kind in super().declared_types(columns).items() if name not in given_marks}

    def _given_marks(self) -> dict[str, DecimalMark]:
        """For an object or a list, the types decimal and decimal-comma give the mark of the numbers inside it."""
        declared = super().declared_types(self.shape.fields)
        return {
            name: _MARKS[kind]
            for name, kind in declared.items()
            if kind in _MARKS and not self.shape.fields[name].is_plain
        }

    def _typer(self, name: str, mark: DecimalMark = DecimalMark.UNKNOWN) -> Typer:
        return Typer(name, None if self.options.infer else "text", self.options.null_values, mark=mark)

    def _learn_from_sample(self, clauses: str, typers: dict[str, Typer]) -> None:
        rows = self.database.rows(f"SELECT {', '.join(typers)} {clauses} LIMIT {SAMPLE_ROWS}")
        for typer, cells in zip(typers.values(), zip(*rows, strict=True), strict=False):
            typer.learn(cells)

    def _nested_typers(self, records: str) -> dict[XmlShape, Typer]:
        """Typers for the values inside objects and lists.

        A scan cannot check a guess there, so those values are typed from all rows.
        """
        nested = self._leaf_typers(records, [name for name, field in self.shape.fields.items() if not field.is_plain])
        undecided = [typer for typer in nested.values() if typer.needs_mark and typer.mark is DecimalMark.UNKNOWN]
        if undecided:
            plain = self._leaf_typers(records, [name for name, field in self.shape.fields.items() if field.is_plain])
            share_decimal_mark(undecided, shown_marks([*nested.values(), *plain.values()]))
        return nested

    def _leaf_typers(self, records: str, names: list[str]) -> dict[XmlShape, Typer]:
        """A typer for each place of text in these columns, which holds for all rows."""
        typers, cells, given_marks = {}, {}, self._given_marks()
        for name in names:
            for leaf, values in _leaves(self.shape.fields[name], f"[{quoted(name)}]"):
                typers[leaf] = self._typer(name, given_marks.get(name, DecimalMark.UNKNOWN))
                cells[fresh_name()] = typers[leaf].without_nulls(_unindented("v")), values
        if typers:
            lists = (f"unnest({_each(values, 'v', cell)}) AS {name}" for name, (cell, values) in cells.items())
            clauses = f"FROM (SELECT {', '.join(lists)} FROM {records})"
            by_cell = dict(zip(cells, typers.values(), strict=True))
            self._learn_from_sample(clauses, by_cell)
            learn_from_all_rows(self.database, clauses, by_cell)
        return typers


def _each(values: str, item: str, result: str) -> str:
    return f"list_transform({values}, lambda {item}: {result})"


def _unindented(cell: str) -> str:
    """Strip the line breaks and the indentation around a value that stands on a line of its own."""
    bare = f"nullif(trim({cell}, E' \\t\\n'), '')"
    return f"CASE WHEN starts_with({cell}, E'\\n') THEN {bare} ELSE {cell} END"


def _leaves(shape: XmlShape, values: str) -> Iterator[tuple[XmlShape, str]]:
    """Each place of text within a shape, with SQL for the list of its cells, given that for the shape's values."""
    values = f"flatten({values})" if shape.is_repeated else values
    if not shape.fields:
        yield shape, values
    for name, field in shape.fields.items():
        yield from _leaves(field, _each(values, "v", f"struct_extract(v, {string(name)})"))


def _rebuilt(shape: XmlShape, value: str, typed: Callable[[XmlShape, str], str]) -> str:
    """SQL for a value with each of its cells converted."""
    item = fresh_name() if shape.is_repeated else value
    if shape.fields:
        members = (
            f"{string(name)}: {_rebuilt(field, f'struct_extract({item}, {string(name)})', typed)}"
            for name, field in shape.fields.items()
        )
        result = f"CASE WHEN {item} IS NOT NULL THEN {{{', '.join(members)}}} END"
    else:
        result = typed(shape, _unindented(item))
    return _each(value, item, result) if shape.is_repeated else result
