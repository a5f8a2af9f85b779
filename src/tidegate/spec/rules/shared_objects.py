"""No object has two writers, and no target feeds on itself."""

from collections.abc import Iterator

from tidegate.connectors.addresses import AddressBook, ObjectAddress, Writers
from tidegate.connectors.selection import tables_read
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec
from tidegate.spec.source_sql import object_of


def shared_objects(spec: Spec) -> Iterator[Diagnostic]:
    books: dict[str, AddressBook] = {}
    addresses = {name: addresses_of(spec, item, books) for name, item in spec.nodes.items()}
    written = {name: addresses[name][0] for name in spec.target_ids if addresses.get(name)}
    writers = Writers(written)
    for name, address in written.items():
        if (first := writers.of(address)[0]) != name:
            line = spec.nodes[first].line_for(spec.nodes[name])
            message = f"the target {shown(first)} on {line} writes this object too"
            hint = "give each target an object of its own, or unite their rows in one transform"
            yield spec.nodes[name].report("object", Mistake("same-object", message, hint))
    # By node: the sources behind it that some target writes. No other need be followed.
    sources: dict[str, set[str]] = {}
    for name in spec.order:
        found = {source for item in spec.inputs_of(name) for source in sources.get(item, ())}
        if name in spec.target_ids:
            for source in sorted(found):
                if any(name in writers.of(address) for address in addresses[source]):
                    message = f"{shown(name)} writes what its own source {shown(source)} reads"
                    hint = "write to another object, or each run would read the rows of the one before"
                    yield spec.nodes[name].report("object", Mistake("writes-own-source", message, hint))
        elif any(map(writers.of, addresses[name])):
            sources[name] = {name}
        else:
            sources[name] = found


def addresses_of(spec: Spec, item: Fields, books: dict[str, AddressBook], beside: str = "") -> list[ObjectAddress]:
    """Those of a node's object, or of one `beside` it. `books` are by the connections' ids, and are added to."""
    connection, name = spec.connection_of(item), beside or object_of(item)
    if not (connection and name):
        return []
    if connection.id not in books:
        settings = {key: spec.setting(value) for key, value in connection.config.items()}
        books[connection.id] = AddressBook(connection, settings, spec.folder)
    return [books[connection.id].of(table) for table in tables_read(name)]
