"""JSON in the layouts that writers other than DuckDB give it."""

from case import Case

REWRITE = """import json, os, textwrap
if not os.path.exists({name!r}):
    with open("events.jsonl") as lines, open("part", "w") as file:
        file.write({start!r})
        for number, line in enumerate(lines):
            file.write(({between!r} if number else "") + {record})
        file.write({end!r})
    os.rename("part", {name!r})
"""
AS_IT_IS = "line.rstrip()"
INDENTED = "textwrap.indent(json.dumps(json.loads(line), indent=2), '  ')"
UNWRAPPED = """SELECT unnest(data.items, recursive := true)
    FROM read_json('wrapped.json', maximum_object_size=1_000_000_000)"""
LAYOUTS = {
    "spaced.jsonl": {"start": "", "between": "\n", "end": "\n", "record": "json.dumps(json.loads(line))"},
    "one_line.json": {"start": "[", "between": ",", "end": "]", "record": AS_IT_IS},
    "indented.json": {"start": "[\n", "between": ",\n", "end": "\n]\n", "record": INDENTED},
    "wrapped.json": {"start": '{"data":{"items":[', "between": ",", "end": ']},"next":null}', "record": AS_IT_IS},
}


def converted(name: str, to: str) -> Case:
    is_wrapped = name == "wrapped.json"
    return Case(
        f"convert {name} to {to}",
        f"convert {name} out.{to}" + (" --records data.items" if is_wrapped else ""),
        f"COPY ({UNWRAPPED if is_wrapped else f'FROM {name!r}'}) TO 'out.{to}'",
        f"out.{to}",
        REWRITE.format(name=name, **LAYOUTS[name]),
    )


CASES = [
    *(converted(name, to) for name in LAYOUTS for to in ("parquet", "csv")),
    Case(
        "convert nested.jsonl to csv",
        "convert nested.jsonl out.csv",
        "COPY (SELECT * REPLACE (to_json(user) AS user, to_json(tags) AS tags) FROM 'nested.jsonl') TO 'out.csv'",
        "out.csv",
    ),
]
