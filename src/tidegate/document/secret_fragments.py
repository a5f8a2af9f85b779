"""Finds what is left of a secret in a message.

A database cuts, quotes and re-cases the values in its errors before we see them, so no order of our own steps can
make sure that a secret is still whole when it is hidden. The message is searched for pieces instead.
"""

import itertools
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from urllib.parse import quote

# A piece this long is hidden anywhere. A shorter one may be a plain word, such as the "password" of "my-password".
_LONG_PIECE = 12
# A piece this long is hidden where it touches what may be a cut. At a sure one, even one character is.
_SHORT_PIECE = 3
# The start of a secret is hidden wherever it breaks off, from this length on. Letters alone may be a plain word.
_SHORTEST_START, _SHORTEST_START_OF_LETTERS = 4, 7

# Each layer of quoting adds some of these, so they are left out of the comparison.
_QUOTING = "'\"`\\"
_DOTS = re.compile(r"\.\.\.|…")
# PostgreSQL and MySQL cut some names and values without dots. The quote then follows a long stretch of text.
_POSSIBLE_CUT = re.compile(r"""(?<=[^'"]{40})['"]""")
# PostgreSQL cuts a name at 63 bytes, or before the character that would cross them.
_NAME = re.compile(r"""(?=(?<=["'.])([^"']{15,63})["']|\b(\w{15,63})\b)""")
_CUT_NAME_BYTES = range(60, 64)
# MySQL's messages have room for so many characters of a name or a value.
_CUT_LENGTHS = (32, 64, 80, 100, 128, 192, 200)

# What our messages put before the words of a driver, a server or a script. Those may cut a value anywhere.
_BEFORE_FOREIGN_TEXT = re.compile(
    r"(?:answered|was lost|(?<!\d) failed|cannot connect to '.*?'|cannot open the catalog at \S+"
    r"|refused (?:it|the connection)|could not be told so|no longer work|(?:Error|Exception)(?: \w+){0,3}): "
)
_WORD = re.compile(r"[^\W_]+")
_VALUE_START, _VALUE_END = re.compile(r"""(?:^|['"`(\[=]|[:,] )$"""), re.compile(r"""['"`)\],;\n]|\.?$""")
# A name that the spec states openly, and a word of a server's own sentence, would give a secret away by being hidden.
_BEFORE_OPEN_NAME = re.compile(r"""(?i)\b(?:user|role|database) ['"]$""")
_SERVERS_WORD = re.compile(
    "an|a[st]|by|i[fnst]|no|o[fnr]|to|and|are|for|has|key|not|row|the|does|from|host|name|near|port|role|type|user"
    "|with|error|fatal|input|mysql|table|token|value|access|column|denied|failed|secret|server|invalid|database"
    "|password|postgres(?:ql)?|relation|connection"
)

Span = tuple[int, int]


class Fragments:
    """Hides every recognisable piece of some secrets in a text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {_folded(form)[0].strip() for secret in secrets for form in _escaped_forms(secret)}
        self._forms = [form for form in forms if len(form) > _SHORT_PIECE]
        self._pieces = {
            form[start : start + _LONG_PIECE] for form in self._forms for start in range(len(form) - _LONG_PIECE + 1)
        }

    def hide(self, text: str, is_foreign: bool = False) -> str:
        """With `is_foreign`, the text is another program's from its start, unless it shows where that begins."""
        folded, origins = _folded(text)
        spans = [(origins[start], origins[end - 1] + 1) for start, end in self._anywhere(folded)]
        spans += self._broken_off(text, folded, origins)
        if (introduction := _BEFORE_FOREIGN_TEXT.search(text)) or is_foreign:
            spans += self._in_foreign_text(text, introduction.end() if introduction else 0, folded, origins)
        dots = [found.span() for found in _DOTS.finditer(text)]
        shortest = {found.start(): _SHORT_PIECE for found in _POSSIBLE_CUT.finditer(text)}
        shortest |= dict.fromkeys([*(start for start, _ in dots), *_cuts_at_a_limit(text)], 1)
        for cut, length in shortest.items():
            spans += self._before(cut, length, folded, origins)
        for _, cut in dots:
            spans += self._after(cut, folded, origins)
        for (_, start), (end, _) in itertools.pairwise(dots):
            piece = _folded(text[start:end])[0].strip()
            if piece and any(piece in form for form in self._forms):
                spans.append((start, end))
        return _covered(text, spans)

    def _anywhere(self, folded: str) -> Iterator[Span]:
        """Short secrets, and the long pieces of the others."""
        for form in self._forms:
            if len(form) < _LONG_PIECE:
                # Only as a word of its own: the password "postgres" is not what "PostgreSQL" shows.
                yield from (found.span() for found in re.finditer(rf"(?<!\w){re.escape(form)}(?!\w)", folded))
        for start in range(len(folded) - _LONG_PIECE + 1):
            if folded[start : start + _LONG_PIECE] in self._pieces:
                yield start, start + _LONG_PIECE

    def _broken_off(self, text: str, folded: str, origins: list[int]) -> Iterator[Span]:
        """The start of a secret that ends a word of the text, though nothing shows a cut."""
        for form in self._forms:
            for found in re.finditer(f"(?={re.escape(form[:_SHORTEST_START])})", folded):
                start = found.start()
                starts = (form[:length] for length in range(_LONG_PIECE, 0, -1))
                piece = next(each for each in starts if folded.startswith(each, start)).rstrip()
                end = origins[start + len(piece) - 1] + 1
                if piece != form and not text[end : end + 1].isalnum() and not _may_be_a_word(piece, form):
                    yield origins[start], end

    def _in_foreign_text(self, text: str, start: int, folded: str, origins: list[int]) -> Iterator[Span]:
        """A secret's start of any length, and any word of a secret that is shown as a value."""
        words = {word for form in self._forms for word in _WORD.findall(form) if len(word) >= _SHORT_PIECE}
        for word in _WORD.finditer(text, start):
            before, end = text[max(word.start() - 10, 0) : word.start()], bisect_left(origins, word.end())
            if _BEFORE_OPEN_NAME.search(before):
                continue
            plain, is_last = word[0].casefold(), bool(_VALUE_END.match(text, word.end()))
            is_value = is_last and bool(_VALUE_START.search(before))
            if is_value and plain in words:
                yield word.span()
            if not is_value and _SERVERS_WORD.fullmatch(plain):
                continue
            for form, length in itertools.product(self._forms, range(1, _LONG_PIECE)):
                if length <= len(form) and folded.endswith(form[:length], 0, end):
                    # One character, or a few at the end of a word, match by chance.
                    is_whole_word = length >= len(plain) and (length > 1 or is_value)
                    if is_whole_word or (is_last and length >= _SHORT_PIECE):
                        yield origins[end - length], word.end()

    def _before(self, cut: int, shortest: int, folded: str, origins: list[int]) -> Iterator[Span]:
        """The start of a secret just before a cut."""
        end = bisect_left(origins, cut)
        for form in self._forms:
            for length in range(shortest, min(len(form) + 1, _LONG_PIECE)):
                if folded.endswith(form[:length], 0, end):
                    yield origins[end - length], cut

    def _after(self, cut: int, folded: str, origins: list[int]) -> Iterator[Span]:
        """The end of a secret just after a cut."""
        start = bisect_left(origins, cut)
        for form in self._forms:
            for length in range(1, min(len(form) + 1, _LONG_PIECE)):
                if folded.startswith(form[-length:], start):
                    yield cut, origins[start + length - 1] + 1


def _may_be_a_word(piece: str, secret: str) -> bool:
    """Whether a secret's start is a few letters, or its whole first word, as the "orders" of "orders-2026" is."""
    return piece.isalpha() and (len(piece) < _SHORTEST_START_OF_LETTERS or not secret[len(piece)].isalpha())


def _cuts_at_a_limit(text: str) -> Iterator[int]:
    """The ends of the names and the quoted values that are just as long as a database lets them be."""
    for name in _NAME.finditer(text):
        group = 1 if name[1] else 2
        if len(name[group].encode(errors="replace")) in _CUT_NAME_BYTES:
            yield name.end(group)
    for opening in re.finditer(r"(?<!\w)'", text):
        ends = (opening.end() + length for length in _CUT_LENGTHS)
        yield from (end for end in ends if re.match(r"'(?!\w)", text[end : end + 2]))


def _escaped_forms(secret: str) -> set[str]:
    """A secret as Python, JSON, a BLOB and a URL write it."""
    data = secret.encode(errors="surrogatepass")
    in_json = (json.dumps(secret), json.dumps(secret, ensure_ascii=False))
    return {secret, repr(secret), *in_json, repr(data)[1:], quote(data), quote(data, safe="")}


def _folded(text: str) -> tuple[str, list[int]]:
    """The text in one letter case, without quoting and with single spaces; and where each character came from."""
    characters: list[str] = []
    origins: list[int] = []
    for position, character in enumerate(text):
        if character in _QUOTING or (character.isspace() and characters[-1:] == [" "]):
            continue
        plain = " " if character.isspace() else character.casefold()
        characters += plain
        origins += [position] * len(plain)
    return "".join(characters), origins


def _covered(text: str, spans: list[Span]) -> str:
    """Spans that meet or overlap become one `***`."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += [text[position:start], "***"]
        position = max(position, end)
    return "".join(parts) + text[position:]
