"""The options of each job that has many, stated once. Methods take them as keywords."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, dataclass_transform

from tfg_ir.dialect.names import Names, Tensors
from tfg_ir.formats.files import PathLike

if TYPE_CHECKING:
    from tfg_ir.rewrite.rule import Rule

_P = ParamSpec("_P")
_Options = TypeVar("_Options")
_Self = TypeVar("_Self")
_Result = TypeVar("_Result")


def takes(
    options: Callable[_P, _Options],
) -> Callable[[Callable[[_Self, _Options], _Result]], Callable[Concatenate[_Self, _P], _Result]]:
    """Make a method of one options object take that object's fields as its own parameters."""

    def decorate(
        method: Callable[[_Self, _Options], _Result],
    ) -> Callable[Concatenate[_Self, _P], _Result]:
        @wraps(method)
        def call(self: _Self, /, *args: _P.args, **kwargs: _P.kwargs) -> _Result:
            return method(self, options(*args, **kwargs))

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *inspect.signature(options).parameters.values()]
        vars(call)["__signature__"] = own.replace(parameters=parameters)
        return call

    return decorate


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def _options(cls: type[_Options]) -> type[_Options]:
    """Make a dataclass of keywords that has only `__init__`, since every command waits while its
    methods are compiled. The type checker sees to it that the fields are not changed."""
    return dataclass(cls, kw_only=True, eq=False, repr=False)


@_options
class OptimizeOptions:
    inputs: Tensors = ()
    outputs: Tensors = ()
    passes: str | Iterable[str | Callable[..., object]] | None = None
    rules: Iterable[Rule] = ()
    fast_math: bool = False
    skip: Names = ()
    check: bool = False
    feeds: Mapping[str, Any] | None = None


@_options
class SharedEdits:
    """The changes that both `edit` and `freeze` make."""

    bypass: Names = ()
    set: Mapping[str, object] | None = None
    inference: bool = False
    float32: bool = False
    shape: Mapping[str, str | Iterable[int | None] | None] | None = None
    batch: int | Literal["dynamic"] | None = None


@_options
class SharedFreezing(SharedEdits):
    """What both `freeze` and `export` take."""

    signature: Names | None = None
    tags: Names | None = None
    checkpoint: PathLike | None = None
    inputs: Tensors | None = None
    outputs: Tensors | None = None
    optimize: bool = False
    skip: Names = ()
    state_as_io: bool = False
    raw_features: bool = False
    check: bool = False
    feeds: Mapping[str, Any] | None = None


@_options
class FreezeOptions(SharedFreezing):
    saved_model: bool = False


@_options
class ExportOptions(SharedFreezing):
    path: PathLike = field(kw_only=False)
    opset: int = 20
    nchw: Names = ()


@_options
class EditOptions(SharedEdits):
    rename: Mapping[str, str] | None = None
    rename_signature: Mapping[str, str] | None = None
    drop_signature: Names = ()
    clear_devices: bool = False
    strip_default_attrs: bool = False
    nhwc: bool = False
    weights: Literal["float16", "int8"] | None = None
    load_weights: PathLike | None = None
    drop_unused_variables: bool = False


@_options
class CostOptions:
    signature: str | None = None
    outputs: Tensors | None = None
    shapes: Mapping[str, Sequence[int | None] | None] | None = None
    """Those of inputs, by key or by name. Any tensor may be one."""
    batch: int = 1
    """The size of an input's first dimension, where that is open."""
    depth: int | None = None
    """The number of parts in the name of a scope."""


@_options
class DrawOptions:
    path: PathLike | None = field(default=None, kw_only=False)
    signature: str | None = None
    outputs: Tensors | None = None
    function: str | None = None
    everything: bool = False
    around: str | None = None
    radius: int = 3
    max_boxes: int = 60
