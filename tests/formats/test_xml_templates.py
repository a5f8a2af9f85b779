"""Records that are read by templates are just what the parser makes of them, and so are their faults."""

import functools
import random

import pytest
from conftest import EFFORT
from support import failure, rows, write

from tidegate.document.diagnostic import Mistake
from tidegate.formats import xml_file
from tidegate.formats.files import DataFile
from tidegate.formats.options import ReadOptions
from tidegate.formats.xml_source import XmlShape, as_line
from tidegate.formats.xml_templates import RecordTemplates

VALUES = [
    *(
        "1",
        "007",
        " a b ",
        "é😀",
        "100%",
        "%s",
        "YQ==",
        "a\\n",
        "a>b",
        "x\ny",
        "x\r\ny\rz",
        "\tx",
        "",
        " ",
        "\n ",
        "\xa0",
    ),
    *("&amp;lt;", "&lt;r&gt;", "&#10;", "&#32;", "x&#xD;&#34;&#92;", "&quot;&apos;", "\ue0000\ue000", "\u2028", "]]"),
]
TEXTS = [*VALUES, '"', "'", 'k="v"', "k='v' j=\"", "="]
ASIDES = ["<!-- <r><a>9</a></r> -->", "<![CDATA[<r><a>9</a></r>]]>", "<?p <r/> ?>", "loose", "<r><a>in</a></r>"]
FAULTS = [
    "&",
    "&no;",
    "&#0;",
    "&#xD800;",
    "<",
    "]]>",
    "\x01",
    "\0",
    "\uffff",
    "</a>",
    "<a>",
    '"',
    "=",
    ">",
    "<!--",
    "\udcff",
]


def element(chance, tag, depth, variety):
    quote = chance.choice("\"'")
    names = [name for name in ("id", "xmlns:p", "xsi:nil") if chance.random() < variety / 2]
    attributes = "".join(f" {name}={quote}{chance.choice(VALUES)}{quote}" for name in names)
    if chance.random() < variety / 5:
        return f"<{tag}{attributes}/>"
    content = chance.choice(TEXTS) if chance.random() < 0.5 else "x"
    if chance.random() < 0.1:
        content = f"<![CDATA[{chance.choice([content, '<r>&</r>'])}]]>"
    if depth == 0 or (depth == 1 and chance.random() < variety / 3):
        tags = chance.choices(["a", "b", "rr", "p:c"], k=chance.randrange(4)) if chance.random() < variety else "ab"
        content = "".join(element(chance, child, depth + 1, variety) for child in tags)
    if chance.random() < variety / 40:
        content += chance.choice(ASIDES)
    return f"<{tag}{attributes}>{content}</{tag}>"


def document(chance):
    variety, between = chance.choice([0, 0.05, 0.3, 1]), chance.choice(["", "\n", "\r\n  "])
    parts = [element(chance, "r", 0, variety) + between for _ in range(60)]
    run = "<r><a>9</a><b>9</b></r>" * 30
    for odd in (f"<!--{run}-->", f"<![CDATA[{run}]]>", f"<r>{run}</r>", f"<o>{run}</o>", "</g><g>", f"<?p {run}?>"):
        if chance.random() < 0.15:
            parts.insert(chance.randrange(len(parts)), odd)
    start = chance.choice(["", "", '<?xml version="1.0" encoding="UTF-8"?>', '<!DOCTYPE d [<!ATTLIST r z CDATA "5">]>'])
    text = f"{start}<d><g>{''.join(parts)}</g></d>"
    if chance.random() < 0.4:
        position = chance.randrange(len(text))
        text = text[:position] + chance.choice(FAULTS) + text[position + chance.randrange(2) :]
    return text.encode(errors="surrogateescape")


def outline(shape):
    return shape.is_repeated, {name: outline(field) for name, field in shape.fields.items()}


def outcome(tagname, uses_templates):
    """The lines and the shape, or the mistake; and how many records came by templates."""
    shape, count = XmlShape(), 0
    line = functools.partial(as_line, shape, {})
    outgrowths = None
    try:
        file = xml_file.XmlFile(DataFile("in.xml", "in.xml", str), ReadOptions(tagname=tagname))
        while outgrowths != shape.outgrowths:
            outgrowths, lines = shape.outgrowths, ""
            for record in file.records(RecordTemplates(line, lambda: shape.outgrowths) if uses_templates else None):
                lines += record if isinstance(record, str) else line(record)
                count += isinstance(record, str) and record.count("\n")
    except Mistake as mistake:
        return mistake.message, count
    return (lines, list(shape.fields), outline(shape), file.notes), count


def test_templates_change_nothing(monkeypatch):
    by_templates = 0
    for seed in range(250 * EFFORT):
        chance = random.Random(seed)
        monkeypatch.setattr(xml_file, "_CHUNK", chance.choice([64, 150, 500]))
        write("in.xml", document(chance))
        tagname = chance.choice([None, "r"])
        found, count = outcome(tagname, uses_templates=True)
        assert found == outcome(tagname, uses_templates=False)[0], seed
        by_templates += count
    assert by_templates > 3000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_large_file_gives_its_values(encoding):
    records = "".join(f'<r id="{n}"><a>é &amp; "{n}"</a><b>{n or ""}</b></r>\n' for n in range(3000))
    write("in.xml", f'<?xml version="1.0" encoding="{encoding}"?><d>{records}</d>'.encode(encoding))
    assert rows("convert", "in.xml") == [{"@id": n, "a": f'é & "{n}"', "b": n or None} for n in range(3000)]


def test_a_fault_after_regular_records_is_named_at_its_place():
    records = "<r><a>1</a></r>\n" * 3000 + "<r><a>1</a></r>" * 3000
    said = failure("convert", write("in.xml", f"<d>\n{records}<r><a>&</a></r></d>"), tagname="r")
    assert "line 3002: invalid XML at column 45008" in said
