"""Control flow whose effects depend on whether TensorFlow lowers it.

Run as one node, an If or a While needs all its inputs and runs all its functions' effects. Lowered
to Switch and Merge, it runs only what its used outputs and control results need. Where the two
differ, either rewrite would be wrong for some runtime, so the node stays as it is.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.effects import Effects
from tfg_ir.dialect.calls import FAMILIES, WHILE, callees, passed_operands
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.queries import position_of
from tfg_ir.ir.attributes import BoolAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, dependencies
from tfg_ir.rewrite.control_dependencies import ControlDependencies

_LOWER = "_lower_using_switch_merge"


def keep_functional(module: Module) -> None:
    """Drop the requests to lower control flow, in a module with no effects, where results are the
    same either way. Converters read If and While, but not what lowering makes of them."""
    marked = [op for op in module.walk() if _LOWER in op.attributes]
    effects = Effects(module)
    if marked and all(effects.is_removable(op) for graph in module.graphs for op in graph):
        for op in marked:
            op.set_attribute(_LOWER, None)


def request_lowering(op: Operation) -> None:
    """Ask TensorFlow to run an If, a Case or a While as Switches and Merges."""
    op.set_attribute(_LOWER, BoolAttr(True))


class Lowering:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._writes = ControlDependencies(effects, (), has_writers=False)

    def matters(
        self, op: Operation, functions: Sequence[Function], running: Sequence[Function]
    ) -> bool:
        """Return whether lowering changes the effects of `op`, of whose `functions` only those
        `running` are ever run."""
        if not op.attrs.get(_LOWER):
            return False
        is_loop = FAMILIES.get(op.kind) is WHILE
        arguments = passed_operands(op)
        needed = {value.index for value in op.outputs if value.use_list or not op.is_used}
        while True:
            reached = {function: self._reached(function, needed, op) for function in functions}
            read = {index for _, indices in reached.values() for index in indices}
            if not is_loop or read <= needed:
                break
            needed |= read
        if any(
            index not in read
            and not (is_loop and index in needed)
            and not self._writes.is_effect_free(v)
            for index, v in enumerate(arguments)
        ):
            return True
        return any(
            inner not in reached[function][0] and not self._effects.is_removable(inner)
            for function in running
            for inner in function
        )

    @staticmethod
    def _reached(
        function: Function, results: set[int], op: Operation
    ) -> tuple[dict[Operation, None], set[int]]:
        """Return the nodes, and the positions of the arguments, that these results need."""
        terminator = function.terminator
        conditions = (callee.target for callee in callees(op) if not callee.gives_outputs)
        is_condition = any(target and target.name == function.name for target in conditions)
        values = [v for i, v in enumerate(terminator.inputs) if is_condition or i in results]
        values += terminator.controls
        ops = backward_slice(value.op for value in values if value.op is not None)
        values += [value for inner in ops for value in dependencies(inner)]
        return ops, {position_of(value) for value in values if value.op is None}
