"""One top-level key of JSON records, as a column."""

import json
from typing import Any

from tidegate.document.wording import shown
from tidegate.formats import json_tokens
from tidegate.formats.amounts import as_json_string, json_amount
from tidegate.formats.json_record import Number
from tidegate.formats.json_shape import JsonShape
from tidegate.formats.numbers import is_float_safe
from tidegate.formats.options import ReadOptions
from tidegate.formats.typer import Typer
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt, Spelling
from tidegate.plan.sql import Guess, Slot, Sql, cast, sql, string


class JsonKey:
    """Types one key's values, and makes its column.

    `cell` holds the key's value as the engine parsed it, and `token` its JSON text. Where the cell is a number's
    text, `number` is its value.
    """

    def __init__(self, name: str, declared: str | None, options: ReadOptions) -> None:
        self.name = name
        self.declared = declared
        self.null_values = options.null_values
        self.shape = JsonShape()
        self.typer = Typer(
            name,
            declared or (None if options.infer else "text"),
            self.null_values,
            dates_only=True,
            skips_misfits=bool(declared) and options.on_error == "skip",
        )
        self.cell = Slot()
        self.token = Slot()
        self.number = Slot()
        self.slots = (self.cell, self.token, self.number)

    def learn(self, values: list[Any]) -> None:
        if self.null_values:
            values = [value for value in values if not (isinstance(value, str) and value in self.null_values)]
        self.shape.learn(values)
        if self.is_typed_as_text:
            self.typer.learn([self._as_cell(value) for value in values if isinstance(value, str)])

    @property
    def _is_money(self) -> bool:
        return (self.declared or "").startswith("money")

    def _as_cell(self, value: str) -> str:
        return as_json_string(value) if self._is_money and not isinstance(value, Number) else str(value)

    @property
    def is_typed_as_text(self) -> bool:
        return bool(self.declared) or self.shape.kind == "string"

    @property
    def has_usual_name(self) -> bool:
        return bool(self.name) and "\0" not in self.name

    @property
    def is_direct(self) -> bool:
        """Whether one parse of the record can give the cell, with no need for its JSON text."""
        return self.has_usual_name and not self.declared and (self.shape.kind == "string" or not self.null_values)

    @property
    def would_round_long_numbers(self) -> bool:
        return self.shape.kind != "mixed" and self.shape.has_mixed_parts

    @property
    def keeps_number_text(self) -> bool:
        is_number = self.shape.kind == "number" and not self.declared
        return is_number and bool(self.shape.reading and is_float_safe(self.shape.reading))

    @property
    def cell_structure(self) -> Any:
        return json_tokens.NUMBER_TEXT if self.keeps_number_text else self.shape.structure

    def pattern(self, anything: str, escapes: bool) -> str:
        if self.declared:
            return anything
        spellings = {
            spelling
            for word in self.null_values
            for text in (json.dumps(word), json.dumps(word, ensure_ascii=False))
            for spelling in (word, text, text.replace("/", "\\/"))
        }
        nulls = ("".join(rf"\x{ord(c):02x}" if c.isascii() else c for c in word) for word in sorted(spellings))
        return "|".join([self.shape.pattern(anything, escapes), *nulls])

    def without_nulls(self, token: str) -> str:
        if not self.null_values:
            return token
        words = ", ".join(map(string, self.null_values))
        return f"CASE WHEN {json_tokens.unquoted(Sql(token)).text} IN ({words}) THEN NULL ELSE {token} END"

    def cell_from(self, parsed: str | None, token: str) -> str:
        if self.is_typed_as_text:
            cell = self.typer.without_nulls(parsed or json_tokens.unquoted(Sql(token)).text)
            return json_amount(cell, token) if self._is_money else cell
        structure = json.dumps(self.cell_structure, ensure_ascii=False)
        return parsed or f"json_transform({token}, {string(structure)})"

    def number_from(self, cell: str) -> dict[str, str]:
        """SQL for `number`, by the slot's name, if the key has one."""
        return {self.number.name: f"CAST({cell} AS {self.shape.type})"} if self.keeps_number_text else {}

    def reads_back(self, written: Column) -> bool:
        """Whether every value of a column that was written as JSON is sure to fit what the sample showed."""
        kind = self.shape.kind
        if self.declared or self.null_values or kind not in ("string", "number"):
            return False
        reading = self.typer.reading if kind == "string" else self.shape.reading
        assert reading
        if reading.type != written.type:
            return False
        if written.type == types.TEXT:
            return not reading.patterns
        return reading == written.reading or written.type == types.INTEGER

    def column(self, all_keys: Guess, has_long_numbers: bool, file: str) -> Column:
        guesses = [all_keys, all_keys._replace(column=self.name)]
        cell, token = self.cell.sql.relying_on(guesses), self.token.sql.relying_on([all_keys])
        kind = self.shape.kind
        if self.is_typed_as_text:
            self.typer.refuse_if_undecided()
            column = self.typer.column(cell, guesses[1], file)
            if self.declared:
                return column
            if column.type == types.EMPTY:
                return column._replace(type=types.TEXT)
            return column._replace(spelling=Spelling.STRING)
        if kind == "mixed" or (has_long_numbers and self.shape.has_mixed_parts):
            return Column(self.name, types.JSON, cast(token, types.JSON), token, Spelling.TOKEN, doubt=self._doubt())
        if kind in ("object", "list"):
            return Column(self.name, self.shape.type, cell, token, Spelling.TOKEN)
        if kind == "number" and self.keeps_number_text:
            return Column(
                self.name,
                self.shape.type,
                self.number.sql.relying_on(guesses),
                cell,
                Spelling.BARE,
                self.shape.reading,
            )
        if types.kind_of(self.shape.type) == "decimal":
            shortest = sql(r"regexp_replace(CAST({} AS VARCHAR), '(\.\d+?)0+$', '\1')", cell)
            return Column(self.name, self.shape.type, cell, shortest, Spelling.BARE, self.shape.reading)
        if self.shape.type == types.FLOAT:
            return Column(self.name, types.FLOAT, cell, token, Spelling.TOKEN)
        return Column(self.name, types.EMPTY if kind == "empty" else self.shape.type, cell)

    def _doubt(self) -> Doubt:
        examples = self.shape.examples
        remedy = f"declare its type, such as types: {{{self.name}: text}}"
        if "number" in examples and not self.shape.reading:
            odd = max(self.shape.numbers, key=lambda number: (number[-1].isalpha(), len(number)))
            return Doubt(f"no numeric type holds {shown(odd)} exactly", f"{remedy}, or use null_values")
        if "string" in examples and not isinstance(examples["string"], Number):
            remedy = f"read such values as null with null_values: [{shown(examples['string'])}], or {remedy}"
            return Doubt(f"it holds the string {shown(examples['string'])} among other kinds of value", remedy)
        return Doubt(f"it holds JSON values of no one type ({', '.join(examples)})", remedy)
