from typing import Annotated

from tidegate.commands.columns import find, replacing
from tidegate.commands.declaration import Arg, Rows, command
from tidegate.commands.regexes import check_regex
from tidegate.commands.retyping import with_new_text
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_json, as_text
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import cast, literal, sql


@command("replace", example="orders.csv --field customer --pattern c- --replacement C", keeps_columns=True)
def replace(
    scope: Scope,
    rows: Rows,
    field: Annotated[str, Arg("The column to change.")],
    pattern: Annotated[str, Arg("The text to find.")],
    replacement: Annotated[str, Arg("What replaces it; with regex, \\1 is the first group. Default: nothing.")] = "",
    regex: Annotated[bool, Arg("Read the pattern as a regular expression (RE2).")] = False,
    global_replace: Annotated[bool, Arg("Replace every match in a cell, not only the first.")] = False,
) -> Relation:
    """Replace text in one column.

    The pattern is sought in each cell as it was written, and null stays null. A text column stays text;
    any other is typed anew from its cells. Among mixed JSON values, a changed one becomes a string.
    """
    column = find(scope, rows, field, "field", nested=False)
    if regex:
        check_regex(scope, pattern, replacement)
    if types.is_nested(column.type):
        message = f"column {shown(column.name)} holds {types.kind_of(column.type)}s, not text"
        raise Mistake("type-mismatch", message, "flatten or explode it first", argument="field")
    old = as_text(column)
    expression = literal(pattern) if regex else sql("regexp_escape({})", literal(pattern))
    rewrite = literal(replacement if regex else replacement.replace("\\", "\\\\"))
    new = sql("regexp_replace({}, {}, {}, {})", old, expression, rewrite, literal("g" if global_replace else ""))
    if column.type != types.JSON:
        return with_new_text(scope, rows, column, new)
    template = "CASE WHEN {0} = {1} OR left({2}, 1) IN ('[', '{{') THEN {2} ELSE {3} END"
    token = sql(template, old, new, as_json(column), as_json(Column(column.name, types.TEXT, new)))
    changed = column._replace(value=cast(token, types.JSON), text=token, spelling=Spelling.TOKEN)
    return replacing(rows, [changed]).computed()
