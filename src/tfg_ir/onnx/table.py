"""How a lowering is declared.

A lowering has the form of a kernel. It takes a builder, then a parameter for each input of its op
(a list where the input is one), and a keyword-only parameter for each attribute that it needs. It
returns its output, or a tuple of them, with `None` for one that it cannot compute.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, auto
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from threading import RLock
from typing import Any, TypeAlias, TypeVar

from tfg_ir.ops.callbacks import declarator

Lowering: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Lowering)


class Operands(Flag):
    """What a node reads or makes. An op may have a lowering for each."""

    TENSORS = auto()
    COMPLEX = auto()
    """Some input or output is complex."""
    HANDLES = auto()
    """Some input or output is a list, a table, or another variant or resource."""
    ANY = TENSORS | COMPLEX | HANDLES


_built_in: dict[tuple[str, Operands], Lowering] = {}
_custom: dict[str, Lowering] = {}
_loading = RLock()
"""Held to look a lowering up, so that none is from a module that another thread has half run."""
_COMMON_FAMILIES = (
    *("activations", "array", "convolution", "elementwise", "indexing", "layers", "linalg"),
    *("pooling", "recognised", "reductions", "slicing"),
)
"""The other modules are imported only for an op that these lack."""


def lowers(*names: str, of: Operands = Operands.TENSORS) -> Callable[[_F], _F]:
    """Declare the built-in lowering of these ops; each string may hold several names."""

    def declare(function: _F) -> _F:
        for name in " ".join(names).split():
            for operands in of:
                assert (name, operands) not in _built_in, f"{name} has two lowerings"
                _built_in[name, operands] = function
        return function

    return declare


def family(of: Operands = Operands.TENSORS, /, **functions: Lowering) -> None:
    """Declare several lowerings, each under the name of its op."""
    for name, function in functions.items():
        lowers(name, of=of)(function)


def lowering(*names: str) -> Callable[[_F], _F]:
    """Declare how to export these ops to ONNX, replacing any earlier lowering.

    The function gets a builder that has a method for each ONNX op, then the node's inputs by
    position and its attributes by keyword. It returns the output, or a tuple of them.
    """
    return declarator("lowering", names, _custom.__setitem__)


@cache
def _load(*families: str) -> None:
    for name in families:
        import_module(f"{__package__}.lowerings.{name}")


@cache
def built_in_lowerings() -> dict[tuple[str, Operands], Lowering]:
    package = import_module(f"{__package__}.lowerings")
    with _loading:
        _load(*(module.name for module in iter_modules(package.__path__)))
    return _built_in


def find_lowering(name: str, operands: Operands) -> Lowering | None:
    custom = _custom.get(name) if operands is Operands.TENSORS else None
    with _loading:
        _load(*_COMMON_FAMILIES)
        return (
            custom or _built_in.get((name, operands)) or built_in_lowerings().get((name, operands))
        )
