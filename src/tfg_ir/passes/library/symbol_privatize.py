from __future__ import annotations

from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.declaration import module_pass


@module_pass("symbol-privatize")
def symbol_privatize(
    module: Module, context: PassContext, *, exclude: tuple[str, ...] = ()
) -> bool:
    """Make all functions private but those in `exclude`, so that `symbol-dce` may remove them.

    Under `tfg optimize` the functions that the model names from outside stay public too.
    """
    kept = {*exclude, *(context.boundary.functions if context.boundary else ())}
    functions = [function for function in module.functions if function.name not in kept]
    for function in functions:
        function.set_attribute("sym_visibility", StringAttr("private"))
    return bool(functions)
