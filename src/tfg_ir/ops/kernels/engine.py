"""Runs kernels: checks what goes in, and gives what comes out the dtypes of the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tfg_ir.errors import Error, EvaluationError, LimitError, VerifyError
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.types import STRING, DType
from tfg_ir.limits import MAX_TENSOR_BYTES
from tfg_ir.messages import counted
from tfg_ir.ops.callbacks import attribute_arguments
from tfg_ir.ops.kernels.checks import broadcast_shape, reserve
from tfg_ir.ops.kernels.signatures import plain_attributes, require_cpu_kernel
from tfg_ir.ops.kernels.storage import (
    compact,
    computable,
    converted,
    expand,
    flushed,
    has_denormals,
)
from tfg_ir.ops.kernels.table import Kernel, Mode, find_kernel


def has_kernel(kind: OpKind) -> bool:
    return find_kernel(kind) is not None


def evaluate(kind: OpKind, inputs: Sequence[Array], attributes: DictAttr) -> list[Array]:
    """Return the outputs of a pure op. They may be broadcast views, or share memory with the
    inputs.

    Raises `EvaluationError` where TensorFlow would raise an error, where its result depends on the
    platform, and where the case is unsupported or past a limit.
    """
    kernel = find_kernel(kind)
    if kernel is None:
        raise EvaluationError(f"there is no kernel for {kind.name}")
    with np.errstate(all="ignore"):
        return _bound(kind, attributes, kernel)(inputs)


@lru_cache(maxsize=1024)
def _bound(kind: OpKind, attributes: DictAttr, kernel: Kernel) -> BoundKernel:
    return BoundKernel(kind, attributes, kernel)


class BoundKernel:
    """A kernel with a node's attributes, checked once. The caller silences NumPy's warnings."""

    def __init__(self, kind: OpKind, attributes: DictAttr, kernel: Kernel) -> None:
        definition = kind.definition
        assert definition is not None
        try:
            values = plain_attributes(definition, attributes)
            inputs = definition.input_dtypes(attributes)
            outputs = definition.output_dtypes(attributes)
            self._keywords = attribute_arguments(kernel.function, values.__getitem__)
        except (VerifyError, LimitError) as error:
            raise EvaluationError(error.message) from None
        require_cpu_kernel(kind.name, values)
        self._function = kernel.function
        self._name, self._outputs, self._is_custom = kind.name, outputs, Mode.CUSTOM in kernel.mode
        self._input_dtypes = [_held_as(dtype) for dtype in inputs]
        self._output_dtypes = [_held_as(dtype) for dtype in outputs]
        self._grouped = definition.input_binder(attributes)
        self._has_lists = any(arg.is_list for arg in definition.inputs)
        self._takes_views = Mode.VIEW in kernel.mode
        self._is_numeric = Mode.NUMERIC in kernel.mode
        self._refuses_denormals = Mode.NO_DENORMALS in kernel.mode
        self._broadcasts = Mode.BROADCAST in kernel.mode

    def __call__(self, inputs: Sequence[Array], *context: Any) -> list[Array]:
        """Run the kernel. `context` goes before the inputs, for kernels that keep state."""
        if [x.dtype for x in inputs] != self._input_dtypes:
            raise self._mismatch(inputs)
        if self._broadcasts:
            shape = broadcast_shape([x.shape for x in inputs])
            if shape:
                inputs = [compact(x) for x in inputs]
                widest = max(4, *(d.itemsize for d in (inputs[0].dtype, *self._output_dtypes)))
                reserve(broadcast_shape([x.shape for x in inputs]), f"V{widest}")
            return [expand(y, shape) for y in self._compute(inputs, context)]
        if not self._takes_views:
            for x in inputs:
                if x.nbytes > MAX_TENSOR_BYTES:
                    reserve(x.shape, x.dtype)
        return self._compute(inputs, context)

    def _compute(self, inputs: Sequence[Array], context: tuple[Any, ...]) -> list[Array]:
        if self._refuses_denormals and any(map(has_denormals, inputs)):
            raise EvaluationError("the result for a denormal depends on the platform")
        if self._is_numeric:
            inputs = [computable(x) for x in inputs]
        if self._is_custom:
            return self._compute_custom(inputs)
        arguments = self._grouped(inputs) if self._has_lists else inputs
        results = flattened(self._function(*context, *arguments, **self._keywords))
        finish: Callable[[Any, Any], Array] = _rounded if self._is_numeric else _with_dtype
        return [finish(y, dtype) for y, dtype in zip(results, self._output_dtypes, strict=True)]

    def _compute_custom(self, inputs: Sequence[Array]) -> list[Array]:
        views = [np.broadcast_to(x, x.shape) for x in inputs]  # which are read-only
        found = self._function(*self._grouped(views), **self._keywords)
        results, lead = flattened(found), f"the kernel of {self._name}"
        if len(results) != len(self._outputs):
            raise Error(
                f"{lead} must return {counted(len(self._outputs), 'output')}, not {len(results)}"
            )
        try:
            return list(map(_copied, results, self._outputs))
        except (Error, TypeError, ValueError, OverflowError):
            wanted = ", ".join(dtype.name for dtype in self._outputs)
            raise Error(f"{lead} must return {wanted}, not {found!r:.60}") from None

    def _mismatch(self, inputs: Sequence[Array]) -> EvaluationError:
        wanted = self._input_dtypes
        if len(inputs) != len(wanted):
            return EvaluationError(
                f"it takes {counted(len(wanted), 'input')}, but has {len(inputs)}"
            )
        i = next(i for i, x in enumerate(inputs) if x.dtype != wanted[i])
        return EvaluationError(f"input {i} is {inputs[i].dtype}, but must be {wanted[i]}")


def _held_as(dtype: DType) -> np.dtype[Any]:
    """Return the NumPy dtype that carries a dtype. A reference, like a handle, is an object in an
    array."""
    return np.dtype(object) if dtype.is_ref else dtype.numpy


def flattened(result: Any) -> Sequence[Any]:
    """Return what a kernel or a lowering returned as one item for each output."""
    if isinstance(result, tuple):
        return [y for part in result for y in (part if isinstance(part, list) else [part])]
    if result is None:
        return ()
    return result if isinstance(result, list) else [result]


def _with_dtype(result: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(result, np.ndarray):
        return converted(result, dtype)
    return np.asarray(result, object) if dtype.kind == "O" else np.asarray(result).astype(dtype)


def _copied(result: Any, dtype: DType) -> Array:
    if result is None:
        raise TypeError
    if dtype is STRING:
        return Tensor.of(result, dtype).numpy()
    return np.array(result, _held_as(dtype))


def _rounded(result: Any, dtype: np.dtype[Any]) -> Array:
    if dtype.itemsize > 2:
        return flushed(_with_dtype(result, dtype))
    return converted(flushed(np.asarray(result)), dtype)
