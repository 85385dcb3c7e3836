"""The functions on the IR itself that are public: reading, verifying and walking it."""

from __future__ import annotations

from typing import TypeVar, cast

from tfg_ir.dialect import calls
from tfg_ir.dialect.diagnostics import Diagnostic
from tfg_ir.dialect.graphs import Graph, Module, enclosing_module
from tfg_ir.errors import ArgumentError, expect
from tfg_ir.ir import traversal
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import Registry
from tfg_ir.threads import imports_lazily

_Op = TypeVar("_Op", bound=Operation)


@imports_lazily
def parse(text: str) -> Module:
    """Parse TFG text, in the custom or the generic form, and return its module.

    It raises `ParseError` for bad syntax, and does not verify the module. `str(module)` prints it
    again.
    """
    from tfg_ir.text import parser

    expect(text, str, "parse() takes TFG text")
    registry = Registry()
    module = parser.parse(text, registry=registry)
    module.registry = registry
    return module


@imports_lazily
def verify(op: Operation) -> list[Diagnostic]:
    """Return the errors and warnings of a module, a graph or a node, and of all inside it.

    These are the checks of `Model.verify` that need no signature and no file. They go over the
    whole module, however small a part is asked for.
    """
    from tfg_ir.bundle.metagraph import MetaGraph
    from tfg_ir.bundle.model_bundle import ModelBundle
    from tfg_ir.reports.diagnostics import model_diagnostics

    expect(op, Operation, "verify() takes a module, a graph or a node")
    root = [op, *op.ancestors()][-1]
    module = root.ensure_module() if isinstance(root, Graph) else root
    if not isinstance(module, Module):
        raise ArgumentError(f"verify() takes a node that is in a graph, not {op!r:.60}")
    found = model_diagnostics(ModelBundle([MetaGraph(module)]))
    if op is module:
        return found
    return [each for each in found if each.op and op in (each.op, *each.op.ancestors())]


def topological_order(ops: Graph | Region | Block) -> list[Operation]:
    """Return the nodes in an order in which producers come before their consumers.

    Values that a node's regions capture count as its operands. The terminator is left out, and the
    back edges of `NextIteration` nodes are ignored.
    """
    block = ops.body if isinstance(ops, Graph) else ops.block if isinstance(ops, Region) else ops
    expect(block, Block, "topological_order() takes a graph, a region or a block")
    return [op for op in traversal.topological_order(block) if op is not block.terminator]


def captures(region: Region) -> list[Value]:
    """Return the tensors and control tokens that a region reads from outside, in order of use."""
    expect(region, Region, "captures() takes one of a node's `regions`")
    return traversal.captures(region)


def clone(op: _Op, mapping: dict[Value, Value] | None = None) -> _Op:
    """Return a deep copy of a node, a function or a module, which is not yet in any block.

    Operands are looked up in `mapping`, to which the copy of each value is added. A copied node
    already uses its operands, so pass it to `Builder.insert`.
    """
    expect(op, Operation, "clone() takes a node, a function or a module")
    if mapping is not None:
        expect(mapping, dict, "clone() takes a dict of values as `mapping`")
    return cast(_Op, traversal.clone(op, mapping))


def callees(op: Operation) -> list[calls.Callee]:
    """Return the functions that a call, functional control flow or a dataset runs, in order."""
    expect(op, Operation, "callees() takes a node")
    return calls.callees(op, enclosing_module(op))
