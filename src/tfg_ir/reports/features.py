"""The features of `tf.Example` that inputs are parsed into, as data that JSON can hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import node_name
from tfg_ir.errors import NotFoundError
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ops.traits import PARSERS
from tfg_ir.reports.schema import FeatureReport, MetaGraphReport, TensorReport

if TYPE_CHECKING:
    from tfg_ir.analysis.features import Feature


def add_features(report: MetaGraphReport, graph: Graph) -> None:
    """Give `features` to each input of the report that is parsed as Examples."""
    if report["ops"].keys().isdisjoint(PARSERS):
        return
    for signature in report["signatures"].values():
        _add_to(signature["inputs"].values(), signature["outputs"].values(), graph)
    _add_to(report["likely_inputs"], (), graph)


def _add_to(inputs: Iterable[TensorReport], outputs: Iterable[TensorReport], graph: Graph) -> None:
    from tfg_ir.analysis.features import features_of, parsers_of

    names = (name for each in outputs for name in (each["tensor"], *each.get("components", ())))
    nodes = (node_name(name) for name in names if name)
    needed = backward_slice(graph[node] for node in nodes if node in graph)
    for each in inputs:
        try:
            parsers = parsers_of(graph.tensor(each["tensor"] or ""))
        except NotFoundError:
            continue
        # Signatures may share an input, and each parse it in its own way.
        parsers = [p for p in parsers if not needed or p.op in needed or p.op.parent is not graph]
        if parsers:
            each["features"] = list(map(_describe, features_of(parsers)))


def _describe(feature: Feature) -> FeatureReport:
    from tfg_ir.runtime.arrays import as_json

    return {
        "name": feature.name,
        "kind": feature.kind,
        "dtype": feature.dtype.name,
        "shape": None if feature.shape is None else list(feature.shape),
        "required": feature.is_required,
        "default": None if feature.default is None else as_json(feature.default),
        "feature_list": feature.is_list,
    }
