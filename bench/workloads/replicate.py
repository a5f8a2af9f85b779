"""50 tables by a project's `replicate`, against the same sources and targets written out in a spec."""

import json
from collections.abc import Iterator

from workloads.testbed import INCREMENTAL, MERGE, OURS, Result, Testbed, postgres_at, require_same

# The keys of `replicate`, and those that they stand for in a source and in a target.
_MODES = {
    "in full": ({}, {}, {"write_mode": "overwrite", "primary_key": ["id"]}),
    "by watermark": ({"watermark_column": "updated_at"}, INCREMENTAL, MERGE | {"deletes": "remove"}),
}


def run(bed: Testbed) -> Iterator[Result]:
    source = bed.database("replicated")
    sizes = {f"t{number}": bed.scaled(2000 if number % 10 else 100_000) for number in range(50)}
    source.fill(sizes)
    source.psql(*(f"ALTER TABLE {name} ADD PRIMARY KEY (id)" for name in sizes))
    targets = {OURS: bed.database("replicated_project"), "spec": bed.database("replicated_spec")}
    sides = {OURS: lambda: bed.tidegate_on("project"), "spec": lambda: bed.tidegate("replicated")}
    (bed.folder / "project").mkdir(exist_ok=True)

    def clear(turn: int) -> None:
        for target in targets.values():
            target.clear()

    for mode, (keys, of_source, of_target) in _MODES.items():
        bed.write_spec(
            "replicated",
            {"source": postgres_at(source), "target": postgres_at(targets["spec"])},
            sources=[{"id": f"{name}_in", "connection_ref": "source", "object": name, **of_source} for name in sizes],
            targets=[
                {"id": name, "connection_ref": "target", "object": name, "input": f"{name}_in", **of_target}
                for name in sizes
            ],
        )
        spec = json.loads((bed.folder / "replicated.json").read_text())
        spec["connections"][1]["config"]["url"] = targets[OURS].url
        item = {"from": "source", "to": "target", "tables": ["public.*"], **keys}
        project = {"pipeline": spec["pipeline"], "connections": spec["connections"], "replicate": [item]}
        (bed.folder / "project" / "tidegate.yml").write_text(json.dumps(project))
        for name, before in ((f"50 tables replicated {mode}", clear), ("The same, again", lambda turn: None)):
            times = bed.in_turns(sides, before)
            require_same(name, {side: each.checksums(*sizes) for side, each in {"source": source, **targets}.items()})
            yield Result(name, times, "spec", 1.1)
