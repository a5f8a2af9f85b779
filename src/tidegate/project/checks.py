"""Writes out a project's short checks as those of a spec."""

import itertools
import re

from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Mapping, Scalar, Sequence, is_empty
from tidegate.document.wording import nearest, shown, suggestion
from tidegate.project.draft import Draft
from tidegate.project.records import Record, file_of
from tidegate.spec.schema import expanded_schema
from tidegate.sql.cut_values import cut_value, is_cut_sql
from tidegate.sql.table_names import quoted_name
from tidegate.sql.tokens import plain_tokens

# `unique: id` is short for `type: unique, column: id`.
COLUMN_TYPES = ("not_null", "unique", "freshness")
# Their values are SQL, in place of a `code_ref`.
INLINE_KEYS = ("condition", "sql")

# The first of these keys that a check has tells its type.
_TELLING_KEYS = {
    "code_ref": "sql",
    "values": "accepted_values",
    "to": "relationship",
    "pattern": "pattern",
    "max_delay_minutes": "freshness",
    "min": "range",
    "max": "range",
}
_ID_LENGTH = 100


def checks_in(entry: Entry | None) -> list[Entry]:
    """The items of a list of checks, or the one that stands in its place."""
    if entry is None:
        return []
    node, place = entry
    if not isinstance(node, Sequence):
        return [entry]
    return [Entry(item, place.item(index, item)) for index, item in enumerate(node.items) if not is_empty(item)]


def joined_columns(default: Record, own: Record) -> Entry | None:
    """The `columns` of both, in which the checks add up. None unless both have such a mapping."""
    if not all(
        record.has("columns") and isinstance(record.entries["columns"].node, Mapping) for record in (default, own)
    ):
        return None
    joined, later = (Record.read(record.entries["columns"], Checker()) for record in (default, own))
    earlier = dict(joined.entries)
    joined.update(later)
    for name in filter(later.has, earlier):
        column, added = _column(earlier[name]), _column(later.entries[name])
        checks = [*checks_in(column.pop("checks")), *checks_in(added.pop("checks"))]
        if checks:
            column.update(added)
            column.put_items("checks", checks)
            joined.entries[name] = column.entry()
    return joined.entry()


def _column(entry: Entry) -> Record:
    """What `columns` says of one column, whose short form is its description."""
    if isinstance(entry.node, Mapping):
        return Record.read(entry, Checker())
    column = Record(entry.place)
    column.entries["description"] = entry
    return column


def add_checks(draft: Draft) -> None:
    """Moves the checks that targets and their columns carry to `checks`, and fills in what each leaves out."""
    checks = draft.section("checks")
    dialects = {record.text("id"): record for record in draft.section("transforms") if record.has("dialect")}
    for target in draft.section("targets"):
        if target.is_frozen:
            checks += draft.models[target].checks
            continue
        carried = _carried_by(draft, target)
        if target in draft.models:
            draft.models[target].checks = carried
        for check in carried:
            if check.has("target"):
                hint = "remove it, or move the check to 'checks:' in tidegate.yml"
                draft.checker.error(check.key_place("target"), "unused-key", "this check has a target already", hint)
            check.put("target", target.text("id"), check.place)
            is_sql = any(map(check.has, (*INLINE_KEYS, "code_ref")))
            if is_sql and not check.has("dialect") and (transform := dialects.get(target.text("input"))):
                check.update(transform, ["dialect"])
            checks.append(check)
    taken = {draft.id_of(check).lower() for check in checks}
    counts: dict[str, int] = {}
    complete = []
    for check in checks:
        if check.is_frozen:
            complete.append(check)
            continue
        try:
            words = _write_out(draft, check)
        except Mistake as mistake:
            draft.checker.report(check.key_place(mistake.argument), mistake)
            continue
        if not check.has("id"):
            name = stem = "_".join(re.findall(r"[A-Za-z0-9_]+", words))[:_ID_LENGTH]
            while name.lower() in taken:
                counts[stem] = counts.get(stem, 1) + 1
                name = f"{stem}_{counts[stem]}"
            taken.add(name.lower())
            check.put("id", name)
        complete.append(check)
    checks[:] = complete


def _carried_by(draft: Draft, target: Record) -> list[Record]:
    found = []
    if target.has("columns") and isinstance(target.entries["columns"].node, Mapping):
        columns = Record.read(target.entries["columns"], draft.checker)
        for name, entry in columns.entries.items():
            if not isinstance(entry.node, Mapping):
                continue
            column = Record.read(entry, draft.checker)
            for item in checks_in(column.pop("checks")):
                is_type = isinstance(item.node, Scalar) and item.node.text.isidentifier()
                check = _read(draft, item, "type" if is_type else "condition")
                if not any(map(check.has, ("column", "code_ref", *INLINE_KEYS))):
                    check.put("column", [name.replace("$", "$$")], columns.key_place(name))
                found.append(check)
            columns.entries[name] = column.entry()
        target.entries["columns"] = columns.entry()
    own = [_read(draft, item, "condition") for item in checks_in(target.pop("checks"))]
    for before, check in itertools.pairwise(own):
        _refuse_stray_column(draft, before, check)
    return found + own


def _refuse_stray_column(draft: Draft, before: Record, check: Record) -> None:
    """In `[not_null: a, b]`, YAML makes b a check of its own, which would pass for a condition."""
    kind = next((kind for kind in COLUMN_TYPES if before.text(kind)), None)
    name, first, second = check.text("condition") or "", before.place.span, check.place.span
    if kind and name.isidentifier() and first and second and (first.file, first.line) == (second.file, second.line):
        hint = f"write {kind}: [{before.text(kind)}, {name}], or else the condition {name} = true"
        draft.checker.error(check.place, "bad-value", f"{shown(name)} is not among the columns of '{kind}'", hint)


def _read(draft: Draft, item: Entry, plain_key: str) -> Record:
    """`plain_key` is what a check means that is only a text."""
    if not isinstance(item.node, Scalar):
        return Record.read(item, draft.checker)
    check = Record(item.place)
    check.entries[plain_key] = item
    return check


def _write_out(draft: Draft, check: Record) -> str:
    """Gives the check its type and its code. Returns the words for its id."""
    shorts = [key for key in (*COLUMN_TYPES, *INLINE_KEYS) if key in check.entries]
    subject = " ".join(check.texts("column"))
    if shorts:
        short = shorts[0]
        clashing = [*shorts[1:], *filter(check.has, ("code_ref",) if short in INLINE_KEYS else ("type", "column"))]
        if clashing:
            message = f"a check takes '{short}' or '{clashing[0]}'"
            raise Mistake("bad-value", message, "keep one, or write two checks", argument=clashing[0])
        if not check.has(short):
            raise Mistake("missing-key", "the value is missing", "write one, or remove the check", argument=short)
        if short in COLUMN_TYPES:
            check.put("type", short, check.key_place(short))
            check.entries["column"] = check.entries[short]
            subject = " ".join(check.texts("column"))
        else:
            subject = _add_inline_code(draft, check, short)
        check.pop(short)
    elif check.has("code_ref"):
        subject = (check.text("code_ref") or "").rpartition("/")[2].removesuffix(".sql")
    if not check.has("type"):
        check.put("type", _type_of(check))
    kind = check.text("type") or ""
    words = subject if kind == "sql" and subject else f"{kind} {subject}"
    return f"{check.text('target') or ''} {words}"


def _type_of(check: Record) -> str:
    for key, kind in _TELLING_KEYS.items():
        if check.has(key):
            return "row_count" if kind == "range" and not check.has("column") else kind
    known = [*expanded_schema()["properties"]["checks"]["items"]["properties"], *COLUMN_TYPES, *INLINE_KEYS]
    forms = "write it as {unique: id}, {column: status, values: [a, b]} or {column: id, to: orders}, or add 'type:'"
    for key in check.entries:
        if key not in known and not key.startswith("x-"):
            is_type = key.startswith(("accepted", "relation", "range", "row_count"))
            hint = suggestion(key, known, "keys") if nearest(key, known) and not is_type else forms
            raise Mistake("unknown-key", f"unknown key {shown(key)}", hint, argument=key)
    raise Mistake("missing-key", "cannot tell what this check tests", forms)


def _is_balanced(condition: str) -> bool:
    """If not, it would close the brackets that it is put in."""
    steps = ({"(": 1, ")": -1}.get(token, 0) for token in plain_tokens(condition, "duckdb"))
    depths = list(itertools.accumulate(steps, initial=0))
    return min(depths) == 0 == depths[-1]


def _add_inline_code(draft: Draft, check: Record, key: str) -> str:
    """Turns a condition or a query into the check's code. Returns the words for its id."""
    node, place = check.entries[key]
    if not isinstance(node, Scalar):
        raise Mistake("wrong-type", f"'{key}' takes SQL as one text", "put it in quotes", argument=key)
    text, words = node.text, "sql"
    dialect = draft.expanded(check.text("dialect")).strip().lower()
    if is_cut_sql(text, place, "postgres" if dialect == "postgresql" else dialect):
        raise cut_value(key)
    if key == "condition":
        if text in COLUMN_TYPES:
            raise Mistake("missing-key", f"'{text}' needs a column", f"write it as '{text}: id'", argument=key)
        if not _is_balanced(text):
            hint = "within [ ], put a condition that holds a comma in quotes"
            raise Mistake("sql-syntax", "the brackets of this condition do not match", hint, argument=key)
        table = quoted_name(draft.expanded(check.text("target")), draft.expanded(check.text("dialect")))
        # As in SQL's own CHECK, a row for which it is null passes. The line break ends any comment.
        text, words = f"SELECT * FROM {table} WHERE NOT ({text}\n)", text
    assert place.span
    ref = stem = f"{draft.ref_of(file_of(place))}:{place.span.line}"
    if ref in draft.written_code:
        # A default's check stands once, for many models.
        ref = f"{stem}:{place.span.column} of {check.text('target')}"
    draft.written_code[draft.expanded(ref)] = Document(Scalar(text, place.span), place, [])
    check.put("code_ref", ref, place)
    return words
