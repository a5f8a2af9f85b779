"""What Tidegate knows of PostgreSQL."""

import os
from collections.abc import Mapping

from tidegate.connectors.backend import SERVER_KEYS, Backend, DatasetName, authority, completed

BACKEND = Backend(
    "postgres",
    title="PostgreSQL",
    definitions=f"{__package__}.definitions:PostgresDefinitions",
    comments=f"{__package__}.comments:PostgresComments",
    has_triggers=True,
    finishing_keys=("indexes", "grants", "after_sql"),
    has_side_tables=True,
    reader=f"{__package__}.connector:Postgres",
    keys=(*SERVER_KEYS, "sslmode"),
    needs_one_of=("url", "host", "database"),
    synonyms=("postgresql",),
    schemes=("postgres", "postgresql"),
    driver=("psycopg", "postgres"),
    default_prefix="public.",
    translation=f"{__package__}.translation:WRITER",
    source_dialect=f"{__package__}.source_dialect:TO_DUCKDB",
    cascade_guard=f"{__package__}.cascades:guard",
    idioms=f"{__package__}.idioms:IDIOMS",
    stand_ins=f"{__package__}.stand_ins:PostgresStandIns",
    pipe=f"{__package__}.passthrough:BinaryPipe",
    dataset_naming=f"{__name__}:dataset_name",
)


def dataset_name(settings: Mapping[str, str], name: str) -> DatasetName:
    from urllib.parse import parse_qsl, unquote, urlsplit

    from tidegate.connectors.postgres.connecting import uri

    url = urlsplit(uri(settings))
    if "@" in url.query:
        raise ValueError("what looks like the host may be part of a password")
    options, first = dict(parse_qsl(url.query)), urlsplit("//" + url.netloc.rpartition("@")[2].partition(",")[0])

    def setting(option: str, written: object, variable: str, default: str) -> str:
        return options.get(option) or unquote(str(written or "")) or os.environ.get(variable) or default

    host, port = setting("host", first.hostname, "PGHOST", "localhost"), setting("port", first.port, "PGPORT", "5432")
    database = setting("dbname", url.path[1:], "PGDATABASE", setting("user", url.username, "PGUSER", "postgres"))
    server = authority("localhost" if host.startswith("/") else host, port)
    parts = completed(BACKEND.dialect().name_parts(name), database, "public")
    return DatasetName(f"postgres://{server}", ".".join(parts))
