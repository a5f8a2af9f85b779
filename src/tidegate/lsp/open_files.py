"""The editor's open files, and the pipelines that they belong to."""

import contextlib
import os
import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.loader import load_text
from tidegate.document.nodes import Scalar
from tidegate.lsp.pipelines import OpenPipeline, real_path
from tidegate.lsp.recognition import is_pipeline, pipelines_naming
from tidegate.lsp.texts import is_sql, is_yaml
from tidegate.project.finding import project_above


class OpenFiles:
    """Notes each change, and on `refresh` validates the pipelines that it bears on. Files go by their real paths."""

    def __init__(self) -> None:
        # The editor's folders.
        self.folders: list[str] = []
        self.texts: dict[str, str] = {}
        self._start_folder = os.getcwd()
        self._pipelines: dict[str, OpenPipeline] = {}
        self._changed: set[str] = set()
        # The newly opened files, each with its path as the editor has it, which may lead through a link.
        self._opened: dict[str, str] = {}
        self._has_disk_changed = False

    def open(self, path: str, text: str) -> None:
        real_path.cache_clear()
        self._opened[real_path(path)] = path
        self.change(path, text)

    def change(self, path: str, text: str) -> None:
        # An editor that counts in UTF-16 can be left with half of a character, which no file could hold.
        self.texts[real_path(path)] = re.sub("[\ud800-\udfff]", "\ufffd", text)
        self._changed.add(real_path(path))

    def close(self, path: str) -> None:
        self.texts.pop(real_path(path), None)
        self._opened.pop(real_path(path), None)
        self._changed.add(real_path(path))

    def note_disk_change(self) -> None:
        real_path.cache_clear()
        self._has_disk_changed = True

    def text_of(self, path: str) -> str:
        if path in self.texts:
            return self.texts[path]
        root = load_text(path).root if os.path.isfile(path) else None
        return root.text if isinstance(root, Scalar) else ""

    def pipeline_of(self, path: str) -> OpenPipeline | None:
        return next((pipeline for pipeline in self._pipelines.values() if path in pipeline.files), None)

    def refresh(self) -> None:
        changed, opened, has_disk_changed = self._changed, self._opened, self._has_disk_changed
        self._changed, self._opened, self._has_disk_changed = set(), {}, False
        validated = set()
        for path, pipeline in self._pipelines.items():
            if has_disk_changed or not pipeline.files.isdisjoint(changed):
                pipeline.validate()
                validated.add(path)
        for path in self.texts:
            if (path in changed or has_disk_changed) and not self.pipeline_of(path):
                self._adopt(path, opened.get(path), has_disk_changed, validated)
        self._pipelines = {path: pipeline for path, pipeline in self._pipelines.items() if self._is_needed(pipeline)}

    def diagnostics(self) -> dict[str, list[Diagnostic]]:
        """By file. One that has no place stands in its pipeline's own file."""
        found: dict[str, dict[Diagnostic, None]] = {}
        for pipeline in self._pipelines.values():
            for item in pipeline.diagnostics:
                found.setdefault(real_path(item.span.file if item.span else pipeline.path), {})[item] = None
        return {path: list(items) for path, items in found.items()}

    def _adopt(self, path: str, opened_as: str | None, has_disk_changed: bool, validated: set[str]) -> None:
        """Finds the pipeline that reads a file. A mere keystroke in a file that is not ours costs no search."""
        for file in self._candidates(path, opened_as, has_disk_changed):
            if (key := real_path(file)) not in self._pipelines:
                self._pipelines[key] = OpenPipeline(file, self._folder_of(file) or self._start_folder, self.texts)
            pipeline = self._pipelines[key]
            if key not in validated:
                pipeline.validate()
                validated.add(key)
            if pipeline.is_project and is_sql(path) and not any(each.nodes for each in pipeline.snapshots):
                # A project that cannot be read does not say which models it has.
                pipeline.files.add(path)
            if path in pipeline.files:
                return

    def _candidates(self, path: str, opened_as: str | None, has_disk_changed: bool) -> Iterator[str]:
        """A project comes first, since a file that it includes may look like a spec."""
        if not (is_yaml(path) or is_sql(path)):
            return
        written = opened_as or path
        if opened_as or has_disk_changed:
            with contextlib.suppress(Mistake):
                if project := project_above(os.path.dirname(written)):
                    yield project
        if opened_as:
            yield from pipelines_naming(written, self._folder_of(written) or self._surroundings(written))
        if is_pipeline(written, self.texts[path]):
            yield written

    def _is_needed(self, pipeline: OpenPipeline) -> bool:
        own = real_path(pipeline.path)
        is_included = any(own in other.files for other in self._pipelines.values() if other is not pipeline)
        is_there = own in self.texts or os.path.exists(own)
        return is_there and not pipeline.files.isdisjoint(self.texts) and (pipeline.is_project or not is_included)

    def _folder_of(self, path: str) -> str | None:
        """The nearest of the editor's folders that holds a file."""
        holding = (folder for folder in self.folders if real_path(path).startswith(os.path.join(real_path(folder), "")))
        return max(holding, key=len, default=None)

    def _surroundings(self, path: str) -> str:
        """Where to search if the editor has opened no folder: the working directory, or else beside the file."""
        is_within = self._start_folder != os.sep and path.startswith(os.path.join(self._start_folder, ""))
        return self._start_folder if is_within else os.path.dirname(path)
