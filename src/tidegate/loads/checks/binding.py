"""Binds a check's SQL to the columns that it reads, so that its mistakes show before the run."""

from tidegate.document.diagnostic import Mistake
from tidegate.loads.scope import NodeLowering
from tidegate.plan.loads import Code, Target
from tidegate.plan.relation import Relation


def bind_check(scope: NodeLowering, code: Code, target: Target, tables: dict[str, Relation]) -> None:
    try:
        scope.sql_rows(code, tables)
    except Mistake as mistake:
        # In its target's dialect it runs as it is written, and needs no translation.
        if mistake.rule != "untranslatable" or code.dialect != scope.connections.dialect(target).name:
            raise
