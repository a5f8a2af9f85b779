"""Works out how many places a decimal shows in PostgreSQL, where each value has its own.

It goes by the names of columns, so it may take fixed places for varying ones.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from sqlglot import exp

from tidegate.sql.translate.uses import branches

# By lower-cased name, the places of the stored columns that are exact numbers.
StoredPlaces = Mapping[str, frozenset[int]]

# Marks a cast of text to numeric, which keeps as many places as each text has.
HAS_OWN_PLACES = "has_own_places"

_VARYING = (exp.Coalesce, exp.Case, exp.Greatest, exp.Least, exp.Div)
_WHOLE = (exp.Count, exp.Sign, exp.Floor, exp.Ceil, exp.Length)


def places_of(node: exp.Expr, stored: StoredPlaces, seen: dict[int, int | None] | None = None) -> int | None:
    """None if they vary by row. `seen` has what is known so far of the query's columns, by their nodes' ids."""
    seen = {} if seen is None else seen
    if isinstance(node, exp.Round | exp.Trunc):
        return int(node.text("decimals") or 0) if (node.text("decimals") or "0").isdecimal() else None
    if isinstance(node, _WHOLE) or (isinstance(node, exp.Cast) and not node.to.is_type("decimal")):
        return 0
    if isinstance(node, exp.Cast) and (sizes := node.to.expressions):
        return int(sizes[1].name) if sizes[1:] else 0
    if isinstance(node, _VARYING) or node.args.get("default") or node.meta.get(HAS_OWN_PLACES):
        return None
    if node.is_number and isinstance(node, exp.Literal):
        return max(-int(Decimal(node.name).as_tuple().exponent), 0)
    if isinstance(node, exp.Column):
        if id(node) not in seen:
            seen[id(node)] = _of_column(node, stored, seen)
        return seen[id(node)]
    if isinstance(node, exp.Query):
        return _agreed([branch.expressions[0] for branch in branches(node)], stored, seen)
    parts = [places_of(part, stored, seen) for part in (node.this, node.expression) if isinstance(part, exp.Expr)]
    known = [places for places in parts if places is not None]
    if len(known) < len(parts):
        return None
    return sum(known) if isinstance(node, exp.Mul) else max(known, default=0)


def _of_column(column: exp.Column, stored: StoredPlaces, seen: dict[int, int | None]) -> int | None:
    name, root = column.name.lower(), column.root()
    aliases = [item for item in root.find_all(exp.Alias) if item.alias.lower() == name and not _holds(item, column)]
    own = stored.get(name, frozenset())
    # A name may lead back to this column, which then stands for the best that is known of it.
    seen[id(column)] = max(own, default=0)
    found = [places_of(alias, stored, seen) for alias in aliases]
    seen[id(column)] = found[0] if found else seen[id(column)]
    found = [*(_agreed(items, stored, seen) for items in _stacked_under(column)), *found]
    has_star = any(union.is_star and not _holds(union, column) for union in root.find_all(exp.SetOperation))
    if None in found or (has_star and len({*found, *own}) > 1):
        return None
    return found[0] if found else seen[id(column)]


def _stacked_under(column: exp.Column) -> Iterator[list[exp.Expr]]:
    """The items that each UNION or VALUES puts in one column of this one's name."""
    for node in column.root().find_all(exp.SetOperation, exp.Values):
        if _holds(node, column) or isinstance(node.parent, exp.SetOperation):
            continue
        if isinstance(node, exp.Values):
            rows, names = node.expressions, node.alias_column_names
        else:
            rows = branches(node)
            names = [item.alias_or_name for item in rows[0].expressions]
        for position, name in enumerate(names):
            if name.lower() == column.name.lower():
                yield [item for row in rows if not row.is_star for item in row.expressions[position : position + 1]]


def _agreed(items: list[exp.Expr], stored: StoredPlaces, seen: dict[int, int | None]) -> int | None:
    found = {places_of(item, stored, seen) for item in items if not isinstance(item.unalias(), exp.Null)}
    return None if len(found) > 1 else next(iter(found), 0)


def _holds(outer: exp.Expr, node: exp.Expr) -> bool:
    return node is outer or (node.parent is not None and _holds(outer, node.parent))
