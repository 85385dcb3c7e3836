"""All that is wrong with a model: in its graphs, and in what names them from outside."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from enum import Enum, auto
from functools import cached_property
from itertools import chain

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.frames import frame_problems
from tfg_ir.analysis.validity import diagnostics
from tfg_ir.bundle.endpoints import Endpoints
from tfg_ir.bundle.loader import nodes_named, possible_loading_ops
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.boundary import Boundary, defaults_of
from tfg_ir.dialect.diagnostics import Diagnostic, error, warning
from tfg_ir.dialect.graphs import Graph, Module, declared_name
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.dialect.references import Reference, Role
from tfg_ir.dialect.verifier import verify
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, bulk_allocation
from tfg_ir.messages import counted
from tfg_ir.reports.side_files import SideFileChecks


class Check(Enum):
    STRUCTURE = auto()
    """Nodes against their definitions, inputs, names, cycles, and what names nodes from outside."""
    FRAMES = auto()
    SHAPES = auto()
    VARIABLES = auto()
    """The variables of the graph against the index of the checkpoint."""
    FILES = auto()
    """The checkpoint's data and the assets, which do not depend on the graph."""


def model_diagnostics(bundle: ModelBundle) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for metagraph in bundle.metagraphs:
        checks = MetaGraphChecks(bundle, metagraph)
        found += (diagnostic for check in Check for diagnostic in checks.run(check))
    return found


class MetaGraphChecks:
    """The checks of one metagraph. It must not change while this is in use.

    `endpoints` are inputs and outputs besides those that the model names.
    """

    def __init__(
        self, bundle: ModelBundle, metagraph: MetaGraph, endpoints: Endpoints | None = None
    ) -> None:
        self._bundle, self._metagraph, self._module = bundle, metagraph, metagraph.module
        self._endpoints = endpoints or Endpoints()

    def run(self, check: Check) -> list[Diagnostic]:
        with bulk_allocation():
            found = list(self._diagnostics(check))
        if len(self._bundle.metagraphs) == 1:
            return found
        where = f"in metagraph {','.join(self._metagraph.tags)!r}"
        return [each._replace(message=f"{each.message} ({where})") for each in found]

    @property
    def is_valid(self) -> bool:
        """Whether its graphs have no structural error."""
        return all(diagnostic.severity != "error" for diagnostic in self._structure)

    def is_reached(self, op: Operation | None) -> bool:
        """Return whether loading the model, or computing its outputs, may run the node."""
        return op is None or not self._reached.isdisjoint([op, *op.ancestors()])

    def _diagnostics(self, check: Check) -> Iterable[Diagnostic]:
        if check is Check.STRUCTURE:
            return [*self._structure, *reference_diagnostics(self._metagraph)]
        if check is Check.FILES:
            return self._side_files.file_diagnostics()
        if check is Check.VARIABLES:
            return self._side_files.variable_diagnostics()
        if not self._is_well_formed:
            return ()
        if check is Check.FRAMES:
            return self._frame_diagnostics()
        from tfg_ir.analysis.shapes.contradictions import shape_diagnostics

        return shape_diagnostics(self._module, self._boundary, self._roots())

    @cached_property
    def _structure(self) -> list[Diagnostic]:
        return diagnostics(self._module)

    @cached_property
    def _is_well_formed(self) -> bool:
        """Whether it keeps the dialect's rules, on which the analyses rely."""
        return self.is_valid or not verify(self._module)

    @cached_property
    def _side_files(self) -> SideFileChecks:
        return SideFileChecks(self._bundle, self._metagraph, self._outputs, self.is_valid)

    def _frame_diagnostics(self) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each node whose loop frames do not fit. TensorFlow works out the
        frames of only those nodes that it is going to run."""
        for graph in self._module.graphs:
            for op, problem in frame_problems(graph.body):
                yield (error if self.is_reached(op) else warning)(op, problem)

    @cached_property
    def _boundary(self) -> Boundary:
        boundary = self._metagraph.boundary()
        boundary.inputs |= defaults_of(self._module.graph)
        boundary.inputs.update(endpoint.node for endpoint in self._endpoints.inputs)
        return boundary

    def _outputs(self) -> list[Operation]:
        from tfg_ir.reports.reachability import output_nodes

        if self._module.graph is None:
            return []
        asked = nodes_named(self._metagraph, (each.node for each in self._endpoints.outputs))
        if asked and not self._metagraph.callable_signatures:
            return asked
        found = [*asked, *chain.from_iterable(output_nodes(self._metagraph).values())]
        # An unknown op that nothing reads has no outputs that could be likely ones.
        return found or [op for op in self._module.graph if not (op.is_used or op.kind.definition)]

    def _roots(self) -> Iterator[Operation]:
        """Yield the nodes that the model is run for. They are found only if asked for."""
        yield from self._outputs()
        if self._bundle.format.is_folder and self._module.graph is not None:
            yield from possible_loading_ops(self._metagraph, True)

    @cached_property
    def _reached(self) -> Set[Operation]:
        if not self._is_well_formed or not self._module.graph:
            return {self._module}
        fed = set(nodes_named(self._metagraph, self._boundary.inputs))
        nodes = backward_slice(self._roots(), stop=lambda value: value.op in fed)
        return {*nodes, *CallGraph(self._module).reachable(nodes)}


def reference_diagnostics(metagraph: MetaGraph) -> list[Diagnostic]:
    """Return a diagnostic for each signature, saver, collection or object that names what the graph
    lacks."""
    messages = {
        f"{reference.place} names {problem}": None
        for reference in metagraph.references()
        if (problem := _problem(reference, metagraph.module))
    }
    return [Diagnostic("error", message) for message in messages]


def _problem(reference: Reference, module: Module) -> str | None:
    name = reference.name
    if reference.role is Role.GUESSED:
        return None
    if reference.role is Role.CALLED:
        return None if module.function(name) else f"the function {name!r}, which is missing"
    if reference.role is not Role.CAPTURED:
        return _tensor_problem(reference, module.graph, "the graph")
    function = module.function(reference.function)
    if function is None or reference.node in map(declared_name, function.argument_attributes):
        return None
    return _tensor_problem(reference, function, f"the function {function.name!r}")


def _tensor_problem(reference: Reference, graph: Graph | None, owner: str) -> str | None:
    name, node = reference.name, reference.node
    op = graph.body.names.get(node) if graph else None
    if op is None or op.kind is MISSING:
        return f"{name!r}, which is missing from {owner}"
    # Of an op with no definition, only the outputs that are read are known.
    is_tensor = name.removeprefix("^") != node
    count = len(op.outputs)
    if is_tensor and op.kind.definition and split_tensor_name(name)[1] >= count:
        return f"{name!r}, but {node!r} has {counted(count, 'output')}"
    return None
