"""From a frozen graph to a valid ONNX model, or to an account of what stands in the way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.analysis.shapes.list_facts import follow_lists
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import ExportError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.messages import option
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue, require
from tfg_ir.onnx.refusals import CutAdvice, listed_refusals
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
        advice = CutAdvice(graph, interface.inputs, interface.outputs, can_be_named)
        raise ExportError("\n".join([*listed_refusals(refusals), *advice.avoiding(refusals)]))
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
