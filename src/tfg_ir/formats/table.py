"""The formats, each with its reader, its writer and what it can hold."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from tfg_ir.errors import FormatError, LimitError, suggest
from tfg_ir.formats.contents import Contents, ReadOptions, Written
from tfg_ir.formats.files import PathLike
from tfg_ir.formats.mlir import read_mlir, write_mlir
from tfg_ir.formats.saved_model.messages import (
    decode_graphdef,
    decode_metagraph,
    decode_saved_model,
    encode_graphdef,
    encode_metagraph,
    encode_saved_model,
)
from tfg_ir.limits import MAX_PROTO_BYTES
from tfg_ir.messages import command, counted, option
from tfg_ir.proto.wire import Buffer, scan


class Format(StrEnum):
    """A file format for models. Each member is also the string that `format=` takes."""

    GRAPHDEF = "graphdef"
    GRAPHDEF_TEXT = "graphdef-text"
    METAGRAPH = "metagraph"
    METAGRAPH_TEXT = "metagraph-text"
    SAVED_MODEL = "saved-model"
    SAVED_MODEL_TEXT = "saved-model-text"
    MLIR = "mlir"

    @property
    def codec(self) -> Codec:
        return _CODECS[self]

    @property
    def description(self) -> str:
        return self.codec.description

    @property
    def is_text(self) -> bool:
        return self.codec.is_text

    @property
    def message_name(self) -> str:
        return self.codec.message_name

    @property
    def binary(self) -> Format:
        """The binary format that holds as much."""
        return next(f for f in Format if f.message_name == self.message_name and not f.is_text)

    @property
    def holds_signatures(self) -> bool:
        """Whether it holds a metagraph's tags, signatures, saver and collections."""
        return self.message_name != "GraphDef"

    @property
    def is_folder(self) -> bool:
        """Whether it holds several metagraphs, variables, assets and other side files too."""
        return self.message_name == "SavedModel"


class Codec(NamedTuple):
    description: str
    message_name: str
    """The message of TensorFlow's that holds as much."""
    read: Callable[[Any, ReadOptions], Contents]
    """It takes `str` if the format is text, and else bytes."""
    write: Callable[[Contents, BinaryIO], Written]
    is_text: bool = False
    holds_regions: bool = False


def _proto_codecs(
    name: str,
    decode: Callable[[Buffer, ReadOptions], Contents],
    encode: Callable[[Contents], list[Buffer]],
) -> tuple[Codec, Codec]:
    """Return the codecs of a message's binary form and of its text form."""

    def read(data: bytes, options: ReadOptions) -> Contents:
        try:
            return decode(data, options)
        except FormatError:
            _check_is_whole(data, name)
            raise

    def read_text(text: str, options: ReadOptions) -> Contents:
        from tfg_ir.formats.prototext import parse_text

        return decode(parse_text(text, name), options)

    def write(contents: Contents, stream: BinaryIO, as_text: bool = False) -> Written:
        chunks, notes = encode(contents), []
        is_as_read = len(chunks) == 1 and chunks[0] is contents.source
        if (size := sum(map(len, chunks))) > MAX_PROTO_BYTES:
            raise LimitError(
                f"the {name} would take {size:,} bytes, but a protocol buffer "
                "cannot exceed 2 GiB; keep large weights as variables"
            )
        if as_text:
            from tfg_ir.proto.text_printer import format_text, has_unknown_fields

            data = b"".join(chunks)
            if has_unknown_fields(data, name):
                notes.append(
                    "text cannot hold the fields that tfg does not know, so they are left out"
                )
            chunks = [format_text(data, name).encode()]
        stream.writelines(chunks)
        return Written(notes, is_as_read)

    text = Codec(f"{name} (text)", name, read_text, partial(write, as_text=True), is_text=True)
    return Codec(name, name, read, write), text


def _check_is_whole(data: bytes, name: str) -> None:
    try:
        for _ in scan(data):
            pass
    except FormatError as error:
        raise FormatError(
            f"this {name} is incomplete or damaged: {error.message} "
            f"(the file has {counted(len(data), 'byte')}); download or copy it again"
        ) from None


_CODECS = {Format.MLIR: Codec("TFG text", "GraphDef", read_mlir, write_mlir, True, True)}
_CODECS[Format.GRAPHDEF], _CODECS[Format.GRAPHDEF_TEXT] = _proto_codecs(
    "GraphDef", decode_graphdef, encode_graphdef
)
_CODECS[Format.METAGRAPH], _CODECS[Format.METAGRAPH_TEXT] = _proto_codecs(
    "MetaGraphDef", decode_metagraph, encode_metagraph
)
_CODECS[Format.SAVED_MODEL], _CODECS[Format.SAVED_MODEL_TEXT] = _proto_codecs(
    "SavedModel", decode_saved_model, encode_saved_model
)

BY_SUFFIX = {
    ".pb": Format.GRAPHDEF,
    ".pbtxt": Format.GRAPHDEF_TEXT,
    ".meta": Format.METAGRAPH,
    ".mlir": Format.MLIR,
    "": Format.SAVED_MODEL,
}


def is_onnx(path: PathLike, format: str | None = None) -> bool:
    """Return whether an output is to be exported, not written in a format of the table."""
    return format is None and os.path.splitext(path)[1].lower() == ".onnx"


def output_format(path: PathLike, format: str | None = None) -> Format:
    """Return the format that is asked for, or else the one that the suffix stands for."""
    if format is not None:
        if format not in list(Format):
            hint = suggest(format, map(str, Format)) or f"; choose from {', '.join(Format)}"
            raise FormatError(f"unknown format {format!r}{hint}")
        return Format(format)
    name = os.fspath(path)
    if not name:
        raise FormatError("the output's name is empty")
    suffix = os.path.splitext(name)[1].lower()
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if os.path.isdir(name) or suffix[1:].isdigit():  # as in `mobilenet_1.0`
        return Format.SAVED_MODEL
    if is_onnx(name):
        raise FormatError(f"this command cannot write ONNX; use {command('export')}", file=name)
    raise FormatError(
        f"cannot tell the format from the suffix {suffix!r}; use .pb, .pbtxt, .meta, .mlir "
        f"or no suffix (a SavedModel folder), or name the format with {option('format')}",
        file=name,
    )
