"""Reading a bundle from a path, from bytes or from one of TensorFlow's protos."""

from __future__ import annotations

import os
from pathlib import Path

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.errors import FormatError, LimitError, in_file
from tfg_ir.formats.checkpoint.locate import files_matching, latest_name
from tfg_ir.formats.contents import ReadOptions
from tfg_ir.formats.detect import binary_format, detect_format, text_format
from tfg_ir.formats.files import PathLike, decode_text, file_stamp
from tfg_ir.formats.locate import locate
from tfg_ir.formats.origin import Origin
from tfg_ir.formats.saved_model.folder import LOADED_FOLDERS, PROTO_NAMES, list_side_files
from tfg_ir.formats.table import Format
from tfg_ir.ir.collector import free_dropped_models
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.limits import MAX_PROTO_BYTES
from tfg_ir.messages import option
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import Buffer, scan


def read_bundle(
    source: PathLike | Buffer | Message,
    op_list: PathLike | Message | None = None,
    *,
    outline: bool = False,
    defer_functions: bool = False,
) -> ModelBundle:
    op_defs = () if op_list is None else _read_op_list(op_list)
    options = ReadOptions(op_defs, outline, defer_functions)
    free_dropped_models()
    with bulk_allocation():
        if isinstance(source, str) and _is_text_of_a_model(source):
            source = source.encode("utf-8", "surrogateescape")
        if isinstance(source, str | os.PathLike):
            return _from_path(Path(source), options)
        if isinstance(source, bytes | bytearray | memoryview):
            return _decode(bytes(source), options)  # tensors are views of it, so it must not change
        return _from_proto(source, options)


def _is_text_of_a_model(source: str) -> bool:
    """Return whether a string is a model's text, which has braces or lines, and not its path."""
    is_text = "\n" in source or ("{" in source and text_format(source) is not None)
    return is_text and not os.path.lexists(source)


def _from_path(given: Path, options: ReadOptions) -> ModelBundle:
    notes: list[str] = []
    path = locate(given, notes)
    with in_file(str(path)):
        stamp = file_stamp(path)
        if stamp[0] > MAX_PROTO_BYTES:
            _check_is_text(path)
        bundle = _decode(path.read_bytes(), options._replace(name=str(path)))
        origin, bundle.notes = Origin(path), notes
        if given.is_dir() and path.suffix == ".meta":
            # TensorFlow leaves out of this file's name whatever looks like the number of a shard.
            origin.prefix_name = latest_name(str(given))
        set_origin(bundle, origin)
        if path.is_file() and file_stamp(path) != stamp:
            raise FormatError("the file changed while it was being read; load it again")
    return bundle


def set_origin(bundle: ModelBundle, origin: Origin) -> None:
    """List a model's side files, and note the versions of those on which its results depend."""
    bundle.origin, path = origin, origin.path
    if bundle.format.message_name == "MetaGraphDef":
        beside = map(os.path.basename, files_matching(str(origin.prefix), ".*"))
        origin.remember(beside, f"{origin.prefix_name}.index")
    elif bundle.format.is_folder and path.name.lower() in PROTO_NAMES:
        origin.is_folder = True
        bundle.side_files = list_side_files(path.parent, origin.real_folder)
        files = (name for name in bundle.side_files if not name.endswith("/"))
        needed = (name for name in files if name.partition("/")[0] in LOADED_FOLDERS)
        origin.remember(needed, "variables/variables.index")
    elif bundle.format.is_folder and any(m.proto.HasField("saver_def") for m in bundle.metagraphs):
        bundle.notes.append(f"{path} is not named saved_model.pb, so it has no variables or assets")


def _check_is_text(path: Path) -> None:
    with path.open("rb") as file:
        is_binary = binary_format(file.read(1 << 20))
    if is_binary:
        raise LimitError("the file is over 2 GiB, which no protocol buffer can be")


def _from_proto(proto: Message, options: ReadOptions) -> ModelBundle:
    name = getattr(getattr(proto, "DESCRIPTOR", None), "full_name", type(proto).__name__)
    for format in (Format.GRAPHDEF, Format.METAGRAPH, Format.SAVED_MODEL):
        if name == f"tensorflow.{format.message_name}":
            return _read(format, proto.SerializeToString(deterministic=True), options)
    hint = "; call its as_graph_def()" if hasattr(proto, "as_graph_def") else ""
    hint = "; call its read()" if hasattr(proto, "read") else hint
    raise FormatError(
        f"cannot load a {name}: give a path, bytes, a GraphDef, a MetaGraphDef or a SavedModel"
        + hint
    )


def _decode(data: bytes, options: ReadOptions) -> ModelBundle:
    return _read(*detect_format(data, options.name), options)


def _read(format: Format, data: bytes | str, options: ReadOptions) -> ModelBundle:
    contents = format.codec.read(data, options)
    metagraphs = [MetaGraph(**vars(stored)) for stored in contents.metagraphs]
    return ModelBundle(metagraphs, format, as_read=contents._replace(metagraphs=()))


def _read_op_list(source: PathLike | Message) -> list[Message]:
    """Return the `OpDef`s of an `OpList`: a proto of TensorFlow's, or a file in text or binary."""
    if not isinstance(source, str | os.PathLike):
        if getattr(getattr(source, "DESCRIPTOR", None), "name", None) != "OpList":
            raise FormatError(f"{option('op_list')} takes a path or an OpList, not {source!r:.60}")
        return list(parse("OpList", source.SerializeToString()).op)
    with in_file(os.fspath(source)):
        data = Path(source).read_bytes()
        if not _is_binary_op_list(data):
            from tfg_ir.formats.prototext import parse_text

            data = parse_text(decode_text(data), "OpList")
        op_defs = list(parse("OpList", data).op)
        if not op_defs:
            raise FormatError("this OpList defines no ops")
        return op_defs


def _is_binary_op_list(data: bytes) -> bool:
    try:
        return all(f.number == 1 and bytes(f.payload[:1]) == b"\n" for f in scan(data))
    except FormatError:
        return False
