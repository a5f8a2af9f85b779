"""Where data is kept: a table or one of its columns, and connections."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from tidegate.catalog.pages import changes, paging
from tidegate.catalog.pages.graphs import MOST_NODES
from tidegate.catalog.pages.neighbours import neighbours
from tidegate.catalog.pages.rendering import render
from tidegate.catalog.pages.shared_queries import MissingError, reading
from tidegate.catalog.store import terms
from tidegate.catalog.store.lineage import MOST_LINKS, USUAL_LINKS
from tidegate.catalog.store.tables import connections
from tidegate.document.wording import shown
from tidegate.plan.binding import OTHERS

router = APIRouter()


@router.get("/table")
def table_page(request: Request, name: str = "", column: str | None = None, further: str = "") -> Response:
    with reading(request) as db:
        around = neighbours(db, name, column, MOST_LINKS if further else USUAL_LINKS)
    facts = around.facts
    checks = [use for item in facts["downstream"] if item["distance"] == 1 for use in item["nodes"]]
    uses = sorted(facts["nodes"], key=lambda use: use["kind"] != "target")
    uses += [use for use in checks if use["kind"] == "check"]
    columns = [item for item in facts["columns"] if item["name"] != OTHERS]
    own: dict[str, str] = next((item for item in columns if item["name"] == facts["column"]), {})
    return render(
        request,
        "table",
        around=around,
        facts=facts,
        further=further,
        column_type=own.get("type"),
        description=own.get("description") if facts["column"] else facts["description"],
        is_partly_drawn=len(around.upstream) + len(around.downstream) >= MOST_NODES,
        upstream=paging.of_list(request, around.upstream, "upstream", 25),
        downstream=paging.of_list(request, around.downstream, "downstream", 25),
        uses=paging.of_list(request, uses, "uses", 25),
        columns=paging.of_list(request, columns, "columns", 100),
    )


@router.get("/connections")
def listing(request: Request) -> Response:
    with reading(request) as db:
        page = paging.of_query(request, db, connections.select().order_by(connections.c.id))
    return render(request, "connections", page=page)


@router.get("/connection")
def connection_page(request: Request, id: str = "") -> Response:
    with reading(request) as db:
        found = db.execute(connections.select().filter_by(id=id)).first()
        page = paging.of_query(request, db, terms.on_connection(id))
    if not found and not page.items:
        raise MissingError(f"The catalog has no connection named {shown(id)}.")
    settings = changes.settings(found.config) if found else None
    return render(request, "connection", name=id, connection=found, settings=settings, page=page)
