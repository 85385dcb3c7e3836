"""Loading a user's own passes."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from tfg_ir.errors import Error, PassError
from tfg_ir.passes.failures import describe_exception


def load_plugin(path: str | os.PathLike[str]) -> list[object]:
    """Run a Python file, so that the passes that it declares can be named in pipelines.

    Returns all that it defines, among which there may be rules.
    This executes code. The path must come from the user, never from a model.
    """
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            source = stream.read()
    except OSError as error:
        raise PassError(f"cannot read the plugin: {error.strerror}", file=file) from None
    # Under a name of its own, so that it hides no real module; dataclasses look it up there.
    module = ModuleType(f"_tfg_plugin_{len(sys.modules)}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        reason = error.message if isinstance(error, Error) else describe_exception(error)
        raise PassError(f"cannot load the plugin: {reason}", file=file) from error
    return list(vars(module).values())
