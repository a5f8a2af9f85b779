"""The list of rules. Linking reports the rest: see producers.py, order.py and code.py."""

import pkgutil
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.loads import Loads
from tidegate.spec.outline import Spec

# These need nothing but the document.
_DOCUMENT_RULES = (
    "header:header",
    "unique_ids:unique_ids",
    "references:known_inputs",
    "references:known_targets",
    "references:known_connections",
    "connections:connection_settings",
    "connections:no_passwords",
    "connections:matching_types",
    "shared_objects:shared_objects",
    "source_queries:source_queries",
    "finishing:finishing",
    "triggers:triggers",
    "cut_values:cut_values",
    "check_keys:check_keys",
    "repeated_columns:repeated_columns",
    "unused:unused_nodes",
    "unused:unused_connections",
    "unused:unused_keys",
    "file_keys:file_keys",
)

# These need the code files, or what is installed.
_CODE_RULES = (
    "connections:drivers_installed",
    "connections:connectors_agree",
    "python_code:python_code",
    "own_dialects:own_dialects",
    "change_capture:change_capture",
    # This parses the SQL for those after it.
    "sql_tables:one_select",
    "sql_tables:reads_its_inputs",
    "check_queries:check_queries",
    "incremental_safety:incremental_safety",
    "deletes:deletes",
    "shared_chance:shared_chance",
    "refreshes:refreshes",
    "views:views",
    "side_tables:side_tables",
)


def check_document(spec: Spec) -> Iterator[Diagnostic]:
    for location in _DOCUMENT_RULES:
        yield from pkgutil.resolve_name(f"{__package__}.{location}")(spec)


def check_code(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    for location in _CODE_RULES:
        yield from pkgutil.resolve_name(f"{__package__}.{location}")(spec, loads)
