"""Spells a few of the rows that differ, by their keys."""

from collections.abc import Iterable, Sequence

from tidegate.document.wording import shortened, shown
from tidegate.loads.verify.columns import MISFITS, ComparedColumn
from tidegate.loads.verify.differences import Differences
from tidegate.plan import types
from tidegate.plan.verification import DifferingRow

_EXAMPLES = 5
_COLUMNS = 4


def examples_of(found: Differences, are_dropped_extra: bool) -> tuple[DifferingRow, ...]:
    """The first rows of each kind of difference, in the order of their keys."""
    if not found.table:
        return ()
    matching, strict, database = found.matching, found.columns.strict, found.database
    is_keyless = list(matching.identity) in ([], [matching.watermark])
    key = strict[:_COLUMNS] if is_keyless else list(matching.identity)
    first = f"ORDER BY {', '.join(f'e.{column.cell}' for column in key)} LIMIT {_EXAMPLES}"
    examples = []
    extra = "'extra', 'dropped'" if are_dropped_extra else "'extra'"
    for kind in ("missing", "extra"):
        verdicts = extra if kind == "extra" else "'missing'"
        rows = database.rows(
            f"SELECT {texts_of('e', key)} FROM {found.table} AS e WHERE verdict IN ({verdicts}) {first}"
        )
        examples += [DifferingRow(kind, _spelt(key, values)) for (values,) in rows]
    if matching.identity:
        outputs = f"{texts_of('e', key)}, {texts_of('e', strict)}, {texts_of('a', strict)}, e.{MISFITS}, a.{MISFITS}"
        for values, expected, held, misfits, strays in database.rows(f"SELECT {outputs} FROM {found.pairs()} {first}"):
            detail = _detail(strict, expected, held)
            if misfits != strays:
                detail = f"the target's type does not hold {shortened((misfits or strays).removesuffix('; '), 80)}"
            examples.append(DifferingRow("different", _spelt(key, values), detail))
    return tuple(examples)


def texts_of(table: str, columns: Iterable[ComparedColumn]) -> str:
    return f"[{', '.join(f'CAST({table}.{column.cell} AS VARCHAR)' for column in columns)}]"


def _spelt(columns: Sequence[ComparedColumn], values: Sequence[str | None]) -> str:
    return ", ".join(f"{column.name} = {_value(column, value)}" for column, value in zip(columns, values, strict=True))


def _detail(columns: Sequence[ComparedColumn], expected: Sequence[str | None], held: Sequence[str | None]) -> str:
    parts = [
        f"{column.name} is {_value(column, has)} and should be {_value(column, wanted)}"
        for column, wanted, has in zip(columns, expected, held, strict=True)
        if wanted != has
    ]
    more = f", and {len(parts) - _COLUMNS} more" if len(parts) > _COLUMNS else ""
    return ", ".join(parts[:_COLUMNS]) + more


def _value(column: ComparedColumn, text: str | None) -> str:
    if text is None:
        return "null"
    if types.kind_of(column.type) == "decimal":
        return text.rstrip("0").removesuffix(".")
    is_plain = types.is_number(column.type) or types.kind_of(column.type) in ("boolean", "date", "timestamp")
    return text if is_plain else shown(text)
