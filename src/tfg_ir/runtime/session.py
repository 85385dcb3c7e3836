"""A model as TensorFlow's loader leaves it: restored, initialized and ready to run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.bundle import loader
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.dialect.resources import resource_key
from tfg_ir.errors import EvaluationError
from tfg_ir.formats.files import PathLike
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import RESOURCE, DType
from tfg_ir.ir.values import Value
from tfg_ir.runtime.evaluator import Evaluator
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.runtime.state import State, TableContents
from tfg_ir.runtime.vocabulary import read_vocabulary

Feeds = Mapping[Value, Array]


class Session:
    """A loaded model that can be run. Each run starts afresh from the checkpoint. `init` names
    nodes to run in place of the model's own init op. If there is no init op, what is initialized
    depends on the `outputs` that will be fetched; by default those are the signatures'."""

    def __init__(
        self,
        bundle: ModelBundle,
        metagraph: MetaGraph,
        checkpoint: PathLike | None = None,
        init: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        self.bundle, self.metagraph, self.graph = bundle, metagraph, metagraph.graph
        self.checkpoint, self.init, self._outputs = checkpoint, init, outputs

    @cached_property
    def restored(self) -> LoadedState:
        return LoadedState(self.bundle, self.metagraph, self.checkpoint)

    @cached_property
    def init_ops(self) -> list[Operation]:
        if self.init is not None:
            return [self.graph[split_tensor_name(name)[0]] for name in self.init]
        metagraph, names = self.metagraph, self._outputs
        outputs = None if names is None else loader.nodes_named(metagraph, names)
        return loader.initialization(metagraph, self.bundle.format.is_folder, outputs).ops

    @cached_property
    def assets(self) -> dict[Value, Array]:
        """The paths that the loader feeds."""
        named = loader.assets(self.metagraph) if self.bundle.folder else {}
        return {
            self.graph.tensor(node): np.asarray(os.fsencode(self.bundle.asset(name)), object)
            for node, name in named.items()
        }

    def reached(self, roots: Iterable[Operation], feeds: Iterable[Value]) -> list[Operation]:
        """Return all that running the roots may run, in regions and functions too."""
        nodes = backward_slice(roots, {*feeds, *self.assets}.__contains__)
        functions = CallGraph(self.metagraph.module).reachable(nodes)
        return [op for outer in (*nodes, *functions) for op in outer.walk()]

    def needed(self, outputs: Iterable[Value], feeds: Iterable[Value]) -> list[Operation]:
        fed = {*feeds, *self.assets}
        return self.reached((v.op for v in outputs if v.op and v not in fed), fed)

    def has_state(self, outputs: Iterable[Value], feeds: Iterable[Value]) -> bool:
        """Return whether the outputs can depend on restoring and initializing."""
        kinds = {op.kind for op in self.needed(outputs, feeds)}
        declared = (arg for kind in kinds if kind.definition for arg in kind.definition.outputs)
        return any(arg.is_ref or arg.dtype is RESOURCE for arg in declared)

    def run(self, feeds: Feeds, outputs: Sequence[Value]) -> list[Array]:
        feeds = {**self.assets, **feeds}
        if not self.has_state(outputs, feeds):
            return Evaluator(self.metagraph.module).run(feeds, outputs)
        paths = {x.item() for x in feeds.values() if x.dtype.kind == "O" and x.size == 1}

        def vocabulary(path: bytes, op: Operation, keys: DType, values: DType) -> TableContents:
            if path not in paths:
                reason = f"the file {os.fsdecode(path)!r} is not an asset of the model"
                raise EvaluationError(f"{reason}; feed its path to have it read")
            return read_vocabulary(os.fsdecode(path), op, keys, values)

        evaluator = Evaluator(self.metagraph.module, State(self.restored, self._table, vocabulary))
        for op in self.init_ops:
            evaluator.run(feeds, [], [op])
        return evaluator.run(feeds, outputs)

    def _table(self, table: Operation) -> TableContents | None:
        lazy_values = self.restored.restored_tables.get(resource_key(table))
        return None if lazy_values is None else (lazy_values[0].load(), lazy_values[1].load())
