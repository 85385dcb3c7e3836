"""`tfg-translate`, which stands in for upstream's tool of that name."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import BinaryIO

from tfg_ir import process
from tfg_ir.compat.tools.driver import (
    for_each_module,
    map_input,
    open_output,
    read_input,
    require_valid,
    write_module,
)
from tfg_ir.compat.tools.flags import COMMON_FLAGS, Flag, Flags, answer_about
from tfg_ir.dialect.graphs import Module
from tfg_ir.errors import Error, FormatError
from tfg_ir.formats.files import decode_text
from tfg_ir.proto.wire import Buffer

_ABOUT = """
Translate between a GraphDef and TFG text, as strictly as TensorFlow's own tool. The input is FILE
or standard input. A GraphDef may be text or binary; one is written as text, or as binary when the
name after -o ends in .pb.

Examples:
  tfg-translate --graphdef-to-mlir model.pb -o model.mlir
  tfg-translate --mlir-to-graphdef model.mlir -o model.pb
"""

_FLAGS = {
    "graphdef-to-mlir": Flag("read a GraphDef and print it as TFG"),
    "mlir-to-graphdef": Flag("read TFG and write it as a GraphDef"),
    **COMMON_FLAGS,
}


def main() -> None:
    process.run(lambda: run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> None:
    flags = Flags(arguments, _FLAGS)
    if answer_about(flags, _FLAGS, "tfg-translate", _ABOUT):
        return
    if flags.is_on("graphdef-to-mlir") == flags.is_on("mlir-to-graphdef"):
        raise Error("give one of --graphdef-to-mlir and --mlir-to-graphdef")
    if flags.is_on("graphdef-to-mlir"):
        _to_mlir(flags)
    else:
        _to_graphdef(flags)


def _to_mlir(flags: Flags) -> None:
    from tfg_ir.compat.graphdef.importer import import_as_upstream
    from tfg_ir.formats.detect import binary_format

    data = map_input(flags) or read_input(flags)
    try:
        pieces = [data] if not data or binary_format(data) else _text_graphdefs(bytes(data), flags)
        modules = [import_as_upstream(piece) for piece in pieces]
    except Error as error:
        error.file = flags.input_name
        raise
    with open_output(flags) as stream:
        for module in modules:
            require_valid(module)
            write_module(module, stream, flags)


def _text_graphdefs(data: bytes, flags: Flags) -> list[Buffer]:
    from tfg_ir.compat.tools.driver import SPLIT_MARKER
    from tfg_ir.formats.prototext import parse_text
    from tfg_ir.proto import parse

    text = decode_text(data, flags.input_name)
    pieces = text.split(SPLIT_MARKER) if flags.is_on("split-input-file") else [text]
    try:
        return [parse_text(piece, "GraphDef") for piece in pieces]
    except FormatError as error:
        try:  # a small binary GraphDef can consist of printable bytes
            is_binary = bool(parse("GraphDef", data).node)
        except FormatError:
            is_binary = False
        if not is_binary:
            raise error from None
    return [data]


def _to_graphdef(flags: Flags) -> None:
    from tfg_ir.compat.graphdef.exporter import export_as_upstream

    def write(module: Module, stream: BinaryIO) -> None:
        chunks = export_as_upstream(module)
        if flags.output.endswith(".pb"):
            stream.writelines(chunks)
        else:
            from tfg_ir.proto.text_printer import format_text

            stream.write(format_text(b"".join(chunks), "GraphDef").encode())

    for_each_module(flags, write)
