"""Tells from a spec alone which of its sources and targets name the same table or file."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.connectors.registry import FILES, backend_of
from tidegate.plan import paths
from tidegate.plan.loads import Connection

# Two connections that differ only in these lead to the same place.
_ACCESS_KEYS = ("user", "password", "sslmode", "user_secret", "password_secret", "location")


class ObjectAddress(NamedTuple):
    """Where a table or a file is, in one spelling."""

    home: object
    name: str


def address_of(connection: Connection, settings: Mapping[str, str], name: str, folder: str) -> ObjectAddress:
    """`settings` are the connection's, with the variables that are known. Relative paths start from `folder`."""
    return AddressBook(connection, settings, folder).of(name)


class AddressBook:
    """Gives the addresses of many objects on one connection. A database file's path is resolved only once."""

    def __init__(self, connection: Connection, settings: Mapping[str, str], folder: str) -> None:
        self._backend = backend_of(connection.type)
        self._settings = {key: value for key, value in settings.items() if key not in _ACCESS_KEYS}
        # Where the objects are, if they are files.
        self._folder: str | None = None
        path = self._settings.get("path")
        if path is None and connection.type == FILES:
            path = f"${{{self._settings.get('path_secret', connection.id)}}}"
        if path and path.isprintable():
            if not paths.is_remote(path):
                path = os.path.join(folder, paths.with_home(path))
            if connection.type == FILES:
                self._folder = path.rstrip("/")
            else:
                self._settings["path"] = paths.identity(path)
        self._home = (connection.type, *sorted(self._settings.items())) if self._settings else connection.id

    def of(self, name: str) -> ObjectAddress:
        if self._folder is not None and name.isprintable():
            return ObjectAddress(FILES, paths.identity(f"{self._folder}/{name.removeprefix('./')}"))
        backend, settings = self._backend, self._settings
        name = re.sub(r'["`]', "", name if backend.has_case_sensitive_names else name.lower())
        if backend.default_prefix:
            name = name.removeprefix(backend.default_prefix)
        elif "database" in settings:
            name = name.removeprefix(f"{settings['database']}.")
        elif "project" in settings and name.count(".") == 2:
            name = name.removeprefix(f"{settings['project']}.")
        return ObjectAddress(self._home, name)


class Writers:
    """The targets by what they write, so that a source is not compared with each of them."""

    def __init__(self, addresses: Mapping[str, ObjectAddress]) -> None:
        self._by_address: dict[ObjectAddress, list[str]] = {}
        # The files, by each folder above them.
        self._by_folder: dict[str, list[tuple[str, str]]] = {}
        for target, address in addresses.items():
            self._by_address.setdefault(address, []).append(target)
            if address.home == FILES:
                for slash in re.finditer("/", address.name):
                    self._by_folder.setdefault(address.name[: slash.start()], []).append((target, address.name))

    def of(self, source: ObjectAddress) -> list[str]:
        """The ids of the targets that write this object, or a file that this folder or glob covers."""
        found = self._by_address.get(source, [])
        if source.home != FILES:
            return found
        start = paths.fixed_start(source.name)
        folder = source.name if start == source.name else start.rpartition("/")[0]
        return found + [target for target, file in self._by_folder.get(folder, ()) if _reads(source.name, file)]


def _reads(path: str, file: str) -> bool:
    if file.startswith(f"{path}/"):
        return not paths.is_hidden(file.removeprefix(f"{path}/"))
    return file != path and paths.covers(path, file)
