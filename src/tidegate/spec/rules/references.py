"""Every id that is referred to exists."""

from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.spec.outline import Spec, by_id


def known_inputs(spec: Spec) -> Iterator[Diagnostic]:
    if spec.lacks_sources:
        return
    for item in [*spec.transforms, *spec.targets, *spec.checks]:
        for name, place in [*item.placed("inputs"), *item.placed("input"), *item.placed("to")]:
            if name not in spec.nodes:
                hint = spec.suggest(name, (other for other in spec.nodes if other != item.id), "ids")
                if not place.path and not hint.endswith("?"):
                    # It stands in a project's SQL.
                    hint = f"write a table of the database with its schema, as schema.{name}; {hint}"
                message = f"no source, transform or target has the id {shown(name)}"
                yield place.report(Mistake("unknown-input", message, hint, word=name))


def known_targets(spec: Spec) -> Iterator[Diagnostic]:
    if not (targets := by_id(spec.targets)):
        return
    for item in [*spec.transforms, *spec.checks]:
        for name, place in [*item.placed("outputs"), *item.placed("target")]:
            if name not in targets:
                message = f"{shown(name)} is not a target" if name in spec.nodes else f"unknown target {shown(name)}"
                yield place.report(
                    Mistake("unknown-target", message, spec.suggest(name, targets, "targets"), word=name)
                )


def known_connections(spec: Spec) -> Iterator[Diagnostic]:
    if spec.root.is_unknown("connections"):
        return
    inline, unreported = by_id(spec.inline_connections), dict(spec.failed_lookups)
    for item in [*spec.sources, *spec.targets]:
        name = item.text("connection_ref") or ""
        if failure := unreported.pop(name, None):
            message = f"the connection {shown(name)} is not in the file, and {failure.message}"
            yield item.report("connection_ref", Mistake(failure.rule, message, failure.hint))
        elif name and not (name in inline or name in spec.connections or name in spec.failed_lookups):
            hint = "add it under 'connections:', or register it in the catalog"
            if (near := spec.suggest(name, inline, "connections")).endswith("?"):
                hint = f"{near} Otherwise {hint}"
            yield item.report(
                "connection_ref", Mistake("unknown-connection", f"unknown connection {shown(name)}", hint)
            )
