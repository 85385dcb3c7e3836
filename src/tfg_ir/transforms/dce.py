"""Dead code elimination: removing the nodes and functions that nothing needs."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.initializers import Resources, is_group
from tfg_ir.analysis.mentions import mentioned_names
from tfg_ir.dialect import colocation
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Function, Graph, Module
from tfg_ir.dialect.symbols import symbols_in
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.traversal import backward_slice, post_order
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter


def prune(module: Module, context: PassContext) -> bool:
    """Remove the nodes and functions that no input or output depends on.

    An input keeps its own operands, since the caller need not feed it.
    """
    return prune_graphs(module, context, module.graphs)


def prune_graphs(module: Module, context: PassContext, graphs: Sequence[Graph]) -> bool:
    """Remove the dead nodes of these graphs, and the module's dead functions."""
    effects, main = Effects(module), module.graph
    changed = main is not None and main in graphs and prune_nodes(main, context, effects)
    changed |= prune_functions(module, context)
    graphs = [graph for graph in graphs if graph.block is not None]
    if any([prune_nodes(g, context, effects) for g in graphs if isinstance(g, Function)]):  # noqa: C419
        prune_functions(module, context)
        changed = True
    for graph in graphs:
        colocation.drop_stale(graph.body)
    return changed


def prune_nodes(graph: Graph, context: PassContext, effects: Effects) -> bool:
    """Remove the dead nodes of one graph or function."""
    if isinstance(graph, Function):
        changed = _prune_body(graph.body, context, effects)
    else:
        changed = _prune_main_graph(graph, context, effects)
    if changed:
        context.edited.add(graph)
    return changed


def _prune_main_graph(graph: Graph, context: PassContext, effects: Effects) -> bool:
    names, boundary = graph.body.names, context.boundary
    kept = boundary.inputs | (boundary.outputs - boundary.initializers)
    roots = [names[name] for name in kept if name in names]
    if boundary.initializers:
        initializers = [op for op in graph if op.name in boundary.initializers]
        roots += keep_initializers(graph, backward_slice(roots), initializers)
        gone = boundary.initializers - {op.name for op in roots}
        boundary.outputs -= gone
        boundary.initializers -= gone
    return _keep_only(graph.body, roots, context, effects)


def keep_initializers(
    graph: Graph, live: dict[Operation, None], candidates: Sequence[Operation]
) -> list[Operation]:
    """Add to `live` the candidates that set up its resources, and return those.

    A group among the candidates stays if any of its members does, and loses the others.
    """
    members = [op for op in candidates if not is_group(op)]
    kept = Resources(graph.ensure_module()).needed_among(members, live)
    groups = dict.fromkeys(filter(is_group, candidates))
    for group in post_order(
        groups, lambda op: [v.op for v in op.controls if v.op and v.op in groups]
    ):
        if controls := [token for token in group.controls if token.op in live]:
            group.set_controls(controls)
            live[group] = None
            kept.append(group)
    return kept


def _prune_body(block: Block, context: PassContext, effects: Effects) -> bool:
    """Prune a function's body, keeping its effects: they run whether or not a result needs them."""
    terminator = block.terminator
    roots = [
        op
        for op in block.ops()
        if op is terminator or not effects.is_removable(op) or context.is_protected(op)
    ]
    return _keep_only(block, roots, context, effects)


def _keep_only(
    block: Block, roots: list[Operation], context: PassContext, effects: Effects
) -> bool:
    ops = block.ops()
    changed = False
    for region in [region for op in ops if op.regions for region in op.regions]:
        changed |= _prune_body(region.block, context, effects)
    # A region's captures lead out to the whole graph, which each region would then walk again.
    stop = None if isinstance(block.parent, Graph) else lambda value: value.block is not block
    live = backward_slice(roots, stop)
    dead = [op for op in ops if op not in live]
    erase_all(dead)
    if dead:
        context.statistics["prune"] += len(dead)
    return changed or bool(dead)


def live_functions(module: Module, boundary: Boundary) -> set[Function]:
    """Return the functions that the graph, the module or the outside may lead to."""
    roots = [
        graph
        for graph in module.graphs
        if not isinstance(graph, Function) or graph.name in boundary.functions
    ]
    roots += filter(None, map(module.function, symbols_in(module.attributes)))
    return set(CallGraph(module).reachable(roots, swaps=True))


def prune_functions(module: Module, context: PassContext) -> bool:
    if not module.functions:
        return False
    live = live_functions(module, context.boundary)
    dead = [function for function in module.functions if function not in live]
    erase_all(dead)
    if dead:
        context.statistics["prune-functions"] += len(dead)
    return bool(dead)


def canonicalize(root: Operation, context: PassContext) -> bool:
    """Remove the pure nodes of functions that nothing uses or names. The graph keeps its nodes."""
    count = 0
    for function in [op for op in root.walk() if isinstance(op, Function)]:
        # Without a module, no call counts as pure.
        rewriter = Rewriter(function, context.boundary, Effects(None), mentioned_names(function))
        count += rewriter.erase_dead(function.regions[0].walk(), only=rewriter.effects.is_pure)
    context.statistics["unused nodes removed"] += count
    return count > 0
