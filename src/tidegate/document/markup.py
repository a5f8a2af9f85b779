"""Keeps users' text as text in the pages that we write."""

import html
import re


def markdown_text(text: str) -> str:
    # An underscore inside a word, as in user_id, is not markup.
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", html.escape(text.strip(), quote=False))
    return re.sub(r"\r\n?|\n", "<br>", escaped)
