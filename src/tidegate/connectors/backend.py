"""The record of all that Tidegate knows of one system. Validation imports every record, so they import little."""

import functools
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, cast

from tidegate.document.diagnostic import Mistake
from tidegate.formats.extras import require_extra

if TYPE_CHECKING:
    from tidegate.connectors.connector import Connector
    from tidegate.connectors.dialect import Dialect
    from tidegate.connectors.reader import Reader

SERVER_KEYS = ("url", "host", "port", "database", "user", "password")


class DatasetName(NamedTuple):
    """What OpenLineage calls a table or a file."""

    namespace: str
    name: str


class Backend(NamedTuple):
    """One system that a spec can name as a `type`. A location is `module:name`, and is imported when it is needed."""

    name: str
    # The location of its Reader. That is a Connector if the system has tables, and can be a target.
    reader: str
    # The keys of a connection's `config`. Each may also be given as KEY_secret, which names an environment variable.
    keys: tuple[str, ...] = ()
    # One of these keys must be given.
    needs_one_of: tuple[str, ...] = ()
    # What messages call it.
    title: str = ""
    # Its other names in a spec, and those in Airflow's connections.
    synonyms: tuple[str, ...] = ()
    airflow_types: tuple[str, ...] = ()
    # How a URL for the db commands starts.
    schemes: tuple[str, ...] = ()
    # Its driver's module, and the extra that installs it.
    driver: tuple[str, str] | None = None
    # Whether the reader's own cursor tells which rows are new, so that a source needs no watermark.
    keeps_cursor: bool = False
    # Whether a source is a delivery, as a file is: old rows go when new ones come, and none changes in place.
    holds_deliveries: bool = False
    # Whether a source's rows are at hand without connecting, so that every validation reads its columns.
    is_local: bool = False
    # Whether the whole database takes one writer at a time.
    has_one_writer: bool = False
    # Whether its destinations have `add_beside`, and so can keep a quarantine and rejects.
    has_side_tables: bool = False
    # What a table's name may start with, and still name the same table.
    default_prefix: str = ""
    has_case_sensitive_names: bool = False
    # Gives one spelling for all the names of an object. The default is that of tables, by the two fields above.
    object_spelling: Callable[[str], str] | None = None
    # The location of the SqlWriter from DuckDB's SQL to its own, in which its targets are checked.
    translation: str = ""
    # The location of the SqlWriter from its own SQL to DuckDB's, which lets a spec name it as a `dialect`.
    source_dialect: str = ""
    # The location of its Idioms, if a load can run inside it.
    idioms: str = ""
    # The location of its Definitions, if a target can be a view.
    definitions: str = ""
    # Those of a target's `indexes`, `grants` and `after_sql` that it can apply in the load's transaction.
    finishing_keys: tuple[str, ...] = ()
    # Whether a trigger can change the rows of its own table, which its loads then check.
    has_triggers: bool = False
    # The location of its Comments, if it keeps descriptions of tables and columns.
    comments: str = ""
    # The location of its StandIns. Without one, a preview loads copies of its targets in DuckDB.
    stand_ins: str = ""
    # The location of its Pipe, if its rows can go into PostgreSQL undecoded.
    pipe: str = ""
    # The location of a function from its dialect and a table's name to the guard that cascades.py describes.
    cascade_guard: str = ""
    # The location of a function from a connection's settings and an object to a DatasetName.
    dataset_naming: str = ""

    def reader_class(self) -> "type[Reader]":
        """Raises a Mistake if it cannot be loaded."""
        return _reader_class(self.name, self.reader)

    def is_database(self) -> bool:
        """Whether it has a dialect and a destination, and so can be a target."""
        from tidegate.connectors.connector import Connector

        return issubclass(self.reader_class(), Connector)

    def connector_class(self) -> "type[Connector]":
        """Only for one that `is_database`."""
        return cast("type[Connector]", self.reader_class())

    def dialect(self) -> "Dialect":
        return self.connector_class().dialect

    def require_driver(self, argument: str) -> None:
        if self.driver:
            require_extra(*self.driver, argument)

    def dataset_name(self, settings: Mapping[str, str], name: str) -> DatasetName:
        """Names an object for OpenLineage. Raises Mistake or ValueError if the settings do not say where it is."""
        if self.dataset_naming:
            return cast(DatasetName, pkgutil.resolve_name(self.dataset_naming)(settings, name))
        # Not its URL, which may hold a password.
        if not (address := settings.get("path") or settings.get("host")):
            raise ValueError("it has neither a path nor a host")
        usual = ".".join(self.dialect().name_parts(name)) if self.is_database() else name
        return DatasetName(f"{self.name}://{address}", usual)


@functools.cache
def _reader_class(name: str, location: str) -> "type[Reader]":
    from tidegate.connectors.reader import Reader

    try:
        found = pkgutil.resolve_name(location)
    except Exception as error:
        raise broken_plugin(name, location, error) from None
    if not (isinstance(found, type) and issubclass(found, Reader)):
        raise broken_plugin(name, location, "it is not a subclass of Reader")
    if lacking := sorted(found.__abstractmethods__):
        raise broken_plugin(name, location, f"it does not define {', '.join(lacking)}")
    return found


def broken_plugin(name: str, location: str, cause: Exception | str) -> Mistake:
    reason = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    message = f"the type {name!r} cannot be loaded from {location}: {reason}"
    return Mistake("broken-plugin", message, "upgrade or remove the package that provides it", argument="type")


def completed(parts: tuple[str, ...], *defaults: str) -> tuple[str, ...]:
    """Puts before a table's name the parts that it leaves out, such as its database and schema."""
    return (*defaults[: len(defaults) + 1 - len(parts)], *parts)


def authority(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
