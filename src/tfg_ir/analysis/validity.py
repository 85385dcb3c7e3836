"""Whether TensorFlow would load a module. What it only logs or defers is a warning."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tfg_ir.analysis.cycles import illegal_cycles
from tfg_ir.analysis.definition_checks import DefinitionChecks
from tfg_ir.dialect import colocation
from tfg_ir.dialect.compatibility import have_one_dtype
from tfg_ir.dialect.diagnostics import Diagnostic, error, warning
from tfg_ir.dialect.graphs import Function, Graph, Module, data_types, declared_name, is_generic
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.symbols import called_function, is_legacy_call, symbols_in
from tfg_ir.dialect.verifier import verify
from tfg_ir.errors import Error, VerifyError, suggest
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import Type
from tfg_ir.ir.values import Value
from tfg_ir.messages import command, counted
from tfg_ir.ops.registry import standard_op_names

Diagnostics = Iterator[Diagnostic]

# Looking for near names takes time in proportion to the graph.
_MAX_SUGGESTIONS = 3


def diagnostics(module: Module) -> list[Diagnostic]:
    """Return the dialect's diagnostics, then those of each graph's nodes, names and cycles."""
    return _Checks(module).all_diagnostics()


faults = diagnostics
"""The documented name of `diagnostics`."""


@contextmanager
def reporting_invalid_input(modules: Iterable[Module]) -> Iterator[None]:
    """Turn an unexpected exception into an error that also names a malformed node of `modules`.

    Rewrites take a node to be as its op defines it. Nothing tells whether that node or a bug is the
    cause, so the message gives both facts. With no such node the exception is a bug, and goes on.
    """
    try:
        yield
    except Error:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, AssertionError) as cause:
        for found in (found for module in modules for found in diagnostics(module)):
            if found.severity == "error":
                message = (
                    f"{found.message} ({command('verify')} lists every error); the job failed with "
                    f"{cause!r:.200}, which is a bug in tfg-ir unless those errors caused it"
                )
                raise found._replace(message=message).as_error(VerifyError) from cause
        raise


class _Checks:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._malformed: set[Operation | None] = set()
        """The operations that break the dialect's rules."""
        self._definitions = DefinitionChecks(module.producer)
        self._unknown_kinds: set[OpKind] = set()
        self._missing_functions: dict[int, list[tuple[str, str]]] = {}
        self._sound: set[Hashable] = set()
        """The cache keys of nodes that had no diagnostic. Most nodes are like an earlier one."""
        self._suggestions = 0

    def all_diagnostics(self) -> list[Diagnostic]:
        found = verify(self._module)
        self._malformed.update(diagnostic.op for diagnostic in found)
        with bulk_allocation():
            for graph in self._module.graphs:
                if graph.regions and graph.regions[0].blocks:
                    found += self._graph_diagnostics(graph)
        return found

    def _graph_diagnostics(self, graph: Graph) -> Diagnostics:
        in_generic = is_generic(graph)
        arguments = _argument_names(graph)
        yield from self._reference_diagnostics(graph)
        blocks = [graph.body]
        for block in blocks:
            for op in block.ops():
                if _cache_key(op) in self._sound:
                    continue
                if op.regions:
                    blocks += (inner for region in op.regions for inner in region.blocks)
                if op.kind is MISSING:
                    yield from self._dangling_diagnostics(op, block)
                elif op not in self._malformed and not op.kind.has(Trait.INTRINSIC):
                    found = self._node_diagnostics(op, in_generic)
                    if "_class" in op.attributes.entries:
                        found += _colocation_diagnostics(op, graph, arguments)
                    elif not (found or in_generic) and self._definitions.covers(op):
                        self._sound.add(_cache_key(op))
                    yield from found
            yield from _duplicate_diagnostics(block, arguments if block is graph.body else set())
            yield from _cycle_diagnostics(block)

    def _node_diagnostics(self, op: Operation, in_generic: bool) -> list[Diagnostic]:
        kind = op.kind
        found = self._reference_diagnostics(op)
        may_call = not kind.is_standard or kind.has(Trait.CALL)
        callee = called_function(op, self._module) if may_call else None
        if callee is not None and callee not in self._malformed and not in_generic:
            found += _call_diagnostics(op, callee)
        if kind.definition is not None:
            found += self._definitions.diagnostics(op, kind.definition, in_generic)
        elif not op.regions and kind not in self._unknown_kinds:
            self._unknown_kinds.add(kind)
            if not is_legacy_call(op, self._module):
                text = "is neither one of TensorFlow's ops nor a function; its nodes go unchecked"
                found.append(warning(op, f"{kind.name!r} {text}"))
        return found

    def _reference_diagnostics(self, op: Operation) -> list[Diagnostic]:
        missing = self._missing_functions.get(id(op.attributes))
        if missing is None:
            missing = self._missing_functions[id(op.attributes)] = self._unresolved(op.attributes)
        found = []
        for key, name in missing:
            is_needed = not key.startswith("_") and not op.kind.has(Trait.INTRINSIC)
            message = f"the attribute {key!r} names the function {name!r}, which is missing"
            found.append((error if is_needed else warning)(op, message))
        return found

    def _unresolved(self, attributes: DictAttr) -> list[tuple[str, str]]:
        """Return each attribute's key with the missing functions that it names. An attribute may
        also name an op, as that of `SymbolicGradient` does, or nothing."""
        return [
            (key, name)
            for key, value in attributes.entries.items()
            for name in (symbols_in(value) if value.children() or key == "gradient" else ())
            if name and not self._module.function(name) and name not in standard_op_names()
        ]

    def _dangling_diagnostics(self, missing: Operation, block: Block) -> Diagnostics:
        node, index = missing.name.partition(":")[::2]
        if index and node in block.names:
            for user in missing.users:
                yield error(
                    user, f"has the input {missing.name!r}, but {node!r} has no such output"
                )
            return
        hint = ""
        if self._suggestions < _MAX_SUGGESTIONS:
            self._suggestions += 1
            hint = suggest(missing.name, (op.name for op in block.ops() if op.kind is not MISSING))
        for user in missing.users:
            yield error(user, f"has the input {missing.name!r}, but there is no such node{hint}")


def _cache_key(op: Operation) -> Hashable:
    """Return all that the checks see of a node that its definition covers."""
    entries = op.attributes.entries
    key: list[object] = [op.kind, len(op.inputs), id(op.attributes)]
    if type(value := entries.get("value")) is Tensor:
        # Constants all differ, but not in a way that matters here.
        if len(entries) == 2 and "dtype" in entries:
            key[-1] = entries["dtype"], value.dtype
        else:
            key[-1] = frozenset({**entries, "value": value.dtype}.items())
    for operand in op.inputs:
        key.append(operand.type)
    for result in op.outputs:
        key.append(result.type)
    return tuple(key)


def _call_diagnostics(call: Operation, callee: Function) -> Diagnostics:
    if callee.is_generic:
        return
    signature = callee.function_type
    arguments, results = data_types(signature), signature.results
    if len(call.inputs) != len(arguments):
        given = counted(len(call.inputs), "input")
        yield error(
            call,
            f"has {given}, but {callee.name!r} takes {len(arguments)}",
        )
    else:
        yield from _dtype_diagnostics(call, callee, "input", call.inputs, arguments)
    if len(call.outputs) != len(results):
        given = counted(len(call.outputs), "output")
        yield error(
            call,
            f"has {given}, but {callee.name!r} returns {len(results)}",
        )
    else:
        yield from _dtype_diagnostics(call, callee, "output", call.outputs, results)


def _dtype_diagnostics(
    call: Operation, callee: Function, side: str, values: Sequence[Value], types: Sequence[Type]
) -> Diagnostics:
    for index, (value, type) in enumerate(zip(values, types)):
        if not have_one_dtype(value.type, type):
            yield error(
                call, f"{side} {index} is {value.type}, but in {callee.name!r} it is {type}"
            )


def _argument_names(graph: Graph) -> set[str]:
    if not isinstance(graph, Function):
        return set()
    return set(filter(None, map(declared_name, graph.argument_attributes)))


def _duplicate_diagnostics(block: Block, arguments: set[str]) -> Diagnostics:
    if len(block.names) == len(block) and block.names.keys().isdisjoint(arguments):
        return
    seen: set[str] = set()
    for op in block.ops():
        name = op.name
        if name in seen:
            yield error(op, "an earlier node has the same name")
        elif name in arguments:
            yield error(op, "an argument of the function has the same name")
        elif name and op.kind is not MISSING:
            seen.add(name)


def _colocation_diagnostics(op: Operation, graph: Graph, arguments: set[str]) -> Diagnostics:
    for name in map(colocation.target, colocation.entries(op)):
        if name is not None:
            is_near = op.block is not None and name in op.block.names
            if not is_near and name not in graph and name not in arguments:
                yield warning(op, f"is colocated with {name!r}, but there is no such node")


def _cycle_diagnostics(block: Block) -> Diagnostics:
    for cycle in illegal_cycles(block):
        names = [repr(op.name) for op in cycle.start]
        if cycle.length > len(names):
            names.append(f"({cycle.length - len(names):,} more)")
        path = " <- ".join([*names, names[0]])
        yield error(cycle.start[0], f"is in a cycle that is not a loop: {path}")
