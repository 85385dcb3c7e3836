"""Cutting a graph at its inputs, and naming inputs and outputs after their keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfg_ir.analysis.frames import Frames
from tfg_ir.analysis.recorded import recorded_shape, recorded_type
from tfg_ir.bundle.endpoints import Endpoint, Endpoints, KeyFrom
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.boundary import Boundary, defaults_of
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.names import NODE_NAME, node_name, split_tensor_name
from tfg_ir.dialect.resources import pin_state
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import TensorType
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.rewrite.rewriter import Rewriter, dtype_as_read, morph


def exposed(metagraph: MetaGraph, *endpoints: Endpoints) -> MetaGraph:
    """Return the metagraph or, if `expose` has work to do, a copy on which that is done."""
    if any(each.reach_into_functions for each in endpoints):
        metagraph = metagraph.copy()
        expose(metagraph.graph, endpoints)
    return metagraph


def expose(graph: Graph, endpoints: Iterable[Endpoints]) -> None:
    """Bring the tensors that are inside functions into the main graph, by inlining their calls."""
    inner = [endpoint for each in endpoints for endpoint in each if endpoint.calls]
    if not inner:
        return
    from tfg_ir.transforms.inline import inline_one

    old, kept = set(graph.body.ops()), {endpoint.calls[0] for endpoint in inner}
    while pending := [endpoint for endpoint in inner if endpoint.calls]:
        call = pending[0].calls[0]
        names = inline_one(graph[call])
        for endpoint in (endpoint for endpoint in pending if endpoint.calls[0] == call):
            if rest := endpoint.calls[1:]:
                endpoint.calls = (names[rest[0]], *rest[1:])
            else:
                endpoint.calls = ()
                endpoint.tensor = endpoint.tensor.replace(endpoint.node, names[endpoint.node], 1)
    rewriter = Rewriter(graph, protected=kept | {endpoint.node for endpoint in inner})
    rewriter.erase_dead(graph.body.ops(), only=lambda op: op not in old)
    rewriter.finish()


def cut(
    graph: Graph,
    endpoints: Sequence[Endpoints],
    roots: Iterable[Operation] = (),
    is_input: Callable[[Value], bool] = lambda value: False,
) -> list[str]:
    """Make each input a Placeholder of its inferred type, and return notes for the user.

    `is_input` picks those that can be fed as they are. `roots` are nodes that must still run,
    beyond the outputs. Nodes that are no longer needed are left in the graph.
    """
    is_inner = any(each.reach_into_functions for each in endpoints)
    expose(graph, endpoints)
    values = dict.fromkeys(endpoint.value(graph) for each in endpoints for endpoint in each.inputs)
    fed = [value for value in values if not _is_placeholder(value) and not is_input(value)]
    needed = check_cut(graph, endpoints, fed, roots)
    types = inferred_types(graph, fed)
    # Cutting at a node's first output renames the node, so that comes last.
    fed.sort(key=lambda value: value.index == 0)
    moved = {value.name: _placeholder_for(value, types[value], needed) for value in fed}
    moved = {old: new for old, new in moved.items() if old != new}
    for each in endpoints:
        each.move(moved)
        if is_inner:
            add_declared_inputs(graph, each, each.declared_inputs)
    return [
        f"{old!r} cannot keep its name, and is now {node_name(new)!r}" for old, new in moved.items()
    ]


def check_cut(
    graph: Graph,
    endpoints: Sequence[Endpoints],
    fed: Collection[Value],
    roots: Iterable[Operation] = (),
) -> dict[Operation, None]:
    """Refuse a cut that would not run, or give other results. Returns the nodes that it keeps."""
    values = [endpoint.value(graph) for each in endpoints for endpoint in each]
    frames = Frames()
    if any(op.kind.has(Trait.ENTER) for op in graph.body.ops()):
        for value in (value for value in values if frames.of(value).loops):
            raise EditError(f"cannot cut at {value.name!r}, which is inside a loop")
    cut_off = {*fed, *(value.op.token for value in fed if value.op)}
    wanted = [value.op for value in values if value.op and value not in cut_off]
    needed = backward_slice([*wanted, *roots], cut_off.__contains__)
    # A Placeholder is always alive, so a Merge could no longer tell which branch was taken.
    seen: set[Operation] = set()
    for value in (value for value in fed if frames.of(value).branches):
        pending = [*value.users, *(value.op.token.users if value.op else ())]
        while pending:
            op = pending.pop()
            if op in needed and op not in seen:
                if op.kind.has(Trait.MERGE):
                    raise EditError(
                        f"cannot cut at {value.name!r}: it is inside a branch, "
                        f"which {op.name!r} merges"
                    )
                seen.add(op)
                pending += [user for v in op.results if v not in cut_off for user in v.users]
    return needed


def _is_placeholder(value: Value) -> bool:
    return value.op is not None and value.op.kind.has(Trait.REQUIRED_INPUT)


def _placeholder_for(value: Value, type_: TensorType, needed: Container[Operation]) -> str:
    """Make a Placeholder stand for a tensor, and return the name of its output."""
    op = value.op
    assert op is not None and op.block is not None, "a graph has no arguments"
    # Old graphs cannot declare a scalar, but they read its shape as unknown, which is harmless.
    declared: dict[str, Any] = {"dtype": type_.dtype, "shape": ShapeAttr(type_.shape)}
    if len(op.outputs) == 1:
        morph(op, "Placeholder", (), **declared)
        op.set_controls(())
        value.type = type_
        return value.name
    builder = Builder.before(op)
    new = builder.Placeholder(**declared, name=f"{op.name}_{value.index}")
    value.replace_uses(new)
    if op not in needed:
        op.token.replace_uses(builder.created[0].token)
        if value.index == 0:
            name = op.name
            pin_state(op)
            op.set_name(op.block.unique_name(f"{name}/cut"))
            builder.created[0].set_name(name)
    return new.name


def inferred_types(
    graph: Graph, values: Collection[Value], fed: Iterable[str] = ()
) -> dict[Value, TensorType]:
    """Return the best type of each tensor, whatever is fed to defaults and to the nodes in
    `fed`."""
    if not values:
        return {}
    from tfg_ir.analysis.shapes import analyze_shapes

    boundary = Boundary({*fed, *defaults_of(graph)})
    facts = analyze_shapes(graph.ensure_module(), boundary, trust_hints=True)
    types = {}
    for value in values:
        (dtype, recorded), found = recorded_type(value), facts.type(value)
        dtype = dtype or dtype_as_read(value)
        if dtype is None:
            raise EditError(
                f"the dtype of {value.name!r} is unknown; define its op with {option('op_list')}"
            )
        types[value] = TensorType(
            dtype.base, found.shape if found and found.shape is not None else recorded
        )
    return types


def add_declared_inputs(graph: Graph, endpoints: Endpoints, declared: Iterable[Endpoint]) -> None:
    """Add the inputs of a signature that the outputs need, under their keys."""
    unfed = {op.name for op in endpoints.unfed_placeholders(graph)}
    taken = {endpoint.key for endpoint in endpoints.inputs}
    endpoints.inputs += [replace(e) for e in declared if e.node in unfed and e.key not in taken]


def add_unfed_placeholders(
    graph: Graph, endpoints: Endpoints, besides: Container[str] = ()
) -> list[str]:
    """Make each Placeholder that the outputs need an input. Returns notes, if inputs were named."""
    added = [op for op in endpoints.unfed_placeholders(graph) if op.name not in besides]
    notes = [f"the outputs also need {op.name!r}, so it is an input too" for op in added]
    notes *= bool(endpoints.inputs)
    for op in added:
        endpoints.inputs.append(Endpoint(endpoints.free_key(op.name), op.output.name))
    return notes


def refuse_missing_nodes(ops: Iterable[Operation]) -> None:
    for op in ops:
        if op.kind is MISSING:
            raise EditError("the outputs need this node, which the graph lacks", node=op.name)


def name_after_keys(
    graph: Graph, endpoints: Sequence[Endpoints], sources: Container[KeyFrom]
) -> dict[str, str]:
    """Name nodes after the keys from these sources, as far as a key is a legal name for one tensor.

    An input is renamed, and an output gets an Identity. Returns the new name of each node that
    has one, those that had to make way included.
    """
    inputs = [endpoint for each in endpoints for endpoint in each.inputs]
    outputs = [endpoint for each in endpoints for endpoint in each.outputs]
    keys = _usable_keys(inputs, outputs, sources)
    made = {endpoint.label: endpoint.tensor for endpoint in inputs}
    fed = set(made.values())
    for endpoint in (endpoint for endpoint in outputs if endpoint.label in keys):
        value, key = endpoint.value(graph), endpoint.label
        if value.dtype is None or (value.name == f"{key}:0" and value.name not in fed):
            continue
        if key not in made:
            output = Builder(graph.body).Identity(value, name=key)
            output.type = TensorType(value.dtype.base, recorded_shape(value))
            made[key] = output.name
        endpoint.tensor = made[key]
    named = (
        e for e in (*outputs, *inputs) if e.label in keys and not split_tensor_name(e.tensor)[1]
    )
    names = rename_freely(graph, {endpoint.node: endpoint.label for endpoint in named})
    for each in endpoints:
        each.rename(names)
    return names


def _usable_keys(
    inputs: Sequence[Endpoint], outputs: Sequence[Endpoint], sources: Container[KeyFrom]
) -> set[str]:
    tensors, input_keys = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for endpoint in (*inputs, *outputs):
        tensors[endpoint.label].add(endpoint.tensor)
    for endpoint in inputs:
        input_keys[endpoint.tensor].add(endpoint.label)
    shared = {key for keys in input_keys.values() if len(keys) > 1 for key in keys}
    kept = {e.node for e in (*inputs, *outputs) if e.key_from not in sources}
    wanted = {e.label for e in (*inputs, *outputs) if e.key_from in sources} - shared - kept
    return {key for key in wanted if len(tensors[key]) == 1 and NODE_NAME.fullmatch(key)}


def rename_freely(graph: Graph, wanted: Mapping[str, str]) -> dict[str, str]:
    """Rename nodes, and move any that has one of the new names out of the way. Returns it all."""
    names = {old: new for old, new in wanted.items() if old != new}
    allocator = NameAllocator(graph.body.names, set(wanted.values()))
    in_the_way = [new for new in names.values() if new in graph and new not in wanted]
    names |= {name: allocator.claim(name) for name in in_the_way}
    if names:
        graph.rename_nodes(names)
    return names
