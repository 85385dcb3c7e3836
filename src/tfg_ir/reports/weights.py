"""A model's constants and variables, by name. Nothing is read until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tfg_ir.dialect.graphs import Module, function_name
from tfg_ir.dialect.names import qualified_name
from tfg_ir.errors import EditError, Error
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.formats.checkpoint.base import OBJECT_GRAPH_KEY
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.types import DType, Shape
from tfg_ir.reports.variables import byte_size

CONSTANT, VARIABLE = "constant", "variable"


@dataclass(frozen=True)
class Weight:
    """A variable or a constant of a model, which is read only when its value is asked for."""

    name: str
    """A node, `node@function`, or a key of the checkpoint."""
    kind: str
    """`constant` or `variable`."""
    dtype: DType
    shape: Shape
    read: Callable[[], Tensor] = field(repr=False, compare=False)
    """Returns the value, or raises an error that says why there is none."""
    has_value: bool = True
    stored_as: tuple[Checkpoint, str] | None = field(default=None, repr=False, compare=False)
    """The checkpoint and the key that hold just this value, if any do."""

    def numpy(self) -> Array:
        """Return a read-only array. A splat is a broadcast view, which takes no memory."""
        return self.read().numpy()

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "dtype": self.dtype.name,
            "shape": None if self.shape is None else list(self.shape),
            "bytes": byte_size(self.dtype, self.shape),
            "has_value": self.has_value,
        }


def constants(module: Module) -> Iterable[Weight]:
    return constant_nodes(module).values()


def constant_nodes(module: Module) -> dict[Operation, Weight]:
    """Return the weight of each Const node, in the graph and in functions."""
    found = {}
    for graph in module.graphs:
        for op in graph.find("Const"):
            if tensor := op.attributes.typed("value", Tensor):
                name = qualified_name(op.name or "Const", function_name(graph))
                read = partial(_same, tensor)
                found[op] = Weight(name, CONSTANT, tensor.dtype, tensor.shape, read)
    return found


def as_weight(name: str, value: object) -> Weight:
    """Return a weight of that name, from another weight or from what NumPy takes for an array."""
    if isinstance(value, Weight):
        return replace(value, name=name)
    try:
        tensor = Tensor.of(value)
    except (Error, TypeError, ValueError):
        raise EditError(f"the weight {name!r} is not an array: {value!r:.60}") from None
    return Weight(name, CONSTANT, tensor.dtype, tensor.shape, partial(_same, tensor))


def _same(tensor: Tensor) -> Tensor:
    return tensor


def stored_variables(checkpoint: Checkpoint, besides: Collection[str] = ()) -> Iterator[Weight]:
    for key, entry in checkpoint.entries.items():
        if key != OBJECT_GRAPH_KEY and key not in besides:
            read = partial(checkpoint.read, key)
            yield Weight(
                key, VARIABLE, entry.dtype, entry.shape, read, entry.is_readable, (checkpoint, key)
            )


def by_name(weights: Iterable[Weight]) -> dict[str, Weight]:
    """Index weights by name. One whose name is taken, as it can be in a region, gets `#2` or the
    like after it."""
    named: dict[str, Weight] = {}
    allocator = NameAllocator(named, first=2, separator="#")
    for weight in weights:
        name = allocator.find(weight.name)
        named[name] = weight if name == weight.name else replace(weight, name=name)
    return named
