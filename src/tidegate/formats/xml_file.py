"""Finds the records in one XML file, without holding more of it than a few records."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.json_record import MAX_DEPTH
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import MAX_RECORD_CHARACTERS
from tidegate.plan.names import folded

# Small, so that elements are dropped before the garbage collector has to look at them twice.
_CHUNK = 1 << 14
# How much of a file shows which element is repeated.
_JUDGED_CHUNKS = 256
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""").match


class XmlFile:
    """Streams the record elements of one file."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self.file = file
        self.encoding = self._encoding(options.encoding)
        self.tagname = options.tagname
        # The records' depth and name, where the user named none.
        self._found: tuple[int, str] | None = None
        self._outside: Counter[tuple[int, str]] = Counter()
        self._left_out: dict[str, None] = {}
        self._is_named: dict[str, bool] = {}
        # How many were read since an element was last taken out of the tree.
        self._open_chunks = 0

    @property
    def notes(self) -> list[str]:
        if not (self._found and self._left_out):
            return []
        read = f"read the <{self._found[1]}> elements, and left out {listed(self._left_out)}"
        return [f"{self.file.name}: {read}; tagname can choose others"]

    def records(self) -> Iterator[Element]:
        if not (self.tagname or self._found):
            *_, (document, _) = itertools.islice(self._growing_tree(), _JUDGED_CHUNKS)
            self._found = self._repeated_element(document)
        self._outside.clear()
        self._open_chunks = 0
        for document, is_whole in self._growing_tree():
            self._open_chunks += 1
            # A character takes up to four bytes.
            if self._open_chunks * _CHUNK > 4 * MAX_RECORD_CHARACTERS:
                cause = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters"
                raise bad_data(self.file.name, None, cause, "choose a smaller element with tagname", "too-large")
            yield from self._take_records(document, is_whole, 1)
        if self._found:
            # Another kind of record may start beyond the part that was judged.
            rivals = [tag for (depth, tag), count in self._outside.items() if count > 1 and depth <= self._found[0]]
            if rivals:
                raise self._ask_for_tagname([self._found[1], *rivals])
        elif self.tagname and not any(self._is_named.values()):
            hint = suggestion(self.tagname, self._is_named, "elements")
            message = f"no element {shown(self.tagname)} in {self.file.name}"
            raise Mistake("unknown-element", message, hint, argument="tagname", word=self.tagname)

    def record_lines(self) -> Iterator[int]:
        """The line on which each record starts. The records have been read, so the file is known to be sound."""
        parser, lines = expat.ParserCreate(), []
        depth, record_depth = 0, 0

        def start(tag: str, _: object) -> None:
            nonlocal depth, record_depth
            depth += 1
            if not record_depth and self._is_record(tag, depth):
                record_depth = depth
                lines.append(parser.CurrentLineNumber)

        def end(_: str) -> None:
            nonlocal depth, record_depth
            if depth == record_depth:
                record_depth = 0
            depth -= 1

        parser.StartElementHandler, parser.EndElementHandler = start, end
        for chunk in self._chunks():
            parser.Parse(chunk)
            yield from lines
            lines.clear()
        parser.Parse(b"", True)
        yield from lines

    def too_deep(self) -> Mistake:
        return bad_data(self.file.name, None, f"elements are nested more than {MAX_DEPTH} deep", "flatten them")

    def _take_records(self, parent: Element, is_whole: bool, depth: int) -> Iterator[Element]:
        """Remove what has been parsed to its end. In an element that has not, that is all but the last child."""
        if depth > MAX_DEPTH:
            raise self.too_deep()
        finished = parent[:] if is_whole else parent[:-1]
        del parent[: len(finished)]
        if finished:
            self._open_chunks = 0
        for child in finished:
            if self._is_record(child.tag, depth):
                yield child
                continue
            self._outside[depth, child.tag] += 1
            if (child.text or "").strip() or (depth > 1 and child.attrib):
                self._left_out[f"<{child.tag}>"] = None
            yield from self._take_records(child, True, depth + 1)
        if len(parent) and not self._is_record(parent[0].tag, depth):
            yield from self._take_records(parent[0], False, depth + 1)

    def _is_record(self, tag: str, depth: int) -> bool:
        if not self.tagname:
            return (depth, tag) == self._found
        if tag not in self._is_named:
            self._is_named[tag] = folded(self.tagname) in (folded(tag), folded(tag.rpartition(":")[2]))
        return self._is_named[tag]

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

    def _growing_tree(self) -> Iterator[tuple[Element, bool]]:
        """After each chunk, an element that holds the root, and whether the file has ended."""
        builder = TreeBuilder()
        document = builder.start("", {})
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = builder.start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data

        def refuse_entity(*_: object) -> NoReturn:
            cause = "it uses an entity from another file, which is never loaded"
            raise bad_data(self.file.name, parser.CurrentLineNumber, cause, "write the entity's text in its place")

        # Expat would leave these out without a word. It limits the growth of the other entities itself.
        parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = refuse_entity
        try:
            for chunk in self._chunks():
                parser.Parse(chunk)
                yield document, False
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            cause = f"invalid XML at column {error.offset + 1} ({expat.ErrorString(error.code)})"
            hint = "check that the file is whole, that & and < in text are escaped, and its encoding"
            if "amplification" in cause:
                cause, hint = "its entities expand to over 100 times its size", "write their text in their place"
            raise bad_data(self.file.name, error.lineno, cause, hint) from None
        except (LookupError, ValueError):
            raise self.file.wrong_encoding(self.encoding, 1) from None
        yield document, True

    def _chunks(self) -> Iterator[str | bytes]:
        """The file in pieces, decoded if its encoding is known.

        Expat knows UTF-8 and UTF-16 by their bytes, but few of the encodings that a file can declare.
        """
        with self.file.open_text(self.encoding) if self.encoding else self.file.open_bytes() as stream:
            while chunk := stream.read(_CHUNK):
                yield chunk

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
