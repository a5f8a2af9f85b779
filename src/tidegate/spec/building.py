"""Builds the plan's nodes from a linked spec. One that lacks something that it needs is left out."""

import os
from collections.abc import Collection
from typing import Any

from tidegate.commands.shared_arguments import READER
from tidegate.commands.values import value_of
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import node_from
from tidegate.formats.text_arguments import conflicting_arguments
from tidegate.plan.graph import Header, Webhook
from tidegate.plan.loads import (
    DEFAULT_MAX_DELAY_MINUTES,
    DEFAULT_MAX_DELETED_PERCENT,
    Code,
    Index,
    LoadMode,
    Loads,
    Node,
    Source,
    Target,
    TargetCheck,
    Transform,
)
from tidegate.plan.paths import is_remote
from tidegate.spec.column_types import engine_type
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec, has_known_inputs, read_by
from tidegate.spec.source_sql import object_of
from tidegate.spec.structure import as_json

# A source holds its `filename_column` apart, since the loads go by it too.
_READER = {name: p for p in READER if p.name != "filename_column" for name in (p.name, *p.arg.aliases)}


def build_header(item: Fields) -> Header:
    retries, delay = item.text("retries"), item.text("retry_delay_seconds")
    return Header(
        owner=item.written("owner") or "",
        environment=item.written("environment") or "",
        schedule=item.written("schedule") or "",
        timezone=item.written("timezone") or "UTC",
        version=item.written("version") or "",
        tags=item.texts("tags"),
        report_samples=item.text("report_samples") == "true",
        retries=int(retries) if retries else None,
        retry_delay_seconds=int(delay) if delay else None,
        notify=tuple(_webhook(entry) for entry in item.records("notify") if entry.text("url_secret")),
    )


def _webhook(item: Fields) -> Webhook:
    webhook = Webhook(item.text("url_secret") or "")
    return webhook._replace(on=tuple(word.lower() for word in item.texts("on")) or webhook.on)


def build_loads(spec: Spec, checker: Checker) -> Loads:
    built: dict[Fields, Node | None] = {
        **{item: _source(item, spec, checker) for item in spec.sources},
        **{item: _transform(item, spec) for item in spec.transforms},
        **{item: _target(item, spec) for item in spec.targets},
    }
    nodes = {name: node for name in spec.order if (node := built[spec.nodes[name]])}
    checks = tuple(filter(None, (_check(item, spec) for item in spec.checks)))
    return _with_captured_deletes(Loads(spec.connections, nodes, checks, spec.folder, spec.variables))


def _with_captured_deletes(loads: Loads) -> Loads:
    """Makes `remove` the default of the targets that change capture feeds."""
    removing = {
        target.id: target._replace(deletes="remove")
        for target in loads.targets
        if not target.deletes and any(source.load_mode == "cdc" for source in loads.incremental_sources(target))
    }
    return loads._replace(nodes={**loads.nodes, **removing})


def without_code(loads: Loads, files: Collection[str]) -> Loads:
    def is_listed(code: Code | None) -> bool:
        return bool(code and code.place.span and code.place.span.file in files)

    nodes = {
        name: node._replace(code=None) if isinstance(node, Transform) and is_listed(node.code) else node
        for name, node in loads.nodes.items()
    }
    return loads._replace(nodes=nodes, checks=tuple(check for check in loads.checks if not is_listed(check.code)))


def _count(item: Fields, key: str) -> int | None:
    return int(text) if (text := item.text(key)) else None


def _choice(item: Fields, key: str) -> Any:
    """One of the words that the schema lists for a key, or None."""
    return item.text(key)


def _source(item: Fields, spec: Spec, checker: Checker) -> Source | None:
    columns, reading = _columns(item.mapping("columns"), checker), _reading(item, checker)
    connection, name = item.written("connection_ref"), object_of(item)
    if not (connection and name) or reading is None:
        return None
    rejects = reading.pop("rejects", None)
    load_mode: LoadMode = _choice(item, "load_mode") or "full"
    kind = item.text("type")
    is_incremental = load_mode == "incremental"
    has_own_cursor = is_incremental and kind is not None and backend_of(kind).keeps_cursor
    return Source(
        id=item.id,
        connection=connection,
        object=name,
        watermark_column=item.written("watermark_column") if load_mode in ("incremental", "new_files") else None,
        lookback_minutes=_count(item, "lookback_minutes"),
        columns=columns,
        reading=reading,
        site=item.site,
        allow_empty=item.text("allow_empty") == "true",
        keeps_cursor=has_own_cursor or load_mode in ("new_files", "cdc"),
        load_mode=load_mode,
        timezone=item.text("timezone") or spec.header.text("timezone") or "UTC",
        min_age_seconds=_count(item, "min_age_seconds") or 0,
        filename_column=item.written("filename_column"),
        where=item.written("where"),
        query=item.written("query"),
        rejects=rejects if not rejects or is_remote(rejects) else os.path.join(spec.folder, rejects),
        on_missing_column=_choice(item, "on_missing_column"),
    )


def _columns(declared: Fields, checker: Checker) -> dict[str, str]:
    """All of them or none: with only some, the others would be reported as unknown."""
    columns = {}
    for name, place in declared.places.items():
        try:
            if (written := declared.text(name)) is not None:
                columns[name] = engine_type(written)
        except Mistake as mistake:
            checker.report(place, mistake)
    return columns if len(columns) == len(declared.places) else {}


def _reading(item: Fields, checker: Checker) -> dict[str, Any] | None:
    """None if the file cannot be read as it is meant to be."""
    reading, is_known = {}, True
    for key in filter(item.has, _READER):
        try:
            if (kind := item.text("type")) not in (None, FILES) and key != "null_values":
                hint = "name the table in 'object:'" if key == "table" else "remove it"
                raise Mistake("unused-key", f"'{key}' is for files, and this source is {kind}", hint)
            if item.is_unknown(key) or _has_unresolved(item.values[key]):
                is_known = False
            elif (value := value_of(_READER[key], node_from(as_json(item.values[key])), lambda n: n.text)) is not None:
                reading[_READER[key].name] = value
        except Mistake as mistake:
            checker.report(item.places[key], mistake)
            is_known = False
    for conflict in conflicting_arguments(reading):
        checker.report(item.places[conflict.argument], conflict)
        is_known = False
    return reading if is_known else None


def _has_unresolved(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_unresolved, value))
    return isinstance(value, Fields) and bool(value.unresolved)


def _transform(item: Fields, spec: Spec) -> Transform | None:
    if not (item.text("type") and has_known_inputs(item)):
        return None
    inputs = tuple(dict.fromkeys(item.texts("inputs")))
    per_batch = item.text("per_batch") == "true"
    return Transform(item.id, item.values["type"], spec.code.get(item), inputs, per_batch, item.site)


def _target(item: Fields, spec: Spec) -> Target | None:
    connection, name, producer = item.written("connection_ref"), item.written("object"), spec.producers.get(item.id)
    if not (connection and name and producer and item.text("write_mode")):
        return None
    percent, grants, columns = _count(item, "max_deleted_percent"), item.mapping("grants"), item.mapping("columns")
    column_places = {f"columns.{name}": place for name, place in columns.places.items()}
    return Target(
        id=item.id,
        connection=connection,
        object=name,
        write_mode=item.values["write_mode"],
        input=producer,
        primary_key=item.texts("primary_key"),
        site=item.site._replace(keys=item.places | column_places),
        deletes=_choice(item, "deletes"),
        delete_when=item.written("delete_when"),
        max_deleted_percent=DEFAULT_MAX_DELETED_PERCENT if percent is None else percent,
        refresh_by=item.texts("refresh_by"),
        indexes=tuple(map(_index, filter(None, item.values["indexes"]))) if "indexes" in item.values else None,
        grants={name: grants.texts(name) for name in grants.places},
        after_sql=item.texts("after_sql"),
        trigger_sets=item.texts("trigger_sets"),
        trigger_deletes=item.text("trigger_deletes") == "true",
        description=item.written("description") or "",
        tags=tuple(dict.fromkeys(item.texts("tags"))),
        column_descriptions={name: text for name in columns.places if (text := columns.written(name))},
        on_missing_column=_choice(item, "on_missing_column"),
    )


def _index(written: Fields | list[str | None] | str) -> Index:
    if isinstance(written, Fields):
        return Index(written.texts("columns"), written.text("unique") == "true")
    columns = map(str.strip, written.split(",")) if isinstance(written, str) else written
    return Index(tuple(filter(None, columns)))


def _check(item: Fields, spec: Spec) -> TargetCheck | None:
    target = item.written("target")
    if not (item.id and target and item.text("type")) or item in spec.unsound_checks:
        return None
    delay = _count(item, "max_delay_minutes")
    return TargetCheck(
        id=item.id,
        type=item.values["type"],
        target=target,
        severity="warning" if item.text("severity") == "warning" else "error",
        columns=item.texts("column"),
        values=item.texts("values"),
        min=item.written("min"),
        max=item.written("max"),
        pattern=item.written("pattern"),
        max_delay_minutes=DEFAULT_MAX_DELAY_MINUTES if delay is None else delay,
        inputs=tuple(dict.fromkeys(read_by(item))),
        to_column=item.written("to_column") or (item.texts("column")[0] if item.has("to") else None),
        code=spec.code.get(item),
        site=item.site,
        max_violations=_count(item, "max_violations"),
        max_percent=item.text("max_percent"),
        timezone=item.text("timezone"),
        quarantines=item.text("on_fail") == "quarantine",
        with_variables=frozenset(item.variable),
    )
