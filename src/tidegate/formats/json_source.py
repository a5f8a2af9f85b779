"""Reads JSON and JSON Lines. One pattern over each record's text checks its keys, types and numbers."""

import itertools
import json
from collections.abc import Collection
from typing import Any

from tidegate.document.wording import shown
from tidegate.formats import json_tokens
from tidegate.formats.cell_reading import compiled
from tidegate.formats.files import as_patterns, bad_data
from tidegate.formats.json_file import JsonFile
from tidegate.formats.json_key import JsonKey
from tidegate.formats.json_record import JsonRecord, Number, depth_of, parse_record
from tidegate.formats.json_shape import any_value_pattern, is_one_order, member_path, object_pattern
from tidegate.formats.source import SAMPLE_FILES, SAMPLE_ROWS, FileSource
from tidegate.formats.typer import Misfit, learn_from_all_rows
from tidegate.plan import names
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Guess, Slot, string
from tidegate.plan.stages import Scan
from tidegate.plan.transfers import FileTable, JsonLines

# The guess that the sample has shown every key. No key can have this name once it is decoded.
_ALL_KEYS = "\udc00"
_MISFITS_PER_ROUND = 1000
# Each path costs a parse of the record, so beyond this many it is cheaper to list the keys of all objects.
_MOST_PATHS = 3
_BEFORE_LAST_COMMA = rf'(?:{json_tokens.STRING}|[^",]+|,\s*(?:{json_tokens.STRING}|[^\s"\]}}]))*{json_tokens.FOR_GOOD}'
_HAS_LAST_COMMA = "regexp_matches(json, {})".format(string(rf"^{_BEFORE_LAST_COMMA},\s*[\]}}]"))
# A record's keys, each with the kind of its value.
_KIND = "list_sort(regexp_extract_all(json, {}))".format(string(r'"[^"]*"\s*:\s*[\[{"tfn]?'))


class JsonSource(FileSource):
    """JSON or JSON Lines files, read as one table with a column for each top-level key."""

    finds_columns_late = True

    def _sample(self) -> None:
        self.parts = [
            JsonFile(file, self.options, SAMPLE_ROWS if index < SAMPLE_FILES else 1)
            for index, file in enumerate(self.files)
        ]
        self.keys: dict[str, JsonKey] = {}
        self.record = Slot()
        self.depth = 0
        self.has_long_numbers = False
        self.has_escaped_letters = False
        self.has_one_order = True
        self.trusted: set[str] = set()
        self._take([record for part in self.parts for record in part.sample])

    def _take(self, records: list[JsonRecord]) -> None:
        values: dict[str, list[Any]] = {}
        for record in records:
            for name, value in record.value.items():
                values.setdefault(name, []).append(value)
        self.refuse_too_wide(len(values.keys() | self.keys.keys()))
        declared = self.declared_types(values) if self.options.types else {}
        for name, seen in values.items():
            if name not in self.keys:
                is_typed = any(names.folded(name) == names.folded(wanted) for wanted in self.options.types)
                self.keys[name] = JsonKey(name, declared.get(name) if is_typed else None, self.options)
            self.keys[name].learn(seen)
        self.has_one_order &= is_one_order(self.keys, {tuple(record.value) for record in records})
        self.depth = max(self.depth, depth_of([record.value for record in records]))
        if any(key.shape.has_mixed_parts for key in self.keys.values()):
            search = compiled(json_tokens.LONG_NUMBER).search
            self.has_long_numbers |= any(search(record.text) for record in records)

    def trust(self, written: Relation) -> None:
        if written.names == list(self.keys) and not written.record:
            self.trusted = {_ALL_KEYS} | {c.name for c in written.columns if self.keys[c.name].reads_back(c)}

    def relation(self) -> Relation:
        self.refuse_unknown_types(self.keys)
        all_keys = Guess(self, _ALL_KEYS)
        columns = tuple(key.column(all_keys, self.has_long_numbers, self.name) for key in self.keys.values())
        slots = [self.record, self.file_number, *(slot for key in self.keys.values() for slot in (key.cell, key.token))]
        is_untouched = not (self.options.types or self.options.null_values)
        return Relation(Scan(self, slots), columns, record=self.record.sql if is_untouched else None, origin=self.name)

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        doubted = [key for name, key in self.keys.items() if name in guessed and name not in self.trusted]
        checks_keys = doubted or not self.keys or (_ALL_KEYS in guessed and _ALL_KEYS not in self.trusted)
        misfit = self._misfits(doubted) if checks_keys else None if self.trusted else "NOT starts_with(json, '{')"
        cells = [key for key in self.keys.values() if key.cell in slots or (key in doubted and key.is_typed_as_text)]
        tokens = [key for key in self.keys.values() if key.token in slots]
        misfit_cells = [key.typer.misfits(key.cell.name) for key in doubted if key.is_typed_as_text]
        # The engine forgives a comma before a closing bracket, which must not be copied into an output.
        copies_records = self.record in slots and not self.trusted
        passed = ["json", *self._file_numbers]
        records = self.guarded(self._objects(), passed, [misfit, _HAS_LAST_COMMA if copies_records else None])
        return self.guarded(self._taken_apart(records, cells, tokens), [slot.name for slot in slots], misfit_cells)

    @property
    def _file_numbers(self) -> dict[str, str]:
        """What each query passes on beside the record."""
        return {self.file_number.name: self.file_number.name} if self.options.numbers_files else {}

    def _misfits(self, keys: Collection[JsonKey]) -> str:
        anything = any_value_pattern(self.depth + 1)
        members = dict.fromkeys(self.keys, anything)
        members |= {key.name: key.pattern(anything, self.has_escaped_letters) for key in keys}
        pattern = object_pattern(members, self.has_escaped_letters, self.has_one_order)
        test = f"NOT regexp_full_match(json, {string(pattern)})"
        for key_lists in self._unchecked_keys(keys):
            test += f" OR list_contains(list_transform({key_lists}, lambda keys: len(keys) > list_unique(keys)), true)"
        if not self.has_long_numbers and any(key.would_round_long_numbers for key in keys):
            test += f" OR regexp_matches(json, {string(json_tokens.LONG_NUMBER)})"
        return test

    def _unchecked_keys(self, keys: Collection[JsonKey]) -> list[str]:
        """SQL for lists of the keys of each object in which the pattern would miss a repeat."""
        found = [] if self.has_one_order else ["[json_keys(json)]"]
        paths = [path for key in keys for path in key.shape.unordered_objects(member_path("$", key.name))]
        if len(paths) > _MOST_PATHS and not self.database.is_translated:
            return ["json_keys(json, '$.**')"]
        for path in paths:
            lists = f"json_keys(json, {string(path)})"
            found.append(lists if "*" in path else f"[{lists}]")
        return found

    def _objects(self) -> str:
        inputs = [part.engine_input() for part in self.parts]
        self.rejects = [reject for part in self.parts for reject in part.rejects]
        selects = []
        for paths, settings, number in self.scans_by_file(inputs):
            scan = (
                f"read_json_objects({as_patterns(paths)}, {settings}, "
                "hive_partitioning=false, compression='uncompressed')"
            )
            layout = JsonLines() if "newline_delimited" in settings else None
            select = f"SELECT json, {number} AS {self.file_number.name} " if self.options.numbers_files else ""
            selects.append(f"{select}FROM {self.database.table(FileTable(scan, paths, layout))}")
        return f"FROM ({' UNION ALL '.join(selects)})"

    def _taken_apart(self, records: str, cells: list[JsonKey], tokens: list[JsonKey]) -> str:
        """Clauses that give the record, and these keys' cells and JSON texts, from at most two parses."""
        lowered = [name.lower() for name in self.keys]
        twins = {name for name in lowered if lowered.count(name) > 1} if len(set(lowered)) < len(lowered) else set()
        direct = {key.name: key for key in cells if key.is_direct and key.name.lower() not in twins}
        tokens = list(dict.fromkeys([*tokens, *(key for key in cells if key.name not in direct)]))
        parsed = {"json": "json", **self._file_numbers}
        if direct:
            structure = json.dumps({name: key.cell_structure for name, key in direct.items()}, ensure_ascii=False)
            has_no_repeats = all(key.shape.rules_out_repeated_keys for key in direct.values())
            transform = json_tokens.TRANSFORM_FITTING if has_no_repeats else "json_transform"
            parsed["cells"] = _parsed_once(f"{transform}(json, {string(structure)})")
        if tokens:
            pointers = ", ".join(string(json_tokens.pointer(key.name)) for key in tokens)
            record = json_tokens.with_numbers_wrapped("json")
            parsed["tokens"] = _parsed_once(f"{json_tokens.EXTRACT_FROM_VALID}({record}, [{pointers}])")
        is_one_line = all(part.layout == "newline_delimited" for part in self.parts)
        record = "CAST(json AS VARCHAR)" if is_one_line else r"regexp_replace(json, '[\r\n]\s*', '', 'g')"
        outputs = {self.record.name: record, **self._file_numbers}
        for position, key in enumerate(tokens, 1):
            outputs[key.token.name] = key.without_nulls(json_tokens.with_numbers_unwrapped(f"tokens[{position}]"))
        for key in cells:
            whole = f"struct_extract(cells, {string(key.name)})" if key.name in direct else None
            outputs[key.cell.name] = key.cell_from(whole, outputs.get(key.token.name, ""))
        return f"FROM (SELECT {_aliased(outputs)} FROM (SELECT {_aliased(parsed)} {records}))"

    def _learn(self) -> bool:
        changed = bool(self.trusted)
        self.trusted = set()
        for attempt in itertools.count():
            before = self._misfits(self.keys.values())
            texts = self._misfit_texts(f"{before} OR {_HAS_LAST_COMMA}", one_of_each_kind=attempt >= 2)
            records = [parse_record(text) for text in texts]
            if fault := next((record for record in records if record.fault), None):
                raise QueryFailed(f"{fault.fault}: {shown(fault.text)}", {})
            if not records:
                break
            changed = True
            self._take(records)
            if self._misfits(self.keys.values()) == before:
                if self.has_escaped_letters:
                    raise bad_data(self.name, None, f"cannot read the record {shown(texts[0])}", "check its JSON")
                self.has_escaped_letters = True
            elif len(records) < _MISFITS_PER_ROUND and attempt < 2:
                break
        texts_keys = [key for key in self.keys.values() if key.is_typed_as_text]
        typers = {key.cell.name: key.typer for key in texts_keys}
        return learn_from_all_rows(self.database, self._taken_apart(self._objects(), texts_keys, []), typers) or changed

    def _misfit_texts(self, misfits: str, one_of_each_kind: bool) -> list[str]:
        query = f"SELECT CAST(json AS VARCHAR) {self._objects()} WHERE {misfits}"
        if one_of_each_kind:
            # A file whose keys keep changing would otherwise take one round for each change.
            numbered = f"SELECT json, row_number() OVER () AS n {self._objects()} WHERE {misfits}"
            kinds = f"FROM ({numbered}) GROUP BY {_KIND}"
            query = f"SELECT CAST(arg_min(json, n) AS VARCHAR) {kinds} ORDER BY min(n)"
        return [text for (text,) in self.database.rows(f"{query} LIMIT {_MISFITS_PER_ROUND}")]

    def _repair(self) -> bool:
        return any([part.repair() for part in self.parts])  # noqa: C419

    def _locate(self, misfit: Misfit) -> tuple[str, int | None]:
        for part in self.parts:
            for record in part.records():
                value = record.value.get(misfit.column)
                if isinstance(value, str | Number) and value.strip(" ") == misfit.cell.strip(" "):
                    return part.file.name, record.line
        return self.name, None


def _parsed_once(expression: str) -> str:
    """Make an expression volatile, or the engine would parse the record again for each filter that it moves below."""
    return f"CASE WHEN json IS NULL THEN error('no record') ELSE {expression} END"


def _aliased(expressions: dict[str, str]) -> str:
    return ", ".join(f"{expression} AS {name}" for name, expression in expressions.items())
