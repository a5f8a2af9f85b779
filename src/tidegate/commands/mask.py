from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal

from tidegate.commands.columns import field_of, reachable_names
from tidegate.commands.declaration import Arg, Fields, Rows, command
from tidegate.commands.nested import has_one_spelling, item_tokens, item_type, struct_type, without_needless_text
from tidegate.commands.retyping import left_open
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.plan import names, types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, fresh_name, joined, literal, quoted, sql

Method = Literal["redact", "hash", "randomize"]
# A field as the user named it, and the part of that name which is still to be followed.
Route = tuple[str, str]

_RANDOM_TEXT = (types.TEXT, "left(md5(CAST(uuid() AS VARCHAR)), 16)")
_RANDOM_AMOUNT = (types.decimal(18, 2), "CAST(random() * 10000 AS DECIMAL(18,2))")
_RANDOM = {
    "integer": (types.INTEGER, "CAST(random() * 1e9 AS BIGINT)"),
    "decimal": _RANDOM_AMOUNT,
    "float": _RANDOM_AMOUNT,
    "boolean": (types.BOOLEAN, "random() < 0.5"),
    "date": (types.DATE, "DATE '1970-01-01' + CAST(random() * 20000 AS INTEGER)"),
    "timestamp": (types.TIMESTAMP, "TIMESTAMP '1970-01-01' + to_seconds(CAST(random() * 1.7e9 AS BIGINT))"),
}
_SALT = Arg(
    "A secret that goes before each cell when it is hashed.",
    when_empty="give it a value, or leave the salt out, if anyone may test a guess against the hashes",
    needs=("method", "hash"),
)


@command(
    "mask",
    example="customers.jsonl --fields email,address.zip --method hash --salt pepper",
    keeps_columns=True,
    is_repeatable=lambda arguments: arguments.get("method") != "randomize",
)
def mask(
    scope: Scope,
    rows: Rows,
    fields: Annotated[Fields, Arg("The columns to hide; a.b reaches into objects, in lists too.", short="f")],
    method: Annotated[Method, Arg("What to put in their place.")] = "redact",
    salt: Annotated[str, _SALT] = "",
) -> Relation:
    """Hide the values of some columns.

    `redact` writes `***`. `hash` writes the first 16 hex digits of the SHA-256 of the salt and the cell as it was
    written; without a salt, anyone can test a guess against it. `randomize` draws a value of the same kind that
    owes nothing to the old one. Null stays null. A column of mixed JSON values can be masked only as a whole.
    """
    masker = _Masker(partial(_hidden, method=method, salt=salt))
    columns = masker.among(rows.columns, [(field, field) for field in fields])
    for field in fields:
        if field not in masker.found:
            scope.report(names.unknown_column(field, list(reachable_names(rows)), rows.origin, "fields"))
    return rows._replace(columns=tuple(map(without_needless_text, columns)), record=None).computed()


def _hidden(column: Column, method: Method, salt: str) -> Column:
    text = as_text(column)
    if method == "hash":
        digest = sql("left(sha256({} || {}), 16)", literal(salt), text)
        return Column(column.name, types.TEXT, digest, originals=column.originals)
    if method == "redact":
        return Column(column.name, types.TEXT, sql("CASE WHEN {} IS NOT NULL THEN '***' END", text))
    if column.type == types.EMPTY:
        return left_open(column)
    type_name, drawn = _RANDOM.get(types.kind_of(column.type), _RANDOM_TEXT)
    return Column(column.name, type_name, sql("CASE WHEN {} IS NOT NULL THEN {} END", column.value, Sql(drawn)))


class _Masker:
    """Rebuilds each column that holds a masked field from its values, so that none of its old text is left."""

    def __init__(self, hide: Callable[[Column], Column]) -> None:
        self.hide = hide
        self.found: set[str] = set()

    def among(self, columns: Sequence[Column], routes: list[Route]) -> list[Column]:
        """Mask the fields that the routes reach among these columns.

        `a.b` can be a name, a path, or both. Every reading is masked, in every letter case.
        """
        known = [column.name for column in columns]
        nested = {column.name for column in columns if types.is_nested(column.type)}
        whole: dict[str, list[str]] = {}
        inner: dict[str, list[Route]] = {}

        def alike(wanted: str) -> list[str]:
            return [name for name in known if names.folded(name) == names.folded(wanted)]

        for field, path in routes:
            for name in alike(path):
                whole.setdefault(name, []).append(field)
                # flatten_nested puts copies of an object's fields beside it.
                for copy in (other for other in known if name in nested and other.startswith(f"{name}.")):
                    whole.setdefault(copy, [])
            for dot in (index for index, char in enumerate(path) if char == "."):
                for name in alike(path[:dot]):
                    inner.setdefault(name, []).append((field, path[dot + 1 :]))
        # An XML element's own text holds its children's too.
        if "#text" in known and any(not name.startswith("@") for name in (*whole, *inner)):
            whole.setdefault("#text", [])
        masked = []
        for column in columns:
            if column.name in whole:
                self.found.update(whole[column.name], (field for field, _ in inner.get(column.name, ())))
                masked.append(self.hide(column))
            else:
                masked.append(self._inside(column, inner[column.name]) if column.name in inner else column)
        return masked

    def _inside(self, column: Column, routes: list[Route]) -> Column:
        kind = types.kind_of(column.type)
        if kind == "empty":
            self.found.update(field for field, _ in routes)
            return left_open(column)
        if kind == "list":
            variable, index, tokens = (Sql(fresh_name()) for _ in range(3))
            item = Column(column.name, item_type(column.type), variable)
            if column.text and not has_one_spelling(item.type):
                token = sql("{}[{}]", tokens, index).relying_on(column.text.guesses)
                item = item._replace(text=token, spelling=Spelling.TOKEN)
            item = self._inside(item, routes)
            value = sql("list_transform({}, lambda {}, {}: {})", column.value, variable, index, item.value)
            if column.text and tokens.text in item.value.text:
                # The list's text is taken apart once, not for each use of each item.
                value = sql("list_transform([{}], lambda {}: {})[1]", item_tokens(column.text), tokens, value)
            return Column(column.name, f"{item.type}[]", value)
        if fields := types.fields_of(column.type):
            members = self.among([field_of(column, *field)._replace(name=field[0]) for field in fields.items()], routes)
            packed = joined(sql("{} := {}", Sql(quoted(member.name)), member.value) for member in members)
            value = sql("CASE WHEN {} IS NOT NULL THEN struct_pack({}) END", column.value, packed)
            return Column(column.name, struct_type({member.name: member.type for member in members}), value)
        if kind in ("mixed", "object"):
            field = routes[0][0]
            message = f"cannot be sure to find every {shown(field)}: {shown(column.name)} has no fixed set of fields"
            raise Mistake("type-mismatch", message, "mask it as a whole", argument="fields", word=field)
        # That it holds no objects is a guess.
        return column._replace(text=column.text.relying_on(column.value.guesses) if column.text else None)
