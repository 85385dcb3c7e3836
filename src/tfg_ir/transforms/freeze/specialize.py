"""Giving each op that passes handles its own copies of its functions."""

from __future__ import annotations

from tfg_ir.dialect.calls import bindings, retarget
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.symbols import copy_function, referenced_functions
from tfg_ir.errors import LimitError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import RESOURCE

MAX_SPECIALIZED_NODES = 500_000
"""Nodes in the copies that give each user of a function with handles a function of its own."""


def moves_handles(op: Operation) -> bool:
    return any(v.dtype is not None and v.dtype.base is RESOURCE for v in (*op.inputs, *op.outputs))


def specialize_functions(graph: Graph, module: Module) -> list[Graph]:
    """Give each op that passes handles its own copy of its functions, so that each handle in a
    function stands for what one caller gives it. Returns the graph and all that it runs."""
    if not module.functions:
        return [graph]
    graphs: dict[Graph, None] = {graph: None}
    callers: dict[Graph, Graph] = {}
    originals: dict[Graph, Graph] = {}
    pending, budget = [graph], MAX_SPECIALIZED_NODES
    while pending:
        caller = pending.pop()
        ops = caller.body.ops()
        for op in filter(moves_handles, ops):
            for binding in bindings(op, module):
                function = binding.function
                if function in callers:
                    original = originals.get(function, function)
                    running = _running_copy(original, caller, callers, originals)
                    if running is not None:
                        retarget(op, binding.callee, running.name)
                        continue
                    budget -= len(function.body)
                    if budget < 0:
                        raise LimitError(
                            f"freezing would copy more than {MAX_SPECIALIZED_NODES:,} nodes "
                            "of functions that take variables",
                            node=op.name,
                        )
                    function = copy_function(function, original.name, module)
                    originals[function] = original
                    retarget(op, binding.callee, function.name)
                callers[function] = caller
        for function in referenced_functions(ops, module):
            if function not in graphs:
                graphs[function] = None
                pending.append(function)
    return list(graphs)


def _running_copy(
    original: Graph, caller: Graph, callers: dict[Graph, Graph], originals: dict[Graph, Graph]
) -> Graph | None:
    """Return the copy of `original` that `caller` runs inside of: a recursive call stays
    recursive."""
    seen: set[Graph] = set()
    outer: Graph | None = caller
    while outer is not None and outer not in seen:
        if originals.get(outer, outer) is original:
            return outer
        seen.add(outer)
        outer = callers.get(outer)
    return None
