"""Where TensorFlow's own shape functions say something other than our rules.

Some of them believe attributes that no kernel checks, so only upstream's passes may use these.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.types import DType
from tfg_ir.ops.shapes import array, lists, nn
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import RULES, Outputs, Rule, apply_rule, keyword_names, shape
from tfg_ir.ops.shapes.sizes import Declared, Shape, declared, same_shape

_DIFFERENT: dict[str, Rule] = {}
differs = partial(shape, table=_DIFFERENT)

# A shape function fails on a node that lacks an attribute, even one with a default; these excepted.
_OPTIONAL = {"explicit_paddings", "axis QuantizeV2", "batch_dims GatherV2"} | {
    f"data_format {op}"
    for op in ("BiasAdd", "BiasAddGrad", "Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput")
}


def apply_upstream_rule(
    kind: OpKind,
    inputs: Sequence[Fact],
    attributes: DictAttr,
    dtypes: Sequence[DType | None],
    graph_version: int,
) -> list[Fact]:
    table = _DIFFERENT if kind.name in _DIFFERENT else RULES
    if kind.definition is None or kind.name not in table:
        return []
    for name in keyword_names(table[kind.name]):
        is_missing = name in kind.definition.attrs and name not in attributes
        if is_missing and _OPTIONAL.isdisjoint((name, f"{name} {kind.name}")):
            return []
    facts = apply_rule(kind, inputs, attributes, dtypes, table)
    if kind.name == "Placeholder":
        return [array.placeholder_of_version(fact, graph_version) for fact in facts]
    return facts


@differs("Enter")
def enter(x: Fact, *, is_constant: bool) -> Fact:
    return x if is_constant else Fact(x.dtype, held=x.held)


@differs("Assign")
def assign(variable: Fact, value: Fact, *, validate_shape: bool) -> Shape:
    return same_shape(variable.shape, value.shape) if validate_shape else value.shape


@differs("AssignAdd AssignSub")
def update(variable: Fact, value: Fact) -> Shape:
    return same_shape(variable.shape, value.shape)


@differs("If StatelessIf Case StatelessCase")
def branch(*_: object, output_shapes: list[Declared]) -> Outputs:
    return [declared(dims) for dims in output_shapes]


@differs("While StatelessWhile")
def loop(inputs: list[Fact], *, output_shapes: list[Declared]) -> Outputs:
    return branch(output_shapes=output_shapes) or [x.shape for x in inputs]


@differs("ReadVariableOp")
def read_variable(handle: Fact, *, dtype: DType) -> Shape:
    return lists.content(handle) if handle.held and handle.held[0].dtype is dtype else None


@differs("FusedBatchNormV3 _FusedBatchNormEx")
def batch_norm(x: Fact, scale: Fact, *_: object, data_format: str, is_training: bool) -> Outputs:
    return nn.batch_norm_v3(x, scale, data_format=data_format)


@differs("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2")
def queue() -> Shape:
    return ()


@differs("TensorListGetItem")
def get_item(handle: Fact, index: Fact, element_shape: Fact) -> Shape:
    return same_shape(lists.content(handle), lists.spelled_shape(element_shape))


@differs("TensorListFromTensor")
def from_tensor(x: Fact, element_shape: Fact, *, element_dtype: DType) -> Fact:
    rows = same_shape(x.shape and x.shape[1:], lists.spelled_shape(element_shape))
    return lists.list_of(element_dtype, rows)
