"""Checking a serialized model, and writing it with its weights."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tfg_ir.errors import ExportError
from tfg_ir.formats.files import atomic_file
from tfg_ir.ir.tensors import Array
from tfg_ir.limits import MAX_PROTO_BYTES
from tfg_ir.onnx.serializer import Serialized
from tfg_ir.proto.wire import header

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_BLOCK_BYTES = 2**19
"""Small enough that a block and its transpose fit in the processor's cache."""
_ALIGNMENT = 2**16
"""Of external data, so that a runtime can map it on every system."""


def open_session(model: str | bytes) -> Any:
    """Load a model in ONNX Runtime, on the CPU and with no optimizations."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def validate(serialized: Serialized) -> None:
    """Raise an error unless ONNX's checker passes the model and ONNX Runtime loads it.

    The weights stand in as inputs, so that this costs what the graph costs.
    """
    model = onnx.ModelProto()
    model.CopyFrom(serialized.model)
    for tensor, array in serialized.weights:
        described = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, array.shape)
        model.graph.input.append(described)
    data = model.SerializeToString()
    try:
        onnx.checker.check_model(data, full_check=True)
        open_session(data)
    except Exception as error:  # ONNX Runtime's errors have no other base
        reason = " ".join(str(error).split())
        raise ExportError(f"the result would not be a valid ONNX model: {reason}") from None


def write_model(serialized: Serialized, path: Path) -> Path | None:
    """Write it whole or not at all. Returns the file of its weights, if it is too large for one."""
    starts = []
    for tensor, array in serialized.weights:
        start = tensor.SerializeToString() + header(_RAW_DATA, array.nbytes)
        starts.append(header(_INITIALIZER, len(start) + array.nbytes) + start)
    graph = serialized.model.graph.SerializeToString()
    size = len(graph) + sum(map(len, starts)) + sum(a.nbytes for _, a in serialized.weights)
    rest = onnx.ModelProto()
    rest.CopyFrom(serialized.model)
    rest.ClearField("graph")
    opening = rest.SerializeToString() + header(_GRAPH, size)
    if len(opening) + size > MAX_PROTO_BYTES:
        return _write_with_external_data(serialized, path)
    with atomic_file(path) as stream:
        stream.writelines([opening, graph])
        for start, (_, array) in zip(starts, serialized.weights):
            stream.write(start)
            stream.writelines(_blocks(array))
    return None


def _write_with_external_data(serialized: Serialized, path: Path) -> Path:
    data_path, model = path.with_name(f"{path.name}.data"), onnx.ModelProto()
    model.CopyFrom(serialized.model)
    with atomic_file(path) as stream, atomic_file(data_path) as data:
        for tensor, array in serialized.weights:
            data.write(bytes(-data.tell() % (_ALIGNMENT if array.nbytes > _BLOCK_BYTES else 64)))
            added = model.graph.initializer.add()
            added.CopyFrom(tensor)
            added.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": data_path.name, "offset": data.tell(), "length": array.nbytes}
            for key, value in place.items():
                added.external_data.add(key=key, value=str(value))
            data.writelines(_blocks(array))
        stream.write(model.SerializeToString())
        stream.flush()
    return data_path


def _blocks(array: Array) -> Iterator[memoryview]:
    """Yield the elements in row-major order, copying a transposed view a block at a time."""
    if array.nbytes <= _BLOCK_BYTES:
        yield (
            np.ascontiguousarray(array if array.flags.c_contiguous else array.copy("K"))
            .reshape(-1)
            .view(np.uint8)
            .data
        )
        return
    rows = _BLOCK_BYTES // (array.nbytes // len(array))
    for start in range(0, len(array), max(rows, 1)):
        yield from _blocks(array[start : start + rows] if rows else array[start])
