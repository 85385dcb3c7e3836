"""A SavedModel's folder: its proto, its variables, its assets and whatever else is there."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from tfg_ir.errors import FormatError
from tfg_ir.formats.contents import Written
from tfg_ir.formats.files import atomic_file, file_stamp, inside, is_within, real_path

PROTO_NAMES = ("saved_model.pb", "saved_model.pbtxt")
FINGERPRINT = "fingerprint.pb"
CHECKPOINT_PREFIX = "variables/variables"
LOADED_FOLDERS = ("assets", "variables")
"""Those whose files TensorFlow's loaders read."""
_OWN_ENTRIES = (
    *PROTO_NAMES,
    FINGERPRINT,
    *("assets", "assets.extra", "debug", "keras_metadata.pb", "tfhub_module.pb", "variables"),
)
_NOT_SIDE_FILES = re.compile(r"(?i:saved_model\.pb(txt)?)|\.git|\.tfg-\w+\.tmp")


def find_proto(folder: Path) -> Path | None:
    """Return a folder's SavedModel proto, preferring the binary one as TensorFlow does."""
    present = {name.lower(): name for name in sorted(os.listdir(folder))}
    return next((folder / present[name] for name in PROTO_NAMES if name in present), None)


def list_side_files(folder: Path, real_folder: Path) -> list[str]:
    """List all but the proto, following links that end in either folder.

    A folder that is not entered, such as a link that leads out, is listed as if it were a file,
    so that saving refuses it.
    """
    names: list[str] = []
    root = real_path(folder)
    pending = [""]
    while pending:
        prefix = pending.pop()
        here = real_path(folder / prefix)
        for entry in (folder / prefix).iterdir():
            name = prefix + entry.name
            if _NOT_SIDE_FILES.fullmatch(name):
                continue
            if not os.path.isdir(entry):
                names.append(name)
                continue
            real = real_path(entry)
            is_inside = is_within(real, root, real_folder)
            if is_inside and here.is_relative_to(real):
                continue  # a loop, which holds nothing new
            # One link on a path is enough, and more could multiply the listing without end.
            is_second_link = entry.is_symlink() and here != root / prefix
            if is_inside and not is_second_link and os.access(real, os.R_OK | os.X_OK):
                name += "/"
                pending.append(name)
            names.append(name)
    return sorted(names)


def write_proto_in_place(path: Path, write: Callable[[BinaryIO], Written]) -> Written:
    """Replace a SavedModel's proto, and drop its fingerprint if that no longer holds."""
    with atomic_file(path) as stream:
        written = write(stream)
        stream.flush()
        if not written.is_as_read:
            path.with_name(FINGERPRINT).unlink(missing_ok=True)
    return written


def write_folder(
    path: Path,
    proto_name: str,
    write: Callable[[BinaryIO], Written],
    sources: Mapping[str, Path],
    check_sources: Callable[[], object],
    write_variables: Callable[[Path], None] | None = None,
) -> Written:
    """Write the proto and copies of the side files, whole or not at all.

    `check_sources` is called once they are copied, and raises if one has changed meanwhile.
    `write_variables` writes a new checkpoint, given its prefix.
    """
    import shutil

    from tfg_ir.formats.folders import atomic_folder

    _check_replaceable(path)
    with atomic_folder(path, obsolete=_OWN_ENTRIES, last=proto_name) as staged:
        with open(staged / proto_name, "wb") as stream:
            written = write(stream)
        for name, source in sources.items():
            target = inside(staged, name)
            if name.endswith("/"):
                target.mkdir(parents=True, exist_ok=True)
            elif name != FINGERPRINT or written.is_as_read:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
                if is_within(
                    source.parent, path
                ):  # the copy takes its place, and is no newer a version
                    os.utime(target, ns=(file_stamp(source)[1],) * 2)
        if write_variables is not None:
            write_variables(staged / CHECKPOINT_PREFIX)
        check_sources()
    return written


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise FormatError("this is a file, but a SavedModel is a folder", file=str(path))
    names = os.listdir(path)
    if any(not name.startswith(".tfg-") for name in names) and not find_proto(path):
        raise FormatError(
            "this folder is neither empty nor a SavedModel, so it was not replaced; "
            "name a new folder",
            file=str(path),
        )
