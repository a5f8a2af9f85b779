"""YAML ends a step's unquoted SQL at ` #`."""

import pytest
from support import write

import tidegate

POSTGRES = "db query", "db: postgresql:///shop"


@pytest.mark.parametrize(
    ("step", "argument", "severities"),
    [
        (POSTGRES, "query: SELECT * FROM t WHERE doc #> '{a}' IS NOT NULL", ["error"]),
        (POSTGRES, "query: SELECT * FROM t WHERE 1 = flags # 4 = 0", ["error"]),
        (POSTGRES, "query: SELECT * FROM t WHERE n = flags # mask", ["warning"]),
        (POSTGRES, "query: SELECT * FROM t WHERE n > 1 # only the new ones", []),
        (POSTGRES, r"query: SELECT * FROM t WHERE a = 'c:\' AND b = 'd' # only the new ones", []),
        (POSTGRES, "query: 'SELECT * FROM t WHERE n > 1' # recent", []),
        (("select", "input: a.csv"), "filter: note == 'order #1'", ["error"]),
        (("select", "input: a.csv"), "filter: note == \"it's\" # don't take 4", []),
        (("select", "input: a.csv"), "filter: n > 1 #> the large ones", []),
    ],
)
def test_a_cut_is_told_from_a_remark(step, argument, severities):
    write("a.csv", "n,note\n1,a\n")
    write("steps.yml", f"steps:\n- name: a\n  command: {step[0]}\n  args:\n    {step[1]}\n    {argument}\n")
    found = tidegate.validate("steps.yml").diagnostics
    assert [(item.severity, item.span.line) for item in found if item.rule == "cut-value"] == [
        (severity, 6) for severity in severities
    ]
