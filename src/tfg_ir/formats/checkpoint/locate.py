"""From what a user names to a checkpoint's prefix."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase

from tfg_ir.errors import Error, FormatError, NotFoundError
from tfg_ir.formats.checkpoint.table import MAGIC
from tfg_ir.formats.files import decode_text, real_path
from tfg_ir.limits import MAX_NESTING
from tfg_ir.proto import message

STATE_FILE = "checkpoint"
_BUNDLE_SUFFIX = re.compile(r"\.(index|meta|data-\d{5,}-of-\d{5,})$")
_LEGACY_SUFFIX = re.compile(r"-(?:\d{5}|\?{5})-of-(\d{5}|\?{5})$")
_MAX_STATE_BYTES = 2**24


def find_prefix(path: str) -> str:
    """Return the checkpoint prefix for a prefix, any file of a checkpoint, a training folder or a
    SavedModel."""
    if os.path.isdir(path) and not _exists(path):
        return _prefix_in_folder(path)
    if os.path.basename(path) == STATE_FILE and os.path.isfile(path) and not _exists(path):
        return _latest(os.path.dirname(path))
    stem = _BUNDLE_SUFFIX.sub("", path)
    for prefix in (path, stem):  # a prefix may itself be named like a part of another checkpoint
        if os.path.isfile(f"{prefix}.index"):
            return prefix
    for prefix in (_of_all_shards(stem), stem, path):
        if _exists(prefix):
            return prefix
    for pattern in (_of_all_shards(path), path):
        if _tables_matching(pattern):
            return pattern
    if files_matching(stem, r"\.data-\d+-of-\d+"):
        raise NotFoundError("the checkpoint's index is missing", file=f"{stem}.index")
    if os.path.isfile(path) and not path.endswith(".meta"):
        raise FormatError("this is not a checkpoint, or is cut short", file=path)
    raise NotFoundError("there is no such checkpoint", file=stem)


def is_checkpoint(path: str) -> bool:
    """Return whether `path` leads to a checkpoint. A `.meta` file or a SavedModel leads to its
    own."""
    try:
        find_prefix(path)
    except Error:
        return False
    return True


def legacy_files(prefix: str) -> list[str]:
    """Return the file of a V1 checkpoint, or all its shards."""
    if _is_table(prefix):
        return [prefix]
    found = files_matching(prefix, r"-\d{5}-of-\d{5}")
    if not found:
        return _tables_matching(prefix)
    count = int(found[0][-5:])
    return [f"{prefix}-{shard:05d}-of-{count:05d}" for shard in range(count)] or found


def files_matching(prefix: str, suffix_pattern: str) -> list[str]:
    folder, stem = os.path.split(prefix)
    pattern = re.compile(re.escape(stem) + suffix_pattern, re.ASCII)
    return [prefix + name[len(stem) :] for name in _listing(folder) if pattern.fullmatch(name)]


def _of_all_shards(path: str) -> str:
    """Return what names the whole of a V1 checkpoint, given one shard or a pattern for them."""
    found = _LEGACY_SUFFIX.search(path)
    if found is None:
        return path
    prefix, count = path[: found.start()], found[1]
    counts = {name[-5:] for name in files_matching(prefix, r"-\d{5}-of-\d{5}")}
    is_taken = os.path.isfile(f"{prefix}.index") or _is_table(prefix) or len(counts) > 1
    return f"{prefix}-?????-of-{count}" if is_taken else prefix


def _tables_matching(pattern: str) -> list[str]:
    """Return the V1 files that match a name with wildcards. As in TensorFlow, they make one
    checkpoint."""
    folder, name = os.path.split(pattern)
    found = (os.path.join(folder, each) for each in _listing(folder) if fnmatchcase(each, name))
    return [path for path in found if not path.endswith(".index") and _is_table(path)]


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder or os.curdir))
    except (OSError, ValueError):
        return []


def _exists(prefix: str) -> bool:
    return (
        os.path.isfile(f"{prefix}.index")
        or _is_table(prefix)
        or bool(files_matching(prefix, r"-\d{5}-of-\d{5}"))
    )


def _is_table(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            file.seek(-len(MAGIC), os.SEEK_END)
            return file.read() == MAGIC
    except OSError:
        return False


def _prefix_in_folder(folder: str) -> str:
    saved = os.path.join(folder, "variables", "variables")
    if _exists(saved):
        return saved
    if os.path.isfile(os.path.join(folder, STATE_FILE)):
        return _latest(folder)
    names = _listing(folder)
    stems = [name.removesuffix(".index") for name in names if name.endswith(".index")]
    stems = stems or sorted({_LEGACY_SUFFIX.sub("", n) for n in names if _LEGACY_SUFFIX.search(n)})
    stems = stems or [name for name in names if _is_table(os.path.join(folder, name))]
    if len(stems) == 1 and _exists(os.path.join(folder, stems[0])):
        return os.path.join(folder, stems[0])
    if stems:
        listed = ", ".join(map(repr, stems))
        raise NotFoundError(
            f"the folder has several checkpoints; name one of {listed}", file=folder
        )
    raise NotFoundError("the folder has no checkpoint", file=folder)


def _latest(folder: str) -> str:
    named, path = _named_by_state_file(folder)
    if path is not None and (_exists(path) or _tables_matching(path)):
        return find_prefix(path)
    state_file = os.path.join(folder, STATE_FILE)
    raise NotFoundError(f"it names {named!r}, which is not in this folder", file=state_file)


def latest_metagraph(folder: str) -> str | None:
    """Return the `.meta` file of the checkpoint that a folder's `checkpoint` file names."""
    path = _named_by_state_file(folder)[1]
    if path is None:
        return None
    prefixes = path, _LEGACY_SUFFIX.sub("", path)  # TensorFlow strips all that looks like a shard
    return next(filter(os.path.isfile, (f"{prefix}.meta" for prefix in prefixes)), None)


def latest_name(folder: str) -> str:
    """Return the last part of the prefix that a folder's `checkpoint` file names."""
    with suppress(NotFoundError):
        return os.path.basename(_latest(folder))
    return os.path.basename(_named_by_state_file(folder)[1] or folder)


def _named_by_state_file(folder: str) -> tuple[str, str | None]:
    """Return the path that a folder's `checkpoint` file names, and its place inside the folder."""
    from google.protobuf import text_format

    state_file = os.path.join(folder, STATE_FILE)
    try:
        with open(state_file, "rb") as file:
            text = decode_text(file.read(_MAX_STATE_BYTES), state_file)
        named: str = text_format.Parse(text, message("CheckpointState")()).model_checkpoint_path
    except (OSError, ValueError, text_format.Error) as error:
        raise FormatError(
            f"cannot read the list of checkpoints: {error}", file=state_file
        ) from None
    return named, None if "\0" in named else _place_in(folder, named)


def _place_in(folder: str, named: str) -> str | None:
    """Return where a path lies in the folder. It is often absolute, and from before a move."""
    parent, name = os.path.split(os.path.join(folder, named.replace("\\", "/")))
    own, other = real_path(folder or os.curdir), real_path(parent or os.curdir)
    if other.is_dir() and other.is_relative_to(own):
        return os.path.join(folder, *other.relative_to(own).parts, name)
    if other.is_dir() and not os.path.isabs(named):
        return None  # it does lead to another folder
    *parts, name = re.split(r"[/\\]", named)
    subfolders: list[str] = []
    for count in range(1, min(len(parts), MAX_NESTING) + 1):
        part = parts[-count]
        if part in ("", os.pardir) or os.path.splitdrive(part)[0]:
            break
        if os.path.isdir(os.path.join(folder, *parts[-count:])):
            subfolders = parts[-count:]
    is_plain = name not in ("", os.pardir) and not os.path.splitdrive(name)[0]
    return os.path.join(folder, *subfolders, name) if is_plain else None
