"""Finding a node by its name inside the functions that a part of the main graph calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.dialect.calls import FAMILIES, is_loop
from tfg_ir.dialect.graphs import Function, Graph, Module, enclosing_graph
from tfg_ir.dialect.names import node_name, qualified_name
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError
from tfg_ir.ir.operations import Operation


class InnerName(NamedTuple):
    function: Function
    name: str
    """The node or the tensor, as the function calls it."""
    calls: tuple[str, ...]
    """The calls that lead to the function from the main graph."""


def find_in_functions(module: Module, ops: Iterable[Operation], name: str) -> InnerName | None:
    """Return the one place that a name means in the functions that `ops` lead to, if there is any.

    The name is as the function has it, or `node@function`, or has its calls as leading scopes.
    Raises `EditError` if it means several tensors, or one that is not computed exactly once.
    """
    sites = _call_sites(module, ops)
    local, _, owner = name.partition("@")
    matches = [(f, local) for f in sites if owner in ("", f.name) and node_name(local) in f]
    matches = matches or list(by_scopes(module.graph, local))
    if not matches:
        return None
    if len(matches) > 1:
        choices = " or ".join(repr(qualified_name(local, f.name)) for f, _ in matches[:3])
        raise EditError(f"several functions have a node {local!r}; name one, as {choices}")
    ((function, local),) = matches
    return InnerName(function, local, _calls_to(function, sites, name))


def named_in_functions(module: Module, ops: Iterable[Operation]) -> dict[Operation, bool | None]:
    """Return each node of the functions that `ops` lead to, and whether `find_in_functions` finds
    it by its bare name. That is `None` for a node which it does not find by any name."""
    sites = _call_sites(module, ops)
    counts = Counter(op.name for function in sites for op in function)
    found: dict[Operation, bool | None] = {}
    for function in sites:
        try:
            _calls_to(function, sites, function.name)
        except EditError:
            found.update(dict.fromkeys(function))
        else:
            found.update((op, counts[op.name] == 1) for op in function)
    return found


def _call_sites(module: Module, ops: Iterable[Operation]) -> dict[Function, list[Operation]]:
    """Return each function that the nodes lead to, with the nodes on the way that name it."""
    calls, sites = CallGraph(module), dict[Function, list[Operation]]()
    pending = [inner for op in ops for inner in op.walk()]
    for op in pending:
        for function in calls.named_by([op]):
            if function not in sites:
                pending += function.regions[0].walk()
            sites.setdefault(function, []).append(op)
    return sites


def by_scopes(graph: Graph | None, name: str) -> Iterator[tuple[Function, str]]:
    """Yield each function that has the rest of a name whose leading scopes are the calls to it."""
    while graph is not None and (module := graph.module) is not None:
        scopes = (name[: found.start()] for found in re.finditer("/", name))
        callees = ((s, called_function(graph[s], module)) for s in scopes if s in graph)
        scope, graph = next(((scope, f) for scope, f in callees if f), ("", None))
        name = name[len(scope) + 1 :]
        if graph is not None and node_name(name) in graph:
            yield graph, name


def _calls_to(
    function: Function, sites: Mapping[Function, Sequence[Operation]], name: str
) -> tuple[str, ...]:
    path: list[str] = []
    graph: Graph | None = function
    while isinstance(graph, Function):
        callers = sites.get(graph, ())
        if len(callers) != 1:
            count = "more than once" if callers else "by no output of the signature"
            raise EditError(f"{name!r} is in the function {graph.name!r}, which is called {count}")
        (call,) = callers
        around = call if call.parent is enclosing_graph(call) else call.parent or call
        if around.kind in FAMILIES:
            place = "a loop" if is_loop(around) else "a branch"
            raise EditError(
                f"{name!r} is inside {place}, {around.name!r}, so it has no fixed value"
            )
        if graph.module is None or called_function(call, graph.module) is not graph:
            raise EditError(f"{name!r} is in a function that {call.name!r} ({call.kind.name}) runs")
        path.append(call.name)
        graph = enclosing_graph(call)
    return tuple(reversed(path))
