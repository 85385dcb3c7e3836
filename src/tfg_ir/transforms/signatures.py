"""Dropping and renaming signatures, and giving a new one nodes of its own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.initializers import Resources, is_source
from tfg_ir.bundle.endpoints import Endpoint, Endpoints
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect import colocation
from tfg_ir.dialect.calls import callees, is_call_or_control_flow, retarget
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import node_name
from tfg_ir.dialect.symbols import called_function, copy_function
from tfg_ir.errors import EditError, NotFoundError
from tfg_ir.formats.saved_model.messages import BOOKKEEPING_SIGNATURES
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.traversal import backward_slice, clone_all, forward_slice
from tfg_ir.ir.values import behind_identities
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.cut import cut, expose
from tfg_ir.transforms.dce import prune_functions
from tfg_ir.transforms.edits.strip_checks import CHECKS


def check_new_key(key: str) -> None:
    """Raise unless a signature may have this key."""
    if not key:
        raise EditError("the key of a signature cannot be empty")
    if key in BOOKKEEPING_SIGNATURES:
        raise EditError(f"TensorFlow's loaders keep the key {key!r} for their own use")


def check_changes(
    metagraphs: Sequence[MetaGraph], renamed: Mapping[str, str], dropped: Collection[str]
) -> None:
    """Raise unless the metagraphs that have these signatures can drop them and rename them."""
    keys = sorted({key for each in metagraphs for key in each.callable_signatures})
    for key in (*dropped, *renamed):
        if key in BOOKKEEPING_SIGNATURES:
            check_new_key(key)
        if key not in keys:
            known = f"the signatures are: {', '.join(map(repr, keys))}"
            raise NotFoundError(f"no signature {key!r}; {known if keys else 'the model has none'}")
        if key in renamed and key in dropped:
            raise EditError(f"the signature {key!r} cannot be both renamed and dropped")
    if dropped and all(key in dropped for key in keys):
        raise EditError("cannot drop every signature, since nothing could then be served")
    for new in renamed.values():
        check_new_key(new)
    for metagraph in metagraphs:
        kept = [key for key in metagraph.callable_signatures if key not in dropped]
        results = [renamed.get(key, key) for key in kept]
        for old, new in zip(kept, results):
            if old != new and results.count(new) > 1:
                raise EditError(f"cannot rename the signature {old!r}, since {new!r} is taken")


def drop(metagraph: MetaGraph, keys: Iterable[str]) -> int:
    """Drop those of the signatures that it has, with the nodes and functions that only they use.
    Returns how many it had."""
    signatures = metagraph.callable_signatures
    dropped = {key: signatures[key] for key in keys if key in signatures}
    infos = [info for s in dropped.values() for info in (*s.inputs.values(), *s.outputs.values())]
    metagraph.rename_signatures(dict.fromkeys(dropped))
    remove_unused(metagraph, [node_name(name) for info in infos for name in info.tensors])
    return len(dropped)


def rename(metagraph: MetaGraph, keys: Mapping[str, str]) -> int:
    """Give those of the signatures that it has their new keys, and return how many it had."""
    count = len(keys.keys() & metagraph.signatures.keys())
    metagraph.rename_signatures(keys)
    return count


def keys_named(metagraph: MetaGraph, name: str) -> list[tuple[str, str]]:
    """Return each signature with its input or output that a name means, as `KEY` or else as
    `SIGNATURE/KEY`."""
    signatures = metagraph.callable_signatures.items()
    pairs = [(owner, key) for owner, each in signatures for key in {**each.inputs, **each.outputs}]
    return [pair for pair in pairs if pair[1] == name] or [p for p in pairs if "/".join(p) == name]


def remove_unused(
    metagraph: MetaGraph, nodes: Collection[str], functions: Collection[str] = ()
) -> None:
    """Remove these nodes and functions and all that they use, as far as nothing else needs it.

    Variables and tables stay. So does any other node that nothing reads, since it may be fetched.
    """
    module, graph = metagraph.module, metagraph.module.graph
    if graph is None or not (nodes or functions):
        return
    boundary = metagraph.boundary()
    unused = backward_slice(graph[name] for name in nodes if name in graph)
    named = filter(None, map(module.function, functions))
    called = set(CallGraph(module).reachable([*unused, *named], swaps=True))
    needed = backward_slice(
        op for op in graph if op not in unused or boundary.protects(op.name) or is_source(op)
    )
    erase_all([op for op in unused if op not in needed])
    colocation.drop_stale(graph.body)
    graph.invalidate()
    boundary.functions.update(f.name for f in module.functions if f not in called)
    prune_functions(module, PassContext(boundary=boundary))


def enter_calls(graph: Graph, endpoints: Endpoints) -> list[Endpoint]:
    """Move the outputs that calls return into their functions, where they may need fewer inputs.

    Returns the tensors in further calls that they are passed up from.
    """
    module, deeper = graph.ensure_module(), []
    for endpoint in endpoints.outputs:
        if endpoint.calls or endpoint.tensor.startswith("^"):
            continue
        value, calls, entered = endpoint.value(graph), list[str](), set[Graph]()
        while value.op and (function := called_function(value.op, module)):
            result = function.returned[value.index]
            if result.op is None or function in entered:
                break
            entered.add(function)
            calls.append(value.op.name)
            if len(calls) == 1:
                endpoint.tensor, endpoint.calls = result.name, tuple(calls)
            else:
                deeper.append(Endpoint(endpoint.key, result.name, calls=tuple(calls)))
            value = behind_identities(result)
    return deeper


def expose_in_copies(
    metagraph: MetaGraph, endpoints: Endpoints, key: str, deeper: Sequence[Endpoint] = ()
) -> None:
    """Bring the tensors inside functions into the main graph for the new signature `key`.

    It inlines copies of the calls, so other signatures do not change. The new nodes get the key as
    their scope, and an input among them becomes a Placeholder. `deeper` are more tensors whose
    calls are to be inlined.
    """
    graph, module = metagraph.graph, metagraph.module
    old_nodes, old_functions = set(graph), set(module.functions)
    inlined = Endpoints(endpoints.inputs, [*endpoints.outputs, *deeper])
    _copy_calls(graph, inlined)
    expose(graph, [inlined])
    cut(graph, [endpoints], is_input=lambda value: value.op in old_nodes)
    _stop_waiting(graph, endpoints, {op for op in graph if op not in old_nodes})
    needed = {*endpoints.needed_ops(graph), *(graph[e.node] for e in endpoints.inputs)}
    kept = backward_slice(needed)
    erase_all([op for op in graph if op not in old_nodes and op not in kept])
    colocation.drop_stale(graph.body)
    graph.invalidate()
    remove_unused(metagraph, (), [f.name for f in module.functions if f not in old_functions])

    scope, free = re.sub("[^A-Za-z0-9]", "_", key).strip("_"), NameAllocator(graph.body.names)
    new_nodes = (op.name for op in graph if op not in old_nodes)
    names = {name: free.claim(f"{scope or 'signature'}/{name}") for name in new_nodes}
    graph.rename_nodes(names)
    endpoints.rename(names)


def _copy_calls(graph: Graph, endpoints: Endpoints) -> None:
    """Move the endpoints to copies of the calls that they reach into, and of what follows those."""
    module = graph.ensure_module()
    calls = {graph[endpoint.calls[0]] for endpoint in endpoints if endpoint.calls}
    before = backward_slice(graph[e.calls[0] if e.calls else e.node] for e in endpoints)
    after = forward_slice(calls)
    originals, names = [op for op in graph if op in before and op in after], {}
    for op, copy in zip(originals, clone_all(originals, {})):
        names[op.name] = graph.body.unique_name(op.name)
        copy.set_name(names[op.name])
        graph.body.append(copy)
        # Two calls of one function could share its random generators, and so not be inlined.
        if op in calls and (function := called_function(op, module)):
            own = copy_function(function, function.name, module)
            retarget(copy, callees(copy, module)[0], own.name)
    for endpoint in endpoints:
        if endpoint.calls:
            endpoint.calls = (names[endpoint.calls[0]], *endpoint.calls[1:])
        elif endpoint.node in names:
            endpoint.tensor = endpoint.tensor.replace(endpoint.node, names[endpoint.node], 1)


def _stop_waiting(graph: Graph, endpoints: Endpoints, own: Collection[Operation]) -> None:
    """Drop the control inputs by which these nodes wait for reads and checks of what is not fed.

    A function finishes every layer before it returns, also those that the inputs now replace.
    """
    module = graph.ensure_module()
    if not endpoints.inputs:
        return
    effects, resources = Effects(module), Resources(module)
    unfed = endpoints.unfed_placeholders(graph)
    cut_off = forward_slice(unfed)
    # An inlined call leaves an IdentityN, by which each of its results waits for the others.
    for op in [op for op in graph if op in own and op in cut_off and op.is_a("IdentityN")]:
        for source, value in zip(op.inputs, op.outputs):
            for user in list(value.users):
                user.set_inputs([source if each is value else each for each in user.inputs])
                if not user.control_slots(op.token):
                    user.add_control(op.token)

    def writes(op: Operation) -> bool:
        return not all(
            effects.is_removable(inner)
            or inner.kind.name in CHECKS
            or inner.kind.has(Trait.PLACEHOLDER)
            or is_call_or_control_flow(inner, module)
            for inner in resources.with_callees([op])
        )

    writers = [op for op in own if writes(op)]
    after_writes = forward_slice(op for op in writers if op in cut_off)
    for op in (op for op in graph if op in own):
        for token in list(op.controls):
            if token.op and token.op in cut_off and token.op not in after_writes:
                op.remove_control(token)
                # What ran before the node that is cut off must still run first.
                skipped = backward_slice(
                    [token.op] if writers else [], lambda v: v.op not in cut_off
                )
                for earlier in (v.op for each in skipped for v in each.operands):
                    if earlier and earlier not in cut_off and not op.control_slots(earlier.token):
                        op.add_control(earlier.token)
