"""Applies the rules that need no files or engine to a pipeline or connection, with none of the server's environment."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tidegate.artifacts.generation.metadata import LINEAGE_KEY
from tidegate.artifacts.generation.passwords import Redaction, child
from tidegate.artifacts.lineage.building import lineage_of
from tidegate.catalog.server.errors import Invalid
from tidegate.catalog.store.pipelines import Submission
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors, in_file_order
from tidegate.document.loader import parse_document
from tidegate.document.nodes import Document, Mapping, Node, Scalar, Sequence
from tidegate.plan import paths
from tidegate.plan.binding import Binding
from tidegate.plan.graph import CODE_KEY, Plan
from tidegate.plan.loads import Connection
from tidegate.spec.compiler import compile_spec
from tidegate.spec.outline import FindConnection
from tidegate.spec.recognition import is_spec
from tidegate.spec.settings import is_literal, passwords_in
from tidegate.steps.compiler import compile_steps

_FILE = "pipeline.json"
_UNBOUND = Binding(())
_ENVIRONMENT_VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)\b")
_PASSWORD = Mistake(
    "password-in-file",
    "the catalog stores no secret, and one is written here",
    "refer to an environment variable, as in ${PG_PASSWORD} or 'password_secret: PG_PASSWORD'",
)


class _DeclaredColumn(BaseModel, extra="allow"):
    name: str
    type: str | None = None


class _Node(BaseModel, extra="allow"):
    id: str
    kind: str
    type: str = ""
    connection: str | None = None
    object: str | None = None
    columns: list[_DeclaredColumn] = []
    description: str = ""
    column_descriptions: dict[str, str] = {}


class _Link(BaseModel):
    start: str = Field(alias="from")
    to: str


class _SentLineage(BaseModel):
    nodes: list[_Node]
    edges: list[_Link]
    columns: list[_Link] = []


def admit_pipeline(text: str, find_connection: FindConnection) -> Submission:
    """Compile a pipeline that was sent for registration. Raises Invalid if it breaks a rule."""
    document = _without_secrets(parse_document(_FILE, text))
    # Numbers count as they were typed: 1.10 is not 1.1.
    content = json.loads(text, parse_float=str)
    try:
        with paths.of_another_machine():
            plan = _compiled(document, text, find_connection)
            lineage = _lineage(plan, content.get(LINEAGE_KEY))
    except Mistake as mistake:
        raise Invalid([document.place.report(mistake)]) from None
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return Submission(plan, text, digest, lineage)


def admit_connection(item: dict[str, Any]) -> Connection:
    """Check a connection as it would be checked in a spec. Raises Invalid if it breaks a rule."""
    document = _without_secrets(parse_document(_FILE, json.dumps({"connections": [item]})))
    with paths.of_another_machine():
        plan, found = compile_spec(f"/{_FILE}", document, {}, {}, "note", reads_files=False)
    own = [
        error._replace(span=None, path=error.path.partition(".")[2])
        for error in found
        if error.severity == "error" and error.path.startswith("connections")
    ]
    # A value in the wrong setting may be a password, and the rules quote what they find.
    values = [repr(str(value)) for value in item["config"].values()]
    if own:
        raise Invalid(
            error._replace(message="this value is not valid")
            if error.rule == "bad-value" and any(value[:20] in error.message for value in values)
            else error
            for error in own
        )
    if "$" in item["id"] + item["type"] or not (plan.loads and item["id"] in plan.loads.connections):
        raise Mistake("bad-value", "write the connection's id and type as plain names")
    return plan.loads.connections[item["id"]]


def _compiled(document: Document, text: str, find_connection: FindConnection) -> Plan:
    assert document.root
    # Where it runs, $DATA may be set, so it is not taken for the name of a step.
    environment = dict.fromkeys(_ENVIRONMENT_VARIABLE.findall(text))
    if is_spec(document.root):
        plan, found = compile_spec(f"/{_FILE}", document, {}, environment, "note", find_connection, reads_files=False)
    else:
        plan, found = compile_steps(f"/{_FILE}", document, {}, environment, "note")
    if has_errors(found):
        raise Invalid(in_file_order(plan.secrets.hide_in(found)))
    name = child(child(document.root, "pipeline"), "name")
    if not (isinstance(name, Scalar) and re.fullmatch(r"(?!\.+$)[^/]{1,200}", name.text) and name.text.isprintable()):
        message = "the catalog needs the pipeline's name, of up to 200 characters and with no slash"
        raise Mistake("bad-name", message, "write it under 'pipeline:'")
    return plan


def _lineage(plan: Plan, sent: object) -> dict[str, Any]:
    if sent is None:
        return lineage_of(plan, _UNBOUND)
    try:
        lineage = _SentLineage.model_validate(sent).model_dump(by_alias=True, exclude_unset=True)
    except ValidationError:
        raise Mistake("bad-value", f"'{LINEAGE_KEY}' is not lineage", "generate the pipeline again") from None
    if not plan.loads:
        return {"columns": []} | lineage
    # A spec itself says what it reads and writes. Only its columns need the code.
    own, given = lineage_of(plan, _UNBOUND), {node["id"]: node for node in lineage["nodes"]}
    facts = ("kind", "type", "connection", "object", "description", "column_descriptions")
    nodes = [given.get(node["id"], node) | {key: node[key] for key in facts if key in node} for node in own["nodes"]]
    return {"nodes": nodes, "edges": own["edges"], "columns": lineage.get("columns", [])}


def _without_secrets(document: Document) -> Document:
    """Refuse a document that holds a password. This comes before the other rules, whose messages quote the document."""
    if not isinstance(document.root, Mapping):
        not_an_object = document.place.report(Mistake("wrong-type", "expected a JSON object", "send pipeline.json"))
        raise Invalid(document.diagnostics or [not_an_object])
    # A repeated key hides one of its values from the search.
    if has_errors(document.diagnostics):
        raise Invalid(document.diagnostics)
    spans = [item.span for item in Redaction(document, {}).warnings] + [node.span for node in _stray(document.root)]
    if spans:
        rule, message, hint = _PASSWORD.rule, _PASSWORD.message, _PASSWORD.hint
        raise Invalid(in_file_order(Diagnostic("error", rule, message, hint, span) for span in spans))
    return document


def _stray(node: Node, key: str = "", is_setting: bool = False) -> Iterator[Node]:
    """Passwords that `generate` would not take out: in any URL, in an odd setting, or under the user's x- keys."""
    if isinstance(node, Mapping):
        for name, (_, value) in node.entries.items():
            is_own = name.startswith("x-") and name not in (LINEAGE_KEY, CODE_KEY)
            yield from _stray(value, name, is_setting or is_own or name == "config")
    elif isinstance(node, Sequence):
        for item in node.items:
            yield from _stray(item, key, is_setting)
    elif not node.is_null:
        found = [password for word in node.text.split() if "://" in word for password in passwords_in("", word)]
        found += passwords_in(key, node.text) if is_setting else []
        if any(is_literal(password) and password != "***" for password in found):
            yield node
