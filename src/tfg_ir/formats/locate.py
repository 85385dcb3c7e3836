"""From the path that the user gives to the file that holds the graph."""

from __future__ import annotations

import os
from pathlib import Path

from tfg_ir.errors import FormatError, listing, suggest
from tfg_ir.formats.checkpoint.locate import STATE_FILE, is_checkpoint, latest_metagraph
from tfg_ir.formats.foreign import CHUNKED, bare_checkpoint
from tfg_ir.formats.saved_model.folder import find_proto

_MODEL_SUFFIXES = (".pb", ".pbtxt", ".meta", ".mlir")


def locate(path: Path, notes: list[str]) -> Path:
    """Return the graph's file, given a file, a SavedModel, a folder of versions, a training folder
    or a checkpoint's prefix.

    Any choice that was made is added to `notes`.
    """
    if path.is_dir():
        return find_proto(path) or _in_folder(path, notes)
    if path.suffix.lower() == ".cpb":
        raise FormatError(CHUNKED, file=str(path))
    if path.exists():
        return path
    if os.path.isfile(f"{path}.meta"):
        return Path(f"{path}.meta")
    if is_checkpoint(str(path)):
        raise bare_checkpoint(str(path))
    if path.is_symlink():
        raise FormatError(
            f"this is a link to {os.readlink(path)!r}, which is missing", file=str(path)
        )
    neighbours = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
    raise FormatError(f"no such file or folder{suggest(path.name, neighbours)}", file=str(path))


def _in_folder(folder: Path, notes: list[str]) -> Path:
    names = sorted(os.listdir(folder))
    if "saved_model.cpb" in names:
        raise FormatError(CHUNKED, file=str(folder))
    inner = {
        name: proto
        for name in names
        if (folder / name).is_dir() and os.access(folder / name, os.R_OK)
        if (proto := find_proto(folder / name))
    }
    if versions := [name for name in inner if name.isdecimal()]:
        newest = max(versions, key=int)
        notes.append(f"{folder} holds numbered versions; using the newest, {newest}")
        return inner[newest]
    if meta := _latest_metagraph(folder):
        name = meta.relative_to(folder)
        notes.append(f"{folder} is a training folder; using its latest checkpoint, {name}")
        return meta
    models = [*inner, *(name for name in names if name.lower().endswith(_MODEL_SUFFIXES))]
    if not models and (any(n.endswith(".index") for n in names) or is_checkpoint(str(folder))):
        raise bare_checkpoint(str(folder))
    hint = f"; name one of the models in it: {listing(models, 5)}" if models else ""
    raise FormatError(f"this folder has no saved_model.pb{hint}", file=str(folder))


def _latest_metagraph(folder: Path) -> Path | None:
    found = latest_metagraph(str(folder)) if (folder / STATE_FILE).is_file() else None
    return None if found is None else Path(found)
