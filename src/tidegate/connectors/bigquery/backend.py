"""What Tidegate knows of BigQuery."""

from collections.abc import Mapping

from tidegate.connectors.backend import Backend, DatasetName, completed

BACKEND = Backend(
    "bigquery",
    title="BigQuery",
    definitions=f"{__package__}.definitions:BigQueryDefinitions",
    comments=f"{__package__}.comments:BigQueryComments",
    reader=f"{__package__}.connector:BigQuery",
    keys=("project", "location", "api_endpoint", "maximum_bytes_billed"),
    needs_one_of=("project",),
    airflow_types=("google_cloud_platform", "gcpbigquery"),
    schemes=("bigquery",),
    driver=("google.cloud.bigquery", "bigquery"),
    has_case_sensitive_names=True,
    translation=f"{__package__}.translation:WRITER",
    source_dialect=f"{__package__}.source_dialect:TO_DUCKDB",
    idioms=f"{__package__}.idioms:IDIOMS",
    dataset_naming=f"{__name__}:dataset_name",
)


def dataset_name(settings: Mapping[str, str], name: str) -> DatasetName:
    parts = completed(BACKEND.dialect().name_parts(name), settings.get("project", ""), "")
    if not all(parts):
        raise ValueError("it names no project")
    return DatasetName("bigquery", ".".join(parts))
