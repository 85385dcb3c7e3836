"""Applying a user's rules to a whole model."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.api.optimize import prepare
from tfg_ir.api.verification import Baseline, verify_result
from tfg_ir.bundle.boundaries import boundary_of
from tfg_ir.bundle.endpoints import Endpoints, Resolver
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.graphs import enclosing_graph
from tfg_ir.dialect.names import Tensors
from tfg_ir.errors import NotFoundError, PassError, in_file
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.messages import tell
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite import driver
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.rewrite.rule import Rule
from tfg_ir.transforms.optimize import apply_rules


def rewrite(
    bundle: ModelBundle, rules: Sequence[Rule], inputs: Tensors, outputs: Tensors
) -> dict[str, int]:
    context, baseline = PassContext(), Baseline([bundle])
    with in_file(bundle.name), bulk_allocation():
        baseline.record()
        named = prepare(bundle, inputs, outputs, context)
        for metagraph, endpoints in zip(bundle.metagraphs, named):
            # Nothing is pruned, so the sinks stay whatever else is named.
            context.boundary = boundary_of(metagraph, Endpoints(endpoints.inputs))
            context.boundary.outputs.update(endpoint.node for endpoint in endpoints.outputs)
            apply_rules(
                metagraph.module, context, driver.PatternDriver(rules, counts=context.statistics)
            )
        notes = verify_result(bundle, baseline, "rewriting", endpoints=named, refusal=PassError)
    tell([*context.notes, *notes])
    return dict(context.statistics)


def explain(bundle: ModelBundle, rule: Rule, node: str | Operation) -> str:
    op = Resolver(bundle.metagraph()).locate(node) if isinstance(node, str) else node
    graph = enclosing_graph(op)
    for metagraph in bundle.metagraphs:
        if graph is not None and graph.module is metagraph.module:
            boundary = boundary_of(metagraph)
            infer_shapes(metagraph.module, boundary)
            return driver.explain(rule, op, Rewriter(graph, boundary))
    raise NotFoundError("it is not in this model", node=op.name)
