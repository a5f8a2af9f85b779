"""Finds a project's `tidegate.yml`."""

import os

from tidegate.document.diagnostic import Mistake

PROJECT_FILES = ("tidegate.yml", "tidegate.yaml")


def is_project_file(path: str) -> bool:
    return os.path.basename(path) in PROJECT_FILES


def pipeline_file(path: str | os.PathLike[str] | None) -> str:
    """The file that a path stands for: a folder's `tidegate.yml`, and with no path the nearest one upward.

    Raises a Mistake if there is none.
    """
    if path is None:
        if found := project_above(os.getcwd()):
            return os.path.relpath(found)
        hint = "name a pipeline file or a project's folder"
        raise Mistake("no-project", "there is no tidegate.yml in this folder or above it", hint)
    path = os.fspath(path)
    if not os.path.isdir(path):
        return path
    if found := _file_in(path):
        return found
    raise Mistake("no-project", f"the folder {path} has no tidegate.yml", "name a pipeline file or a project's folder")


def project_above(folder: str) -> str | None:
    """The `tidegate.yml` in a folder, or else the nearest one above it."""
    folder = os.path.abspath(folder)
    while not (found := _file_in(folder)) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return found


def _file_in(folder: str) -> str | None:
    paths = (os.path.join(folder, name).removeprefix("./") for name in PROJECT_FILES)
    found = [path for path in paths if os.path.isfile(path)]
    if len(found) > 1:
        raise Mistake("no-project", f"the folder {folder} has both tidegate.yml and tidegate.yaml", "keep one of them")
    return found[0] if found else None
