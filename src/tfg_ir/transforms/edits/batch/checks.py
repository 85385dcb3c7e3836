"""Collecting the repairs of a whole module, or naming the node that cannot be repaired."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from tfg_ir.analysis.shapes.lists import (
    ELEMENT_SHAPE_INPUT,
    ITEM_WRITES,
    ROW_WRITES,
    is_followed,
    is_list_op,
)
from tfg_ir.analysis.shapes.propagation import Activation
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.calls import FAMILIES, FOR, WHILE
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import EditError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, dependencies, forward_slice
from tfg_ir.ir.types import format_shape
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import UNKNOWN, Dims, declared, known_sizes, replaced
from tfg_ir.transforms.edits.batch.custom_ops import first_to_doubt
from tfg_ir.transforms.edits.batch.origins import Origins
from tfg_ir.transforms.edits.batch.planner import BAKED, MIXES, OPAQUE
from tfg_ir.transforms.edits.batch.plans import Offset, Repair, Repeat, Rescale, SetAttribute
from tfg_ir.transforms.edits.batch.propagation import BatchPropagation
from tfg_ir.transforms.edits.batch.sizes import (
    batch_axes,
    batch_term,
    fact_for_batch,
    for_batch,
    is_batched,
    is_same_layout,
    outer_size,
)
from tfg_ir.transforms.edits.strip_checks import REPORTING

_MAX_SUSPECTS = 64


class OpaqueBatchError(EditError):
    """The batch cannot be followed through a node, which may well take another one."""


class BatchCheck:
    """Raises `EditError` unless the repairs that it finds make the module take any batch."""

    def __init__(
        self, propagation: BatchPropagation, graphs: Mapping[Graph, Activation], boundary: Boundary
    ) -> None:
        self._propagation, self._graphs, self._boundary = propagation, graphs, boundary
        self.old = propagation.old
        self.facts = {v: fact for each in graphs.values() for v, fact in each.facts.items()}
        self.repairs: dict[Operation, list[Repair]] = {}
        self.combining: list[Operation] = []
        """The nodes that combine the examples of a batch, as they did before."""

        self.custom: list[Operation] = []
        """The custom ops that are given the batch, which cannot be followed through them."""
        self._origins = Origins(propagation, self.facts, self.repairs)
        self._gathers: set[Operation] = set()
        """The gathers whose indices count over the batch by themselves."""

        nodes = [(op, graphs[g]) for g in graphs for op in propagation.scan.order[g.body]]
        for op, activation in nodes:
            self._check_node(op, activation)
        for op, activation in nodes:
            self._check_joins(op, activation)
        self._check_custom_ops()
        self._check_origins()
        self._check_combining()
        self._check_outputs()

    def _refuse(self, op: Operation, problem: str, detail: str = "") -> NoReturn:
        error = OpaqueBatchError if problem == OPAQUE else EditError
        problem += detail
        batched = [
            self.facts[v] for v in op.inputs if v in self.facts and is_batched(self.facts[v])
        ]
        for fact in batched[:1]:
            shape = format_shape(known_sizes(fact_for_batch(fact, self.old).dims))
            problem += f" (its input {shape} has the batch on axis {batch_axes(fact.shape)[0]})"
        raise error(f"{op.kind.name} {problem}", node=op.name or (op.parent or op).name)

    def _add(self, op: Operation, *repairs: Repair) -> None:
        for repair in repairs:
            if repair not in (known := self.repairs.setdefault(op, [])):
                known.append(repair)

    def _of(self, values: Sequence[Value]) -> list[Fact]:
        return [self.facts.get(value) or Fact(value.dtype) for value in values]

    # Each node

    def _check_node(self, op: Operation, activation: Activation) -> None:
        propagation = self._propagation
        if is_list_op(op):
            self._check_list_op(op, activation)
        elif op.regions:
            if any(map(propagation.has_batch, self._of(dependencies(op)))):
                self._refuse(op, "has regions, which must be turned into functions first")
        elif op in propagation.scan.callees:
            family = FAMILIES.get(op.kind)
            if any(map(is_batched, self._of(op.inputs[: family.selectors if family else 0]))):
                self._refuse(op, "takes one branch for all examples")
        elif not op.kind.has(Trait.MERGE | Trait.TERMINATOR):
            inputs = self._of(op.inputs)
            plan = propagation.plan(op, inputs)
            if plan.problem == OPAQUE and not op.kind.is_standard:
                self.custom.append(op)
            elif plan.problem:
                self._refuse(op, plan.problem)
            lists = [fact for fact in inputs if fact.held and propagation.has_batch(fact)]
            if lists and not set(lists) <= set(plan.outputs):
                self._refuse(op, OPAQUE)
            for planned, found in zip(plan.outputs, self._of(op.outputs)):
                if is_batched(planned) and batch_axes(planned.shape) != batch_axes(found.shape):
                    self._refuse(op, "is an input, or changes its shape inside a loop")
            self._add(op, *plan.repairs)
            if plan.combines:
                self.combining.append(op)

    def _check_list_op(self, op: Operation, activation: Activation) -> None:
        name, inputs = op.kind.name, self._of(op.inputs)
        written = ITEM_WRITES.get(name, ROW_WRITES.get(name))
        contents = self._propagation.contents_for(op, activation)
        for slot, fact in enumerate(inputs):
            if is_batched(fact) and (slot != written or contents is None):
                self._refuse(op, OPAQUE)
            if is_batched(fact) and name in ROW_WRITES and batch_term(fact.dims[0]):
                self._refuse(op, "makes a list of the examples, whose length is baked in")
        element = contents.element if contents else None
        if contents is None or element is None or not is_batched(element):
            return
        if not is_followed(op):
            self._refuse(op, OPAQUE)
        axis = batch_axes(element.shape)[0]
        if (slot := ELEMENT_SHAPE_INPUT.get(name, -1)) >= 0 and inputs[slot].rank == 1:
            if inputs[slot].size != element.rank:
                self._refuse(op, OPAQUE)
            size = inputs[slot].items[axis]
            # An element that is read before any is written gets its shape from the list.
            is_optional = not (name == "TensorListReserve" and contents.is_read_by_item)
            if size != -1 and not batch_term(size):
                self._add(op, Rescale(slot, axis, is_optional, is_unknown=size is UNKNOWN))
        elif (given := declared(op.attrs.get("element_shape"))) and len(given) == element.rank:
            self._add(op, SetAttribute("element_shape", replaced(given, axis, element.dims[axis])))

    # Where paths meet

    def _check_joins(self, op: Operation, activation: Activation) -> None:
        if is_list_op(op) and (contents := self._propagation.contents_for(op, activation)):
            shape = contents.element.shape if contents.element else None
            if op.kind.name in ITEM_WRITES:
                self._meet(op, op, ITEM_WRITES[op.kind.name], shape)
            elif op.kind.name in ROW_WRITES:
                self._meet(
                    op, op, ROW_WRITES[op.kind.name], None if shape is None else (UNKNOWN, *shape)
                )
        elif op.kind.has(Trait.MERGE) and op.outputs:
            for slot, value in enumerate(op.inputs):
                # A loop's Merge must read its Enter and its NextIteration directly.
                inner = (
                    value.op
                    if value.op and value.op.kind.has(Trait.ENTER | Trait.NEXT_ITERATION)
                    else None
                )
                self._meet(op, inner or op, 0 if inner else slot, self.facts[op.outputs[0]].shape)
                self._meet_lists(op, value, op.outputs[0])
        elif op in self._propagation.scan.callees and op.kind in FAMILIES:
            for holder, slot, output in self._sources_of_outputs(op):
                self._meet(op, holder, slot, self.facts[output].shape)
                self._meet_lists(op, holder.inputs[slot], output)
        elif op in self._propagation.scan.callees:
            for value, output in zip(self._propagation.scan.callees[op][0].returned, op.outputs):
                if is_batched(self._of([value])[0]) and not is_batched(self.facts[output]):
                    self._refuse(op, OPAQUE)

    def _sources_of_outputs(self, op: Operation) -> Iterator[tuple[Operation, int, Value]]:
        """Yield each operand that may become an output of control flow, with that output."""
        family, functions = FAMILIES[op.kind], self._propagation.scan.callees[op]
        for output in op.outputs:
            if family in (WHILE, FOR):
                yield op, family.selectors + output.index, output
            for function in functions[-1:] if family is WHILE else functions:
                if function in self._graphs:
                    yield function.terminator, output.index, output

    def _meet(self, op: Operation, holder: Operation, slot: int, wanted: Dims | None) -> None:
        """Check that an input of `holder` has the batch just where `op` needs it."""
        given = self._of([holder.inputs[slot]])[0].shape
        if not set(batch_axes(given)) <= set(batch_axes(wanted)):
            self._refuse(op, "joins tensors that differ in where they have the batch")
        for axis in batch_axes(wanted):
            assert wanted is not None
            if given is None or len(given) != len(wanted):
                self._refuse(op, OPAQUE)
            if not batch_term(given[axis]):
                if given[axis] != for_batch(wanted[axis], self.old):
                    self._refuse(op, BAKED)
                self._add(holder, Repeat(slot, axis, wanted[axis]))
            elif not is_same_layout(given[axis], wanted[axis]):
                self._refuse(op, MIXES)

    def _meet_lists(self, op: Operation, value: Value, output: Value) -> None:
        given, result = self._of([value, output])
        if (
            given.held
            and self._propagation.has_batch(given)
            and given.held[-1:] != result.held[-1:]
        ):
            self._refuse(op, OPAQUE)

    # The whole module

    def _check_custom_ops(self) -> None:
        calls = self._propagation.scan.callees
        if doubted := first_to_doubt(self.custom, calls, self.facts, self.old):
            before = backward_slice([doubted])
            culprit = next(op for op in self.custom if op in before)
            name = doubted.name or doubted.kind.name
            self._refuse(culprit, OPAQUE, f", and {name!r} may hold the old batch size")

    def _check_origins(self) -> None:
        """Check that each tensor that is to be repeated is the same for all of the old examples."""
        origins = self._origins
        counted: set[tuple[Operation, int]] = set()
        for op, repairs in self.repairs.items():
            for offset in [repair for repair in repairs if isinstance(repair, Offset)]:
                if origins.follows_batch_size(op.inputs[1]):
                    repairs.remove(offset)
                    self._gathers.add(op)
                elif self.old > 1:
                    counted.add(origins.offsets_of(op, offset) or self._refuse(op, BAKED))
        for op, repairs in self.repairs.items() if self.old > 1 else ():
            for repair in repairs:
                if isinstance(repair, Repeat) and (op, repair.slot) not in counted:
                    value = op.inputs[repair.slot]
                    if not origins.is_uniform(value, repair.axis, repair.size):
                        name = repr(value.name) if value.op else "an argument"
                        self._refuse(
                            op, f"reads {name}, which may differ between the {self.old} examples"
                        )

    def _check_combining(self) -> None:
        """Refuse what newly combines examples, or may count on how many there are."""
        if self.old == 1:
            self.combining += self._origins.counters
        if not self._matters(self.combining):
            self.combining = []
            return
        culprit = self.combining[0]
        for op in self.combining[:_MAX_SUSPECTS]:
            if self._matters([op]):
                culprit = op
                break
        self.combining = [culprit]
        if self.old == 1:
            self._refuse(culprit, MIXES)
        if any(isinstance(each, Repeat) for repairs in self.repairs.values() for each in repairs):
            self._refuse(
                culprit, f"combines the examples, and constants are for {self.old} of them"
            )

    def _matters(self, ops: Sequence[Operation]) -> bool:
        """Return whether anything but an assertion or a log depends on what these nodes compute."""
        pivots: set[Operation | None] = set()
        for op in forward_slice(ops, self._depends_on):
            # The guard of an assertion in TensorFlow 1 leaves copies of its predicate unread.
            is_copy = op.kind.has(Trait.FORWARDS | Trait.MERGE)
            if (op.is_a("Switch") and len(set(op.inputs)) == 1) or (
                is_copy and any(value.op in pivots for value in op.inputs)
            ):
                pivots.add(op)
            elif op.kind.name not in REPORTING and (not op.outputs or self._is_output(op)):
                return True
        return False

    def _depends_on(self, user: Operation, value: Value) -> bool:
        is_offset = user in self._gathers and value is not user.inputs[0]
        return not is_offset and self._origins.depends_on(user, value)

    def _is_output(self, op: Operation) -> bool:
        graph = self._propagation.scan.module.graph
        return graph is not None and op.block is graph.body and op.name in self._boundary.outputs

    def _check_outputs(self) -> None:
        """Refuse an output whose examples would be interleaved, if it had only one."""
        interleaved = {
            value.op: None
            for value, fact in self.facts.items()
            if self.old == 1 and value.op and any(outer_size(n) != 1 for n in fact.shape or ())
        }
        for output in filter(self._is_output, interleaved):
            causes = backward_slice([output], lambda value: value.op not in interleaved)
            first = next(op for op in interleaved if op in causes)
            self._refuse(first, f"would interleave the examples in the output {output.name!r}")
