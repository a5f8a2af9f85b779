"""A transform sees only the new rows of an incremental source. These rules find what would be wrong on a second run."""

import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import listed, shown
from tidegate.plan.binding import OTHERS, Traced
from tidegate.plan.loads import CHOOSE_DELETES, Loads, Source, Target, Transform, inputs_of
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec
from tidegate.spec.row_flow import OTHER_JOIN, OTHER_WINDOW, FlowFinder, Pick, RowFlow, column_names, merged
from tidegate.sql.analysis.rows import NO_TABLE
from tidegate.sql.analysis.shapes import Gaps, Shape, column_digest, input_shape, united

_REMEDIES = "merge the rows into a target and read that, or declare 'per_batch: true' on the transform if that is meant"


class _NodeOutput(NamedTuple):
    """What a node gives: its rows, and its columns if any are known."""

    flow: RowFlow = RowFlow()
    named: Shape | None = None

    def shape(self, node: str) -> Shape:
        """Columns are not known before the run, so any that no query has named is taken to be a source's own."""
        if self.named:
            return self.named
        sources = [_new_rows(name, [column]) for name, column in self.flow.watermarks.items()]
        if len(sources) > 1:
            return united(sources, "UNION_BY_NAME", True, NO_TABLE, Gaps())
        return sources[0] if sources else input_shape(node, [OTHERS], claim=1)


def incremental_safety(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    loaded = _feeding(loads, {target.input for target in loads.targets})
    # The SQL of whole inputs cannot be wrong for a target that is replaced, so it need not be analysed.
    kept = _feeding(loads, {target.input for target in loads.targets if not target.mode.replaces_rows})
    outputs: dict[str, _NodeOutput] = {}
    for name, node in loads.nodes.items():
        if isinstance(node, Source) and node.is_incremental:
            column = None if "watermark_column" in node.site.unresolved else node.watermark_column
            outputs[name] = _NodeOutput(RowFlow({name: column or ""}), _new_rows(name, [column or "", *node.columns]))
        elif isinstance(node, Source):
            # Otherwise its mode has a mistake, and nothing can be said.
            outputs[name] = _NodeOutput(RowFlow(whole=name if spec.nodes[name].text("load_mode") == "full" else None))
        elif isinstance(node, Target):
            outputs[name] = _NodeOutput(RowFlow(whole=name))
            output = outputs.get(node.input, _NodeOutput())
            yield from list(_picks_among_changes(loads, output.flow)) or _into(node, output)
        elif name in loaded:
            inputs = {item: outputs.get(item, _NodeOutput()) for item in node.inputs}
            if (name in kept and inputs) or any(item.flow.is_new for item in inputs.values()):
                outputs[name] = yield from _through(spec, node, inputs)
            else:
                outputs[name] = _NodeOutput(RowFlow(whole=name))


def _new_rows(source: str, known: list[str]) -> Shape:
    """The shape of an incremental source. It claims any name that a table which it is joined with could also have."""
    columns = {name.lower(): name for name in known if name}
    return input_shape(source, [OTHERS, *columns.values()], claim=2)


def _feeding(loads: Loads, names: set[str]) -> set[str]:
    """Some nodes, and all that they read through transforms."""
    for node in reversed(list(loads.nodes.values())):
        if node.id in names and isinstance(node, Transform):
            names.update(inputs_of(node))
    return names


def _sources(flow: RowFlow) -> str:
    return listed(map(shown, flow.watermarks))


def _unsafe(what: str, flow: RowFlow, safe_way: str = "") -> Mistake:
    message = f"{what} would see only the new rows of {_sources(flow)}, and be wrong on the second run"
    return Mistake("unsafe-incremental", message, f"{safe_way}; or {_REMEDIES}" if safe_way else _REMEDIES)


def _through(
    spec: Spec, transform: Transform, inputs: dict[str, _NodeOutput]
) -> Generator[Diagnostic, None, _NodeOutput]:
    given = merged([item.flow for item in inputs.values()])
    untraced = _NodeOutput(RowFlow(given.watermarks, given.whole, is_meant=transform.per_batch or given.is_meant))
    item = spec.nodes[transform.id]
    if transform.per_batch or item.is_unknown("per_batch"):
        return _NodeOutput(untraced.flow._replace(is_meant=True))
    if transform.type == "python":
        if given.is_new:
            yield item.report("type", _unsafe("Python code", given))
        return untraced
    if not (transform.code and item in spec.queries):
        return untraced
    finder = FlowFinder(transform.code, {name: output.flow for name, output in inputs.items()})
    if not (output := spec.queries[item] and _analysed(finder, inputs)):
        if given.is_new:
            yield _unreadable(item, finder, given)
        return untraced
    latest = f"row_number() OVER (PARTITION BY key ORDER BY {next(iter(given.watermarks.values()), '')} DESC)"
    safe_ways = {OTHER_JOIN: "LEFT JOIN the full input to the new rows", OTHER_WINDOW: f"QUALIFY {latest} = 1"}
    # An expression with COLUMNS() is traced for each of its columns.
    yield from dict.fromkeys(spot.report(_unsafe(what, given, safe_ways.get(what, ""))) for what, spot in finder.unsafe)
    return untraced if finder.unsafe else output


def _unreadable(item: Fields, finder: FlowFinder, given: RowFlow) -> Diagnostic:
    """Refuses SQL that has no parse tree. A PIVOT that does not list its values is such SQL."""
    from tidegate.spec.queries import Spot

    new = "|".join(re.escape(name) for name, flow in finder.inputs.items() if flow.is_new)
    if pivot := re.search(rf'(?i)\bpivot\s+(?="?({new})\b)', finder.code.text):
        return Spot(finder.code, pivot.end()).report(_unsafe("PIVOT", given))
    message = f"cannot read {finder.code.ref} well enough to tell if it is safe on new rows alone"
    return item.report("code_ref", Mistake("unsafe-incremental", message, f"check its syntax; or {_REMEDIES}"))


def _analysed(finder: FlowFinder, inputs: dict[str, _NodeOutput]) -> _NodeOutput | None:
    """None where the SQL is too deeply nested."""
    from tidegate.spec.queries import facts_of

    facts = facts_of(finder.code, {name: output.shape(name) for name, output in inputs.items()})
    try:
        return _NodeOutput(finder.flow(facts.plan), facts.result) if facts else None
    except RecursionError:
        return None


def _picks_among_changes(loads: Loads, flow: RowFlow) -> Iterator[Diagnostic]:
    """A captured row need not be later than those that have not changed, as one past a watermark is."""
    for pick in flow.picks.values():
        nodes = (loads.nodes.get(name) for name in pick.sources)
        if among := sorted(node.id for node in nodes if isinstance(node, Source) and node.is_captured):
            message = f"this would pick among only the changed rows of {shown(among[0])}, and miss a later one"
            hint = "merge the rows into a target, and pick from that with overwrite or refresh"
            hint += "; by the table's own key no pick is needed, as cdc gives each row once"
            yield pick.spot.report(Mistake("unsafe-incremental", message, hint))


def _into(target: Target, output: _NodeOutput) -> Iterator[Diagnostic]:
    flow = output.flow
    mode_place = target.site.keys["write_mode"]
    if flow.is_new and target.mode.replaces_rows:
        if not (flow.is_meant or target.mode.is_view):
            message = f"each run would replace {shown(target.id)} with only the new rows of {_sources(flow)}"
            hint = f"use merge or append, or 'load_mode: full'; or {_REMEDIES}"
            yield mode_place.report(Mistake("incremental-overwrite", message, hint))
        return
    for numbering in flow.numberings.values():
        yield numbering.spot.report(_unsafe("a row number that is not narrowed to 1", flow))
    if target.mode.doubles_rows:
        if flow.distinct:
            yield flow.distinct.report(_unsafe(f"DISTINCT, before the append to {shown(target.id)},", flow))
        for pick in flow.picks.values():
            yield pick.spot.report(_unsafe(f"picking the latest row, before the append to {shown(target.id)},", flow))
        if flow.whole and not (flow.is_new or flow.is_meant):
            message = f"{shown(flow.whole)} is read whole, so each run appends all its rows again"
            hint = "use overwrite or merge, or read from an incremental source"
            yield mode_place.report(Mistake("full-append", message, hint), "warning")
    elif target.primary_key and "primary_key" not in target.site.unresolved and target.mode.needs_key:
        yield from _by_key(target, flow, output.shape(target.input))


def _by_key(target: Target, flow: RowFlow, shape: Shape) -> Iterator[Diagnostic]:
    keys = [_meanings(shape, name) for name in target.primary_key]
    for pick in flow.picks.values():
        if not all(any(_is_decided_by(pick, key, flow) for key in meanings) for meanings in keys):
            what = f"picking the latest row by another key than {listed(target.primary_key)}"
            yield pick.spot.report(_unsafe(what, flow))
    # A mode that ends missing keys does so where its input is whole.
    if target.deletes or target.delete_when or target.mode.when_changed is None:
        return
    if target.mode.when_missing is not None and not flow.is_new:
        return
    key_columns = column_names(origin for meanings in keys for origin in meanings[0].row_origins)
    for columns, spot in flow.filters.items():
        if others := sorted(columns - key_columns):
            message = f"a row that stops passing this filter on {listed(others)} stays in {shown(target.id)}"
            yield spot.report(Mistake("filter-before-merge", message, CHOOSE_DELETES), "warning")


def _meanings(shape: Shape, name: str) -> list[Traced]:
    """What a column may be. A `*` before it may give another of its name, which then keeps the name."""
    found = shape.candidates(name)
    earlier = shape.fields[: shape.fields.index(found[0])] if name.lower() in shape.named else []
    found += Shape(field for field in earlier if field.is_open).candidates(name)
    return [field.traced for field in found] or [Traced()]


def _is_decided_by(pick: Pick, key: Traced, flow: RowFlow) -> bool:
    """Whether a key is one of those that a pick goes by, or is computed from those alone."""
    other_branches = flow.watermarks.keys() - pick.sources
    origins = [origin for origin in key.row_origins if origin[0] not in other_branches]
    return not key.identities.isdisjoint(pick.keys) or all(column_digest(origin) in pick.keys for origin in origins)
