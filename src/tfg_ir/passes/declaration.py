"""Declaring passes and finding them by name."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from tfg_ir.errors import NotFoundError, PassError, suggest

_F = TypeVar("_F", bound=Callable[..., object])
_LIBRARY = "tfg_ir.passes.library"

Scope = Literal["module", "graph", "function", "any"]
"""`graph` covers functions too. So does `any`, but where a pipeline of `tfg-opt` puts such a pass
at the level of the module, it gets the module itself, as upstream's op-agnostic passes do."""


@dataclass(frozen=True)
class Pass:
    """A function `(target, [context], *, options...)` that says whether it changed anything.

    Its keywords are its options, with `_` for `-`, and its docstring is its help.
    """

    name: str
    scope: Scope
    function: Callable[..., object]

    @property
    def help(self) -> str:
        import inspect

        return inspect.getdoc(self.function) or ""

    @property
    def takes_context(self) -> bool:
        return self.function.__code__.co_argcount > 1

    @property
    def options(self) -> dict[str, Any]:
        """Each option's default, by its name on the command line. The default gives the type."""
        defaults = self.function.__kwdefaults__ or {}
        return {name.replace("_", "-"): default for name, default in defaults.items()}


_declared: dict[str, Pass] = {}


def declare(name: str, scope: Scope) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        if name in builtin_pass_names() and not function.__module__.startswith(_LIBRARY):
            raise PassError(f"there is already a built-in pass named {name!r}")
        if function.__code__.co_kwonlyargcount != len(function.__kwdefaults__ or ()):
            raise PassError(f"each option of the pass {name!r} needs a default")
        _declared[name] = Pass(name, scope, function)
        return function

    return register


def graph_pass(name: str) -> Callable[[_F], _F]:
    """Declare a pass that runs on the graph and on each function."""
    return declare(name, "graph")


def module_pass(name: str) -> Callable[[_F], _F]:
    """Declare a pass that runs once, on the module that holds the graph and the functions."""
    return declare(name, "module")


def builtin_pass_names() -> list[str]:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "library"))
    return sorted(f[:-3].replace("_", "-") for f in files if f.endswith(".py") and f[0] != "_")


def pass_names() -> list[str]:
    return sorted({*builtin_pass_names(), *_declared})


def find_pass(name: str) -> Pass:
    if name not in _declared and name in builtin_pass_names():
        importlib.import_module(f"{_LIBRARY}.{name.replace('-', '_')}")
    if name not in _declared:
        raise NotFoundError(f"no pass {name!r}{suggest(name, pass_names())}")
    return _declared[name]
