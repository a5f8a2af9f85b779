"""Turns an argument's text into the value that its command takes."""

import re
from collections.abc import Callable
from typing import Any

from tidegate.commands.declaration import Kind, Parameter
from tidegate.commands.shared_arguments import FILE_SETTINGS, INPUT_SETTINGS
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Mapping, Node, Scalar, Sequence
from tidegate.document.wording import shown, suggestion
from tidegate.formats.text_arguments import conflicting_arguments

FLAG_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}

Expand = Callable[[Scalar], str]


def value_of(parameter: Parameter, node: Node, expand: Expand) -> Any:
    """Parse and check an argument. None stands for an argument that is not given."""
    check = parameter.arg.check or (lambda text: text)
    if parameter.kind is Kind.PAIRS:
        return {key: check(value) for key, value in _pairs(node, expand)} or None
    if parameter.kind is Kind.FIELDS:
        is_list = isinstance(node, Sequence)
        texts = texts_of(node, expand) if is_list else [part.strip() for part in _text(node, expand).split(",")]
        return tuple(map(check, filter(None, texts))) or None
    if parameter.kind is Kind.TEXTS:
        texts = [f"{k} = {v}" for k, v in _pairs(node, expand)] if isinstance(node, Mapping) else texts_of(node, expand)
        return tuple(map(check, filter(None, texts))) or None
    if parameter.kind is Kind.FILE_SETTINGS:
        return tuple(_file_settings(item, expand) for item in _items(node)) or None
    text = _text(node, expand)
    if not text and parameter.arg.when_empty:
        raise Mistake("bad-value", f"{shown(parameter.name)} is empty", parameter.arg.when_empty)
    return _scalar(parameter, check(text)) if text or parameter.arg.may_be_empty else None


def texts_of(node: Node, expand: Expand) -> list[str]:
    return [_text(item, expand) for item in _items(node)]


def _items(node: Node) -> list[Node]:
    return node.items if isinstance(node, Sequence) else [node]


def _file_settings(node: Node, expand: Expand) -> dict[str, Any]:
    """One entry of `file_settings`: a path, and reading arguments by their usual names."""
    entries = {key: value for key, (_, value) in node.entries.items()} if isinstance(node, Mapping) else {}
    if "path" not in entries or not (path := _text(entries.pop("path"), expand)):
        raise Mistake("missing-key", "an entry has no 'path'", "write each as {path: a.csv, skip_footer: 1}")
    settings: dict[str, Any] = {"path": path}
    for written, item in entries.items():
        parameter = INPUT_SETTINGS.get(written.replace("-", "_"))
        if parameter is None:
            hint = suggestion(written, FILE_SETTINGS, "settings")
            raise Mistake("unknown-argument", f"a file has no setting {shown(written)}", hint, word=written)
        if parameter.name not in FILE_SETTINGS:
            hint = "put it beside file_settings"
            raise Mistake("unused-argument", f"{written} is for all the files of an input", hint, word=written)
        if parameter.name in settings:
            raise Mistake("repeated-key", f"{shown(parameter.name)} is given twice", "keep one", word=written)
        is_null = isinstance(item, Scalar) and item.is_null
        if not is_null and (value := value_of(parameter, item, expand)) is not None:
            settings[parameter.name] = value
    for conflict in conflicting_arguments(settings):
        raise Mistake(conflict.rule, conflict.message, conflict.hint, word=conflict.argument)
    return settings


def _text(node: Node, expand: Expand) -> str:
    if not isinstance(node, Scalar):
        found = "a list" if isinstance(node, Sequence) else "a mapping"
        raise Mistake("wrong-type", f"expected a single value, found {found}", "if it is one, put it in quotes")
    text = expand(node)
    if re.search("[\0\ud800-\udfff]", text):
        raise Mistake("bad-value", f"{shown(text)} holds a character that is not text", "check the locale's encoding")
    return text


def _pairs(node: Node, expand: Expand) -> list[tuple[str, str]]:
    if isinstance(node, Mapping):
        pairs = [(_text(key, expand), _text(value, expand)) for key, value in node.entries.values()]
    else:
        # A comma with no colon after it belongs to the value, as in 'date %b %d, %Y'.
        parts = [part for text in texts_of(node, expand) for part in re.split(",(?=[^,%]*:)", text) if part.strip()]
        pairs = [(key.strip(), value.strip(", ")) for key, _, value in (part.partition(":") for part in parts)]
    seen = set()
    for key, value in pairs:
        if not value:
            raise Mistake(
                "bad-value", f"{shown(key)} has no value", "write pairs as a:b,c:d, or as a mapping", word=key
            )
        if key in seen:
            raise Mistake("bad-value", f"{shown(key)} is given twice", "keep one", word=key)
        seen.add(key)
    return pairs


def _scalar(parameter: Parameter, text: str) -> Any:
    word = text.strip().lower()
    arg = parameter.arg
    if parameter.kind is Kind.CHOICE:
        word = dict(arg.synonyms).get(word, word)
        if word not in arg.choices:
            raise Mistake("bad-value", f"{shown(text)} is not a choice", suggestion(word, arg.choices, "choices"))
        return word
    if parameter.kind is Kind.FLAG:
        if word not in FLAG_WORDS:
            raise Mistake("bad-value", f"expected true or false, found {shown(text)}", "write true or false")
        return FLAG_WORDS[word]
    if parameter.kind is Kind.COUNT:
        if not re.fullmatch(r"-?[0-9]{1,18}", word.replace("_", "")) or int(word.replace("_", "")) < arg.minimum:
            raise Mistake("bad-value", f"expected a whole number, found {shown(text)}", f"the least is {arg.minimum}")
        return int(word.replace("_", ""))
    if parameter.kind is Kind.NUMBER:
        if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]*)?|\.[0-9]+", word):
            raise Mistake("bad-value", f"expected a number, found {shown(text)}", "write it as 12.5")
        return float(word)
    return text
