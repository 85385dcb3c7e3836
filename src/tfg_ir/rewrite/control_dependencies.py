"""What a node depends on, beyond the values that it reads.

An edge carries more than a tensor. It makes an earlier effect happen, and happen first; it keeps
a node in its loop frame; and it makes a node dead when its branch is not taken. A rewrite that
drops an edge must keep all that, as a control dependency. Here such a dependency is a node's
control token or, where the token would say something else, one of its outputs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Container, Hashable, Iterable
from functools import cache

from tfg_ir.analysis.call_graph import is_seeded
from tfg_ir.analysis.effects import Effects, takes_functions
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies
from tfg_ir.ir.values import Value

# Searches are bounded, so that no rewrite costs the size of the graph. Past a bound, an edge stays.
_MAX_EXPANDED = 16
_MAX_WIDTH = 64
_SEARCH_STEPS = 200


@cache
def is_strict(kind: OpKind) -> bool:
    """Return whether the op gives no output before all its operands have arrived, alive.

    Calls are not strict: TensorFlow may inline them, and then each output depends only on what it
    needs.
    """
    if kind.has(Trait.DATAFLOW):
        return kind.has(Trait.SWITCH) or kind.name == "LoopCond"
    return not takes_functions(kind)


def accepts_controls(op: Operation) -> bool:
    """Return whether a control input on the node means what one on its data input would mean."""
    return op.control is not None and not (op.kind.has(Trait.MERGE) or op.is_a("ControlTrigger"))


def dependency_on(value: Value, opaque: Container[Operation]) -> Value:
    """Return what to depend on so as to run after `value`: its producer's token, or the value.

    The token will not do for a Switch, where it is alive on both sides; for a call, where it may
    come before the outputs; or for a fed node, where it would run what the feed cuts off.
    """
    op = value.op
    if op is None or op.control is None or op.kind.has(Trait.SWITCH):
        return value
    if takes_functions(op.kind) and value.dtype is not None:
        return value
    return value if op in opaque and not op.kind.has(Trait.REQUIRED_INPUT) else op.control


class ControlDependencies:
    def __init__(
        self,
        effects: Effects,
        opaque: Container[Operation],
        has_writers: bool,
        order_sensitive: Collection[Operation] = (),
    ) -> None:
        """Set up the analysis. Without `has_writers`, it does not matter when state is read.
        `order_sensitive` nodes read it through tensors that look plain."""
        self._order_sensitive = order_sensitive
        is_harmless = effects.is_unobservable if has_writers else effects.is_removable
        self._is_harmless: Callable[[Operation], bool] = lambda op: (
            is_harmless(op) and not _advances_generator(op)
        )
        self._opaque = opaque
        self._free: dict[Operation, bool] = {}

    def is_order_free(self, op: Operation) -> bool:
        """Return whether depending on the node amounts to depending on its operands."""
        return (
            not op.kind.has(Trait.DATAFLOW)
            and op not in self._order_sensitive
            and self._is_harmless(op)
        )

    def is_effect_free(self, value: Value) -> bool:
        """Return whether nothing before the value has an effect, so that no dependency on it is
        needed."""
        if value.op is None:
            return True
        known = self._free.get(value.op)
        return self._search_effect_free(value.op) if known is None else known

    def _search_effect_free(self, root: Operation) -> bool:
        free = self._free
        free[root] = False
        stack = [(root, iter(dependencies(root)))] if self.is_order_free(root) else []
        while stack:
            for value in stack[-1][1]:
                op = value.op
                if op is None or free.get(op):
                    continue
                if op in free or not self.is_order_free(op):
                    free[op] = False
                    return False
                free[op] = False
                stack.append((op, iter(dependencies(op))))
                break
            else:
                free[stack.pop()[0]] = True
        return free[root]

    def needed_for(self, values: Iterable[Value], kept: Collection[Value] = ()) -> list[Value]:
        """Return the dependencies that stand for edges from `values`, less those that lead through
        `kept`."""
        found: dict[Value, None] = {}
        expanded: set[Operation] = set()
        pending = deque(values)
        while pending:
            value = pending.popleft()
            op = value.op
            if op is None or op in expanded or value in kept or self.is_effect_free(value):
                continue
            is_narrow = len(op.inputs) + len(op.controls) <= _MAX_WIDTH
            if is_narrow and len(expanded) < _MAX_EXPANDED and self.is_transparent(op):
                expanded.add(op)
                pending.extend(dependencies(op))
            else:
                found[dependency_on(value, self._opaque)] = None
        return list(found)

    def is_transparent(self, op: Operation) -> bool:
        """Return whether dependencies on the node's operands can, and should, replace one on the
        node."""
        is_plain = op not in self._opaque and is_strict(op.kind)
        return is_plain and self.is_order_free(op) and not self.is_pivot(op)

    def is_pivot(self, op: Operation) -> bool:
        """Return whether the node is an Identity that gives a token to a value that has none."""
        return op.kind.name == "Identity" and any(
            value.op is not None and dependency_on(value, self._opaque) is value
            for value in op.inputs
        )

    def unimplied(self, needs: Iterable[Value], given: Iterable[Value]) -> list[Value]:
        """Return the dependencies that those on `given` do not imply."""
        missing = {self._meaning(need): need for need in needs if not self.is_effect_free(need)}
        self._strike(missing, given)
        return list(missing.values())

    def necessary_controls(self, op: Operation, controls: Iterable[Value]) -> list[Value]:
        """Return those of these control inputs for `op` that its other operands do not imply."""
        tokens = [token for token in dict.fromkeys(controls) if not self.is_effect_free(token)]
        if not tokens or not accepts_controls(op):
            return tokens
        missing = {self._meaning(token): token for token in tokens}
        given = list(op.inputs) if is_strict(op.kind) or op.kind.has(Trait.DATAFLOW) else []
        for token in missing.values():
            source = token.op
            if source and is_strict(source.kind) and self._meaning(token) is token:
                given += [*source.inputs[:_MAX_WIDTH], *source.controls[:_MAX_WIDTH]]
        self._strike(missing, given)
        return list(missing.values())

    def _strike(self, missing: dict[Hashable, Value], given: Iterable[Value]) -> None:
        pending = deque(given)
        seen: set[Operation] = set()
        steps = _SEARCH_STEPS + 4 * len(pending)
        while pending and missing and steps > 0:
            steps -= 1
            value = pending.popleft()
            op = value.op
            if op is None or self.is_effect_free(value):
                continue
            missing.pop(value, None)
            if op in self._opaque and not value.is_control:
                continue
            if op.kind.has(Trait.SWITCH) and not value.is_control:
                missing.pop((op.inputs[-1], value.index), None)
            if not takes_functions(op.kind):
                missing.pop(op.control, None)
            if op not in seen and is_strict(op.kind):
                seen.add(op)
                pending.extend(op.inputs[:steps])
                pending.extend(op.controls[:steps])

    def _meaning(self, need: Value) -> Hashable:
        """Return a key for what a dependency ensures. One that says only which side of a predicate
        is taken is met by any Switch on that predicate."""
        value, op = need, need.op
        if (
            op is not None
            and op.kind.name == "Identity"
            and len(op.inputs) == 1
            and not op.controls
        ):
            value = op.inputs[0] if need.is_control else need
        switch = value.op
        if switch is None or value.is_control or dependency_on(value, self._opaque) is not value:
            return need
        if switch.kind.name != "Switch" or switch.controls or switch in self._opaque:
            return value
        data, predicate = switch.inputs
        return (predicate, value.index) if data is predicate or self.is_effect_free(data) else value


def _advances_generator(op: Operation) -> bool:
    """Return whether running the node changes the numbers that its users get in the next run."""
    return (
        op.kind.has(Trait.UNOBSERVABLE) and is_seeded(op) and any(v.use_count for v in op.outputs)
    )
