"""The edge of the public API, where wrong arguments and failed system calls become `Error`s.

Arguments are held against the function's own annotations, so a new option needs nothing here.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, ParamSpec, TypeVar, Union, get_args, get_origin

from tfg_ir.errors import ArgumentError, EditError, Error, as_file_error, suggest
from tfg_ir.ir.values import Value
from tfg_ir.threads import prepare_imports

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Class = TypeVar("_Class", bound=type)

_WORDS = {str: "a string", int: "an integer", bool: "True or False", os.PathLike: "a path"}


def public(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Have a function check its arguments, and raise only our own errors for bad input."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        prepare_imports()
        bound = _checked(function, args, kwargs)
        try:
            return function(*bound.args, **bound.kwargs)
        except OSError as error:
            if isinstance(error, Error) or error.errno is None:
                raise
            raise as_file_error(error) from None

    return call


def public_methods(cls: _Class) -> _Class:
    """Apply `public` to each public method of a class."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, public(member))
    return cls


def _checked(
    function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> inspect.BoundArguments:
    """Return the arguments, with the default for each `None` and a list for each generator."""
    signature, called = inspect.signature(function), f"{function.__name__}()"
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if name not in signature.parameters]
        hint = suggest(unknown[0], signature.parameters) if unknown else ""
        problem = f"there is no option {unknown[0]!r}{hint}" if unknown else error
        raise ArgumentError(f"{called}: {problem}") from None
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.annotation is parameter.empty:
            continue
        if value is None and parameter.default is not parameter.empty:
            bound.arguments[name] = parameter.default
            continue
        hint = _evaluated(parameter.annotation, function.__module__)
        if isinstance(value, Iterator) and any(_is_listing(each) for each in _choices(hint)):
            value = bound.arguments[name] = list(value)  # a job may go through it twice
        if _stands_for_its_keys(value, hint):
            value = bound.arguments[name] = list(value)
        for item in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
            if not _fits(item, hint):
                raise ArgumentError(f"{called}: `{name}` takes {_describe(hint)}, not {item!r:.60}")
            if os.PathLike[str] in _choices(hint) and isinstance(item, str) and "\0" in item:
                raise ArgumentError(f"{called}: the path {item!r:.60} has a null character")
    return bound


def _stands_for_its_keys(value: object, hint: Any) -> bool:
    """Return whether a dict, such as one of feeds, is given for a list of names."""
    return (
        isinstance(value, Mapping)
        and not _fits(value, hint)
        and _fits(list(value), hint)
        and not any(isinstance(item, str | Value) for item in value.values())
    )


class _PublicNames(dict[str, Any]):
    """The classes that annotations name but that their modules import only for type checkers."""

    def __missing__(self, name: str) -> Any:
        package = import_module("tfg_ir")
        if not name[0].isupper() or name not in package.__all__:
            raise KeyError(name)
        return getattr(package, name)


@cache
def _evaluated(annotation: str, module: str) -> Any:
    names = {**vars(import_module("tfg_ir.api.options")), **vars(import_module(module))}
    return eval(annotation, names, _PublicNames())  # our own source, as `get_type_hints` does


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _is_listing(hint: Any) -> bool:
    kind = get_origin(hint)
    return isinstance(kind, type) and issubclass(kind, Iterable) and kind is not Mapping


def _fits(value: Any, hint: Any) -> bool:
    """Return whether a value can serve. An array may stand for a list, and 1 for `True`."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Any, object):
        return True
    if kind in (Union, UnionType):
        return any(_fits(value, choice) for choice in parts)
    if kind is Literal:
        return isinstance(value, str)  # the job names the choices
    if kind is bool:
        has_truth = hasattr(value, "__bool__") or hasattr(value, "__len__")
        return has_truth and not isinstance(value, str) and not _ndim(value)  # "no" would be true
    if kind in (int, float):
        return hasattr(value, f"__{'index' if kind is int else 'float'}__") and not _ndim(value)
    if type(value) in (tuple, list, dict) and not value and kind is not tuple:
        return isinstance(kind, type) and kind is not str and issubclass(kind, Iterable)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(
            _fits(key, parts[0]) and (parts[1] in (Any, object) or _fits(value[key], parts[1]))
            for key in value
        )
    if _is_listing(hint):
        if not isinstance(value, Iterable) or _ndim(value) == 0 or isinstance(value, Mapping):
            return False
        if kind is tuple and ... not in parts:
            items = [] if isinstance(value, str) else list(value)
            return len(items) == len(parts) and all(map(_fits, items, parts))
        return isinstance(value, Iterator) or all(_fits(item, parts[0]) for item in value)
    return isinstance(value, kind)


def _ndim(value: object) -> int | None:
    return getattr(value, "ndim", None)


def _describe(hint: Any) -> str:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        implied = (NoneType, str) if os.PathLike[str] in parts else (NoneType,)
        shown = [choice for choice in parts if choice not in implied]
        return " or ".join(dict.fromkeys(map(_describe, shown)))
    if kind is Literal:
        return " or ".join(map(repr, parts))
    if kind is Mapping:
        values = "" if parts[1] in (Any, object) else f" (each value {_describe(parts[1])})"
        return f"a dict with names as keys{values}"
    if _is_listing(hint):
        return "a pair" if kind is tuple else f"a list (each item {_describe(parts[0])})"
    return _WORDS.get(kind) or ("a function" if kind is Callable else f"a {kind.__name__}")


class ReadOnlyDict(dict[str, _T]):
    """A description of a model. Changing it would change nothing, so it says what would."""

    def __init__(self, items: Mapping[str, _T], advice: str) -> None:
        super().__init__(items)
        self._advice = advice

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise EditError(f"changing this dict would not change the model; {self._advice}")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse
