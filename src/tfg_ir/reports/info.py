"""What a model is, and how to call it, as data that JSON can hold."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from tfg_ir.analysis.ends import likely_inputs, likely_outputs, recorded_type
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.symbols import is_legacy_call
from tfg_ir.errors import FormatError
from tfg_ir.formats.package import MetaGraph, Package
from tfg_ir.formats.saved_model import checkpoint_files
from tfg_ir.formats.signatures import INIT_OP_SIGNATURE, TRAIN_OP_SIGNATURE, TensorInfo
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.values import Value


def model_info(package: Package) -> dict[str, Any]:
    return {
        "format": package.format.value,
        "variable_bytes": _variable_bytes(package),
        "metagraphs": [_metagraph_info(metagraph) for metagraph in package.metagraphs],
    }


def _variable_bytes(package: Package) -> int:
    try:
        return sum(map(os.path.getsize, checkpoint_files(package).values()))
    except (FormatError, OSError):
        return 0  # the rest of a model with damaged side files is still worth showing


def _metagraph_info(metagraph: MetaGraph) -> dict[str, Any]:
    module, graph = metagraph.module, metagraph.module.graph
    in_graph = _nodes([graph] if graph else [])
    nodes = in_graph + _nodes(module.functions)
    signatures = {
        key: {
            "method": signature.method,
            "inputs": _tensors(signature.inputs),
            "outputs": _tensors(signature.outputs),
        }
        for key, signature in metagraph.signatures.items()
        if key not in (INIT_OP_SIGNATURE, TRAIN_OP_SIGNATURE)
    }
    unsigned = None if signatures else graph
    counts = Counter(op.kind.name for op in nodes)
    custom = (op for op in nodes if not op.kind.is_standard and not op.regions)
    return {
        "tags": list(metagraph.tags),
        "producer": module.producer,
        "tensorflow_version": metagraph.proto.meta_info_def.tensorflow_version or None,
        "signatures": signatures,
        "likely_inputs": _values(likely_inputs(unsigned) if unsigned else ()),
        "likely_outputs": _values(likely_outputs(unsigned) if unsigned else ()),
        "nodes": len(in_graph),
        "functions": len(module.functions),
        "function_nodes": len(nodes) - len(in_graph),
        "constant_bytes": sum(map(_constant_bytes, nodes)),
        "ops": dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))),
        "custom_ops": sorted({op.kind.name for op in custom if not is_legacy_call(op, module)}),
    }


def _nodes(graphs: Iterable[Operation]) -> list[Operation]:
    structure = int(Trait.INTRINSIC)
    return [
        op
        for graph in graphs
        for op in graph.walk()
        if not op.kind.traits & structure and op.kind is not MISSING
    ]


def _constant_bytes(op: Operation) -> int:
    """As stored: a splat counts as one element."""
    value = op.attributes.typed("value", Tensor) if op.kind.name == "Const" else None
    return 0 if value is None else value.stored_bytes


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, dict[str, Any]]:
    return {key: _tensor(info) for key, info in infos.items()}


def _values(values: Iterable[Value]) -> list[dict[str, Any]]:
    return [_tensor(TensorInfo(value.name, *recorded_type(value))) for value in values]


def _tensor(info: TensorInfo) -> dict[str, Any]:
    return {
        "tensor": info.name or None,
        "dtype": info.dtype and info.dtype.name,
        "shape": None if info.shape is None else list(info.shape),
        **({"components": list(info.components)} if info.components else {}),
    }
