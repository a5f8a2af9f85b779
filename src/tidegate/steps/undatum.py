"""Rewrites the steps that undatum spells in another way."""

import dataclasses

from tidegate.connectors.urls import parse_url
from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Mapping, Scalar
from tidegate.document.substitution import Substitution
from tidegate.document.wording import shown

INGEST = "ingest"
_INPUT_NAMES = ("input", "input_files")


def in_own_terms(substitution: Substitution, written: str, command: str, args: Entry | None) -> Entry | None:
    """A step's arguments as its command takes them. `written` is the command's name in the file."""
    if not (args and isinstance(args.node, Mapping)):
        return args
    if written == INGEST:
        return _of_ingest(substitution, args)
    return _of_package_check(substitution.checker, args) if command == "package validate" else args


def _renamed(args: Entry, names: dict[str, str | None]) -> Entry:
    """The arguments under new names. Those whose name is None are left out."""
    assert isinstance(args.node, Mapping)
    pairs = ((names.get(name, name), entry) for name, entry in args.node.entries.items())
    return args._replace(node=dataclasses.replace(args.node, entries={name: entry for name, entry in pairs if name}))


def _of_ingest(substitution: Substitution, args: Entry) -> Entry:
    """`ingest` has the URL in `uri`. Its `db` and `dbtype` say again what the URL does, and must agree with it."""
    checker, given = substitution.checker, Checker().mapping(args)
    if "uri" not in given:
        return args

    def text(name: str) -> str:
        if (entry := given.get(name)) and isinstance(entry.node, Scalar):
            return substitution.known_text(entry.node, entry.place) or ""
        return ""

    kind, name = text("dbtype").lower(), text("db")
    if url := text("uri"):
        try:
            address = parse_url(url)
        except Mistake:
            # `db load` reports it.
            return _renamed(args, {"uri": "db", "db": None, "dbtype": None})
        if kind and kind not in address.type.schemes:
            message = f"dbtype is {shown(kind)}, but uri leads to a {address.kind} database"
            checker.error(given["dbtype"].place, "bad-value", message, "mend one of them, or leave dbtype out")
        if name and "url" in address.settings and address.name.partition("://")[2].partition("/")[2] != name:
            message = f"db is {shown(name)}, but uri does not end in that name"
            checker.error(given["db"].place, "bad-value", message, "name the database in uri, and leave db out")
    return _renamed(args, {"uri": "db", "db": None, "dbtype": None})


def _of_package_check(checker: Checker, args: Entry) -> Entry:
    """undatum asks for an `input`, and checks the files that the descriptor lists whatever that is."""
    given = Checker().mapping(args)
    if not (name := next((name for name in _INPUT_NAMES if name in given), None)):
        return args
    source, output = (Checker().text(given.get(key)) or "" for key in (name, "output"))
    has_descriptor = bool(given.keys() & {"package_file", "package-file"}) or may_be_json(output)
    if may_be_json(source) and not has_descriptor:
        return _renamed(args, {name: "package_file"})
    message = f"{name} has no effect: the files that the descriptor lists are checked"
    checker.report(key_place(args, name), Mistake("unused-argument", message, "leave it out"), "note")
    return _renamed(args, {name: None})


def may_be_json(path: str) -> bool:
    """Whether a path may name a JSON file. A variable with no value may hold the extension."""
    return path.lower().endswith(".json") or path.startswith("$")
