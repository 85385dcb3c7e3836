from __future__ import annotations

from tfg_ir.analysis.effects import Effects
from tfg_ir.dialect.graphs import Function
from tfg_ir.dialect.kinds import FUNC
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.dead_ops import erase_unused, is_dead_to_mlir
from tfg_ir.passes.declaration import declare
from tfg_ir.passes.mentions import mentioned_names


@declare("canonicalize", "any")
def canonicalize(root: Operation, context: PassContext) -> bool:
    """Remove the nodes of functions that nothing uses. The graph keeps all its nodes.

    As upstream, it prunes a function only from outside: not in `tfg.func(canonicalize)`.

    Under `tfg optimize` it prunes every function, but only of pure nodes that no attribute such as
    `_class` mentions. Upstream's also removes nodes with effects.
    """
    if context.is_upstream:
        count = erase_unused(root.walk(), lambda op: _is_prunable(op, root) or is_dead_to_mlir(op))
    else:
        count = sum(_prune_pure(op) for op in root.walk() if isinstance(op, Function))
    context.statistics["unused nodes removed"] += count
    return count > 0


def _is_prunable(op: Operation, root: Operation) -> bool:
    parent = op.parent
    in_function = parent is not None and parent.kind is FUNC and parent is not root
    return in_function and not op.kind.has(Trait.TERMINATOR)


def _prune_pure(function: Function) -> int:
    # Without a module, no call counts as pure.
    effects, mentioned = Effects(None), mentioned_names(function)

    def may_erase(op: Operation) -> bool:
        is_mentioned = bool(op.name) and op.name in mentioned
        return not op.kind.has(Trait.TERMINATOR) and not is_mentioned and effects.is_pure(op)

    return erase_unused(function.regions[0].walk(), may_erase)
