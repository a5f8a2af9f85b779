"""Keys that have another name in each input."""

import pytest
from support import failure, text, write


@pytest.fixture(autouse=True)
def inputs(folder):
    write("orders.csv", "id,buyer,shop\n1,7,a\n2,8,a\n")
    write("people.csv", "id,shop,name\n7,a,Ada\n9,a,Bo\n")


@pytest.mark.usefixtures("engine")
def test_keys_of_two_names_both_stay():
    joined = text("join", "orders.csv", file2="people.csv", left_on="buyer,shop", right_on="id,shop", type="full")
    assert joined == "id,buyer,shop,id_2,name\n1,7,a,7,Ada\n2,8,a,,\n,,a,9,Bo\n"


def test_exclude_takes_them_too():
    assert text("exclude", "orders.csv", exclude_file="people.csv", left_on="buyer", right_on="id").endswith(
        "p\n2,8,a\n"
    )


def test_two_spellings_of_a_number_stop_the_join():
    write("a.csv", "code\n250.1\n")
    assert "as one number" in failure(
        "join", "a.csv", file2=write("b.csv", "icd\n250.10\n"), left_on="code", right_on="icd"
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "needs 'on'"),
        ({"left_on": "buyer"}, "without right_on"),
        ({"right_on": "id"}, "without left_on"),
        ({"on": "id", "left_on": "buyer", "right_on": "id"}, "keep one or the other"),
        ({"left_on": "buyer,shop", "right_on": "id"}, "left_on has 2 columns"),
        ({"left_on": "buyer", "right_on": "buyer"}, "no column 'buyer' in people.csv"),
    ],
)
def test_each_key_has_two_sides(keys, words):
    assert words in failure("join", "orders.csv", file2="people.csv", **keys)
