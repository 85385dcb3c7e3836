"""Finding the TensorArrays that tensor lists can stand for.

An array is written in place, and its `flow` only orders the accesses. A list is a value. The two
agree if the flow that each access reads comes from all the writes that run before it.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import ancestor_in, post_order
from tfg_ir.ir.values import Value
from tfg_ir.transforms.functionalize.dataflow import Dataflow, Node, is_invariant, propagate

_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")
_READS = ("TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3", "TensorArraySizeV3")
_CLOSE = "TensorArrayCloseV3"


@dataclass(eq=False)
class TensorArray:
    source: Operation
    handles: dict[Operation, None] = field(default_factory=dict)
    """The nodes that pass its handle on."""
    flows: dict[Operation, None] = field(default_factory=dict)
    """The nodes that pass its flow on."""
    accesses: dict[Operation, None] = field(default_factory=dict)

    @property
    def ops(self) -> list[Operation]:
        return [self.source, *self.handles, *self.flows, *self.accesses]

    @property
    def writes(self) -> list[Operation]:
        return [op for op in self.accesses if op.is_a(*_WRITES)]


def find_tensor_arrays(
    flow: Dataflow, needed: Container[Node], named: Container[Operation]
) -> tuple[list[TensorArray], list[tuple[Operation, str]]]:
    """Return the arrays that can become lists, and a node and a reason for each that cannot."""
    arrays, obstacles = [], []
    for op in flow.block.ops():
        if op.is_a("TensorArrayV3") and op in needed:
            array = TensorArray(op)
            if obstacle := next(_trace(array, flow, needed, named), None):
                obstacles.append(obstacle)
            else:
                arrays.append(array)
        elif op.is_a("TensorArray", "TensorArrayV2") and op in needed:
            obstacles.append((op, "is of a kind that TensorFlow 1.0 replaced"))
    stale = _stale_accesses(arrays, flow) if arrays else {}
    obstacles += [(op, "may see a write that its flow does not follow") for op in stale.values()]
    return [array for array in arrays if array not in stale], obstacles


def _trace(
    array: TensorArray, flow: Dataflow, needed: Container[Node], named: Container[Operation]
) -> Iterator[tuple[Operation, str]]:
    """Fill in the array's nodes, and yield what is in the way. Ask only for the first."""

    def uses(values: list[Value]) -> Iterator[tuple[Operation, int]]:
        for value in values:
            for user, slot in value.uses:
                if ancestor_in(user, flow.block) in needed:
                    yield user, slot if user.block is flow.block else -1

    source = array.source
    if len(source.inputs) != 1 or len(source.outputs) != 2:
        yield source, "is malformed"
    handles, flows = [source.outputs[0]], [source.outputs[1]]
    for op, slot in uses(handles):
        definition = op.kind.definition
        is_whole = definition is not None and len(definition.inputs) == len(op.inputs)
        if slot == 0 and (op.is_a("Identity") or op.kind.has(Trait.SWITCH) or is_invariant(op)):
            array.handles[op] = None
            handles += op.outputs
        elif slot == 0 and is_whole and op.is_a(*_WRITES, *_READS, _CLOSE):
            array.accesses[op] = None
        else:
            yield op, "uses the array's handle in an unsupported way"
    followed = set()
    for op, slot in uses(flows):
        if op in array.accesses and slot == len(op.inputs) - 1:
            followed.add(op)
            flows += op.outputs if op.is_a(*_WRITES) else ()
        elif slot >= 0 and op.kind.has(Trait.MERGE):
            flows += () if op in array.flows else op.outputs[:1]
            array.flows[op] = None
        elif slot == 0 and (op.is_a("Identity") or op.kind.has(Trait.SWITCH | Trait.FRAME)):
            array.flows[op] = None
            flows += op.outputs
        else:
            yield op, "computes with the array's flow tensor"
    known = set(flows)
    for op in array.flows:
        if op.kind.has(Trait.MERGE) and not known.issuperset(op.inputs):
            yield op, "merges the array's flow with another tensor"
    for op in array.accesses:
        if op not in followed and not op.is_a(_CLOSE):
            yield op, "takes a flow tensor that is not the array's"
    for op in (source, *array.handles, *array.flows, *array.writes):
        if op in named:
            yield op, "is an input or an output"
    for op in array.writes:
        if next(uses([op.output]), None) is None:
            yield op, "is a write whose flow nothing reads"

    def readers(op: Operation) -> Iterator[Operation]:
        is_in_the_loop = not op.kind.has(Trait.EXIT) and op in array.flows
        return (user for user, _ in uses(list(op.outputs))) if is_in_the_loop else iter(())

    for op in post_order(filter(is_invariant, array.flows), readers):
        if op.is_a(*_WRITES):
            yield op, "is a write that the next iteration's flow does not follow"


def _stale_accesses(arrays: list[TensorArray], flow: Dataflow) -> dict[TensorArray, Operation]:
    """Return an access of each array that runs after a write that its flow does not come from."""
    writes = [op for array in arrays for op in array.writes]
    bits: dict[Node, int] = {op: 1 << index for index, op in enumerate(writes)}
    own = {array: sum(bits[op] for op in array.writes) for array in arrays}
    carriers = {op for array in arrays for op in (*array.flows, *array.writes)}

    def users(node: Node) -> Iterator[Node]:
        for user in node.users if isinstance(node, Operation) else ():
            yield ancestor_in(user, flow.block) or user

    def flow_users(node: Node) -> Iterator[Node]:
        assert isinstance(node, Operation)
        outputs = node.outputs[:1] if node.kind.has(Trait.MERGE) else node.outputs
        return (user for value in outputs for user in value.users if user in carriers)

    def depth(node: Node) -> int:
        return loop.depth if (loop := flow.loop_of[node]) else 0

    # An array that is made inside a loop is a new one in each iteration.
    outlasting = {
        level: sum(own[array] for array in arrays if depth(array.source) < level)
        for level in {0, *(loop.depth for loop in flow.loops)}
    }
    back_edges = [op for op in flow.block.ops() if op.kind.has(Trait.NEXT_ITERATION)]
    found: dict[TensorArray, Operation] = {}
    for crosses_iterations in (False, True):
        passing: dict[Node, Callable[[int], int]] = {
            op: (outlasting[depth(op)] if crosses_iterations else 0).__and__ for op in back_edges
        }
        after = propagate(flow.order, users, bits, passing)
        held = propagate((n for n in flow.order if n in carriers), flow_users, bits, passing)
        for array in arrays:
            for op in array.accesses:
                seen = 0
                for source in flow.producers(op):
                    seen |= after.get(source, 0)
                last = op.inputs[-1].op
                if last and not op.is_a(_CLOSE) and seen & own[array] & ~held.get(last, 0):
                    found.setdefault(array, op)
    return found
