"""`pipeline.json`: the document as a pipeline file that needs nothing outside its generated folder."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from tidegate.artifacts.generation.copies import FolderContent, copy_code
from tidegate.document import nodes
from tidegate.document.diagnostic import Mistake
from tidegate.document.loader import MAX_BYTES
from tidegate.document.nodes import Node, Scalar, Sequence
from tidegate.plan.graph import CODE_KEY, Plan
from tidegate.plan.replication import REPLICATIONS_KEY

LINEAGE_KEY = "x-lineage"

# The values that JSON spells as they were typed. 1.10 and 007 stay text.
_PLAIN = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}")


def pipeline_json(plan: Plan, root: Node, overrides: Mapping[str, str], lineage: object, files: FolderContent) -> bytes:
    """Gives the content of `pipeline.json`, and adds the copies of the code to `files`."""
    document = _own_keys_dropped(_as_typed(root))
    document["pipeline"] = _own_keys_dropped(document["pipeline"]) | {"name": plan.name}
    for section in ("connections", "sources", "transforms", "targets", "checks"):
        if plan.loads and document.get(section):
            document[section] = list(map(_own_keys_dropped, document[section]))
    if overrides:
        # A dollar sign from outside is data, but one in the file starts a variable.
        given = {name: overrides[name].replace("$", "$$") for name in sorted(overrides)}
        document["variables"] = (document.get("variables") or {}) | given
    copy_code(plan, document, files)
    copies = sorted(path for path in files.content if path.startswith("code/"))
    document[CODE_KEY] = {path: f"sha256:{hashlib.sha256(files.content[path]).hexdigest()}" for path in copies}
    if plan.loads and plan.loads.replications:
        document[REPLICATIONS_KEY] = [replication.as_json() for replication in plan.loads.replications]
    content = as_json(document | {LINEAGE_KEY: lineage})
    if len(content) > MAX_BYTES:
        raise Mistake("too-large", "pipeline.json would be larger than 10 MB", "split the pipeline")
    return content


def as_json(document: Mapping[str, Any]) -> bytes:
    """One line for each item of a list, so that a diff shows which has changed."""
    return f"{_lines(document, '')}\n".encode()


def _lines(value: object, indent: str) -> str:
    inner = f"{indent}  "
    if value and isinstance(value, dict):
        entries = ",\n".join(f"{inner}{json.dumps(key)}: {_lines(item, inner)}" for key, item in value.items())
        return f"{{\n{entries}\n{indent}}}"
    if value and isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in value) + f"\n{indent}]"
    return json.dumps(value)


def _as_typed(node: Node) -> Any:
    if isinstance(node, nodes.Mapping):
        return {key: _as_typed(value) for key, (_, value) in node.entries.items()}
    if isinstance(node, Sequence):
        return [_as_typed(item) for item in node.items]
    assert isinstance(node, Scalar)
    if node.is_null:
        return None
    return json.loads(node.text) if node.is_unquoted and _PLAIN.fullmatch(node.text) else node.text


def _own_keys_dropped(record: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the `x-` keys: their anchors have been written out, and they may hold passwords."""
    return {key: value for key, value in record.items() if not key.startswith("x-") and key != "$schema"}
