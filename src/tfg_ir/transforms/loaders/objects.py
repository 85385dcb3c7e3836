"""Which object of the object graph a tensor of the main graph stands for."""

from __future__ import annotations

from contextlib import suppress

from tfg_ir.analysis.initializers import is_source
from tfg_ir.bundle import loader, object_graph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.object_graph import Capture
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import Error
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value, behind_identities, constant_of
from tfg_ir.runtime.lazy_tensors import AssetPath, Stored
from tfg_ir.runtime.restore import LoadedState

_LARGE_CONSTANT = 4096
"""A constant of so many stored elements becomes an object, so that the file has it only once."""


class Objects:
    """Matches the variables, tables, assets and constants of a main graph with their objects."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.metagraph = metagraph = bundle.metagraph()
        self.assets = loader.assets(metagraph)
        self.bound = object_graph.bound_objects(metagraph)
        """The object that each resource is passed to a traced function as."""
        self._constants = object_graph.constant_nodes(metagraph)
        self._state: LoadedState | None = None
        self._keys: dict[int, str] = {}
        self._resources: dict[int, ResourceKey] = {}
        with suppress(Error):  # without a checkpoint, no loader gives any results
            state = LoadedState(bundle, metagraph)
            state.initialize()
            if state.checkpoint is not None:
                self._keys = object_graph.variable_keys(metagraph, state.checkpoint)
            self._state = state
        self._by_key = {key: number for number, key in self._keys.items()}

    def stands_for(self, value: Value, capture: Capture) -> bool:
        """Return whether a tensor holds what the object graph passes for an object."""
        op, graph = value.op, self.metagraph.graph
        if op is None:
            return False
        if capture.kind == "constant":
            own = graph[capture.node].outputs if capture.node in graph else ()
            return any(each is value or constant_of(each) == constant_of(value) for each in own)
        if capture.kind == "asset":
            return op.is_a("ReadVariableOp") or op.name in self.assets
        if capture.kind != "variable":
            if not (is_source(op) or called_function(op, self.metagraph.module)):
                return False
            key = resource_key(op)  # the init op and each signature must mean the same one
            return self._resources.setdefault(capture.number, key) == key
        if not op.kind.has(Trait.VARIABLE):
            return False
        if capture.number not in self._keys:
            return True
        return self._stored_as(op) == self._keys[capture.number]

    def capture_for(self, op: Operation) -> Capture | None:
        """Return the object that a function can be passed in the place of a node, if any."""
        if op.is_a("Const") and not op.controls:
            tensor = constant_of(op.output)
            is_large = (
                tensor is not None
                and tensor.dtype.category == "float"
                and tensor.stored_count >= _LARGE_CONSTANT
            )
            number = self._constants.get(op.name, -1)
            return Capture(number, "constant", op.name) if number >= 0 or is_large else None
        if (filename := self._asset_of(op)) is not None:
            return object_graph.asset_capture(self.metagraph, filename)
        if len(op.outputs) != 1 or not is_source(op):
            return None
        found = self._by_key.get(self._stored_as(op), self.bound.get(resource_key(op)))
        capture = None if found is None else object_graph.capture(self.metagraph, found)
        return capture if capture and self.stands_for(op.output, capture) else None

    def _stored_as(self, op: Operation) -> str:
        """Return the key of the checkpoint whose value a variable has after loading, or nothing."""
        loaded = self._state.lazy_value(op) if self._state is not None else None
        return loaded.key if isinstance(loaded, Stored) else ""

    def _asset_of(self, op: Operation) -> str | None:
        """Return the file whose path a node gives, if it gives one."""
        if op.is_a("ReadVariableOp") and op.inputs and not op.controls and self._state is not None:
            variable = behind_identities(op.inputs[0]).op
            loaded = self._state.lazy_value(variable) if variable else None
            return loaded.filename if isinstance(loaded, AssetPath) else None
        return self.assets.get(op.name)
