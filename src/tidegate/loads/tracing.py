"""Asks the analyser what a load must know of its transforms: where the watermark goes, and where a key comes from."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.loads.scope import NodeLowering
from tidegate.plan import names, types
from tidegate.plan.binding import Traced
from tidegate.plan.loads import Code, Node, Source, Target, Transform
from tidegate.plan.relation import Relation
from tidegate.sql.analysis.shapes import Shape, Untraceable, input_shape

if TYPE_CHECKING:
    from tidegate.sql.analysis.facts import QueryFacts

Relations = Mapping[str, Relation]


class Carrier(NamedTuple):
    """The column that a source's watermark has become."""

    name: str
    # Whether it holds the watermark's own values. If not, it has the watermark's name and is computed from it.
    is_exact: bool = True


def watermark_in(scope: NodeLowering, target: Target, relations: Relations) -> str | None:
    """Names the watermark's column in a target. `relations` has the nodes that feed the target."""
    return carriers_in(scope, scope.loads.feeding(target), relations).get(target.input)


def carriers_in(scope: NodeLowering, nodes: Iterable[Node], relations: Relations) -> dict[str, str]:
    """Names the watermark's column in each node that has it."""
    carriers: dict[str, Carrier] = {}
    for node in nodes:
        if node.id in relations and (carrier := carrier_of(scope, node, relations, carriers)):
            carriers[node.id] = carrier
    return {key: carrier.name for key, carrier in carriers.items()}


def carrier_of(
    scope: NodeLowering, node: Node, relations: Relations, carriers: Mapping[str, Carrier]
) -> Carrier | None:
    """Finds the watermark among a node's columns, given the `carriers` of its inputs."""
    outputs = relations[node.id].names
    if isinstance(node, Source) and node.watermark_column:
        name = names.match(node.watermark_column, outputs)
        return Carrier(name) if name else None
    if not (isinstance(node, Transform) and carriers.keys() & node.inputs):
        return None
    given = {(key, carriers[key].name): carriers[key] for key in node.inputs if key in carriers}
    namesakes = [found for _, name in given if (found := names.match(name, outputs))]
    columns = None
    if node.type == "sql" and node.code:
        columns = traced_columns(
            scope, node.code, {key: relations[key] for key in node.inputs if key in relations}, outputs
        )
    if columns is None:
        # With a second input, the namesake may be that input's.
        return Carrier(namesakes[0], is_exact=False) if namesakes and len(given) == len(node.inputs) else None
    kinds = {types.kind_of(c.type) for key, name in given for c in relations[key].columns if c.name == name}
    # From text, a cast to a timestamp may drop an offset.
    unchanged = [name for name, item in columns.items() if (item.is_copy if "text" in kinds else item.keeps_times)]
    copies = [name for name in unchanged if columns[name].origins <= given.keys()]
    if copies:
        name = next((name for name in namesakes if name in copies), copies[0])
        return Carrier(name, all(given[origin].is_exact for origin in columns[name].origins))
    return next((Carrier(name, is_exact=False) for name in namesakes if columns[name].origins & given.keys()), None)


def origins_in(scope: NodeLowering, target: Target, relations: Relations, wanted: Iterable[str]) -> dict[str, Traced]:
    """Traces some of a target's columns back to the sources and targets that its load reads.

    `relations` give the columns of those. A column that cannot be traced is left out.
    """
    if not isinstance(scope.loads.nodes[target.input], Transform):
        found = {name: names.match(name, relations[target.input].names) for name in wanted}
        return {name: Traced(frozenset([(target.input, own)]), is_copy=True) for name, own in found.items() if own}
    if (shape := shape_in(scope, target, relations)) is None:
        return {}
    fields = {name: shape.candidates(name) for name in wanted}
    return {name: found[0].traced for name, found in fields.items() if len(found) == 1}


def shape_in(scope: NodeLowering, target: Target, relations: Relations) -> Shape | None:
    """Traces a target's input through all of its transforms. Gives None if one of them cannot be followed."""
    read = (node.id for node in scope.loads.feeding(target) if not isinstance(node, Transform))
    return shape_from(scope, target, {name: input_shape(name, relations[name].names) for name in read})


def shape_from(scope: NodeLowering, target: Target, read: Mapping[str, Shape], may_guess: bool = False) -> Shape | None:
    """The same, from the shapes of what the load reads. `may_guess` matches columns of an unknown order by name."""
    shapes = dict(read)
    for node in scope.loads.feeding(target):
        if not isinstance(node, Transform):
            continue
        if node.type != "sql" or not node.code:
            return None
        facts = _facts(scope, node.code, {key: shapes[key] for key in node.inputs})
        if not facts or (facts.guess and not may_guess) or facts.doubt:
            return None
        shapes[node.id] = facts.result
    return shapes[target.input]


def traced_columns(scope: NodeLowering, code: Code, inputs: Relations, outputs: list[str]) -> dict[str, Traced] | None:
    """Traces each of a query's `outputs` to the columns of its inputs. Gives None if that cannot be done."""
    facts = _facts(scope, code, {name: input_shape(name, rows.names) for name, rows in inputs.items()})
    try:
        return facts.columns(outputs) if facts else None
    except (Untraceable, ValueError):
        return None


def _facts(scope: NodeLowering, code: Code, inputs: Mapping[str, Shape]) -> "QueryFacts | None":
    """None for SQL that only its own database can parse, or that is too deeply nested."""
    from tidegate.sql.analysis.facts import analyse

    try:
        return analyse(scope.database, scope.parsed(code)[0], inputs)
    except (Mistake, Untraceable):
        return None


def delivery_columns(scope: NodeLowering, target: Target, relations: Relations, columns: list[str]) -> set[str]:
    """The columns in which two deliveries of one row differ: those of a file's name, the clock or chance."""
    of_files = {(source.id, source.filename_column) for source in scope.loads.driving_sources(target)}
    traced = origins_in(scope, target, relations, columns)
    if not traced:
        # Python cannot be traced, so what it calls the column is taken at its word.
        return {name for _, name in of_files if name in columns and name}
    return {name for name, item in traced.items() if item.is_volatile or item.origins & of_files}


def uses_file_names(scope: NodeLowering, target: Target, relations: Relations, source: Source) -> bool:
    """Whether a target's transforms do more with a source's `filename_column` than copy it."""
    if not (column := source.filename_column):
        return False
    if shape := shape_in(scope, target, relations):
        computed = [shape.rows, *(field.traced for field in shape.fields if not field.traced.is_copy)]
        return any((source.id, column) in item.origins for item in computed)
    # Code that cannot be traced is taken to use each column that it names.
    codes = [node.code for node in scope.loads.feeding(target) if isinstance(node, Transform) and node.code]
    return any(re.search(rf"(?i)(?<!\w){re.escape(column)}(?!\w)", code.text) for code in codes)


def lookup_columns_among(traced: Mapping[str, Traced], sources: Iterable[Source]) -> set[str]:
    """The columns that depend on another input than these incremental sources, if there are any."""
    incremental, found = {source.id for source in sources}, set()
    for name, column in traced.items():
        inputs = {node for node, _ in column.origins}
        # A copy from both is a join's key, or a column of a union.
        is_own = column.is_copy and bool(inputs & incremental)
        if incremental and inputs - incremental and not is_own:
            found.add(name)
    return found
