"""Checking that each node can take the shapes that new inputs give it."""

from __future__ import annotations

from collections.abc import Iterable

from tfg_ir.analysis.shapes import ShapeFacts
from tfg_ir.errors import EditError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Shape, element_count, format_shape
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import NoAnswerError, declared
from tfg_ir.transforms.edits.batch.axes import ties

_BAKED = "has the old shape baked in"


def check_resized(ops: Iterable[Operation], before: ShapeFacts, after: ShapeFacts) -> None:
    """Raise `EditError` at the first of these nodes that cannot follow its inputs' new shapes."""
    for op in ops:
        node = _Resized(op, before, after)
        changed = [(old, new) for old, new in node.inputs if old != new]
        if changed and op.outputs and (problem := node.problem()):
            was, now = (format_shape(shape, "of unknown rank") for shape in changed[0])
            raise EditError(
                f"{op.kind.name} {problem} (its input was {was}, and would be {now})", node=op.name
            )


class _Resized:
    def __init__(self, op: Operation, before: ShapeFacts, after: ShapeFacts) -> None:
        self._op, self._before, self._after = op, before, after
        self.inputs = [(before.shape(value), after.shape(value)) for value in op.inputs]
        self._outputs = [(before.shape(value), after.shape(value)) for value in op.outputs]

    def problem(self) -> str | None:
        knows_inputs = all(old is None or new is not None for old, new in self.inputs)
        if knows_inputs and any(old is not None and new is None for old, new in self._outputs):
            return "cannot take the new shape"
        if not all(_rank(old) == _rank(new) for old, new in self.inputs):
            return None
        if any(None not in pair and _rank(pair[0]) != _rank(pair[1]) for pair in self._outputs):
            return "would give a tensor of another rank"
        is_baked = self._is_baked_reshape() if self._op.is_a("Reshape") else self._pins_a_size()
        return _BAKED if is_baked else None

    def _is_baked_reshape(self) -> bool:
        (old, new), (old_result, result) = self.inputs[0], self._outputs[0]
        if (target := self._constant_sizes(1)) is None:
            return False
        if -1 not in target:
            return element_count(old) is not None and element_count(new) is None
        # The rows were those of its input, and no longer would be.
        if old and new and old_result and result and old[0] is not None and old[0] == old_result[0]:
            return result[0] not in (None, new[0])
        return False

    def _pins_a_size(self) -> bool:
        """Return whether a size that was fixed, and is now free, must agree with a fixed one."""
        op = self._op

        def is_freed(slot: int, axis: int) -> bool:
            old, new = self.inputs[slot]
            return bool(old and new and old[axis] is not None and new[axis] is None)

        freed = [axis for axis in range(_rank(self.inputs[0][1])) if is_freed(0, axis)]
        if op.is_a("Unpack", "Squeeze", "EnsureShape"):
            return len(freed) > (self._outputs[0][1] or ()).count(None)
        if op.is_a("BroadcastTo"):
            return bool(freed) and self._constant_sizes(1) is not None
        if op.is_a("Conv2DBackpropInput", "Conv3DBackpropInputV2") and len(op.inputs) == 3:
            old, new = (shape or () for shape in self.inputs[2])
            has_changed = any(was not in (None, size) for was, size in zip(old, new))
            return has_changed and self._constant_sizes(0) is not None
        if self._outputs[0][1] is None:
            return False
        try:
            found = ties(op, [self._fact(value) for value in op.inputs])
        except NoAnswerError:
            return False
        for tie in found:
            sizes = {shape[axis] for slot, axis in tie.members if (shape := self.inputs[slot][1])}
            if sizes - {None, 1 if tie.broadcasts else None} and any(
                is_freed(*m) for m in tie.members
            ):
                return True
        return False

    def _constant_sizes(self, slot: int) -> list[int] | None:
        """Return the sizes that an input lists, if they are what they were."""
        old, new = (facts.constant(self._op.inputs[slot]) for facts in (self._before, self._after))
        if old is None or new is None or old.tolist() != new.tolist():
            return None
        return list(new.flat)

    def _fact(self, value: Value) -> Fact:
        array = self._after.constant(value)
        elements = None if array is None else array.ravel().tolist()
        return Fact(value.dtype, declared(self._after.shape(value)), elements)


def _rank(shape: Shape) -> int:
    return -1 if shape is None else len(shape)
