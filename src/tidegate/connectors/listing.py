"""What a database tells of its tables, for `replicate` and `pipeline discover`."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.plan.replication import QualifiedName as QualifiedName
from tidegate.plan.sql import quoted

# Given a schema and the default one, whether its tables are wanted.
SchemaTest = Callable[[str, str], bool]

_BARE_NAME = re.compile(r"[\w$-]+")


class TableListing(NamedTuple):
    """The tables in some of a database's schemas. Those of the system are left out."""

    # Where a name without a schema is looked for. Empty if nowhere.
    default_schema: str
    tables: tuple[QualifiedName, ...]
    # Views, partitions and the like, whose rows are those of other tables.
    views: tuple[QualifiedName, ...]


class TableOutline(NamedTuple):
    """A table's columns and its primary key."""

    columns: tuple[StoredColumn, ...]
    key: tuple[str, ...] = ()
    # Whether it is a PostgreSQL table whose changes the log cannot name.
    defies_capture: bool = False


# A table that could not be described has the reason. One that has gone is left out.
Outlines = dict[QualifiedName, TableOutline | Mistake]


def listing_of(default_schema: str, rows: Iterable[tuple[str, str, bool]], is_wanted: SchemaTest) -> TableListing:
    """Sorts rows of a schema, a name and whether it is a view. Tidegate's own tables are left out."""
    found = sorted(row for row in rows if is_wanted(row[0], default_schema) and not row[1].startswith("_tidegate_"))
    tables = tuple((schema, name) for schema, name, is_view in found if not is_view)
    return TableListing(default_schema, tables, tuple((schema, name) for schema, name, is_view in found if is_view))


def spelt(name: QualifiedName) -> str:
    """A name as an `object`."""
    return ".".join(part if _BARE_NAME.fullmatch(part) else quoted(part) for part in name)
