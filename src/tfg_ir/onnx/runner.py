"""Running an exported model in ONNX Runtime, for a check."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import as_dtype
from tfg_ir.onnx.files import open_session, write_model
from tfg_ir.onnx.protos import text
from tfg_ir.onnx.serializer import Serialized


def run_onnx(
    serialized: Serialized, feeds: Mapping[str, Array], keys: Sequence[str]
) -> list[Array]:
    """Return these outputs of the file that would be written. Feeds and outputs go by key."""
    serialized, widened = _without_bfloat16(serialized)
    given = {
        serialized.inputs[key]: x.astype(np.float32)
        if serialized.inputs[key] in widened
        else _map_strings(lambda s: text(s).decode(), x)
        for key, x in feeds.items()
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        write_model(serialized, path)
        try:
            results = open_session(str(path)).run([serialized.outputs[key] for key in keys], given)
        except Exception as error:  # ONNX Runtime's errors have no other base
            raise EvaluationError(f"ONNX Runtime says: {' '.join(str(error).split())}") from None
    return [
        y.astype(as_dtype("bfloat16").numpy)
        if serialized.outputs[key] in widened
        else _map_strings(str.encode, np.asarray(y))
        for key, y in zip(keys, results)
    ]


def _without_bfloat16(serialized: Serialized) -> tuple[Serialized, set[str]]:
    """Return a copy that takes and gives float32 for bfloat16, and the names of those tensors.

    ONNX Runtime exchanges no bfloat16 with NumPy. The Casts round nothing.
    """
    model, types = onnx.ModelProto(), onnx.TensorProto
    model.CopyFrom(serialized.model)
    graph, weights = model.graph, {tensor.name for tensor, _ in serialized.weights}
    taken = {each.name for each in graph.input} | {each.name for each in graph.initializer}
    names = NameAllocator(taken, weights, {name for node in graph.node for name in node.output})
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    for side, renamed in ((graph.input, inputs), (graph.output, outputs)):
        for described in side:
            if described.type.tensor_type.elem_type == types.BFLOAT16:
                renamed[described.name] = names.claim(f"{described.name}/float32")
                described.name = renamed[described.name]
                described.type.tensor_type.elem_type = types.FLOAT
    for old, new in inputs.items():
        graph.node.insert(0, onnx.helper.make_node("Cast", [new], [old], to=types.BFLOAT16))
    for old, new in outputs.items():
        graph.node.append(onnx.helper.make_node("Cast", [old], [new], to=types.FLOAT))
    copy = serialized._replace(
        model=model,
        inputs={key: inputs.get(name, name) for key, name in serialized.inputs.items()},
        outputs={key: outputs.get(name, name) for key, name in serialized.outputs.items()},
    )
    return copy, {*inputs.values(), *outputs.values()}


def _map_strings(convert: Callable[[Any], object], x: Array) -> Array:
    if x.dtype.kind not in "OSU":
        return np.array(x, order="C")
    return np.array([convert(item) for item in x.ravel().tolist()], object).reshape(x.shape)
