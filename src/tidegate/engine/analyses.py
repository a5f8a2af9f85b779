"""Has DuckDB parse or bind texts of SQL, and remembers its answers."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tidegate.plan.database import QueryFailed
from tidegate.plan.sql import string

Item = TypeVar("Item")
Result = TypeVar("Result")

_REMEMBERED_CHARACTERS = 16_000_000
_BATCH_SIZE = 100
# Fewer items would lose more by starting over than they gain.
_SMALLEST_BATCH = 4
# One for a query's parse tree and one for its plan. Few need more.
_ROUNDS = 2


class _Postponed(Exception):
    """Work needs an answer that will be fetched together with others."""


class Analyses:
    """The answers of functions such as json_serialize_sql, for texts that name no real table."""

    def __init__(self, rows: Callable[[str], list[tuple[Any, ...]]]) -> None:
        self._rows = rows
        # By function and text. A step is bound in the check and again in the run, mostly with the same text.
        self.answers: dict[tuple[str, str], str] = {}
        self._characters = 0
        self._prepared: set[str] = set()
        # While work is batched: by function, the texts that it waits for.
        self._awaited: dict[str, list[str]] | None = None

    def answer(self, function: str, text: str) -> str:
        if (found := self.answers.get((function, text))) is not None:
            return found
        if self._awaited is not None:
            self._awaited.setdefault(function, []).append(text)
            raise _Postponed
        found = self.fresh_answer(function, text)
        self._remember(function, {text: found})
        return found

    def fresh_answer(self, function: str, text: str) -> str:
        """Asks the engine, as for a text that names a real table."""
        if function not in self._prepared:
            self._rows(f"PREPARE _tg_{function} AS SELECT {function}($1::VARCHAR)")
            self._prepared.add(function)
        return str(self._rows(f"EXECUTE _tg_{function}({string(text)})")[0][0])

    def batched(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Does the work for each item, and asks for their answers together: a query costs more than most answers do.

        Work that lacks an answer is broken off and started over, so no item's may depend on another's.
        """
        results: dict[int, Result] = {}
        for start in range(0, len(items), _BATCH_SIZE):
            pending = list(range(len(items))[start : start + _BATCH_SIZE])
            for _ in range(_ROUNDS):
                if len(pending) >= _SMALLEST_BATCH:
                    results |= self._round(work, {index: items[index] for index in pending})
                    pending = [index for index in pending if index not in results]
            results |= {index: work(items[index]) for index in pending}
        return [results[index] for index in range(len(items))]

    def _round(self, work: Callable[[Item], Result], items: dict[int, Item]) -> dict[int, Result]:
        """Gives the results of the work that lacks no answer, and fetches those that the rest lacks."""
        results = {}
        awaited = self._awaited = {}
        try:
            for index, item in items.items():
                with contextlib.suppress(_Postponed):
                    results[index] = work(item)
        finally:
            self._awaited = None
        for function, texts in awaited.items():
            given = f"""from_json({string(json.dumps(texts))}, '["VARCHAR"]')"""
            # The text that is at fault then fails by itself.
            with contextlib.suppress(QueryFailed):
                [(found,)] = self._rows(f"SELECT list_transform({given}, lambda text: {function}(text))")
                self._remember(function, dict(zip(texts, map(str, found), strict=True)))
        return results

    def _remember(self, function: str, answers: dict[str, str]) -> None:
        if self._characters > _REMEMBERED_CHARACTERS:
            self.answers.clear()
            self._characters = 0
        for text, found in answers.items():
            self.answers[function, text] = found
            self._characters += len(text) + len(found)
