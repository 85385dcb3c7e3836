"""Functions that are read from their file only when something looks inside them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tfg_ir.dialect.graphs import Function, Graph, Module
from tfg_ir.ir.traversal import clone

_DEFERRED_SLOTS = ("attributes", "regions", "_source_details")


class DeferredFunction(Function):
    """A function that has only its name until its attributes or its body are first used.

    A signature reaches few of a SavedModel's functions. If `read` fails, each use raises that.
    """

    __slots__ = ("_read",)

    def __init__(self, name: str, read: Callable[..., Function]) -> None:
        """`read` takes `body_only`, by keyword."""
        super().__init__(name)
        del self.attributes, self.regions
        self._read = read

    if not TYPE_CHECKING:  # a type checker would take any name for an attribute

        def __getattr__(self, name: str) -> object:
            if name not in _DEFERRED_SLOTS or not is_unread(self):
                raise AttributeError(name)
            self._take_contents(self._read())
            return getattr(self, name)

    def _take_contents(self, function: Function) -> None:
        self.attributes, self.regions = function.attributes, ()
        self._source_details = function.source_details
        self.add_region(function.regions[0])
        del self._read


def is_unread(graph: Graph) -> bool:
    """Return whether it is a deferred function that nothing has used yet."""
    return hasattr(graph, "_read")


def copy_of(function: Function) -> Function:
    """Return a copy that is in no module. An unread function is read straight into it."""
    if isinstance(function, DeferredFunction) and is_unread(function):
        return function._read()
    copy = clone(function)
    assert isinstance(copy, Function)
    return copy


def body_of(function: Function) -> Function:
    """Return the function or, if it is unread, a stand-in that has its nodes but lacks the
    attributes of its arguments. Those are half the work of reading a saver."""
    if isinstance(function, DeferredFunction) and is_unread(function):
        return function._read(body_only=True)
    return function


def graphs_read(module: Module) -> list[Graph]:
    """Return the graphs that have been read. The others are still as their file has them."""
    return [graph for graph in module.graphs if not is_unread(graph)]
