"""Finds the records in JSON documents, such as the pages of an API, by the path in `records`."""

import itertools
import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import IO, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.files import bad_data
from tidegate.formats.json_record import MAX_DEPTH, JsonRecord
from tidegate.formats.json_stream import JsonStream

WHOLE_DOCUMENT = "."
_PART = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|[^."][^.]*'
# An object with more values than this outside its lists is data, and wraps none.
_MOST_SURVEYED_VALUES = 50_000

# The keys that lead from a document to a value.
Route = tuple[str, ...]


def path_parts(path: str) -> list[str]:
    """A path's parts, each with the quotes that it has."""
    if path != WHOLE_DOCUMENT and not re.fullmatch(rf"\.?(?:{_PART})(?:\.(?:{_PART}))*", path):
        hint = 'write keys with dots between them, such as data.items; a key may be in double quotes, as in data."a.b"'
        raise Mistake("bad-value", f"cannot read the path {shown(path)}", hint)
    return re.findall(_PART, path)


def spelled_path(route: Route, quotes_all: bool = False) -> str:
    is_plain = re.compile(r'[^."\s]+(?: [^."\s]+)*').fullmatch
    return ".".join(key if is_plain(key) and not quotes_all else json.dumps(key, ensure_ascii=False) for key in route)


def as_setting(path: str) -> str:
    """`records` with this path, as YAML."""
    value = path if re.fullmatch(r"[A-Za-z_][\w.-]*", path) else "'{}'".format(path.replace("'", "''"))
    return f"records: {value}"


def _after_key(key: str, parts: Sequence[str]) -> Sequence[str] | None:
    """What is left of a path that starts with this key. A key with dots stands for several parts."""
    if parts[0].startswith('"'):
        return parts[1:] if json.loads(parts[0]) == key else None
    pieces = key.split(".")
    return parts[len(pieces) :] if pieces == list(parts[: len(pieces)]) else None


class MissingRecords(Exception):
    """A document that had to have the path lacks it."""


class JsonDocuments:
    """The records at one path in a text's documents, which may follow each other or be the items of a list.

    A list on the way stands for each of its items. A document that lacks the path is a bad record, since it may be
    an API's answer to a failed request.
    """

    def __init__(self, file: str, text: IO[str], path: str) -> None:
        self.stream = JsonStream(file, text)
        self.path = path
        self.parts = path_parts(path)
        self.route: Route | None = None
        self._has_found = self._has_missed = False

    def records(self, skips_faults: bool = False) -> Iterator[JsonRecord]:
        for fault in self._places(skips_faults):
            if fault:
                yield fault
            elif self.stream.peek() == "[":
                for _ in self.stream.items():
                    yield self.stream.record()
            else:
                yield self.stream.record()

    def array_text(self, part_length: int) -> Iterator[str | None]:
        """The text of all records with commas between them, unchecked. None ends a part of about this length.

        Lines go uncounted, which saves a fifth of the time, so only `records` can say where a fault is.
        """
        self.stream.counts_lines = False
        length = 0
        for fault in self._places(skips_faults=False):
            if fault:
                raise MissingRecords
            is_list = self.stream.peek() == "["
            pieces = self.stream.list_text(part_length) if is_list else [self.stream.record().text]
            for index, piece in enumerate(pieces):
                if index == 0 and length >= part_length:
                    yield None
                    length = 0
                elif index == 0 and length:
                    yield ",\n"
                yield piece
                length = 0 if piece is None else length + len(piece)

    def _places(self, skips_faults: bool) -> Iterator[JsonRecord | None]:
        """Give None before each record or list of records, which the caller has to read, or else a bad document."""
        stream, is_first = self.stream, True
        while opener := stream.peek():
            if not self.parts:
                yield None
                continue
            for _ in stream.items() if opener == "[" else [None]:
                stream.look_ahead()
                line, text, start = stream.line, stream.text, stream.position
                if not (yield from self._search(self.parts, (), 0, is_in_list=False)):
                    if is_first and not skips_faults:
                        raise MissingRecords
                    self._has_missed = True
                    end = stream.position if stream.text is text else len(text)
                    yield JsonRecord(line, text[start:end], None, f"a document has no records at {shown(self.path)}")
                is_first = False
        if self._has_missed and not self._has_found:
            raise MissingRecords

    def _search(self, parts: Sequence[str], route: Route, depth: int, is_in_list: bool) -> Generator[None, None, bool]:
        """Read one value, stopping at each place that the path names in it. Says whether it has the path."""
        stream, opener = self.stream, self.stream.peek()
        if opener not in ("[", "{"):
            value = stream.value()
            if not parts and value is not None and is_in_list:
                cause = f"{shown(self.path)} holds {shown(str(value))}, where records should be"
                raise bad_data(stream.file, stream.line, cause, "name a list of objects with records")
            self._has_found |= not parts and is_in_list
            return not parts and is_in_list
        if not parts:
            self._refuse_second_route(route)
            self._has_found = True
            yield
            return True
        if depth >= MAX_DEPTH:
            raise stream.too_deep()
        if opener == "[":
            for _ in stream.items():
                if not (yield from self._search(parts, route, depth + 1, is_in_list=True)):
                    self._has_missed = True
            return True
        followed: dict[str, bool] = {}
        for key in stream.keys():  # noqa: SIM118
            if (rest := _after_key(key, parts)) is None:
                stream.skip(depth + 1)
            elif key in followed:
                raise bad_data(stream.file, stream.line, f"an object has the key {shown(key)} twice", "mend the file")
            else:
                followed[key] = yield from self._search(rest, (*route, key), depth + 1, is_in_list)
        return any(followed.values())

    def _refuse_second_route(self, route: Route) -> None:
        if self.route not in (None, route):
            assert self.route
            first, second = (as_setting(spelled_path(each, quotes_all=True)) for each in (self.route, route))
            cause = f"{shown(self.path)} names two places, since a key has a dot in it"
            raise bad_data(self.stream.file, self.stream.line, cause, f"say which with {first} or {second}")
        self.route = route


class DocumentOutline(NamedTuple):
    """Where a document could hold records."""

    # The lists whose first item is an object.
    lists: list[Route]
    empty_lists: list[Route]
    is_geojson: bool = False
    # Whether the document was read to its end.
    is_whole: bool = False

    def unknown_path(self, file: str, path: str, argument: str) -> Mistake:
        paths = [spelled_path(route) for route in (*self.lists, *self.empty_lists)]
        ending = [known for known in paths if known.lower().endswith(f".{path.lower()}")]
        hint = f"did you mean {shown(ending[0])}?" if len(ending) == 1 else suggestion(path, paths, "paths to records")
        if not paths:
            hint = "its first document has no list of objects; if later ones do, on_error: skip sets it aside"
        return Mistake("unknown-element", f"no records at {shown(path)} in {file}", hint, argument=argument, word=path)


def undecided(file: str, lists: Sequence[Route], is_lone: bool) -> Mistake:
    """The stop at objects that may be rows, or may only wrap the rows in these lists."""
    paths = [spelled_path(route) for route in lists]
    holds = f"{'a list' if len(paths) == 1 else 'lists'} at {listed(paths)}"
    cause = f"it is one object, with {holds}" if is_lone else f"its objects look like pages, with {holds}"
    whole = "one row" if is_lone else "a row for each page"
    hint = f"set {as_setting(paths[0])} for a row for each item, or records: {WHOLE_DOCUMENT} for {whole}"
    return bad_data(file, None, cause, hint, "wrapped-records")


def outline_of(stream: JsonStream, enters_lists: bool = False) -> DocumentOutline:
    """Read the value that starts here. It stops early in GeoJSON, and after very many values."""
    lists: dict[Route, None] = {}
    empty_lists: dict[Route, None] = {}

    def walk(route: Route, depth: int) -> Iterator[tuple[Route, object]]:
        opener = stream.peek()
        if opener not in ("[", "{"):
            yield route, stream.value()
            return
        if depth >= MAX_DEPTH:
            raise stream.too_deep()
        if opener == "[" and (first := stream.first_in_list()) in ("{", "]"):
            (lists if first == "{" else empty_lists)[route] = None
        yield route, None
        if opener == "{":
            for key in stream.keys():  # noqa: SIM118
                yield from walk((*route, key), depth + 1)
        elif enters_lists:
            for _ in stream.items():
                yield from walk(route, depth + 1)
        else:
            stream.skip(depth)

    is_collection = False
    values = walk((), 0)
    for route, value in itertools.islice(values, _MOST_SURVEYED_VALUES):
        is_collection |= route == ("type",) and value == "FeatureCollection"
        if is_collection and not enters_lists and (("features",) in lists or ("features",) in empty_lists):
            return DocumentOutline([], [], is_geojson=True)
    is_whole = next(values, None) is None
    return DocumentOutline(list(filter(None, lists)), list(filter(None, empty_lists)), is_whole=is_whole)
