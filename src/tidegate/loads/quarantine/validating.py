"""What validation refuses of a target that sets rows aside, once its engine and its columns are known."""

from tidegate.document.diagnostic import Mistake
from tidegate.loads.quarantine.side_rows import refuse_own_columns
from tidegate.loads.scope import NodeLowering
from tidegate.plan.loads import Target
from tidegate.plan.relation import Relation


def refuse_unfit_side_tables(scope: NodeLowering, target: Target, rows: Relation | None) -> None:
    """`rows` has the input's columns, if they are known."""
    quarantines = bool(scope.loads.quarantining(target))
    if scope.session.is_translated:
        message = f"'{'on_fail: quarantine' if quarantines else 'on_error: skip'}' does not run on Spark"
        raise Mistake("untranslatable", message, "run it with --engine duckdb", argument="object")
    if rows and quarantines:
        refuse_own_columns(rows)
