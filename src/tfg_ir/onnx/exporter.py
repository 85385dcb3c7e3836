"""From a frozen graph to a valid ONNX model, or to an account of what stands in the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.analysis.shapes.list_facts import follow_lists
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import ExportError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import ancestor_in, backward_slice, forward_slice
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.messages import option, setting
from tfg_ir.onnx.converter import Converter, Refusal
from tfg_ir.onnx.graph import OnnxValue, require
from tfg_ir.onnx.opset import ELEMENT_TYPES
from tfg_ir.onnx.serializer import Serialized, serialize


class Interface(NamedTuple):
    """The inputs and the outputs of a frozen graph, by key, and the nodes that initialize it."""

    graph: Graph
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    init: Sequence[Operation] = ()


class Exported(NamedTuple):
    serialized: Serialized
    notes: list[str]


def to_onnx(
    interface: Interface,
    boundary: Boundary,
    opset: int,
    can_be_named: Callable[[str], bool] = lambda name: False,
) -> Exported:
    """Lower the graph, or raise an error that lists every op that cannot be lowered.

    `can_be_named` says whether the user's own model has a tensor, so that a cut there is advice.
    """
    graph, module = interface.graph, interface.graph.ensure_module()
    facts = infer_shapes(module, boundary)
    b = Converter(module, follow_lists(graph, boundary) or facts, opset)
    first_keys: dict[Value, str] = {}
    for key, value in interface.inputs.items():
        first_keys.setdefault(value, key)
    for value, key in first_keys.items():
        with _naming(f"the input {key!r}"):
            _add_input(b, key, value)
    for op in interface.init:
        b.lower_for(graph.body, [op.token], given=b.values)
    b.lower_for(graph.body, interface.outputs.values(), given=b.values)
    if b.refusals:
        refusals = list(b.refusals.values())
        advice = _cut_that_avoids(refusals, interface, can_be_named)
        raise ExportError("\n".join([*_listed(refusals), *advice]))
    outputs = []
    for key, value in interface.outputs.items():
        with _naming(f"the output {key!r}"):
            outputs.append(_output(b, value))
    b.graph.outputs = outputs
    serialized = serialize(b.graph, [*first_keys.values()], [*interface.outputs], opset)
    # Keys that name one tensor share one input.
    names = {key: serialized.inputs[first_keys[value]] for key, value in interface.inputs.items()}
    return Exported(serialized._replace(inputs=names), b.notes)


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        raise ExportError(f"{what} cannot be exported: {error.message}") from None


def _add_input(b: Converter, key: str, value: Value) -> None:
    type = b.type_of(value)
    if type.shape is None:
        example = option("shape", f"--shape {key}=?,?")
        raise ExportError(f"its rank is unknown, and ONNX needs it; give it with {example}")
    lowered = b.input(type)
    b.bind(value, lowered)
    op = value.op
    if op is not None and op.inputs and (default := constant_of(op.inputs[0])) is not None:
        b.graph.defaults[lowered] = default.numpy()


def _output(b: Converter, value: Value) -> OnnxValue:
    require(not value.is_control, "it is a node that is only run")
    b.type_of(value)
    lowered = b.lowered(value)
    assert isinstance(lowered, OnnxValue)
    require(lowered.shape is not None, "its rank is not the same on every run, or is not known")
    return lowered


def _listed(refusals: Sequence[Refusal]) -> Iterator[str]:
    groups = defaultdict[tuple[str, str], list[str]](list)
    for op, reason in refusals:
        groups[op.kind.name, reason].append(op.name)
    yield "these ops cannot be exported to ONNX:"
    for (kind, reason), (first, *others) in groups.items():
        more = f" and {len(others):,} more" if others else ""
        yield f"  {kind} (node {first!r}{more}): {reason}"


def _cut_that_avoids(
    refusals: Sequence[Refusal], interface: Interface, can_be_named: Callable[[str], bool]
) -> list[str]:
    """Return advice to cut off the start or the end of the graph, whichever loses less."""
    graph, outputs = interface.graph, list(interface.outputs.values())
    refused = [op for refusal in refusals if (op := ancestor_in(refusal.op, graph.body))]
    needed = backward_slice(value.op for value in outputs if value.op)
    varying = forward_slice(value.op for value in interface.inputs.values() if value.op)
    live = {op: None for op in needed if op in varying}
    if len(refused) < len(refusals) or not all(op in live for op in refused):
        return []
    before = {op: None for op in backward_slice(refused) if op in live}
    after = {op: None for op in forward_slice(refused) if op in live}
    if len(before) <= len(after) and not any(value.op in before for value in outputs):
        keyword, where = "inputs", "after them, and compute that yourself"
        crossing = (v for op in live if op not in before for v in op.inputs)
        cut = [v for v in crossing if v.op in before or v in interface.inputs.values()]
        keys = {value: key for key, value in interface.inputs.items() if can_be_named(key)}
    else:
        keyword, where = "outputs", "before them, and compute the rest yourself"
        crossing = (v for op in after for v in op.inputs if v.op in live)
        cut = [v for v in (*outputs, *crossing) if v.op not in after]
        cut = [v for v in cut if v not in interface.inputs.values()]
        keys = {value: key for key, value in interface.outputs.items()}
    names = [keys.get(value, value.name) for value in dict.fromkeys(cut)]
    is_plain = all(value.dtype in ELEMENT_TYPES for value in cut)
    if not names or not is_plain or not all(v in keys or can_be_named(v.name) for v in cut):
        return []
    return [f"to leave them out, cut the model {where}: {setting(keyword, names)}"]
