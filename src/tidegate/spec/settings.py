"""The variables and passwords in connections' settings, which stay unexpanded in the plan."""

import re
from urllib.parse import unquote

from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Mapping, Node, Place, Sequence
from tidegate.document.secrets import is_secret_name, passwords_in_url
from tidegate.document.substitution import Substitution
from tidegate.document.variables import Reference, parse
from tidegate.document.wording import nearest, shown
from tidegate.plan.loads import SECRET_SUFFIX
from tidegate.spec.outline import Spec

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_VARIABLE_WITH_DEFAULT = re.compile(r"\$\{\w+:-")


def passwords_in(key: str, text: str) -> list[str]:
    """The parts of a setting that are passwords."""
    if is_secret_name(key) and not key.endswith(SECRET_SUFFIX):
        return [text]
    if "://" not in text and "=" not in text:
        return []
    # The colon of ${name:-default} does not end a user's name.
    return passwords_in_url(_VARIABLE_WITH_DEFAULT.sub("${name-", text))


def is_literal(text: str) -> bool:
    """Whether any of it is written in the file, if only as a default."""
    try:
        return any(not isinstance(part, Reference) or part.default for part in parse(text))
    except Mistake:
        return True


def look_up_settings(spec: Spec, substitution: Substitution) -> list[str]:
    """Report what is unset, and give the passwords. A run reports only the connections that it opens."""
    passwords = []
    for connection in spec.connections.values():
        for key, written in connection.config.items():
            place = connection.site.keys.get(key, Place())
            if not (value := _value(key, written, place, substitution)):
                continue
            passwords += passwords_in(key.removesuffix(SECRET_SUFFIX), value)
            if key.endswith(SECRET_SUFFIX):
                passwords.append(value)
    return [*passwords, *map(unquote, passwords)]


def _value(key: str, written: str, place: Place, substitution: Substitution) -> str | None:
    checker, severity = substitution.checker, substitution.missing
    try:
        text, missing = substitution.variables.expand(written)
    except Mistake as mistake:
        checker.report(place, mistake)
        return written
    # Where they are errors, the run reports them when it opens the connection.
    reported = [] if severity == "error" else missing
    for reference in reported:
        if any(map(is_literal, passwords_in(key, written))) and not reference.written.startswith("${"):
            # What follows a dollar sign may be the rest of a password.
            hint = "write $$ for a dollar sign"
            checker.report(place, Mistake("unset-variable", "a variable here has no value", hint), severity)
        else:
            substitution.report_missing(reference, place)
    if not key.endswith(SECRET_SUFFIX):
        return text if is_literal(text) or not missing else None
    environment = substitution.variables.environment
    if VARIABLE_NAME.fullmatch(text) and text not in environment and severity != "error":
        # A name in small letters may be the secret itself, written there by mistake.
        name = shown(text) if text.isupper() else "that this names"
        unset = Mistake("unset-variable", f"the environment variable {name} is not set", "set it before the run")
        checker.report(place, unset, severity)
    return environment.get(text)


def without_passwords(document: Document) -> Document:
    """The document, with stars for the passwords in the lines that messages show. Columns stay where they are."""
    if document.code is not None:
        # A project's files have each been through here.
        return document
    lines = list(document.place.lines)
    starred: dict[int, list[str]] = {}
    pending: list[tuple[str, Node]] = [("", document.root)] if document.root else []
    while pending:
        key, node = pending.pop()
        if isinstance(node, Mapping):
            for name, (_, value) in node.entries.items():
                is_misspelt = key == "config" and nearest(name, ["password"]) and not name.endswith(SECRET_SUFFIX)
                if name not in ("columns", "types"):
                    pending.append(("password" if is_misspelt else name, value))
        elif isinstance(node, Sequence):
            pending += [(key, item) for item in node.items]
        elif (span := node.span) and any(map(is_literal, passwords_in(key, node.text))):
            for index in range(span.line - 1, min(span.end_line, len(lines))):
                line = starred.get(index) or starred.setdefault(index, list(lines[index]))
                start = span.column - 1 if index == span.line - 1 else 0
                end = span.end_column - 1 if index == span.end_line - 1 else len(line)
                line[start:end] = "*" * len(line[start:end])
    for index, line in starred.items():
        lines[index] = "".join(line)
    diagnostics = [
        item._replace(source_line=lines[item.span.line - 1]) if item.span else item for item in document.diagnostics
    ]
    return Document(document.root, Place("", document.place.span, tuple(lines)), diagnostics)
