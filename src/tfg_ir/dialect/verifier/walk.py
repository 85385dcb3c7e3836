"""The order in which rules apply, and the rules that hold for every operation."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from tfg_ir.dialect.compatibility import are_compatible, have_one_dtype
from tfg_ir.dialect.diagnostics import Diagnostic, error, note, op_error
from tfg_ir.dialect.kinds import FUNC, GRAPH, MODULE, RETURN
from tfg_ir.dialect.verifier import containers, functional, regions
from tfg_ir.dialect.verifier.forms import FORMS, form_error
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL
from tfg_ir.ir.values import Value

Diagnostics = Iterator[Diagnostic]

_KEYWORDS = ("_mlir_assigned_device", "_mlir_device", "_mlir_name")


class Verifier:
    """One run over one operation. Diagnostics come lazily, in the order in which MLIR finds
    them."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._compatible = are_compatible if strict else have_one_dtype
        self._callers: list[Operation] = []
        """Well-formed functional control flow, to be checked against its functions at the end."""

    def all_diagnostics(self, root: Operation) -> list[Diagnostic]:
        return [*self._diagnostics(root), *self._call_diagnostics()]

    def first_diagnostics(self, root: Operation) -> list[Diagnostic]:
        if root.kind is not MODULE:
            return list(islice(chain(self._diagnostics(root), self._call_diagnostics()), 1))
        if found := self._own_error(root):
            return [found]
        block = root.regions[0].block
        isolated = [op for op in block.ops() if op.kind.has(Trait.ISOLATED)]
        others = [op for op in block.ops() if not op.kind.has(Trait.ISOLATED)]
        return (
            list(islice(self._block_diagnostics(block, others, generic_rules=False), 1))
            or [found for op in isolated for found in islice(self._diagnostics(op), 1)]
            or list(islice(chain(containers.redefinitions(block), self._call_diagnostics()), 1))
        )

    def _diagnostics(self, op: Operation) -> Diagnostics:
        found = self._own_error(op)
        if found is not None:
            yield found
        # MLIR asks for data before control only of a graph's or a function's own nodes.
        generic_rules = op.kind in (GRAPH, FUNC) or not self._strict
        for region in op.regions:
            for block in region.blocks:
                ops = block.ops()
                yield from self._block_diagnostics(block, ops, generic_rules)
                if self._strict and generic_rules:
                    yield from _empty_keyword_diagnostics(ops)
                if op.kind is MODULE:
                    yield from containers.redefinitions(block)
        if found is None and op.kind.full_name in FORMS and op.control is not None:
            if not op.kind.name.endswith("Region"):
                self._callers.append(op)
            elif found := regions.edge_error(op, self._compatible):
                yield found

    def _own_error(self, op: Operation) -> Diagnostic | None:
        kind = op.kind
        if kind.full_name not in FORMS:
            return None
        if found := form_error(op, self._strict):
            return found
        if kind is MODULE:
            return containers.module_error(op)
        if kind is FUNC:
            return containers.function_error(op, self._compatible)
        if kind is RETURN:
            return containers.return_error(op)
        return regions.region_op_error(op) if kind.name.endswith("Region") else None

    def _call_diagnostics(self) -> Diagnostics:
        for op in self._callers:
            if found := functional.call_error(op, self._compatible, self._strict):
                yield found

    def _block_diagnostics(
        self, block: Block, ops: list[Operation], generic_rules: bool
    ) -> Diagnostics:
        """Yield the diagnostics of a block's operations."""
        # This loop sees every node of a model, so it calls nothing for one that is in order.
        for op in ops:
            is_suspect = False
            for value in op.inputs:
                producer = value.op
                if producer is None or producer.block is not block or value.type is CONTROL:
                    is_suspect = True
                    break
            for value in op.controls:
                producer = value.op
                if producer is None or producer.block is not block or value.type is not CONTROL:
                    is_suspect = True
                    break
            for value in op.outputs:
                if value.type is CONTROL:
                    is_suspect = True
            if is_suspect and (found := (generic_rules and _order_error(op)) or _scope_error(op)):
                yield found
            if op.regions or op.kind.full_name in FORMS:
                yield from self._diagnostics(op)


def _empty_keyword_diagnostics(ops: list[Operation]) -> Diagnostics:
    """Yield an error for each empty name or device, which the parser leaves among the
    attributes."""
    assigned_device, device, name = _KEYWORDS
    for op in ops:
        entries = op.attributes.entries
        if assigned_device in entries or device in entries or name in entries:
            for key in _KEYWORDS:
                if op.attributes.get(key) is StringAttr(""):
                    advice = "Only insert this attribute when it has a value"
                    yield op_error(op, f"{key} has empty value. {advice}")


def _order_error(op: Operation) -> Diagnostic | None:
    if op.kind.dialect != "tfg":
        return None
    for side, values in (("input", op.operands), ("result", op.results)):
        for index in range(1, len(values)):
            if values[index - 1].type is CONTROL and values[index].type is not CONTROL:
                return op_error(
                    op,
                    f"found non-control {side} in position #{index} "
                    f"after control {side} in position #{index - 1}",
                )
    return None


def _scope_error(op: Operation) -> Diagnostic | None:
    for index, value in enumerate(op.operands):
        if value.block is not op.block and (found := _capture_error(op, index, value)):
            return found
    return None


def _capture_error(op: Operation, index: int, value: Value) -> Diagnostic | None:
    barrier = None
    for outer in op.ancestors():
        if barrier is None and outer.kind.has(Trait.ISOLATED):
            barrier = outer
        if outer.block is not None and outer.block is value.block:
            if barrier is None:
                return None
            reason = note(barrier, "required by region isolation constraints")
            return op_error(op, "using value defined outside the region", [reason])
    if value.block is None:
        return error(op, f"operand #{index}, {value.name!r}, comes from an erased operation")
    return error(op, f"operand #{index} does not dominate this use")
