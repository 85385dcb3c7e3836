"""Educated guesses at where a graph without a signature is fed and fetched."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from tfg_ir.analysis.constants import Constants
from tfg_ir.analysis.effects import is_handle, is_update, takes_functions
from tfg_ir.analysis.frames import TOP, Frames
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.analysis.training import Training, in_gradient_scope, update_arithmetic
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.symbols import is_legacy_call
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, forward_slice
from tfg_ir.ir.types import STRING
from tfg_ir.ir.values import Value
from tfg_ir.ops.dangers import CHECKPOINT_WRITERS

_HOUSEKEEPING_NAME = re.compile(
    r"(?:^|/)(?:save|report_uninitialized_\w+|Initializer)(?:_\d+)?/|^saver_filename$"
)
_HOUSEKEEPING_OP = re.compile(
    r"Summary|^Save|^Restore|Initializ|^Assert$|^NoOp$|^PrintV2$|^QueueEnqueue|^_(?:Retval|Send)$"
)
_GIVES_BATCHES = re.compile(r"IteratorGetNext(?:Sync)?$|QueueDequeue|(?:(?:Ordered)?Map)?Unstage")
# These read a statistic or a picture that was made for them. A histogram reads a tensor as it is.
_DISPLAYS = re.compile(r"(?:Write)?(?:Scalar|Image|Audio)Summary")
_DECISIONS = ("Softmax", "Sigmoid", "ArgMax")
_NEVER_RESULTS = Trait.PLACEHOLDER | Trait.SWITCH | Trait.VARIABLE


def likely_inputs(graph: Graph) -> list[Value]:
    """Return the placeholders, apart from the saver's."""
    return Interface(graph).placeholders


def likely_outputs(graph: Graph) -> list[Value]:
    """Return the tensors that a user most likely fetches, the likeliest first."""
    return Interface(graph).outputs


class Interface:
    """The likely inputs and outputs of a graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def placeholders(self) -> list[Value]:
        """The placeholders, apart from the saver's."""
        ops = (op for op in self._graph if op.kind.has(Trait.PLACEHOLDER) and op.outputs)
        return [op.outputs[0] for op in ops if not self._is_for_saving(op)]

    @cached_property
    def inputs(self) -> list[Value]:
        """The placeholders, and the tensors that the outputs take from a dataset or a queue. Those
        that only training needs come last."""
        needed = self._inputs_of(self.outputs)
        found = [*self.placeholders, *(value for value in self._batches if value in needed)]
        return sorted(found, key=self.training_only.__contains__)

    @cached_property
    def unused(self) -> list[Value]:
        """The placeholders that no node reads."""
        return [value for value in self.placeholders if value.op and not value.op.users]

    @cached_property
    def outputs(self) -> list[Value]:
        """The results that can be fetched. Those of the forward pass come before the losses."""
        return list(
            dict.fromkeys([*self._forward_results, *self._losses] or self._unread_results())
        )

    @cached_property
    def training_only(self) -> set[Value]:
        """The outputs that need labels, and the inputs that no other output needs."""
        if not self._forward_results:
            return set()
        needed = self._inputs_of(self._forward_results)
        return {*self._losses, *set(self._sources).difference(needed, self.unused)}

    @cached_property
    def undefined_results(self) -> list[Operation]:
        """The last nodes of the graph whose ops have no definition, and so no known outputs."""
        module = self._graph.module
        return [
            op
            for op in self._graph
            if op.kind.definition is None and not op.outputs and op in self._fed and not op.users
            if not (self._is_housekeeping(op) or (module and is_legacy_call(op, module)))
        ]

    # Inputs

    @cached_property
    def _batches(self) -> list[Value]:
        """The tensors that come from a dataset or a queue, or from the runtime's own caller."""
        ops = (op for op in self._graph if _GIVES_BATCHES.match(op.kind.name) or op.is_a("_Arg"))
        return [value for op in ops for value in op.outputs if not is_handle(value)]

    @cached_property
    def _sources(self) -> list[Value]:
        return [*self.placeholders, *self._batches]

    @cached_property
    def _fed(self) -> Collection[Operation]:
        """The nodes that the inputs flow into, along data edges alone."""
        return forward_slice((op for v in self._sources for op in v.users), lambda *_: True)

    def _inputs_of(self, outputs: Iterable[Value]) -> set[Value]:
        # A default that the model computes lets a caller skip the first layers, but need not.
        starts = {
            value
            for value in self._sources
            if not (value.op and any(v in self._training.learned for v in value.op.inputs))
        }
        ops = backward_slice((value.op for value in outputs if value.op), starts.__contains__)
        return {value for op in ops for value in op.inputs}

    # The outputs of a graph that has a loss

    @cached_property
    def _training(self) -> Training:
        # A scalar number is a setting, such as a learning rate, unless there is nothing else.
        data = [v for v in self._sources if v.dtype is STRING or recorded_shape(v) != ()]
        return Training(self._graph, data or self._sources)

    @cached_property
    def _forward_results(self) -> list[Value]:
        """What feeds the losses, what follows from that without labels, and then other results."""
        training = self._training
        if not training.predictions:
            return []
        following: list[Value] = []
        others: list[Value] = []
        for op in self._graph:
            if op not in training.learned.ops or training.is_for_training(op):
                continue
            is_last = self._is_last(op, training.is_for_training) and not self._is_by_product(op)
            if op in training.from_predictions.ops:
                is_result = op.is_a(*_DECISIONS) or (is_last and not self._casts_for_a_metric(op))
                following += op.outputs[:1] if is_result else ()
            elif is_last and not op.users:
                others += op.outputs[:1]
        found = filter(self._can_be_fetched, [*training.predictions, *following, *others])
        return list(dict.fromkeys(found))

    def _casts_for_a_metric(self, op: Operation) -> bool:
        """Return whether the node only gives the labels' dtype to a tensor that is offered too."""
        is_cast = op.is_a("Cast") and any(v.op and v.op.is_a(*_DECISIONS) for v in op.inputs)
        return is_cast and any(map(self._training.is_for_training, op.users))

    @cached_property
    def _losses(self) -> list[Value]:
        """The losses and the metrics."""
        if not self._forward_results:
            return []
        training = self._training
        found = [
            op.outputs[0]
            for op in self._graph
            if op in training.from_labels.ops and op in training.learned.ops and op.outputs
            if any(user.is_a("ScalarSummary") for user in op.users)
            or (self._is_last(op) and not self._is_by_product(op))
        ]
        return list(filter(self._can_be_fetched, found))

    # The outputs of any graph

    def _unread_results(self) -> list[Value]:
        """Return the results that nothing reads but training, saving and logging. If any of them
        depend on an input, return only those."""
        last = [
            op for op in self._graph if self._is_last(op) and self._can_be_fetched(op.outputs[0])
        ]
        if not self.placeholders and not self._training.backward_pass:
            fed = last  # such a graph may well be run for what its variables hold
        else:
            fed = [op for op in last if op in self._fed] or last
        plain = [op for op in fed if not (self._is_by_product(op) or op.kind.has(Trait.EXIT))]
        return [op.outputs[0] for op in plain or fed]

    def _is_last(
        self, op: Operation, ignores: Callable[[Operation], bool] = lambda op: False
    ) -> bool:
        """Return whether the node computes a result that the model itself does not go on with."""
        for value in op.results:
            for user, slot in value.use_list or ():
                is_condition = slot == 0 and user.is_a("Assert")
                if is_condition or not (self._is_housekeeping(user) or ignores(user)):
                    return False
        if not op.outputs or op.kind is MISSING or op.kind.has(_NEVER_RESULTS):
            return False
        if op.is_a("Const", "ReadVariableOp", "_Arg") or self._is_housekeeping(op):
            return False
        if _is_left_over(op):
            return False
        if op not in self._fed and any(map(is_update, op.users)):
            return False  # it is an initial value
        if any(value.dtype and is_handle(value) for value in op.inputs):
            reads = op.kind.has(Trait.READS_TABLE | Trait.READS_VARIABLE)
            return op in self._fed and (reads or takes_functions(op.kind))
        return True

    def _is_by_product(self, op: Operation) -> bool:
        """Return whether the node is computed for a summary or for a variable's next value."""
        return op in self._update_arithmetic or any(
            _DISPLAYS.match(user.kind.name) for user in op.users
        )

    def _can_be_fetched(self, value: Value) -> bool:
        if value.dtype is not None and value.dtype.base.category in ("resource", "variant"):
            return False
        return self._frames is None or self._frames.of(value) == TOP

    @cached_property
    def _frames(self) -> Frames | None:
        if not any(op.kind.has(Trait.DATAFLOW) for op in self._graph):
            return None
        taken = Constants().propagate(self._graph).taken
        return Frames(lambda value: value.op in taken and taken[value.op] == value.index)

    @cached_property
    def _update_arithmetic(self) -> set[Operation]:
        return update_arithmetic(self._graph)

    @cached_property
    def _saver(self) -> Collection[Operation]:
        """The nodes that make up the path to which a saver writes, or that hand it back."""

        def is_text(value: Value) -> bool:
            return value.dtype is STRING

        paths = (v.op for op in self._graph.find(CHECKPOINT_WRITERS) for v in op.inputs[:1] if v.op)
        sources = backward_slice(paths, lambda value: not is_text(value))
        return forward_slice(sources, lambda op, _: any(map(is_text, op.outputs)))

    def _is_housekeeping(self, op: Operation) -> bool:
        if _HOUSEKEEPING_OP.search(op.kind.name) or is_update(op):
            return True
        return (
            in_gradient_scope(op) or op in self._training.backward_pass or self._is_for_saving(op)
        )

    def _is_for_saving(self, op: Operation) -> bool:
        return op in self._saver or _HOUSEKEEPING_NAME.search(op.name) is not None


def _is_left_over(op: Operation) -> bool:
    """Return whether the node is an output that TensorFlow gave a loop or a branch for its own
    use: a counter, a pivot, or a state that the model does not use."""
    source = op.inputs[0].op if op.is_a("Identity") and op.inputs else None
    if source is None or source.kind.has(Trait.SWITCH):
        return source is not None
    if not (source.kind.has(Trait.CONTROL_FLOW) and op.name.startswith(f"{source.name}/Identity")):
        return False
    return any(sibling.users for sibling in source.users)
