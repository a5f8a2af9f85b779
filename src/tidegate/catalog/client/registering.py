"""Registers pipelines and connections."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tidegate.artifacts.generation.metadata import LINEAGE_KEY
from tidegate.catalog.client.remote import Catalog, CatalogReply
from tidegate.document import nodes
from tidegate.document.diagnostic import Diagnostic, Mistake, in_file_order
from tidegate.document.nodes import Document, Place
from tidegate.plan.results import Generation, Registered, Registration
from tidegate.spec.settings import without_passwords

# No load is waiting, and the catalog validates what it is sent.
_SECONDS = 30


def register_pipelines(catalog: Catalog, files: Sequence[tuple[str, Document]], generation: Generation) -> Registration:
    """Registers the files, each given with its document. `generation` has a pipeline for each, or none at all."""
    found, done = list(generation.diagnostics), []
    try:
        for (file, document), made in zip(files, generation.pipelines, strict=False):
            content = made.files["metadata/pipeline.json"]
            if original := _as_first_generated(file, content):
                # Its warnings were given then. New ones would be about data that is not in its folder.
                found = [item for item in found if not (item.span and item.span.file == file)]
            answer = catalog.ask("/pipelines/", original or content, _SECONDS)
            match answer.body:
                case _ if not answer.ok:
                    found += in_file_order(_refusal(answer, without_passwords(document)))
                case {"version": int(version), "created": bool(created)}:
                    done.append(Registered(made.name, version, created))
                case _:
                    raise catalog.nonsense()
    except Mistake as mistake:
        found.append(Place().report(mistake))
    return Registration(tuple(catalog.secrets.hide_in(dict.fromkeys(found))), tuple(done))


def register_connection(catalog: Catalog, name: str, kind: str, config: Mapping[str, str]) -> bool:
    """Registers a connection, and says whether it is new. Raises Mistake."""
    answer = catalog.ask("/connections/", {"id": name, "type": kind, "config": dict(config)}, _SECONDS)
    if not answer.ok:
        hint = "; ".join(dict.fromkeys(str(item.get("hint") or "") for item in _errors(answer)))
        message = f"the catalog refused the connection: {answer.detail}"
        hide = catalog.secrets.hide_in_message
        raise Mistake("catalog-refused", hide(message), hide(hint))
    if not (isinstance(answer.body, dict) and answer.body.get("id") == name):
        raise catalog.nonsense()
    return answer.status == 201


def _as_first_generated(file: str, made_anew: bytes) -> bytes | None:
    """An unedited pipeline.json keeps its lineage, which was traced where the data files are."""
    with contextlib.suppress(OSError, ValueError):
        given = json.loads(content := Path(file).read_bytes())
        if LINEAGE_KEY in given and given | {LINEAGE_KEY: None} == json.loads(made_anew) | {LINEAGE_KEY: None}:
            return content
    return None


def _errors(answer: CatalogReply) -> Iterator[dict[str, Any]]:
    """Gives the errors in a refusal. Its warnings are those that we have given already."""
    listed = answer.body.get("diagnostics")
    if not isinstance(listed, list):
        return
    for item in listed:
        if isinstance(item, dict) and item.get("severity") == "error" and item.keys() >= {"rule", "message"}:
            yield item


def _refusal(answer: CatalogReply, document: Document) -> list[Diagnostic]:
    found = [
        _place_of(str(item.get("path") or ""), document).report(
            Mistake(str(item["rule"]), str(item["message"]), str(item.get("hint") or ""))
        )
        for item in _errors(answer)
    ]
    return found or [document.place.report(Mistake("catalog-refused", f"the catalog refused it: {answer.detail}"))]


def _place_of(path: str, document: Document) -> Place:
    """The catalog's line numbers are those of pipeline.json, but its paths hold for the user's file too."""
    node, place = document.root, document.place
    for key, index in re.findall(r"([^.\[\]]+)|\[(\d{1,9})\]", path):
        if isinstance(node, nodes.Mapping) and key in node.entries:
            node = node.entries[key][1]
            place = place.key(key, node)
        elif isinstance(node, nodes.Sequence) and index and int(index) < len(node.items):
            node = node.items[int(index)]
            place = place.item(int(index), node)
        else:
            break
    return place if document.code else Place(path, place.span, place.lines)
