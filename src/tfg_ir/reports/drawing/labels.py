"""The words and the colours of a picture."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import FLOAT32
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import standard_op_names
from tfg_ir.ops.traits import traits_of
from tfg_ir.reports.drawing.scene import Box, Kind
from tfg_ir.reports.naming import shortened

TIMES = "\N{MULTIPLICATION SIGN}"
_MAX_WEIGHT_LINES = 4
_SHOWN_ELEMENTS = 5


class Colours(NamedTuple):
    fill: str
    line: str


_INPUTS_AND_OUTPUTS = r"Placeholder.*|argument|return|yield|condition|IteratorGetNext"
_GREEN = Colours("#e3f4e1", "#5b9f57")
_BLUE = Colours("#dbe9fb", "#4f86c6")
_ORANGE = Colours("#fde9d5", "#d98c3f")
_TEAL = Colours("#d9f2f0", "#47a39b")
_PURPLE = Colours("#ece3f8", "#8e6cc0")
_YELLOW = Colours("#fbf3cf", "#bfa032")
_GREY = Colours("#f4f5f7", "#98a1ad")
_RED = Colours("#fbe0e0", "#cc5a5a")
_FAMILIES = {
    _BLUE: r".*(Conv[123]|Conv$|MatMul|Einsum|LSTM|GRU).*",
    _ORANGE: r".*(Relu6?|Elu|Selu|Sigmoid|Tanh|Softmax|Softplus)",
    _TEAL: r".*(Pool|BatchNorm|LRN|Resize).*|Mean|Sum|Max|Min",
    _PURPLE: r"(Ref)?(Switch|Merge|Enter|Exit|NextIteration)|LoopCond|.*Call",
    _YELLOW: r"Const|.*Var.*|Assign.*|.*Apply.*|.*Table.*|Save.*|Restore.*",
}
_MOST_TELLING_FIRST = (_RED, *_FAMILIES, _GREY, _GREEN)


@cache
def colours_of(title: str) -> Colours:
    if traits_of(title) & Trait.CONTROL_FLOW:
        return _PURPLE
    if re.fullmatch(_INPUTS_AND_OUTPUTS, title):
        return _GREEN
    if title not in standard_op_names():
        return _RED
    return next((colours for colours, ops in _FAMILIES.items() if re.fullmatch(ops, title)), _GREY)


def type_label(value: Value) -> str:
    """Return the shape, and the dtype unless it is float32."""
    dtype, shape = value.dtype, value.shape
    if dtype is None:
        return ""
    if dtype.category == "resource" and dtype.subtypes:
        dtype, shape = dtype.subtypes[0].dtype, dtype.subtypes[0].shape
    sizes = TIMES.join("?" if size is None else str(size) for size in shape or ())
    if dtype.base is FLOAT32:
        return "scalar" if shape == () else shortened(sizes, 40)
    return shortened(f"{dtype.base.name}[{sizes}]" if sizes else dtype.base.name, 40)


def node_lines(node: Box) -> list[str]:
    """Return what a node reads from constants and variables."""
    op = node.op
    lines = [
        f"{_input_name(op, slot, origin)} {_weight_label(value, origin)}".strip()
        for slot, value, origin in node.weights[:_MAX_WEIGHT_LINES]
    ]
    if len(node.weights) > _MAX_WEIGHT_LINES:
        lines[-1] = f"and {len(node.weights) - _MAX_WEIGHT_LINES + 1:,} more"
    if op is not None and op.is_a("Const") and op.outputs:
        lines.append(_weight_label(op.output, op))
    return lines


def _input_name(op: Operation | None, slot: int, origin: Operation) -> str:
    if not origin.is_a("Const"):
        return shortened("/".join(origin.name.split("/")[-2:]), 28)
    definition = op.kind.definition if op else None
    if op is None or definition is None:
        return f"#{slot}"
    # Only the inputs before the first list and after the last have a name to themselves.
    inputs, from_end = definition.inputs, slot - len(op.inputs)
    lists = [index for index, arg in enumerate(inputs) if arg.is_list] or [len(inputs)]
    if slot < lists[0]:
        return inputs[slot].name
    return inputs[from_end].name if len(inputs) + from_end > lists[-1] else f"#{slot}"


def _weight_label(value: Value, origin: Operation) -> str:
    tensor = origin.attributes.typed("value", Tensor)
    if tensor is None or len(tensor.shape) > 1 or tensor.size > _SHOWN_ELEMENTS:
        return type_label(value)
    items = [_element(item) for item in tensor.numpy().ravel().tolist()]
    return shortened(f"= [{', '.join(items)}]" if tensor.shape else f"= {items[0]}", 32)


def _element(item: object) -> str:
    if isinstance(item, bytes):
        return repr(item[:40])[1:]
    return f"{item:.4g}" if isinstance(item, float) else str(item)


def group_name(box: Box) -> str:
    if box.kind is Kind.STRETCH:
        first, last = (
            shortened(end.name or end.title, 28) for end in (box.children[0], box.children[-1])
        )
        return f"{first} \N{RIGHTWARDS ARROW} {last}"
    return shortened(box.name or box.title, 44)


def group_summary(box: Box) -> tuple[str, str]:
    """Return the ops that say most about a closed box, and the first of them."""
    counts = Counter(node.title for node in box.nodes())
    titles = sorted(counts, key=lambda t: (_MOST_TELLING_FIRST.index(colours_of(t)), -counts[t]))[
        :2
    ]
    parts = [
        f"{counts[t]:,} {shortened(t, 24)}" if counts[t] > 1 else shortened(t, 24) for t in titles
    ]
    others = box.size - sum(counts[title] for title in titles)
    return ", ".join(parts) + (f" and {others:,} more" if others else ""), titles[0]
