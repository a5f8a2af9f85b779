"""A step file, a spec or a project that the editor has a file of, validated on its unsaved texts."""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from tidegate.compiling import compile_document, presentable, read_pipeline
from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.document.nodes import Scalar
from tidegate.lsp.snapshots import PlanSnapshot
from tidegate.plan.binding import Binding
from tidegate.plan.graph import Plan, Step
from tidegate.plan.loads import Connection, Node, TargetCheck, Transform
from tidegate.project.files import CACHED_FILES, ProjectFiles
from tidegate.project.finding import is_project_file
from tidegate.project.macros import Macros, read_macros
from tidegate.project.models import MACROS_FILE
from tidegate.running import bind_offline

# Resolving each file's path would be a tenth of a keystroke's work. The workspace clears this when files change.
real_path = functools.lru_cache(maxsize=CACHED_FILES)(os.path.realpath)


class OpenPipeline:
    """Holds a pipeline's diagnostics, and its last good plan for as long as the present one has errors."""

    def __init__(self, path: str, folder: str, unsaved: Mapping[str, str]) -> None:
        self.path = path
        self.is_project = is_project_file(path)
        self.diagnostics: tuple[Diagnostic, ...] = ()
        # The real paths of the files that it is made of.
        self.files = {real_path(path)}
        # The present one, and then the last good one if that is another.
        self.snapshots: list[PlanSnapshot] = []
        # The working directory, from which a step file's paths start.
        self._folder = folder
        # The editor's texts by their real paths, which the workspace keeps current.
        self._unsaved = unsaved
        self._last_good: PlanSnapshot | None = None
        self._is_valid_so_far = False

    def validate(self) -> None:
        try:
            snapshot, found, files = self._validated(self._unsaved)
        except Exception as error:
            # Its text could hold a secret. The server must outlive a fault that one half-typed line brings out.
            hint = "`tidegate pipeline validate` shows more"
            self.diagnostics = (
                Diagnostic("error", "internal", f"validation failed with {type(error).__name__}", hint),
            )
            return
        self.diagnostics = tuple(map(_allowing_for_catalog, found))
        is_valid = not has_errors(self.diagnostics)
        if is_valid or (not self._is_valid_so_far and self._is_fuller(snapshot)):
            self._last_good = snapshot
        self._is_valid_so_far |= is_valid
        self.files = files if is_valid else self.files | files
        self.snapshots = [snapshot]
        if self._last_good and self._last_good is not snapshot:
            self.snapshots.append(self._last_good)

    def tried(self, path: str, text: str) -> PlanSnapshot | None:
        """What the pipeline would be if a file had this text. None after a fault, whose text could hold a secret."""
        try:
            return self._validated({**self._unsaved, path: text})[0]
        except Exception:
            return None

    def knowing(self, table: str) -> PlanSnapshot | None:
        """The latest snapshot that has a table's columns."""
        return next((snapshot for snapshot in self.snapshots if snapshot.columns(table)), None)

    def hide(self, text: str) -> str:
        for snapshot in self.snapshots:
            text = snapshot.plan.secrets.hide(text)
        return text

    @property
    def nodes(self) -> dict[str, Node]:
        return {name: node for snapshot in reversed(self.snapshots) for name, node in snapshot.nodes.items()}

    @property
    def steps(self) -> dict[str, Step]:
        return {step.name: step for snapshot in reversed(self.snapshots) for step in snapshot.plan.steps}

    @property
    def connections(self) -> dict[str, Connection]:
        specs = [snapshot.plan.loads for snapshot in reversed(self.snapshots) if snapshot.plan.loads]
        return {name: connection for loads in specs for name, connection in loads.connections.items()}

    @property
    def macros(self) -> Macros:
        path = os.path.join(os.path.dirname(self.path), MACROS_FILE)
        if self.is_project and isinstance(root := ProjectFiles(self._unsaved).text(path).root, Scalar):
            return read_macros(path, root.text)[0]
        return Macros({})

    def owner_of(self, path: str) -> Transform | TargetCheck | None:
        """The transform, or else the check, whose code is in a file."""
        for snapshot in self.snapshots:
            for item in _with_code(snapshot.plan):
                if item.code and real_path(item.code.path) == path:
                    return item
        return None

    def _validated(self, unsaved: Mapping[str, str]) -> tuple[PlanSnapshot, tuple[Diagnostic, ...], set[str]]:
        """Neither a catalog nor a database is asked."""
        # The editor's folder may have been renamed or deleted. What was in it is then missing, as any file can be.
        os.chdir(next(folder for folder in (Path(self._folder), *Path(self._folder).parents) if folder.is_dir()))
        environment = dict(os.environ)
        path, document = read_pipeline(self.path, {}, environment, None, unsaved=unsaved)
        plan, found = compile_document(path, document, {}, environment, "warning", None, unsaved)
        binding = bind_offline(plan) if plan.loads or plan.steps else Binding(())
        diagnostics = presentable(plan, [*found, *binding.diagnostics])
        files = {path, *document.files, *(item.span.file for item in diagnostics if item.span)}
        files.update(item.code.path for item in _with_code(plan) if item.code)
        files.update(os.path.abspath(file) for step in plan.steps for file in step.other_files if file.endswith(".sql"))
        return PlanSnapshot(plan, binding), diagnostics, set(map(real_path, files))

    def _is_fuller(self, snapshot: PlanSnapshot) -> bool:
        """Of a pipeline that has had errors all along, the best plan is the one that knows the most tables."""
        return not self._last_good or _known_tables(snapshot) >= _known_tables(self._last_good)


def _known_tables(snapshot: PlanSnapshot) -> int:
    tables = [*snapshot.nodes, *(step.name for step in snapshot.plan.steps)]
    return sum(1 for table in tables if snapshot.columns(table))


def _with_code(plan: Plan) -> Iterator[Transform | TargetCheck]:
    if plan.loads:
        yield from (node for node in plan.loads.nodes.values() if isinstance(node, Transform))
        yield from plan.loads.checks


def _allowing_for_catalog(item: Diagnostic) -> Diagnostic:
    """A connection that is not in the files may be in the catalog, which the editor does not ask."""
    if item.rule == "unknown-connection" and os.environ.get("TIDEGATE_CATALOG_URL"):
        return item._replace(severity="note", message=f"{item.message}, unless it is in the catalog")
    return item
