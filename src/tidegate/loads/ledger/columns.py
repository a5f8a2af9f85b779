"""Opens some of a source's files with the columns and types that reading all of them would give."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.fitting import wider
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.formats.amounts import currency_of
from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.clean_names import clean_name, refuse_collisions
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import FileSource
from tidegate.formats.typer import EMPTY_STRINGS
from tidegate.loads.ledger.listing import FileListing
from tidegate.loads.ledger.record import Ledger
from tidegate.loads.scope import NodeLowering, named, with_null_columns, without_rows
from tidegate.plan import names, types
from tidegate.plan.database import Database
from tidegate.plan.loads import Source
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, cast, sql


class OpenedFiles(NamedTuple):
    """The rows of some files, and what the ledger is to remember of their columns."""

    rows: Relation
    # Each row's file, as its position among those that were opened. It has a value only where it was asked for.
    file_number: Sql
    # These leave out the `filename_column`.
    columns: dict[str, str]
    spellings: dict[str, str]
    columns_by_file: list[tuple[str, ...]]
    # Whether the format states each file's columns. A JSON record need not have every key.
    states_columns: bool = False


def lasting_columns(ledger: Ledger, listing: FileListing, read: Collection[str]) -> list[str]:
    """The columns of the loaded files that are still there, and are not read again."""
    layouts = {file.columns for name, file in ledger.files.items() if name in listing.files and name not in read}
    return [name for name in ledger.columns if any(name in layout for layout in layouts)]


def open_files(
    scope: NodeLowering, source: Source, listing: FileListing, read: Sequence[str], ledger: Ledger, numbers_files: bool
) -> OpenedFiles | None:
    """Opens the files with these names. With none it gives no rows, or None if no columns are known either."""
    if not read:
        return _no_rows(source, ledger)
    files = [listing.files[name] for name in read]
    scope.inputs.expect({file.path: file.stamp for file in files})
    paths, lasting = [file.path for file in files], lasting_columns(ledger, listing, set(read))
    options = ReadOptions(**source.reading, numbers_files=numbers_files or bool(source.filename_column))
    opened = scope.inputs.open_some(listing.path, paths, options)
    rows = scope.rows_of_files(source, opened, lasting)
    declared = {names.folded(name) for name in (*options.seen_types, *source.columns)}
    if decided := _decided_earlier(rows, ledger):
        del scope.sources[opened]
        opened = scope.inputs.open_some(listing.path, paths, options._replace(types={**options.types, **decided}))
        rows = scope.rows_of_files(source, opened, lasting)
    file_names = [column for column in rows.columns if column.name == source.filename_column]
    spelt = _ledger_spellings([name for name in rows.names if name != source.filename_column], ledger)
    if not spelt:
        # As in a JSON file that is an empty list.
        lasting = list(ledger.columns)
    own = [column._replace(name=spelt[column.name]) for column in rows.columns if column.name in spelt]
    places = {name: place for place, name in enumerate(ledger.columns)}
    columns = []
    for column in with_null_columns(rows.with_columns(own), lasting).columns:
        earlier = ledger.columns.get(column.name, types.EMPTY)
        is_settled = names.folded(column.name) in declared and column.type != types.EMPTY
        columns.append(column if is_settled else _as_earlier(scope.database, column, earlier))
    _refuse_new_currency(opened, columns, ledger)
    columns.sort(key=lambda column: places.get(column.name, len(places)))
    stated = opened.columns_by_file()
    if options.clean_names:
        refuse_collisions(opened.name, opened.relation().names)
        stated = stated and [list(map(clean_name, each)) for each in stated]
    positions = _positions(opened)
    by_file: list[dict[str, None]] = [{} for _ in read]
    for position, own_names in zip(positions, stated or [list(spelt)] * len(positions), strict=True):
        by_file[position] |= dict.fromkeys(own_names)
    file_number = cast(opened.file_number.sql, types.INTEGER)
    return OpenedFiles(
        named(rows.with_columns([*columns, *file_names]), source),
        file_number if len(positions) == len(read) else sql("{}[{} + 1]", Sql(str(positions)), file_number),
        {column.name: column.type for column in columns},
        _spellings(columns, ledger),
        [tuple(spelt[name] for name in each if name in spelt) for each in by_file],
        stated is not None,
    )


def _positions(opened: FileSource) -> list[int]:
    """Each file's position among those that the ledger lists, to which an archive is one file."""
    listed_files: dict[str, int] = {}
    return [listed_files.setdefault(file.listed_name, len(listed_files)) for file in opened.files]


def _no_rows(source: Source, ledger: Ledger) -> OpenedFiles | None:
    known = dict(ledger.columns)
    for name, declared in ReadOptions(**source.reading).seen_types.items():
        if declared != "text" and known.get(own := names.match(name, known) or name) == types.TEXT:
            # It has been given a type since the last file.
            known[own] = types.EMPTY
    for name, kind in source.columns.items():
        if name == source.filename_column:
            continue
        if not ledger.columns or kind == types.TEXT:
            known[names.match(name, known) or name] = kind
        else:
            known.setdefault(names.match(name, known) or name, types.EMPTY)
    if not known:
        return None
    columns = [StoredColumn(*item) for item in known.items()]
    if source.filename_column:
        columns.append(StoredColumn(source.filename_column, types.TEXT))
    return OpenedFiles(named(without_rows(columns), source), Sql("0"), ledger.columns, ledger.spellings, [])


def _ledger_spellings(present: list[str], ledger: Ledger) -> dict[str, str]:
    """Each column's name in the ledger, where a file may have it in another letter case."""
    absent = {names.folded(name): name for name in ledger.columns if name not in present}
    return {name: name if name in ledger.columns else absent.pop(names.folded(name), name) for name in present}


def _decided_earlier(rows: Relation, ledger: Ledger) -> dict[str, str]:
    """Entries for `types` where the cells have two readings, such as 01/02/2026, and earlier files had only one."""
    spelt = _ledger_spellings(rows.names, ledger)
    return {
        column.name: spelling
        for column in rows.columns
        if isinstance(column.reading, Reading) and column.reading.doubt
        if (spelling := ledger.spellings.get(spelt[column.name])) and not spelling.startswith("money")
    }


def _spellings(columns: list[Column], ledger: Ledger) -> dict[str, str]:
    """The entries for `types` that the files so far agree on. That of a column on which they disagree is empty."""
    found = {column.name: ledger.spellings[column.name] for column in columns if column.name in ledger.spellings}
    for column in columns:
        locale = dict(column.reading.locale) if isinstance(column.reading, Reading) else {}
        if currency := currency_of(column):
            found[column.name] = f"money {currency}"
            continue
        if "format" in locale and "mixed" not in locale:
            spelling = f"{'date' if column.type == types.DATE else 'timestamp'} {locale['format']}"
        elif locale.get("decimalChar") == ",":
            spelling = "decimal-comma"
        elif isinstance(column.reading, Reading) and types.scale_of(column.reading.type):
            spelling = "decimal"
        else:
            continue
        found[column.name] = spelling if found.get(column.name, spelling) == spelling else ""
    return found


def _refuse_new_currency(opened: FileSource, columns: list[Column], ledger: Ledger) -> None:
    """Stops at money in another currency than earlier files had, unless `types` names it."""
    declared = {names.folded(name): kind.split() for name, kind in opened.options.seen_types.items()}
    for column in columns:
        kind, _, earlier = ledger.spellings.get(column.name, "").partition(" ")
        currency = currency_of(column)
        if kind == "money" and currency not in ("", earlier, *declared.get(names.folded(column.name), ())):
            message = f"{opened.name}: column {shown(column.name)} is in {currency}, but earlier files had {earlier}"
            hint = f"mend the file, or use types: {{{column.name}: money {currency}}} if the change is meant"
            raise Mistake("mixed-column", message, hint, argument="types")


def _as_earlier(database: Database, column: Column, earlier: str) -> Column:
    """Gives a column its type in earlier files, if that holds these cells too. After 007, the code 7 is text."""
    if column.reading == EMPTY_STRINGS and column.text and earlier in (types.EMPTY, types.TEXT):
        # A later file may bring text, and then a full load would give these rows empty strings.
        return Column(column.name, types.TEXT, column.text.relying_on(column.value.guesses), is_guessed_text=True)
    if earlier in (types.EMPTY, column.type):
        return column
    if column.type == types.EMPTY:
        return Column(column.name, earlier, cast(Sql("NULL"), earlier).relying_on(column.value.guesses))
    if not column.text:
        # The format has types of its own.
        return column
    if earlier == types.JSON:
        return Column(column.name, earlier, cast(as_json(column), earlier), as_json(column), Spelling.TOKEN)
    kinds = (types.kind_of(earlier), types.kind_of(column.type))
    if earlier == types.TEXT and kinds[1] not in ("list", "object", "mixed"):
        return Column(column.name, earlier, as_text(column), is_guessed_text=True)
    common = None
    has_fewer_places = kinds[1] in ("integer", "decimal") and types.scale_of(earlier) > types.scale_of(column.type)
    if has_fewer_places or kinds in (("list", "list"), ("object", "object")):
        common = wider(database, earlier, column.type)
    elif (earlier, column.type) == (types.TIMESTAMP, types.DATE):
        common = earlier
    return column._replace(type=common, value=cast(column.value, common)) if common else column


def lacking_columns(opened: OpenedFiles, read: Sequence[str]) -> list[Mistake]:
    """A warning for each set of columns that some of the files lack."""
    lacking: dict[tuple[str, ...], list[str]] = {}
    for name, own in zip(read, opened.columns_by_file, strict=True):
        if own and opened.states_columns and len(own) < len(opened.columns):
            lacking.setdefault(tuple(column for column in opened.columns if column not in own), []).append(name)
    warnings = []
    for columns, files in lacking.items():
        verb = "is" if len(columns) == 1 else "are"
        message = f"{listed(map(shown, columns))} {verb} missing from {listed(files)}, and so null in those rows"
        warnings.append(Mistake("lacking-column", message, "check that it was not renamed", argument="object"))
    return warnings
