"""Comparing things that are described as named fields, and wording what differs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias, TypeVar

from tfg_ir.ir import attributes as attrs
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, Shape, format_shape
from tfg_ir.reports.diff.values import LargeVariable, distance
from tfg_ir.reports.naming import shortened
from tfg_ir.reports.schema import Change, ChangeDetail

Fields: TypeAlias = Mapping[str, object]
_T = TypeVar("_T")

_WIDTH = 100
_SHOWN_ELEMENTS = 8


def compare(
    kind: str,
    before: Mapping[str, _T],
    after: Mapping[str, _T],
    fields: Callable[[_T], Fields],
    function: str | None = None,
) -> Iterator[Change]:
    """Yield the things of one kind that were removed, added or changed, by name."""
    for name in sorted(before.keys() | after.keys()):
        old, new = (fields(side[name]) if name in side else None for side in (before, after))
        if old != new:
            op = (new or old or {}).get("op")
            is_changed = old is not None and new is not None
            yield {
                "change": "changed" if is_changed else "added" if old is None else "removed",
                "kind": kind,
                "name": name,
                "function": function,
                "tags": [],
                "op": op if isinstance(op, str) else None,
                "details": list(_details(old or {}, new or {})) if is_changed else [],
            }


def _details(before: Fields, after: Fields) -> Iterator[ChangeDetail]:
    for field in {**before, **after}:
        old, new = before.get(field), after.get(field)
        if old == new:
            continue
        if isinstance(old, frozenset) and isinstance(new, frozenset):
            old, new = old - new, new - old
        texts = [None if side is None else shortened(describe(side), _WIDTH) for side in (old, new)]
        note = None
        if isinstance(old, Tensor | LargeVariable) and isinstance(new, Tensor | LargeVariable):
            note = distance(old, new)
        yield {"field": field, "before": texts[0], "after": texts[1], "note": note}


def type_text(dtype: DType | None, shape: Shape) -> str:
    return (dtype.name if dtype else "") + format_shape(shape, unknown="[*]")


def describe(value: object) -> str:
    match value:
        case Tensor():
            is_short = value.size <= _SHOWN_ELEMENTS and len(value.shape) <= 2 and value.size
            shown = f" {_elements(value)}" if is_short else ""
            return type_text(value.dtype, value.shape) + shown
        case LargeVariable():
            return type_text(value.dtype, value.shape)
        case attrs.ShapeAttr():
            return type_text(None, value.value)
        case attrs.FloatAttr():
            texts = (f"{value.value:.{digits}g}" for digits in range(6, 10))
            exact = (text for text in texts if attrs.FloatAttr(float(text), value.type) is value)
            return next(exact, repr(value.value))
        case attrs.ArrayAttr():
            return f"[{', '.join(map(describe, value.items))}]"
        case attrs.DictAttr():
            return f"{{{', '.join(f'{key}: {describe(value[key])}' for key in sorted(value))}}}"
        case attrs.FuncAttr():
            return f"@{value.name}{describe(value.attributes) if value.attributes else ''}"
        case attrs.SymbolRefAttr():
            return f"@{value.name}"
        case attrs.Attribute():
            return repr(value.plain())
        case frozenset():
            return ", ".join(sorted(map(describe, value))) or "none"
    return str(value)


def _elements(tensor: Tensor) -> str:
    items = [repr(x) if isinstance(x, bytes) else str(x) for x in tensor.numpy().flat]
    return f"[{', '.join(items)}]" if tensor.shape else items[0]
