"""Telling a graph's forward pass from its loss, its gradients and its updates of variables.

The answers are guesses, made for reports and for defaults. No rewrite may rely on them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from tfg_ir.analysis.effects import is_handle, is_update, takes_functions
from tfg_ir.dialect.graphs import Graph
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, forward_slice, post_order
from tfg_ir.ir.values import Value, constant_of, is_float

_GRADIENT_SCOPE = re.compile(r"(?:^|/)(?:gradients|gradient_tape)(?:_\d+)?/")
_GRADIENT_OP = re.compile(
    r"Grad(?:V\d)?$|BackpropFilter|^BroadcastGradientArgs$|^SymbolicGradient$"
)

# Their first input is the prediction, and the others describe the labels.
_LOSS_OPS = frozenset(
    {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "CTCLoss", "CTCLossV2"}
)
_LINEAR = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg", "Identity", "Cast")
_CLIPS = ("Maximum", "Minimum", "ClipByValue")
_LOGARITHMS = ("Log", "Log1p", "LogSoftmax")
_DISTANCES = ("SquaredDifference", "Square", "Pow", "Abs", "L2Loss")
_ADAPTERS = ("Identity", "Reshape", "Squeeze", "Cast")
_MAX_WRAPPERS = 12


def in_gradient_scope(op: Operation) -> bool:
    """Return whether the node has a name of the kind that TensorFlow gives to gradients."""
    return "grad" in op.name and _GRADIENT_SCOPE.search(op.name) is not None


def update_arithmetic(graph: Graph) -> set[Operation]:
    """Return the nodes that work out a variable's next value from its present one, as for a moving
    average, and those that give only the amount by which a variable changes."""
    found: set[Operation] = set()
    for update in (op for op in graph if is_update(op) and op.inputs):
        variable, given = update.inputs[0], [v.op for v in update.inputs[1:] if v.op]
        if not update.is_a("Assign", "AssignVariableOp"):
            found.update(op for op in given if all(map(is_update, op.users)))
        reading: set[Operation | None] = set()
        for op in post_order(given if update.kind.has(Trait.ASSIGNS) else (), _linear_producers):
            if any(value is variable or value.op in reading for value in op.inputs):
                reading.add(op)
                found.add(op)
    return found


def _linear_producers(op: Operation) -> list[Operation]:
    return [value.op for value in op.inputs if value.op] if op.is_a(*_LINEAR) else []


class Flow:
    """The tensors whose elements, and not merely whose shapes, follow from some sources."""

    def __init__(self, sources: Iterable[Value], passes: Callable[[Operation], bool]) -> None:
        def reads(op: Operation, value: Value) -> bool:
            return not op.kind.has(Trait.READS_SHAPE) and passes(op)

        self._sources = dict.fromkeys(sources)
        first = (op for value in self._sources for op in value.users if reads(op, value))
        self.ops = forward_slice(first, reads)

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and (value.op in self.ops or value in self._sources)


class Training:
    """What a graph does for the sake of training. `inputs` are the tensors that bring data in.

    A loss is found where a tensor that has passed through the weights is compared with one that
    has not, and the result is squared or summed. The first of the two is a prediction.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Value]) -> None:
        self._graph, self._inputs = graph, inputs

    @cached_property
    def backward_pass(self) -> Collection[Operation]:
        """The gradients and all that follows from them, if they end in an update of a variable.
        Gradients that do not, such as a saliency map, are a model's results."""
        if not any(map(is_update, self._graph)):
            return ()
        roots = [op for op in self._graph if in_gradient_scope(op)]
        if not roots and any(is_update(op) and "Apply" in op.kind.name for op in self._graph):
            roots = [op for op in self._graph if _starts_a_gradient(op)]
        found = forward_slice(roots, lambda _, value: _hands_on_gradients(value))
        return found if any(map(is_update, found)) else ()

    @cached_property
    def predictions(self) -> list[Value]:
        """The tensors that losses compare with labels, in the order of the graph."""
        compared = self._comparisons
        found = (self._unwrapped(compared[op]) for op in self._graph if op in compared)
        return list(dict.fromkeys(found))

    @cached_property
    def learned(self) -> Flow:
        """The tensors that depend on both the inputs and the weights."""
        return self._flow(value for op in self._weighted for value in op.outputs)

    @cached_property
    def from_predictions(self) -> Flow:
        return self._flow(self.predictions)

    @cached_property
    def from_labels(self) -> Flow:
        """The losses and the metrics, and whatever else needs the labels."""
        needed = _read_by(self._forward_pass)
        scores = [op for op in self.learned.ops if op.is_a("Equal", "InTopK", "InTopKV2")]
        given = _read_by([*self._loss_pieces, *scores])
        labels = [v for v in given if self._is_raw(v) and v not in needed]
        return self._flow([*labels, *(value for op in self._comparisons for value in op.outputs)])

    def is_for_training(self, op: Operation) -> bool:
        """Return whether the node is part of a loss, a metric or a gradient."""
        return op in self.backward_pass or op in self._loss_pieces or op in self.from_labels.ops

    # What depends on what

    def _flow(
        self, sources: Iterable[Value], passes: Callable[[Operation], bool] = lambda op: True
    ) -> Flow:
        backward = self.backward_pass
        return Flow(sources, lambda op: op not in backward and not is_update(op) and passes(op))

    @cached_property
    def _data(self) -> Flow:
        return self._flow(self._inputs)

    def _is_raw(self, value: Value) -> bool:
        return value in self._data and value not in self.learned

    @cached_property
    def _variables(self) -> list[Value]:
        """The variables. A graph that was dumped from the runtime gets them as arguments."""
        ops = (op for op in self._graph if op.kind.has(Trait.VARIABLE) or op.is_a("_Arg"))
        return [value for op in ops for value in op.outputs if is_handle(value)]

    @cached_property
    def _weighted(self) -> Collection[Operation]:
        """The nodes that combine data with weights."""
        data = self._data
        weights = self._flow(self._variables, lambda op: op not in data.ops)
        return {
            op: None
            for op in data.ops
            if any(v not in data and (v in weights or _is_layer_kind(op)) for v in op.inputs)
            and (not takes_functions(op.kind) or any(v in weights for v in op.inputs))
        }

    @cached_property
    def _layers(self) -> set[Operation]:
        """Those of them that cannot be part of a loss, as the sum with a weight decay can."""
        return {
            op
            for op in self._weighted
            if _is_layer_kind(op) or not any(value in self.learned for value in op.inputs)
        }

    @cached_property
    def _features(self) -> set[Value]:
        """The tensors that some layer needs."""
        return _read_by(backward_slice(self._layers, _is_only_an_order))

    @cached_property
    def _forward_pass(self) -> Collection[Operation]:
        return backward_slice((v.op for v in self.predictions if v.op), _is_only_an_order)

    @cached_property
    def _loss_pieces(self) -> set[Operation]:
        compared = (value for op in self._comparisons for value in op.outputs)
        losses = [*self._comparisons, *self._flow(compared, self._may_be_in_loss).ops]
        return set(backward_slice(losses, _is_only_an_order)).difference(self._forward_pass)

    # Finding the losses

    def _may_be_in_loss(self, op: Operation) -> bool:
        return op not in self._layers and any(map(is_float, op.outputs))

    @cached_property
    def _comparisons(self) -> dict[Operation, Value]:
        """The node at which each loss meets its labels, with the operand that the model gives."""
        if not (self._variables or any(op.kind.name in _LOSS_OPS for op in self._graph)):
            return {}
        tail = {op: None for op in self.learned.ops if self._may_be_in_loss(op)}
        meetings = {op: found for op in tail if (found := self._compared_by(op))}
        after = self._flow((v for op in meetings for v in op.outputs), tail.__contains__)
        sinks = [op for op in tail if not any(u in tail or u in self._layers for u in op.users)]
        sinks += [op for op in tail if op.kind.name in _LOSS_OPS]
        found_at: dict[Operation, Value] = {}

        def earlier(step: tuple[Operation, bool]) -> list[tuple[Operation, bool]]:
            op, is_summed = step[0], step[1] or self._sums(step[0])
            if is_summed and op in meetings:
                value, is_sure = meetings[op]
                # A mask or a weight is applied after the labels, and so is the choice of an action.
                is_picked = value.op is not None and _picks(value.op)
                if value not in after or (is_sure and not is_picked):
                    if is_sure or (self.backward_pass and not is_picked):
                        found_at[op] = value
                    return []
            return [(value.op, is_summed) for value in op.inputs if value.op in tail]

        for _ in post_order(((op, False) for op in sinks), earlier):
            pass
        return found_at

    def _sums(self, op: Operation) -> bool:
        """Return whether the node turns errors into a loss."""
        if op.kind.name in _LOSS_OPS:
            return True
        if not self.backward_pass:  # then it takes more to call something a loss
            return op.is_a("Mean", "Sum", "L2Loss")
        return op.kind.has(Trait.REDUCTION | Trait.CALL) or op.is_a(*_DISTANCES)

    def _compared_by(self, op: Operation) -> tuple[Value, bool] | None:
        """Return the operand that the node compares with labels, and whether the node has the sure
        form of a loss. One that has may compare with the model's own input, as an autoencoder's."""
        learned = [value for value in op.inputs if value in self.learned]
        if op.kind.name in _LOSS_OPS and op.inputs[0] in learned:
            return op.inputs[0], True
        if len(learned) != 1:
            return None
        (value,), raw = learned, list(filter(self._is_raw, op.inputs))
        has_labels = any(each not in self._features for each in raw)
        if op.is_a("Mul") and _is_in_sigmoid_cross_entropy(op, value):
            return value, True
        is_distance = op.is_a("SquaredDifference") or (
            op.is_a("Sub") and any(user.is_a(*_DISTANCES) for user in op.users)
        )
        is_entropy = op.is_a("Mul") and value.op is not None and value.op.is_a(*_LOGARITHMS)
        if (is_distance or is_entropy) and (has_labels or (raw and self.backward_pass)):
            return value, True
        return (value, False) if has_labels else None

    def _unwrapped(self, value: Value) -> Value:
        """Return a prediction without what the loss did to it first: reshaping it, or clipping it
        and taking its logarithm."""
        for _ in range(_MAX_WRAPPERS):
            op = value.op
            if op is None or not op.inputs:
                break
            if op.is_a(*_LOGARITHMS) and not _has_chosen_name(op):
                value = self._unclipped(op.inputs[0], _MAX_WRAPPERS // 2)
            elif op.is_a(*_ADAPTERS) and not _has_chosen_name(op) and not _follows_control_flow(op):
                value = op.inputs[0]
            else:
                break
        return value

    def _unclipped(self, value: Value, depth: int) -> Value:
        """Return the probabilities behind `p + epsilon`, `1 - p`, `p / (1 - p)` or `p / sum(p)`."""
        op = value.op
        if op is None or not depth or not op.is_a(*_LINEAR, *_CLIPS) or op in self._weighted:
            return value
        if op.is_a("Identity") and _has_chosen_name(op):
            return value
        cores = [self._unclipped(v, depth - 1) for v in op.inputs if v in self.learned]
        if op.is_a("RealDiv") and len(cores) == 2 and cores[0].op and cores[0].op.is_a("Softmax"):
            del cores[1]
        return cores[0] if len(set(cores)) == 1 else value


def _read_by(ops: Iterable[Operation]) -> set[Value]:
    return {value for op in ops if not op.kind.has(Trait.READS_SHAPE) for value in op.inputs}


def _is_only_an_order(value: Value) -> bool:
    """Return whether an edge carries none of a tensor's elements."""
    return value.is_control or (value.op is not None and value.op.kind.has(Trait.READS_SHAPE))


def _is_layer_kind(op: Operation) -> bool:
    is_product = op.kind.has(Trait.CONTRACTION | Trait.BATCH_NORM)
    return is_product or op.is_a("BiasAdd") or takes_functions(op.kind)


def _picks(op: Operation) -> bool:
    return op.kind.has(Trait.REDUCTION) or op.is_a("Gather", "GatherV2", "GatherNd")


def _follows_control_flow(op: Operation) -> bool:
    source = op.inputs[0].op
    return source is not None and source.kind.has(Trait.DATAFLOW | Trait.CONTROL_FLOW)


def _has_chosen_name(op: Operation) -> bool:
    """Return whether the node has another name than the one that its op gives it by default."""
    return op.name.rpartition("/")[2].rstrip("_0123456789") != op.kind.name.rstrip("0123456789")


def _is_in_sigmoid_cross_entropy(product: Operation, logits: Value) -> bool:
    """Return whether the product is that of `max(logits, 0) - logits * labels`."""
    firsts = (user.inputs[0].op for user in product.users if user.is_a("Sub"))
    return any(
        op and op.is_a("Select", "SelectV2", "Relu", "Maximum") and logits in op.inputs
        for op in firsts
    )


def _hands_on_gradients(value: Value) -> bool:
    # The gradient of a While gives the forward loop empty lists to keep its tensors in.
    return value.op is None or not (is_update(value.op) or value.op.is_a("EmptyTensorList"))


def _starts_a_gradient(op: Operation) -> bool:
    if _GRADIENT_OP.search(op.kind.name) or _is_seed(op):
        return True
    # The second output of an op that computes a loss is its gradient.
    return any(v.index == 1 and v.op and v.op.kind.name in _LOSS_OPS for v in op.inputs)


def _is_seed(op: Operation) -> bool:
    """Return whether the node is the scalar 1 with which the gradient of a loss starts."""
    if not op.is_a("Fill") or len(op.inputs) != 2 or not op.users:
        return False
    shape, filling = map(constant_of, op.inputs)
    if shape is None or shape.size or filling is None or filling.size != 1:
        return False
    # A guard against dividing by zero has such a 1 too.
    is_guard = len(op.users) == 1 and op.users[0].is_a("Select", "SelectV2")
    return is_float(op.output) and filling.numpy().item() == 1 and not is_guard
