"""Which uses of a model may run a node. When in doubt, a use does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.bundle.loader import nodes_named, possible_loading_ops, restore_ops
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.object_graph import loading_functions
from tfg_ir.dialect.graphs import Function
from tfg_ir.dialect.references import Role
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice


def output_nodes(metagraph: MetaGraph) -> dict[str, list[Operation]]:
    """Return the nodes that each signature fetches or, if there is none, the likely outputs."""
    graph, signatures = metagraph.module.graph, metagraph.callable_signatures
    if graph is None:
        return {}
    if not signatures:
        from tfg_ir.analysis.inputs_outputs import likely_outputs

        return {"likely outputs": [value.op for value in likely_outputs(graph) if value.op]}
    return {
        f"signature {key}": nodes_named(
            metagraph, (name for info in signature.outputs.values() for name in info.tensors)
        )
        for key, signature in signatures.items()
    }


class Purpose(Enum):
    RESTORING = auto()
    INITIALIZING = auto()
    SAVING = auto()
    FETCHING = auto()
    """A call of a signature, or a run for the likely outputs."""
    OBJECTS = auto()
    """A call of one of the object graph's functions, by `tf.saved_model.load` or by its user."""
    ANYTHING = auto()
    """A run of nodes that a caller names, with the feeds that the loader gives."""


@dataclass(eq=False)
class Use:
    """One way in which a model is run."""

    name: str
    purpose: Purpose
    roots: list[Operation]
    reached: dict[Operation, None]
    """The nodes of the main graph, and the functions, that it may run."""

    def runs(self, op: Operation) -> bool:
        """Return whether it may run the node. All of a function or a region counts as run:
        TensorFlow keeps what has effects."""
        return any(around in self.reached for around in (op, *op.ancestors()))


class Reachability:
    """The known uses of one metagraph."""

    def __init__(self, metagraph: MetaGraph, is_saved_model: bool) -> None:
        self._metagraph, self._module = metagraph, metagraph.module
        self._calls = CallGraph(self._module)
        self.uses = [
            Use(name, purpose, roots, self.reached_from(roots))
            for name, purpose, roots in self._roots(is_saved_model)
        ]

    def uses_of(self, op: Operation) -> list[Use]:
        """Return the uses of the model that may run the node."""
        return [use for use in self.uses if use.runs(op)]

    def reached_from(self, roots: Sequence[Operation]) -> dict[Operation, None]:
        nodes = backward_slice(root for root in roots if not isinstance(root, Function))
        return nodes | dict.fromkeys(self._calls.reachable([*roots, *nodes], swaps=True))

    def _roots(self, is_saved_model: bool) -> Iterator[tuple[str, Purpose, list[Operation]]]:
        metagraph = self._metagraph
        if self._module.graph is not None:
            restoring = restore_ops(metagraph)
            # The restore op may be the init op as well, and then it is there twice.
            others = Counter(possible_loading_ops(metagraph, is_saved_model)) - Counter(restoring)
            yield "loading", Purpose.RESTORING, restoring
            yield "loading", Purpose.INITIALIZING, list(others)
        yield "loading", Purpose.OBJECTS, self._functions(loading_functions(metagraph))
        for name, nodes in output_nodes(metagraph).items():
            yield name, Purpose.FETCHING, nodes
        if self._module.graph is not None:
            yield "saving", Purpose.SAVING, nodes_named(metagraph, [metagraph.saver.save_tensor])
        called = (ref.name for ref in metagraph.references() if ref.role is Role.CALLED)
        yield "object methods", Purpose.OBJECTS, self._functions(called)

    def _functions(self, names: Iterable[str]) -> list[Operation]:
        return [function for function in map(self._module.function, names) if function]
