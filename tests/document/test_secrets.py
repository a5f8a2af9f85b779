"""No part of a secret is printed, or ends up in a column's name, and an empty one is not used."""

import hashlib
import json
import random
import re
import string
from urllib.parse import quote

import pytest
from driving import connected
from spec_support import small_spec, transform
from support import cli, errors, failure, read, records, run, said, steps, write
from syncing import Sync, at

import tidegate
from tidegate.connectors.errors import cannot_connect, refused
from tidegate.document.diagnostic import Mistake
from tidegate.document.secrets import Secrets
from tidegate.document.wording import shortened, shown

SALT = hashlib.sha256(b"canary").hexdigest()
PEOPLE = "id,email\n1,a@example.com\n"


def shows_a_piece(text, secret=SALT, length=6):
    return any(secret[start : start + length].lower() in text.lower() for start in range(len(secret) - length + 1))


def query_step(query):
    return steps(("sql", {"input": write("in.csv", PEOPLE), "query": query, "output": "out.csv"}))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x${SALT} AS h FROM data",
        'SELECT "${SALT}" AS h FROM data',
        "SELECT CAST(email || '${SALT}' AS INTEGER) AS h FROM data",
        "SELECT CAST(upper('${SALT}') || email AS DATE) AS h FROM data",
        "SELECT strptime(email || '${SALT}', '%Y') AS h FROM data",
        "SELECT 1 AS h FROM data WHERE email '${SALT}' '${SALT}' ORDER",
        "SELECT no_such_function('${SALT}', '${SALT}', '${SALT}') AS h FROM data",
        'SELECT 1 AS h FROM "a table with a name so long that it is cut, at ${SALT}"',
    ],
)
def test_an_sql_error_shows_no_piece_of_a_long_secret(query):
    result = tidegate.run(query_step(query), {"SALT": SALT})
    assert not result.ok and not shows_a_piece(str(result))


@pytest.mark.parametrize("before", [0, 30, 70])
def test_a_checks_sample_shows_no_piece_of_a_long_secret(store, monkeypatch, before):
    monkeypatch.setenv("SALT", SALT)
    query = f"SELECT id, '{'-' * before}${{SALT}}' || v AS v FROM raw"
    checks = [{"type": "accepted_values", "column": "v", "values": ["a"]}]
    sync = Sync(store, store, "overwrite", watermark=None, sql=query, checks=checks)
    sync.put((1, "a", at(0)))
    result = sync.attempt()
    assert "***" in said(result) and not shows_a_piece(str(result))


def test_a_secret_that_the_database_cuts_is_hidden(new_store, monkeypatch):
    monkeypatch.setenv("SALT", SALT)
    store = new_store("postgres")
    sync = Sync(store, store, "append", watermark=None, sql="SELECT id, v || '${SALT}' AS v FROM raw")
    sync.put((1, "abcdef", at(0)))
    # PostgreSQL shows 64 bytes of each cell of the failing row, and 63 of a name.
    store.sql("CREATE TABLE dst (id bigint, v text CHECK (v = ''))")
    assert not (result := sync.attempt()).ok and not shows_a_piece(str(result))
    code = write("named.sql", 'SELECT "named_${SALT}" FROM out')
    sync.target_table, sync.checks = "other", [{"type": "sql", "code_ref": code, "dialect": "postgres"}]
    assert not (result := sync.attempt()).ok and not shows_a_piece(str(result))


def test_a_dry_run_shows_no_escaped_secret():
    secret = "back\\slash'and*star-0123456789"
    file = query_step("SELECT e'${SALT}' AS h /* ${SALT} */ FROM data")
    assert not shows_a_piece(tidegate.dry_run(file, {"SALT": secret}), "0123456789")


def test_any_cut_of_any_spelling_is_hidden():
    chance = random.Random(7)
    spellings = [str, repr, json.dumps, str.upper, quote, lambda text: text.replace("'", "''"), shown]
    for _ in range(500):
        alphabet = chance.choice([string.hexdigits, string.ascii_letters + string.digits + "'\"\\/+ é\n"])
        secret = "".join(chance.choices(alphabet, k=chance.randint(12, 90)))
        text = chance.choice(spellings)("#" * chance.randint(0, 70) + secret + "#")
        message = f"! {shortened(text, chance.randint(1, 120))} !"
        assert not shows_a_piece(Secrets([secret]).hide_in_message(message), secret, 5), (secret, message)


def test_the_end_of_a_secret_after_a_cut_is_hidden():
    assert Secrets([SALT]).hide_in_message(f"LINE 1: ...{SALT[-7:]}' || email") == "LINE 1: ...***' || email"


@pytest.mark.parametrize("length", range(1, 12))
def test_not_one_character_stays_beside_a_cut(length):
    hide = Secrets([SALT]).hide_in_message
    assert hide(f"near '{SALT[:length]}...'") == "near '***...'"
    assert hide(f"LINE 1: ...{SALT[-length:]} AS h") == "LINE 1: ...*** AS h"
    assert hide(f"LINE 1: ...{SALT[20 : 20 + length]}...") == "LINE 1: ...***..."


@pytest.mark.parametrize("length", [1, 2, 11])
@pytest.mark.parametrize(
    ("filler", "query"), [("x", 'SELECT "{}"'), ("x", "SELECT t.{} FROM (SELECT) t"), ("é", 'TABLE "{}"')]
)
def test_not_one_character_stays_of_a_name_that_postgres_cuts(new_store, length, filler, query):
    start = filler * ((63 - length) // len(filler.encode()))
    start += "_" * (63 - length - len(start.encode()))
    store = new_store("postgres")
    with connected(store) as db, pytest.raises(Mistake) as caught:
        db.query(query.format(start + SALT))
    assert f"{start}***" in Secrets([SALT]).hide_in_message(caught.value.message)


@pytest.mark.parametrize("length", [1, 2, 11])
def test_not_one_character_stays_of_a_value_that_is_cut_without_dots(length):
    start = "it's ".rjust(64 - length, "-")
    message = f"Duplicate entry '{start}{SALT[:length]}' for key 'v'"
    assert Secrets([SALT]).hide_in_message(message) == f"Duplicate entry '{start}***' for key 'v'"


@pytest.mark.parametrize(
    ("secret", "length"), [(SALT, 4), (SALT, 11), ("correcthorsebattery", 7), ("my-password", 5), ("Tr0ub4dor", 8)]
)
@pytest.mark.parametrize("message", ["bad value 'ann{}' in row 3", "too long: {}"])
def test_the_start_of_a_secret_is_hidden_wherever_it_breaks_off(secret, length, message):
    assert Secrets([secret]).hide_in_message(message.format(secret[:length])) == message.format("***")


def test_plain_words_that_a_secret_shares_stay():
    message = "PostgreSQL: password authentication failed for the table 'orders'"
    assert Secrets(["postgres", "my-password", "orders-2026-key"]).hide_in_message(message) == message
    message = "the table 'customers' has no row of 2026-01-05"
    assert Secrets(["tablespoon9", "customers_pw", "2026-key"]).hide_in_message(message) == message


PHRASE = "correct horse battery staple"


@pytest.mark.parametrize(
    ("secret", "query", "piece"),
    [
        (PHRASE, "SELECT {}", "battery"),
        (PHRASE, "SELECT split_part('{}', ' ', 1)::int", "correct"),
        (PHRASE, "SELECT split_part('{}', ' ', 2)::int", "horse"),
        (PHRASE, "SELECT ('ann' || left('{}', 3))::int", "cor"),
        *(
            (secret, f"SELECT left('{{}}', {n})::date", secret[:n])
            for secret in (PHRASE, "qz7-x")
            for n in (1, 2, 3, 4)
        ),
        (PHRASE, "DO $$ BEGIN RAISE 'no key % in the vault', left('{}', 6); END $$", "correc"),
    ],
)
def test_nothing_stays_of_a_secret_that_a_server_cuts_with_no_mark(new_store, secret, query, piece):
    import psycopg

    with pytest.raises(psycopg.Error) as caught:
        new_store("postgres").sql(query.format(secret))
    message = refused("shop", caught.value.diag.message_primary).message
    assert Secrets([secret]).hide_in_message(message) == re.sub(rf'{piece}(?="| in the)', "***", message) != message


def test_the_engine_shows_no_word_of_a_secret():
    result = tidegate.run(
        query_step("SELECT CAST(left('${SALT}', 5 + id) AS INTEGER) AS h FROM data"), {"SALT": PHRASE}
    )
    assert "'***'" in said(result) and "correc" not in str(result)


def test_a_servers_own_words_and_open_names_do_not_give_a_secret_away():
    message = cannot_connect("shop", 'FATAL: password authentication failed for user "etl" in row 3').message
    assert Secrets(["password-1", "etl_secret", "shop-2026", "3fa9c", "forty-two"]).hide_in_message(message) == message


HASH = "sha256('${SALT}' || email)"
UNNAMED = [
    f"SELECT id, {HASH} FROM data",
    f"SELECT * FROM (SELECT {HASH} FROM data)",
    f"WITH hashed AS (SELECT {HASH} FROM data) FROM hashed",
    f"FROM data SELECT (SELECT {HASH})",
    f"SELECT {HASH} FROM data UNION ALL SELECT 'a'",
    f"SELECT id FROM data UNION ALL BY NAME SELECT {HASH} FROM data",
    f"PIVOT data ON id IN (1) USING count(*), max({HASH})",
    "SELECT sha256('$SALT' || email) FROM data WHERE id > ${least}",
]
NAMED = [
    f"SELECT {HASH} AS h FROM data",
    f"SELECT {HASH} h, id + 1 FROM data",
    f"SELECT h: {HASH} FROM data",
    f"SELECT * REPLACE ({HASH} AS email) FROM data",
    "SELECT sha256('${SALT}' || COLUMNS('email')) FROM data",
    f"SELECT h FROM (SELECT {HASH} FROM data) AS t(h)",
    f"WITH hashed(h) AS (SELECT {HASH} FROM data) FROM hashed",
    f"SELECT 'a' AS h UNION ALL SELECT {HASH} FROM data",
    f"SELECT id FROM data WHERE email NOT IN (SELECT {HASH} FROM data)",
]


@pytest.mark.parametrize("variables", [{"SALT": SALT, "least": 0}, {}], ids=["set", "unset"])
@pytest.mark.parametrize("query", UNNAMED)
def test_a_secret_in_a_columns_name_is_an_error(query, variables):
    in_spec = small_spec(transforms=[transform("tidy", query.replace("data", "orders"), ["orders"])])
    for file in (query_step(query), in_spec):
        result = tidegate.validate(file, variables)
        assert "secret-in-name" in [item.rule for item in errors(result)] and not shows_a_piece(str(result))


@pytest.mark.parametrize("query", NAMED)
def test_a_column_with_a_name_runs(query):
    run(query_step(query), SALT=SALT)
    assert records("out.csv") and not shows_a_piece(read("out.csv"))


def test_a_secret_behind_another_variable_or_in_a_databases_query_is_found():
    args = {"db": "sqlite:///a.db", "query": "SELECT `email` || '${prefix}' FROM t", "output": "out.csv"}
    document = {"variables": {"prefix": "${SALT}:"}, "steps": [{"name": "a", "command": "db query", "args": args}]}
    result = tidegate.run(write("steps.json", json.dumps(document)), {"SALT": SALT})
    assert "secret-in-name" in [item.rule for item in errors(result)]


def test_an_empty_secret_in_sql_stops_unless_it_is_allowed(monkeypatch):
    monkeypatch.setenv("SALT", "")
    add = {"input": write("in.csv", PEOPLE), "add": f"h = {HASH}", "output": "out.csv"}
    for file in (steps(("select", add), name="add.json"), query_step(f"SELECT {HASH} AS h FROM data")):
        assert tidegate.validate(file).valid
        result = tidegate.run(file)
        assert [item.rule for item in errors(result)] == ["empty-secret"] and not result.outputs
    assert "${SALT:-}" in said(result)
    run(query_step("SELECT sha256('${SALT:-}' || email) AS h FROM data"))
    assert records("out.csv") == [{"h": hashlib.sha256(b"a@example.com").hexdigest()}]


def test_an_empty_secret_stops_a_spec(new_store, monkeypatch):
    monkeypatch.setenv("SALT", "")
    store = new_store("duckdb")
    sync = Sync(store, store, "overwrite", watermark=None, sql="SELECT id, sha256('${SALT}' || v) AS v FROM raw")
    sync.put((1, "a", at(0)))
    sync.fail("empty-secret")


@pytest.mark.parametrize("written", ["${SALT}", "${PEPPER:-}", ""])
def test_an_empty_salt_stops_mask(monkeypatch, written):
    monkeypatch.setenv("SALT", "")
    args = {"input": write("in.csv", PEOPLE), "fields": "email", "method": "hash", "output": "out.csv"}
    result = tidegate.run(steps(("mask", args | {"salt": written})))
    assert "'salt' is empty" in said(result) and not result.ok and not result.outputs
    run(steps(("mask", args)))
    assert records("out.csv")[0]["email"] == hashlib.sha256(b"a@example.com").hexdigest()[:16]


def test_an_empty_salt_stops_the_command():
    assert "is empty" in failure("mask", write("in.csv", PEOPLE), fields="email", method="hash", salt="")
    assert not cli("mask", "in.csv", "--fields", "email", "--method", "hash", "--salt", "", status=2).stdout


@pytest.mark.parametrize("page", ["page.md", "page.html"])
def test_a_page_shows_a_steps_description_without_its_secret(page):
    args = {"input": write("in.csv", PEOPLE), "fields": "email", "method": "hash", "salt": SALT}
    step = {"name": "hide", "command": "mask", "description": f"Hashes addresses with {SALT}", "args": args}
    document = {"pipeline": {"description": f"Uses {SALT}"}, "steps": [step]}
    text = tidegate.doc(write("steps.json", json.dumps(document)), output=page)
    assert "Hashes addresses with" in text and not shows_a_piece(text)
