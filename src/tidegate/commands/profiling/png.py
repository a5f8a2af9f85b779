"""Turns our SVG into PNG, with a library that only the `plot` extra installs."""

from tidegate.commands.profiling import charts
from tidegate.document.diagnostic import Mistake
from tidegate.formats.extras import require_extra

# Twice the pixels, to stay sharp on dense screens.
_ZOOM = 2.0


def require_renderer() -> None:
    require_extra("resvg_py", "plot", "output")


def as_png(picture: str) -> bytes:
    # The renderer leaves out text for which it has no font, and says nothing.
    if _rendered(charts.svg(20, 20, "", charts.text(10, 15, "0"))) == _rendered(charts.svg(20, 20, "", "")):
        hint = "install DejaVu Sans, Liberation Sans or Noto Sans, or write an .svg file"
        raise Mistake("missing-font", "this machine has no font for a PNG's labels", hint, argument="output")
    return _rendered(picture)


def _rendered(picture: str) -> bytes:
    import resvg_py

    return resvg_py.svg_to_bytes(svg_string=picture, zoom=_ZOOM)
