"""The nodes at which a model can be cut, under the names that inputs and outputs take."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from tfg_ir.analysis.frames import Frames
from tfg_ir.analysis.inner_names import named_in_functions
from tfg_ir.bundle.endpoints import Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.graphs import function_name
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.names import qualified_name
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.messages import counted
from tfg_ir.reports.info import describe_inferred
from tfg_ir.reports.schema import NodeReport


def node_reports(
    metagraph: MetaGraph, glob: str, signature: str | None
) -> tuple[list[NodeReport], list[str]]:
    """Return the nodes whose names match a glob, and notes on those that are left out."""
    matching = [
        (op, name)
        for op, name in _names(metagraph, Resolver(metagraph, signature))
        if op.kind is not MISSING and not op.kind.has(Trait.INTRINSIC)
        if _matches(glob, op.name) or _matches(glob, qualified_name(op.name, function_name(op)))
    ]
    named = {op: name for op, name in matching if name is not None}
    tensors = describe_inferred(metagraph.graph, [value for op in named for value in op.outputs])
    reports: list[NodeReport] = []
    for op, name in named.items():
        owner = name.removeprefix(op.name) if name.startswith(f"{op.name}@") else ""
        for value in op.outputs:
            tensors[value]["tensor"] = f"{op.name}:{value.index}{owner}"
        outputs = [tensors[value] for value in op.outputs]
        reports.append(
            {"name": name, "op": op.kind.name, "function": function_name(op), "outputs": outputs}
        )
    return reports, list(_notes(glob, len(matching), len(named)))


def _names(metagraph: MetaGraph, resolver: Resolver) -> Iterator[tuple[Operation, str | None]]:
    """Yield each node with the shortest name that means it, or `None` if it has no one value."""
    graph, frames = metagraph.graph, Frames()
    keys = {
        endpoint.label
        for signature in resolver.signatures
        for endpoint in resolver.declared("inputs", signature)
        + resolver.declared("outputs", signature)
    }
    keys.update(key for s in metagraph.signatures.values() for key in (*s.inputs, *s.outputs))
    has_loops = any(op.kind.has(Trait.ENTER) for op in graph)
    for op in graph:
        if has_loops and frames.after(op).loops:
            yield op, None
        else:
            yield op, f"{op.name}:0" if op.name in keys else op.name
    for op, is_unique in named_in_functions(metagraph.module, resolver.calling_nodes()).items():
        if is_unique is None:
            yield op, None
        elif is_unique and op.name not in graph and op.name not in keys:
            yield op, op.name
        else:
            yield op, qualified_name(op.name, function_name(op))


def _matches(glob: str, name: str) -> bool:
    return glob in ("*", name) or fnmatchcase(name, glob)


def _notes(glob: str, matching: int, listed: int) -> Iterator[str]:
    if not matching:
        hint = "" if "*" in glob else f"; to match a part of a name, write {f'*{glob}*'!r}"
        yield f"no node matches {glob!r}{hint}"
    elif count := matching - listed:
        yield (
            f"left out {counted(count, 'node')} at which the model cannot be cut: in a "
            "loop, or in a function that is a branch or is not called exactly once"
        )
