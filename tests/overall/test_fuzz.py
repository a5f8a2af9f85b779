"""Whatever a parser of ours is given, it answers with a value or a diagnostic, and soon."""

import contextlib
import re
import shutil
import time
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import steps, write

import tidegate
from tidegate.connectors.urls import parse_url
from tidegate.document.diagnostic import Mistake
from tidegate.document.render import as_text
from tidegate.document.secrets import Secrets, passwords_in_url
from tidegate.document.variables import Variables
from tidegate.loads.cursors.positions import parse_position
from tidegate.plan.schedule import schedule_mistakes
from tidegate.plan.sizes import memory_limit_in_bytes

ROOT = Path(__file__).parents[2]
ODD = [
    *"\0\t\r\n\x85\xa0\u2028\ufeff²٣İ😀'\"`\\$%&*!|#@?,:;=/.-+()[]{}<>~ ",
    *["", "${", "${x:-", "$$", "--", "/*", "&a ", "*a", "<<: ", "!!binary ", "? ", "---\n", "null", "[]", "{}", "true"],
    *[
        '"\\0"',
        '"\\ud800"',
        "\\ud800",
        "\\u0000",
        "-1",
        "0",
        "1e999",
        "nan",
        "inf",
        "0001",
        "9999",
        "9" * 30,
        "9" * 5000,
    ],
]
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
# Each of these starts an engine.
fewer = settings(max_examples=settings.default.max_examples // 3)


@st.composite
def mutants(draw, *valid):
    """A valid text with a few words dropped, moved, or exchanged for odd ones."""
    chance = draw(st.randoms(use_true_random=True))
    tokens = _TOKEN.findall(chance.choice(valid))
    for _ in range(chance.randint(1, 3)):
        values = [n + 2 for n, token in enumerate(tokens[:-2]) if token == ":"]
        spot = chance.choice(values if values and chance.random() < 0.6 else range(len(tokens)))
        new = chance.choice(chance.choice([ODD, ODD[-12:], tokens]))
        tokens[spot] = chance.choice([new, new, new + tokens[spot], tokens[spot] + new])
    return "".join(tokens)


@contextlib.contextmanager
def soon(seconds=5):
    started = time.process_time()
    yield
    assert time.process_time() - started < seconds


def assert_explained(result):
    assert all(item.message and item.hint for item in result.diagnostics if item.severity == "error")
    as_text(result.diagnostics)


def _position(text):
    with contextlib.suppress(ValueError):
        parse_position(text)


PARSERS = {
    "variables": (
        lambda text: Variables({"e": "'"}, {"a": text, "b": "$e"}, {}).expand(text, "sql"),
        ["${b:-x${c:-$e}} '$b' e'\\'$b' /* $b */ $$"],
    ),
    "cron": (
        lambda text: [list(schedule_mistakes(text, zone)) for zone in (UTC, ZoneInfo("Europe/Berlin"))],
        ["30 2 * * *", "*/5 1-3,7 L JAN-MAR MON#2", "0 0 LW 2 5L"],
    ),
    "size": (memory_limit_in_bytes, ["1.5 GiB", "500MB"]),
    "url": (parse_url, ["postgresql+x://u:p@h:1/d?a=b", "sqlite:///~/a.db", "bigquery://p?location=EU"]),
    "passwords": (lambda text: Secrets(passwords_in_url(text)).hide(text), ["a://u:p@h/d?pass%77ord=x&token=y"]),
    "watermark": (_position, ["0001-01-01T00:00:00+05:00", "9999-12-31 23:59:59.5-01:00", "-1.5e10"]),
}


@pytest.mark.parametrize("name", PARSERS)
@given(data=st.data())
def test_any_value(name, data):
    parse, valid = PARSERS[name]
    with soon(), contextlib.suppress(Mistake):
        parse(data.draw(mutants(*valid) | st.text() | st.sampled_from(valid)))


@pytest.mark.parametrize("name", PARSERS)
def test_a_long_value_takes_no_quadratic_time(name):
    for piece in ["a", "1", " ", "${a ", "'", "://", "://a:", "?a", "&", "%", "1,", "$b'"]:
        with soon(1), contextlib.suppress(Mistake):
            PARSERS[name][0](piece * (60_000 // len(piece)))


@fewer
@given(
    st.sampled_from(["filter", "where", "add"]),
    mutants('a > 1 && !(`b c` == "x" || a != null)', "n = a + 1", "a BETWEEN 1 AND 2 or \"b c\" LIKE 'x%'"),
)
@example("filter", "a > 1 \0")
@example("filter", "a == '\udc80'")
@example("where", "a < " + "9" * 50)
@example("where", "(" * 900 + "a" + ")" * 900)
@example("where", "a" + " + a" * 900 + " > 1")
def test_any_filter(argument, text):
    write("in.csv", "a,b c\n1,x\n")
    with soon():
        assert_explained(tidegate.run_command("select", input="in.csv", output="out.csv", **{argument: text}))


RULES = """rules:
  - {field: a, required: true, type: integer, unique: true, min: 0, max: 5, severity: warning}
  - {field: b, enum: [x, y], pattern: "x+", min_length: 1, max_length: 3}
  - {name: both, type: cross-field, condition: a <= 3}
"""
TABLE_SCHEMA = """{"fields": [{"name": "a", "type": "integer", "constraints": {"minimum": 0, "enum": [1]}},
{"name": "b", "type": "string", "constraints": {"pattern": "x", "maxLength": 2}}], "primaryKey": "a"}"""
JSON_SCHEMA = """{"type": "object", "required": ["a"], "properties": {"a": {"type": "integer", "minimum": 0},
"b": {"type": "string", "pattern": "x", "maxLength": 2, "enum": ["x"]}}}"""


@fewer
@given(st.tuples(st.just("rules"), mutants(RULES)) | st.tuples(st.just("schema"), mutants(TABLE_SCHEMA, JSON_SCHEMA)))
def test_any_rule_file(given):
    argument, text = given
    file = write("rules.yml" if argument == "rules" else "schema.json", text)
    with soon():
        assert_explained(tidegate.run_command("validate", input=write("in.csv", "a,b\n1,x\n"), **{argument: file}))


STEPS = (ROOT / "examples" / "orders.yml").read_text()
SPEC = (ROOT / "examples" / "shop.yml").read_text().replace(
    "watermark_column:", "lookback_minutes: 10\n    watermark_column:"
) + "  - {id: fresh, type: freshness, target: orders, column: updated_at, max_delay_minutes: 60}\n"


@fewer
@given(mutants(STEPS, SPEC))
def test_any_pipeline_file(text):
    if not Path("shop").exists():
        shutil.copytree(ROOT / "examples" / "shop", "shop")
        write("examples/orders.csv", (ROOT / "examples" / "orders.csv").read_bytes())
    with soon():
        assert_explained(tidegate.validate(write("p.yml", text)))


@fewer
@given(st.sampled_from(["input", "output", "fields", "where", "delimiter", "encoding"]), mutants("in.csv", "a"))
@example("input", "\0")
@example("output", "\0.csv")
@example("input", "\ud800")
def test_any_argument_in_a_json_file(argument, text):
    arguments = {"input": write("in.csv", "a\n1\n"), "output": "out.csv", argument: text}
    with soon():
        assert_explained(tidegate.validate(steps(("select", arguments))))
