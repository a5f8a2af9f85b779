"""Which XML elements are records: one level of an element that nests in itself, and not a record of labels."""

import re

import pytest
from support import column, failure, rows, write

DAYS = "".join(f'<Box day="{n}"><Box code="A" rate="{n}"/><Box code="B" rate="{n}"/></Box>' for n in range(2000))
RATES = f'<x:Feed xmlns:x="urn:x"><Box>{DAYS}</Box></x:Feed>'


def test_an_element_that_nests_in_itself_stops_and_each_hint_reads_one_level():
    source = write("in.xml", RATES)
    paths = re.findall(r"tagname: ([^,\s]+)", failure("convert", source, tagname="Box"))
    assert [len(rows("convert", source, tagname=path)) for path in paths] == [1, 2000, 4000]
    assert "more than one level" in failure("convert", source, tagname="Box/Box")


@pytest.mark.parametrize("path", ["Box/Box/Box", "/feed/box/box/box"])
def test_a_path_names_the_records(path):
    assert column(rows("convert", write("in.xml", RATES), tagname=path), "@rate") == [n // 2 for n in range(4000)]


def test_a_path_that_is_not_there_names_the_nearest():
    assert "/x:Feed/Box/Box" in failure("convert", write("in.xml", RATES), tagname="/x:Feed/Box/Bax")


def test_a_value_with_the_name_of_its_record_needs_no_path():
    source = write("in.xml", "<r><city><city>Oslo</city></city><city><city>Rome</city></city></r>")
    assert column(rows("convert", source, tagname="city"), "city") == ["Oslo", "Rome"]


def priced(*first, count=5):
    cells = [first, *(("A", n, n) for n in range(count))]
    return write("in.xml", "<r>" + "".join("<p><c>{}</c><q>{}</q><n>{}</n></p>".format(*row) for row in cells) + "</r>")


@pytest.mark.parametrize("count", [5, 3000])
def test_a_first_record_of_labels_stops(count):
    source = priced("Code", "Units", "Price", count=count)
    assert "skip_units: 1 to leave it out, or 0" in failure("convert", source)
    assert column(rows("convert", source, skip_units=1), "n") == list(range(count))
    assert column(rows("convert", source, skip_units=0), "n")[:2] == ["Price", "0"]


@pytest.mark.parametrize("first", [("A", "absent", "absent"), ("A", "n/a", "-"), ("A", 1, "free")])
def test_a_first_record_with_a_word_for_a_number_is_data(first):
    assert len(rows("convert", priced(*first))) == 6
