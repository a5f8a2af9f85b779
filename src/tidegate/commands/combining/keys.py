"""Stops a command that would take keys of different spellings, such as 250.1 and 250.10, as one."""

from collections.abc import Sequence

from tidegate.commands.columns import lookup
from tidegate.commands.combining.equality import comparable
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.key_spelling import cells_behind, may_be_code, types_to_declare
from tidegate.plan import types
from tidegate.plan.relation import Cells, Column, Relation
from tidegate.plan.sql import Sql, cast, sql
from tidegate.sql.scope import QueryScope

_DIGITS = "strlen(regexp_replace(spelling, '[^0-9]', '', 'g'))"


def with_distinct_keys(
    scope: QueryScope,
    inputs: Sequence[Relation],
    fields: Sequence[str],
    argument: str,
    second_fields: Sequence[str] = (),
) -> list[Relation]:
    """The one or two inputs, which are kept if their keys had to be looked at. With no fields, every column is a key.

    Two spellings of a number differ if their digits do, so 1,5 and 1.5 are alike. Most keys need no look at all.
    `second_fields` are the keys of the second input, where it has other names for them.
    """
    wanted = list(zip(fields, second_fields or fields, strict=True))
    if not (scope.is_running and any(map(_is_at_risk, _keys(inputs, wanted, argument)))):
        return list(inputs)
    kept = [scope.keep(rows) for rows in inputs]
    refuse_merged_keys(scope, kept, _keys(kept, wanted, argument), argument)
    return kept


def refuse_merged_keys(scope: QueryScope, kept: list[Relation], keys: list[list[Column]], argument: str) -> None:
    """Stop if two spellings of a key would count as one.

    Each of the `keys` has a column from each of the one or two inputs.
    """
    for key in filter(_is_at_risk, keys):
        column = next(filter(may_be_code, key), key[0])
        if any(part.originals for part in key):
            behind = [cells for rows, part in zip(kept, key, strict=True) for cells in cells_behind(rows, part)]
            column = next((cells.column for cells in behind if may_be_code(cells.column)), column)
            clashes = _clashes_behind(scope, kept, keys, key, behind)
        # Most columns spell each number in one way, which takes less to find than a look at whole keys.
        elif _clashes(scope, kept, [key], key, "strlen(spelling)"):
            clashes = _clashes(scope, kept, keys, key, _DIGITS)
        else:
            continue
        if clashes and _has_ids_as_floats(scope, kept, key):
            continue
        for first, second in clashes:
            codes, numbers = types_to_declare(column)
            message = (
                f"the keys {shown(first)} and {shown(second)} in {shown(column.name)} would be taken as one number"
            )
            hint = f"where the file is read, use types: {codes} if they are two keys, or {numbers} if they are one"
            raise Mistake("ambiguous-key", message, hint, argument=argument, word=column.name)


def _has_ids_as_floats(scope: QueryScope, kept: list[Relation], key: list[Column]) -> bool:
    """Whether one input has integers and the other only keys such as 7.0, as pandas writes ids that have gaps."""
    others = [(rows, c) for rows, c in zip(kept, key, strict=True) if types.kind_of(c.type) != "integer"]
    if len(key) != 2 or len(others) != 1 or not others[0][1].text:
        return False
    [(rows, column)] = others
    cells = scope.database.query(rows, [as_text(column)])
    return not scope.database.rows(f"SELECT 1 FROM ({cells}) t(cell) WHERE cell NOT LIKE '%.0' LIMIT 1")


def _keys(inputs: Sequence[Relation], fields: Sequence[tuple[str, str]], argument: str) -> list[list[Column]]:
    """For each field, its column in each input. The command itself reports one that is missing."""
    if not fields:
        return [[column] for column in inputs[0].columns]
    pairs = (zip(inputs, names, strict=False) for names in fields)
    found = [[column for rows, name in key if (column := lookup(rows, name, argument))] for key in pairs]
    return found if all(len(key) == len(inputs) for key in found) else []


def _is_at_risk(key: list[Column]) -> bool:
    if any(map(may_be_code, key)):
        return True
    # Text is compared as a number with a column of numbers or of mixed values.
    kinds = {types.kind_of(column.type) for column in key}
    is_loose = bool(kinds & {"text", "mixed"}) and kinds <= {"text", "mixed", "integer", "decimal", "float"}
    return len(key) == 2 and is_loose and kinds != {"text"}


def _spelling(column: Column) -> Sql:
    """A key's text as it was written. Null for a cell that is a number by declaration."""
    if column.type == types.JSON:
        return sql("""CASE WHEN starts_with({}, '"') THEN {} END""", as_json(column), as_text(column))
    if column.type == types.TEXT or (column.is_guessed_number and column.text):
        return as_text(column)
    return Sql("CAST(NULL AS VARCHAR)")


def _clashes(
    scope: QueryScope, inputs: list[Relation], keys: list[list[Column]], spelt: list[Column], measure: str
) -> list[tuple[str, str]]:
    """At most one pair of spellings that differ by this measure, and belong to rows with equal keys."""
    return _first_pair(scope, _grouped(scope, inputs, keys, list(map(_spelling, spelt)), "spelling"), measure)


def _clashes_behind(
    scope: QueryScope, inputs: list[Relation], keys: list[list[Column]], spelt: list[Column], behind: list[Cells]
) -> list[tuple[str, str]]:
    """Like `_clashes`, for a key that has passed through SQL: two spellings of a number that rows share."""
    sides = []
    for rows, column in behind:
        if types.is_number(column.type):
            rows = scope.keep(rows.with_columns([column]))
            query = scope.database.query(rows, [_spelling(rows.columns[0]), _as_float(rows.columns[0])])
            sides.append(f"SELECT * FROM ({query}) t(spelling, amount)")
    if not sides:
        return []
    shared = _grouped(scope, inputs, keys, list(map(_as_float, spelt)), "amount")
    repeated = f"SELECT min(amount) {shared} HAVING count(*) > 1"
    cells = f"FROM ({' UNION ALL '.join(sides)})"
    if not any(column.originals and column.type == types.TEXT for column in spelt):
        return _first_pair(scope, f"{cells} WHERE amount IN ({repeated}) GROUP BY amount", _DIGITS)
    # Text such as ICD-250.10 does not tell which number it was made of, so any key that rows share counts.
    clashes = _first_pair(scope, f"{cells} GROUP BY amount", _DIGITS)
    return clashes if clashes and scope.database.rows(f"{repeated} LIMIT 1") else []


def _as_float(column: Column) -> Sql:
    """One type for a number on either side of a query, which may have cast it."""
    return cast(column.value if types.is_number(column.type) else Sql("NULL"), types.FLOAT)


def _grouped(scope: QueryScope, inputs: list[Relation], keys: list[list[Column]], cells: list[Sql], name: str) -> str:
    """Clauses that group the inputs' rows by their keys. Each input gives one of the `cells`, under this name."""
    values = [comparable(*key) if len(key) == 2 else (key[0].value,) for key in keys]
    names = ", ".join(f"k{index}" for index in range(len(keys)))
    sides = [
        scope.database.query(rows, [cells[side], *(value[side] for value in values)])
        for side, rows in enumerate(inputs)
    ]
    united = " UNION ALL ".join(f"SELECT * FROM ({side}) t({name}, {names})" for side in sides)
    return f"FROM ({united}) GROUP BY {names}"


def _first_pair(scope: QueryScope, groups: str, measure: str) -> list[tuple[str, str]]:
    return scope.database.rows(
        f"SELECT min(spelling), max(spelling) {groups} HAVING min({measure}) <> max({measure}) ORDER BY 1, 2 LIMIT 1"
    )
