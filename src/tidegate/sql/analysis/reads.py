"""Which columns a query names in each of its inputs, also in those whose columns are not known."""

from collections.abc import Mapping

from tidegate.plan.binding import Origin, Traced
from tidegate.plan.database import Database
from tidegate.sql import tree
from tidegate.sql.analysis.digests import combined
from tidegate.sql.analysis.expressions import Names
from tidegate.sql.analysis.queries import Tracer
from tidegate.sql.analysis.shapes import Field, Shape, Untraceable
from tidegate.sql.analysis.tables import Tables


def columns_named(database: Database, query: str, inputs: Mapping[str, Shape]) -> tuple[Shape, set[Origin]]:
    """Gives the result's shape, and every column that must exist for the query to bind, used or not.

    A name that several inputs could have counts for the first. Raises a Mistake or Untraceable.
    """
    tracer = _NotingTracer(database)
    tables = {name.lower(): shape for name, shape in inputs.items()}
    try:
        return tracer.query(tree.shared_select(database, query), tables, None).aliased(""), tracer.named
    except RecursionError:
        raise Untraceable("its SQL is too deeply nested") from None


class _NotingTracer(Tracer):
    """Notes the origins of each name that it resolves."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self.named: set[Origin] = set()

    def names(self, shape: Shape, visible: Tables, outer: Names | None) -> Names:
        names = _NotingNames(shape, visible, outer, self.gaps)
        names.named = self.named
        return names


class _NotingNames(Names):
    """Takes the first of a name's candidates, and notes it."""

    named: set[Origin]

    def resolve(self, parts: list[str]) -> Traced:
        """A table's own name stands for its whole row, as in `to_json(t)`, and so names no column."""
        name = parts[0].lower()
        if len(parts) == 1 and name in self.tables and name not in self.shape.named and name not in self.aliases:
            return combined(field.traced for field in self.tables[name].fields)
        return super().resolve(parts)

    def _only(self, found: list[Field]) -> Traced:
        self.named |= found[0].traced.origins
        return found[0].traced
