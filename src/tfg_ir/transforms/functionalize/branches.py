"""Moving the nodes that have predicates into the regions of Ifs and Cases."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from tfg_ir.dialect import colocation
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.kinds import YIELD
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import ancestor_in, sort_topologically
from tfg_ir.ir.types import TensorType
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import op_kind
from tfg_ir.transforms.functionalize.dataflow import Node
from tfg_ir.transforms.functionalize.guards import Predicate
from tfg_ir.transforms.functionalize.predication import Predication
from tfg_ir.transforms.functionalize.scheduling import Schedule


def build_branches(block: Block, state: Predication) -> int:
    """Give the block an If or a Case for each outermost predicate, and so on inside those.

    Returns how many were made.
    """
    count = 0
    for group in _groups(block, state):
        op = _build_one([op for op in group if isinstance(op, Operation)], state)
        count += 1 + sum(build_branches(region.block, state) for region in op.regions)
        finish(op, state)
    sort_topologically(block)
    return count


def finish(op: Operation, state: Predication) -> None:
    """Make a new op stateless if it can be, and untie its nodes from those outside."""
    for region in op.regions:
        colocation.drop_stale(region.block)
    if state.rewriter.effects.is_pure(op):
        op.kind = op_kind(f"Stateless{op.kind.name}")


def name_beside(op: Operation, kind: str) -> str:
    """Return a name in the scope of a node, as `cond/If` for `cond/Merge`."""
    scope, slash, _ = op.name.rpartition("/")
    return scope + slash + kind


def _outermost(op: Operation, state: Predication) -> tuple[Predicate, int | None] | None:
    """Return the predicate that decides first for a node, and its side; a phi has none."""
    if guard := state.guards.get(op):
        return guard[0]
    return (state.phis[op], None) if op in state.phis else None


def _groups(block: Block, state: Predication) -> list[list[Node]]:
    keys: dict[Node, Hashable] = {}
    sides: dict[Node, int | None] = {}
    for op in block.ops():
        if found := _outermost(op, state):
            keys[op], sides[op] = (found[0], state.classes[op]), found[1]
    if not keys:
        return []
    flow = state.flow
    staying = [loop for loop in flow.loops if loop in state.plan.staying and block is flow.block]
    inner: dict[Node, list[Node]] = {}
    outer: dict[Node, list[Node]] = {}
    nodes: list[Node] = [*block.ops(), *staying]
    for node in nodes:
        outer[node] = []
        for position, source in enumerate(_sources(node, block, state)):
            side = position if sides.get(node, 0) is None else sides.get(node)
            if source in keys and keys[source] == keys.get(node) and sides[source] == side:
                inner.setdefault(node, []).append(source)
            elif source is not None:
                outer[node].append(source)
    return list(Schedule(keys, inner, outer))


def _sources(node: Node, block: Block, state: Predication) -> Iterable[Node | None]:
    """Return what a node depends on in the block. For a phi there is an item for each input."""
    if isinstance(node, Operation) and node in state.phis:
        return [value.op if value.block is block else None for value in node.inputs]
    return state.flow.producers(node)


def _build_one(ops: Sequence[Operation], state: Predication) -> Operation:
    phis = [op for op in ops if not state.guards[op]]
    found = _outermost(ops[0], state)
    assert found is not None
    predicate, selector, model = found[0], ops[0].inputs[-1], (phis or ops)[-1]
    kind = "Case" if predicate.is_index else "If"
    name = name_beside(model.output.users[0] if phis and model.is_used else model, kind)
    new = Builder.before(model).op(f"{kind}Region", [selector], name=name, device=model.device)
    new.location = model.location
    blocks = [Block() for _ in range(predicate.sides)]
    for block in blocks if predicate.is_index else blocks[::-1]:
        new.add_region(Region(block))
    for op in ops:
        if guard := state.guards[op]:
            state.guards[op] = guard[1:]
            op.set_inputs(op.inputs[:-1])
            blocks[guard[0].side].append(op)
    terminators = [Operation(YIELD, has_control=False) for _ in blocks]
    for block, terminator in zip(blocks, terminators):
        block.append(terminator)

    # A row has what each side gives for one output.
    rows = [phi.inputs[: len(blocks)] for phi in phis]
    outputs = new.add_outputs([phi.output.type for phi in phis])
    for phi in phis:
        phi.drop_operands()
    for phi, output in zip(phis, outputs):
        phi.output.replace_uses(output)
        phi.erase()
    escaping = [value for block in blocks for value in _used_outside(block)]
    tensors = [value for value in escaping if not value.is_control]
    outputs = new.add_outputs([value.type for value in tensors])
    rows += [[v if v.block is block else _stand_in(v, block) for block in blocks] for v in tensors]
    for value, output in zip(tensors, outputs):
        value.replace_uses(output, partial(_is_outside, value.block))
    for token in (value for value in escaping if value.is_control):
        for user in token.users:
            if _is_outside(token.block, user):
                user.remove_control(token)
                user.add_control(new.token)
        assert token.block is not None
        terminators[blocks.index(token.block)].add_control(token)
    for side, terminator in enumerate(terminators):
        terminator.set_inputs(row[side] for row in rows)
    return new


def _is_outside(block: Block | None, op: Operation) -> bool:
    return ancestor_in(op, block) is None


def _used_outside(block: Block) -> list[Value]:
    results = (value for op in block.ops() for value in op.results)
    return [v for v in results if any(_is_outside(block, user) for user in v.users)]


def _stand_in(value: Value, block: Block) -> Value:
    """Return what a branch gives for a tensor that only another computes. Nothing will read it."""
    assert isinstance(value.type, TensorType)
    dtype, builder = value.type.dtype.base, Builder(block)
    builder.scope = "unused/"
    if dtype.category in ("resource", "variant"):
        return builder.op("FakeParam", (), [value.type], {"dtype": dtype, "shape": []}).output
    return builder.const(Tensor(dtype, tuple(size or 0 for size in value.shape or ()), b""))
