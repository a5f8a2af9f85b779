"""Tells our files from the other YAML in a repository, and finds the pipelines that may read a file."""

import itertools
import os
import re
from collections.abc import Iterator

from tidegate.commands.registry import ALIASES, top_level_names
from tidegate.document.loader import load_text, parse_document
from tidegate.document.nodes import Mapping, Node, Scalar, Sequence
from tidegate.lsp.texts import is_yaml
from tidegate.project.finding import is_project_file

# A search of the editor's folder ends after this many files.
MAX_SEARCHED = 20_000

_MAX_REPAIRS = 3
# A text with none of these keys is not worth parsing on each keystroke.
_OUR_KEY = re.compile(r"""(?:steps|pipeline|connection_ref)["']?\s*:""")
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "__pycache__", "venv")
# Larger YAML and JSON files are taken for data, and are not searched.
_MAX_SEARCHED_BYTES = 1_000_000


def is_pipeline(path: str, text: str) -> bool:
    """Whether a text is surely a project file, a spec or a step file.

    Keys such as `steps` and `sources` do not tell, as CI systems and dbt have them too.
    """
    if is_project_file(path):
        return True
    if not (is_yaml(path) and _OUR_KEY.search(text) and isinstance(root := _readable_start(text), Mapping)):
        return False
    if any(map(_is_step, _records(root, "steps"))):
        return True
    if any("connection_ref" in record.entries for key in ("sources", "targets") for record in _records(root, key)):
        return True
    header = value_of(root, "pipeline")
    has_section = any(isinstance(value_of(root, key), Sequence) for key in ("connections", "sources", "targets"))
    return has_section and isinstance(header, Mapping) and "name" in header.entries


def value_of(node: Node | None, key: str) -> Node | None:
    return node.entries[key][1] if isinstance(node, Mapping) and key in node.entries else None


def pipelines_naming(path: str, folder: str) -> Iterator[str]:
    """The pipeline files below a folder that name this file, and the projects that reach out of their folders."""
    name = os.path.basename(path)
    for other in filter(is_yaml, itertools.islice(_files_below(folder), MAX_SEARCHED)):
        if not os.path.isfile(other) or os.path.getsize(other) > _MAX_SEARCHED_BYTES:
            continue
        if isinstance(root := load_text(other).root, Scalar):
            may_read = name in root.text or (is_project_file(other) and "../" in root.text)
            if may_read and is_pipeline(other, root.text):
                yield other


def _files_below(folder: str) -> Iterator[str]:
    for home, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _FOREIGN_FOLDERS)
        yield from (os.path.join(home, name) for name in sorted(names))


def _readable_start(text: str) -> Node | None:
    """The document, or what stands above its first syntax error."""
    for _ in range(_MAX_REPAIRS):
        document = parse_document("", text)
        if document.root or not document.place.span:
            return document.root
        text = "\n".join(document.place.lines[: document.place.span.line - 1])
    return None


def _records(root: Mapping, key: str) -> list[Mapping]:
    section = value_of(root, key)
    return [item for item in section.items if isinstance(item, Mapping)] if isinstance(section, Sequence) else []


def _is_step(record: Mapping) -> bool:
    if not isinstance(command := value_of(record, "command"), Scalar):
        return False
    if isinstance(value_of(record, "args"), Mapping):
        return True
    return "name" in record.entries and (command.text in ALIASES or command.text in top_level_names())
