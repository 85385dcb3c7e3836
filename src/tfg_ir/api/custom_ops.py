"""Teaching the library an op: its definition, its shape rule and its kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tfg_ir.errors import ArgumentError
from tfg_ir.formats.prototext import parse_text
from tfg_ir.ops.callbacks import declarator
from tfg_ir.ops.custom import CUSTOM_KERNELS, CUSTOM_RULES, declarations_changed
from tfg_ir.ops.registry import register

_F = TypeVar("_F", bound=Callable[..., Any])


def register_op(op_def: str | Any) -> None:
    """Define a custom op for every model that is loaded or built from now on.

    `op_def` is an `OpDef` proto, or its text format. Unless it says `is_stateful: true`, the op's
    nodes may be merged, moved and removed. Registering the same definition again does nothing, but
    a different definition with the same name is an error.
    """
    if isinstance(op_def, str):
        encoded = parse_text(op_def, "OpDef")
    elif getattr(getattr(op_def, "DESCRIPTOR", None), "name", None) == "OpDef":
        encoded = op_def.SerializeToString()
    else:
        raise ArgumentError(f"register_op() takes an OpDef or its text, not {op_def!r:.60}")
    register(encoded)
    declarations_changed()


def shape_rule(*names: str) -> Callable[[_F], _F]:
    """Declare the shape rule of these ops, replacing any earlier rule.

    The function gets a `Fact` for each input (a list for a list), and the attributes that it has
    keyword-only parameters for. It returns the output's shape or, if the op may have several
    outputs, a shape for each. `None` is an unknown size or rank. It raises `VerifyError` if the
    node cannot run.
    """
    return declarator("shape rule", names, CUSTOM_RULES.__setitem__)


def kernel(*names: str) -> Callable[[_F], _F]:
    """Declare how to compute these ops, replacing any earlier kernel.

    The function gets a read-only array for each input (a list for a list), and the attributes that
    it has keyword-only parameters for. It returns the output, or a tuple of them, which are
    converted to the op's dtypes. It raises `EvaluationError` for inputs that it refuses.
    """

    def store(name: str, function: Callable[..., Any]) -> None:
        CUSTOM_KERNELS[name] = function
        declarations_changed()

    return declarator("kernel", names, store)
