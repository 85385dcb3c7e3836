"""Walks along edges and through regions. None recurses along edges: graphs are deep."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from tfg_ir.ir import collector
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value

_T = TypeVar("_T", bound=Hashable)


def bulk_allocation() -> AbstractContextManager[None]:
    """Pause the cyclic collector, which would otherwise rescan a growing graph again and again."""
    return collector.paused()


def captures(region: Region) -> list[Value]:
    """Return the values that a region reads from above, in order of first use."""
    ops = list(region.walk())
    inside = {*region.blocks, *(b for op in ops for inner in op.regions for b in inner.blocks)}
    return list({v: None for op in ops for v in op.operands if v.block not in inside})


def dependencies(op: Operation) -> Sequence[Value]:
    """Return the operands, and what the regions capture. The result is not a snapshot."""
    if not op.controls and not op.regions:
        return op.inputs
    values = [*op.inputs, *op.controls]
    for region in op.regions:
        values += captures(region)
    return values


def walk_inside_out(regions: Iterable[Region]) -> Iterator[Operation]:
    """Yield all operations in the regions, each after those that it holds."""
    for block in [block for region in regions for block in region.blocks]:
        for op in block:
            if op.regions:
                yield from walk_inside_out(op.regions)
            yield op


def ancestor_in(op: Operation, block: Block | None) -> Operation | None:
    """Return `op` or the operation around it that is directly in `block`."""
    found: Operation | None = op
    while found is not None and found.block is not block:
        found = found.parent
    return found


def backward_slice(
    roots: Iterable[Operation], stop: Callable[[Value], bool] | None = None
) -> dict[Operation, None]:
    """Return the roots and all that they depend on, not looking past values that `stop` accepts."""
    seen = dict.fromkeys(roots)
    pending = list(seen)
    while pending:
        op = pending.pop()
        for value in dependencies(op) if op.controls or op.regions else op.inputs:
            producer = value.op
            if producer is not None and producer not in seen and not (stop and stop(value)):
                seen[producer] = None
                pending.append(producer)
    return seen


def forward_slice(
    roots: Iterable[Operation], reads: Callable[[Operation, Value], bool] | None = None
) -> dict[Operation, None]:
    """Return the roots and all in their blocks that depend on them.

    With `reads`, a user depends only on the outputs that it accepts, and on no control token.
    """
    seen = dict.fromkeys(roots)
    pending = list(seen)
    while pending:
        op = pending.pop()
        users = (u for v in op.outputs for u in v.users if reads(u, v)) if reads else op.users
        for user in users:
            outer = ancestor_in(user, op.block)
            if outer is not None and outer not in seen:
                seen[outer] = None
                pending.append(outer)
    return seen


def is_back_edge(value: Value) -> bool:
    """Return whether the value closes one of TensorFlow 1's loops."""
    return value.op is not None and value.op.kind.has(Trait.NEXT_ITERATION)


def post_order(roots: Iterable[_T], successors: Callable[[_T], Iterable[_T]]) -> Iterator[_T]:
    """Yield all that the roots lead to, each once and after its successors, unless on a cycle.

    `successors` is called when a node is first met, and is consumed lazily.
    """
    seen: set[_T] = set()
    path: list[_T] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(successors(node)))
                break
        else:
            pending.pop()
            if path:
                yield path.pop()


def is_sorted(block: Block) -> bool:
    """Return whether every producer stands before its users, as in most graphs."""
    earlier: set[Operation | None] = {None}
    for op in block.ops():
        for value in dependencies(op) if op.controls or op.regions else op.inputs:
            if value.op not in earlier and value.block is block:
                return False
        earlier.add(op)
    return True


def topological_order(block: Block) -> list[Operation]:
    """Return the operations with producers before users, and otherwise as they stand. Loops are cut
    after `NextIteration`.

    Any other cycle is cut where it is found.
    """
    if is_sorted(block):
        return block.ops()
    order: list[Operation] = []
    seen: set[Operation] = set()
    for root in block.ops():
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(dependencies(root)))]
        while stack:
            for value in stack[-1][1]:
                op = value.op
                if op is None or op in seen or op.block is not block:
                    continue
                if not op.kind.has(Trait.NEXT_ITERATION):
                    seen.add(op)
                    stack.append((op, iter(dependencies(op))))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def clone(op: Operation, mapping: dict[Value, Value] | None = None) -> Operation:
    """Return a deep copy that is in no block."""
    return clone_all([op], {} if mapping is None else mapping)[0]


def clone_all(ops: Iterable[Operation], mapping: dict[Value, Value]) -> list[Operation]:
    """Return deep copies, in no block, whose operands go through `mapping`. It gains each copied
    value."""
    pairs: list[tuple[Operation, Operation]] = []

    def copy(op: Operation) -> Operation:
        new = op.allocate_copy()
        types = [value.type for value in op.outputs]
        Operation.__init__(
            new, op.kind, (), types, op.attributes, op.name, op.device, (), op.control is not None
        )
        new.assigned_device, new.location = op.assigned_device, op.location
        for value in op.outputs:
            mapping[value] = new.outputs[value.index]
        if op.control is not None:
            mapping[op.control] = new.token
        pairs.append((op, new))
        for region in op.regions:
            new_region = new.add_region(Region())
            for block in region.blocks:
                new_block = new_region.add_block(Block(a.type for a in block.arguments))
                new_block.reserved.update(block.reserved)
                mapping.update(zip(block.arguments, new_block.arguments))
                new_block.extend([copy(inner) for inner in block.ops()])
        return new

    with bulk_allocation():
        copies = [copy(op) for op in ops]
        # Edges come second, since a use may stand before its definition.
        for old, new in pairs:
            if old.inputs:
                new.set_inputs(map(mapping.get, old.inputs, old.inputs))
            if old.controls:
                new.set_controls(map(mapping.get, old.controls, old.controls))
    return copies


def sort_topologically(block: Block) -> None:
    if not is_sorted(block):
        block.reorder(topological_order(block))
