"""Following the batch through one node, with the node's own shape rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ops.shapes import Fact, has_rule
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Dims,
    NoAnswerError,
    Size,
    declared,
    product,
    replaced,
    total,
)
from tfg_ir.ops.slices import SliceMasks
from tfg_ir.transforms.edits.batch.axes import (
    Treatment,
    concat_axis,
    gather_axis,
    is_product,
    ties,
    treatment,
)
from tfg_ir.transforms.edits.batch.plans import Offset, Plan, Repair, Repeat, Rescale, SetAttribute
from tfg_ir.transforms.edits.batch.sizes import (
    batch_axes,
    batch_term,
    batched_size,
    fact_for_batch,
    for_batch,
    is_batched,
    is_same_layout,
    outer_size,
    quotient,
    with_size,
)
from tfg_ir.transforms.edits.strip_checks import REPORTING

Infer: TypeAlias = Callable[[Operation, list[Fact]], list[Fact]]

BAKED = "has the batch size baked in"
MIXES = "would mix the examples"
OPAQUE = "is not known to keep the examples apart"

_SIZES_AND_DATA = {
    "BroadcastTo": (1, 0),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), (0, 2)),
    "DepthwiseConv2dNativeBackpropInput": (0, 2),
}


class _RefusalError(Exception):
    pass


def plan_node(op: Operation, inputs: Sequence[Fact], old: int, infer: Infer) -> Plan:
    """Return the plan for a node of a graph that was made for `old` examples.

    After a problem the outputs are as they were, so that later nodes are not blamed for it.
    """
    if not any(batch_axes(fact.shape) or batch_axes(fact.elements) for fact in inputs):
        return Plan(infer(op, list(inputs)))
    planner = _Planner(op, inputs, old, infer)
    try:
        return Plan(planner.outputs(), planner.repairs, combines=planner.combines)
    except _RefusalError as refusal:
        return Plan(planner.before, problem=str(refusal))
    except NoAnswerError:
        return Plan(planner.before, problem=OPAQUE)


class _Planner:
    def __init__(self, op: Operation, inputs: Sequence[Fact], old: int, infer: Infer) -> None:
        self.op, self.old, self._infer = op, old, infer
        self.inputs = list(inputs)
        """The facts about the inputs, as the repairs so far leave them."""
        if op.kind.has(Trait.ELEMENTWISE):
            # A rate or a flag is often fed through a Placeholder that has no shape.
            self.inputs = [Fact(f.dtype, ()) if f.shape is None else f for f in inputs]
        self.before = infer(op, [fact_for_batch(fact, old) for fact in self.inputs])
        self.repairs: list[Repair] = []
        self.combines = False

    def outputs(self) -> list[Fact]:
        op, name = self.op, self.op.kind.name
        if op.kind.has(Trait.READS_SHAPE) or name in REPORTING or name == "StringFormat":
            return self._inferred()
        is_known = has_rule(op.kind) and self.before and self.before[0].shape is not None
        if not any(map(is_batched, self.inputs)):
            return self._from_sizes() if is_known else self._inferred()
        if op.kind.has(Trait.ASSIGNS):
            raise _RefusalError("keeps state for the old batch size in a variable")
        if not is_known:
            raise _RefusalError(OPAQUE)
        if any(len(batch_axes(fact.shape)) > 1 for fact in self.inputs):
            raise _RefusalError(MIXES)
        self._align()
        special = _SPECIAL.get(name)
        outputs = (special and special(self)) or self._by_treatment()
        if any(len(batch_axes(fact.shape)) > 1 for fact in outputs):
            raise _RefusalError(MIXES)
        if not (self.combines or any(map(is_batched, outputs))):
            raise _RefusalError(BAKED)
        return outputs

    def _inferred(self) -> list[Fact]:
        return self._infer(self.op, self.inputs)

    def _batch(self, slot: int = 0) -> tuple[int, Size]:
        """Return the axis of an input that has the batch, and its size."""
        dims = self.inputs[slot].dims
        for axis in batch_axes(dims):
            return axis, dims[axis]
        raise _RefusalError(OPAQUE)

    def _from_sizes(self) -> list[Fact]:
        """Return the outputs of a node that reads the batch size, and no batched tensor."""
        if self.op.kind.name in _SIZES_AND_DATA:
            return self._sized()
        if self.op.is_a("Reshape") and batch_axes(self.inputs[1].elements):
            raise _RefusalError(BAKED)
        if self.op.is_a("Equal", "NotEqual") and all(fact.elements for fact in self.inputs):
            for sizes, numbers in (self.inputs, self.inputs[::-1]):
                olds = {for_batch(size, self.old) for size in sizes.items if batch_term(size)}
                if any(isinstance(number, int) and number in olds for number in numbers.items):
                    raise _RefusalError(BAKED)
        # As a real number, the batch size goes into the results and not into their shapes.
        is_real = self.op.is_a("Cast") and self.op.attrs["DstT"].is_float
        self.combines = is_real and self.inputs[0].size == 1
        return self._inferred()

    def _align(self) -> None:
        """Give the batch to each axis that must agree with one that has it."""
        for tie in ties(self.op, self.inputs):
            sizes = [
                (self.inputs[slot].shape or (UNKNOWN,) * 8)[axis] for slot, axis in tie.members
            ]
            wanted = next(filter(batch_term, sizes), None)
            for (slot, axis), size in zip(tie.members, sizes):
                if wanted is not None and not (tie.broadcasts and size == 1):
                    self._require(slot, axis, wanted, tie.broadcasts)

    def _require(self, slot: int, axis: int, wanted: Size, broadcasts: bool = False) -> None:
        size = self.inputs[slot].dims[axis]
        if batch_term(size):
            if not is_same_layout(size, wanted):
                raise _RefusalError(MIXES)
        elif size is UNKNOWN or size != for_batch(wanted, self.old):
            raise _RefusalError(BAKED if isinstance(size, int) else OPAQUE)
        else:
            self.repairs.append(Repeat(slot, axis, wanted, broadcasts and size == self.old))
        self.inputs[slot] = with_size(self.inputs[slot], axis, wanted)

    def _by_treatment(self) -> list[Fact]:
        found = {
            treatment(self.op, self.inputs, slot, axis)
            for slot, fact in enumerate(self.inputs)
            for axis in batch_axes(fact.shape)
        }
        if Treatment.UNKNOWN in found:
            raise _RefusalError(OPAQUE)
        outputs = self._inferred()
        is_summed = is_product(self.op) and not is_batched(outputs[0])
        self.combines = Treatment.COMBINED in found or is_summed
        return outputs

    def _resized(self, axis: int, size: Size) -> list[Fact]:
        """Return the outputs as they were, with the batch along one axis."""
        return [with_size(fact, axis, size) for fact in self.before]

    def _regrouped(self, axis: int, outer: Size | None) -> list[Fact]:
        if outer is None or outer is UNKNOWN:
            raise _RefusalError(BAKED)
        return self._resized(axis, batched_size(self.before[0].dims[axis], self.old, outer))

    # Ops that have sizes among their inputs or attributes

    def _reshape(self) -> list[Fact]:
        (axis, size), dims = self._batch(), self.inputs[0].dims
        target, result = self.inputs[1].items, self.before[0].dims
        outer = product(dims[:axis]) * outer_size(size)
        each = quotient(for_batch(size, 1), outer_size(size))
        inner = UNKNOWN if each is None else each * product(dims[axis + 1 :])
        places = dict(self._places(outer, inner, target, result))
        place = _best_place(places, target, result)
        if place is None:
            spelled = ", ".join(str(n) if isinstance(n, int) else "?" for n in result)
            raise _RefusalError(f"to [{spelled}] {MIXES if result else BAKED}")
        given = target[place]
        if given != -1 and not batch_term(given):
            if given is UNKNOWN and -1 in target:
                raise _RefusalError(OPAQUE)
            is_optional = -1 not in target and 0 not in target
            self.repairs.append(Rescale(1, place, is_optional, given is UNKNOWN))
        return self._regrouped(place, places[place])

    def _places(
        self, outer: Size, inner: Size, target: Dims, result: Dims
    ) -> list[tuple[int, Size]]:
        """Return each axis of a reshaped tensor that could hold the whole batch, with how much of
        it comes before the batch. `outer` and `inner` count the elements around the batch."""
        found = []
        for axis, size in enumerate(result):
            before = quotient(outer, product(result[:axis]))
            if before is None or before is UNKNOWN:
                continue
            if (
                quotient(size, before * self.old) is not None
                or quotient(inner, product(result[axis + 1 :])) is not None
                or (before == 1 and size is UNKNOWN and target[axis] == -1)
            ):
                found.append((axis, before))
        return found

    def _sized(self) -> list[Fact]:
        """Follow an op that takes the shape of its output as an input."""
        slot, data = _SIZES_AND_DATA[self.op.kind.name]
        target, dims = self.inputs[slot].items, self.inputs[data].dims
        shift = len(target) - len(dims)
        if shift < 0:  # a transposed convolution that is given only the height and the width
            return self._inferred()
        for place in batch_axes(target):
            if place >= shift and dims[place - shift] != 1:
                self._require(data, place - shift, target[place])
        for axis in batch_axes(dims):
            place, size = axis + shift, dims[axis]
            if data and axis:
                raise _RefusalError(OPAQUE)
            if not batch_term(target[place]):
                if target[place] is UNKNOWN or target[place] != for_batch(size, self.old):
                    raise _RefusalError(OPAQUE if target[place] is UNKNOWN else BAKED)
                self.repairs.append(Rescale(slot, place))
            target = replaced(target, place, size)
        sizes = (n if batch_term(n) else was for n, was in zip(target, self.before[0].dims))
        return [Fact(self.before[0].dtype, tuple(sizes))]

    def _slice(self) -> list[Fact]:
        axis, size = self._batch()
        start, count = (fact.vector(len(self.inputs[0].dims))[axis] for fact in self.inputs[1:])
        if start != 0 or count is UNKNOWN:
            raise _RefusalError(BAKED)
        if count != -1 and for_batch(count, self.old) != for_batch(size, self.old):
            raise _RefusalError(BAKED)
        if count != -1 and not batch_term(count):
            self.repairs.append(Rescale(2, axis, is_optional=True))
        return self._resized(axis, size)

    def _strided_slice(self) -> list[Fact]:
        axis, size = self._batch()
        masks = SliceMasks.of(self.op.attrs)
        entries = masks.entries(len(self.inputs[1].items), len(self.inputs[0].dims))
        entry = next(entry for entry in entries if entry.axis == axis)
        if (position := entry.position) is not None:
            start, stop, step = (fact.items[position] for fact in self.inputs[1:])
            was = for_batch(size, self.old)
            if entry.is_index or step != 1 or (entry.has_start and start != 0):
                raise _RefusalError(BAKED)
            is_whole = batch_term(stop) and for_batch(stop, 1) == for_batch(size, 1)
            if entry.has_stop and not is_whole:
                if not (isinstance(stop, int) and isinstance(was, int) and stop >= was):
                    raise _RefusalError(BAKED)
                self.repairs.append(SetAttribute("end_mask", masks.end_mask | 1 << position))
            stops = self.inputs[2]
            self.inputs[2] = Fact(stops.dtype, stops.shape, replaced(stops.items, position, size))
        return self._inferred()

    def _squeeze(self) -> list[Fact]:
        (axis, size), dims = self._batch(), self.inputs[0].dims
        listed = [n % len(dims) for n in self.op.attrs["squeeze_dims"]]
        if axis in listed or (not listed and for_batch(size, self.old) == 1):
            raise _RefusalError("drops the axis of the batch")
        if not listed:
            # It would drop the batch too whenever that is 1.
            listed = [index for index, n in enumerate(dims) if n == 1]
            self.repairs.append(SetAttribute("squeeze_dims", listed))
        return self._resized(axis - sum(n < axis for n in listed), size)

    def _declared(self) -> list[Fact]:
        (axis, size), given = self._batch(), declared(self.op.attrs["shape"])
        if given is not None and isinstance(given[axis], int):
            self.repairs.append(SetAttribute("shape", replaced(given, axis, size)))
        return self._resized(axis, size)

    # Ops that may stack several blocks of examples along one axis

    def _tile(self) -> list[Fact]:
        axis, size = self._batch()
        multiples = self.inputs[1].vector(len(self.inputs[0].dims))
        if batch_axes(multiples):
            raise _RefusalError(MIXES)
        return self._regrouped(axis, outer_size(size) * multiples[axis])

    def _concat(self) -> list[Fact] | None:
        parts, axis = concat_axis(self.op, self.inputs)
        sizes = [self.inputs[slot].dims[axis] for slot in parts]
        if not batch_axes(tuple(sizes)):
            return None
        blocks = {quotient(for_batch(size, 1), outer_size(size)) for size in sizes}
        if len(blocks) > 1 or blocks & {None, UNKNOWN} or not all(map(batch_term, sizes)):
            raise _RefusalError(BAKED)
        return self._regrouped(axis, total(map(outer_size, sizes)))

    def _split(self) -> list[Fact] | None:
        axis, size = self._batch(1)
        if self.inputs[0].integer % len(self.inputs[1].dims) != axis:
            return None
        return self._regrouped(axis, quotient(outer_size(size), len(self.op.outputs)))

    def _between_space_and_batch(self) -> list[Fact]:
        axis, size = self._batch()
        if axis:
            raise _RefusalError(OPAQUE)
        block = self.op.attrs.get("block_size")
        blocks = block**2 if block else product(self.inputs[1].items)
        if self.op.kind.name.startswith("Space"):
            return self._regrouped(0, outer_size(size) * blocks)
        return self._regrouped(0, quotient(outer_size(size), blocks))

    # Gathers

    def _gather(self) -> list[Fact] | None:
        data = self.inputs[0]
        if not is_batched(data):
            return None
        axis, size = self._batch()
        if self.op.is_a("GatherNd"):
            depth = self.inputs[1].dims[-1]
            if not isinstance(depth, int):
                raise _RefusalError(OPAQUE)
            indexed, shared = range(depth), 0
        else:
            along, shared = gather_axis(self.op, self.inputs)
            indexed = range(along, along + 1)
        if axis not in indexed:
            return None
        rows, rank = for_batch(size, 1), len(self.inputs[1].dims) - self.op.is_a("GatherNd")
        if shared or not rank or outer_size(size) != 1 or not isinstance(rows, int):
            raise _RefusalError(BAKED)
        if not is_batched(self.inputs[1]):
            first = self.inputs[1].dims[0]
            if not isinstance(first, int) or first % self.old:
                raise _RefusalError(BAKED)
            self._require(1, 0, batched_size(first, self.old))
        place, count = self._batch(1)
        if outer_size(count) != 1:
            raise _RefusalError(OPAQUE)
        step = tuple(rows * (each == axis) for each in indexed)
        self.repairs.append(Offset(place, count, step if self.op.is_a("GatherNd") else rows))
        return self._inferred()


def _best_place(places: dict[int, Size], target: Dims, result: Dims) -> int | None:
    """Return the axis of a reshaped tensor that gets the batch.

    There is a choice only for a batch of one, and each keeps the examples apart. This is the one
    that later nodes most likely expect.
    """
    if stated := batch_axes(target):
        return stated[0] if len(stated) == 1 and stated[0] in places else None
    ones = [axis for axis in places if result[axis] == 1]
    wildcard = [axis for axis in places if target[axis] == -1]
    if wildcard and ones == [len(result) - 1]:
        return wildcard[0]
    return next(iter([*ones, *places]), None)


_SPECIAL: dict[str, Callable[[_Planner], list[Fact] | None]] = {
    "Reshape": _Planner._reshape,
    "Slice": _Planner._slice,
    "StridedSlice": _Planner._strided_slice,
    "Squeeze": _Planner._squeeze,
    "Tile": _Planner._tile,
    "Split": _Planner._split,
    **dict.fromkeys(_SIZES_AND_DATA, _Planner._sized),
    **dict.fromkeys(("EnsureShape", "PlaceholderWithDefault"), _Planner._declared),
    **dict.fromkeys(("Concat", "ConcatV2"), _Planner._concat),
    **dict.fromkeys(("Gather", "GatherV2", "GatherNd"), _Planner._gather),
    **dict.fromkeys(
        ("SpaceToBatch", "SpaceToBatchND", "BatchToSpace", "BatchToSpaceND"),
        _Planner._between_space_and_batch,
    ),
}
