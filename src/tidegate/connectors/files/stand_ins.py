"""Stand-ins for the targets that are files, on disk or in S3: local copies of each file and its journal."""

import os
import shutil
from collections.abc import Mapping

from tidegate.connectors.connector import Connector, Workspace
from tidegate.connectors.files.backend import path_in
from tidegate.connectors.files.connector import Files
from tidegate.connectors.files.destination import explained
from tidegate.connectors.files.journal import journal_of
from tidegate.connectors.stand_ins import Caveat, FileCopies, StandIns, copy_together, missing_rights
from tidegate.connectors.storage.s3 import S3
from tidegate.document.diagnostic import Mistake
from tidegate.plan.paths import is_remote
from tidegate.plan.write_mode import WriteMode


class _RedirectedFiles(Files):
    """A folder in which some files have been replaced by their copies."""

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace, copies: FileCopies) -> None:
        super().__init__(name, settings, workspace)
        self.copies = copies

    def another(self, workspace: Workspace) -> Connector:
        return _RedirectedFiles(self.name, self.settings, workspace, self.copies)

    def path_of(self, name: str) -> str:
        return self.copies.paths.get(_real_path(self.settings, name)) or super().path_of(name)


class FileStandIns(StandIns):
    """Copies only the targets. Every other file is read where it is."""

    def add(self, name: str, mode: WriteMode) -> list[Caveat]:
        path = _real_path(self.settings, name)
        if path in self.copies.paths:
            return []
        if os.path.isdir(path):
            raise Mistake("bad-object", f"{path} is a folder", "name a file", argument="object")
        copy = self.copies.reserve(path)
        os.mkdir(os.path.dirname(journal_of(copy)))
        files = {path: copy, journal_of(path): journal_of(copy)}
        with explained(self.name):
            if is_remote(path):
                self._download(files)
            else:
                copy_together(files)
        return [] if is_remote(path) else missing_rights(path)

    def _download(self, files: Mapping[str, str]) -> None:
        s3 = S3()
        for path, copy in files.items():
            if s3.fetch(path, fetched := self.workspace.scratch_path()):
                shutil.move(fetched, copy)

    def connector(self, workspace: Workspace) -> Connector:
        return _RedirectedFiles(self.name, self.settings, workspace, self.copies)

    def shows_changes(self, name: str) -> bool:
        return _real_path(self.settings, name) in self.copies.paths


def _real_path(settings: Mapping[str, str], name: str) -> str:
    path = path_in(settings, name)
    return path if is_remote(path) else os.path.realpath(path)
