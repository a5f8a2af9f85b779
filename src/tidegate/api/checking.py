"""Compiles and validates pipelines, and runs nothing."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.compiling import (
    File,
    Unsaved,
    Variables,
    catalog_at,
    compile_file,
    presentable,
    valid,
)
from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.graph import Plan
from tidegate.plan.results import Engine, Validation
from tidegate.sharing import shared_out

if TYPE_CHECKING:
    from tidegate.catalog.client.remote import Catalog


def load(file: File | None = None, variables: Variables = None, catalog: str | None = None) -> Plan:
    """Compile a pipeline file without opening its data. Raises PipelineError if it is invalid."""
    return valid(*compile_file(file, variables, os.environ, "warning", catalog_at(catalog)))


def validate(
    file: File | None = None,
    variables: Variables = None,
    connect: bool = False,
    catalog: str | None = None,
    engine: Engine = "duckdb",
    unsaved: Unsaved = None,
) -> Validation:
    """Find every mistake that can be found without running, down to the columns of the data.

    A spec's databases are left alone, unless `connect` asks them for their columns. `unsaved` gives texts by their
    paths, to check in place of those files. Where it is given, work on what has not changed is kept for the next call.
    """
    return Validation(tuple(_validated([file], variables, connect, catalog_at(catalog), engine, unsaved)))


def validate_all(
    files: Iterable[File],
    variables: Variables = None,
    connect: bool = False,
    may_fork: bool = False,
    catalog: str | None = None,
    engine: Engine = "duckdb",
) -> Validation:
    """With `may_fork`, many files are shared out among processes. That is safe only where no threads are running."""
    remote = catalog_at(catalog)
    work = functools.partial(_validated, variables=variables, connect=connect, remote=remote, engine=engine)
    return Validation(
        tuple(shared_out(work, [os.fspath(file) for file in files], may_fork and not (connect or remote)))
    )


def _validated(
    files: Sequence[File | None],
    variables: Variables,
    connect: bool,
    remote: "Catalog | None",
    engine: Engine,
    unsaved: Unsaved = None,
) -> list[Diagnostic]:
    from tidegate.running import check

    compiled = [
        compile_file(file, variables, os.environ, "warning", remote, connect, unsaved, only_checks=True)
        for file in files
    ]
    bound = check([plan for plan, _ in compiled], connect, engine, remembers=unsaved is not None)
    found = (presentable(plan, [*first, *second]) for (plan, first), second in zip(compiled, bound, strict=True))
    diagnostics = [diagnostic for items in found for diagnostic in items]
    if connect and all(plan.steps for plan, _ in compiled):
        diagnostics.append(Diagnostic("error", "bad-value", "--connect is for a spec's sources", "leave it out"))
    return diagnostics


def schema(project: bool = False) -> dict[str, Any]:
    """The JSON Schema of step files and specs, or else that of a project's `tidegate.yml`."""
    from tidegate.project.schema import project_schema
    from tidegate.spec.schema import spec_or
    from tidegate.steps.schema import step_file_schema

    return project_schema() if project else spec_or(step_file_schema())
