"""Inference over a whole module, and writing its outcome into the types."""

from __future__ import annotations

from tfg_ir.analysis.aliases import overwritten_by
from tfg_ir.analysis.shapes.module_scan import ModuleScan
from tfg_ir.analysis.shapes.nodes import CONST, hinted, node_facts, unknown
from tfg_ir.analysis.shapes.propagation import Propagation, ShapeCache, holding_any_shape
from tfg_ir.analysis.shapes.results import ShapeFacts
from tfg_ir.analysis.shapes.variables import ResourceVariables, is_sure_to_fit
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import BOOL, Type
from tfg_ir.ir.values import Value, is_integer
from tfg_ir.ops.shapes import Fact


def infer_shapes(
    module: Module,
    boundary: Boundary | None = None,
    *,
    trust_hints: bool = False,
    cache: ShapeCache | None = None,
) -> ShapeFacts:
    """Run `analyze_shapes`, and give each value the type that it finds, whatever type it had."""
    with bulk_allocation():
        facts = analyze_shapes(module, boundary, trust_hints=trust_hints, cache=cache)
        facts.write_types()
    for function in module.functions:
        if not function.is_generic and function.body.terminator is not None:
            function.update_signature()
    return facts


def analyze_shapes(
    module: Module,
    boundary: Boundary | None = None,
    *,
    trust_hints: bool = False,
    cache: ShapeCache | None = None,
) -> ShapeFacts:
    """Return what holds for each value on every run. The module does not change.

    Without a boundary, every function may be called from outside. `trust_hints` believes
    `_output_shapes` on ops with no rule and on the arguments of such functions: good for showing
    a graph, and not for rewriting it. Inferences that share a `cache` must agree on that.
    """
    with bulk_allocation():
        propagation, facts = propagate(module, boundary, trust_hints, cache)
    return ShapeFacts(facts, propagation.suspects)


def propagate(
    module: Module,
    boundary: Boundary | None,
    trust_hints: bool = False,
    cache: ShapeCache | None = None,
) -> tuple[Propagation, dict[Value, Fact]]:
    """Compute the facts, and repeat while an assignment contradicts the shape of a variable."""
    scan = ModuleScan(module, boundary)
    pinned, variables = pinned_nodes(scan), ResourceVariables(scan)
    reshaped: frozenset[Type] = frozenset()
    while True:
        propagation = Propagation(scan, pinned, reshaped, trust_hints, cache)
        facts = _module_facts(scan, propagation)
        changed = [op for op in variables.reshaped_by(propagation.assignments) if op not in pinned]
        types = {
            held.type
            for _, handle, value in propagation.assignments
            for held in handle.held
            if held.type in propagation.declared and not is_sure_to_fit(value, held)
        }
        if not changed and types <= reshaped:
            return propagation, facts
        pinned.update((op, _of_any_shape(op)) for op in changed)
        reshaped |= types


def pinned_nodes(scan: ModuleScan) -> dict[Operation, list[Fact]]:
    pinned = {op: _of_any_shape(op) for op in scan.reshaped_variables()}
    for op in overwritten_by(scan.in_place):
        # Only integers and bools have facts about their elements, which a write makes untrue.
        if op.kind is CONST:
            pinned[op] = [Fact(fact.dtype, fact.shape) for fact in node_facts(op, [], 0)]
        elif op.inputs and any(is_integer(value) or value.dtype is BOOL for value in op.outputs):
            pinned[op] = unknown(op.outputs)
    for op in scan.fed:
        pinned[op] = unknown(op.outputs)
        if op.kind.has(Trait.PLACEHOLDER):
            pinned[op] = node_facts(op, unknown(op.inputs), scan.module.producer)
    return pinned


def _of_any_shape(variable: Operation) -> list[Fact]:
    if variable.kind.has(Trait.REF_VARIABLE):
        return unknown(variable.outputs)
    return list(map(holding_any_shape, node_facts(variable, [], 0)))


def _module_facts(scan: ModuleScan, propagation: Propagation) -> dict[Value, Fact]:
    facts: dict[Value, Fact] = {}
    joined: dict[Function, tuple[Fact, ...]] = {}
    for graph in scan.callers_first():
        arguments: tuple[Fact, ...] = ()
        if isinstance(graph, Function):
            if graph.is_generic:
                continue
            if graph in scan.open or graph not in joined:
                arguments = _declared_arguments(graph, propagation)
            else:
                arguments = joined[graph]
        activation = propagation.activation(graph, arguments)
        facts.update(activation.facts)
        for op in scan.sites[graph]:
            for index, callee in enumerate(scan.callees[op]):
                passed = activation.passed.get((op, index)) or unknown(data_arguments(callee.body))
                joined[callee] = tuple(map(Fact.join, joined.get(callee, passed), passed))
    return facts


def _declared_arguments(function: Function, propagation: Propagation) -> tuple[Fact, ...]:
    facts = [Fact.of_type(argument.type) for argument in data_arguments(function.body)]
    if propagation.trust_hints:
        pairs = zip(facts, function.argument_attributes)
        facts = [hinted([fact], attributes, "tf.")[0] for fact, attributes in pairs]
    return tuple(map(propagation.distrusting, facts))
