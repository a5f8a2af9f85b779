"""Presumes a replication's tables from the names in the project, where neither a database nor `schemas.yml` tells."""

from collections.abc import Sequence

from tidegate.connectors.listing import QualifiedName, TableListing
from tidegate.project.replicate.copies import TableCopy
from tidegate.project.replicate.rules import ReplicateItem


def named_tables(items: Sequence[ReplicateItem]) -> TableListing:
    """The tables that the items of one connection name without a wildcard."""
    patterns = [pattern for item in items for pattern in (*item.choice.wanted, *(own for own, _ in item.overrides))]
    default = next((pattern.schema for pattern in patterns if pattern.schema), "main")
    tables = {(pattern.schema or default, pattern.table) for pattern in patterns if not pattern.is_wildcard}
    return TableListing(default, tuple(sorted(tables)), ())


def wildcard_copy(item: ReplicateItem, listing: TableListing, name: str) -> TableCopy | None:
    """The copy that a wildcard would make of a table of this name, if the source had one."""
    if any(table[-1].lower() == name.lower() for table in listing.tables):
        return None
    default = listing.default_schema
    tables: list[QualifiedName] = [(pattern.schema or default, name) for pattern in item.choice.wanted]
    chosen = item.choice.chosen(tables, (), default)
    return next((TableCopy(item, table, pattern, [], {}) for table, pattern in chosen.items()), None)
