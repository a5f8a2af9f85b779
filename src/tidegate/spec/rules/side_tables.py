"""Rows are set aside only by checks of single rows, and only where they can be committed with their target."""

import contextlib
from collections.abc import Iterator

from tidegate.connectors.addresses import AddressBook, Writers
from tidegate.connectors.backend import Backend
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.plan.loads import Loads, Site, Source, Target, TargetCheck
from tidegate.plan.paths import is_remote
from tidegate.plan.set_aside import QUARANTINE, REJECTS
from tidegate.plan.write_mode import WriteMode
from tidegate.spec.outline import Spec
from tidegate.spec.rules.shared_objects import addresses_of
from tidegate.sql import tree

_OF_ONE_ROW = ("not_null", "accepted_values", "range", "pattern", "relationship", "sql")
_BEYOND_A_FILTER = ("modifiers", "group_expressions", "having", "qualify", "sample")
_STAR_CHANGES = ("columns", "exclude_list", "qualified_exclude_list", "replace_list", "rename_list")


def side_tables(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    for node in loads.nodes.values():
        if isinstance(node, Source) and (mistake := _rejects_mistake(node)):
            yield node.site.report(mistake)
    checks = [check for check in loads.checks if check.quarantines]
    if not (checks or any(isinstance(node, Source) and node.skips_rows for node in loads.nodes.values())):
        return
    roots = {item.id: spec.queries.get(item) for item in spec.checks}
    for check in checks:
        if found := _why_not_of_one_row(check, roots[check.id]):
            message = f"{shown(check.id)} cannot quarantine rows, because {found[0]}"
            yield check.site.report(Mistake("bad-quarantine", message, found[1], argument="on_fail"))
    for target in (target for target in loads.targets if target.connection in loads.connections):
        askers = [(check.site, "on_fail", QUARANTINE) for check in loads.quarantining(target)]
        skipping = loads.skipping_sources(target)
        askers += [(each.site, "on_error", REJECTS) for each in skipping if target.mode.is_view or not each.rejects]
        for site, key, suffix in askers:
            yield from _place_mistakes(spec, loads, target, suffix, site, key)


def _rejects_mistake(source: Source) -> Mistake | None:
    if not source.rejects:
        return None
    if not source.skips_rows:
        hint = "add 'on_error: skip', or remove it"
        return Mistake("unused-key", "'rejects' has no effect without 'on_error: skip'", hint, argument="rejects")
    if is_remote(source.rejects) or not source.rejects.endswith(".rejects"):
        # No source takes such a file for data, and no target writes one.
        message = "a source's 'rejects' must be a local file whose name ends in .rejects"
        return Mistake("bad-value", message, f"write it as {source.id}.rejects", argument="rejects")
    return None


def _why_not_of_one_row(check: TargetCheck, root: tree.Tree | None) -> tuple[str, str] | None:
    """Why a check does not judge each row by itself, and what to do."""
    removal = "remove 'on_fail'"
    if check.type == "unique":
        return (
            "no one row of those that share a key is at fault",
            f"pick one row for each key in a transform, or {removal}",
        )
    if check.type not in _OF_ONE_ROW:
        return f"a {check.type} check is about the whole table", removal
    if check.runs_after:
        return f"{shown(check.runs_after)} is loaded after its target", f"refer to a source, or {removal}"
    if check.type == "relationship" and check.target in check.inputs:
        return (
            "its target refers to itself, so that one bad row may make others bad",
            f"refer to a source, or {removal}",
        )
    if check.code and check.code.refusal:
        return "only its own database can run its SQL", f"write it in DuckDB's SQL, or {removal}"
    if root and not (_is_filter(root) and set(check.inputs) <= {check.target}):
        return (
            "its SQL is more than a test of each row",
            f"write it as SELECT * FROM {check.target} WHERE ..., or {removal}",
        )
    return None


def _is_filter(root: tree.Tree) -> bool:
    if root["type"] != "SELECT_NODE" or any(map(root.get, _BEYOND_A_FILTER)) or tree.of_class(root, "SUBQUERY"):
        return False
    first, *others = root["select_list"]
    is_star = first["class"] == "STAR" and not (others or any(map(first.get, _STAR_CHANGES)))
    return is_star and root["from_table"]["type"] == "BASE_TABLE" and not tree.defined_tables(root)


def _place_mistakes(
    spec: Spec, loads: Loads, target: Target, suffix: str, site: Site, key: str
) -> Iterator[Diagnostic]:
    kind, side = loads.connections[target.connection].type, loads.side_object(target, suffix)
    reason = ""
    # Another rule reports a type that is not known.
    with contextlib.suppress(Mistake):
        if not (backend := backend_of(kind)).has_side_tables:
            reason = f"{backend.title or kind} cannot commit them together with its rows"
        elif not target.site.unresolved:
            reason = _why_no_name(backend, target.object, side)
    if kind == FILES and target.object.lower().endswith(".xlsx"):
        reason = "no rows can be added to a workbook"
    if target.mode.is_view:
        reason = "it is a view"
    if reason:
        message = f"{shown(target.id)} cannot keep the rows that are set aside, because {reason}"
        hint = f"load a table or a Parquet file that can, and make that the input of {shown(target.id)}"
        if suffix == REJECTS and not target.mode.is_view:
            hint = "give the source a file for them, as in 'rejects: orders.rejects'"
        yield site.report(Mistake("bad-quarantine", message, hint, argument=key))
        return
    books: dict[str, AddressBook] = {}
    own = addresses_of(spec, spec.nodes[target.id], books, side)
    writers = Writers({target.id: own[0]} if own else {})
    for name, item in spec.nodes.items():
        found = [address for address in addresses_of(spec, item, books) if writers.of(address)]
        # A source may name the quarantine itself, to report on it.
        is_own_input = any(node.id == name for node in loads.feeding(target))
        if found and (name in spec.target_ids or is_own_input or found != own):
            verb = "write" if name in spec.target_ids else "read"
            message = f"{shown(name)} would {verb} {side}, where {shown(target.id)} keeps the rows that are set aside"
            yield site.report(Mistake("same-object", message, f"give {shown(name)} another object", argument=key))


def _why_no_name(backend: Backend, own: str, side: str) -> str:
    """Why a name that is fine for a target is not once it has a suffix."""
    # Another rule reports the target's own.
    backend.reader_class().check_object(own, WriteMode())
    try:
        backend.reader_class().check_object(side, WriteMode())
    except Mistake as mistake:
        return mistake.message
    return ""
