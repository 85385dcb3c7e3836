"""Whether TensorFlow would accept a node's attributes, and find a CPU kernel for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby, zip_longest
from typing import Any

from tfg_ir.errors import EvaluationError, LimitError, VerifyError
from tfg_ir.ir.attributes import DictAttr, PlaceholderAttr
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.types import DType, Shape
from tfg_ir.ops.kernels.table import Mode, built_in_kernel
from tfg_ir.proto import package_data

MAX_PORTABLE_RANK = 5
"""Every CPU kernel that takes any rank takes up to this one."""

_MAX_SELECT_RANK = 8
_MAX_RANKS = {
    name: rank
    for rank, names in {
        5: "Softmax ReverseSequence",
        6: "Pad PadV2",
        8: """Reverse ReverseV2 Slice StridedSlice StridedSliceGrad TensorStridedSliceUpdate
            ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad LeakyReluGrad""",
        12: "BatchMatMul BatchMatMulV2",
    }.items()
    for name in names.split()
}


def plain_attributes(definition: OpDef, attributes: DictAttr) -> dict[str, Any]:
    """Return every attribute of the op as a plain value, checked against its definition."""
    values = {}
    for name, declared in definition.attrs.items():
        given = definition.attribute(attributes, name)
        if given is None:
            raise EvaluationError(f"the attribute {name!r} is missing")
        if any(isinstance(item, PlaceholderAttr) for item in (given, *given.children())):
            raise EvaluationError(f"the attribute {name!r} is a generic function's parameter")
        if problem := declared.problem_with(given):
            raise EvaluationError(f"the attribute {name!r} {problem}")
        values[name] = given.plain()
    return values


def runs_on_cpu(kind: OpKind, attributes: DictAttr, shapes: Sequence[Shape]) -> bool:
    """Return whether TensorFlow has a kernel for these dtypes and input shapes, with oneDNN on or
    off. An input whose rank is not known passes."""
    if not _has_cpu_kernel(kind, attributes):
        return False
    known = [shape for shape in shapes if shape is not None]
    if max(map(len, known), default=0) <= MAX_PORTABLE_RANK:
        return True
    if kind.name in _MAX_RANKS:
        return len(shapes[0] or ()) <= _MAX_RANKS[kind.name]
    found = built_in_kernel(kind.name)
    broadcasts = kind.has(Trait.ELEMENTWISE) or (found and Mode.BROADCAST in found.mode)
    most = _MAX_SELECT_RANK if kind.name == "SelectV2" else MAX_PORTABLE_RANK
    return not broadcasts or _broadcast_rank(known) <= most


def _broadcast_rank(shapes: list[tuple[int | None, ...]]) -> int:
    """Return the most axes that are left when neighbours that broadcast alike are merged."""
    shapes = [shape for shape in shapes if set(shape) - {1}]
    if len(shapes) < 2:
        return 1
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    patterns = (
        object() if None in sizes else [size == 1 for size in sizes]
        for sizes in columns
        if set(sizes) != {1}
    )
    return len(list(groupby(patterns)))


@lru_cache(maxsize=1024)
def _has_cpu_kernel(kind: OpKind, attributes: DictAttr) -> bool:
    if kind.definition is not None:
        try:
            require_cpu_kernel(kind.name, plain_attributes(kind.definition, attributes))
        except (EvaluationError, VerifyError, LimitError):
            return False
    return True


def require_cpu_kernel(name: str, values: dict[str, Any]) -> None:
    groups = _cpu_dtypes(name)
    for group in groups:
        if all(_is_in(values.get(attribute), mask) for attribute, mask in group.items()):
            return
    if groups:
        dtypes = ", ".join(f"{attribute}={values.get(attribute)}" for attribute in groups[0])
        raise EvaluationError(f"TensorFlow has no CPU kernel for {dtypes}")


def _is_in(value: Any, mask: int) -> bool:
    dtypes = value if isinstance(value, list) else [value]
    return all(isinstance(d, DType) and mask >> (d.enum or 0) & 1 for d in dtypes)


@cache
def _cpu_dtypes(name: str) -> list[dict[str, int]]:
    """Return the dtype masks of an op's CPU kernels, from scripts/extract_cpu_kernels.py. An op
    that is not listed takes any dtype."""
    return [
        {key: int(mask, 16) for key, mask in (pair.split("=") for pair in field.split(","))}
        for field in _cpu_table().get(name, "").split()
    ]


@cache
def _cpu_table() -> dict[str, str]:
    lines = package_data("ops/kernels", "cpu_dtypes.txt").decode().splitlines()
    return {name: fields for name, _, fields in (line.partition(" ") for line in lines)}
