"""Adds the sources and targets that `replicate` stands for to a project, and what is known of them to its plan."""

import os
from collections import defaultdict
from collections.abc import Sequence

from tidegate.connectors import errors
from tidegate.connectors.listing import TableListing, TableOutline, spelt
from tidegate.connectors.registry import backend_of
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Mapping, Scalar
from tidegate.document.wording import listed, shown
from tidegate.plan.graph import Plan
from tidegate.plan.replication import Replica, Replication, id_for
from tidegate.project.discovery import opened, tables_in
from tidegate.project.draft import Draft
from tidegate.project.records import Record
from tidegate.project.replicate.chains import is_written, with_coming_tables
from tidegate.project.replicate.copies import TableCopy, copies_of, idle_patterns, name_copies, object_of, unused_id
from tidegate.project.replicate.left_copies import gone_tables
from tidegate.project.replicate.modes import TableSettings
from tidegate.project.replicate.presuming import named_tables, wildcard_copy
from tidegate.project.replicate.rules import NAMING_KEYS, ReplicateItem, keys_of, read_item, words_of
from tidegate.project.schemas import DISCOVER, FILE_NAME, KnownTables, Schemas, changes, read_schemas, with_columns


class Replicator:
    """Expands a project's `replicate` by its databases where it may connect, and otherwise by `schemas.yml`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.schemas = self._schemas()
        # False if a mistake has left some tables unknown.
        self.is_complete = True
        self._known: dict[str, KnownTables] = {}
        self._replications: list[Replication] = []
        # The items whose tables are not known, and the copies that are presumed of them.
        self._undiscovered: list[ReplicateItem] = []
        self._presumed: list[TableCopy] = []
        # The ids of the nodes, in lower case.
        self._taken: set[str] = set()

    def _schemas(self) -> Schemas:
        path = os.path.join(self.draft.folder, FILE_NAME)
        if not self.draft.files.exists(path):
            return {}
        file = self.draft.files.yaml(path)
        self.draft.checker.diagnostics += file.diagnostics
        return read_schemas(Entry(file.root, file.place), self.draft.checker) if file.root else {}

    def add_copies(self) -> None:
        draft = self.draft
        read = [read_item(draft, record) for record in draft.section("replicate")]
        items = [item for item in read if item]
        origins = {item.origin.id: [other for other in items if other.origin.id == item.origin.id] for item in items}
        answered = [self._look_up(own, items) for own in origins.values()]
        self.is_complete = all(read) and all(answered)
        if not self.is_complete:
            return
        self._known = with_coming_tables(draft, items, self._known)
        if draft.connects:
            self._add_gone_tables(items)
        copies = []
        for item in items:
            listing = self._known[item.origin.id].listing
            found = [] if item in self._undiscovered else list(idle_patterns(item, listing, draft.connects))
            draft.checker.diagnostics += found
            self.is_complete &= not has_errors(found)
            copies += copies_of(item, listing)
        copies = name_copies(draft, copies)
        taken = {
            draft.id_of(node).lower() for name in ("sources", "transforms", "targets") for node in draft.section(name)
        }
        taken |= {copy.id.lower() for copy in copies}
        for item in items:
            self._add_item(item, [copy for copy in copies if copy.item is item], taken)
        self._taken = taken

    def presume(self, names: Sequence[str]) -> Record | None:
        """Adds the copy that an id or a `schema.table` may stand for, if tables are not known. Gives its target."""
        *schemas, name = names
        for item in self._undiscovered:
            schema = self.draft.expanded(item.record.text("schema"))
            if schemas and ".".join(schemas).lower() != schema.lower():
                continue
            if any(copy.item is item and copy.table[-1].lower() == name.lower() for copy in self._presumed):
                continue
            if copy := wildcard_copy(item, self._known[item.origin.id].listing, name):
                stem = id_for(*names) if id_for(name).lower() in self._taken else id_for(name)
                copy.id, copy.object = unused_id(stem, self._taken), object_of(self.draft, copy)
                self._presumed.append(copy)
                self._add_nodes(copy, self._settings(copy), unused_id(id_for(item.origin.id, *copy.table), self._taken))
                return self.draft.section("targets")[-1]
        return None

    def report_presumed(self) -> None:
        """Warns of what has not been checked, once the project's names have all been looked up."""
        for origin, item in {item.origin.id: item for item in reversed(self._undiscovered)}.items():
            message = f"the tables of {shown(origin)} are not known, so their names, columns and keys are not checked"
            if presumed := [copy.table[-1] for copy in self._presumed if copy.item.origin.id == origin]:
                message += f"; these are taken to be among them: {listed(presumed)}"
            mistake = Mistake("not-discovered", message, f"{DISCOVER} for the rest, and commit its {FILE_NAME}")
            self.draft.checker.report(item.record.place_of("from"), mistake, "warning")
        if self._undiscovered and not self.draft.section("targets"):
            self.is_complete = False

    def _add_gone_tables(self, items: Sequence[ReplicateItem]) -> None:
        """Lists the tables whose copies are left, so that those fail, and what reads them waits."""
        draft, written = self.draft, defaultdict[str, list[str]](list)
        for target in draft.section("targets"):
            written[draft.expanded(target.text("connection_ref"))].append(draft.expanded(target.text("object")))
        for item in items:
            copies = copies_of(item, self._known[item.origin.id].listing)
            written[item.destination.id] += (draft.expanded(object_of(draft, copy)) for copy in copies)
        for item in items:
            listing, outlines = self._known[item.origin.id]
            gone = sorted(gone_tables(draft, item, listing, written[item.destination.id]))
            self._known[item.origin.id] = KnownTables(listing._replace(tables=(*listing.tables, *gone)), outlines)

    def _look_up(self, items: Sequence[ReplicateItem], all_items: Sequence[ReplicateItem]) -> bool:
        """Learns the tables of the one connection that these items read."""
        draft, first = self.draft, items[0]
        connection, stored = first.origin, self.schemas.get(first.origin.id)
        try:
            if draft.connects:
                with opened(connection, draft.folder, draft.variables) as connector:
                    is_unmade = not os.path.exists(connector.settings.get("path", os.curdir))
                    if is_unmade and is_written(draft, all_items, first):
                        live = KnownTables(TableListing("main", (), ()), {})
                    else:
                        live = tables_in(connector, [item.choice for item in items])
                self._known[connection.id] = _with_missing_tables(items, live, stored)
                if stored:
                    self._report_changes(items, stored, live)
            elif stored:
                self._known[connection.id] = stored
            elif draft.only_checks:
                self._known[connection.id] = KnownTables(named_tables(items), {})
                self._undiscovered += items
            else:
                message = f"the tables of {shown(connection.id)} are not known without a connection"
                raise Mistake("not-discovered", message, f"{DISCOVER}, and commit its {FILE_NAME}")
        except Mistake as mistake:
            draft.checker.report(first.record.place_of("from"), mistake)
        return connection.id in self._known

    def _report_changes(self, items: Sequence[ReplicateItem], stored: KnownTables, live: KnownTables) -> None:
        before = {name: outline for name, outline in stored.outlines.items() if name in live.outlines}
        if found := list(changes(before, live.outlines)):
            message = f"{shown(items[0].origin.id)} differs from {FILE_NAME}: {listed(found)}"
            mistake = Mistake("schemas-changed", message, f"the run goes by the database; {DISCOVER}", summary=message)
            self.draft.checker.report(items[0].record.place_of("from"), mistake, "note")

    def _add_item(self, item: ReplicateItem, copies: Sequence[TableCopy], taken: set[str]) -> None:
        replicas, used = {}, set[str]()
        for copy in copies:
            settings = self._settings(copy)
            used |= settings.entries.keys()
            self._add_nodes(copy, settings, unused_id(id_for(item.origin.id, *copy.table), taken))
            relies_on_key = settings.has_table_key and settings.matches_by_key
            replica = Replica(copy.table, copy.pattern.is_wildcard, relies_on_key, copy.refusal)
            replicas[self.draft.expanded(copy.id)] = replica
        if copies and item not in self._undiscovered and not any(copy.refusal for copy in copies):
            for key in (key for key in item.defaults if key not in used):
                mistake = Mistake(
                    "unused-key", f"'{key}' has no effect on any of these tables", "check it, or remove it"
                )
                self.draft.checker.report(item.record.key_place(key), mistake, "warning")
        schema = self.draft.expanded(item.record.text("schema"))
        place = item.record.place_of("tables")
        self._replications.append(
            Replication(item.origin.id, item.destination.id, schema, item.choice, replicas, place)
        )

    def _settings(self, copy: TableCopy) -> TableSettings:
        settings = TableSettings(copy.shared, copy.own, lambda entry: words_of(self.draft, entry), copy.place)
        outline, name = self._known[copy.item.origin.id].outlines.get(copy.table), spelt(copy.table)
        try:
            if isinstance(outline, TableOutline):
                settings.fit(name, outline)
            elif outline:
                raise outline
            elif self.draft.connects:
                raise self._missing(copy)
            elif copy.item in self._undiscovered:
                settings.in_full()
            else:
                raise Mistake("not-discovered", f"{FILE_NAME} lacks the columns of {shown(name)}", DISCOVER)
        except Mistake as mistake:
            copy.refusal = copy.refusal or mistake
            settings.in_full()
        return settings

    def _missing(self, copy: TableCopy) -> Mistake:
        if not copy.pattern.is_wildcard:
            return errors.missing_table(copy.item.origin.id, spelt(copy.table))
        origin, name = copy.item.origin.id, self.draft.expanded(copy.object)
        message = f"{shown(spelt(copy.table))} has gone from {shown(origin)}, so its copy is no longer kept up to date"
        hint = f"check the user's rights; if it has gone for good, drop or rename its copy {name}"
        if origin in self.schemas:
            hint += f", and {DISCOVER}"
        return Mistake("vanished-table", message, hint, summary=message)

    def _add_nodes(self, copy: TableCopy, settings: TableSettings, source_id: str) -> None:
        item, place = copy.item, copy.place
        source, target = Record(place), Record(place)
        source.put("id", source_id)
        source.entries["connection_ref"] = item.record.entries["from"]
        source.put("object", backend_of(item.origin.type).connector_class().object_for(copy.table).replace("$", "$$"))
        for key, value in (("id", copy.id), ("object", copy.object)):
            target.put(key, value, copy.own[key].place if key in copy.own else place)
        target.entries["connection_ref"] = item.record.entries["to"]
        target.put("input", source_id)
        of_targets = {*keys_of("targets"), "checks"}
        for key, entry in settings.entries.items():
            if key not in NAMING_KEYS:
                (target if key in of_targets and not _declares_types(key, entry) else source).entries[key] = entry
        self.draft.section("sources").append(source)
        self.draft.section("targets").append(target)

    def finish(self, plan: Plan, diagnostics: list[Diagnostic]) -> tuple[Plan, list[Diagnostic]]:
        """Adds to the compiled project what a spec has no keys for."""
        if not (loads := plan.loads):
            return plan, diagnostics
        if not self.is_complete:
            # Whatever else is wrong may follow from the tables that are missing.
            return plan._replace(loads=loads._replace(nodes={}, checks=())), list(self.draft.checker.diagnostics)
        used = [shown(name) for name in self.draft.variables.named]
        kept = [d for d in diagnostics if d.rule != "unused-variable" or not d.message.endswith(tuple(used))]
        unread = tuple(shown(own.id) for item in self._undiscovered for own in (item.origin, item.destination))
        kept = [d for d in kept if d.rule != "unused-connection" or not d.message.endswith(unread)]
        loads = with_columns(loads, self.schemas)._replace(replications=tuple(self._replications))
        return plan._replace(loads=loads), kept


def _declares_types(key: str, entry: Entry) -> bool:
    """A source's `columns` have types, and a target's have descriptions and checks."""
    if key != "columns" or not isinstance(entry.node, Mapping):
        return False
    return all(isinstance(value, Scalar) for _, value in entry.node.entries.values())


def _with_missing_tables(items: Sequence[ReplicateItem], live: KnownTables, stored: KnownTables | None) -> KnownTables:
    """Lists also the tables that have gone, or are named and missing. Their copies fail, and what reads them waits."""
    listing = live.listing
    default, names = listing.default_schema, {*listing.tables, *listing.views}
    # A wildcard also loses a table that has become a view.
    missing = set(stored.listing.tables) - set(listing.tables) if stored else set()
    # Of a table that was never copied, only the name is kept, for `except`.
    unread = {name for name in missing if stored and name not in stored.outlines}
    for item in items:
        missing -= unread.intersection(item.choice.chosen(list(unread), (), default))
    for pattern in (pattern for item in items for pattern in item.choice.wanted if not pattern.is_wildcard):
        if not pattern.among(names | missing, default):
            missing.add((pattern.schema or default, pattern.table))
    return live._replace(listing=listing._replace(tables=(*listing.tables, *sorted(missing))))
