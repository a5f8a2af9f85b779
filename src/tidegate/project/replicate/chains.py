"""Tells the tables that a project's own targets have yet to make in a database which it also replicates from."""

from collections.abc import Iterator, Mapping, Sequence

from tidegate.connectors.listing import TableOutline
from tidegate.connectors.registry import backend_of
from tidegate.document.diagnostic import Mistake
from tidegate.plan.write_mode import all_modes
from tidegate.project.draft import Draft
from tidegate.project.replicate.copies import copies_of, object_of
from tidegate.project.replicate.rules import ReplicateItem, home_of
from tidegate.project.schemas import KnownTables


def is_written(draft: Draft, items: Sequence[ReplicateItem], reader: ReplicateItem) -> bool:
    """Whether anything but the item itself writes to the database that it reads."""
    written = [draft.connection(target.text("connection_ref")) for target in draft.section("targets")]
    written += [item.destination for item in items if item is not reader]
    return home_of(draft, reader.origin) in {home_of(draft, own) for own in {c.id: c for c in written if c}.values()}


def with_coming_tables(
    draft: Draft, items: Sequence[ReplicateItem], known: Mapping[str, KnownTables]
) -> dict[str, KnownTables]:
    """Adds those tables to what is known of each connection, so that the run which makes one also copies it."""
    found = dict(known)
    chained = [item for item in items if is_written(draft, items, item)]
    # Each round follows a chain one link further.
    for _ in chained:
        before = sum(len(own.outlines) for own in found.values())
        for item in chained:
            found[item.origin.id] = _with_tables(item, found[item.origin.id], _coming(draft, items, item, found))
        if sum(len(own.outlines) for own in found.values()) == before:
            break
    return found


def _coming(
    draft: Draft, items: Sequence[ReplicateItem], reader: ReplicateItem, known: Mapping[str, KnownTables]
) -> Iterator[tuple[str, TableOutline]]:
    """The objects that are written in an item's database. None has a key before it exists, nor a model its columns."""
    home = home_of(draft, reader.origin)
    views = {name for name, mode in all_modes().items() if mode.is_view}
    for target in draft.section("targets"):
        connection = draft.connection(target.text("connection_ref"))
        is_table = draft.expanded(target.text("write_mode")).lower() not in views
        if is_table and connection and home_of(draft, connection) == home:
            yield draft.expanded(target.text("object")), TableOutline((), defies_capture=True)
    for item in items:
        if item is not reader and home_of(draft, item.destination) == home:
            listing, outlines = known[item.origin.id]
            for copy in copies_of(item, listing):
                if isinstance(outline := outlines.get(copy.table), TableOutline):
                    yield draft.expanded(object_of(draft, copy)), TableOutline(outline.columns, defies_capture=True)


def _with_tables(item: ReplicateItem, known: KnownTables, coming: Iterator[tuple[str, TableOutline]]) -> KnownTables:
    listing, dialect = known.listing, backend_of(item.origin.type).dialect()
    described = {tuple(map(str.lower, name)) for name in known.outlines}
    listed = {tuple(map(str.lower, name)): name for name in listing.tables}
    new = {}
    for written, outline in coming:
        try:
            name = (listing.default_schema, *dialect.name_parts(written))[-2:]
        except Mistake:
            # The compiler reports it.
            continue
        if (folded := tuple(map(str.lower, name))) not in described:
            new[listed.get(folded, name)] = outline
    chosen = item.choice.chosen(list(new), (), listing.default_schema)
    tables = tuple(dict.fromkeys([*listing.tables, *chosen]))
    return KnownTables(listing._replace(tables=tables), known.outlines | {name: new[name] for name in chosen})
