"""Tells objects that wrap records, as the pages of an API do, from records that hold a list, as orders do.

Only their keys differ. What looks like a page is never unwrapped unasked: the run stops, and names both readings.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tidegate.formats.json_documents import Route

_JUDGED_OBJECTS = 20
# An object with more keys than this is data.
_MOST_KEYS = 30
# These match a key in lower case, with nothing but its letters.
_PAGING = (
    r"has(?:more|next)\w*|(?:next|prev|previous)(?:page|cursor|token|link)\w*|\w*(?:nextlink|continuationtoken)"
    r"|totalpages|perpage|pagesize|paging|pagination|pageinfo"
)
_POSITION = r"page(?:number|no|index|count)?|pages|(?:current|last)page|next|nexturl|prev|previous|cursor|offset|limit"
_RESPONSE = (
    r"(?:total|num|result)?(?:count|results|items|records|rows|size)?|start(?:at)?|maxresults|meta(?:data)?|links|info"
    r"|status|ok|success|done|code|message|errors?|warnings|took|timedout|requestid|(?:api)?version|object|kind|type"
    r"|etag|url|included|incompleteresults|odata\w+|bbox|crs"
)
_WRAPPERS = r"data|items|results?|records|rows|value|hits|entries|features|content|docs|edges|nodes"
_IDENTITY = r"(?i:(?:\w+_|_)?(?:id|uuid)|name)|\w*[a-z](?:Id|ID)"


def page_lists(objects: Sequence[dict[str, Any]], is_lone: bool) -> list[Route]:
    """The lists that these objects seem to wrap, if most of them seem to be pages."""
    found = [_wrapped_lists(each, is_lone) for each in objects[:_JUDGED_OBJECTS]]
    if 2 * sum(map(bool, found)) < len(found):
        return []
    return list(dict.fromkeys(route for routes in found for route in routes))


def has_identity(members: dict[str, Any]) -> bool:
    """Whether an object names itself, as a record does."""
    return any(re.fullmatch(_IDENTITY, key) and not _is_one_of(_RESPONSE, key) for key in members)


def _wrapped_lists(members: dict[str, Any], is_lone: bool) -> list[Route]:
    routes = []
    for route, others in _lists(members, (), ()):
        is_bare = all(_is_one_of(f"{_POSITION}|{_RESPONSE}", key) for key in others)
        # Rows with one column, which holds lists, are bare too.
        has_sign = is_lone or _is_one_of(_WRAPPERS, route[-1]) or any(_is_one_of(_POSITION, key) for key in others)
        if (is_bare and has_sign) or any(_is_one_of(_PAGING, key) for key in others):
            routes.append(route)
    return sorted(routes, key=lambda route: not _is_one_of(_WRAPPERS, route[-1]))


def _lists(members: dict[str, Any], route: Route, others: Route) -> Iterator[tuple[Route, Route]]:
    """Each list that may hold objects, with the other keys of the objects around it. None of those is a record."""
    # Flat records, the usual case, are spared the time to compile the patterns.
    is_flat = not any(isinstance(value, dict | list) for value in members.values())
    if is_flat or len(members) > _MOST_KEYS or has_identity(members):
        return
    for key, value in members.items():
        if isinstance(value, dict | list):
            beside = (*others, *(other for other in members if other != key))
            if isinstance(value, dict):
                yield from _lists(value, (*route, key), beside)
            elif not value or isinstance(value[0], dict):
                yield (*route, key), beside


def _is_one_of(words: str, key: str) -> bool:
    letters = re.sub("[^a-z]", "", key.lower())
    return bool(letters and re.fullmatch(words, letters))
