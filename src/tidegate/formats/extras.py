"""Libraries that the base install leaves out."""

import importlib.util

from tidegate.document.diagnostic import Mistake


def require_extra(module: str, extra: str, argument: str) -> None:
    """Look for a top-level module without paying for its import."""
    if importlib.util.find_spec(module) is None:
        message = f"this {argument} needs the '{extra}' extra, which is not installed"
        hint = f"in a clone of Tidegate, run: pip install '.[{extra}]'"
        raise Mistake("missing-extra", message, hint, argument=argument)
