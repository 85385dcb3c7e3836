"""Control flow as functions, which is how every proto holds it."""

from __future__ import annotations

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.calls import REGION_FORMS
from tfg_ir.dialect.deferred import graphs_read
from tfg_ir.dialect.graphs import Module
from tfg_ir.formats.mlir import check_exportable
from tfg_ir.formats.table import Format
from tfg_ir.ir.traversal import bulk_allocation


def has_regions(module: Module) -> bool:
    graphs = graphs_read(module)  # the others come from a proto, which has no regions
    return any(op.kind in REGION_FORMS for graph in graphs for op in graph.body.ops())


def without_regions(metagraph: MetaGraph, *, in_place: bool = False) -> MetaGraph:
    """Return the metagraph itself if it has no regions; or else, unless `in_place`, a copy."""
    if not has_regions(metagraph.module):
        return metagraph
    from tfg_ir.passes.context import PassContext
    from tfg_ir.transforms.regions.outline import regions_to_functions

    result = metagraph if in_place else metagraph.copy()
    regions_to_functions(result.module, PassContext(result.boundary()))
    return result


def writable(bundle: ModelBundle, format: Format) -> ModelBundle:
    """Return the model with its control flow in a form that the format can hold."""
    if format.codec.holds_regions:
        return bundle
    with bulk_allocation():
        if bundle.format is Format.MLIR:
            check_exportable(bundle.metagraph().module)
        return bundle.with_metagraphs(map(without_regions, bundle.metagraphs))
