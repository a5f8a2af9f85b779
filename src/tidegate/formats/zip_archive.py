"""Chooses the members of a zip archive, and unpacks them as streams. A member's name is never used as a path."""

import bz2
import contextlib
import importlib
import io
import lzma
import shutil
import stat
import struct
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.files import COPY_BUFFER, DECOMPRESSORS, DataFile, bad_data
from tidegate.formats.registry import format_named_by, is_companion, is_zip
from tidegate.plan.paths import ends_like, has_wildcard, is_hidden

# The members that are read may take this many times the archive's size, or MIN_UNPACKED_BYTES if that is more.
MAX_RATIO = 100
MIN_UNPACKED_BYTES = 256_000_000

_ZSTANDARD = 93
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, _ZSTANDARD)
# A member's own header, of which only the signature and the lengths of the name and the extra field count.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_UNPACK_HINT = "unpack it with another program, and read the files"


class ZipArchive:
    """The list of an archive's members."""

    def __init__(self, file: DataFile) -> None:
        self.file = file
        with open(file.path, "rb") as stream:
            self._limit = max(MIN_UNPACKED_BYTES, MAX_RATIO * stream.seek(0, io.SEEK_END))
            try:
                entries = zipfile.ZipFile(stream).infolist()
            except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
                cause = f"it is not a whole zip archive ({error})"
                raise bad_data(file.name, None, cause, "fetch the file again") from None
        # Some programs on Windows write backslashes.
        named = [(entry.filename.replace("\\", "/").removeprefix("./"), entry) for entry in entries]
        self._entries = {name: entry for name, entry in named if not name.endswith("/")}
        self._counts = Counter(name for name, _ in named)
        self._members: dict[str | None, list[ZipMember]] = {}

    def members(self, wanted: str | None) -> list["ZipMember"]:
        """The members that a name or a glob stands for, in name order. With neither, the only one."""
        if wanted not in self._members:
            names = self._chosen(wanted)
            for name in names:
                self._refuse_unreadable(name, self._entries[name])
            size = sum(self._entries[name].file_size for name in names)
            if size > self._limit:
                raise _too_large(self.file.name)
            self._members[wanted] = [
                ZipMember(self.file, name, self._entries[name], self._limit / max(size, 1)) for name in names
            ]
        return self._members[wanted]

    def _chosen(self, wanted: str | None) -> list[str]:
        if wanted in self._entries:
            return [wanted]
        data = sorted(filter(_is_data, self._entries))
        if not data:
            raise bad_data(self.file.name, None, "it holds no data file", "check the archive", "empty-input")
        found = [name for name in data if wanted is None or ends_like(name, wanted)]
        if wanted and not found:
            message, hint = f"{self.file.name} has no member {shown(wanted)}", suggestion(wanted, data, "members")
            raise Mistake("missing-input", message, hint, argument="member", word=wanted)
        if len(found) > 1 and not has_wildcard(wanted or ""):
            cause = f"it has several members that could be meant: {listed(found)}"
            hint = f"name one with member, such as member: {shown(found[0])}, or several of one kind with a glob"
            raise bad_data(self.file.name, None, cause, hint, "ambiguous-layout")
        return found

    def _refuse_unreadable(self, name: str, entry: zipfile.ZipInfo) -> None:
        if entry.flag_bits & 1:
            fault = "is encrypted"
        elif entry.compress_type not in _METHODS:
            fault = f"is compressed by a method that is not read (number {entry.compress_type})"
        elif stat.S_ISLNK(entry.external_attr >> 16):
            fault = "is a link"
        elif is_zip(name):
            fault = "is an archive itself"
        elif self._counts[name] > 1:
            fault = "is in it twice"
        else:
            return
        raise bad_data(self.file.name, None, f"its member {shown(name)} {fault}", _UNPACK_HINT)


class ZipMember(DataFile):
    """A file in an archive. It is unpacked when its path is first needed, and until then its start is streamed."""

    def __init__(self, archive: DataFile, name: str, entry: zipfile.ZipInfo, headroom: float) -> None:
        super().__init__(f"{archive.name}/{name}", "", archive.scratch_path)
        self.listed_name = archive.name
        self._archive = archive
        self._entry = entry
        # Its share of the limit, which a member that is compressed once more could pass.
        self._most_bytes = entry.file_size * headroom

    @property
    def is_at_hand(self) -> bool:
        return bool(self._path)

    @property
    def path(self) -> str:
        return self._path or self.unpack()

    def unpack(self) -> str:
        if not self._path:
            with self.explaining_damage(), self._open_raw() as stream, open(path := self.scratch_path(), "wb") as copy:
                shutil.copyfileobj(stream, copy, COPY_BUFFER)
            self._path = path
        return self._path

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        with super().open_bytes() as stream:
            yield io.BufferedReader(_ChunkReader(self._within_limit(stream))) if self.compression else stream

    def _within_limit(self, stream: IO[bytes]) -> Iterator[bytes]:
        size = 0
        while chunk := stream.read(COPY_BUFFER):
            size += len(chunk)
            if size > self._most_bytes:
                raise _too_large(self.listed_name)
            yield chunk

    @contextlib.contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        with open(self._path or self._archive.path, "rb") as file:
            yield file if self._path else io.BufferedReader(_ChunkReader(self._content(file)))

    def _content(self, archive: IO[bytes]) -> Iterator[bytes]:
        """Stops as soon as there is more than the archive's list says, which is what the limit was held against."""
        size = checksum = 0
        for chunk in _unpacked(self._packed(archive), self._entry.compress_type):
            size, checksum = size + len(chunk), isal_zlib.crc32(chunk, checksum)
            if size > self._entry.file_size:
                raise self._damaged(f"it unpacks to more than the {self._entry.file_size:,} bytes that are stated")
            yield chunk
        if (size, checksum) != (self._entry.file_size, self._entry.CRC):
            raise self._damaged("its size or its checksum is wrong")

    def _packed(self, archive: IO[bytes]) -> Iterator[bytes]:
        archive.seek(max(self._entry.header_offset, 0))
        signature, *lengths = _LOCAL_HEADER.unpack(archive.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
        if signature != b"PK\x03\x04":
            raise self._damaged("it is not where the archive's list says")
        archive.seek(sum(lengths), io.SEEK_CUR)
        left = self._entry.compress_size
        while chunk := archive.read(min(left, COPY_BUFFER)):
            left -= len(chunk)
            yield chunk

    def _damaged(self, cause: str) -> Mistake:
        return bad_data(self.name, None, f"the archive is damaged: {cause}", "fetch the file again")


class _ChunkReader(io.RawIOBase):
    """Gives chunks of bytes as a stream."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def _unpacked(packed: Iterator[bytes], method: int) -> Iterator[bytes]:
    """Unpacks a bounded piece at a time. `zipfile` would unpack a few bytes of bzip2 or LZMA to gigabytes at once."""
    if method == zipfile.ZIP_STORED:
        yield from packed
        return
    data = next(packed, b"")
    if method == zipfile.ZIP_LZMA:
        # Its five bytes of settings, and an unknown size, make the header of an .lzma file.
        data = data[4:9] + b"\xff" * 8 + data[9:]
    decompressor = _decompressor(method)
    while not decompressor.eof:
        yield (chunk := decompressor.decompress(data, COPY_BUFFER))
        data = next(packed, b"") if decompressor.needs_input else b""
        if not (chunk or data):
            return


def _decompressor(method: int) -> Any:
    if method == zipfile.ZIP_DEFLATED:
        return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE)
    if method == zipfile.ZIP_BZIP2:
        return bz2.BZ2Decompressor()
    if method == zipfile.ZIP_LZMA:
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=MIN_UNPACKED_BYTES)
    return importlib.import_module(DECOMPRESSORS[".zst"]).ZstdDecompressor()


def _is_data(name: str) -> bool:
    """Whether a member may hold rows. One that is named like data counts even after a `_`."""
    *folders, last = name.split("/")
    if "__MACOSX" in folders or any(part.startswith(".") and part not in (".", "..") for part in (*folders, last)):
        return False
    return format_named_by(last) is not None or not (is_hidden(last) or is_companion(last))


def _too_large(archive: str) -> Mistake:
    cause = f"it unpacks to over {MIN_UNPACKED_BYTES // 10**6} MB and over {MAX_RATIO} times its size"
    return bad_data(archive, None, cause, f"if you trust it, {_UNPACK_HINT}", "too-large")
