"""Repeating passes until nothing changes."""

from __future__ import annotations

from collections.abc import Callable

from tfg_ir.dialect.graphs import Module
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.branches import resolve_branches
from tfg_ir.transforms.dce import prune
from tfg_ir.transforms.inline import inline_calls
from tfg_ir.transforms.inlined_names import free_inlined_names

# A round goes over the whole module, and may get through only one level of nested branches.
_LEAST_ROUNDS, _MOST_VISITS = 24, 50_000


def to_fixed_point(module: Module, context: PassContext, run_round: Callable[[int], bool]) -> bool:
    """Run rounds, numbered from 1, until one changes nothing. Returns whether any did."""
    size = sum(len(graph.body) + 1 for graph in module.graphs)
    for number in range(1, max(_LEAST_ROUNDS, _MOST_VISITS // max(size, 100)) + 1):
        if not run_round(number):
            break
    else:
        context.note("the limit on rounds was reached; optimizing again may simplify more")
    free_inlined_names(module, context)
    return number > 1


def simplify_control_flow(
    module: Module, context: PassContext, should_inline: Callable[[], bool] = lambda: True
) -> bool:
    """Resolve constant branches, prune, and inline the calls that they become, at every depth."""

    def run_round(number: int) -> bool:
        is_inlined = should_inline() and inline_calls(module, context)
        is_resolved = resolve_branches(module, context)
        if is_inlined or is_resolved:
            prune(module, context)
        return is_resolved

    return to_fixed_point(module, context, run_round)
