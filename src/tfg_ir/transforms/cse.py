"""Common subexpression elimination: merging nodes that compute the same thing."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.mentions import mentioned_names
from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.graphs import Graph, is_generic
from tfg_ir.dialect.kinds import FULL_TYPE
from tfg_ir.formats.graphdef.extras import DEBUG_INFO, INPUTS
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import sort_topologically
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.patterns import is_commutative
from tfg_ir.rewrite.rewriter import Rewriter

_HINTS = ("_class", NODE_SHAPES, FULL_TYPE, DEBUG_INFO, INPUTS)
# Converters turn a list into a buffer that belongs to the one loop that fills it.
_NEW_LISTS = ("TensorListReserve", "EmptyTensorList")


def merge_duplicates(rewriter: Rewriter, context: PassContext) -> bool:
    """Merge equal constants and common subexpressions."""
    count = _merge_equal_nodes(rewriter)
    context.statistics["merge-duplicates"] += count
    return count > 0


def tfg_cse(graph: Graph, context: PassContext) -> bool:
    """Merge pure nodes that are equal but for their names, as `merge-duplicates` does.

    A node that an attribute such as `_class` mentions stays, too.
    """
    return _merge_in(graph, context, by_name=False)


def cse(graph: Graph, context: PassContext) -> bool:
    """Merge pure nodes that are equal, names included; see `tfg-cse`."""
    return _merge_in(graph, context, by_name=True)


def _merge_in(graph: Graph, context: PassContext, by_name: bool) -> bool:
    for block in [region.block for op in graph.walk() for region in op.regions]:
        sort_topologically(block)
    effects = context.shared_analysis(Effects, graph.ensure_module())
    rewriter = Rewriter(graph, context.boundary, effects, mentioned_names(graph))
    count = 0 if is_generic(graph) else _merge_equal_nodes(rewriter, by_name)
    context.statistics["merged nodes"] += count
    return count > 0


def _merge_equal_nodes(rewriter: Rewriter, by_name: bool = False) -> int:
    """Merge equal nodes until none are left, and return how many went. A node in a region is never
    replaced by one outside, which may fail where it would not."""
    numbering = _AttributeNumbering()

    def key_of(op: Operation) -> Hashable:
        inputs = frozenset(op.inputs) if is_commutative(op) else tuple(op.inputs)
        controls = frozenset(op.controls) if op.controls else None
        place = op.block, op.device, op.assigned_device
        return op.kind, inputs, controls, place, numbering.of(op), by_name and op.name

    # Producers stand before their users, so one sweep is enough unless it replaces an earlier node.
    count, needs_sweep = 0, True
    while needs_sweep:
        needs_sweep = False
        first_of: dict[Hashable, Operation] = {}
        for op in _possible_duplicates(rewriter.graph):
            if not _is_mergeable(op, rewriter):
                continue
            first = first_of.setdefault(key := key_of(op), op)
            if first is op or len(first.outputs) != len(op.outputs):
                continue
            if not rewriter.is_protected(op):
                rewriter.substitute(op, first.outputs, first.control)
            elif not rewriter.is_protected(first):
                op.place_before(first)
                rewriter.substitute(first, op.outputs, op.control)
                first_of[key], needs_sweep = op, True
            else:
                continue
            count += 1
    return count


def _possible_duplicates(graph: Graph) -> Iterator[Operation]:
    """Yield the nodes that may equal another. The caller may merge them as they come.

    Most nodes are the only reader of some input, or a constant with a first element of its own.
    That is cheap to see, so such a node waits until a later one has that input or element too.
    """
    waiting: dict[Hashable, Operation | None] = {}
    for op in graph.regions[0].walk():
        marks: Sequence[Hashable] = op.inputs
        own: Hashable = None
        for value in op.inputs:
            if len(value.use_list or ()) == 1:
                own = value
                break
        if not marks and type(tensor := op.attributes.entries.get("value")) is Tensor:
            start = tensor.data[: tensor.dtype.itemsize or 1]
            mark = start if isinstance(start, tuple) else bytes(start)
            marks, own = [mark], None if mark in waiting else mark
        if own is not None:
            waiting[own] = op
            continue
        for each in marks:
            if (earlier := waiting.get(each)) is not None:
                waiting[each] = None
                yield earlier
        yield op


def _is_mergeable(op: Operation, rewriter: Rewriter) -> bool:
    if op.control is None or op.regions or op.kind.name in _NEW_LISTS:
        return False
    # Each variable of a loop needs its own Enter, Merge, NextIteration and Exit.
    if op.is_a("Switch") or (op.is_a("Enter") and op.attrs["is_constant"]):
        return op not in rewriter.opaque and rewriter.effects.is_pure(op)
    return rewriter.is_value(op)


class _AttributeNumbering:
    """A number for each set of attributes, leaving out hints and values that are the default."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[OpKind, int], tuple[int, DictAttr]] = {}

    def of(self, op: Operation) -> Hashable:
        if op.kind.name == "Const" and "value" in op.attributes.entries:
            return op.attributes["value"]
        known = self._known.get((op.kind, id(op.attributes)))
        if known is None:
            declared = op.kind.definition.attrs if op.kind.definition else {}
            relevant = frozenset(
                (name, value)
                for name, value in op.attributes.entries.items()
                if name not in _HINTS and not (name in declared and declared[name].default == value)
            )
            # Holding the dictionary keeps its id from being reused.
            known = self._numbers.setdefault(relevant, len(self._numbers)), op.attributes
            self._known[op.kind, id(op.attributes)] = known
        return known[0]
