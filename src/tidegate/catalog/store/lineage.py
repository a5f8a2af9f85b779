"""Follows lineage across pipelines, with one indexed lookup for each step away."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from tidegate.catalog.store.datasets import usual_object
from tidegate.catalog.store.tables import links, nodes, pipelines, versions
from tidegate.connectors.registry import all_backends
from tidegate.document.diagnostic import Mistake
from tidegate.plan.binding import OTHERS
from tidegate.plan.names import folded

# Each way. Without a bound, the lineage of a table that all pipelines read would be the whole catalog.
USUAL_LINKS, MOST_LINKS = 250, 5000
_MOST_CHOICES = 10

# A dataset, and a column of it or ''.
Point = tuple[str, str]


class Walk(NamedTuple):
    """What a search in one direction has reached, and how far away each part is."""

    distances: dict[Point, int]
    # From, to and the id of the pipeline.
    edges: list[tuple[Point, Point, int]]
    truncated: bool


def find_dataset(connection: sa.Connection, text: str) -> str:
    """Resolve connection/object, an object, pipeline:node or a node's id to a data set.

    Raises a Mistake unless it names just one.
    """
    pipeline, _, node = text.partition(":")
    pipeline_id = sa.select(pipelines.c.id).filter_by(name=pipeline).scalar_subquery()
    for condition in (
        nodes.c.dataset == text,
        # A step file's connection is a URL, so any slash may be the one before the object.
        _spelt(nodes.c.dataset, {text[: text.find("/") + 1], text[: text.rfind("/") + 1]}, text),
        _spelt(nodes.c.usual_object, [""], text),
        sa.and_(nodes.c.pipeline_id == pipeline_id, nodes.c.node_id == node),
        nodes.c.node_id == text,
    ):
        query = sa.select(nodes.c.dataset).where(condition).distinct().order_by(nodes.c.dataset)
        found: list[str] = list(connection.scalars(query.limit(_MOST_CHOICES)))
        if len(found) > 1:
            raise Mistake("ambiguous", "several data sets have this name", f"name one, such as {', '.join(found)}")
        if found:
            return found[0]
    raise Mistake("not-found", "no registered pipeline has this data set", "write it as connection/object")


def _spelt(column: sa.Column[str], prefixes: Iterable[str], text: str) -> sa.ColumnElement[bool]:
    kinds = [*(backend.name for backend in all_backends()), "s3"]
    pairs = [(kind, prefix + usual_object(kind, text[len(prefix) :])) for prefix in prefixes for kind in kinds]
    return sa.and_(column.in_({name for _, name in pairs}), sa.tuple_(nodes.c.type, column).in_(pairs))


def lineage(
    connection: sa.Connection, text: str, column: str | None = None, depth: int = MOST_LINKS, limit: int = USUAL_LINKS
) -> dict[str, Any]:
    dataset = find_dataset(connection, text)
    start = (dataset, folded(column or ""))
    up, down = (
        _walk(connection, start, "to", "from", depth, limit),
        _walk(connection, start, "from", "to", depth, limit),
    )
    users = _users(connection, dataset, [*up.edges, *down.edges], limit)
    names = {row.pipeline_id: row.name for rows in users.values() for row in rows}
    spellings = {}
    if column:
        spellings = {
            (name, folded(item["name"])): item["name"]
            for name, rows in users.items()
            for row in rows
            for item in row.columns
        }
    is_crowded = len(users[dataset]) > limit
    is_complete = all(row.columns for row in users[dataset]) and (dataset, OTHERS) not in spellings
    if column and start not in spellings and is_complete and not is_crowded:
        raise Mistake("not-found", "this data set has no such column", "leave out 'column' to see its columns")

    def spelling(point: Point) -> str | None:
        return spellings.get(point, point[1]) or None

    def described(point: Point, distance: int) -> dict[str, Any]:
        rows = users[point[0]]
        first = next((row for row in rows if row.kind == "target"), rows[0])
        facts = {"kind": first.kind, "type": first.type, "connection": first.connection, "object": first.object}
        used = [{"pipeline": row.name, "id": row.node_id, "kind": row.kind} for row in rows]
        return {"dataset": point[0], "column": spelling(point), "distance": distance, **facts, "nodes": used}

    edges = dict.fromkeys([*((b, a, by) for a, b, by in up.edges), *down.edges])
    columns = {folded(item["name"]): item for row in users[dataset] for item in row.columns}
    writer = _writer(connection, users[dataset][0])
    for name, description in writer.get("column_descriptions", {}).items():
        columns[folded(name)] = columns.get(folded(name), {"name": name, "type": None}) | {"description": description}
    return described(start, 0) | {
        "description": writer.get("description", ""),
        "columns": list(columns.values()),
        "upstream": [described(*item) for item in up.distances.items()],
        "downstream": [described(*item) for item in down.distances.items()],
        "edges": [
            {"from": a[0], "from_column": spelling(a), "to": b[0], "to_column": spelling(b), "pipeline": names[by]}
            for a, b, by in edges
        ],
        "truncated": up.truncated or down.truncated or is_crowded,
    }


def _writer(connection: sa.Connection, node: sa.Row[Any]) -> dict[str, Any]:
    """A target as its pipeline's latest lineage has it, with its descriptions. Nothing for another kind of node."""
    if node.kind != "target":
        return {}
    latest = sa.select(pipelines.c.version).filter_by(id=node.pipeline_id).scalar_subquery()
    content = connection.scalar(sa.select(versions.c.lineage).filter_by(pipeline_id=node.pipeline_id, version=latest))
    return next((item for item in content["nodes"] if item["id"] == node.node_id), {}) if content else {}


def _users(
    connection: sa.Connection, dataset: str, edges: list[tuple[Point, Point, int]], limit: int
) -> dict[str, list[sa.Row[Any]]]:
    """The nodes of each data set. Of those on the way, only in the pipelines that lead there: one may have many."""
    pairs = {(name, pipeline_id) for _, (name, _), pipeline_id in edges}
    name = sa.select(pipelines.c.name).filter_by(id=nodes.c.pipeline_id).scalar_subquery().label("name")
    select = sa.select(nodes, name)
    # Its writers come first, as targets sort last.
    own = select.where(nodes.c.dataset == dataset).order_by(nodes.c.kind.desc(), nodes.c.pipeline_id).limit(limit + 1)
    near = select.where(nodes.c.pipeline_id.in_({pipeline_id for _, pipeline_id in pairs}))
    found = [
        *connection.execute(own),
        *(row for row in connection.execute(near) if (row.dataset, row.pipeline_id) in pairs),
    ]
    users: dict[str, list[sa.Row[Any]]] = {}
    for _, row in sorted({(row.name, row.node_id): row for row in found}.items()):
        users.setdefault(row.dataset, []).append(row)
    return users


def _walk(connection: sa.Connection, start: Point, near: str, far: str, depth: int, limit: int) -> Walk:
    here, here_column = links.c[f"{near}_dataset"], links.c[f"{near}_column"]
    select = sa.select(here, here_column, links.c[f"{far}_dataset"], links.c[f"{far}_column"], links.c.pipeline_id)
    distances: dict[Point, int] = {}
    edges: list[tuple[Point, Point, int]] = []
    frontier = [start]
    for distance in range(1, depth + 1):
        columns = {column for _, column in frontier} | ({OTHERS} if start[1] else set())
        query = select.where(here.in_({name for name, _ in frontier}), here_column.in_(columns))
        onward: dict[Point, list[tuple[str, str, int]]] = {}
        for name, column, *rest in sorted(connection.execute(query)):
            onward.setdefault((name, column), []).append(tuple(rest))
        reached = []
        for point in frontier:
            for end, pipeline_id in _onward(point, onward):
                if len(edges) == limit:
                    return Walk(distances, edges, True)
                edges.append((point, end, pipeline_id))
                if end != start and end not in distances:
                    distances[end] = distance
                    reached.append(end)
        if not (frontier := reached):
            break
    return Walk(distances, edges, False)


def _onward(point: Point, onward: dict[Point, list[tuple[str, str, int]]]) -> list[tuple[Point, int]]:
    """Where a pipeline does not know a table's columns, one that it does not name goes on among the OTHERS."""
    named = onward.get(point, [])
    naming = {pipeline_id for *_, pipeline_id in named}
    return [((name, column), by) for name, column, by in named] + [
        ((name, point[1] if column == OTHERS else column), by)
        for name, column, by in onward.get((point[0], OTHERS), [])
        if by not in naming
    ]
