"""The builder that lowerings write to."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tfg_ir.errors import ExportError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import BOOL, FLOAT32, INT32, INT64, STRING, DType, as_dtype
from tfg_ir.onnx.folding import folded
from tfg_ir.onnx.graph import Int, OnnxGraph, OnnxNode, OnnxType, OnnxValue, Operand, require
from tfg_ir.onnx.opset import Schema, needs_opset, schema_of, stored_dtype
from tfg_ir.onnx.protos import SMALL, Inference, attribute_proto
from tfg_ir.ops.kernels.storage import zero_of
from tfg_ir.ops.shapes.sizes import UNKNOWN, either_shape, product

END = 2**63 - 1
"""For Slice, past the end of any axis."""

_RANDOM = ("Random", "Multinomial", "Bernoulli", "Dropout")

Step: TypeAlias = tuple[OnnxValue | None, Sequence[OnnxValue], Sequence[OnnxValue]]
"""What a loop's body gives: whether to go on, the next state, and the rows of the scan outputs."""


class OnnxBuilder:
    """Adds ONNX nodes. Every op is a method, such as `b.Add(x, 1)` or `b.Softmax(x, axis=-1)`.

    Numbers, arrays and lists become constants of the dtype that the op needs. A keyword may name an
    attribute or an input, so one call serves the opsets on both sides of such a change. Where ONNX
    Runtime lacks a dtype, the node is computed in a wider one, if that loses nothing.
    """

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.graph = OnnxGraph()
        self.scope = ""
        """What new nodes are named after."""
        self._inference = Inference(opset)
        self._constants: dict[Hashable, OnnxValue] = {}
        self._nodes: ChainMap[Hashable, list[OnnxValue]] = ChainMap()

    def __getattr__(self, op: str) -> Callable[..., OnnxValue]:
        if not op[:1].isupper():
            raise AttributeError(op)
        return partial(self.op, op)

    def op(self, op: str, /, *inputs: Operand | None, **attributes: Any) -> OnnxValue:
        """Add a node, and return its first output. `None` leaves out an input or an attribute."""
        if op == "Gather" and isinstance(x := inputs[0], OnnxValue) and x.dtype is STRING:
            return self._gather_strings(x, inputs[1], attributes.get("axis") or 0)
        return self.op_outputs(op, 0, *inputs, **attributes)[0]

    def _gather_strings(self, x: OnnxValue, indices: Operand | None, axis: int) -> OnnxValue:
        """ONNX Runtime's Gather copies only the first string of each slice."""
        if axis == -1 or (x.shape is not None and axis == x.rank - 1):
            return self.op_outputs("Gather", 0, x, indices, axis=axis)[0]
        places = self.reshape(self.Range(0, self.Size(x), 1), self.shape(x)).with_shape(x.shape)
        return self.Gather(self.Reshape(x, [-1]), self.Gather(places, indices, axis=axis), axis=-1)

    def op_outputs(
        self, op: str, count: int, /, *inputs: Operand | None, **keywords: Any
    ) -> list[OnnxValue]:
        """Add a node with `count` outputs, or the least that it must have, and return them."""
        keywords = {key: value for key, value in keywords.items() if value is not None}
        schema, given, attributes = schema_of(op, self.opset, tuple(keywords)), list(inputs), {}
        for key, value in keywords.items():
            if key not in schema.attribute_types:
                index = schema.input_names.index(key)
                given += [None] * (index + 1 - len(given))
                given[index] = value
            else:
                is_value = isinstance(value, OnnxValue)
                attributes[key] = self.static(value, f"its {key!r}") if is_value else value
        while given and given[-1] is None:
            given.pop()
        values, dtypes = self._operands(schema, given)
        runnable = schema.runnable(dtypes)
        for index, value in enumerate(values):
            if value is not None and not value.is_sequence:
                values[index] = self.cast(value, runnable[schema.input_constraint(index)])
        outputs = self._add(schema, values, attributes, max(count, schema.least_outputs))
        return [
            self.cast(y, dtypes[name]) if name in dtypes and not y.is_sequence else y
            for index, y in enumerate(outputs)
            for name in [schema.output_constraint(index)]
        ]

    def _operands(
        self, schema: Schema, given: Sequence[Operand | None]
    ) -> tuple[list[OnnxValue | None], dict[str, DType]]:
        """Return the inputs as values, and the dtype that each type constraint has."""
        names = [schema.input_constraint(index) for index in range(len(given))]
        dtypes: dict[str, DType] = {}
        for name, x in zip(names, given):
            if isinstance(x, OnnxValue) and x.is_sequence:
                continue
            if x is not None and schema.allowed[name] in ({INT64}, {INT32, INT64}):
                is_int32 = isinstance(x, OnnxValue) and x.dtype is dtypes.get(name, INT32) is INT32
                dtypes[name] = INT32 if is_int32 else INT64
            elif isinstance(x, OnnxValue) and dtypes.setdefault(name, x.dtype) is not x.dtype:
                raise ExportError(f"ONNX's {schema.op} cannot mix {dtypes[name]} and {x.dtype}")
        values: list[OnnxValue | None] = []
        for name, x in zip(names, given):
            if x is not None and not isinstance(x, OnnxValue):
                only = next(iter(schema.allowed[name])) if len(schema.allowed[name]) == 1 else None
                x = self.tensor(x, dtypes.get(name, only))
                dtypes.setdefault(name, x.dtype)
            values.append(x)
        return values, dtypes

    def _add(
        self, schema: Schema, inputs: list[OnnxValue | None], attributes: dict[str, Any], count: int
    ) -> list[OnnxValue]:
        kinds = schema.attribute_types
        protos = [attribute_proto(name, value, kinds[name]) for name, value in attributes.items()]
        origins = (None if x is None else x.origin for x in inputs)
        key = (schema.op, count, *origins, *(proto.SerializeToString() for proto in protos))
        types = self._inference.output_types(schema, inputs, protos, count)
        if key in self._nodes and not schema.op.startswith(_RANDOM):
            known = zip(self._nodes[key], types)
            return [y if y.array is not None else y.with_shape(type.shape) for y, type in known]
        arrays = [x.array for x in inputs if x is not None and x.array is not None]
        is_constant = bool(arrays) and len(arrays) == len(inputs) and count == 1
        array = folded(schema.op, arrays, attributes, types[0]) if is_constant else None
        if array is not None:
            self._nodes.maps[-1][key] = [self.const(array, types[0].dtype)]
        else:
            self._nodes[key] = self._append(schema, inputs, attributes, types)
        return self._nodes[key]

    def _append(
        self,
        schema: Schema,
        inputs: Sequence[OnnxValue | None],
        attributes: dict[str, Any],
        types: Iterable[OnnxType],
    ) -> list[OnnxValue]:
        node = OnnxNode(schema.op, schema.domain, inputs, attributes, self.scope)
        node.outputs = [OnnxValue(self, type, node) for type in types]
        self.graph.nodes.append(node)
        return node.outputs

    def require_opset(self, version: int) -> None:
        """Refuse the node that is being lowered in any older opset."""
        if self.opset < version:
            raise needs_opset(version)

    # Constants

    def const(self, value: Any, dtype: DType | None = None) -> OnnxValue:
        """Return a constant. By default, Python's numbers are int64 and float32."""
        if dtype is None:
            dtype = as_dtype(np.asarray(value).dtype)
            if dtype.is_float and not hasattr(value, "dtype"):
                dtype = FLOAT32
        dtype = stored_dtype(dtype)
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype.numpy)
        made = OnnxValue(self, OnnxType(dtype, array.shape), array=array)
        if array.size > SMALL:
            return made
        contents = array.tobytes() if dtype.bits else tuple(array.ravel().tolist())
        return self._constants.setdefault((dtype, array.shape, contents), made)

    def tensor(self, x: Operand, dtype: DType | None = None) -> OnnxValue:
        """Return any operand as a value. A list may hold scalar values among its numbers."""
        if isinstance(x, OnnxValue):
            return x if dtype is None else self.cast(x, dtype)
        values = [n for n in x if isinstance(n, OnnxValue)] if isinstance(x, list | tuple) else []
        if not values or not isinstance(x, list | tuple):
            return self.const(x, dtype)
        parts = [self._as_vector(self.tensor(n, dtype or values[0].dtype)) for n in x]
        packed = parts[0] if len(parts) == 1 else self.Concat(*parts, axis=0)
        packed = packed.with_shape([len(parts)])
        packed.elements = [n if isinstance(n, int) else UNKNOWN for n in x]
        return packed

    def _as_vector(self, scalar: OnnxValue) -> OnnxValue:
        node = scalar.node
        if node is not None and node.op == "Gather":
            source, index = node.inputs
            assert source is not None and index is not None
            if index.array is not None and len(source.shape or ()) == 1:
                return self.Gather(source, index.array.reshape(1))
        return self.Unsqueeze(scalar, [0]) if scalar.shape == () else self.Reshape(scalar, [1])

    def static(self, x: OnnxValue, what: str) -> Array:
        """Return the value of an input that ONNX needs to be constant, or refuse the node."""
        if x.array is None:
            raise ExportError(f"ONNX needs {what} to be constant")
        return x.array

    def ints(self, x: OnnxValue, what: str) -> list[int]:
        """Return the elements of an integer input that must be constant."""
        return [int(n) for n in self.static(x, what).ravel()]

    def axis(self, x: OnnxValue, rank: int | None = None) -> int:
        """Return an axis that must be constant. With a rank, it counts from the front."""
        (axis, *_) = self.ints(x, "the axis")
        require(rank is None or -rank <= axis < rank, f"the axis {axis} is out of range")
        return axis % rank if rank else axis

    # Sizes

    def size(self, x: OnnxValue, axis: int) -> Int:
        """Return the size of one axis."""
        is_there = x.shape is None or -x.rank <= axis < x.rank
        require(is_there, f"the axis {axis} is out of range for one of its tensors")
        known = UNKNOWN if x.shape is None else x.shape[axis]
        return known if isinstance(known, int) else self.Gather(self.Shape(x), axis).with_shape(())

    def sizes(self, x: OnnxValue) -> list[Int]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def shape(self, x: OnnxValue) -> OnnxValue:
        """Return the shape as an int64 vector, which is a constant if it can be."""
        if x.shape is not None and all(isinstance(n, int) for n in x.shape):
            return self.const(x.shape, INT64)
        shape = self.Shape(x).with_shape([None if x.shape is None else x.rank])
        shape.elements = x.shape
        return shape

    def items(self, x: OnnxValue, length: int | None = None) -> list[Int]:
        """Return the flat elements of an integer tensor whose size is known, or is `length`."""
        if x.array is not None:
            return [*self.ints(x, "")]
        count = product(x.dims) if length is None else length
        if not isinstance(count, int):
            raise ExportError("it needs the length of a vector whose length is unknown")
        if x.shape == ():
            return [self.cast(x, INT64)]
        flat = self.cast(self.reshape(x, [count]), INT64)
        known = x.elements or [UNKNOWN] * count
        return [n if isinstance(n, int) else self.Gather(flat, i) for i, n in enumerate(known)]

    def where(self, condition: bool | OnnxValue, then: Int, otherwise: Int) -> Int:
        if isinstance(condition, OnnxValue):
            return self.Where(condition, then, otherwise)
        return then if condition else otherwise

    def minimum(self, x: Int, y: Int) -> Int:
        return min(x, y) if isinstance(x, int) and isinstance(y, int) else self.Min(x, y)

    def maximum(self, x: Int, y: Int) -> Int:
        return max(x, y) if isinstance(x, int) and isinstance(y, int) else self.Max(x, y)

    # Short forms, which add nothing where nothing would change

    def cast(self, x: OnnxValue, dtype: DType) -> OnnxValue:
        dtype = stored_dtype(dtype)
        if x.dtype is dtype:
            return x
        (y,) = self._add(schema_of("Cast", self.opset), [x], {"to": dtype}, 1)
        if x.elements is not None and dtype is INT64:
            y = y.with_shape(y.shape)
            y.elements = x.elements
        return y

    def transpose(self, x: OnnxValue, order: Sequence[int]) -> OnnxValue:
        """Transpose. Two transposes in a row become one, or none."""
        if list(order) == sorted(order):
            return x
        if x.node is None or x.node.op != "Transpose" or (source := x.node.inputs[0]) is None:
            return self.Transpose(x, perm=order)
        y = self.transpose(source, [x.node.attributes["perm"][axis] for axis in order])
        return y if x.shape is None else y.with_shape([x.shape[axis] for axis in order])

    def reshape(self, x: OnnxValue, sizes: Sequence[Int] | OnnxValue) -> OnnxValue:
        """Reshape as NumPy does: a size of 0 is 0, and one size may be -1."""
        if isinstance(sizes, OnnxValue):
            return self.Reshape(x, sizes, allowzero=1)
        known = tuple(n if isinstance(n, int) and n >= 0 else UNKNOWN for n in sizes)
        if x.shape == known:
            return x
        may_be_zero = any(not isinstance(n, int) or n == 0 for n in sizes)
        y = self.Reshape(x, list(sizes), allowzero=1 if may_be_zero else None)
        return y.with_shape(known) if any(isinstance(n, OnnxValue) for n in sizes) else y

    def slice(
        self, x: OnnxValue, axis: int, start: Int, stop: Int = END, step: int = 1
    ) -> OnnxValue:
        return self.Slice(x, [start], [stop], [axis], None if step == 1 else [step])

    def full(self, sizes: Sequence[Int] | OnnxValue, value: Operand, dtype: DType) -> OnnxValue:
        """Return a tensor of this shape, filled with a scalar."""
        filled = self.Expand(self.tensor(value, dtype), self.tensor(sizes, INT64))
        return filled if isinstance(sizes, OnnxValue) else filled.with_shape(sizes)

    def zeros(self, sizes: Sequence[Int] | OnnxValue, dtype: DType) -> OnnxValue:
        return self.full(sizes, zero_of(dtype.numpy), dtype)

    # Control flow

    def input(self, type: OnnxType) -> OnnxValue:
        """Add an input to the graph that is being built."""
        self.graph.inputs.append(OnnxValue(self, type))
        return self.graph.inputs[-1]

    @contextmanager
    def subgraph(self) -> Iterator[OnnxGraph]:
        """Build into a new graph, which may read every value around it."""
        outer, nodes, scope = self.graph, self._nodes, self.scope
        self.graph, self._nodes = OnnxGraph(), nodes.new_child()
        try:
            yield self.graph
        finally:
            self.graph, self._nodes, self.scope = outer, nodes, scope

    def branch(
        self,
        condition: OnnxValue,
        then: Callable[[], Sequence[OnnxValue]],
        otherwise: Callable[[], Sequence[OnnxValue]],
    ) -> list[OnnxValue]:
        """Add an If, or only the branch that a constant takes."""
        if condition.array is not None:
            return list(then() if condition.array.all() else otherwise())
        graphs = {}
        for name, build in (("then_branch", then), ("else_branch", otherwise)):
            with self.subgraph() as graphs[name]:
                graphs[name].outputs = build()
        pairs = zip(*(graph.outputs for graph in graphs.values()), strict=True)
        types = [a.type._replace(shape=either_shape(a.shape, b.shape)) for a, b in pairs]
        return self._append(schema_of("If", self.opset), [condition], graphs, types)

    def loop(
        self,
        count: Int | None,
        condition: OnnxValue | None,
        state: Sequence[OnnxValue],
        body: Callable[[OnnxValue, list[OnnxValue]], Step],
    ) -> list[OnnxValue]:
        """Add a Loop, and return the last state and then the scan outputs.

        `body` gets the iteration's number and the state. The shapes of `state` must hold in every
        iteration: forget those that do not, with `with_shape`.
        """
        with self.subgraph() as graph:
            number, going = self.input(OnnxType(INT64, ())), self.input(OnnxType(BOOL, ()))
            goes_on, following, rows = body(number, [self.input(x.type) for x in state])
            graph.outputs = [going if goes_on is None else goes_on, *following, *rows]
        length = count if isinstance(count, int) and condition is goes_on is None else UNKNOWN
        types = [x.type for x in state]
        for row in rows:
            shape = (
                None
                if row.shape is None
                else (length, *(n if isinstance(n, int) else UNKNOWN for n in row.shape))
            )
            types.append(OnnxType(row.dtype, shape))
        limit = None if count is None else self.tensor(count, INT64)
        inputs = [limit, self.const(True) if condition is None else condition, *state]
        return self._append(schema_of("Loop", self.opset), inputs, {"body": graph}, types)
