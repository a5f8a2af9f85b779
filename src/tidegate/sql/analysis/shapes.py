"""The columns of a table or a query, with what each comes from. Their names need not all be known."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tidegate.plan.binding import OTHERS, Origin, Traced
from tidegate.sql.analysis.digests import combined, digest
from tidegate.sql.analysis.rows import NO_TABLE, RowPlan


class Untraceable(Exception):
    """Its text is the reason."""


class Gaps:
    """Collects what an analysis could not find out. It goes on with its best guess."""

    def __init__(self) -> None:
        # Why single columns have no origins.
        self.doubts: list[str] = []
        # Why all the origins are guesses.
        self.guesses: list[str] = []


class Field(NamedTuple):
    """One column of a shape, or an open field, which stands for all those whose names are not known."""

    name: str
    traced: Traced
    # The lower-cased name of its table in the FROM clause.
    table: str = ""
    # If it is open: the columns that it cannot be, in lower case.
    lacks: frozenset[str] | None = None
    # A name that several open fields could have is taken to be in the first with the highest claim, if any has one.
    claim: int = 0

    @property
    def is_open(self) -> bool:
        return self.lacks is not None

    def called(self, name: str) -> "Field":
        """One of the columns that an open field stands for."""

        def named(origins: frozenset[Origin]) -> frozenset[Origin]:
            return frozenset((key, name if column == OTHERS else column) for key, column in origins)

        whole = self.traced
        traced = whole._replace(
            origins=named(whole.origins),
            digest=digest(whole.digest, name.lower()),
            row_origins=named(whole.row_origins),
            grows_with=named(whole.grows_with),
            clock_origins=named(whole.clock_origins),
            aliases=frozenset(digest(item, name.lower()) for item in whole.aliases),
        )
        return Field(name, traced, self.table)


class Shape:
    """The columns of a table or a query, and how its rows come about. It is shared, and so is never changed."""

    def __init__(self, fields: Iterable[Field], rows: Traced = Traced(), plan: RowPlan = NO_TABLE) -> None:  # noqa: B008
        self.fields = list(fields)
        # What filters, joins, groups or orders the rows.
        self.rows = rows
        self.plan = plan
        self.open = [field for field in self.fields if field.is_open]
        self.named = {field.name.lower(): field for field in reversed(self.fields) if not field.is_open}

    def candidates(self, name: str) -> list[Field]:
        """The columns that a name may stand for."""
        if found := self.named.get(name.lower()):
            return [found]
        fields = [field for field in self.open if name.lower() not in (field.lacks or ())]
        if any(field.claim for field in fields):
            fields = [max(fields, key=lambda field: field.claim)]
        return [field.called(name) for field in fields]

    def renamed(self, names: Sequence[str], gaps: Gaps) -> "Shape":
        """With new names for its first columns."""
        if not names:
            return self
        fields = self.fields.copy()
        for place, (field, name) in enumerate(zip(self.fields, names, strict=False)):
            if field.is_open:
                gaps.guesses.append("it renames columns by position, and their order is not known")
                break
            fields[place] = field._replace(name=name)
        return Shape(fields, self.rows, self.plan)

    def aliased(self, table: str) -> "Shape":
        """As the table of that name."""
        fields, seen, table = [], dict[str, int](), table.lower()
        for field in self.fields:
            # The engine numbers a name that is taken.
            count = seen[field.name.lower()] = seen.get(field.name.lower(), -1) + 1
            name = f"{field.name}_{count}" if count and not field.is_open else field.name
            fields.append(Field(name, field.traced, table, field.lacks, field.claim))
        return Shape(fields, self.rows, self.plan)

    def fitted(self, names: Sequence[str]) -> list[Traced]:
        """What each column comes from, given the names that the engine has found for them."""
        places = [index for index, field in enumerate(self.fields) if field.is_open]
        before = self.fields[: places[0]] if places else self.fields
        after = self.fields[places[-1] + 1 :] if places else []
        between = Shape(self.fields[len(before) : len(self.fields) - len(after)])
        found = [between.candidates(name) for name in names[len(before) : len(names) - len(after)]]
        if len(before) + len(after) > len(names) or any(len(fields) != 1 for fields in found):
            raise Untraceable("its columns cannot be matched with its select list")
        return [field.traced for field in (*before, *(fields[0] for fields in found), *after)]


def input_shape(key: str, names: Iterable[str], claim: int = 0) -> Shape:
    """The shape of a table whose columns are their own origins. OTHERS among the names makes it open."""
    return _input_shape(key, tuple(names), claim)


# Analyses are remembered by their inputs' identity, so equal inputs must be one object.
@functools.lru_cache(maxsize=4096)
def _input_shape(key: str, names: tuple[str, ...], claim: int) -> Shape:
    table = digest(key)

    def field(name: str) -> Field:
        own = frozenset([(key, name)])
        how = table if name == OTHERS else digest(table, name.lower())
        traced = Traced(own, how, is_copy=True, keeps_times=True, row_origins=own, grows_with=own, clock_origins=own)
        return Field(name, traced, lacks=frozenset(), claim=claim) if name == OTHERS else Field(name, traced)

    return Shape(map(field, names), Traced(digest=table))


def column_digest(origin: Origin) -> str:
    """The digest of an input's column."""
    key, name = origin
    return digest(digest(key), name.lower())


def unknown_columns(traced: Traced) -> Field:
    """An open field whose columns are all computed from one value, as the fields of a struct are."""
    parts = Traced(traced.origins, traced.digest, is_volatile=traced.is_volatile, row_origins=traced.row_origins)
    return Field(OTHERS, parts, lacks=frozenset())


def united(shapes: Sequence[Shape], operation: str, keeps_repeats: bool, plan: RowPlan, gaps: Gaps) -> Shape:
    """The result of a set operation."""
    is_by_name = operation == "UNION_BY_NAME"
    if not is_by_name and any(shape.open for shape in shapes):
        gaps.guesses.append("it unites columns by position, and their order is not known")
        is_by_name = True
    if is_by_name:
        names = {name: field.name for shape in shapes for name, field in shape.named.items()}
        order = dict.fromkeys(f.name.lower() for shape in shapes for f in shape.fields if not f.is_open)
        groups = [[field for shape in shapes for field in shape.candidates(names[name])] for name in order]
        groups += filter(None, [[field for shape in shapes for field in shape.open]])
    else:
        groups = [list(group) for group in zip(*(shape.fields for shape in shapes), strict=False)]
    # EXCEPT gives values of its first part only.
    givers = 1 if operation == "EXCEPT" else None
    fields = [group[0]._replace(traced=_any_of(group[:givers])) for group in groups]
    compared = [] if keeps_repeats and "UNION" in operation else [field.traced for group in groups for field in group]
    return Shape(fields, combined([*(shape.rows for shape in shapes), *compared], operation, keeps_repeats), plan)


def _any_of(fields: list[Field]) -> Traced:
    parts = [field.traced for field in fields]
    return combined(parts)._replace(
        is_copy=all(part.is_copy for part in parts),
        keeps_times=all(part.keeps_times for part in parts),
        clock_origins=frozenset(origin for part in parts for origin in part.clock_origins),
        grows_with=frozenset(origin for part in parts for origin in part.grows_with),
        aliases=frozenset(item for part in parts for item in part.identities),
        requires_one=frozenset(item for part in parts for item in part.requires_one),
    )
