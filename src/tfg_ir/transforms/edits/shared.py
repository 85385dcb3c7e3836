"""What the passes that edit a whole model share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from tfg_ir.analysis.call_graph import CallGraph, may_be_swapped
from tfg_ir.bundle.endpoints import Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.references import GRADIENT_CONTEXTS
from tfg_ir.dialect.call_signatures import TIES
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.symbols import copy_function, redirect_references
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import forward_slice, post_order
from tfg_ir.passes.context import PassContext

_T = TypeVar("_T")


def metagraph_of(module: Module, context: PassContext) -> MetaGraph:
    return context.metagraph or MetaGraph(module)


def by_input(
    metagraph: MetaGraph, given: Mapping[str, _T], context: PassContext
) -> dict[Operation, _T]:
    """Return what is given for each input by its node. A key stands for it in every signature."""
    resolver = Resolver(metagraph)
    found = {op: value for name, value in given.items() for op in resolver.input_nodes(name)}
    for note in resolver.notes:
        context.note(note)
    return found


def unshare_functions(
    metagraph: MetaGraph,
    inputs: Iterable[Operation],
    context: PassContext,
    *,
    copies_swappable: bool = True,
) -> None:
    """Give the calls that these inputs reach copies of the functions that an object graph uses too.

    The copies may then be fitted to the new inputs. The originals join the boundary, so they stay
    as they were traced. Without `copies_swappable`, a function that TensorFlow may replace with
    another, such as cuDNN's, stays shared, since its copy would lose that.
    """
    if not metagraph.has_traced_functions:
        return
    module, calls = metagraph.module, CallGraph(metagraph.module)
    reached = forward_slice(inputs)
    named = filter(None, map(module.function, sorted(context.boundary.functions)))
    others = [*(op for op in metagraph.graph if op not in reached), *named]
    shared = set(calls.reachable(others, swaps=True))

    def to_edit(functions: Iterable[Function]) -> list[Function]:
        return [each for each in functions if copies_swappable or not may_be_swapped(each)]

    callers, names = list(reached), {}
    first = to_edit(calls.named_by(reached))
    for function in list(post_order(first, lambda each: to_edit(calls.callees(each)))):
        own = function
        if function in shared:
            own = copy_function(function, function.name, module)
            own.attributes = own.attributes.without(*TIES)
            names[function.name] = own.name
        callers += own.regions[0].walk()
    redirect_references([op for op in callers if calls.named_by([op])], names, module)
    metagraph.graph.invalidate()
    context.boundary.functions.update(function.name for function in shared)


@contextmanager
def releasing(metagraph: MetaGraph, context: PassContext) -> Iterator[None]:
    """Stop protecting the nodes that the metagraph ceases to name inside the block."""
    named = metagraph.boundary().outputs
    yield
    released = named - metagraph.boundary().outputs - context.boundary.requested
    context.boundary.inputs -= released
    context.boundary.outputs -= released


def drop_gradient_contexts(metagraph: MetaGraph, context: PassContext) -> None:
    """Drop the collections that name every node of each branch and loop, and so would keep them."""
    with releasing(metagraph, context):
        for key in metagraph.drop_collections(GRADIENT_CONTEXTS):
            context.note(f"left out the collection {key!r}, which only building gradients needs")
