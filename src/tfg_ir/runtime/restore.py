"""The values that a model's variables and tables have once TensorFlow has loaded it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from tfg_ir.bundle import loader, object_graph
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.resources import declared_type, resource_key
from tfg_ir.errors import Error, FormatError
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.formats.files import PathLike
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType
from tfg_ir.messages import option
from tfg_ir.runtime.init_interpreter import InitInterpreter
from tfg_ir.runtime.lazy_tensors import AssetPath, LazyTensor, Stored, Unknown


class LoadedState(Mapping[Operation, Tensor]):
    """Values by variable op. Each is read, and its checksum tested, when it is asked for.

    Looking up a variable that has no value raises an error that says why.
    """

    def __init__(
        self, bundle: ModelBundle, metagraph: MetaGraph, checkpoint: PathLike | None = None
    ) -> None:
        self.bundle = bundle
        self.metagraph = metagraph
        self.checkpoint = loader.find_checkpoint(bundle, checkpoint)
        self.assets = loader.assets(metagraph)
        self.interpreter = InitInterpreter(metagraph.module)
        self.variables = [op for op in metagraph.graph if op.kind.has(Trait.VARIABLE)]
        """Every variable node of the main graph, with or without a value."""
        restore_ops = loader.restore_ops(metagraph)
        self.interpreter.run(restore_ops, {}, self._stored)
        self.restored_tables = dict(self.interpreter.tables)
        """The keys and values that the checkpoint gives to mutable tables."""
        self.restored_otherwise = dict(self.interpreter.not_followed)
        """The other resources that restoring changes, such as iterators, and by which node."""
        has_saver = restore_ops and metagraph.saver.restore_op
        if self.checkpoint is not None and not has_saver:
            self._restore_without_saver(self.checkpoint)

    def initialize(self, outputs: Iterable[Operation] | None = None) -> loader.Initialization:
        """Run the init op, so that variables have the values that it leaves, and return it."""
        graph = self.metagraph.graph
        found = loader.initialization(self.metagraph, self.bundle.format.is_folder, outputs)
        feeds = {graph.tensor(node): AssetPath(node, name) for node, name in self.assets.items()}
        self.interpreter.run(found.ops, feeds)
        return found

    def lazy_value(self, variable: Operation) -> LazyTensor:
        found = self.interpreter.variables.get(resource_key(variable))
        if found is not None:
            return found
        if self.checkpoint is None:
            return self._no_checkpoint()
        return Unknown("neither the saver nor the init op gives it a value", self.bundle.name)

    def prefetch(self, ops: Iterable[Operation]) -> None:
        """Start to read the variables among these nodes, in the background."""
        if self.checkpoint is not None:
            values = (self.lazy_value(op) for op in ops if op.kind.has(Trait.VARIABLE))
            keys = {value.key: None for value in values if isinstance(value, Stored)}
            self.checkpoint.prefetch(filter(self.checkpoint.entries.__contains__, keys))

    def size(self, variable: Operation) -> int:
        """Return a variable's size in bytes, from the checkpoint's index."""
        with self._naming(variable):
            return self.lazy_value(variable).nbytes

    def __getitem__(self, variable: Operation) -> Tensor:
        with self._naming(variable):
            tensor, declared = self.lazy_value(variable).load(), declared_type(variable)
            shape = tensor.shape if declared.shape is None else declared.shape
            if not shapes_agree(shape, tensor.shape) or tensor.dtype is not declared.dtype:
                raise FormatError(
                    f"its value is {tensor.dtype.name}{list(tensor.shape)}, "
                    f"but the graph has {declared.dtype.name}{list(shape)}",
                    file=self.checkpoint.index_file if self.checkpoint else None,
                )
        return tensor

    def __contains__(self, variable: object) -> bool:
        return (
            isinstance(variable, Operation)
            and variable.kind.has(Trait.VARIABLE)
            and not isinstance(self.lazy_value(variable), Unknown | AssetPath)
        )

    def __iter__(self) -> Iterator[Operation]:
        return filter(self.__contains__, self.variables)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @contextmanager
    def _naming(self, variable: Operation) -> Iterator[None]:
        try:
            yield
        except Error as error:
            prefix = f"variable {variable.name!r}: "
            if not error.message.startswith(prefix):
                error.message = prefix + re.sub("^variable ", "stored as ", error.message)
                error.args = (error.message,)
            error.file = error.file or self.bundle.name
            raise

    def _no_checkpoint(self) -> Unknown:
        prefix = loader.own_prefix(self.bundle)
        if self.bundle.folder is not None:
            reason = f"the checkpoint is missing; name one with {option('checkpoint')}"
            return Unknown(reason, f"{prefix}.index")
        if prefix is not None and prefix.is_file():
            return Unknown("this is not a checkpoint, or is cut short", str(prefix))
        return Unknown(
            f"it needs a checkpoint; name one with {option('checkpoint')}", self.bundle.name
        )

    def _stored(self, key: str, dtype: DType, part: str = "") -> LazyTensor:
        if self.checkpoint is None:
            return self._no_checkpoint()
        if key not in self.checkpoint.entries:
            # As for TensorFlow's `Saver`, an object-based checkpoint serves a graph of names.
            key = self._keys_by_name.get(key, key)
        return Stored(self.checkpoint, key, dtype, part)

    @cached_property
    def _keys_by_name(self) -> dict[str, str]:
        return object_graph.keys_by_name(self.checkpoint) if self.checkpoint else {}

    def _restore_without_saver(self, checkpoint: Checkpoint) -> None:
        """Restore through the object graph if there is one, and else by name, as a new saver
        would."""
        by_object = object_graph.keys_by_object(self.metagraph, checkpoint)
        parts = loader.variable_slices(self.metagraph)
        for op in self.variables:
            key, dtype = resource_key(op), declared_type(op).dtype
            if key in by_object:
                lazy_value = self._stored(by_object[key], dtype)
            elif op.name in parts:
                whole, extent = parts[op.name]
                lazy_value = self._stored(whole, dtype, extent)
            else:
                is_shared = op.name not in checkpoint.entries and key.name in checkpoint.entries
                lazy_value = self._stored(key.name if is_shared else op.name, dtype)
            self.interpreter.variables.setdefault(key, lazy_value)
