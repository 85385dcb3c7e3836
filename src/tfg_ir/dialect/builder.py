"""Making nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from tfg_ir.dialect.graphs import Graph, enclosing_graph
from tfg_ir.dialect.op_methods import OpMethods
from tfg_ir.dialect.regions import RegionMethods
from tfg_ir.errors import EditError, NotFoundError, VerifyError, expect, suggest
from tfg_ir.ir.attributes import ArrayAttr, Attribute, DictAttr, IntAttr, TypeAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.definitions import ArgDef, OpDef
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, TensorType, Type, as_dtype, takes_floats
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted
from tfg_ir.ops.registry import Registry, op_kind, standard_op_names
from tfg_ir.ops.traits import traits_of

if TYPE_CHECKING:
    from tfg_ir.dialect.op_methods import After


class Builder(RegionMethods, OpMethods):
    """Adds nodes at one place. Every registered op is a method: `b.MatMul(x, w, transpose_b=True)`.

    Such a method takes one argument for each input (a list where the op takes a list, and an array
    or a literal for a constant), attributes as keywords, and `name`, `device` and `after`. It
    returns the output, a list where there may be several, or the node if there is none.
    """

    def __init__(self, block: Block, insertion_point: Operation | None = None) -> None:
        self.block = block
        self.insertion_point = insertion_point
        """Nodes go before this one; without it, at the end but before any terminator."""
        self.scope = ""
        """The prefix of the names that the builder chooses."""
        self.device = ""
        self.created: list[Operation] = []

    @classmethod
    def before(cls, op: Operation) -> Self:
        """Return a builder that adds nodes before `op`, and checks no name or scope."""
        if op.block is None:
            raise EditError("is not in a graph", node=op.name)
        return cls(op.block, op)

    @classmethod
    def after(cls, op: Operation) -> Self:
        """Return a builder that adds nodes after `op`, and checks no name or scope."""
        builder = cls.before(op)
        builder.insertion_point = op.next
        return builder

    @classmethod
    def beside(cls, op: Operation) -> Self:
        """Return a builder of helpers for `op`: before it, under its name and on its device."""
        builder = cls.before(op)
        builder.scope, builder.device = f"{op.name}/" if op.name else "", op.device
        return builder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if error_type is not None:
            self.discard()

    def discard(self, start: int = 0) -> None:
        """Erase the nodes made so far, or from the `start`th on, that nothing uses."""
        for op in reversed(self.created[start:]):
            if self._is_spare(op) and op.block is not None and not op.is_used:
                op.erase()
        del self.created[start:]

    def _is_spare(self, op: Operation) -> bool:
        return True

    def insert(self, op: Operation) -> Operation:
        """Add a node that is in no block, such as a clone, and return it. A graph's own builder
        checks its operands, and gives it a free name."""
        return self._place(op)

    def _place(self, op: Operation) -> Operation:
        if self.insertion_point is not None and self.insertion_point.block is not self.block:
            self.insertion_point = None
        self.block.insert(op, self.insertion_point or self.block.terminator)
        self.created.append(op)
        return op

    def op(
        self,
        kind: str | OpKind,
        inputs: Sequence[Value] = (),
        outputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | DictAttr | None = None,
        *,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
    ) -> Operation:
        """Add a node of any op, known or not. `outputs` has the type or the dtype of each
        output."""
        kind = self._kind(kind) if isinstance(kind, str) else kind
        if not isinstance(attrs, DictAttr):
            given = (attrs or {}).items()
            attrs = DictAttr({key: attribute_for(kind.definition, key, v) for key, v in given})
        types = [
            t if isinstance(t, Type) and not isinstance(t, DType) else TensorType(as_dtype(t))
            for t in outputs
        ]
        after = [after] if isinstance(after, Operation | Value) else after
        controls = [_token(item) for item in after]
        self._check_node(name, (*inputs, *controls))
        name = self.block.unique_name(name or self.scope + kind.name.lstrip("_"))
        device = self.device if device is None else device
        return self._place(Operation(kind, inputs, types, attrs, name, device, controls))

    def const(self, value: object, dtype: object = None, *, name: str | None = None) -> Value:
        """Add a constant. Python floats and ints become float32 and int32; an array keeps its
        dtype."""
        tensor = Tensor.of(value, dtype)
        attributes = DictAttr({"dtype": TypeAttr(tensor.dtype), "value": tensor})
        return self.op("Const", (), [tensor.type], attributes, name=name).outputs[0]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__") or "block" not in vars(self):
            raise AttributeError(name)
        try:
            return partial(self.call, self._defined_kind(name))
        except NotFoundError as error:
            raise AttributeError(error.message) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._registry().defined_names()]

    def _registry(self) -> Registry:
        owner = self.block.parent
        graph = owner if owner is None or isinstance(owner, Graph) else enclosing_graph(owner)
        return Registry() if graph is None else graph.ensure_module().registry

    def _kind(self, name: str) -> OpKind:
        """Return what a name means in the builder's model."""
        kind = op_kind(name)
        return kind if kind.is_standard else self._registry().kind(name)

    def _defined_kind(self, name: str) -> OpKind:
        if name in standard_op_names():
            return op_kind(name)
        registry = self._registry()
        if registry.find(name).definition is not None:
            return registry.kind(name)
        if op_kind(name).definition is not None:
            raise NotFoundError(
                f"the model had the op {name!r} before it was registered; register it first"
            )
        raise NotFoundError(f"no op {name!r}{suggest(name, registry.defined_names())}")

    def call(
        self,
        kind: str | OpKind | Operation,
        /,
        *inputs: Any,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
        **attrs: Any,
    ) -> Any:
        """Add a node of an op that has a definition, with the attributes that its inputs imply.

        Given a `Function`, it calls that, and returns the one result or a list of them.
        """
        if isinstance(kind, Operation):
            attrs |= {"f": kind, "name": name, "device": device, "after": after}
            results = self.call("StatefulPartitionedCall", inputs, **attrs)
            return results[0] if len(results) == 1 else results or self.created[-1]
        kind = self._defined_kind(kind) if isinstance(kind, str) else kind
        expect(kind, OpKind, "call() takes a function or an op's name")
        definition = kind.definition
        if definition is None:
            raise NotFoundError(f"the op {kind.name!r} has no definition")
        start = len(self.created)
        try:
            entries = _given_attributes(definition, attrs)
            flat = self._bind(definition, inputs, entries)
            self._bind_functions(definition, attrs, entries)
            attributes = _complete(definition, entries)
            types = _output_types(definition, attributes)
            op = self.op(kind, flat, types, attributes, name=name, device=device, after=after)
            self._adopt_functions(attrs)
        except (EditError, VerifyError, NotFoundError) as error:
            self.discard(start)
            raise EditError(f"cannot make {kind.name}: {error.message}", node=name) from None
        if len(definition.outputs) == 1 and not definition.outputs[0].is_list:
            return op.outputs[0]
        return list(op.outputs) if definition.outputs else op

    def _nested(self, block: Block, scope: str) -> Self:
        """Return a builder of the same kind for a new region."""
        inner = copy(self)
        inner.block, inner.insertion_point, inner.scope, inner.created = block, None, scope, []
        return inner

    def _finish_region_op(self, op: Operation) -> None:
        """Complete an op whose regions have been built."""
        if self.created[-1] is not op:  # its functions have built nodes outside it
            self.created.remove(op)
            op.detach()
            Builder._place(self, op)
        for region in op.regions:
            *nodes, terminator = region.block.ops()
            terminator.set_controls(node.token for node in nodes if self._has_effect(node))

    def _has_effect(self, op: Operation) -> bool:
        return op.kind.has(Trait.STATEFUL)

    # A builder that users hold checks more, and brings in the functions that a node is given.

    def _check_node(self, name: str | None, operands: Iterable[Value]) -> None:
        pass

    def _bind_functions(
        self, definition: OpDef, attrs: Mapping[str, Any], entries: dict[str, Attribute]
    ) -> None:
        pass

    def _adopt_functions(self, attrs: Mapping[str, Any]) -> None:
        pass

    def _bind(
        self, definition: OpDef, inputs: Sequence[Any], entries: dict[str, Attribute]
    ) -> list[Value]:
        """Return the flat inputs, and add the types and counts that they imply to `entries`."""
        if len(inputs) != len(definition.inputs):
            names = ", ".join(arg.name for arg in definition.inputs) or "none"
            raise EditError(f"got {counted(len(inputs), 'input')}; its inputs are: {names}")
        groups = [_group(arg, given) for arg, given in zip(definition.inputs, inputs)]
        # Literals take their dtype from the tensors, so those go first.
        for arg, group in zip(definition.inputs, groups):
            for item in group:
                if isinstance(item, Value):
                    _unify_dtype(arg, item, entries)
        for arg, group in zip(definition.inputs, groups):
            for index, item in enumerate(group):
                if not isinstance(item, Value):
                    group[index] = self.const(item, _literal_dtype(definition, arg, item, entries))
                    _unify_dtype(arg, group[index], entries)
            if arg.number_attr:
                _unify(arg.number_attr, IntAttr(len(group)), entries)
            elif arg.type_list_attr and all(value.dtype for value in group):
                listed = ArrayAttr(TypeAttr(value.dtype.base) for value in group)
                _unify(arg.type_list_attr, listed, entries)
        return [value for group in groups for value in group]


def _token(item: Operation | Value) -> Value:
    if isinstance(item, Operation):
        return item.token
    expect(item, Value, "`after` takes nodes or tensors")
    if item.is_control:
        return item
    if item.op is None:
        raise EditError("to depend on an argument, pass its control token")
    return item.op.token


def _group(arg: ArgDef, given: Any) -> list[Any]:
    if arg.is_list and not isinstance(given, Sequence):
        raise EditError(f"the input {arg.name!r} takes a list")
    items = list(given) if arg.is_list else [given]
    return [item.output if isinstance(item, Operation) else item for item in items]


def _given_attributes(definition: OpDef, attrs: Mapping[str, Any]) -> dict[str, Attribute]:
    for key in attrs:
        if key not in definition.attrs and not key.startswith("_"):
            raise EditError(f"it has no attribute {key!r}{suggest(key, definition.attrs)}")
    return {key: attribute_for(definition, key, value) for key, value in attrs.items()}


def _unify(key: str, found: Attribute, entries: dict[str, Attribute]) -> None:
    known = entries.setdefault(key, found)
    if known is not found:
        raise EditError(f"{key} is both {known.plain()!r} and {found.plain()!r}")


def _unify_dtype(arg: ArgDef, value: Value, entries: dict[str, Attribute]) -> None:
    if value.is_control:
        raise EditError(f"the input {arg.name!r} got a control token; pass that in `after`")
    if value.dtype is None:
        return
    if arg.type_attr:
        _unify(arg.type_attr, TypeAttr(value.dtype.base), entries)
    elif arg.dtype is not None and value.dtype.base is not arg.dtype.base:
        raise EditError(f"the input {arg.name!r} must be {arg.dtype!r}, not {value.dtype!r}")


def _literal_dtype(
    definition: OpDef, arg: ArgDef, literal: object, entries: Mapping[str, Attribute]
) -> DType | None:
    known = entries.get(arg.type_attr)
    wanted = known.value if isinstance(known, TypeAttr) else arg.dtype
    natural = Tensor.of(literal).dtype
    if not isinstance(wanted, DType):
        declared = definition.attrs.get(arg.type_attr)
        if declared and declared.allowed and TypeAttr(natural) not in declared.allowed:
            return declared.default.plain() if declared.default else None
        return None
    if natural.is_float and not takes_floats(wanted):
        raise EditError(f"the input {arg.name!r} must be {wanted!r}, not {natural!r}")
    return wanted


def _complete(definition: OpDef, entries: dict[str, Attribute]) -> DictAttr:
    """Spell out dtypes, which some readers of GraphDefs need; leave other defaults unsaid."""
    value = entries.get("value")
    if definition.name == "Const" and isinstance(value, Tensor):
        _unify("dtype", TypeAttr(value.dtype), entries)
    for key, declared in definition.attrs.items():
        found = entries.get(key, declared.default)
        if found is None:
            raise EditError(f"it needs the attribute {key!r}")
        if declared.type == "type":
            entries[key] = found
        if found is not declared.default and (problem := declared.problem_with(found)):
            raise EditError(f"{key} {problem}")
    return DictAttr(entries)


def _output_types(definition: OpDef, attributes: DictAttr) -> list[TensorType]:
    dtypes = definition.output_dtypes(attributes)
    if definition.name == "Const":
        value = attributes.typed("value", Tensor)
        return [TensorType(dtypes[0], value.shape if value else None)]
    if traits_of(definition.name) & Trait.PLACEHOLDER and "shape" in attributes:
        return [TensorType(dtypes[0], attributes["shape"].plain())]
    return [TensorType(dtype) for dtype in dtypes]
