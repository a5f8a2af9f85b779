"""Rewrites a spec so that its targets are in a sandbox. It opens no connection."""

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tidegate.connectors.listing import spelt
from tidegate.connectors.registry import FILES, backend_of
from tidegate.connectors.selection import has_users_sql, moved, names_tables, tables_read
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.registry import stem_of
from tidegate.loads.connections import settings_of
from tidegate.loads.ordering import implied_order
from tidegate.plan.loads import SECRET_SUFFIX, Connection, Loads, Source, Target
from tidegate.plan.paths import fixed_start, identity
from tidegate.plan.results import RunOptions
from tidegate.plan.sql import quoted

# No spec can give a connection this id.
_ID = "the sandbox"
_SCHEMA_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,62}")
# The schemas that the databases keep for themselves, or use where a name has none.
_RESERVED = re.compile(r"(?i)public|main|temp|memory|system|information_schema|performance_schema|mysql|sys|pg_.*")
ANOTHER_SCHEMA = "choose another name for the sandbox"


def state_name(pipeline: str, options: RunOptions) -> str:
    """What the targets' state calls the pipeline. In a schema, this tells a sandbox's tables from all others."""
    return f"{pipeline}, in a sandbox" if options.sandbox_schema else pipeline


def in_sandbox(loads: Loads, options: RunOptions, selected: Sequence[Target]) -> Loads:
    """Moves the targets into the sandbox, but for those that the options have read from production.

    Raises a Mistake if the selected ones cannot be loaded there.
    """
    if options.sandbox is not None and options.sandbox_schema is not None:
        raise Mistake("bad-value", "--sandbox and --sandbox-schema are two places for the same targets", "choose one")
    connections = dict(loads.connections)
    if options.sandbox_schema is not None:
        places = _in_schema(loads, options.sandbox_schema, selected)
    else:
        connections[_ID] = _file_connection(loads, options.sandbox or "")
        places = _in_file(loads)
    targets = {name: _harmless(target) for name, target in places.items() if name not in options.from_production}
    sources = _following_sources(loads, targets, {target.id for target in selected}, loads.needed_for(selected))
    # Such a check would lock its own target, and stage rows beside it.
    checks = tuple(check for check in loads.checks if not check.runs_after or check.target in targets)
    return loads._replace(connections=connections, nodes={**loads.nodes, **targets, **sources}, checks=checks)


def _harmless(target: Target) -> Target:
    """A target without what could reach beyond the sandbox. A view would keep production's tables from changing."""
    return target._replace(write_mode=target.mode.as_table or target.write_mode, grants={}, after_sql=())


def written_sources(loads: Loads) -> dict[str, Sequence[str]]:
    """The ids of the sources that name what targets write, each with the ids of those."""
    awaited = implied_order(loads, loads.targets).awaited_sources
    return {name: sorted(set(writers)) for name, writers in awaited.items() if isinstance(loads.nodes[name], Source)}


def _following_sources(
    loads: Loads, targets: Mapping[str, Target], selected: Collection[str], needed: Collection[str]
) -> dict[str, Source]:
    """Points each source that names a target's table or file at the sandbox's copy."""
    found = {}
    for name, writers in written_sources(loads).items():
        source, copy = loads.nodes[name], targets.get(writers[0])
        assert isinstance(source, Source)
        if copy and _can_follow(loads, source, copy):
            found[name] = source._replace(connection=copy.connection, object=moved(source.object, copy.object))
        elif name in needed and (loaded := [writer for writer in writers if writer in selected]):
            raise stale_source(name, loaded[0])
    return found


def _can_follow(loads: Loads, source: Source, copy: Target) -> bool:
    """Whether a source is just that one table or file. A user's SQL runs as it is written, and so cannot be moved."""
    if loads.connections[source.connection].type == FILES:
        is_same_file = posixpath.basename(source.object) == posixpath.basename(copy.object)
        return is_same_file and fixed_start(source.object) == source.object and copy.connection != _ID
    if copy.connection == _ID:
        return not has_users_sql(source.object)
    return not names_tables(source.object)


def stale_source(source: str, writer: str) -> Mistake:
    message = f"the source {shown(source)} would read production's rows of {shown(writer)}, and not the sandbox's"
    return Mistake("bad-sandbox", message, f"read {shown(writer)} by its id, or leave it out with --target")


def _file_connection(loads: Loads, file: str) -> Connection:
    if not file:
        raise Mistake("bad-value", "--sandbox names no file", "name one, such as try.duckdb")
    path = os.path.abspath(file)
    for connection in loads.connections.values():
        if (own := _path_of(connection, loads)) and identity(own) == identity(path):
            raise Mistake("bad-value", f"{file} is the connection {shown(connection.id)}", "choose another sandbox")
    return Connection(_ID, "duckdb", {"path": path.replace("$", "$$")})


def _path_of(connection: Connection, loads: Loads) -> str | None:
    """A connection that the sandbox leaves closed may lack its variables."""
    config = {key: text for key, text in connection.config.items() if key.removesuffix(SECRET_SUFFIX) == "path"}
    with contextlib.suppress(Mistake):
        return settings_of(connection._replace(config=config), loads).get("path") if config else None
    return None


def _in_file(loads: Loads) -> dict[str, Target]:
    """Each target as a table of the sandbox's file."""
    tables = {target.id: _table(loads, target) for target in loads.targets}
    uses = Counter(map(_identity, tables.values()))
    found = {}
    for target in loads.targets:
        parts = tables[target.id]
        is_shared = uses[_identity(parts)] > 1
        name = ".".join(map(_spelt, (target.connection, target.id) if is_shared else parts))
        found[target.id] = target._replace(connection=_ID, object=name, indexes=None)
    return found


def _table(loads: Loads, target: Target) -> tuple[str, ...]:
    backend = backend_of(loads.connections[target.connection].type)
    if backend.connector_class().writes_in_engine:
        return (stem_of(target.object),)
    return backend.dialect().name_parts(target.object)[-2:]


def _identity(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.lower, ("main", *parts)[-2:]))


def _spelt(part: str) -> str:
    return part if re.fullmatch(r"\w+", part) else quoted(part)


def _in_schema(loads: Loads, schema: str, selected: Sequence[Target]) -> dict[str, Target]:
    """Each target in that schema of its own database, or in that folder. Those with no such place are left out."""
    if not _SCHEMA_NAME.fullmatch(schema):
        hint = "use up to 63 letters, digits and underscores, as in dev_ada"
        raise Mistake("bad-value", f"{shown(schema)} cannot be the name of a sandbox", hint)
    if _RESERVED.fullmatch(schema):
        raise Mistake("bad-sandbox", f"{shown(schema)} is a schema of the database's own", ANOTHER_SCHEMA)
    _refuse_named_schema(loads, schema)
    found = {t.id: t._replace(object=posixpath.normpath(f"{schema}/{t.object}")) for t in _files(loads)}
    found |= _tables_in(loads, schema, [target for target in loads.targets if _has_schemas(loads, target)])
    for target in selected:
        if target.id not in found:
            message = f"{shown(target.id)} is in {_kind(loads, target)}, which has no schemas"
            raise Mistake("bad-sandbox", message, "use --sandbox FILE, or leave it out with --target")
    return found


def _tables_in(loads: Loads, schema: str, targets: Sequence[Target]) -> dict[str, Target]:
    """Tables of one name go by their targets' ids. Two connections of one type may well lead to one database."""
    names = {target.id: name_parts(loads, target, target.object) for target in targets}
    uses = Counter((_kind(loads, target), names[target.id][-1].casefold()) for target in targets)
    found, taken = {}, dict[tuple[str, str], str]()
    for target in targets:
        kind, parts = _kind(loads, target), names[target.id]
        table = parts[-1] if uses[kind, parts[-1].casefold()] == 1 else target.id
        if (first := taken.setdefault((kind, table.casefold()), target.id)) != target.id:
            message = f"{shown(first)} and {shown(target.id)} would both be the table {schema}.{table}"
            raise Mistake("bad-sandbox", message, "give one of them another id, or use --sandbox FILE")
        found[target.id] = target._replace(object=spelt((*parts[:-2], schema, table)))
    return found


def _refuse_named_schema(loads: Loads, schema: str) -> None:
    for node in loads.nodes.values():
        if not isinstance(node, Source | Target):
            continue
        homes = []
        if _kind(loads, node) == FILES:
            homes = posixpath.normpath(node.object).split("/")[:1]
        elif _has_schemas(loads, node):
            homes = [part for name in tables_read(node.object) for part in name_parts(loads, node, name)[-2:-1]]
        if schema.casefold() in map(str.casefold, homes):
            raise Mistake("bad-sandbox", f"production uses {shown(schema)}, for {shown(node.id)}", ANOTHER_SCHEMA)


def _files(loads: Loads) -> list[Target]:
    return [target for target in loads.targets if _kind(loads, target) == FILES]


def _kind(loads: Loads, node: Source | Target) -> str:
    return loads.connections[node.connection].type


def _has_schemas(loads: Loads, node: Source | Target) -> bool:
    backend = backend_of(_kind(loads, node))
    if backend.name == FILES or not backend.is_database():
        return False
    return any("." in form for form in backend.dialect().name_forms)


def name_parts(loads: Loads, node: Source | Target, name: str) -> tuple[str, ...]:
    """Splits the name of a table in a node's database."""
    return backend_of(_kind(loads, node)).dialect().name_parts(name)
