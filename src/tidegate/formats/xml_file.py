"""Finds the records in one XML file, without holding more of it than a few records."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element
from xml.parsers import expat

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.json_record import MAX_DEPTH
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import MAX_RECORD_CHARACTERS
from tidegate.formats.xml_paths import ElementPath, is_named
from tidegate.formats.xml_templates import Irregular, RecordTemplates, plain_text
from tidegate.formats.xml_tree import GrowingTree

# Small, so that elements are dropped before the garbage collector has to look at them twice.
_CHUNK = 1 << 14
# How much of a file shows which element is repeated.
_JUDGED_CHUNKS = 256
_LONGEST_PAUSE = 64
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""").match


class XmlFile:
    """Streams the record elements of one file."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self.file = file
        self.encoding = self._encoding(options.encoding)
        self.tagname = options.tagname
        # The records' depth and name, where the user named none.
        self._found: tuple[int, str] | None = None
        # The tag of the first record, as it is written.
        self._tag = ""
        self._outside: Counter[tuple[int, str]] = Counter()
        self._left_out: dict[str, None] = {}
        self._is_named: dict[ElementPath, bool] = {}
        self.skipped_records = options.skip_units
        # How many were read since an element was last taken out of the tree.
        self._open_chunks = 0
        self._to_skip = 0

    @property
    def notes(self) -> list[str]:
        if not (self._found and self._left_out):
            return []
        read = f"read the <{self._found[1]}> elements, and left out {listed(self._left_out)}"
        return [f"{self.file.name}: {read}; tagname can choose others"]

    @property
    def named_paths(self) -> list[ElementPath]:
        """The paths at which `tagname` has found records."""
        return [path for path, is_record in self._is_named.items() if is_record]

    def records(self, templates: RecordTemplates | None = None) -> Iterator[Element | str]:
        """Each record. With `templates`, a run of regular ones comes as its lines of JSON instead."""
        self._to_skip = self.skipped_records or 0
        if not (self.tagname or self._found):
            self._found = self._repeated_element(self._start())
        self._outside.clear()
        self._open_chunks = 0
        tree = GrowingTree(self.file, self.encoding)
        # A file whose records are not regular is tried less and less often.
        pause = next_try = 0
        for number, piece in enumerate(self._pieces()):
            if templates and number >= next_try and not self._to_skip:
                try:
                    yield from self._regular_records(tree, piece, templates)
                    pause = 0
                    continue
                except Irregular:
                    next_try, pause = number + pause, min(2 * pause + 1, _LONGEST_PAUSE)
            tree.feed(piece)
            self._open_chunks += 1
            # A character takes up to four bytes.
            if self._open_chunks * _CHUNK > 4 * MAX_RECORD_CHARACTERS:
                cause = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters"
                raise bad_data(self.file.name, None, cause, "choose a smaller element with tagname", "too-large")
            yield from self._take_records(tree.document, False, ())
        tree.feed(b"", is_last=True)
        yield from self._take_records(tree.document, True, ())
        if self._found:
            # Another kind of record may start beyond the part that was judged.
            rivals = [tag for (depth, tag), count in self._outside.items() if count > 1 and depth <= self._found[0]]
            if rivals:
                raise self._ask_for_tagname([self._found[1], *rivals])
        elif self.tagname and not any(self._is_named.values()):
            known = ("/" + "/".join(path) if "/" in self.tagname else path[-1] for path in self._is_named)
            hint = suggestion(self.tagname, dict.fromkeys(known), "elements")
            message = f"no element {shown(self.tagname)} in {self.file.name}"
            raise Mistake("unknown-element", message, hint, argument="tagname", word=self.tagname)

    def record_lines(self) -> Iterator[int]:
        """The line on which each record starts. The records have been read, so the file is known to be sound."""
        return itertools.islice(self._start_lines(), self.skipped_records, None)

    def _start_lines(self) -> Iterator[int]:
        parser, lines = expat.ParserCreate("utf-8" if self.encoding else None), []
        path: list[str] = []
        record_depth = 0

        def start(tag: str, _: object) -> None:
            nonlocal record_depth
            path.append(tag)
            if not record_depth and self._is_record(tuple(path)):
                record_depth = len(path)
                lines.append(parser.CurrentLineNumber)

        def end(_: str) -> None:
            nonlocal record_depth
            if len(path) == record_depth:
                record_depth = 0
            path.pop()

        parser.StartElementHandler, parser.EndElementHandler = start, end
        for piece in self._pieces():
            parser.Parse(piece)
            yield from lines
            lines.clear()
        parser.Parse(b"", True)
        yield from lines

    def _start(self) -> Element:
        """An element that holds the root, with as much of it as is judged."""
        tree = GrowingTree(self.file, self.encoding)
        for number, piece in enumerate(self._pieces(), 1):
            tree.feed(piece)
            if number == _JUDGED_CHUNKS:
                return tree.document
        tree.feed(b"", is_last=True)
        return tree.document

    def _regular_records(self, tree: GrowingTree, piece: bytes, templates: RecordTemplates) -> Iterator[Element | str]:
        """The records that the tree still holds, and then the lines of a piece. Raises Irregular before those."""
        if not (self._tag and tree.may_skip and _starts_element(piece, 0, self._tag)):
            raise Irregular
        with tree.path_to_next(self._tag) as path:
            yield from self._take_records(tree.document, False, ())
        are_records = map(self._is_record, itertools.accumulate((element.tag,) for element in path))
        # It must be a record, below the root and within no other.
        if len(path) == 1 or next((n for n, is_record in enumerate(are_records, 1) if is_record), 0) != len(path):
            raise Irregular
        text = plain_text(piece)
        yield templates.lines(text, self._tag)
        tree.skip(text)
        self._open_chunks = 0

    def too_deep(self) -> Mistake:
        return bad_data(self.file.name, None, f"elements are nested more than {MAX_DEPTH} deep", "flatten them")

    def _take_records(self, parent: Element, is_whole: bool, above: ElementPath) -> Iterator[Element]:
        """Remove what has been parsed to its end. In an element that has not, that is all but the last child."""
        depth = len(above) + 1
        if depth > MAX_DEPTH:
            raise self.too_deep()
        finished = parent[:] if is_whole else parent[:-1]
        del parent[: len(finished)]
        if finished:
            self._open_chunks = 0
        for child in finished:
            path = (*above, child.tag)
            if self._is_record(path):
                self._tag = self._tag or child.tag
                if self._to_skip:
                    self._to_skip -= 1
                else:
                    yield child
                continue
            self._outside[depth, child.tag] += 1
            if (child.text or "").strip() or (depth > 1 and child.attrib):
                self._left_out[f"<{child.tag}>"] = None
            yield from self._take_records(child, True, path)
        if len(parent) and not self._is_record(path := (*above, parent[0].tag)):
            yield from self._take_records(parent[0], False, path)

    def _is_record(self, path: ElementPath) -> bool:
        if not self.tagname:
            return (len(path), path[-1]) == self._found
        if path not in self._is_named:
            self._is_named[path] = is_named(path, self.tagname)
        return self._is_named[path]

    def _repeated_element(self, document: Element) -> tuple[int, str]:
        """The outermost element that stands beside its like, or else the root's only child."""
        root = document[0] if len(document) else document
        level = [root]
        for depth in range(2, MAX_DEPTH):
            families = [Counter(child.tag for child in parent) for parent in level]
            repeated = list({tag: None for family in families for tag, count in family.items() if count > 1})
            level = [child for parent in level for child in parent]
            if not repeated:
                continue
            # Plain values among other elements are more likely one record's list.
            has_parts = any(len(child) or child.attrib for child in level if child.tag == repeated[0])
            if len(repeated) == 1 and (has_parts or all(child.tag == repeated[0] for child in level)):
                return depth, repeated[0]
            raise self._ask_for_tagname(repeated)
        if any(len(child) for parent in level for child in parent):
            raise self.too_deep()
        if len(root) == 1 and not any(map(len, root[0])):
            return 2, root[0].tag
        if not len(root) and not root.attrib:
            raise bad_data(self.file.name, None, "it has no records", "it needs at least one", "empty-input")
        raise self._ask_for_tagname([element.tag for element in root.iter() if len(element) or element.attrib])

    def _ask_for_tagname(self, candidates: list[str]) -> Mistake:
        hint = f"name it with tagname, such as: {listed(dict.fromkeys(candidates))}"
        return bad_data(self.file.name, None, "cannot tell which element is a record", hint, "ambiguous-layout")

    def _pieces(self) -> Iterator[bytes]:
        """The file in pieces, recoded to UTF-8 if its encoding is known.

        Expat knows UTF-8 and UTF-16 by their bytes, but few of the encodings that a file can declare.
        Once a record has shown its tag, a piece ends before the last start of one.
        """
        rest = b""
        with self.file.open_text(self.encoding) if self.encoding else self.file.open_bytes() as stream:
            while chunk := stream.read(_CHUNK):
                piece = rest + (chunk.encode(errors="surrogatepass") if isinstance(chunk, str) else chunk)
                end = _last_start(piece, self._tag) if self._tag else len(piece)
                rest = piece[end:]
                yield piece[:end]
        yield rest

    def _encoding(self, given: str | None) -> str | None:
        with self.file.open_bytes() as stream:
            start = stream.read(1024)
        if not start:
            raise bad_data(self.file.name, None, "the file is empty", "it needs at least one record", "empty-input")
        if given or not (declared := _DECLARED_ENCODING(start)):
            return given
        name = declared[1].decode()
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise self.file.wrong_encoding(name, 1) from None
        return codecs.lookup(name).name


def _starts_element(piece: bytes, position: int, tag: str) -> bool:
    start = f"<{tag}".encode()
    after = position + len(start)
    return piece.startswith(start, position) and after < len(piece) and piece[after] in b" \t\r\n/>"


def _last_start(piece: bytes, tag: str) -> int:
    """Where the last element with this tag seems to start. With none after the first byte, it is the piece's end."""
    start, position = f"<{tag}".encode(), len(piece)
    while (position := piece.rfind(start, 1, position)) > 0:
        if _starts_element(piece, position, tag):
            return position
    return len(piece)
