"""What Tidegate knows of DuckDB's files."""

import os
from collections.abc import Mapping

from tidegate.connectors.backend import Backend, DatasetName, completed

BACKEND = Backend(
    "duckdb",
    title="DuckDB",
    definitions=f"{__package__}.definitions:DuckDbDefinitions",
    comments=f"{__package__}.comments:DuckDbComments",
    finishing_keys=("indexes", "after_sql"),
    has_side_tables=True,
    reader=f"{__package__}.connector:DuckDb",
    stand_ins="tidegate.connectors.stand_ins:DatabaseFileCopy",
    keys=("path",),
    needs_one_of=("path",),
    schemes=("duckdb",),
    has_one_writer=True,
    default_prefix="main.",
    translation=f"{__package__}.translation:WRITER",
    dataset_naming=f"{__name__}:dataset_name",
)


def dataset_name(settings: Mapping[str, str], name: str) -> DatasetName:
    """OpenLineage's conventions leave database files out. As with a server, the namespace is the address."""
    path = settings["path"]
    stem = os.path.splitext(os.path.basename(path))[0]
    return DatasetName(f"duckdb://{path}", ".".join(completed(BACKEND.dialect().name_parts(name), stem, "main")))
