"""Finding the nodes that a tensor of strings reaches unchanged, in called functions too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tfg_ir.dialect.calls import bindings, is_call_or_control_flow
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value

_COLLECTING = ("Concat", "Gather", "Select", "TensorArray", "TensorList")
"""The prefixes of the other ops whose results hold elements of their operands."""


class StringReaders:
    """Follows a tensor's strings through calls, control flow and the ops that only move them."""

    def __init__(self, source: Value, module: Module) -> None:
        self.uses: list[tuple[Operation, int]] = []
        """Each node that is given some of the strings, with the position of that input."""
        self.passed: dict[Value, Value] = {}
        """For each argument of a function that is called on the way, what it is first given."""
        self._module = module
        self._calls = defaultdict[Function, dict[Operation, None]](dict)
        self._seen = {source}
        pending = [source]
        for value in pending:
            for user, slot in value.uses:
                if slot >= 0:
                    self.uses.append((user, slot))
                    found = {v: None for v in self._successors(user, slot) if v not in self._seen}
                    self._seen.update(found)
                    pending += found

    def _successors(self, op: Operation, slot: int) -> Iterator[Value]:
        if op.kind.has(Trait.TERMINATOR):
            if isinstance(function := op.parent, Function):
                yield from (call.outputs[slot] for call in self._calls[function])
        elif is_call_or_control_flow(op, self._module):
            yield from self._enter(op, slot)
        elif op.is_a("IdentityN"):
            yield from op.outputs[slot : slot + 1]
        elif op.kind.has(Trait.MAY_ALIAS | Trait.FORWARDS) or op.kind.name.startswith(_COLLECTING):
            # A list is a variant, and the float that a TensorArray passes on stands for it.
            yield from (v for v in op.outputs if v.dtype and not v.dtype.name.startswith("int"))

    def _enter(self, call: Operation, slot: int) -> Iterator[Value]:
        for binding in bindings(call, self._module):
            slots, function = binding.callee.slots, binding.function
            if slot not in slots:
                continue
            for argument, position in zip(binding.arguments, slots):
                self.passed.setdefault(argument, call.inputs[position])
            yield binding.arguments[slots.index(slot)]
            if binding.callee.gives_outputs:
                self._calls[function][call] = None
                yield from (
                    v for v, own in zip(call.outputs, function.returned) if own in self._seen
                )
