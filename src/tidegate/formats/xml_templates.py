"""Turns a run of XML records into JSON Lines with a few calls for the whole run, and none for an element.

A record without its values is its *skeleton*, and a file has few of those. Each is parsed once, with markers for
values, and the JSON that the reader makes of it is the template of all records that have it.
"""

import functools
import json
import re
from collections.abc import Callable
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

# An element's text that is not blank, or an attribute's value that needs no normalising. The `>` before a text and
# the quotes around a value go too: a pattern that starts with a set is searched for much faster.
_TEXT = r"\s*+(?!&\#)[^<]++(?=<)"
_VALUE = re.compile(rf"""[>"'](?!<)((?<=>){_TEXT}|(?<==")[^"<\t\n]++(?=")|(?<==')[^'<\t\n]++(?='))["']?""")
# Where there is no attribute, this finds the same in two thirds of the time.
_ELEMENT_VALUE = re.compile(f">(?!<)({_TEXT})")
# A CDATA section that is all of an element's text.
_WHOLE_CDATA = re.compile(r"><!\[CDATA\[([^]]*+(?:](?!]>)[^]]*+)*)]]>(?=</)")
_GAP = "\0"
_MARKER = "\ue000{}\ue000"
_MARKED = re.compile('"\ue000([0-9]+)\ue000"')
_REFERENCE = re.compile(r"&[#\w]{0,12};?")
_CONTROLS = bytes(code for code in range(32) if code not in b"\t\n\r")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
# These bound the time and the memory that a file of unlike records can take.
_MAX_TEMPLATES = 5000
_MAX_SKELETON_CHARACTERS = 4_000_000


class Irregular(Exception):
    """The text is not plainly a run of whole records, so it is left to the parser."""


class RecordTemplates:
    """The templates of one file's records. They hold for as long as `version` gives the same number."""

    def __init__(self, as_line: Callable[[Element], str], version: Callable[[], int]) -> None:
        self._as_line = as_line
        self._version = version
        self._known_version = version()
        self._templates: dict[str, str] = {}
        self._characters = 0

    def lines(self, text: str, tag: str) -> str:
        """The lines of text that starts with a record, where the parser is between two. Raises Irregular."""
        if self._known_version != self._version():
            self._known_version, self._templates, self._characters = self._version(), {}, 0
        if "]" in text:
            text = _WHOLE_CDATA.sub(_as_escaped, text)
            if "]]>" in text:
                raise Irregular
        parts = (_VALUE if "=" in text else _ELEMENT_VALUE).split(text)
        values = _as_json(parts[1::2])
        skeletons = _record_start(tag).split(_GAP.join(parts[::2]))[1:]
        known = self._templates.get
        template = "".join([known(skeleton) or self._learn(tag, skeleton) for skeleton in skeletons])
        if self._known_version != self._version():
            raise Irregular
        return template % tuple(values)

    def _learn(self, tag: str, skeleton: str) -> str:
        if len(self._templates) >= _MAX_TEMPLATES or self._characters > _MAX_SKELETON_CHARACTERS:
            raise Irregular
        # Comments, CDATA and instructions may hold what only looks like values or records.
        if re.search("<[!?]|[&\ue000]", skeleton):
            raise Irregular
        *starts, end = f"<{tag}{skeleton}".split(_GAP)
        markers = [_MARKER.format(number) for number in range(len(starts))]
        filled = (
            f'{start}"{marker}"' if start.endswith("=") else f"{start}>{marker}"
            for start, marker in zip(starts, markers, strict=True)
        )
        record = _parsed("".join(filled) + end)
        if _marked_values(record) != markers:
            raise Irregular
        self._templates[skeleton] = template = _template(self._as_line(record), len(markers))
        self._characters += len(skeleton)
        return template


def plain_text(block: bytes) -> str:
    """A block's text with its line ends as the parser gives them. Raises Irregular if XML may not allow it."""
    try:
        text = block.decode()
    except UnicodeDecodeError:
        raise Irregular from None
    has_controls = len(block.translate(None, _CONTROLS)) != len(block)
    if has_controls or "\ufffe" in text or "\uffff" in text:
        raise Irregular
    if text.endswith("\r"):
        # The rest of this line end may be in the next block.
        raise Irregular
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _as_escaped(cdata: re.Match[str]) -> str:
    return ">" + cdata[1].replace("&", "&amp;").replace("<", "&lt;")


@functools.cache
def _record_start(tag: str) -> re.Pattern[str]:
    return re.compile(rf"<{re.escape(tag)}(?=[ \t\n/>{_GAP}])")


def _parsed(text: str) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text, True)
    except expat.ExpatError:
        raise Irregular from None
    return builder.close()


def _marked_values(record: Element) -> list[str]:
    """The values with a marker, in the order of the text. Text that stands beside elements is not among them."""
    values: list[str] = []
    for element in record.iter():
        values += element.attrib.values()
        if element.text and not len(element):
            values.append(element.text)
    return [value for value in values if "\ue000" in value]


def _template(line: str, count: int) -> str:
    """A line with `%s` for each marker. It must take the values in their order, but need not use them all."""
    first, *rest = _MARKED.split(line.replace("%", "%%"))
    template, taken = first, 0
    for number, after in zip(map(int, rest[::2]), rest[1::2], strict=True):
        if number < taken:
            raise Irregular
        template += "%.0s" * (number - taken) + '"%s"' + after
        taken = number + 1
    if "\ue000" in template:
        raise Irregular
    return template + "%.0s" * (count - taken)


def _as_json(values: list[str]) -> list[str]:
    """The values as they stand between the quotes of JSON strings."""
    text = written = _GAP.join(values)
    for character, escape in _ESCAPES.items():
        if character in text:
            text = text.replace(character, escape)
    if "&" in text:
        text = _REFERENCE.sub(lambda found: _referred_to(found[0]), text)
    return values if text is written else text.split(_GAP)


@functools.lru_cache(maxsize=4096)
def _referred_to(reference: str) -> str:
    return json.dumps(_parsed(f"<a>{reference}</a>").text, ensure_ascii=False)[1:-1]
