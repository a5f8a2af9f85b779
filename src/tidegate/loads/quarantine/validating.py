"""What validation refuses of a target that sets rows aside, once its engine and its columns are known."""

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.loads.quarantine.side_rows import refuse_own_columns
from tidegate.loads.scope import NodeLowering
from tidegate.loads.tracing import Relations, origins_in
from tidegate.plan.loads import Source, Target, Transform
from tidegate.plan.set_aside import REJECTS


def refuse_unfit_side_tables(scope: NodeLowering, target: Target, relations: Relations) -> None:
    """`relations` have the columns of the nodes whose columns are known."""
    rows = relations.get(target.input)
    quarantines = bool(scope.loads.quarantining(target))
    if scope.session.is_translated:
        message = f"'{'on_fail: quarantine' if quarantines else 'on_error: skip'}' does not run on Spark"
        raise Mistake("untranslatable", message, "run it with --engine duckdb", argument="object")
    if rows and quarantines:
        refuse_own_columns(rows)
    for source in scope.loads.skipping_sources(target):
        if not source.rejects and (hidden := _hidden_cells(scope, target, source, relations)):
            side = scope.loads.side_object(target, REJECTS)
            message = f"{side} would show the rejects of {shown(source.id)} whole, but {hidden}"
            hint = f"give the source a file where unmasked rows may be kept, as in 'rejects: {source.id}.rejects'"
            raise Mistake("unmasked-rejects", message, hint, argument="object", summary=message)


def _hidden_cells(scope: NodeLowering, target: Target, source: Source, relations: Relations) -> str:
    """Says what of a source its transforms may keep from the target's readers."""
    nodes = scope.loads.feeding(target)
    if any(isinstance(node, Transform) and node.type == "python" for node in nodes):
        return "Python may mask or drop some of their cells"
    if target.input == source.id or not all(node.id in relations for node in nodes):
        return ""
    traced = origins_in(scope, target, relations, relations[target.input].names).values()
    copied = {name for item in traced if item.is_copy for node, name in item.origins if node == source.id}
    hidden = [name for name in relations[source.id].names if name not in copied and name != source.filename_column]
    return f"{shown(target.id)} does not have {listed(map(shown, hidden))} as it is read" if hidden else ""
