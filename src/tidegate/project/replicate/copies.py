"""Works out which tables an item of `replicate` copies, and the id and the table of each copy."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tidegate.connectors.listing import QualifiedName, TableListing, spelt
from tidegate.connectors.registry import FILES
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.document.wording import listed, shown, suggestion
from tidegate.plan.replication import TablePattern, id_for
from tidegate.project.draft import Draft
from tidegate.project.replicate.modes import Settings
from tidegate.project.replicate.rules import ReplicateItem
from tidegate.project.schemas import DISCOVER

# From this share of common letters on, a name that matches no table may be a table's, misspelt.
_LIKENESS = 0.8


@dataclass(eq=False)
class TableCopy:
    """One table that is to be copied."""

    item: ReplicateItem
    table: QualifiedName
    # The one that chose it.
    pattern: TablePattern
    # The item's defaults and its overrides by wildcard, and the override by this table's name.
    shared: list[Settings]
    own: Settings
    # The target's, as they are to be written in a spec.
    id: str = ""
    object: str = ""
    refusal: Mistake | None = None

    @property
    def place(self) -> Place:
        """Many tables share their pattern's line, so the path of a message says which one it is about."""
        return replace(self.pattern.place, path=f"{self.item.record.place.path}[{spelt(self.table)}]")


def copies_of(item: ReplicateItem, listing: TableListing) -> list[TableCopy]:
    chosen = item.choice.chosen(listing.tables, listing.views, listing.default_schema)
    copies = {name: TableCopy(item, name, pattern, [item.defaults], {}) for name, pattern in chosen.items()}
    for pattern, settings in item.overrides:
        for name in pattern.among(chosen, listing.default_schema):
            if pattern.is_wildcard:
                copies[name].shared.append(settings)
            else:
                copies[name].own = {**copies[name].own, **settings}
    for pattern in item.choice.excepted:
        if not (pattern.is_wildcard or pattern.among([*listing.tables, *listing.views], listing.default_schema)):
            _refuse_near_names(pattern, copies.values())
    return list(copies.values())


def _refuse_near_names(excepted: TablePattern, copies: Iterable[TableCopy]) -> None:
    """A slip of the pen in `except` would copy the very table that was to stay where it is."""
    import difflib

    for copy in copies:
        if difflib.SequenceMatcher(None, excepted.table.lower(), copy.table[-1].lower()).ratio() >= _LIKENESS:
            message = (
                f"'except:' has {shown(str(excepted))}, which is no table, and may mean {shown(spelt(copy.table))}"
            )
            copy.refusal = Mistake("missing-table", message, "correct it, or remove it", summary=message)


def idle_patterns(item: ReplicateItem, listing: TableListing, is_live: bool) -> Iterator[Diagnostic]:
    """Reports the names that match no table. `is_live` says that the listing is the database's own."""
    default, names = listing.default_schema, [*listing.tables, *listing.views]
    copied = item.choice.chosen(listing.tables, listing.views, default)

    def unmatched(pattern: TablePattern, choices: Collection[QualifiedName], problem: str) -> Mistake:
        hint = suggestion(str(pattern), _spellings(pattern, choices), "tables")
        hint += "" if is_live else f"; if it is new, {DISCOVER}"
        return Mistake("missing-table", f"{shown(str(pattern))} {problem}", hint.replace("?; if", "? If"))

    absent = f"matches no table in {shown(item.origin.id)}"
    for pattern in item.choice.wanted:
        # A run copies the other tables, and fails for one that is named and missing.
        must_match = pattern.is_wildcard or not is_live
        if must_match and not pattern.among(listing.tables if pattern.is_wildcard else names, default):
            yield pattern.place.report(unmatched(pattern, names, absent))
    for pattern, _ in item.overrides:
        is_named = any(str(wanted).lower() == str(pattern).lower() for wanted in item.choice.wanted)
        if not (is_named or pattern.among(copied, default)):
            mistake = unmatched(pattern, copied, "matches no table that is replicated")
            yield pattern.place.report(mistake, "warning" if pattern.is_wildcard else "error")


def _spellings(pattern: TablePattern, names: Collection[QualifiedName]) -> list[str]:
    return [spelt(name if pattern.schema else name[-1:]) for name in names]


def name_copies(draft: Draft, copies: Sequence[TableCopy]) -> list[TableCopy]:
    """Gives each copy its table and its id. Of those that would share a table, one is left, and it is refused."""
    by_table: dict[tuple[str, str], list[TableCopy]] = defaultdict(list)
    for copy in copies:
        copy.object = object_of(draft, copy)
        by_table[copy.item.destination.id, draft.expanded(copy.object).lower()].append(copy)
    for first, *others in by_table.values():
        if others:
            first.refusal = _collision(first, others, draft.expanded(first.object))
    kept = [first for first, *_ in by_table.values()]
    _give_ids(draft, kept)
    return kept


def object_of(draft: Draft, copy: TableCopy) -> str:
    """The table or file of a copy, as it is to be written in a spec."""
    schema, own = copy.item.record.text("schema"), draft.checker.text(copy.own.get("object"))
    if copy.item.destination.type == FILES:
        file = own or f"{id_for(copy.table[-1])}.parquet"
        return f"{schema}/{file}" if schema and "/" not in file else file
    if own and "." in own:
        return own
    table = own or spelt(copy.table[-1:]).replace("$", "$$")
    return f"{schema}.{table}" if schema else table


def _collision(first: TableCopy, others: list[TableCopy], shared: str) -> Mistake:
    tables = (f"{spelt(copy.table)} of {shown(copy.item.origin.id)}" for copy in (first, *others))
    message = f"several tables would be copied to {shown(shared)}: {listed(tables)}"
    hint = "under 'overrides:', give all but one an 'object:' of their own; or put them under 'except:'"
    return Mistake("same-object", message, hint, summary=message)


def _give_ids(draft: Draft, copies: list[TableCopy]) -> None:
    """A copy is called after its table. If that name is a model's or another copy's too, its schema goes in front."""
    taken = {draft.id_of(node).lower() for name in ("sources", "transforms", "targets") for node in draft.section(name)}
    # A target of that id would take the place of the selector.
    taken.add("changed")
    for copy in copies:
        copy.id = draft.checker.text(copy.own.get("id")) or ""
        taken.add(draft.expanded(copy.id).lower())
    plain = {copy: id_for(_table_name(draft, copy)) for copy in copies if not copy.id}
    uses = Counter(name.lower() for name in plain.values())
    for copy, name in plain.items():
        if name.lower() in taken or uses[name.lower()] > 1:
            schema = copy.item.record.text("schema") or ""
            name = f"{id_for(schema if schema and '$' not in schema else copy.item.destination.id)}.{name}"
        copy.id = unused_id(name, taken)


def _table_name(draft: Draft, copy: TableCopy) -> str:
    own = draft.checker.text(copy.own.get("object"))
    if not own or "$" in own or copy.item.destination.type == FILES:
        return copy.table[-1]
    return own.rpartition(".")[2].strip('"`') or copy.table[-1]


def unused_id(stem: str, taken: set[str]) -> str:
    """Takes an id, with a number after it if it has to have one."""
    name, count = stem, 1
    while name.lower() in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name.lower())
    return name
