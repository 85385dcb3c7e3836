"""Checking a new value against the weight that it is to replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfg_ir.analysis.shapes import analyze_shapes
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.graphs import Module
from tfg_ir.errors import EditError, Error, listing
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, element_count, format_shape
from tfg_ir.reports.archives import widened
from tfg_ir.reports.weights import Weight, as_weight


def fitted(name: str, value: object, target: Weight) -> Weight:
    """Return the value as a weight of the target's dtype, or raise if it does not fit.

    A dtype that an archive cannot hold may come as `save_weights` writes it, if nothing is lost.
    """
    dtype = target.dtype
    if not dtype.bits and dtype.category != "string":
        raise EditError(f"cannot set {name!r}, since it is a {dtype.name}")
    is_typed = isinstance(value, Weight) or hasattr(value, "dtype")
    new = as_weight(name, _plain(value) if is_typed else _literal(name, value, dtype))
    if not new.has_value:
        raise EditError(f"the weight that is given for {name!r} has no value")
    if element_count(new.shape) is None:
        new = as_weight(name, new.read())
    if new.dtype is not dtype and not _stands_for(new.dtype, dtype):
        raise EditError(f"{name!r} is {dtype.name}, but the new value is {new.dtype.name}")
    if not shapes_agree(new.shape, target.shape):
        shapes = format_shape(target.shape), format_shape(new.shape)
        raise EditError(f"{name!r} has the shape {shapes[0]}, but the new value has {shapes[1]}")
    if new.dtype is not dtype:
        new = replace(new, dtype=dtype, read=partial(_narrowed, name, new.read, dtype))
        new.read()  # a value that does not fit is refused now, and not when it is saved
    return new


def check_keeps_shapes(module: Module, new: Mapping[Operation, Tensor]) -> None:
    """Raise if new values for these constants would change the shape of some tensor, which
    signatures and callers may have recorded."""
    sizes = {op: each for op, each in new.items() if not (each.dtype.is_float and each.shape)}
    if not sizes:
        return
    before, old = analyze_shapes(module), {op: op.attributes for op in sizes}
    try:
        for op, tensor in sizes.items():
            op.attributes = op.attributes.updated({"value": tensor})
        after = analyze_shapes(module)
    finally:
        for op, attributes in old.items():
            op.attributes = attributes
    cause, broken = f"setting {listing([op.name for op in sizes], 3)}", set(before.suspects)
    for op in (op for op in after.suspects if op not in broken):
        raise EditError(f"{cause} would give it inputs whose shapes do not fit", node=op.name)
    for op in module.walk():
        for value in op.outputs:
            was, now = before.type(value), after.type(value)
            if was and now and not shapes_agree(was.shape, now.shape):
                change = f"from {format_shape(was.shape)} to {format_shape(now.shape)}"
                raise EditError(f"{cause} would change its shape {change}", node=op.name)


def _plain(value: Any) -> object:
    """Return a tensor or a variable of TensorFlow's as an array, and a quantized array as its
    integers."""
    if isinstance(value, Weight | Tensor):
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, NotImplementedError):
        return value
    return array.view(array.dtype[0]) if len(array.dtype.names or ()) == 1 else array


def _literal(name: str, value: object, dtype: DType) -> Tensor:
    """Return Python's numbers or strings, which have no dtype of their own, in this dtype."""
    try:
        given, tensor = np.asarray(value), Tensor.of(value, dtype)
    except (Error, TypeError, ValueError):
        pass
    else:
        kinds = {"float": "iuf", "complex": "iufc", "bool": "b", "string": "SUO"}
        is_of_a_kind = given.dtype.kind in kinds.get(dtype.category, "iu") or not given.size
        if is_of_a_kind and (dtype.category in kinds or np.array_equal(tensor.numpy(), given)):
            return tensor
    raise EditError(f"{name!r} is {dtype.name}, which cannot hold {value!r:.60}")


def _stands_for(given: DType, wanted: DType) -> bool:
    if not (given.bits and wanted.bits):
        return False
    is_plain = wanted.category in ("qint", "quint") and given.numpy == wanted.numpy
    return (is_plain and given.is_integer) or given.name == widened(wanted.numpy)


def _narrowed(name: str, read: Callable[[], Tensor], dtype: DType) -> Tensor:
    array = read().numpy()
    with np.errstate(all="ignore"):
        tensor = Tensor.of(array, dtype)
    if not np.array_equal(tensor.numpy().astype(array.dtype), array, equal_nan=True):
        problem = f"the new value is {array.dtype.name} and would be rounded"
        raise EditError(f"{name!r} is {dtype.name}, but {problem}")
    return tensor
