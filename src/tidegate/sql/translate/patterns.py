"""LIKE patterns, and the regular expressions that every database can be made to read alike."""

import re

from tidegate.sql.translate.spelling import Refused, SqlWriter, Value, whole

# Spelt out, because these hold non-ASCII characters in every engine but RE2.
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": "\t\n\f\r "}
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}
_TOKEN = re.compile(r"(?s)\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\(\?.?|(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?|.")
_MEMBER = re.compile(r"(?s)(\\.|.)(?:-(\\.|.))?")
# PostgreSQL's limit.
_MOST_REPEATS = 255


def like(spelling: SqlWriter, value: Value, pattern: str, escape: str) -> Value:
    return spelling.call("like", value, spelling.string(spelling.like_pattern(with_escape(pattern, escape, "!"))))


def with_escape(pattern: str, old: str, new: str) -> str:
    """The same LIKE pattern under another escape character. `old` may be empty."""

    def respelt(found: re.Match[str]) -> str:
        character = found[0][-1]
        if found[0] == old:
            raise Refused("a LIKE pattern that ends in its escape")
        is_escaped = character == new or (len(found[0]) == 2 and character in "%_")
        return new + character if is_escaped else character

    return re.sub(f"(?s){re.escape(old)}.|." if old else "(?s).", respelt, pattern)


def search(spelling: SqlWriter, value: Value, pattern: str, is_full: bool = False, any_case: bool = False) -> Value:
    if spelling.source == spelling.dialect.name:
        return spelling.call("search", value, spelling.string(rf"^(?:{pattern})\z" if is_full else pattern))
    body = _respelt(spelling, pattern, any_case)
    body = f"^(?:{body}){spelling.regex_end}" if is_full else body
    return spelling.call("search", _searched(spelling, value, pattern), spelling.string(spelling.regex_flags + body))


def replaced(spelling: SqlWriter, value: Value, pattern: str, replacement: str, flags: str) -> Value:
    if set(flags) - set("gi" if spelling.is_reader else "g"):
        raise Refused(f"the flags {flags!r} of a regular expression")
    body = _with_one_match(spelling, pattern, "i" in flags)
    compiled = re.compile(body.replace(spelling.regex_end, "$"))
    if "g" in flags and compiled.match(""):
        raise Refused("replacing every match of a regular expression that can match nothing")
    if any(not "1" <= group <= str(min(compiled.groups, 9)) for group in re.findall(r"(?s)\\(.?)", replacement)):
        raise Refused("a backslash in a replacement, other than before the number of a group")
    texts = map(spelling.string, (body, replacement, "g" if "g" in flags else ""))
    return spelling.call("replace_matches", _searched(spelling, value, pattern), *texts)


def first_match(spelling: SqlWriter, value: Value, pattern: str) -> Value:
    """The text of the first group, or of the whole match if there is none."""
    body = _with_one_match(spelling, pattern, False)
    group = whole(1 if "(" in _TOKEN.findall(pattern) else 0)
    return spelling.call("first_match", _searched(spelling, value, pattern), spelling.string(body), group)


def _with_one_match(spelling: SqlWriter, pattern: str, any_case: bool) -> str:
    """PostgreSQL takes the longest match and DuckDB the first. They agree where only single characters repeat."""
    tokens = _TOKEN.findall(pattern)
    for before, token in zip(["", *tokens], tokens, strict=False):
        is_repeat = token[0] in "*+?{"
        if token == "|" or (is_repeat and (before == ")" or token[1:].endswith("?"))):
            raise Refused(f"{before if before == ')' else ''}{token} in a regular expression whose match is used")
    return _respelt(spelling, pattern, any_case)


def _searched(spelling: SqlWriter, value: Value, pattern: str) -> Value:
    has_spaces = spelling.reads_postgres and r"\s" in pattern.lower()
    return spelling.call("with_sure_spaces", value) if has_spaces else value


def _respelt(spelling: SqlWriter, pattern: str, any_case: bool) -> str:
    tokens = _TOKEN.findall(pattern)
    body = "".join(_token(_in_both_cases(token) if any_case else token, spelling) for token in tokens)
    try:
        re.compile(body.replace(spelling.regex_end, "$"))
    except re.error as error:
        raise Refused(f"a regular expression with a fault ({error.msg})") from None
    return body


def _in_both_cases(token: str) -> str:
    """Spells both cases out, as DuckDB's own flag would also match letters outside ASCII, such as the kelvin sign."""
    refusal = Refused(f"{token} in a regular expression that overlooks case")
    if not token.isascii():
        raise refusal
    if token.isalpha():
        return f"[{token}{token.swapcase()}]"
    if token[0] != "[" or len(token) <= 2:
        return token
    start, others = 2 if token[1] == "^" else 1, ""
    for low, high in _MEMBER.findall(token[start:-1]):
        if high and not re.fullmatch(r"[a-z]{2}|[A-Z]{2}|\d\d", low + high):
            raise refusal
        if low.isalpha():
            others += f"{low}-{high or low}".swapcase()
    if token[start] in "]-":
        raise refusal
    return token[:start] + others + token[start:]


def _token(token: str, spelling: SqlWriter) -> str:
    if token == ".":
        return "(?s:.)" if spelling.source == "postgres" else "[^\n]"
    if token == "$":
        return spelling.regex_end
    if token[0] == "[" and len(token) > 2:
        start = 2 if token[1] == "^" else 1
        if "[:" in token[1:]:
            raise Refused("a POSIX class in a regular expression")
        members = (
            f"{_character(low)}-{_character(high)}" if high else _class(low, spelling) or _character(low)
            for low, high in _MEMBER.findall(token[start:-1])
        )
        return f"{token[:start]}{''.join(members)}]"
    if token[0] == "\\":
        members_of = _class(token.lower(), spelling)
        return f"[{'^' * token[1].isupper()}{members_of}]" if members_of else _character(token)
    is_repeat = token[0] in "*+?{" and token != "{"
    is_unusual = is_repeat and (
        token[1:].endswith("+") or any(int(count) > _MOST_REPEATS for count in re.findall(r"\d+", token))
    )
    if is_unusual or token == "{" or (token.startswith("(?") and token != "(?:"):
        raise Refused(f"{token} in a regular expression")
    return "\\" + token if token in "]}" else token


def _class(token: str, spelling: SqlWriter) -> str | None:
    if token == r"\w" and spelling.reads_postgres:
        raise Refused(f"{token} in a regular expression")
    if token == r"\s" and spelling.reads_postgres:
        return _CLASSES["s"] + "\v"
    return _CLASSES.get(token[1:])


def _character(token: str) -> str:
    character = token[-1]
    if len(token) == 2 and character in _CONTROLS:
        return _CONTROLS[character]
    if token == "\\" or (len(token) == 2 and character.isalnum()):
        raise Refused(f"{token} in a regular expression")
    return escaped(character)


def escaped(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else "\\" + character
