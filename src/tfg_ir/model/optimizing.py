"""Optimizing, running passes on, and rewriting a whole model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from tfg_ir.analysis.validity import faults
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Function, Module, enclosing_graph, split_tensor_name
from tfg_ir.dialect.verifier import check
from tfg_ir.errors import Error
from tfg_ir.formats.package import MetaGraph, Package
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.model.boundaries import boundary_of
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.pruning import prune
from tfg_ir.rewrite.budget import Budget
from tfg_ir.rewrite.rule import Rule

_LEAST_NODE_BYTES = 20


@dataclass(frozen=True)
class OptimizeReport:
    nodes_before: int
    nodes_after: int
    counts: dict[str, int]
    """How often each rule or step changed something."""
    notes: list[str]


def optimize(
    package: Package,
    *,
    inputs: Collection[str] = (),
    outputs: Collection[str] = (),
    passes: str | None = None,
    rules: Sequence[Rule] = (),
    fast_math: bool = False,
    skip: Iterable[str] = (),
    on_progress: Callable[[str], None] = lambda step: None,
) -> OptimizeReport:
    """Run the default pipeline, or exactly `passes`, on every metagraph, in place."""
    before = node_count(package)
    counts: Counter[str] = Counter()
    notes: list[str] = []
    try:
        with bulk_allocation():
            for metagraph, boundary in _boundaries(package, inputs, outputs):
                module = metagraph.module
                context = PassContext(
                    boundary,
                    fast_math,
                    frozenset(skip),
                    _budget(module),
                    counts,
                    notes,
                    on_progress,
                )
                check(module)
                if passes is None:
                    _run_default_pipeline(module, boundary, context, rules)
                else:
                    from tfg_ir.passes.manager import run_passes

                    run_passes(module, passes, context)
    except Error as error:
        error.file = error.file or package.name
        raise
    return OptimizeReport(before, node_count(package), dict((+counts).most_common()), notes)


def node_count(package: Package) -> int:
    intrinsic = int(Trait.INTRINSIC)
    modules = (metagraph.module for metagraph in package.metagraphs)
    return sum(not op.kind.traits & intrinsic for module in modules for op in module.walk())


def _boundaries(
    package: Package, inputs: Collection[str], outputs: Collection[str]
) -> list[tuple[MetaGraph, Boundary]]:
    """Of several metagraphs, each takes the names that it has. One must have each name."""

    def has(metagraph: MetaGraph, name: str) -> bool:
        graph = metagraph.module.graph
        return graph is not None and split_tensor_name(name.removeprefix("^"))[0] in graph

    def own(metagraph: MetaGraph, names: Collection[str]) -> list[str]:
        everywhere = package.metagraphs
        return [n for n in names if has(metagraph, n) or not any(has(m, n) for m in everywhere)]

    return [(m, boundary_of(m, own(m, inputs), own(m, outputs))) for m in package.metagraphs]


def _budget(module: Module) -> Budget:
    """From a size that the serialized input is sure to have."""
    values = (op.attributes.entries.get("value") for op in module.walk())
    return Budget.for_input(
        sum(_LEAST_NODE_BYTES + (v.stored_bytes if type(v) is Tensor else 0) for v in values)
    )


def _run_default_pipeline(
    module: Module, boundary: Boundary, context: PassContext, rules: Sequence[Rule]
) -> None:
    from tfg_ir.passes import pipeline

    prune(module, context)
    _leave_faulty_nodes_alone(module, boundary, context)
    pipeline.optimize(module, context, rules)


def _leave_faulty_nodes_alone(module: Module, boundary: Boundary, context: PassContext) -> None:
    """No rule can be trusted with a node that breaks its op's definition."""
    errors = [fault for fault in faults(module) if fault.severity == "error"]
    for fault in errors:
        graph = enclosing_graph(fault.op) if fault.op is not None else None
        if fault.op is None or graph is None or not fault.op.name or fault.op.parent is not graph:
            raise fault.as_error(Error)
        if isinstance(graph, Function):
            boundary.function_nodes.add((graph.name, fault.op.name))
        else:
            boundary.inputs.add(fault.op.name)
    if errors:
        context.note(f"nodes with faults were left as they are (see `tfg verify`): {errors[0]}")
