"""Finding where a SavedModel's main graph does not do what its object graph does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.initializers import is_source
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.bundle import loader, object_graph
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.object_graph import TracedSignature
from tfg_ir.bundle.traced_signatures import is_written
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError, Error, NotFoundError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.values import Value, behind_identities
from tfg_ir.transforms.loaders.extraction import extract_signature, is_same_function
from tfg_ir.transforms.loaders.objects import Objects


def lost_constants(metagraph: MetaGraph) -> Iterator[str]:
    """Yield a description of each constant object whose node no longer has a value."""
    graph = metagraph.graph
    for name in object_graph.constant_nodes(metagraph):
        if name not in graph or not graph[name].is_a("Const"):
            yield f"{name!r} is no longer a constant"


class Comparison:
    """Compares a main graph with the one that TensorFlow would write for the object graph.

    A signature whose function was extracted from the main graph is compared by extracting it again.
    """

    def __init__(self, bundle: ModelBundle) -> None:
        self.metagraph = bundle.metagraph()
        self.graph = self.metagraph.graph
        self.effects = Effects(self.metagraph.module)
        self.objects = Objects(bundle)
        self.ours = self.metagraph.callable_signatures
        self.theirs = object_graph.traced_signatures(self.metagraph)
        # The init op comes first, since it settles which table is which.
        self.in_init_op = list(self._in_init_op())
        self.in_loading = [*self.in_init_op, *lost_constants(self.metagraph)]
        """The differences that belong to no signature."""
        found = {key: self._differences(key) for key in sorted({*self.ours, *self.theirs})}
        self.in_signatures = {key: listed for key, listed in found.items() if listed}
        """The differences of each signature that has any."""

    def inherits(self, key: str, before: Comparison) -> bool:
        """Return whether a signature differs only as it did in the model that was read."""
        if key in self.theirs and self.theirs[key].is_extracted:
            return False
        is_old = set(self.in_signatures[key]) <= set(before.in_signatures.get(key, ()))
        return is_old and self.ours.get(key) == before.ours.get(key)

    def traced_like(self, key: str) -> TracedSignature | None:
        """Return a signature of the object graph, of any key, that does what this one does."""
        same = (each for each in self.theirs.values() if not any(self._in_signature(key, each)))
        return next(same, None)

    def _differences(self, key: str) -> list[str]:
        if key in self.ours and key in self.theirs:
            return list(self._in_signature(key, self.theirs[key]))
        return ["it is new" if key in self.ours else "it is gone"]

    def _in_signature(self, key: str, traced: TracedSignature) -> Iterator[str]:
        if traced.is_extracted:
            if not self._is_up_to_date(key, traced):
                yield "its function is out of date"
            return
        signature = self.ours[key]
        sides = (signature.inputs, traced.inputs), (signature.outputs, traced.outputs)
        if any(sorted(infos) != sorted(keys) for infos, keys in sides):
            yield "the keys differ"
            return
        try:
            fed, fetched = (
                [self.graph.tensor(name) for key in keys for name in infos[key].tensors]
                for infos, keys in sides
            )
        except Error:
            yield "a tensor is missing"
            return
        for name, value in zip(traced.inputs, fed):
            if name in traced.shapes and recorded_shape(value) != traced.shapes[name]:
                yield f"{name!r} has another shape"
        inputs = {value.op for value in fed if value.op}
        results = [behind_identities(value, inputs) for value in fetched]
        call = results[0].op if results else None
        if call is None:
            return
        if self._callee(call) != traced.function or results != list(call.outputs):
            yield "the outputs are not those of the traced function"
            return
        if [behind_identities(value, inputs) for value in call.inputs[: len(fed)]] != fed:
            yield "the inputs do not go straight to the traced function"
        yield from self._in_captures(call, call.inputs[len(fed) :])
        running = backward_slice((v.op for v in fetched if v.op), lambda v: v.op in inputs)
        if not all(op is call or self._only_provides(op) for op in running):
            yield "other nodes with effects run"

    def _is_up_to_date(self, key: str, traced: TracedSignature) -> bool:
        """Return whether extracting a signature again would give the function that it has."""
        try:
            function, new = extract_signature(self.objects, key, traced.function)
        except (EditError, NotFoundError):
            return False
        old = self.metagraph.module.function(traced.function)
        is_same = old is not None and is_same_function(old, function)
        return is_same and is_written(self.metagraph, traced.number, new)

    def _in_captures(self, call: Operation, given: Sequence[Value]) -> Iterator[str]:
        captures = object_graph.captures(self.metagraph, self._callee(call))
        if len(captures) != len(given):
            yield "a function is passed other values"
            return
        for capture, value in zip(captures, given):
            if not self.objects.stands_for(behind_identities(value), capture):
                yield f"the {capture.kind or 'object'} numbered {capture.number} has changed"

    def _in_init_op(self) -> Iterator[str]:
        uncalled = dict.fromkeys(object_graph.initializer_functions(self.metagraph))
        initializers = set(uncalled)
        for op in backward_slice(loader.init_ops(self.metagraph, is_saved_model=True)):
            if (callee := self._callee(op)) in initializers:
                uncalled.pop(callee, None)
                for difference in self._in_captures(op, op.inputs):
                    yield f"in the init op, {difference}"
            elif not (self._only_provides(op) or self._stores_asset(op)):
                yield "the init op does more than fill tables"
        for function in filter(None, map(self.metagraph.module.function, uncalled)):
            if not all(map(self.effects.is_removable, function)):
                yield "the init op no longer fills every table"

    def _only_provides(self, op: Operation) -> bool:
        return is_source(op) or self.effects.is_removable(op)

    def _stores_asset(self, op: Operation) -> bool:
        is_assignment = op.is_a("AssignVariableOp") and op.inputs
        source = behind_identities(op.inputs[-1]).op if is_assignment else None
        return source is not None and source.name in self.objects.assets

    def _callee(self, op: Operation) -> str:
        function = called_function(op, self.metagraph.module)
        return function.name if function else ""
