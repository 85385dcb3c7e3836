"""Background tasks, and what lets users' threads work on separate models, although those share
interned objects and modules."""

from __future__ import annotations

import threading
from collections.abc import Callable, MutableMapping
from functools import cache, wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_K = TypeVar("_K")
_T = TypeVar("_T")

_NOT_THE_LIBRARY = ("cli", "compat")

_interning = threading.RLock()
_importing = threading.RLock()


class Task(threading.Thread):
    """Starts a function in the background, without the slow import of `concurrent.futures`.

    The function must import nothing. It gains only if it spends its time in a few long calls that
    release the interpreter's lock, since it waits for that lock after each.
    """

    def __init__(self, function: Callable[[], object]) -> None:
        super().__init__()
        self._function = function
        self._failure: Exception | None = None
        try:
            self.start()
        except RuntimeError:  # the process is at its limit of threads
            self.run()

    def run(self) -> None:
        try:
            self._function()
        except Exception as failure:
            self._failure = failure
        finally:
            del self._function

    def wait(self) -> None:
        """Return once the function has, or raise what it raised."""
        if self.is_alive():
            self.join()
        if self._failure is not None:
            raise self._failure


def publish(table: MutableMapping[_K, _T], key: _K, finished: _T) -> _T:
    """Intern an object, and return it or the one that another thread has interned meanwhile."""
    with _interning:  # a weak dictionary's `setdefault` is not atomic
        return table.setdefault(key, finished)


def prepare_imports() -> None:
    """Make lazy imports safe, if there are other threads.

    Python deadlocks, or hands out half a module, when one thread imports a package that imports its
    own modules while another imports one of those. So all packages are imported first, by one.
    """
    if sum(not isinstance(thread, Task) for thread in threading.enumerate()) > 1:
        with _importing:
            _import_packages("tfg_ir")


@cache
def _import_packages(name: str) -> None:
    import pkgutil

    for found in pkgutil.iter_modules(import_module(name).__path__):
        if found.ispkg and found.name not in _NOT_THE_LIBRARY:
            _import_packages(f"{name}.{found.name}")


def imports_lazily(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Mark a public function that imports when it is called."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        prepare_imports()
        return function(*args, **kwargs)

    return call
