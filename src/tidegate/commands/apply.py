import contextlib
from typing import Annotated

from tidegate.commands.combining.equality import is_same
from tidegate.commands.combining.sides import side_by_side
from tidegate.commands.declaration import Arg, Path, Rows, command
from tidegate.commands.scope import Scope
from tidegate.commands.user_script import Script
from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_text
from tidegate.formats.key_spelling import decimal_mark, only_marks
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.text_writers import write_jsonl
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, literal, sql
from tidegate.plan.transfers import FileTable
from tidegate.sql.expressions import Filter, matching


@command("apply", example="orders.csv --script clean.py", is_repeatable=lambda arguments: False)
def apply(
    scope: Scope,
    rows: Rows,
    script: Annotated[Path, Arg("A Python file that defines process(record).", is_read=True)],
    filter_text: Filter = None,
) -> Relation:
    """Pass each row through a Python function.

    `process(record)` gets a dict and returns one, or None to drop the row. Values are as in JSON, with fractions
    as `Decimal` and dates as text, and the results are typed like a JSON file. Validation runs none of the script.
    A run may go through it twice, if a type turns out wider than it first seemed.
    """
    rows = matching(scope, rows, filter_text, None)
    program = Script(script, scope.require_file(script, "script"))
    rows = scope.keep(rows)
    given, returned, dropped = (scope.scratch_path() for _ in range(3))
    count = write_jsonl(scope.database, rows, given, WriteOptions())
    dropped_count = _process(program, given, returned, dropped)
    if dropped_count == count:
        return rows.where(Sql("false"))
    source = scope.read(returned, ReadOptions(format_in="jsonl", records=".")).source
    assert source
    source.name = f"the result of {script}"
    # A wrong guess about this file would run the script again, and so make a new file to guess about.
    source.infer_types()
    if dropped_count:
        rows, position = rows.numbered()
        positions = sql("read_csv({}, columns={{n: 'BIGINT'}}, header=false, auto_detect=false)", literal(dropped))
        rows = rows.where(sql("{} NOT IN (FROM {})", position, Sql(scope.database.table(FileTable(positions.text)))))
    return _with_old_spelling(source.relation(), rows)


def _process(script: Script, given: str, returned: str, dropped: str) -> int:
    """Write the script's records, and the positions of those that it drops. Returns how many it dropped."""
    count = 0
    with (
        open(given, encoding="utf-8", newline="\n") as lines,
        open(returned, "w", encoding="utf-8") as records,
        open(dropped, "w", encoding="utf-8") as positions,
        contextlib.closing(script.results(lines)) as results,
    ):
        for position, result in enumerate(results):
            if result is None:
                count += 1
                positions.write(f"{position}\n")
                continue
            try:
                records.write(result + "\n")
            except UnicodeEncodeError:
                message = f"{script.path} returned a character that is not text on row {position + 1:,}"
                raise Mistake("bad-script", message, "mend the script", argument="script") from None
    return count


def _with_old_spelling(new: Relation, old: Relation) -> Relation:
    """Give the cells whose value the script left alone the text that they lost on the way through JSON."""
    old = old.with_columns(column for column in old.columns if column.name in new.names and _has_spelling(column))
    if not old.columns:
        return new
    stage, (new, old) = side_by_side([new, old])
    before = {column.name: column for column in old.columns}

    def respelled(column: Column) -> Column:
        if column.name not in before or types.is_nested(column.type) or column.type == types.EMPTY:
            return column
        original = before[column.name]
        marks = only_marks(original) if types.is_number(column.type) else None
        changed = as_text(column)
        if marks:
            # Beside a 2.500 that means 2500, a new 2.5 must have the column's decimal mark.
            changed = sql("replace({}, '.', {})", changed, literal(decimal_mark(original)))
        text = sql("CASE WHEN {} THEN {} ELSE {} END", is_same(original, column), as_text(original), changed)
        is_alike = original.spelling is column.spelling and types.kind_of(original.type) == types.kind_of(column.type)
        if is_alike and not marks:
            return column._replace(text=text, is_guessed_number=original.is_guessed_number)
        # No one reading holds for the old and the new cells.
        return column._replace(text=text, spelling=Spelling.CSV, reading=marks)

    return new._replace(stage=stage, columns=tuple(map(respelled, new.columns)))


def _has_spelling(column: Column) -> bool:
    return bool(column.text) and column.spelling is not Spelling.TOKEN and column.type not in (types.TEXT, types.EMPTY)
