"""What binding a plan against its columns finds out, without running it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.relation import Relation

# Names with the engine's type names, in order.
Columns = Mapping[str, str]
# An input and one of its columns. The input is a node's id, a step's name, or a `file_key`.
Origin = tuple[str, str]
# Stands for the columns whose names are not known.
OTHERS = "*"

_NOTHING: Mapping[str, Any] = MappingProxyType({})


def file_key(path: str) -> str:
    return f"\0{path}"


def check_key(name: str) -> str:
    """A check may have the id of a node."""
    return f"check:{name}"


def columns_of(rows: Relation | None) -> Columns | None:
    return {column.name: column.type for column in rows.columns} if rows else None


class Traced(NamedTuple):
    """Where a value comes from, and how."""

    origins: frozenset[Origin] = frozenset()
    # Changes with the computation, but not with its layout or its comments.
    digest: str = ""
    # Whether each value is, unchanged, that of one of the origins.
    is_copy: bool = False
    # Whether it uses the clock or chance, and so differs from run to run.
    is_volatile: bool = False
    # Whether it is a copy but for casts to a timestamp, which keep each time as it is.
    keeps_times: bool = False
    # The origins that it reads in its own row, and not through a window or a subquery.
    row_origins: frozenset[Origin] = frozenset()
    # The origins whose order it keeps: a later value there is a higher one here.
    grows_with: frozenset[Origin] = frozenset()
    # The origins whose times it gives on their own clock: as they are, picked as by `max`, or cut to a period.
    clock_origins: frozenset[Origin] = frozenset()
    # The digests of the values that it is a cast of, or that it is in one branch of a union.
    aliases: frozenset[str] = frozenset()
    # For a condition such as `n = 1`: the identities of `n`.
    requires_one: frozenset[str] = frozenset()
    # Whether it has items in an order that the SQL leaves open, as from string_agg with no ORDER BY.
    is_unordered: bool = False

    @property
    def identities(self) -> frozenset[str]:
        """Two values that share one of these tell rows apart in the same way."""
        return self.aliases | {self.digest}


class Derivation(NamedTuple):
    """How a node, a check or a step comes from its inputs."""

    columns: Mapping[str, Traced] = _NOTHING
    # What filters, joins, groups or orders the rows.
    rows: Traced = Traced()
    # A digest of all that its author wrote.
    definition: str = ""
    # Whether each of the OTHERS surely has the same name in all the inputs that they come from.
    passes_others: bool = False
    # Why some or all of this cannot be known.
    unknown: str = ""


class Binding(NamedTuple):
    diagnostics: tuple[Diagnostic, ...]
    # By node id, step name or `file_key`. None where the columns are not known, and for a report.
    columns: Mapping[str, Columns | None] = _NOTHING
    # For each target, the column that carries a source's watermark, if any is known to.
    watermarks: Mapping[str, str | None] = _NOTHING
    # By node id, step name or `check_key`.
    derivations: Mapping[str, Derivation] = _NOTHING
    # For each step, the paths of the data files that it opened.
    files: Mapping[str, tuple[str, ...]] = _NOTHING
