"""What Tidegate knows of SQLite."""

from tidegate.connectors.backend import Backend

BACKEND = Backend(
    "sqlite",
    title="SQLite",
    definitions=f"{__package__}.definitions:SqliteDefinitions",
    has_triggers=True,
    finishing_keys=("indexes", "after_sql"),
    has_side_tables=True,
    reader=f"{__package__}.connector:Sqlite",
    stand_ins="tidegate.connectors.stand_ins:DatabaseFileCopy",
    keys=("path",),
    needs_one_of=("path",),
    schemes=("sqlite",),
    has_one_writer=True,
    default_prefix="main.",
    translation=f"{__package__}.translation:WRITER",
    source_dialect=f"{__package__}.source_dialect:TO_DUCKDB",
    cascade_guard=f"{__package__}.cascades:guard",
)
