"""Every call to BigQuery, with its retries, and its errors as Mistakes."""

import contextlib
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import google.auth
import requests
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.cloud import bigquery
from google.cloud.bigquery.table import RowIterator

from tidegate.connectors import errors
from tidegate.connectors.bigquery.dialect import GOOGLE_SQL
from tidegate.connectors.bigquery.schema import column_of
from tidegate.connectors.connector import CONNECT_SECONDS
from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown

# A project, a dataset and a table.
Name = tuple[str, ...]

Job = bigquery.QueryJob | bigquery.LoadJob

# How long a request is retried. Before the first answer a failure is more likely a mistake in the settings.
FIRST_RETRY_SECONDS = 8.0
RETRY_SECONDS = 300.0
_TRANSFER_SECONDS = 120
_LONGEST_POLL_SECONDS = 2.0
_SELECT_ATTEMPTS = 3
# The reasons for which a job may succeed if it is run again.
_PASSING = {
    "backendError",
    "internalError",
    "jobBackendError",
    "jobInternalError",
    "rateLimitExceeded",
    "jobRateLimitExceeded",
}
_FAILURES = (exceptions.GoogleAPIError, GoogleAuthError, requests.RequestException, TimeoutError)
_HINTS = {
    "bytesBilledLimitExceeded": "raise the connection's maximum_bytes_billed",
    "stopped": "the job was cancelled before it changed the target: run it again",
    "accessDenied": "grant this user the permission that is named, or leave out the columns that it may not read",
}


class _JobLost(exceptions.RetryError):
    """A job could be neither followed nor cancelled."""

    def __init__(self, job_id: str, error: BaseException) -> None:
        super().__init__(job_id, error.cause if isinstance(error, exceptions.RetryError) else error)  # type: ignore[no-untyped-call]
        self.job_id = job_id


class Service:
    """Runs jobs and looks tables up through Google's client, and raises its errors as Mistakes."""

    def __init__(self, connection: str, settings: Mapping[str, str]) -> None:
        self.connection = connection
        self._has_answered = False
        self._job_settings = _job_settings(settings)
        endpoint = settings.get("api_endpoint", "").rstrip("/")
        self._client = bigquery.Client(
            settings["project"],
            self._credentials(endpoint),
            location=settings.get("location") or None,
            client_options={"api_endpoint": endpoint} if endpoint else None,
        )

    @property
    def _retry(self) -> Any:
        seconds = RETRY_SECONDS if self._has_answered else FIRST_RETRY_SECONDS
        return bigquery.DEFAULT_RETRY.with_delay(initial=0.2, maximum=5).with_timeout(seconds)

    @property
    def _retrying(self) -> dict[str, Any]:
        """The arguments of a small request."""
        return {"retry": self._retry, "timeout": CONNECT_SECONDS}

    def _credentials(self, endpoint: str) -> Credentials:
        # An emulator needs no token, and none may go out in clear text.
        if endpoint.lower().startswith("http://"):
            return AnonymousCredentials()  # type: ignore[no-untyped-call]
        try:
            return google.auth.default(bigquery.Client.SCOPE)[0]
        except DefaultCredentialsError:
            message = f"cannot connect to {shown(self.connection)}: no usable Google credentials were found"
            hint = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file"
            raise Mistake("connection-failed", message, hint, argument="connection_ref") from None

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._mistake(error) from None
        self._has_answered = True

    def _mistake(self, error: BaseException) -> Mistake:
        cause = error.cause if isinstance(error, exceptions.RetryError) else error
        if isinstance(cause, exceptions.GoogleAPICallError):
            detail = _detail(cause)
            hint = _HINTS.get(detail.get("reason", ""), "")
            return errors.refused(self.connection, detail.get("message") or cause.message, hint)
        if self._has_answered:
            return errors.connection_lost(self.connection, _reason(cause))
        mistake = errors.cannot_connect(self.connection, _reason(cause))
        mistake.hint = "check the network, the credentials and any api_endpoint"
        return mistake

    def table(self, name: Name) -> bigquery.Table | None:
        found = None
        with self._reporting(), contextlib.suppress(exceptions.NotFound):
            found = self._client.get_table(_reference(name), **self._retrying)
        return found

    def update(self, table: bigquery.Table, fields: Sequence[str]) -> None:
        """It is refused if the table has changed since it was fetched."""
        with self._reporting():
            self._client.update_table(table, fields, **self._retrying)

    def datasets(self) -> list[str]:
        with self._reporting():
            return [item.dataset_id for item in self._client.list_datasets(**self._retrying)]

    def tables_in(self, dataset: str) -> list[tuple[str, str]]:
        """The name and the type of each table in one of the project's datasets."""
        reference = bigquery.DatasetReference(self._client.project, dataset)
        with self._reporting():
            return [(item.table_id, item.table_type) for item in self._client.list_tables(reference, **self._retrying)]

    def columns(self, name: Name, table: bigquery.Table) -> list[StoredColumn]:
        """Asked by a query, which is free, because the schema that is stored with a view goes stale.

        Where a policy tag may hide a column from this user, `SELECT *` would be refused, so the stored one is taken.
        """
        declared = {field.name: field for field in table.schema}
        if not _has_policy_tags(table.schema):
            with self._reporting():
                try:
                    result = self._select(f"SELECT * FROM {every_row(name, table)} LIMIT 0")
                    return [column_of(field, declared.get(field.name)) for field in result.schema]
                except exceptions.Forbidden as error:
                    # A view's schema does not show the tags of the tables under it.
                    if _detail(error).get("reason") != "accessDenied" or not declared:
                        raise
        return [column_of(field) for field in table.schema]

    def make_dataset(self, name: Name) -> None:
        """It looks first, because a user who may not make datasets is refused even one that exists."""
        dataset = bigquery.DatasetReference(*name[:2])
        with self._reporting():
            try:
                self._client.get_dataset(dataset, **self._retrying)
            except exceptions.NotFound:
                self._client.create_dataset(dataset, exists_ok=True, **self._retrying)

    def _start(self, text: str, job_id: str) -> bigquery.QueryJob:
        """A repeated request has the same job id, and so starts nothing. `job_retry` would run the text again."""
        try:
            return self._client.query(
                text, self._job_settings, job_id, retry=self._retry, timeout=_TRANSFER_SECONDS, job_retry=None
            )
        except exceptions.Conflict:
            return bigquery.QueryJob(job_id, text, self._client)  # type: ignore[no-untyped-call]

    def _await(self, job: Job) -> None:
        self._has_answered = True
        pause = 0.1
        while not job.done(**self._retrying):
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)

    def _cancel(self, job_id: str, location: str | None) -> Any:
        """Ask once for a job to be cancelled. Gives the job, or None if the request failed."""
        with contextlib.suppress(*_FAILURES):
            once = self._retry.with_timeout(0)
            return self._client.cancel_job(job_id, location=location, retry=once, timeout=CONNECT_SECONDS)
        return None

    def _finished(self, text: str) -> bigquery.QueryJob:
        """Run a job to its end, which may be an error. It is cancelled if it cannot be followed that far."""
        job_id, job = f"tidegate_{uuid.uuid4().hex}", None
        try:
            self._await(job := self._start(text, job_id))
            return job
        except KeyboardInterrupt:
            self._cancel(job_id, job.location if job else None)
            raise
        except _FAILURES as error:
            is_refused = isinstance(error, exceptions.ClientError) and job is None
            if is_refused or not self._has_answered:
                raise
            if ended := self._ended_after_cancelling(job_id, job.location if job else None):
                return ended
            raise _JobLost(job_id, error) from None

    def _ended_after_cancelling(self, job_id: str, location: str | None) -> bigquery.QueryJob | None:
        """The job, if it can be seen to end. A cancel may come too late, so it may have succeeded."""
        with contextlib.suppress(*_FAILURES):
            job: bigquery.QueryJob | None = self._cancel(job_id, location)
            if job:
                self._await(job)
                return job
        return None

    def statement_type(self, text: str) -> str:
        settings = bigquery.QueryJobConfig(dry_run=True)
        with self._reporting():
            job = self._client.query(text, settings, retry=self._retry, timeout=_TRANSFER_SECONDS, job_retry=None)
            return str(job.statement_type)

    def run(self, text: str) -> None:
        """Run statements that change something, once. Unless the Mistake says otherwise, a failed job has ended."""
        with self._reporting():
            try:
                job = self._finished(text)
            except _JobLost as lost:
                message = f"{self._mistake(lost.cause).message}; the job {lost.job_id} may still finish"
                hint = f"see how it ended with `bq show -j {lost.job_id}` before you load these rows again"
                raise Mistake("connection-lost", message, hint, argument="connection_ref") from None
            # The job itself tells this, where asking for its result could fail after it has committed.
            if error := job.exception():  # type: ignore[no-untyped-call]
                raise error

    def select(self, query: str) -> RowIterator:
        with self._reporting():
            return self._select(query)

    def _select(self, query: str) -> RowIterator:
        """A query changes nothing, so it is run again if it fails for a passing reason."""
        for attempt in range(_SELECT_ATTEMPTS):
            time.sleep(attempt)
            job = self._finished(query)
            if (job.error_result or {}).get("reason") not in _PASSING:
                break
        return job.result(retry=self._retry, timeout=_TRANSFER_SECONDS, job_retry=None)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._reporting():
            return [row.values() for row in self._select(query)]

    def pages(self, result: RowIterator) -> Iterator[Any]:
        """Arrow record batches, each fetched when it is asked for."""
        with self._reporting():
            yield from result.to_arrow_iterable()

    def load(self, name: Name, path: str, schema: Sequence[bigquery.SchemaField]) -> None:
        settings = bigquery.LoadJobConfig(source_format="PARQUET", schema=schema, create_disposition="CREATE_NEVER")
        settings.decimal_target_types = ["NUMERIC", "BIGNUMERIC"]
        settings.parquet_options = bigquery.ParquetOptions.from_api_repr({"enableListInference": True})
        with self._reporting(), open(path, "rb") as file:
            job = self._client.load_table_from_file(
                file, _reference(name), num_retries=2, job_config=settings, timeout=_TRANSFER_SECONDS
            )
            try:
                self._await(job)
            except KeyboardInterrupt:
                self._cancel(job.job_id, job.location)
                raise
            job.result(**self._retrying)

    def discard(self, name: Name) -> None:
        """One try, for a table that expires by itself."""
        with contextlib.suppress(Mistake), self._reporting():
            self._client.delete_table(_reference(name), retry=self._retry.with_timeout(0), timeout=CONNECT_SECONDS)

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]


def _job_settings(settings: Mapping[str, str]) -> bigquery.QueryJobConfig:
    if not (limit := settings.get("maximum_bytes_billed")):
        return bigquery.QueryJobConfig()
    if not (limit.isdecimal() and int(limit)):
        message = f"maximum_bytes_billed must be a number of bytes above 0, not {shown(limit)}"
        raise Mistake("bad-connection", message, "for 10 GB, write 10000000000", argument="connection_ref")
    return bigquery.QueryJobConfig(maximum_bytes_billed=int(limit))


def _has_policy_tags(fields: Sequence[bigquery.SchemaField]) -> bool:
    return any((field.policy_tags and field.policy_tags.names) or _has_policy_tags(field.fields) for field in fields)


def _detail(error: exceptions.GoogleAPICallError) -> dict[str, str]:
    """The first of an answer's errors, with its `reason` and its `message`."""
    return next((item for item in error.errors if isinstance(item, dict)), {})


def every_row(name: Name, table: bigquery.Table) -> str:
    """A FROM and a WHERE clause that BigQuery takes even if the table demands a filter on its partitions."""
    condition = "TRUE"
    if table.require_partition_filter and (partitioning := table.time_partitioning or table.range_partitioning):
        column = GOOGLE_SQL.quoted(partitioning.field or "_PARTITIONTIME")
        condition = f"({column} IS NULL OR {column} IS NOT NULL)"
    # With no alias, a column that has its table's name would stand for the whole row.
    return f"{GOOGLE_SQL.qualified(name)} AS _tidegate WHERE {condition}"


def _reference(name: Name) -> bigquery.TableReference:
    return bigquery.DatasetReference(*name[:2]).table(name[2])


def _reason(error: BaseException) -> str:
    """The innermost error says what happened. Those around it add only the request's address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__
