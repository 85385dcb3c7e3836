"""Giving the old model the names of the new one, so that the two can be compared by name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tfg_ir.bundle.digests import is_same_checkpoint_layout, rename_traced_functions
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.graphs import Graph, function_name
from tfg_ir.dialect.names import node_name
from tfg_ir.dialect.references import Holder
from tfg_ir.dialect.resources import state_name
from tfg_ir.dialect.symbols import rename_functions
from tfg_ir.ir.attributes import ArrayAttr, Attribute, DictAttr, StringAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.reports.diff.matching import has_generated_names, match, stem
from tfg_ir.reports.weights import Weight, by_name
from tfg_ir.rewrite.edits.colocation_index import ColocationIndex

_GENERATED = frozenset(
    """_XlaScope _gradient_op_type debug_name tf._gradient_op_type tf._original_func_name
    tf._user_specified_name tf.api_implements tf.backward_function_name tf.forward_function_name
    tfg.name""".split()  # noqa: SIM905
)
"""The attributes in whose text TensorFlow puts a counter or a UUID."""
_TEMPORARY_SHARD = re.compile(rb"_temp(?:_[0-9a-f]{32})?/part")
"""What a saver appends to its path while it writes."""

FormerNames: TypeAlias = Mapping[tuple[str | None, str], str]
"""Old names, by the new names of a function and of its node; that is empty for the function."""


class Aligned(NamedTuple):
    metagraph: MetaGraph
    variables: Mapping[str, Weight]
    renamed: FormerNames
    """The changes of name that are worth reporting."""


class _Renames(NamedTuple):
    function: str | None
    nodes: dict[str, str]
    attributes: dict[str, dict[str, Attribute]]
    """By the node's old name, or by no name for the function's own."""


def align(
    before: MetaGraph,
    after: MetaGraph,
    old_variables: Mapping[str, Weight],
    new_variables: Mapping[str, Weight],
) -> Aligned:
    """Return the old model with the new one's names, wherever the two have the same structure."""
    places = dict([*_places(before, old_variables), *_places(after, new_variables)])
    matched = list(match(before, after, places))
    shared_names = _shared_names(before, matched)
    plans, functions = [], {}
    renamed: dict[tuple[str | None, str], str] = {}
    for old, new, nodes in matched:
        is_generated, scope = has_generated_names(old, before), function_name(new)
        plan = _Renames(function_name(old), {}, {})
        if scope is not None:
            functions[old.name] = scope
            if stem(old.name) != stem(scope):
                renamed[scope, ""] = old.name
            if changes := _generated_attributes(old.attributes, new.attributes):
                plan.attributes[""] = changes
        for first, second in nodes.items():
            if not (first.name and second.name):
                continue
            if first.name != second.name:
                plan.nodes[first.name] = second.name
                if not is_generated or stem(first.name) != stem(second.name):
                    renamed[scope, second.name] = first.name
            changes = _generated_attributes(first.attributes, second.attributes)
            if first in shared_names:
                changes["shared_name"] = StringAttr(shared_names[first])
            if _is_same_for_a_saver(first, second, before):
                changes["value"] = second.attributes["value"]
            if changes:
                plan.attributes[first.name] = changes
        if plan.nodes or plan.attributes:
            plans.append(plan)
    functions = {old: new for old, new in functions.items() if old != new}
    if not plans and not functions:
        return Aligned(before, old_variables, renamed)
    result, variables = before.copy(), old_variables
    for plan in plans:
        names = _apply(plan, result)
        if plan.function is None:
            variables = by_name(
                replace(each, name=names.get(name, name)) for name, each in old_variables.items()
            )
    functions = _without_clashes(functions, {f.name for f in result.module.functions})
    rename_functions(result.module, functions)
    rename_traced_functions(result, functions)
    return Aligned(result, variables, renamed)


def _places(
    metagraph: MetaGraph, variables: Mapping[str, Weight]
) -> Iterator[tuple[Operation, Hashable]]:
    """Yield variables with their checkpoint keys, which in TensorFlow 2 are their paths in the
    object graph, and the nodes that signatures name with their keys."""
    graph = metagraph.module.graph
    places: dict[str, Hashable] = {
        **{r.node: r.place for r in metagraph.references() if r.holder is Holder.SIGNATURE},
        **{name: each.stored_as[1] for name, each in variables.items() if each.stored_as},
    }
    if graph is not None:
        yield from ((graph[name], place) for name, place in places.items() if name in graph)


def _generated_attributes(old: DictAttr, new: DictAttr) -> dict[str, Attribute]:
    """Return the new attributes that differ from the old only in their counters."""
    found: dict[str, Attribute] = {}
    for name in _GENERATED.intersection(old.entries) if old is not new else ():
        one, other = old.typed(name, StringAttr), new.typed(name, StringAttr)
        if one and other and one != other and stem(one.value) == stem(other.value):
            found[name] = other
    for name in ("arg_attrs", "res_attrs"):
        olds, news = old.typed(name, ArrayAttr), new.typed(name, ArrayAttr)
        if olds and news and olds != news and len(olds.items) == len(news.items):
            found[name] = ArrayAttr(
                a.updated(_generated_attributes(a, b))
                if isinstance(a, DictAttr) and isinstance(b, DictAttr)
                else a
                for a, b in zip(olds.items, news.items)
            )
    return found


def _shared_names(
    before: MetaGraph, matched: list[tuple[Graph, Graph, Mapping[Operation, Operation]]]
) -> dict[Operation, str]:
    """Return the new shared name of each resource whose name is generated, provided that the same
    nodes share it in both models."""
    names = {
        old: (state_name(old), state_name(new))
        for _, _, nodes in matched
        for old, new in nodes.items()
        if "shared_name" in old.attributes.entries and "shared_name" in new.attributes.entries
    }
    uses = Counter(side for pair in set(names.values()) for side in enumerate(pair))
    return {
        op: new
        for op, (old, new) in names.items()
        if old and new and old != new and stem(old) == stem(new)
        if uses[0, old] == uses[1, new] == 1
        if before.has_object_graph or op.kind.has(Trait.TABLE)
    }


def _is_same_for_a_saver(old: Operation, new: Operation, before: MetaGraph) -> bool:
    """Return whether two different constants are what savers write anew for each export."""
    one, other = old.attributes.typed("value", Tensor), new.attributes.typed("value", Tensor)
    if not (one and other and all(t.dtype.name == "string" and not t.shape for t in (one, other))):
        return False
    if one == other:
        return False
    texts = one.numpy().item(), other.numpy().item()
    if all(map(_TEMPORARY_SHARD.fullmatch, texts)):
        return True
    is_saved = {user.name for user in old.users} == {node_name(before.saver.save_tensor)}
    return is_saved and is_same_checkpoint_layout(*texts)


def _apply(plan: _Renames, metagraph: MetaGraph) -> Mapping[str, str]:
    """Change one graph of a copy, and return the new names of its nodes."""
    graph = metagraph.graph if plan.function is None else metagraph.module.function(plan.function)
    assert graph is not None
    for name, changes in plan.attributes.items():
        op = graph[name] if name else graph
        op.attributes = op.attributes.updated(changes)
    names = _without_clashes(plan.nodes, set(graph.body.names))
    ColocationIndex(graph).rename(names)
    metagraph.rename_nodes(plan.function or "", names)
    ops = {graph[old]: new for old, new in names.items()}
    for op in ops:
        op.set_name("")
    for op, new in ops.items():
        op.set_name(new)
    return names


def _without_clashes(names: Mapping[str, str], present: set[str]) -> dict[str, str]:
    """Add a free name for whatever has no partner and a name that another one now takes."""
    allocator = NameAllocator(present | set(names.values()), first=2, separator="#")
    displaced = (name for name in names.values() if name in present and name not in names)
    return {**names, **{name: allocator.find(name) for name in displaced}}
