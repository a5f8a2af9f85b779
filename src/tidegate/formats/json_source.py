"""Reads JSON and JSON Lines. A pattern checks each record's keys, types and numbers, in the scan or ahead of it."""

import copy
import itertools
import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from tidegate.document.wording import shown
from tidegate.formats import json_tokens
from tidegate.formats.cell_reading import compiled
from tidegate.formats.files import as_patterns, bad_data
from tidegate.formats.json_file import LINES, JsonFile
from tidegate.formats.json_key import JsonKey
from tidegate.formats.json_record import JsonRecord, Number, depth_of, parse_record
from tidegate.formats.json_shape import any_value_pattern, is_one_order, member_path, object_pattern, values_by_key
from tidegate.formats.source import SAMPLE_FILES, SAMPLE_ROWS, FileSource, RowPlace
from tidegate.formats.typer import Misfit, learn_from_all_rows
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Guess, Slot, quoted, string
from tidegate.plan.stages import Scan
from tidegate.plan.transfers import FileTable, JsonLines

if TYPE_CHECKING:
    from tidegate.formats.json_precheck import Precheck

# Smaller inputs are checked by the scan, in less time than a precheck takes to start.
PRECHECKED_BYTES = 8 << 20
_PRECHECK_SAMPLE = 100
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
    has_row_texts = True

    def _sample(self) -> None:
        self.parts = [
            JsonFile(file, self.options.for_file(file.name), SAMPLE_ROWS if index < SAMPLE_FILES else 1)
            for index, file in enumerate(self.files)
        ]
        self.keys: dict[str, JsonKey] = {}
        self.record = Slot()
        self.depth = 0
        self.has_long_numbers = False
        self.has_escaped_letters = False
        self.has_one_order = True
        self.orders: set[tuple[str, ...]] = set()
        self.precheck: Precheck | None = None
        self.trusted: set[str] = set()
        self._take([record for part in self.parts for record in part.sample])

    def _take(self, records: list[JsonRecord]) -> None:
        values = values_by_key(record.value for record in records)
        self.refuse_too_wide(len(values.keys() | self.keys.keys()))
        declared = self.given_types(dict.fromkeys([*self.keys, *values]))
        for name, seen in values.items():
            if name not in self.keys:
                self.keys[name] = JsonKey(name, declared.get(name), self.options)
            self.keys[name].learn(seen)
        orders = {tuple(record.value) for record in records}
        self.has_one_order &= is_one_order(self.keys, orders)
        self.orders |= orders
        self.depth = max(self.depth, depth_of([record.value for record in records]))
        if self._has_mixed_parts:
            search = compiled(json_tokens.LONG_NUMBER).search
            self.has_long_numbers |= any(search(record.text) for record in records)

    def trust(self, written: Relation) -> None:
        if written.names == list(self.keys) and not written.record:
            self.trusted = {_ALL_KEYS} | {c.name for c in written.columns if self.keys[c.name].reads_back(c)}

    def relation(self) -> Relation:
        self.refuse_unknown_types(self.keys)
        all_keys = Guess(self, _ALL_KEYS)
        columns = tuple(key.column(all_keys, self.has_long_numbers, self.name) for key in self.keys.values())
        slots = [self.record, self.file_number, *(slot for key in self.keys.values() for slot in key.slots)]
        is_untouched = not (self.options.types or self.options.null_values)
        return Relation(Scan(self, slots), columns, record=self.record.sql if is_untouched else None, origin=self.name)

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        doubted = [key for name, key in self.keys.items() if name in guessed and name not in self.trusted]
        checks_keys = doubted or not self.keys or (_ALL_KEYS in guessed and _ALL_KEYS not in self.trusted)
        watch = self._prechecked() if checks_keys else None
        texts = self._texts_to_check(doubted, bool(watch))
        cells = [key for key in self.keys.values() if key.cell in slots or key.number in slots or key in texts]
        tokens = [key for key in self.keys.values() if key.token in slots]
        misfit_cells = [key.typer.misfits(key.cell.name) for key in texts]
        is_known_to_fit = watch or (self.trusted and not checks_keys)
        if is_known_to_fit and self.record not in slots and self._can_parse_once(cells, tokens, doubted):
            taken_apart = self._parsed_by_scan(cells, tokens, slots)
        else:
            if watch:
                misfit = self._rounded_numbers(doubted)
            elif checks_keys:
                misfit = self._misfits(doubted)
            else:
                misfit = None if self.trusted else "NOT starts_with(json, '{')"
            # The engine forgives a comma before a closing bracket, which must not be copied into an output.
            copies_records = self.record in slots and not self.trusted
            last_comma = _HAS_LAST_COMMA if copies_records and (not watch or self._has_mixed_parts) else None
            records = self.guarded(self._objects(), ["json", *self._file_numbers], [misfit, last_comma])
            taken_apart = self._taken_apart(records, cells, tokens)
        return self.guarded(taken_apart + (watch or ""), [slot.name for slot in slots], misfit_cells)

    def _texts_to_check(self, keys: Collection[JsonKey], is_prechecked: bool) -> list[JsonKey]:
        """Those of the keys whose strings may not fit their type."""
        checked = self.precheck.dates if self.precheck and is_prechecked else ()
        return [
            key for key in keys if key.is_typed_as_text and key.typer.misfits(key.cell.name) and key.name not in checked
        ]

    def _prechecked(self) -> str | None:
        """Check large files ahead of the scan. If every record fits, give the comment that the scan has to hold."""
        if self.database.is_translated or self.database.is_rehearsing:
            return None
        paths = [path for part in self.parts for path in part.engine_input(is_read_whole=True).paths]
        if not (self.precheck and self.precheck.has_passed and self.precheck.paths == paths):
            self._run_precheck(paths)
        if self.precheck and self.precheck.has_passed and self.precheck.is_current():
            return self.database.watch(self.precheck.is_current)
        return None

    def _run_precheck(self, paths: list[str]) -> None:
        """Run it, unless the files are small or irregular, or the same one has failed."""
        last, self.precheck = self.precheck, None
        sample = [record.text for part in self.parts[:SAMPLE_FILES] for record in part.sample[:_PRECHECK_SAMPLE]]
        if not sample or sum(os.path.getsize(path) for path in paths if os.path.exists(path)) < PRECHECKED_BYTES:
            return
        from tidegate.formats.json_precheck import Precheck
        from tidegate.formats.json_template import record_templates, usual_date

        templates = record_templates(self.keys.values(), self.orders, sample[0], self.depth)
        if not templates:
            return
        if last and last.subject == (paths, *templates):
            self.precheck = last
            return
        self.precheck = Precheck(paths, *templates, {name for name, key in self.keys.items() if usual_date(key)})
        self.precheck.run(self.database, sample)

    @property
    def _has_mixed_parts(self) -> bool:
        return any(key.shape.has_mixed_parts for key in self.keys.values())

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
        return " OR ".join(filter(None, [test, self._rounded_numbers(keys)]))

    def _rounded_numbers(self, keys: Collection[JsonKey]) -> str | None:
        if not self.has_long_numbers and any(key.would_round_long_numbers for key in keys):
            return f"regexp_matches(json, {string(json_tokens.LONG_NUMBER)})"
        return None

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

    def _objects(self, columns: Mapping[str, str] | None = None) -> str:
        """Clauses that give each record as `json`, or else these of its keys, as `_tg_key_0` and so on."""
        inputs = [part.engine_input() for part in self.parts]
        self.rejects = [reject for part in self.parts for reject in part.rejects]
        selects = []
        # The parts of one file have a scan to themselves, so that they share its number.
        firsts = [(paths[0], (settings, paths[1:])) for paths, settings in inputs]
        for first_paths, (settings, further_paths), number in self.scans_by_file(firsts):
            paths = [*first_paths, *further_paths]
            arguments = f"{as_patterns(paths)}, {settings}, hive_partitioning=false, compression='uncompressed'"
            if columns:
                typed = ", ".join(f"{string(name)}: {string(type_name)}" for name, type_name in columns.items())
                scan = f"read_json({arguments}, records=true, auto_detect=false, columns={{{typed}}})"
                outputs = [f"{quoted(name)} AS _tg_key_{place}" for place, name in enumerate(columns)]
            else:
                scan, outputs = f"read_json_objects({arguments})", ["json"]
            if self.options.numbers_files:
                outputs.append(f"{number} AS {self.file_number.name}")
            layout = JsonLines() if LINES in settings else None
            select = "" if outputs == ["json"] else f"SELECT {', '.join(outputs)} "
            selects.append(f"{select}FROM {self.database.table(FileTable(scan, paths, layout))}")
        return f"FROM ({' UNION ALL '.join(selects)})"

    def _can_parse_once(self, cells: list[JsonKey], tokens: list[JsonKey], doubted: list[JsonKey]) -> bool:
        """Whether the engine's reader can give these keys' values exactly, in records that are known to fit."""
        wanted = {*cells, *tokens}
        if self.database.is_translated or not wanted or self._rounded_numbers(doubted):
            return False
        # A key would hide the reader's own column of that name.
        taken = self._twins() | {"file_index"}
        if any(key.name.lower() in taken or not key.has_usual_name for key in wanted):
            return False
        printed = [*tokens, *(key for key in cells if not key.is_direct)]
        # Of a file that this run wrote, only the types that were checked against the sample are known.
        is_known = not self.trusted or all(key.name in self.trusted or key in doubted for key in wanted)
        return is_known and all(key.shape.survives_floats for key in printed)

    def _parsed_by_scan(self, cells: list[JsonKey], tokens: list[JsonKey], slots: Collection[Slot]) -> str:
        """Clauses like those of `_taken_apart`, from the one parse that the engine's reader makes anyway."""
        printed = {*tokens, *(key for key in cells if not key.is_direct)}
        keys = [key for key in self.keys.values() if key in printed or key in cells]
        outputs = dict(self._file_numbers)
        columns = {}
        for place, key in enumerate(keys):
            read = f"_tg_key_{place}"
            if key in printed:
                columns[key.name] = types.JSON
                outputs[key.token.name] = key.without_nulls(f"CAST({read} AS VARCHAR)")
                outputs[key.cell.name] = key.cell_from(None, outputs[key.token.name])
            elif key.keeps_number_text and key.cell not in slots:
                # A float is the quickest way to a decimal, and is exact for so few digits.
                columns[key.name], outputs[key.cell.name] = types.FLOAT, read
            elif key.keeps_number_text:
                # Read as JSON, a number is printed in half the time, and alike unless it can need an exponent.
                columns[key.name] = types.JSON if types.scale_of(key.shape.type) <= 4 else types.TEXT
                outputs[key.cell.name] = f"CAST({read} AS VARCHAR)"
            else:
                columns[key.name], outputs[key.cell.name] = key.shape.type, key.cell_from(read, "")
            outputs |= key.number_from(outputs[key.cell.name])
        return f"FROM (SELECT {_aliased(outputs)} {self._objects(columns)})"

    def _twins(self) -> set[str]:
        """The keys, in lower case, that differ from another only in their case. The engine takes them for one."""
        return {name for name, count in Counter(name.lower() for name in self.keys).items() if count > 1}

    def _taken_apart(self, records: str, cells: list[JsonKey], tokens: list[JsonKey]) -> str:
        """Clauses that give the record, and these keys' cells and JSON texts, from at most two parses."""
        twins = self._twins()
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
        is_one_line = all(part.layout == LINES for part in self.parts)
        record = "CAST(json AS VARCHAR)" if is_one_line else r"regexp_replace(json, '[\r\n]\s*', '', 'g')"
        outputs = {self.record.name: record, **self._file_numbers}
        for position, key in enumerate(tokens, 1):
            outputs[key.token.name] = key.without_nulls(json_tokens.with_numbers_unwrapped(f"tokens[{position}]"))
        for key in cells:
            whole = f"struct_extract(cells, {string(key.name)})" if key.name in direct else None
            outputs[key.cell.name] = key.cell_from(whole, outputs.get(key.token.name, ""))
            outputs |= key.number_from(outputs[key.cell.name])
        return f"FROM (SELECT {_aliased(outputs)} FROM (SELECT {_aliased(parsed)} {records}))"

    def _learn(self) -> bool:
        changed = bool(self.trusted) or bool(self.precheck and not self.precheck.is_current())
        self.trusted = set()
        if self._has_mixed_parts or not self._prechecked():
            changed |= self._learn_shapes()
        watch = self._prechecked()
        texts = self._texts_to_check(self.keys.values(), bool(watch))
        if watch and not texts:
            # A precheck leaves it to the engine to find what is not JSON.
            self.database.rows(f"SELECT count(*) {self._objects()}{watch}")
        if watch and self._can_parse_once(texts, [], []):
            cells = self._parsed_by_scan(texts, [], ()) + watch
        else:
            cells = self._taken_apart(self._objects(), texts, [])
        return learn_from_all_rows(self.database, cells, {key.cell.name: key.typer for key in texts}) or changed

    def _learn_shapes(self) -> bool:
        changed = False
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
        return changed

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

    def row_places(self) -> Iterator[RowPlace]:
        for part in self.parts:
            # A copy, since reading the records starts the list of rejects anew.
            for record in copy.copy(part).records():
                yield RowPlace(part.file.name, record.line, record.text)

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
