"""What a model is, and how to call it, as data that JSON can hold."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from tfg_ir.analysis.recorded import recorded_type
from tfg_ir.bundle.census import take_census
from tfg_ir.bundle.loader import stored_files
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.signatures import TensorInfo
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import Error, FormatError
from tfg_ir.ir.types import Shape
from tfg_ir.ir.values import Value
from tfg_ir.reports.features import add_features
from tfg_ir.reports.schema import InfoReport, MetaGraphReport, SignatureReport, TensorReport
from tfg_ir.reports.variables import list_variables


def model_info(bundle: ModelBundle) -> InfoReport:
    return {
        "format": bundle.format.value,
        "variable_bytes": _variable_bytes(bundle),
        "metagraphs": [_metagraph_info(metagraph) for metagraph in bundle.metagraphs],
    }


def _variable_bytes(bundle: ModelBundle) -> int:
    try:
        return sum(map(os.path.getsize, stored_files(bundle)))
    except (FormatError, OSError):
        return 0  # the rest of a model with damaged side files is still worth showing


def _metagraph_info(metagraph: MetaGraph) -> MetaGraphReport:
    module, graph = metagraph.module, metagraph.module.graph
    census = take_census(metagraph)
    signatures: dict[str, SignatureReport] = {
        key: {
            "method": signature.method,
            "inputs": _tensors(signature.inputs),
            "outputs": _tensors(signature.outputs),
        }
        for key, signature in metagraph.callable_signatures.items()
    }
    inputs, outputs = _likely_tensors(graph) if graph and not signatures else ([], [])
    report: MetaGraphReport = {
        "tags": list(metagraph.tags),
        "producer": module.producer,
        "tensorflow_version": metagraph.tensorflow_version or None,
        "signatures": signatures,
        "likely_inputs": inputs,
        "likely_outputs": outputs,
        "variables": list_variables(metagraph),
        "nodes": census.graph_nodes,
        "functions": len(census.functions),
        "function_nodes": census.ops.total() - census.graph_nodes,
        "constant_bytes": census.constant_bytes,
        "ops": dict(sorted(census.ops.items(), key=lambda item: (-item[1], item[0]))),
        "custom_ops": census.custom_ops,
    }
    if graph:
        add_features(report, graph)
    return report


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, TensorReport]:
    return {key: _tensor(info) for key, info in infos.items()}


def _likely_tensors(graph: Graph) -> tuple[list[TensorReport], list[TensorReport]]:
    from tfg_ir.analysis.inputs_outputs import Interface

    likely = Interface(graph)
    reports = describe_inferred(graph, [*likely.inputs, *likely.outputs])
    for value in likely.training_only.intersection(reports):
        reports[value]["training_only"] = True
    for value in likely.unused:
        reports[value]["unused"] = True
    undefined = [_tensor(TensorInfo(f"{op.name}:0", None, None)) for op in likely.undefined_results]
    return [reports[v] for v in likely.inputs], [*(reports[v] for v in likely.outputs), *undefined]


def describe_inferred(graph: Graph, values: Collection[Value]) -> dict[Value, TensorReport]:
    """Describe tensors of a graph or of its functions, with inferred shapes where those say more
    than the file does."""
    types = {value: recorded_type(value) for value in values}
    vague = [v for v, (dtype, shape) in types.items() if dtype and (shape is None or None in shape)]
    if vague:
        from tfg_ir.transforms.cut import inferred_types

        with suppress(Error):  # a damaged graph is still worth showing
            for value, found in inferred_types(graph, vague).items():
                types[value] = found.dtype, max(found.shape, types[value][1], key=_known_sizes)
    return {value: _tensor(TensorInfo(value.name, *types[value])) for value in values}


def _known_sizes(shape: Shape) -> int:
    return -1 if shape is None else len(shape) - shape.count(None)


def describe(value: Value) -> TensorReport:
    """Return a tensor's name, with the dtype and the shape that the file gives it."""
    return _tensor(TensorInfo(value.name, *recorded_type(value)))


def _tensor(info: TensorInfo) -> TensorReport:
    found: TensorReport = {
        "tensor": info.name or None,
        "dtype": info.dtype.name if info.dtype else None,
        "shape": None if info.shape is None else list(info.shape),
    }
    if info.components:
        found["components"] = list(info.components)
    return found
