"""Building nodes that run functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfg_ir.dialect.graphs import Function, Graph, enclosing_graph
from tfg_ir.dialect.symbols import reachable_functions
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import ArrayAttr, Attribute, TypeAttr
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import DType
from tfg_ir.ir.values import Value


def functions_in(attrs: Mapping[str, Any]) -> Iterator[tuple[str, Function]]:
    for key, value in attrs.items():
        for item in value if isinstance(value, list | tuple) else (value,):
            if isinstance(item, Function):
                yield key, item


def _dtypes(values: Iterable[Value]) -> list[DType]:
    return [value.dtype.base for value in values if value.dtype is not None]


def check_callees(
    definition: OpDef, callees: Sequence[tuple[str, Function]], entries: dict[str, Attribute]
) -> None:
    """The functions must take what the node passes. What they return gives it its `Tout`."""
    name = definition.name.removeprefix("Stateless").removeprefix("Stateful")
    if not callees or name not in ("PartitionedCall", "If", "Case", "While"):
        return
    passed = entries["T" if name == "While" else "Tin"].plain()
    for key, function in callees:
        if function.is_generic:
            continue
        taken, returned = _dtypes(function.arguments), _dtypes(function.returned)
        if taken != passed:
            raise EditError(f"{function.name!r} takes {taken}, not {passed}")
        if name != "While":
            wanted = entries.setdefault("Tout", ArrayAttr(map(TypeAttr, returned))).plain()
        else:
            wanted = passed if key == "body" else returned[:1] or ["one result"]
        if returned != wanted:
            raise EditError(f"{function.name!r} returns {returned}, not {wanted}")


def adopt_for(op: Operation, attrs: Mapping[str, Any]) -> None:
    """Bring in the functions that a new node was given."""
    graph, functions = enclosing_graph(op), [function for _, function in functions_in(attrs)]
    if graph is not None and functions:
        adopt(graph, functions)


def adopt(graph: Graph, functions: Sequence[Function]) -> None:
    """Put functions, and those that they call, in the graph's module."""
    module = graph.ensure_module()
    arrivals: dict[str, Function] = {}
    for function in functions:
        home = function.module
        if home is module:
            continue
        if home is not None and home.graph is not None:
            if isinstance(graph, Function) and module.graph is None:
                # A function that is being built joins the model whose function it calls.
                adopt(home.graph, [graph])
                adopt(graph, functions)
                return
            raise EditError(f"the function {function.name!r} belongs to another model")
        for each in reachable_functions([function], home) if home else [function]:
            if module.function(each.name) or arrivals.setdefault(each.name, each) is not each:
                raise EditError(f"there is already another function named {each.name!r}")
    for function in arrivals.values():
        module.body.append(function)
