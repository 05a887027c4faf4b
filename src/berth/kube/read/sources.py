"""Lists and reads the files that one `-f` names: a file, a folder, a tar file or standard input."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from berth.errors import InputError
from berth.kube.read.documents import as_utf8
from berth.kube.read.input_limits import MAX_FILE_BYTES, MAX_TAR_MEMBERS

MANIFEST_SUFFIXES = (".json", ".yaml", ".yml")
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_TAR_BLOCK = 512


class File(NamedTuple):
    source: str  # its name in messages
    path: str  # within its folder or tar file, after that one's own name; with forward slashes
    content: Callable[[], bytes] | None  # None for a link that is not followed
    on_disk: Path | None = None

    @property
    def is_manifest(self) -> bool:
        return self.content is not None and self.path.lower().endswith(MANIFEST_SUFFIXES)

    def read(self) -> bytes:
        """The content as UTF-8. Raises ValueError with the cause."""
        try:
            return as_utf8(self.content() if self.content else b"")
        except OSError as error:
            raise ValueError(error.strerror) from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The same content, as a stream that can seek. A regular file in UTF-8 is read only as it is asked for."""
        try:
            if self.on_disk and self.on_disk.is_file():
                _check_size(self.on_disk.stat().st_size)
                with self.on_disk.open("rb") as stream:
                    if json.detect_encoding(stream.read(4)) == "utf-8":
                        yield stream
                        return
        except OSError as error:
            raise ValueError(error.strerror) from None
        yield io.BytesIO(self.read())


def printable_path(path: str) -> str:
    """A file's name need not be UTF-8, and it goes into JSON."""
    return path.encode(errors="backslashreplace").decode()


def open_source(name: str) -> File | list[File]:
    """One file, or else the files of a folder or a tar file in name order, without hidden ones."""
    if name == "-":
        return File("standard input", "", _read_standard_input)
    if not name:
        raise InputError("-f was given an empty name; write -f . for the current folder")
    if name.startswith(("http://", "https://")):
        raise InputError(f"{name}: Berth does not fetch URLs; download it, or pipe it to -f -")
    path = Path(name)
    try:
        if path.is_dir():
            return list(_walk(path, path.resolve().name))
        if name.lower().endswith(TAR_SUFFIXES):
            return _tar_members(path)
    except OSError as error:
        raise InputError(f"{error.filename or name}: {error.strerror}") from None
    return File(printable_path(str(path)), path.name, partial(_read_file, path), path)


def _walk(folder: Path, within: str) -> Iterator[File]:
    """Unlike `rglob`, it fails on a folder that cannot be listed."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        source, path = printable_path(str(entry)), f"{within}/{entry.name}"
        if not entry.is_dir():
            yield File(source, path, partial(_read_file, entry), entry)
        elif entry.is_symlink():
            yield File(source, path, None)
        else:
            yield from _walk(entry, path)


def _tar_members(file: Path) -> list[File]:
    import tarfile  # other input need not pay for importing it

    name, files, expanded = printable_path(str(file)), {}, 0
    try:
        with file.open("rb") if file.suffix.lower() == ".tar" else gzip.open(file) as opened:
            stream = _Measured(opened)
            with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|") as tar:
                for count, member in enumerate(tar, 1):
                    _check_size(expanded := expanded + member.size)  # a sparse member is larger than its bytes
                    if count > MAX_TAR_MEMBERS:
                        raise ValueError(f"past the limit of {MAX_TAR_MEMBERS:,} members")
                    parts = PurePosixPath("/", member.name).parts[1:]
                    if member.isdir() or any(part.startswith(".") and part != ".." for part in parts):
                        continue
                    is_wanted = member.isreg() and member.name.lower().endswith(MANIFEST_SUFFIXES)
                    data = cast(IO[bytes], tar.extractfile(member)).read() if is_wanted else b""
                    path, content = "/".join(parts), partial(bytes, data) if member.isreg() else None
                    files[parts] = File(f"{name}/{printable_path(path)}", f"{file.name}/{path}", content)
                stream.check_ends_at(tar.offset)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, RecursionError) as error:
        raise InputError(f"{name}: damaged, or not the tar file that its name says: {error}") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    return [files[parts] for parts in sorted(files)]


class _Measured:
    """A tar file's bytes, after any decompression, with the size limit applied."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._size = self._size_without_padding = 0

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        if filled := len(chunk.rstrip(b"\0")):
            self._size_without_padding = self._size + filled
        self._size += len(chunk)
        _check_size(self._size)
        return chunk

    def check_ends_at(self, offset: int) -> None:
        """tarfile takes a missing or damaged header for the end, which would leave out the members after it."""
        while self.read(2**20):
            pass
        if not self._size_without_padding <= offset <= self._size - _TAR_BLOCK:
            raise EOFError(f"no member can be read at byte {offset:,}")


def _read_standard_input() -> bytes:
    if sys.stdin is None:
        raise ValueError("closed")
    return _read_stream(sys.stdin.buffer)


def _read_file(file: Path) -> bytes:
    if file.is_file():
        _check_size(file.stat().st_size)
        return file.read_bytes()
    with file.open("rb") as stream:
        return _read_stream(stream)


def _read_stream(stream: IO[bytes]) -> bytes:
    data = io.BytesIO()  # unlike a bytearray, it returns its content without a copy
    while chunk := stream.read(2**24):
        _check_size(data.tell() + len(chunk))
        data.write(chunk)
    return data.getvalue()


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"larger than the limit of {MAX_FILE_BYTES // 2**30} GiB a file")
