"""Writes a project's `schemas.yml`."""

import os

from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.discovery import Discovery
from tidegate.project.finding import is_project_file, pipeline_file

_NO_PROJECT = Diagnostic("error", "bad-value", "only a project has a schemas.yml", "name a folder with a tidegate.yml")


def discover(file: File | None = None, variables: Variables = None, catalog: str | None = None) -> Discovery:
    """Ask a project's sources for their tables, columns and keys, and write them to its `schemas.yml`."""
    from tidegate.connectors.storage.outputs import write_text
    from tidegate.project import discovery, schemas

    try:
        if not is_project_file(project := pipeline_file(file)):
            return Discovery((_NO_PROJECT,))
    except Mistake as mistake:
        return Discovery((Place().report(mistake),))
    path = os.path.join(os.path.dirname(project), schemas.FILE_NAME)
    # The old file may be damaged, as by a merge.
    afresh = {path: schemas.as_text({})}
    plan, diagnostics = compile_file(project, variables, os.environ, "error", catalog_at(catalog), True, afresh)
    if has_errors(diagnostics) or not plan.loads:
        return Discovery(presentable(plan, diagnostics))
    found, problems = discovery.discover(plan.loads)
    if has_errors(problems) and not found:
        return Discovery(presentable(plan, [*diagnostics, *problems]))
    changes = schemas.changes_to(path, found)
    try:
        write_text(path, schemas.as_text(found))
    except Mistake as mistake:
        return Discovery((Place().report(mistake),))
    count = sum(len(known.outlines) for known in found.values())
    return Discovery(presentable(plan, [*diagnostics, *problems]), path, count, changes)
