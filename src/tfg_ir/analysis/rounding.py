"""Which inexact ops of constants can be computed now, with no change beyond rounding.

`log(8192) / log(2)` is 13 in TensorFlow, and a little more in NumPy. Leaving the `ceil` after it
in the graph would not help: the logarithms themselves must be left to TensorFlow.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, islice

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import is_simple_kind
from tfg_ir.dialect.calls import bindings, is_loop
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.errors import EvaluationError, LimitError
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.types import element_count
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.ops.kernels import has_kernel
from tfg_ir.ops.kernels.rounding import may_differ
from tfg_ir.ops.kernels.trials import Estimate, Trials, UnstableError
from tfg_ir.ops.traits import ops_with

_SPARE_ELEMENTS = 2**16
_MAX_SPLAT_ELEMENTS = 2**22
_REMEMBERED_ELEMENTS = 2**12
_SEARCH_STEPS = 16
_DISCRETE = ("bool", "int", "uint", "qint", "quint", "string")
# Their results are not floats, but rounding does not change them.
_BLIND_OPS = (*ops_with(Trait.READS_SHAPE), "IsNan", "IsInf", "IsFinite", "ZerosLike")
_PASSING = Trait.VIEW | Trait.CALL | Trait.CONTROL_FLOW


def is_computable(kind: OpKind) -> bool:
    """Return whether an op's outputs can be worked out from constant inputs."""
    is_special = kind.has(Trait.DATAFLOW | Trait.PLACEHOLDER)
    return not is_special and is_simple_kind(kind) and has_kernel(kind)


class Rounding:
    """Tries out, on the constant parts of a graph, the results that TensorFlow might have.

    Each connected part is tried when it is first asked about. Rewrites may go on meanwhile: a node
    that has become constant since it was looked at only makes the answers more careful.
    """

    def __init__(
        self,
        module: Module | None,
        opaque: Container[Operation],
        is_output: Callable[[Operation], bool],
        calls: CallGraph,
    ) -> None:
        self._module, self._opaque, self._is_output, self._calls = module, opaque, is_output, calls
        self._trials = Trials()
        self._is_affected: dict[Operation, bool | None] = {}
        """Whether a constant node may be inexact or read what is. `None` for other nodes."""
        self._exact: dict[Value, Estimate] = {}
        """Small values that several parts may need."""
        self._tried: set[Operation] = set()
        self._computed: set[Operation] = set()
        self._kept: set[Operation | None] = set()
        self._sources: set[Value] = set()
        self._differing: set[Value] = set()
        self._far: set[Value] = set()
        self._moved: set[Value] = set()
        """The values that differ in some trial by more than the sign of a zero."""
        self._leads_to_step: dict[Value, bool] = {}

    def is_harmless(self, op: Operation) -> bool:
        """Return whether our result for an inexact node of constants can replace TensorFlow's."""
        if op not in self._tried:
            self._is_affected[op] = True
            ops = self._part_of(op)
            self._tried.update(ops)
            unstable = self._try(ops)
            values = [value for node in ops for value in node.outputs]
            unstable += (value for value in values if value in self._far and self._leaves(value))
            unstable += self._leading_to_steps([v for v in values if v in self._moved])
            self._kept |= self._sources_of(unstable)
        return op in self._computed and op not in self._kept

    def assume_exact(self, value: Value, tensor: Tensor) -> None:
        """Take a value that has been computed exactly as a Const, so that it is not tried."""
        if value.op is not None:
            self._is_affected[value.op] = False
            self._exact[value] = Estimate(tensor.numpy())
            self._computed.add(value.op)

    def _leaves(self, value: Value) -> bool:
        is_read = not self._computed.issuperset(value.users)
        return is_read or not value.use_list or bool(value.op and self._is_output(value.op))

    def _classify(self, root: Operation) -> bool | None:
        known = self._is_affected

        def is_candidate(op: Operation) -> bool:
            is_constant = op.kind.name == "Const" or (op.inputs and is_computable(op.kind))
            return bool(is_constant) and op not in self._opaque

        def unknown_inputs(op: Operation) -> list[Operation]:
            is_open = op not in known and is_candidate(op)
            return [v.op for v in op.inputs if v.op and v.op not in known] if is_open else []

        for op in post_order([] if root in known else [root], unknown_inputs):
            given = [known.get(value.op) if value.op else None for value in op.inputs]
            if None in given or not is_candidate(op):
                known[op] = None
            else:
                is_inexact = (
                    given and may_differ(op.kind) and not all(map(_is_discrete, op.outputs))
                )
                known[op] = bool(is_inexact) or any(given)
        return known[root]

    def _part_of(self, root: Operation) -> list[Operation]:
        """Return, in order, the nodes that rounding connects with one, and all that they need."""

        def neighbours(op: Operation) -> Iterator[Operation]:
            users = (user for value in op.outputs for user in value.users)
            around = chain(filter(None, (value.op for value in op.inputs)), users)
            return (other for other in around if self._classify(other))

        def needs(op: Operation) -> Iterator[Operation]:
            return (value.op for value in op.inputs if value.op and value not in self._exact)

        return list(post_order(list(post_order([root], neighbours)), needs))

    def _try(self, ops: list[Operation]) -> list[Value]:
        """Evaluate the nodes. Return the inputs of those whose results rounding decides."""
        unstable: list[Value] = []
        readers = Counter(value for op in ops for value in op.inputs)
        known = {value: self._exact[value] for value in readers if value in self._exact}
        for op in ops:
            try:
                results = _evaluate(op, known, self._trials)
            except UnstableError:
                unstable += op.inputs
                results = []
            if results:
                self._computed.add(op)
            for value, estimate in zip(op.outputs, results):
                known[value] = estimate
                if not self._classify(op) and estimate.array.size <= _REMEMBERED_ELEMENTS:
                    self._exact[value] = estimate
            readers.subtract(op.inputs)
            for value in (*op.inputs, *op.outputs):
                done = None if readers[value] else known.pop(value, None)
                if done is not None and done.trials is not None:
                    self._record(value, done)
        return unstable

    def _record(self, value: Value, estimate: Estimate) -> None:
        """Note how a value differs, once its readers have been evaluated. How far it does matters
        only if it leaves the part."""
        is_equal, is_close = estimate.compare() if self._leaves(value) else (True, True)
        self._differing.add(value)
        for values, belongs in (
            (self._sources, estimate.is_source),
            (self._moved, not is_equal),
            (self._far, not is_close),
        ):
            if belongs:
                values.add(value)

    def _sources_of(self, values: Iterable[Value]) -> set[Operation | None]:
        """Return the inexact nodes whose differences reach these values."""
        found = _reachable(
            self._differing.intersection(values),
            lambda value: self._differing.intersection(value.op.inputs if value.op else ()),
        )
        return {value.op for value in found & self._sources}

    def _leading_to_steps(self, starts: list[Value]) -> set[Value]:
        """Return the values that reach a step at run time, other than through a layer."""
        earlier: defaultdict[Value, list[Value]] = defaultdict(list)
        before_steps: list[Value] = []

        def later(value: Value) -> Iterator[Value]:
            if value in self._leads_to_step and value.op not in self._computed:
                before_steps.extend([value] * self._leads_to_step[value])
                return
            for user, slot in value.uses:
                if slot < 0 or user in self._computed or user.is_a(*_BLIND_OPS):
                    continue
                if user.kind.has(Trait.CONTRACTION) or self._follows_a_layer(user):
                    continue
                if _is_step(user):
                    before_steps.append(value)
                    continue
                for result in self._results(user, slot):
                    if not _is_discrete(result):
                        earlier[result].append(value)
                        yield result

        searched = _reachable(starts, later)
        found = _reachable(before_steps, earlier.__getitem__)
        self._leads_to_step.update((value, value in found) for value in searched)
        return found

    def _follows_a_layer(self, op: Operation) -> bool:
        """Return whether an operand comes from a convolution or a matrix product at run time.
        TensorFlow's own rounding of those varies, so no step after them can be relied on."""
        pending = [op]
        for node in islice(pending, _SEARCH_STEPS):
            if node.kind.has(Trait.CONTRACTION):
                return True
            if not node.kind.has(Trait.CALL | Trait.CONTROL_FLOW | Trait.TERMINATOR):
                floats = (v.op for v in node.inputs[:_SEARCH_STEPS] if not _is_discrete(v))
                pending += (found for found in floats if found and found not in self._computed)
        return False

    def _results(self, user: Operation, slot: int) -> Iterator[Value]:
        """Yield the values that an input goes into, in this graph or in another."""
        parent = user.parent if user.kind.has(Trait.TERMINATOR) else None
        if isinstance(parent, Function):
            for call in self._calls.call_sites.get(parent, ()):
                yield from call.outputs[slot : slot + 1]
                if is_loop(call):
                    yield from self._arguments(call, slot + len(call.inputs) - len(call.outputs))
            return
        holder = parent or user
        arguments = list(self._arguments(holder, slot))
        yield from arguments
        if not arguments:
            yield from holder.outputs
            yield from (value for region in holder.regions for value in region.block.arguments)

    def _arguments(self, call: Operation, slot: int) -> Iterator[Value]:
        for binding in bindings(call, self._module) if self._module else ():
            if slot in binding.callee.slots:
                yield binding.arguments[slot - binding.callee.slots.start]
        if is_loop(call) and not call.regions and slot >= len(call.inputs) - len(call.outputs):
            yield call.outputs[slot - len(call.inputs)]


def _evaluate(op: Operation, known: dict[Value, Estimate], trials: Trials) -> list[Estimate]:
    """Return the outputs; none if they are too large to fold, or cannot be computed."""
    try:
        if not op.inputs:
            tensor = constant_of(op.outputs[0]) if op.outputs else None
            is_small = tensor and tensor.size - tensor.stored_count <= _MAX_SPLAT_ELEMENTS
            return [Estimate(tensor.numpy())] if tensor and is_small else []
        if not all(value in known for value in op.inputs):
            return []
        inputs = [known[value] for value in op.inputs]
        most = sum(x.array.size for x in inputs) + _SPARE_ELEMENTS
        if any((element_count(value.shape) or 0) > most for value in op.outputs):
            return []
        return trials.evaluate(op.kind, inputs, op.attributes, most)
    except UnstableError:
        raise
    except (EvaluationError, LimitError):
        return []


def _is_discrete(value: Value) -> bool:
    return value.is_control or (value.dtype is not None and value.dtype.category in _DISCRETE)


def _is_step(op: Operation) -> bool:
    if op.kind.has(Trait.STEP):
        return True
    is_passing = op.kind.has(_PASSING) or not op.kind.is_standard or op.is_a("IdentityN")
    return not is_passing and any(map(_is_discrete, op.outputs))


def _reachable(starts: Iterable[Value], step: Callable[[Value], Iterable[Value]]) -> set[Value]:
    return set(post_order(list(starts), step))
