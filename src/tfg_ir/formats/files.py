"""Reading files as people have them, and writing them whole or not at all."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, TypeAlias

from tfg_ir.errors import FormatError
from tfg_ir.proto.wire import Buffer
from tfg_ir.threads import Task

PathLike: TypeAlias = str | os.PathLike[str]

WRITEBACK_BYTES = 2**22


class AnchoredPath:
    """A path that names the same file after `os.chdir`. Until then it is spelled as given."""

    def __init__(self, path: PathLike) -> None:
        self._given = os.fspath(path)
        self._start = None if os.path.isabs(path) else os.getcwd()

    def __fspath__(self) -> str:
        if self._start is None:
            return self._given
        with suppress(OSError):  # the current folder may have been deleted
            if self._start == os.getcwd():
                return self._given
        return os.path.join(self._start, self._given)


def file_stamp(file: PathLike | int) -> tuple[int, int]:
    """Return a file's size and the time of its last change, which tell its versions apart."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


def decode_text(data: bytes, name: str | None = None) -> str:
    """Return text with Unix line ends, from UTF-8, UTF-16 or UTF-32.

    Bytes that are not UTF-8 are kept, as surrogate escapes.
    """
    import json

    try:
        return io.TextIOWrapper(
            io.BytesIO(data), json.detect_encoding(data), "surrogateescape"
        ).read()
    except UnicodeError as error:
        raise FormatError(f"the text is damaged: {error}", file=name) from None


def inside(folder: Path, name: str, real_folder: Path | None = None) -> Path:
    """Return the file that a model calls `name`. The name may not lead out of `folder`, and a link
    may end only there or in `real_folder`."""
    as_windows = PureWindowsPath(name)
    if "\0" in name or as_windows.anchor or ".." in as_windows.parts:
        raise FormatError(f"the name {name!r} leads out of the model's folder", file=str(folder))
    path = folder / name
    if not is_within(path, folder, real_folder):
        raise FormatError(
            f"{name!r} is a link that leads out of the model's folder; if you trust it, "
            "copy the folder with its links resolved (cp -rL) and use the copy",
            file=str(folder),
        )
    return path


def is_within(path: PathLike, *folders: Path | None) -> bool:
    """Return whether the path is one of the folders or lies in one, once links are followed."""
    real = real_path(path)
    return any(real.is_relative_to(real_path(folder)) for folder in folders if folder is not None)


def real_path(path: PathLike) -> Path:
    """Resolve a path. `Path.resolve` fails on a loop of links before Python 3.13."""
    return Path(os.path.realpath(path))


def temporary_name(folder: Path) -> Path:
    return folder / f".tfg-{os.urandom(6).hex()}.tmp"


@contextmanager
def naming_output(path: PathLike, temporary: Path) -> Iterator[None]:
    """Make failures name the path that the user gave, not its stand-in."""
    try:
        yield
    except OSError as error:
        named = (str(error.filename), str(error.filename2))
        if error.errno and (not error.filename or any(temporary.name in n for n in named)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


class _Writeback(io.RawIOBase):
    """Flushes a new file to the disk while it is written, so that the last `fsync` is short."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._unsent = file, 0
        self._flushing: Task | None = None

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def write(self, data: Any, /) -> int:
        count = self._file.write(data)
        self._unsent += count
        if self._unsent >= WRITEBACK_BYTES and not (self._flushing and self._flushing.is_alive()):
            self._wait()
            self._flushing, self._unsent = Task(partial(os.fsync, self._file.fileno())), 0
        return count

    def close(self) -> None:
        super().close()
        self._wait()

    def _wait(self) -> None:
        # The system reports a failure of the disk once, so a later `fsync` may succeed.
        flushing, self._flushing = self._flushing, None
        if flushing is not None:
            flushing.wait()


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose contents replace `path` only if the block succeeds."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and stat.S_ISDIR(mode):
        raise FormatError("this is a folder; name a file to write", file=os.fspath(path))
    target = real_path(path)
    temporary = temporary_name(target.parent)
    with naming_output(path, temporary):
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as stream:  # a pipe or a device cannot be replaced
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "xb", 0) as file, io.BufferedWriter(_Writeback(file)) as stream:
                if mode is not None:
                    os.chmod(temporary, stat.S_IMODE(mode))
                yield stream
                stream.flush()
                os.fsync(file.fileno())  # or a power cut could leave an empty file under the name
            os.replace(temporary, target)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_file(path: PathLike, chunks: Iterable[Buffer]) -> None:
    """Write a file whole or not at all."""
    with atomic_file(path) as stream:
        stream.writelines(chunks)
