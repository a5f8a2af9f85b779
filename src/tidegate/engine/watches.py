"""Fails a query whose input was checked beforehand, if that input has changed by the time the query ends."""

import re
from collections.abc import Callable

from tidegate.plan.database import QueryFailed


class Watches:
    """Tests that queries call for by a comment, which goes wherever their SQL is put."""

    def __init__(self) -> None:
        self._tests: dict[str, Callable[[], bool]] = {}

    def add(self, is_unchanged: Callable[[], bool]) -> str:
        comment = f"/*watch {id(is_unchanged)}*/"
        self._tests[comment] = is_unchanged
        return comment

    def check(self, query: str) -> None:
        if not self._tests:
            return
        for comment in set(re.findall(r"/\*watch \d+\*/", query)):
            if comment in self._tests and not self._tests[comment]():
                raise QueryFailed("the input changed while it was read", {})
