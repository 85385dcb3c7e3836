from __future__ import annotations

from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.symbols import is_legacy_call
from tfg_ir.ir.attributes import SymbolRefAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.passes.declaration import module_pass


@module_pass("tfg-lift-legacy-call")
def lift_legacy_call(module: Module) -> bool:
    """Give each node whose op is a function's name a reference to it, which `symbol-dce` sees."""
    calls = [
        op
        for op in module.walk()
        if is_legacy_call(op, module) and not op.kind.has(Trait.INTRINSIC)
    ]
    for op in calls:
        op.set_attribute("tfg.legacy_call", SymbolRefAttr(op.kind.name))
    return bool(calls)
