"""Finds and reads the file that each `code_ref` names."""

import os
from collections.abc import Callable, Mapping

from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Scalar
from tidegate.document.substitution import Substitution
from tidegate.document.variables import sql_syntax
from tidegate.document.wording import nearest, shown
from tidegate.loads.placement import runs_loads
from tidegate.plan.loads import Code
from tidegate.plan.write_mode import all_modes
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec


def link_code(
    spec: Spec,
    spec_file: str,
    substitution: Substitution,
    given: Mapping[str, Document],
    read: Callable[[str], Document],
) -> None:
    """`given` is the code that a project brings, by `code_ref`. `read` gives any other file as one value."""
    modes = (all_modes().get(item.text("write_mode") or "") for item in spec.targets)
    has_views = any(mode and mode.is_view for mode in modes)
    for item in [*spec.transforms, *spec.checks]:
        if (ref := item.text("code_ref")) and item.text("type") in ("sql", "python"):
            try:
                file = given.get(ref) or read(find_code(ref, os.path.dirname(spec_file)))
                if code := _code(item, ref, file, substitution, has_views):
                    spec.code[item] = code
            except Mistake as mistake:
                substitution.checker.report(item.places["code_ref"], mistake)


def find_code(ref: str, folder: str) -> str:
    paths = [os.path.join(folder, up, os.path.expanduser(ref)) for up in ("", os.pardir)]
    for path in filter(os.path.isfile, paths):
        # Past a symbolic link, a/../b is not b.
        short = os.path.normpath(path)
        return short if os.path.realpath(short) == os.path.realpath(path) else path
    homes = [home for path in paths if os.path.isdir(home := os.path.dirname(path) or ".") and os.access(home, os.R_OK)]
    near = nearest(os.path.basename(ref), [name for home in homes for name in os.listdir(home)[:200]])
    hint = "paths are relative to the spec, or to the folder above it"
    if near and near != os.path.basename(ref):
        hint = f"did you mean {shown(os.path.join(os.path.dirname(ref), near))}?"
    raise Mistake("missing-code", f"there is no file {shown(ref)}", hint)


def _code(item: Fields, ref: str, file: Document, substitution: Substitution, has_views: bool) -> Code | None:
    substitution.checker.diagnostics += file.diagnostics
    if not isinstance(file.root, Scalar):
        return None
    assert file.place.span
    path = os.path.abspath(file.place.span.file)
    if item.text("type") == "python":
        return Code(ref, path, file.root.text, file.place, original=file.root.text)
    text = substitution.known_text(file.root, file.place, sql_syntax(item.text("dialect")))
    if text is None or item.is_unknown("dialect"):
        return None
    dialect = item.text("dialect") or "duckdb"
    code = Code(ref, path, text, file.place, dialect, text, template=file.root.text)
    if code.dialect == "duckdb":
        return code
    from tidegate.sql.table_names import names_in, refuse_case_twins
    from tidegate.sql.translate import to_duckdb

    try:
        if dialect == "postgres" and '"' in text:
            refuse_case_twins(text, names_in(text, dialect), dialect)
        return code._replace(text=to_duckdb(text, code.dialect))
    except Mistake as mistake:
        # Its own database may run it. The rule `own_dialects` sees to that.
        if mistake.rule == "untranslatable" and (runs_loads(code.dialect) or has_views or item.has("target")):
            likeness = _likeness(text, code.dialect)
            return code._replace(text=likeness, refusal=mistake.message, refused_at=(mistake.word, mistake.line))
        substitution.checker.report(file.place, mistake)
        return None


def _likeness(text: str, dialect: str) -> str:
    from sqlglot import ErrorLevel
    from sqlglot.errors import SqlglotError

    from tidegate.sql.translate.parsing import parsed

    try:
        return parsed(text, dialect).sql("duckdb", unsupported_level=ErrorLevel.IGNORE)
    except (SqlglotError, RecursionError):
        return text
