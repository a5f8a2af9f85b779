"""What Tidegate knows of data files, in a folder or under an S3 prefix."""

import os
import posixpath
from collections.abc import Mapping

from tidegate.connectors.backend import Backend, DatasetName
from tidegate.plan.paths import is_remote


def _usual_path(name: str) -> str:
    scheme, mark, path = name.rpartition("://")
    return scheme + mark + posixpath.normpath(path)


BACKEND = Backend(
    "file",
    has_side_tables=True,
    reader=f"{__package__}.connector:Files",
    stand_ins=f"{__package__}.stand_ins:FileStandIns",
    keys=("path",),
    needs_one_of=("path",),
    synonyms=("files", "s3"),
    airflow_types=("fs", "aws"),
    holds_deliveries=True,
    is_local=True,
    object_spelling=_usual_path,
    dataset_naming=f"{__name__}:dataset_name",
)


def path_in(settings: Mapping[str, str], name: str) -> str:
    return f"{settings['path'].rstrip('/')}/{name.removeprefix('./')}"


def dataset_name(settings: Mapping[str, str], name: str) -> DatasetName:
    return file_name(path_in(settings, name))


def file_name(path: str) -> DatasetName:
    if is_remote(path):
        bucket, _, key = path.partition("://")[2].partition("/")
        return DatasetName(f"s3://{bucket}", key or "/")
    return DatasetName("file", os.path.abspath(os.path.expanduser(path)))
