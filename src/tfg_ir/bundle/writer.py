"""Writing a bundle in any format, and saying what that format could not hold."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tfg_ir.bundle.loader import find_checkpoint, own_prefix
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import CHECKPOINT_PART, ModelBundle
from tfg_ir.bundle.reader import set_origin
from tfg_ir.dialect.graphs import Module
from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint.locate import files_matching
from tfg_ir.formats.contents import Written
from tfg_ir.formats.files import atomic_file, is_within, real_path
from tfg_ir.formats.origin import Origin
from tfg_ir.formats.saved_model.folder import (
    CHECKPOINT_PREFIX,
    FINGERPRINT,
    LOADED_FOLDERS,
    PROTO_NAMES,
    list_side_files,
    write_folder,
    write_proto_in_place,
)
from tfg_ir.formats.table import Format
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.messages import command

_VALUES = "the values of variables"
# These describe a SavedModel's old weights: its fingerprint, and its V2 or V1 checkpoint.
_OLD_WEIGHTS = re.compile(
    rf"{re.escape(FINGERPRINT)}|{CHECKPOINT_PREFIX}({CHECKPOINT_PART.pattern}|-\d+-of-\d+)?"
)


def save_bundle(bundle: ModelBundle, path: Path, format: Format) -> list[str]:
    """Write a model, whole or not at all, and return notes on what the format could not hold."""
    notes: list[str] = []
    write = _writer(bundle, format, notes)
    proto_name = PROTO_NAMES[format.is_text]
    _check_spares_loaded_files(bundle, path)
    if not format.is_folder:
        _check_spares_the_source(bundle, path)
        if _gets_checkpoint(bundle, format) and (path.is_file() or not path.exists()):
            written = _write_with_checkpoint(bundle, path, write, notes)
        else:
            with atomic_file(path) as stream:
                written = write(stream)
    elif bundle.checkpoint_edits is not None:
        names = [n for n in _files_to_copy(bundle, path, notes) if not _OLD_WEIGHTS.fullmatch(n)]
        sources = partial(_side_file_sources, bundle, names)
        variables = partial(_write_variables, bundle)
        written = write_folder(path, proto_name, write, sources(), sources, variables)
    elif _holds_the_rest(path, bundle, proto_name):
        for name in bundle.side_files:
            if name.partition("/")[0] in LOADED_FOLDERS:
                bundle.side_file(name)  # refuses weights that are no longer this graph's
        written = write_proto_in_place(path / proto_name, write)
    else:
        sources = partial(_side_file_sources, bundle, _files_to_copy(bundle, path, notes))
        written = write_folder(path, proto_name, write, sources(), sources)
    return [*notes, *written.notes]


def follow_save(bundle: ModelBundle, path: Path, format: Format) -> None:
    """If a save has replaced the model's own checkpoint, have the model read the new one."""
    if bundle.checkpoint_edits is None or bundle.path is None:
        return
    if format.is_folder and bundle.folder and real_path(path) == real_path(bundle.folder):
        origin = Origin(bundle.folder / PROTO_NAMES[format.is_text])
    elif _gets_checkpoint(bundle, format) and real_path(path) == real_path(bundle.path):
        origin = Origin(path)
    else:
        return
    set_origin(bundle, origin)
    bundle.checkpoint_edits = None


def bundle_bytes(bundle: ModelBundle, format: Format) -> bytes:
    """Return what the file would hold; for a SavedModel, its proto."""
    stream = io.BytesIO()
    _writer(bundle, format, [])(stream)
    return stream.getvalue()


def _writer(bundle: ModelBundle, format: Format, notes: list[str]) -> Callable[[BinaryIO], Written]:
    contents = bundle.as_read._replace(metagraphs=_fitted(bundle, format, notes).metagraphs)

    def write(stream: BinaryIO) -> Written:
        with bulk_allocation():
            return format.codec.write(contents, stream)

    return write


def _gets_checkpoint(bundle: ModelBundle, format: Format) -> bool:
    """Return whether it is a `.meta` file that needs a new checkpoint beside it."""
    return bundle.checkpoint_edits is not None and format.message_name == "MetaGraphDef"


def _write_with_checkpoint(
    bundle: ModelBundle, path: Path, write: Callable[[BinaryIO], Written], notes: list[str]
) -> Written:
    """Write a `.meta` file and the checkpoint of the same name, all or none of them."""
    from tfg_ir.formats.folders import atomic_files

    if CHECKPOINT_PART.fullmatch(path.suffix):
        raise FormatError("the checkpoint needs this name; name a .meta file", file=str(path))
    prefix = path.with_name(path.stem)
    own = own_prefix(bundle)
    is_own = own is not None and real_path(prefix) == real_path(own) and bundle.checkpoint_files()
    if is_own and bundle.path and real_path(path) != real_path(bundle.path):
        reason = f"its checkpoint would replace that of {bundle.name}; name another output"
        raise FormatError(reason, file=str(path))
    old = files_matching(str(prefix), f"(?:{CHECKPOINT_PART.pattern})")
    with atomic_files(path, obsolete=[os.path.basename(file) for file in old]) as staged:
        with open(staged / path.name, "wb") as stream:
            written = write(stream)
        _write_variables(bundle, staged / prefix.name)
    notes.append(f"wrote the variables to the checkpoint {prefix}")
    return written


def _write_variables(bundle: ModelBundle, prefix: Path) -> None:
    from tfg_ir.formats.checkpoint.writer import write_checkpoint

    checkpoint = find_checkpoint(bundle)
    assert checkpoint is not None
    write_checkpoint(checkpoint, prefix)


def _holds_the_rest(path: Path, bundle: ModelBundle, proto_name: str) -> bool:
    """Return whether the model is saved over itself, so that only its proto needs writing."""
    return (
        bundle.origin is not None
        and bundle.folder is not None
        and real_path(path) == real_path(bundle.folder)
        and [name for name in PROTO_NAMES if (path / name).exists()] == [proto_name]
        and not (path / proto_name).is_symlink()
        and {*list_side_files(path, bundle.origin.real_folder), FINGERPRINT}
        == {*bundle.side_files, FINGERPRINT}
    )


def _files_to_copy(bundle: ModelBundle, path: Path, notes: list[str]) -> list[str]:
    """Return the side files. An output inside the model's folder gets no earlier outputs, or each
    save would hold all those before it."""
    folder = bundle.folder
    if folder is None or not is_within(path, folder) or is_within(folder, path):
        return bundle.side_files
    own = real_path(path).relative_to(real_path(folder)).as_posix()
    parts = (name.rpartition("/") for name in bundle.side_files)
    models = {inner for inner, _, file in parts if file in PROTO_NAMES}
    skipped = tuple(f"{m}/" for m in {own, *models} if m.partition("/")[0] not in LOADED_FOLDERS)
    notes.append(
        f"{path} is inside the model's own folder, so copies of {folder} will include it; "
        "it has none of the other models in that folder"
    )
    return [name for name in bundle.side_files if not name.startswith(skipped)]


def _side_file_sources(bundle: ModelBundle, names: list[str]) -> dict[str, Path]:
    """Return where each side file comes from. A `.meta` file brings the checkpoint beside it."""
    sources = {name: bundle.side_file(name) for name in names}
    if FINGERPRINT in sources and not sources[FINGERPRINT].exists():
        del sources[FINGERPRINT]  # an earlier save in place has dropped it
    if bundle.origin is not None and bundle.folder is None and bundle.checkpoint_edits is None:
        for ending, path in bundle.checkpoint_files().items():
            sources[f"variables/variables{ending}"] = bundle.origin.unchanged(path.name)
    for name, source in sources.items():
        if not name.endswith("/") and not source.is_file():
            problem = "is not a regular file" if source.exists() else "is missing"
            raise FormatError(f"cannot copy {name!r}, which {problem}", file=bundle.name)
    return sources


def _check_spares_loaded_files(bundle: ModelBundle, path: Path) -> None:
    folder = bundle.folder
    if folder is None and CHECKPOINT_PART.fullmatch(path.suffix):
        own = map(real_path, bundle.checkpoint_files().values())
        if real_path(path) in own:
            raise FormatError("this is the model's checkpoint; name another output", file=str(path))
    for name in LOADED_FOLDERS:
        if folder and is_within(path, folder / name) and not is_within(folder, folder / name):
            raise FormatError(
                f"the model reads its {name} from there; name an output outside {folder / name}",
                file=str(path),
            )


def _check_spares_the_source(bundle: ModelBundle, path: Path) -> None:
    """Refuse to overwrite a SavedModel's proto with one file: by its suffix, `-o
    model/saved_model.pb` asks for a bare GraphDef."""
    if (
        path.name.lower() in PROTO_NAMES
        and path.exists()
        and (
            (path.parent / "variables").is_dir()
            or (bundle.folder is not None and path.parent.samefile(bundle.folder))
        )
    ):
        raise FormatError(
            "writing a single graph here would overwrite the SavedModel's own file; name its "
            "folder instead",
            file=str(path),
        )


def _fitted(bundle: ModelBundle, format: Format, notes: list[str]) -> ModelBundle:
    """Return the bundle as `format` can hold it."""
    if format.is_folder:
        if bundle.format.is_folder:
            return bundle
        return bundle.with_metagraphs([_servable(bundle, notes)])
    metagraph, is_edited = bundle.metagraph(), bundle.checkpoint_edits is not None
    lost = [each for each in _side_file_losses(bundle) if each != _VALUES or not is_edited]
    if is_edited and not _gets_checkpoint(bundle, format):
        lost.insert(0, _VALUES)
    if len(bundle.metagraphs) > 1:
        lost.insert(0, f"the metagraphs other than {','.join(metagraph.tags)!r}")
    if not format.holds_signatures:
        lost += _metagraph_losses(metagraph)
    if lost:
        holder = format.description if format is Format.MLIR else f"a {format.message_name}"
        has_variables = _VALUES in lost and _has_variables(metagraph.module)
        hint = f"; {command('freeze')} makes variables constants" if has_variables else ""
        notes.append(f"left out, since {holder} cannot hold them: {', '.join(lost)}{hint}")
    return bundle.with_metagraphs([metagraph])


def _servable(bundle: ModelBundle, notes: list[str]) -> MetaGraph:
    """Return a lone graph as a SavedModel's loaders need it."""
    metagraph = bundle.metagraph()
    if not metagraph.tags:
        metagraph = metagraph.with_module(metagraph.module)
        metagraph.ensure_tags()
    if not metagraph.proto.signature_def:
        adder = command("convert --inputs --outputs", "with_signature")
        notes.append(f"the SavedModel has no signature; {adder} adds one")
    if not (bundle.checkpoint or bundle.checkpoint_edits) and _has_variables(metagraph.module):
        notes.append(
            "the graph has variables, but no checkpoint (.index) beside it gives their values"
        )
    return metagraph


def _has_variables(module: Module) -> bool:
    return module.graph is not None and any(op.kind.has(Trait.VARIABLE) for op in module.graph)


def _side_file_losses(bundle: ModelBundle) -> list[str]:
    names = {"variables": _VALUES, "assets": "assets"}
    files = [name for name in bundle.side_files if not name.endswith("/") and name != FINGERPRINT]
    kinds = {names.get(name.partition("/")[0], "other side files") for name in files}
    return sorted(kinds, key=[*names.values(), "other side files"].index)


def _metagraph_losses(metagraph: MetaGraph) -> list[str]:
    proto = metagraph.proto
    listed = proto.meta_info_def.stripped_op_list.op
    parts = {
        "tags": metagraph.tags,
        "signatures": proto.signature_def,
        "the saver": proto.HasField("saver_def"),
        "collections": proto.collection_def,
        "the list of assets": proto.asset_file_def,
        "the object graph": proto.HasField("object_graph_def"),
        "definitions of custom ops": any(op.name in metagraph.registry.custom for op in listed),
    }
    return [name for name, present in parts.items() if present]
