"""Optionals, in which the gradient of a branch gets that branch's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfg_ir.errors import ExportError
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import (
    Composite,
    Lowered,
    OnnxValue,
    parts_of,
    require,
    with_parts,
)
from tfg_ir.onnx.lowerings.list_forms import TensorList
from tfg_ir.onnx.table import Operands, family, lowers
from tfg_ir.ops.kernels.storage import zero_of
from tfg_ir.ops.shapes.sizes import known_sizes


@dataclass(frozen=True, eq=False)
class Optional(Composite):
    """Where it has no value, its components are empty stand-ins, or there are none."""

    b: Converter
    has_value: OnnxValue
    components: Sequence[Lowered]

    def parts(self) -> Sequence[OnnxValue]:
        return [self.has_value, *parts_of(self.components)]

    def with_parts(self, parts: Sequence[OnnxValue]) -> Self:
        components = with_parts(self.components, parts[1:])
        return replace(self, has_value=parts[0], components=components)

    def joined(self, other: Composite) -> Self:
        require(isinstance(other, Optional), "it merges an optional with another kind of value")
        assert isinstance(other, Optional)
        if self.components:
            return self
        b, blanks = self.b, []
        for part in parts_of(other.components):
            require(not part.is_sequence, "an optional holds a list whose elements differ in shape")
            sizes = [0] * len(part.shape or ())
            blanks.append(b.const(np.full(sizes, zero_of(part.dtype.numpy)), part.dtype))
        return replace(self, components=with_parts(other.components, blanks))


@lowers("OptionalGetValue", of=Operands.HANDLES)
def get_value(b: Converter, optional: Optional) -> list[Lowered]:
    if optional.components:
        return [*optional.components]
    # TensorFlow would fail here, so this is in a branch that is not taken.
    types = map(b.type_of, b.node.outputs)
    return [b.zeros([n or 0 for n in known_sizes(t.shape or ())], t.dtype) for t in types]


@lowers("ZerosLike", of=Operands.HANDLES)
def zeros_like(b: Converter, x: Lowered) -> Lowered:
    if isinstance(x, TensorList):
        return x.zeros_like()
    if isinstance(x, Optional):
        return replace(x, components=[zeros_like(b, each) for each in x.components])
    if isinstance(x, OnnxValue):
        return b.zeros(b.shape(x), x.dtype).with_shape(x.shape)
    raise ExportError("it is exported for tensors, lists and optionals only")


family(
    Operands.HANDLES,
    OptionalNone=lambda b: Optional(b, b.const(False), ()),
    OptionalFromValue=lambda b, components: Optional(b, b.const(True), components),
    OptionalHasValue=lambda b, optional: optional.has_value,
)
