"""What Tidegate knows of MySQL and MariaDB."""

from collections.abc import Mapping

from tidegate.connectors.backend import SERVER_KEYS, Backend, DatasetName, authority, completed

BACKEND = Backend(
    "mysql",
    title="MySQL",
    definitions=f"{__package__}.definitions:MySqlDefinitions",
    comments=f"{__package__}.comments:MySqlComments",
    has_triggers=True,
    finishing_keys=("after_sql",),
    has_side_tables=True,
    reader=f"{__package__}.connector:MySql",
    keys=SERVER_KEYS,
    needs_one_of=("url", "host"),
    synonyms=("mariadb",),
    schemes=("mysql", "mariadb"),
    driver=("pymysql", "mysql"),
    has_case_sensitive_names=True,
    translation=f"{__package__}.translation:WRITER",
    source_dialect=f"{__package__}.source_dialect:TO_DUCKDB",
    cascade_guard=f"{__package__}.cascades:guard",
    pipe=f"{__package__}.passthrough:TextPipe",
    dataset_naming=f"{__name__}:dataset_name",
)


def dataset_name(settings: Mapping[str, str], name: str) -> DatasetName:
    from tidegate.connectors.mysql.address import arguments

    address = arguments(settings)
    parts = completed(BACKEND.dialect().name_parts(name), address["database"])
    if not all(parts):
        raise ValueError("it names no database")
    return DatasetName(f"mysql://{authority(address['host'] or 'localhost', address['port'])}", ".".join(parts))
