"""Reads the `query_file` of an `sql` step while the step is compiled, so that it counts wherever a query does."""

import os
from collections.abc import Callable

from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Scalar
from tidegate.document.substitution import Substitution
from tidegate.document.wording import nearest, shown
from tidegate.plan.graph import Step

# Gives a file as one value, or None where files are not at hand, as in the catalog.
ReadCode = Callable[[str], Document | None]


def with_query(step: Step, checker: Checker, substitution: Substitution | None, read: ReadCode) -> Step:
    """The step with its file's text as `query`, whose mistakes are then shown in that file."""
    if step.command != "sql" or "query_file" not in step.argument_places:
        return step
    if "query" in step.argument_places:
        message = "both 'query' and 'query_file' are given"
        checker.diagnostics.append(step.report(Mistake("bad-value", message, "keep one", argument="query_file")))
        return step
    unknown = step._replace(unresolved={**step.unresolved, "query": ""})
    path = os.path.expanduser(step.arguments.get("query_file", ""))
    if not (path and (file := read(path))):
        return unknown
    if not isinstance(file.root, Scalar):
        checker.diagnostics += [step.report(_missing(path))] if not os.path.exists(path) else file.diagnostics
        return unknown
    query = substitution.known_text(file.root, file.place, "sql") if substitution else file.root.text
    if query is None:
        return unknown
    places = {**step.argument_places, "query": file.place}
    return step._replace(arguments={**step.arguments, "query": query}, argument_places=places)


def _missing(path: str) -> Mistake:
    folder, name = os.path.split(path)
    near = nearest(name, os.listdir(folder or ".")[:200]) if os.access(f"{folder or '.'}/", os.R_OK) else None
    hint = (
        f"did you mean {shown(os.path.join(folder, near))}?" if near else "paths are relative to the working directory"
    )
    return Mistake("missing-code", f"there is no file {shown(path)}", hint, argument="query_file")
