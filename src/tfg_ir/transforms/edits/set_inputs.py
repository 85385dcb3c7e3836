"""Making an input constant, and dropping the branches that it then never takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from tfg_ir.analysis.constants import Constants
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError, EvaluationError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import forward_slice
from tfg_ir.ir.types import BOOL, STRING, format_shape, is_compatible
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, morph_to_constant
from tfg_ir.transforms.dce import prune
from tfg_ir.transforms.edits.shared import (
    by_input,
    drop_gradient_contexts,
    metagraph_of,
    unshare_functions,
)
from tfg_ir.transforms.fixed_point import simplify_control_flow

_PIVOT_NAMES = ("switch_t", "switch_f", "pred_id")


def set_inputs(
    module: Module, context: PassContext, *, values: Mapping[str, object] = MappingProxyType({})
) -> bool:
    """Make inputs constant, take them out of signatures, and remove the branches that are dead."""
    metagraph, boundary = metagraph_of(module, context), context.boundary
    tensors = {op: tensor_for(op, x) for op, x in by_input(metagraph, values, context).items()}
    if not tensors:
        return False
    drop_gradient_contexts(metagraph, context)
    unshare_functions(metagraph, tensors, context)
    graph = metagraph.graph
    if not boundary.requested:  # then every sink is an output
        boundary.outputs.update(op.name for op in graph if not op.is_used)
    defaults = [value.op for op in tensors for value in op.inputs]
    for op, tensor in tensors.items():
        morph_to_constant(op, tensor)
        metagraph.drop_input(op.name)
        boundary.inputs.discard(op.name)
        boundary.outputs.add(op.name)
    Rewriter(graph, boundary).erase_dead(defaults)
    inner = replace(context, statistics=Counter())
    simplify_control_flow(module, inner, should_inline=lambda: _reaches_a_call(tensors, module))
    named = metagraph.boundary().outputs | boundary.requested
    boundary.outputs -= {op.name for op in _never_run(graph, boundary)} - named
    prune(module, inner)
    context.statistics["inputs set"] += len(tensors)
    context.statistics["branches resolved"] += inner.statistics["resolve-branch"]
    return True


def tensor_for(op: Operation, given: object) -> Tensor:
    """Return the constant that a value, or its text, stands for as a Placeholder's."""
    from tfg_ir.runtime.arrays import converted, parse_literal

    if not op.kind.has(Trait.PLACEHOLDER) or (dtype := op.output.dtype) is None:
        raise EditError(f"only a Placeholder can be set, and this is {op.kind.name}", node=op.name)
    value, shape = given, recorded_shape(op.output)
    if isinstance(given, str) and dtype is not STRING:
        text = given if "[" in given or "," not in given else f"[{given}]"
        value = parse_literal(text.lower() if dtype is BOOL else text)
    elif isinstance(given, str) and shape and isinstance(words := parse_literal(given), list):
        value = words
    try:
        tensor = Tensor.of(converted(value, dtype), dtype)
    except EvaluationError as error:
        raise EditError(f"cannot set it to {given!r:.60}: {error.message}", node=op.name) from None
    if tensor.shape == () and shape and None not in shape:
        return Tensor(tensor.dtype, tuple(size or 0 for size in shape), tensor.data)
    if not is_compatible(shape, tensor.shape):
        found = format_shape(tensor.shape)
        raise EditError(f"its shape is {format_shape(shape)}, not {found}", node=op.name)
    return tensor


def _reaches_a_call(constants: Mapping[Operation, object], module: Module) -> bool:
    """Return whether a function is passed a flag that comes from one of the constants."""
    return any(
        called_function(op, module) and any(v.op in constants or v.dtype is BOOL for v in op.inputs)
        for op in forward_slice(constants)
    )


def _never_run(graph: Graph, boundary: Boundary) -> list[Operation]:
    """Return the nodes in branches that are not taken, and the markers of resolved conditions."""
    constants = Constants(Rewriter(graph, boundary).opaque).propagate(graph)

    def is_marker(op: Operation) -> bool:
        is_pivot = op.outputs and op.name.rpartition("/")[2] in _PIVOT_NAMES
        return bool(is_pivot) and constants.value(op.output) is not None

    return [op for op in graph if op.token in constants.dead or is_marker(op)]
