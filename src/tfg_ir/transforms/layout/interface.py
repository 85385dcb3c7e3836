"""Giving inputs and outputs their channels first."""

from __future__ import annotations

from collections.abc import Mapping

from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.errors import EditError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.types import TensorType
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.ops.kernels.windows import channels_first_order, channels_last_order


def put_channels_first(inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, str]:
    """Make placeholders take their channels first, and return the names of new outputs that have
    theirs first. All go by key, and their shapes must have been inferred."""
    names = {}
    for key, value in outputs.items():
        names[key] = _transposed(value, channels_first_order(_rank(key, value))).name
    # Several keys may name one placeholder.
    for value, key in {value: key for key, value in inputs.items()}.items():
        rank, op, uses = _rank(key, value), value.op, list(value.uses)
        assert op is not None and op.kind.has(Trait.PLACEHOLDER) and value.shape and value.dtype
        restored = _transposed(value, channels_last_order(rank))
        for user, slot in uses:
            user.set_operand(slot, restored)
        order = channels_first_order(rank)
        op.set_inputs([_transposed(default, order) for default in op.inputs])
        shape = tuple(value.shape[axis] for axis in order)
        changes = {"shape": attribute_for(op.kind.definition, "shape", shape)}
        op.attributes = op.attributes.updated(changes).without(NODE_SHAPES)
        value.type = TensorType(value.dtype, shape)
    return names


def _rank(key: str, value: Value) -> int:
    if value.shape is None:
        hint = f"give the shapes of the inputs with {option('shape')}"
        raise EditError(f"{option('nchw')} needs the rank of {key!r}, which is unknown; {hint}")
    if len(value.shape) < 3:
        raise EditError(
            f"{option('nchw')} needs a rank of 3 or more, but {key!r} has {len(value.shape)}"
        )
    return len(value.shape)


def _transposed(value: Value, order: tuple[int, ...]) -> Value:
    assert value.op is not None
    result: Value = Builder.beside(value.op).Transpose(value, list(order))
    return result
