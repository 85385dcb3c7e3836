"""Keeping names free that TensorFlow gives to nodes when it inlines a call."""

from __future__ import annotations

from tfg_ir.analysis.inner_names import by_scopes
from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.symbols import called_function
from tfg_ir.passes.context import PassContext


def free_inlined_names(module: Module, context: PassContext) -> None:
    """Rename each call beside which a node is named `call/node`, if its function has that node.

    TensorFlow gives the inlined node that name without looking, and then confuses the two. Such a
    pair comes about when an If becomes a call, or when the names of two functions are merged.
    If the call must keep its name, the node is renamed.
    """
    for graph in module.graphs if module.functions else ():
        calls = {op.name: op for op in graph if called_function(op, module)}
        scopes, names = tuple(f"{name}/" for name in calls), {}
        for op in graph if calls else ():
            if op.name.startswith(scopes) and any(by_scopes(graph, op.name)):
                around = (call for name, call in calls.items() if op.name.startswith(f"{name}/"))
                free = [each for each in (*around, op) if not context.is_protected(each)]
                for each in free[:1]:
                    names[each.name] = graph.body.unique_name(f"{each.name}_call")
        if names:
            graph.rename_nodes(names)
