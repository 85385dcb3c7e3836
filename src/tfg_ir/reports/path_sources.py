"""Who chooses the paths in each use of a model: a loader, a caller or the graph itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tfg_ir.analysis.effects import is_handle, is_ref, is_simple_kind
from tfg_ir.analysis.paths import (
    UNKNOWN_PATH,
    Contents,
    PathSource,
    PathTracer,
    TracedPath,
    with_text,
)
from tfg_ir.bundle import loader
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.object_graph import captures
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.dialect.references import Holder, Role
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.values import Value
from tfg_ir.reports.reachability import Purpose, Use

_Variables = set[ResourceKey] | None
"""The variables that a handle may stand for, or `None` if it may be any."""

_BY_CAPTURE = {"": PathSource.CALLER, "asset": PathSource.ASSET}
_OTHER_RESOURCES = ("Iterator", "IteratorV2", "TensorArrayV3", "StackV2")


class _UseTracer(PathTracer):
    """The paths in one use of a model. `held_by` says what variables hold, if that is known."""

    def __init__(
        self,
        module: Module,
        reached: Iterable[Operation],
        held_by: Callable[[_Variables], list[TracedPath]] | None = None,
    ) -> None:
        super().__init__(module, (inner for op in reached for inner in op.walk()))
        self._held_by = held_by
        self._fed: dict[Value, list[TracedPath]] = {}
        self._always_fed: set[Value] = set()

    def feed(self, values: Iterable[Value], source: PathSource, *, always: bool = False) -> None:
        """Note who may give these tensors their strings. With `always`, their own are not used."""
        for value in values:
            self._fed.setdefault(value, []).append(TracedPath(source))
            if always:
                self._always_fed.add(value)

    def contents(self, value: Value) -> Contents:
        fed, op = self._fed.get(value, []), value.op
        if value in self._always_fed or (fed and op is None and value not in self.passed):
            return Contents(fed)
        if op is not None and op.kind.has(Trait.REQUIRED_INPUT):
            return Contents(fed or [TracedPath(PathSource.CALLER)])
        if op is not None and op.kind.name.startswith("MatchingFiles"):
            return Contents(fed, None)  # a pattern may match a link that leads anywhere
        if is_ref(value) or (op is not None and op.is_a("ReadVariableOp") and op.inputs):
            handle = value if op is None or is_ref(value) else op.inputs[0]
            held = self._held_by(self.variables(handle)) if self._held_by else [UNKNOWN_PATH]
            return Contents([*fed, *held])
        paths, sources = super().contents(value)
        return Contents([*fed, *paths], sources)

    def variables(self, handle: Value) -> _Variables:
        def earlier(value: Value) -> Sequence[Value]:
            if value.op is not None and value.op.kind.has(Trait.FORWARDS):
                return value.op.inputs
            return self.passed.get(value) or ()

        keys = set()
        for value in post_order([handle], earlier):
            op = value.op
            if value in self._fed:
                return None
            if op is not None and op.kind.has(Trait.VARIABLE):
                keys.add(resource_key(op))
            elif op is not None and (op.kind.has(Trait.TABLE) or op.is_a(*_OTHER_RESOURCES)):
                continue
            elif not earlier(value):
                return None
        return keys


class PathSources:
    """Follows the paths in one metagraph back to loaders, callers and constants."""

    def __init__(self, metagraph: MetaGraph, is_saved_model: bool, uses: Sequence[Use]) -> None:
        self._metagraph, self._is_saved_model, self._uses = metagraph, is_saved_model, uses
        self._tracers: dict[Use | None, _UseTracer] = {}

    def paths(self, value: Value, use: Use | None) -> Iterable[TracedPath]:
        """Return all that a tensor may hold in a use or, for `None`, if a caller runs any node."""
        if use not in self._tracers:
            self._tracers[use] = (
                self._tracer(use, reads_variables=True) if use else self._of_any_run()
            )
        return self._tracers[use].paths(value)

    # Variables, in which the main graph of TensorFlow 2 keeps the paths of assets

    def _held_by(self, variables: _Variables) -> list[TracedPath]:
        """Return all that the uses of the main graph may store in these variables."""
        # Without a saver, a loader makes its own, which may restore any variable.
        if not variables or not self._metagraph.saver.restore_op:
            return [UNKNOWN_PATH]
        found: list[TracedPath] = []
        for op, tracer, written in self._stores:
            if written is None or not variables.isdisjoint(written):
                is_plain = op.is_a("Assign", "AssignVariableOp") and len(op.inputs) == 2
                found += tracer.paths(op.inputs[1]) if is_plain else [UNKNOWN_PATH]
        return found or [UNKNOWN_PATH]

    @cached_property
    def _stores(self) -> list[tuple[Operation, _UseTracer, _Variables]]:
        """Each node that may store text in a variable, once for each use that runs it."""
        uses = (use for use in self._uses if use.purpose is not Purpose.OBJECTS)
        return [
            (op, tracer, tracer.variables(handle))
            for tracer in (self._tracer(use, reads_variables=False) for use in uses)
            for op in tracer.writers("variable")
            if with_text(op.inputs) and not is_simple_kind(op.kind)
            if not op.kind.has(Trait.INTRINSIC | Trait.READS_VARIABLE)
            for handle in filter(is_handle, op.inputs)
        ]

    # What each use feeds

    def _of_any_run(self) -> _UseTracer:
        module = self._metagraph.module
        tracer = _UseTracer(module, module.graphs, self._held_by)
        tracer.feed(self._placeholders, PathSource.CALLER)
        tracer.feed((a for f in module.functions for a in f.arguments), PathSource.CALLER)
        return tracer

    def _tracer(self, use: Use, *, reads_variables: bool) -> _UseTracer:
        metagraph, purpose = self._metagraph, use.purpose
        # The object graph's variables are not the main graph's, whatever their names.
        held_by = self._held_by if reads_variables and purpose is not Purpose.OBJECTS else None
        tracer = _UseTracer(metagraph.module, use.reached, held_by)
        if purpose in (Purpose.RESTORING, Purpose.SAVING, Purpose.ANYTHING):
            prefix = self._tensors([metagraph.saver.filename_tensor])
            tracer.feed(prefix, PathSource.CHECKPOINT, always=True)
        if self._is_saved_model and purpose in (
            Purpose.RESTORING,
            Purpose.INITIALIZING,
            Purpose.ANYTHING,
        ):
            # Python's loader feeds assets to the init op, but not to the restore op.
            tracer.feed(self._assets, PathSource.ASSET, always=purpose is not Purpose.RESTORING)
        if purpose is Purpose.FETCHING and not metagraph.callable_signatures:
            tracer.feed(self._placeholders, PathSource.CALLER)
        # What any signature takes is never the loader's alone.
        tracer.feed(self._signature_inputs, PathSource.CALLER)
        for function in (root for root in use.roots if isinstance(root, Function)):
            kinds = [capture.kind for capture in captures(metagraph, function.name)]
            for argument in reversed(function.arguments):
                kind = kinds.pop() if kinds else ""
                tracer.feed([argument], _BY_CAPTURE.get(kind, PathSource.UNKNOWN))
        return tracer

    @cached_property
    def _placeholders(self) -> list[Value]:
        ops = self._metagraph.module.graph or ()
        return [value for op in ops if op.kind.has(Trait.PLACEHOLDER) for value in op.outputs]

    @cached_property
    def _assets(self) -> list[Value]:
        """The tensors that are fed the paths of assets. Of a node with several outputs, only one
        would be."""
        ops = loader.nodes_named(self._metagraph, loader.assets(self._metagraph))
        return [op.output for op in ops if len(op.outputs) == 1]

    @cached_property
    def _signature_inputs(self) -> list[Value]:
        references = self._metagraph.references()
        return self._tensors(
            r.name for r in references if r.holder is Holder.SIGNATURE and r.role is Role.FED
        )

    def _tensors(self, names: Iterable[str]) -> list[Value]:
        graph, found = self._metagraph.module.graph, list[Value]()
        for node, index in map(split_tensor_name, names):
            if graph is not None and node in graph:
                found += graph[node].outputs[index : index + 1]
        return found
