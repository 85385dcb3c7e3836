"""Replacing a folder whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfg_ir.formats.files import naming_output, real_path, temporary_name

_RENAME_EXCHANGE = 2  # on macOS, RENAME_SWAP has the same value
_LINUX_CURRENT_FOLDER = -100


@contextmanager
def atomic_folder(path: Path, obsolete: Collection[str], last: str) -> Iterator[Path]:
    """Yield an empty folder to fill, which replaces `path` only if the block succeeds.

    What was in `path` stays, unless it is `obsolete` or is written again. Where `path` itself
    cannot be replaced, its entries are, and the one named `last` appears when the rest is there.
    """
    target = real_path(path)
    is_pinned = target.is_dir() and _is_pinned(target)
    staged = temporary_name(target if is_pinned else target.parent)
    with naming_output(path, staged):
        # Renaming asks only the parent's permission, and the old files could not be deleted.
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        staged.mkdir(parents=True)
        try:
            yield staged
            _flush_to_disk(staged)
            if is_pinned:
                _replace_entries(staged, target, obsolete, last)
            elif target.exists():
                _carry_over(target, staged, obsolete)
                if not _exchange(staged, target):
                    _replace_entries(staged, target, obsolete, last)
            else:
                staged.rename(target)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def atomic_files(last: Path, obsolete: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder to fill, whose files move beside `last` only if the block succeeds.

    The `obsolete` files there go, and `last` itself appears when the rest is in place.
    """
    staged = temporary_name(last.parent)
    with naming_output(last, staged):
        staged.mkdir(parents=True)
        try:
            yield staged
            _flush_to_disk(staged)
            for name in os.listdir(staged):
                if (folder := last.with_name(name)).is_dir():
                    raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(folder))
            _replace_entries(staged, last.parent, obsolete, last.name)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def _flush_to_disk(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            _flush(os.path.join(parent, name), os.O_RDWR)
        with suppress(OSError):  # not every system can flush a folder
            _flush(parent, os.O_RDONLY)


def _flush(path: str, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_pinned(folder: Path) -> bool:
    """Return whether renaming the folder would fail, or pull it from under the user's shell."""
    return (
        os.path.ismount(folder)
        or not os.access(folder.parent, os.W_OK)
        or real_path(os.curdir).is_relative_to(folder)
    )


def _carry_over(old: Path, new: Path, obsolete: Collection[str]) -> None:
    for entry in old.iterdir():
        copy = new / entry.name
        if entry.name in obsolete or os.path.lexists(copy):
            continue
        if entry.is_symlink():
            copy.symlink_to(entry.readlink())
        elif entry.is_dir():
            shutil.copytree(entry, copy, symlinks=True, copy_function=_link_or_copy)
        else:
            _link_or_copy(str(entry), str(copy))
    shutil.copymode(old, new)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if os.name != "posix":
        return False
    try:
        import ctypes

        system, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
        if sys.platform == "darwin":
            return bool(system.renamex_np(a, b, _RENAME_EXCHANGE) == 0)
        here = _LINUX_CURRENT_FOLDER
        return bool(system.renameat2(here, a, here, b, _RENAME_EXCHANGE) == 0)
    except (ImportError, AttributeError, OSError):
        return False


def _replace_entries(staged: Path, target: Path, obsolete: Collection[str], last: str) -> None:
    incoming = sorted(os.listdir(staged), key=lambda name: name == last)
    outgoing = [name for name in os.listdir(target) if name in obsolete or name in incoming]
    outgoing.sort(key=lambda name: name != last)
    aside = temporary_name(staged)
    aside.mkdir()
    moves = [(target / name, aside / name) for name in outgoing]
    _rename_all(moves + [(staged / name, target / name) for name in incoming])


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move or, after a failure or an interrupt, none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise
