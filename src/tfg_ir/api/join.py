"""One graph from two: what `tfg join` does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfg_ir.analysis.inputs_outputs import likely_inputs, likely_outputs
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.api.results import Edited, finish, working_copy
from tfg_ir.api.signature import add_signature
from tfg_ir.bundle.endpoints import Endpoints, Resolver, Side
from tfg_ir.bundle.loader import INIT_NODE, asset_files, may_hold_state
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.boundary import Boundary, defaults_of
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.graphs import adopt_kinds
from tfg_ir.errors import EditError, in_file
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.traversal import backward_slice, bulk_allocation
from tfg_ir.ir.values import Value
from tfg_ir.messages import command
from tfg_ir.ops.traits import ops_with
from tfg_ir.reports.info import describe
from tfg_ir.transforms.cut import expose
from tfg_ir.transforms.join import absorb


def join(
    first: ModelBundle,
    second: ModelBundle,
    connect: Mapping[str, str] | Iterable[tuple[str, str]],
    saved_model: bool,
) -> Edited:
    """Return a model of both graphs, in which tensors of the first feed inputs of the second.

    The first keeps its names; one that the second has too gets a number there.
    """
    pairs = list(connect.items() if isinstance(connect, Mapping) else connect)
    notes: list[str] = []
    with in_file(first.name), bulk_allocation():
        head, sources = _side(first, [name for name, _ in pairs], "outputs", notes)
        ours = _outputs(head)
    with in_file(second.name), bulk_allocation():
        tail, targets = _side(second, [name for _, name in pairs], "inputs", notes)
        theirs = [value for value in _outputs(tail) if value not in targets]
        for source, target in zip(sources, targets):
            _check_fit(source, target, targets)
        # From here on nothing names either graph from outside.
        joined = MetaGraph(head.module, registry=head.registry.merged(tail.registry))
        adopt_kinds([head.module, tail.module], joined.registry)
        graph = head.graph
        head.clear()
        tail.clear()
        renamed = absorb(head.module, graph, tail.module, tail.graph)
        if INIT_NODE in renamed:  # the one node must now fill the tables of both
            graph[INIT_NODE].add_control(graph[renamed[INIT_NODE]].token)
        for source, target in zip(sources, targets):
            if target.op is not None and len(target.op.outputs) == 1:
                target.op.replace_with(source)
            else:
                target.replace_with(source)
        outputs = [value for value in ours if value not in sources] + theirs
        needed = backward_slice(value.op for value in outputs if value.op)
        inputs = [value for value in likely_inputs(graph) if value.op in needed]
        result = ModelBundle([joined])
        if saved_model:
            result = add_signature(result, None, [value.name for value in outputs])
        return finish(
            result,
            [first, second],
            notes,
            inputs={value.name: describe(value) for value in inputs},
            outputs={value.name: describe(value) for value in outputs},
            renamed=renamed,
        )


def _side(
    model: ModelBundle, names: list[str], side: Side, notes: list[str]
) -> tuple[MetaGraph, list[Value]]:
    """Return a working copy of one of the two, and the tensors that the names mean in it."""
    bundle = working_copy(model.with_metagraphs([model.metagraph()]))
    metagraph = bundle.metagraph()
    state = metagraph.graph.find(ops_with(Trait.VARIABLE | Trait.TABLE))
    if (state and may_hold_state(bundle)) or asset_files(metagraph):
        raise EditError(
            f"a joined graph cannot hold its variables or assets; run {command('freeze')} first"
        )
    if metagraph.signatures or metagraph.has_collections:
        notes.append("the joined graph does not keep signatures or collections")
    resolver, graph = Resolver(metagraph), metagraph.graph
    found = [endpoint for name in names for endpoint in resolver.find(name, side)]
    if len(found) != len(names):
        raise EditError("connect each part of a sparse or a composite tensor, as KEY/0")
    notes += resolver.notes
    expose(graph, [Endpoints(found)])
    infer_shapes(metagraph.module, Boundary(defaults_of(graph)), trust_hints=True)
    return metagraph, [endpoint.value(graph) for endpoint in found]


def _outputs(metagraph: MetaGraph) -> list[Value]:
    """Return the outputs of the metagraph's signatures, or else the likely ones."""
    graph = metagraph.graph
    return list(map(graph.tensor, metagraph.output_names)) or likely_outputs(graph)


def _check_fit(source: Value, target: Value, targets: list[Value]) -> None:
    if targets.count(target) > 1:
        raise EditError(f"{target.name!r} is connected twice")
    if source.is_control:
        raise EditError(f"{source.name!r} is not a tensor")
    dtypes = {value.dtype.base for value in (source, target) if value.dtype is not None}
    if len(dtypes) > 1 or not shapes_agree(recorded_shape(source), recorded_shape(target)):
        raise EditError(
            f"{source.name!r} is {source.description}, "
            f"but {target.name!r} takes {target.description}"
        )
