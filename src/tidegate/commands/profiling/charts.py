"""Draws charts as SVG. Colours are attributes, which any viewer shows and a page's style sheet can override."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from tidegate.commands.profiling.profile import Histogram
from tidegate.commands.profiling.scales import BinEdge, number_edges
from tidegate.document.markup import clipped, html_text, width_of
from tidegate.document.wording import counted
from tidegate.formats.json_record import Number

_INK, _FAINT, _RULE, _ACCENT = "#1b2430", "#5d6877", "#dfe3e9", "#19769c"
_FONTS = "system-ui, 'Segoe UI', Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', 'Noto Sans', sans-serif"
_FONT_SIZE = 12
# Gives a chart the colours of the page around it.
STYLE = """
.chart { display: block; width: 100%; height: auto; margin-top: 14px; }
.chart text { fill: var(--faint); font-size: 11px; }
.chart line { stroke: var(--rule); }
.chart rect { fill: var(--accent); }
.chart rect:hover { fill: var(--ink); }
"""
# A generous guess, since the font is the reader's.
_CHARACTER = 7.2
# Where labels would collide, only every so many is written.
_NUMBER_STRIDES = (1, 2, 5, 10, 20)
_TIME_STRIDES = (1, 2, 4, 6, 12)


class Rectangle(NamedTuple):
    """A rectangle of the picture."""

    left: float
    top: float
    right: float
    bottom: float

    def x(self, share: float) -> float:
        return self.left + share * (self.right - self.left)

    def y(self, share: float) -> float:
        return self.bottom - share * (self.bottom - self.top)


class Axis(NamedTuple):
    """The ticks of an axis, and where a value lies along it."""

    edges: Sequence[BinEdge]
    # Whether a label stands under the middle of its part, which holds only that value.
    is_discrete: bool = False

    @property
    def halved(self) -> tuple[float, float]:
        """Half its start and half its length. The whole distance between two floats may be too large for one."""
        low, high = self.edges[0].position / 2, self.edges[-1].position / 2
        return low, (high - low) or 1

    def share(self, position: float) -> float:
        start, length = self.halved
        return (position / 2 - start) / length


def svg(width: int, height: int, description: str, content: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" aria-label="{html_text(description)}" '
        f'viewBox="0 0 {width} {height}" width="{width}" height="{height}" font-family="{_FONTS}" '
        f'font-size="{_FONT_SIZE}">{content}</svg>'
    )


def text(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{_FAINT}"{extra}>{html_text(words)}</text>'


def heading(x: float, y: float, words: str) -> str:
    return f'<text x="{x}" y="{y}" fill="{_INK}" font-size="18" font-weight="bold">{html_text(words)}</text>'


def histogram(box: Rectangle, found: Histogram) -> str:
    edges, counts, is_discrete = found
    most = Decimal(max(counts) - 1)
    upward = Axis(number_edges(Decimal(0), most, max(3, int(box.bottom - box.top) // 70), 0))
    # Months differ in length, but their bars do not.
    across = Axis([edge._replace(position=number) for number, edge in enumerate(edges)], is_discrete)
    area, parts = axes(box, across, upward)
    for number, ((low, high), count) in enumerate(zip(itertools.pairwise(edges), counts, strict=True)):
        if count:
            left, right = area.x(across.share(number)), area.x(across.share(number + 1))
            gap = max(0.6, (right - left) * (0.12 if is_discrete else 0.03))
            top = min(area.y(upward.share(count)), area.bottom - 1.5)
            span = low.value if is_discrete else f"{low.value} to under {high.value}"
            parts += bar(Rectangle(left + gap, top, right - gap, area.bottom), f"{span}: {counted(count, 'row')}")
    return parts


def bars(box: Rectangle, counts: Sequence[tuple[str, int]]) -> str:
    """Lying bars, each with its label before it and its count after it."""
    labels = [clipped(label, int((box.right - box.left) * 0.3 / _CHARACTER)) for label, _ in counts]
    most = max(count for _, count in counts)
    area = box._replace(left=box.left + _room_for(labels) + 8, right=box.right - _room_for([f"{most:,}"]) - 8)
    pitch = (box.bottom - box.top) / len(counts)
    parts = []
    for number, (label, (whole, count)) in enumerate(zip(labels, counts, strict=True)):
        middle = box.top + (number + 0.5) * pitch
        end = max(area.x(count / most), area.left + 1.5)
        shape = Rectangle(area.left, middle - pitch * 0.36, end, middle + pitch * 0.36)
        parts += [text(area.left - 8, middle + 4, label, "end"), bar(shape, f"{clipped(whole, 200)}: {count:,}")]
        parts.append(text(end + 6, middle + 4, f"{count:,}", "start"))
    return "".join(parts)


def dots(area: Rectangle, points: Sequence[tuple[float, float, int]]) -> str:
    """Draw a scatter plot's points.

    Each point is two shares of the area, and the number of rows there, which darkens it.
    """
    shades: dict[int, list[str]] = {}
    for x, y, count in points:
        shades.setdefault(min(3, int(math.log(count, 3))), []).append(f"M{area.x(x):.1f} {area.y(y):.1f}h.01")
    size = 7 if len(points) < 2000 else 3.5
    return "".join(
        f'<path d="{"".join(marks)}" stroke="{_ACCENT}" stroke-width="{size}" stroke-linecap="round" '
        f'opacity="{0.55 + shade * 0.15:.2f}"/>'
        for shade, marks in sorted(shades.items())
    )


def line(area: Rectangle, points: Sequence[tuple[float, float]]) -> str:
    path = "L".join(f"{area.x(x):.1f} {area.y(y):.1f}" for x, y in points)
    marks = dots(area, [(x, y, 27) for x, y in points]) if len(points) <= 60 else ""
    return f'<path d="M{path}" fill="none" stroke="{_ACCENT}" stroke-width="1.4" stroke-linejoin="round"/>{marks}'


def axes(box: Rectangle, across: Axis, upward: Axis) -> tuple[Rectangle, str]:
    """The area inside the axes, and their lines and labels."""
    room = _room_for([edge.label for edge in across.edges])
    area = Rectangle(
        box.left + _room_for([edge.label for edge in upward.edges]) + 6, box.top + 6, box.right - 4, box.bottom - 22
    )
    parts = []
    for edge in upward.edges:
        y = area.y(upward.share(edge.position))
        parts += [_rule(area.left, y, area.right, y), text(area.left - 6, y + 4, edge.label, "end")]
    pitch = (area.right - area.left) / (len(across.edges) - 1)
    strides = _NUMBER_STRIDES if isinstance(across.edges[0].value, Number) else _TIME_STRIDES
    stride = next((stride for stride in strides if stride * pitch >= room + 10), len(across.edges))
    for edge in across.edges[: -1 if across.is_discrete else None]:
        x = area.x(across.share(edge.position))
        if across.is_discrete:
            x += pitch / 2
        if edge.ordinal % stride == 0:
            half = _room_for([edge.label]) / 2
            inside = max(box.left + half, min(x, box.right - half))
            is_clear = abs(inside - x) <= stride * pitch - room
            label = text(inside, box.bottom - 4, edge.label) if is_clear else ""
            parts += [_rule(x, area.bottom, x, area.bottom + 5), label]
    return area, "".join(parts)


def _room_for(labels: Sequence[str]) -> float:
    return max(map(width_of, labels)) * _CHARACTER


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" stroke="{_RULE}"/>'


def bar(box: Rectangle, tip: str) -> str:
    size = f'width="{box.right - box.left:.1f}" height="{box.bottom - box.top:.1f}"'
    corner = f'x="{box.left:.1f}" y="{box.top:.1f}"'
    return f'<rect {corner} {size} rx="1.5" fill="{_ACCENT}"><title>{html_text(tip)}</title></rect>'
