"""Walks a directed graph of names, and finds its cycles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def strong_components(edges: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Gives the same name to all the nodes that lead to each other, by Kosaraju's two walks."""
    forward = grouped(edges)
    backward = grouped((end, start) for start, end in edges)
    seen: set[str] = set()
    finished = [name for start in forward for name in depth_first(forward, start, seen)]
    seen = set()
    return {name: start for start in reversed(finished) for name in depth_first(backward, start, seen)}


def depth_first(graph: Mapping[str, Sequence[str]], start: str, seen: set[str]) -> Iterator[str]:
    """Gives each node that is not yet in `seen` after all that it leads to."""
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(graph.get(start, ())))]
    while path:
        following = next((name for name in path[-1][1] if name not in seen), None)
        if following is None:
            yield path.pop()[0]
        else:
            seen.add(following)
            path.append((following, iter(graph.get(following, ()))))


def grouped(pairs: Iterable[tuple[_Key, _Value]]) -> dict[_Key, list[_Value]]:
    """Lists the values of each key, in order. Of a graph's edges, that makes its adjacency lists."""
    groups: dict[_Key, list[_Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
