"""What the API answers."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field

from tidegate.catalog.store.reports import CheckStatus, RunStatus

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    limit: int
    offset: int


class Error(BaseModel):
    detail: str
    diagnostics: list[dict[str, Any]] = Field([], description="For a pipeline or connection, as `validate` gives them.")


class Registered(BaseModel):
    id: int
    name: str
    version: int
    created: bool


class Pipeline(BaseModel):
    id: int
    name: str
    version: int
    kind: str
    description: str
    owner: str
    environment: str
    schedule: str
    timezone: str
    tags: list[str]
    created_at: datetime
    updated_at: datetime
    last_status: RunStatus | None
    last_run_at: datetime | None
    last_outcome: RunStatus | None = Field(
        description="That of the last run that has ended, but failed while any target is."
    )
    last_success_at: datetime | None
    stale_at: datetime | None = Field(description="From when it is stale, unless a run succeeds.")
    late_target: str | None = Field(description="A target that the last success left out, if stale_at counts from it.")
    failing_checks: int


class Version(BaseModel):
    version: int
    digest: str
    registered_at: datetime
    registered_by: str


class VersionInFull(Version):
    document: dict[str, Any]


class PipelineInFull(Pipeline):
    document: dict[str, Any]


class Connection(BaseModel):
    id: str
    type: str
    config: dict[str, str]
    updated_at: datetime


class Target(BaseModel):
    target: str
    status: str
    rows: int | None
    seconds: float | None
    message: str


class Run(BaseModel):
    id: int
    run_id: str
    pipeline_id: str
    version: int
    status: RunStatus
    started_at: datetime
    finished_at: datetime | None
    origin: str | None
    message: str
    rows: int | None
    seconds: float | None
    targets: list[Target]


class CheckResult(BaseModel):
    id: int
    pipeline_id: str
    check_id: str
    run_id: str | None
    target: str | None
    type: str | None
    severity: str
    status: CheckStatus
    violations: int | None
    message: str
    checked_at: datetime


class Use(BaseModel):
    pipeline: str
    id: str
    kind: str


class Dataset(BaseModel):
    dataset: str = Field(description="connection/object, or pipeline:node for a transform, step or check.")
    column: str | None
    distance: int
    kind: str
    type: str
    connection: str | None
    object: str | None
    nodes: list[Use]


class Edge(BaseModel):
    start: str = Field(alias="from")
    from_column: str | None
    to: str
    to_column: str | None
    pipeline: str


class Lineage(Dataset):
    description: str = Field(description="That of the target which writes the table.")
    columns: list[dict[str, str | None]]
    upstream: list[Dataset]
    downstream: list[Dataset]
    edges: list[Edge]
    truncated: bool = Field(description="Whether the farthest links were left out for their number.")
