"""Finds and opens the files that steps read, each once for as long as it stays unchanged."""

import contextlib
import glob
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING

from tidegate.commands.scope import Unchecked
from tidegate.connectors.storage.outputs import file_version
from tidegate.connectors.storage.s3 import S3, S3File
from tidegate.connectors.storage.stamps import FileStamp, local_stamp, wait_out_clock_tick
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, nearest, shown
from tidegate.engine.session import Session
from tidegate.formats.file_settings import options_at, options_of, with_file_options
from tidegate.formats.files import COPY_BUFFER, DataFile, split_compression
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import (
    FORMATS,
    format_named_by,
    format_of,
    is_companion,
    is_named_as_text,
    is_zip,
    names_data,
)
from tidegate.formats.source import FileSource
from tidegate.formats.wrong_encoding import refuse_garbling
from tidegate.plan.graph import STANDARD_STREAM
from tidegate.plan.paths import (
    JOURNAL_FOLDER,
    covers,
    existing_folder,
    fixed_start,
    identity,
    is_glob,
    is_hidden,
    is_remote,
    is_stream,
)
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.formats.zip_archive import ZipArchive


def missing_file(path: str, argument: str, relative_to: str = "the working directory") -> Mistake:
    if os.path.isdir(path):
        hint = "put the files there, or name another folder; names that start with . or _ are left out"
        message = f"the folder {path} has no data file"
        return Mistake("missing-input", message, hint, argument=argument, summary=message)
    folder, name = os.path.split(path)
    hint = "check the bucket and the key" if is_remote(path) else f"paths are relative to {relative_to}"
    with contextlib.suppress(OSError):
        if neighbour := nearest(name, os.listdir(folder or ".")[:2000]):
            hint = f"did you mean {shown(os.path.join(folder, neighbour))}?"
    message = f"no data file matches {path}" if is_glob(path) else f"{path} does not exist"
    return Mistake("missing-input", message, hint, argument=argument, summary=message)


class Inputs:
    """The data files that one session has opened."""

    def __init__(self, session: Session, stdin: IO[bytes] | None, will_run: bool) -> None:
        self.session = session
        self.stdin = stdin
        self.will_run = will_run
        self.s3 = S3()
        # Outputs that wait for a check, by identity: their paths, and where their bytes are. None is a deletion.
        self.held: dict[str, tuple[str, str | None]] = {}
        self._sources: dict[tuple[tuple[str, ...], str, str], FileSource] = {}
        self._files: dict[str, DataFile] = {}
        self._archives: dict[DataFile, ZipArchive] = {}
        self._stamps: dict[str, FileStamp] = {}

    def another(self, session: Session, will_run: bool) -> "Inputs":
        """Makes the inputs of another thread's session. They have no standard input."""
        other = Inputs(session, None, will_run)
        other.s3 = self.s3
        return other

    def matching(self, path: str) -> list[str]:
        """The files that a path stands for, in name order."""
        if identity(path) in self.held and self.held[identity(path)][1]:
            return [path]
        found = list(self._matching_remote(path)) if is_remote(path) else _matching_local(path)
        if not self.held:
            return found
        published = [name for name in found if identity(name) not in self.held]
        waiting = [name for name, staged in self.held.values() if staged and covers(path, name)]
        if not is_glob(path):
            waiting = [name for name in waiting if _is_data(os.path.basename(name))]
        return sorted([*published, *waiting])

    def _matching_remote(self, url: str) -> dict[str, FileStamp]:
        if is_glob(url):
            found = self.s3.under(fixed_start(url)).items()
            return {name: stamp for name, stamp in found if covers(url, name) and f"/{JOURNAL_FOLDER}/" not in name}
        if not url.endswith("/") and (stamp := self.s3.stamp(url)):
            return {url: stamp}
        folder = url.rstrip("/") + "/"
        return {name: stamp for name, stamp in self.s3.under(folder).items() if _is_data(name.removeprefix(folder))}

    def stamps(self, path: str, options: ReadOptions) -> dict[str, FileStamp]:
        """Lists the files that a path stands for, in name order, and opens none of them."""
        if is_remote(path):
            found = self._matching_remote(path)
        else:
            found = {name: stamp for name in _matching_local(path) if (stamp := local_stamp(name))}
        _refuse_unknown_files(path, list(found), options)
        return found

    def stamp(self, path: str) -> FileStamp | None:
        return self.s3.stamp(path) if is_remote(path) else local_stamp(path)

    def expect(self, stamps: Mapping[str, FileStamp]) -> None:
        """Has these files opened anew, unless they were last opened with these stamps.

        From then on, any write to one of them changes its stamp.
        """
        others = {path: stamp for path, stamp in stamps.items() if self._stamps.get(path) != stamp}
        wait_out_clock_tick(others.values())
        for path in others:
            self.forget(path)
        self._stamps |= others

    def version(self, path: str) -> str | None:
        """A text that changes whenever the file does. None if there is no such text, or no such file."""
        return self.s3.version(path) if is_remote(path) else file_version(path)

    def open(self, path: str, options: ReadOptions) -> FileSource:
        return self.open_some(path, self.data_files(path, options), options)

    def data_files(self, path: str, options: ReadOptions | None = None) -> list[str]:
        """Like `matching`, but stops if there is no file, or one in a folder that may not be data."""
        paths = self.matching(path)
        if not paths:
            raise missing_file(path, "input")
        _refuse_unknown_files(path, paths, options or ReadOptions())
        return paths

    def open_some(self, path: str, paths: list[str], options: ReadOptions) -> FileSource:
        """Opens these of the files that a path stands for."""
        key = (tuple(map(identity, paths)), identity(path), repr(options))
        if key not in self._sources:
            files = [file for name in paths for file in self.files_at(name, options)]
            self._sources[key] = self._new_source(path, files, options)
        return self._sources[key]

    def files_at(self, path: str, options: ReadOptions) -> Sequence[DataFile]:
        """The file at a path, or the chosen members if it is an archive."""
        file = self.file(path)
        if not is_zip(path):
            return [file]
        from tidegate.formats.zip_archive import ZipArchive

        if file not in self._archives:
            self._archives[file] = ZipArchive(file)
        members = self._archives[file].members(options_of(file, options).member)
        if self.will_run:
            for member in members:
                member.unpack()
        return members

    def read_whole(self, path: str, options: ReadOptions) -> Relation:
        """A file's rows as they are now, typed from all of its cells."""
        self.forget(path)
        source = self.open(path, options)
        self.forget(path)
        source.infer_types()
        return self.session.keep(source.relation())

    def forget(self, path: str) -> None:
        known = identity(path)
        if known not in self._files:
            return
        self._sources = {key: source for key, source in self._sources.items() if known not in key[0]}
        if not is_stream(path):
            self._archives.pop(self._files.pop(known), None)

    def forget_all(self) -> None:
        self._sources, self._files, self._archives = {}, {}, {}

    def file(self, path: str) -> DataFile:
        known = identity(path)
        if known not in self._files:
            self._files[known] = self._new_file(path)
        return self._files[known]

    def _new_source(self, path: str, files: list[DataFile], options: ReadOptions) -> FileSource:
        formats = {format_of(file, options_of(file, options)): file.name for file in files}
        if len({FORMATS[name].reader for name in formats}) > 1:
            message = f"{path} stands for files of several formats: {', '.join(formats.values())}"
            hint = "give member a glob with one extension" if is_zip(path) else "use a glob with one extension"
            raise Mistake("bad-input", message, hint, argument="input")
        format_name = next(iter(formats))
        if [path] != [file.listed_name for file in files] and not is_stream(path):
            options = options._replace(shared=ReadOptions._fields)
        elif options.member and not is_zip(path) and "member" not in options.shared:
            message = f"member has no effect, since {path} is not a zip archive"
            raise Mistake("unused-argument", message, "leave it out", argument="member")
        options = with_file_options(options, files, format_name)
        for file in files:
            refuse_garbling(file, options.for_file(file.name), self.will_run)
        name = files[0].name if len(files) == 1 and path in (files[0].name, STANDARD_STREAM) else path
        return FORMATS[format_name].source_class()(name, format_name, files, options, self.session)

    def _new_file(self, path: str) -> DataFile:
        scratch_path = self.session.scratch_path
        if staged := self.held and self.held.get(identity(path), (path, None))[1]:
            return DataFile(path, staged, scratch_path)
        if is_remote(path):
            file = S3File(path, self.s3, scratch_path)
            # One download serves the sample and the scan, so both see one version of the object.
            return DataFile(path, file.path, scratch_path) if self.will_run else file
        if not is_stream(path):
            return DataFile(path, os.path.abspath(path), scratch_path)
        # A pipe can be read only once, so it is copied first.
        is_stdin = path == STANDARD_STREAM
        with (
            contextlib.nullcontext(self.stdin) if is_stdin else open(path, "rb") as stream,
            open(spooled := scratch_path(), "wb") as copy,
        ):
            if stream:
                shutil.copyfileobj(stream, copy, COPY_BUFFER)
        return DataFile("standard input" if is_stdin else path, spooled, scratch_path)


class LocalInputs(Inputs):
    """Opens only files on disk. What reads an object in S3 or a pipe stays unchecked."""

    def matching(self, path: str) -> list[str]:
        self._require_local(path)
        return super().matching(path)

    def file(self, path: str) -> DataFile:
        self._require_local(path)
        return super().file(path)

    @staticmethod
    def _require_local(path: str) -> None:
        if is_remote(path) or is_stream(path):
            raise Unchecked


def _is_data(relative_path: str) -> bool:
    """Whether a file in a folder may hold rows. On S3, a name that ends in / only marks a folder."""
    name = relative_path.rpartition("/")[2]
    if not name or is_hidden(relative_path):
        return False
    return format_named_by(name) is not None or not is_companion(name)


def _refuse_unknown_files(folder: str, paths: list[str], options: ReadOptions) -> None:
    if paths == [folder] or is_glob(folder):
        return
    # An archive among plain files may be a copy of them.
    is_known = names_data if not any(map(format_named_by, paths)) else format_named_by
    unknown = [path for path in paths if not is_known(path)]
    unknown = [path for path in unknown if not (is_named_as_text(path) and options_at(path, options).describes_text)]
    if not unknown:
        return
    names = listed(os.path.relpath(path, folder) for path in unknown)
    message = f"{folder} has files whose names do not tell whether they are data: {names}"
    everywhere = folder.rstrip("/") + "/**/"
    hint = f"name a glob: {everywhere}[!_.]* reads them all"
    if known := next(filter(is_known, paths), None):
        stem, compression = split_compression(known)
        hint += f", and {everywhere}*{os.path.splitext(stem)[1]}{compression} leaves them out"
    raise Mistake("bad-input", message, hint, argument="input")


def _is_file(path: str) -> bool:
    """A link that leads nowhere counts, so that reading it fails."""
    return os.path.isfile(path) or not os.path.exists(path)


def _matching_local(path: str) -> list[str]:
    if os.path.isdir(path):
        names = glob.glob("**", root_dir=path, recursive=True)
        files = (os.path.join(path, name) for name in names if _is_data(name))
        return sorted(filter(_is_file, files))
    if not is_glob(path):
        return [path] if path == STANDARD_STREAM or os.path.exists(path) else []
    folder = existing_folder(path)
    return sorted(filter(_is_file, glob.glob(glob.escape(folder) + path[len(folder) :], recursive=True)))
