"""Making a model that computes in float16 or bfloat16 compute in float32.

Each node that can is given float32. The rest, such as variables, keep their dtypes, and a Cast
stands wherever the two kinds meet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import is_ref, is_simple_kind
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import ABOUT_HANDLES, TIES, retype_function
from tfg_ir.dialect.calls import bindings, is_call_or_control_flow
from tfg_ir.dialect.graphs import Function, Graph, Module, is_generic
from tfg_ir.dialect.kinds import FULL_TYPE
from tfg_ir.ir.attributes import ArrayAttr, Attribute, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import topological_order
from tfg_ir.ir.types import BFLOAT16, FLOAT16, FLOAT32, VARIANT, DType, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.messages import command
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, morph
from tfg_ir.transforms.edits.shared import drop_gradient_contexts, metagraph_of

_NARROW = (FLOAT16, BFLOAT16)
# Their results depend on how a number is stored, not only on its value.
_BITWISE = (
    *("Bitcast", "DecodeRaw", "DecodePaddedRaw", "Fingerprint", "NextAfter"),
    *("ParseTensor", "SerializeTensor", "DeserializeSparse", "DeserializeManySparse"),
    *("SerializeSparse", "SerializeManySparse"),
)
# Impure, but they only pass on or show what they are given.
_CARRYING = ("Assert", "CheckNumerics", "CheckNumericsV2", "Print", "FakeParam")
_ARRAY_PREFIXES = ("TensorArray", "Stack")
_LIST_PREFIXES = ("TensorList", "EmptyTensorList")


def widen_floats(module: Module, context: PassContext) -> bool:
    """Compute in float32 what is computed in float16 or bfloat16, in functions too."""
    graphs = [graph for graph in module.graphs if not is_generic(graph)]
    narrow = [value for graph in graphs for value in _values(graph) if _is_narrow(value.dtype)]
    if not narrow:
        return False
    metagraph = metagraph_of(module, context)
    drop_gradient_contexts(metagraph, context)
    widener = _Widener(module, context, is_traced=metagraph.has_traced_functions)
    stayed = [op for graph in graphs for op in widener.run(graph)]
    for value in narrow:
        op = value.op
        if op is None or op.parent is not module.graph or value.dtype is not FLOAT32:
            continue
        if op.kind.has(Trait.PLACEHOLDER) or metagraph.references_to("", op.name):
            metagraph.describe_tensor(value.name, FLOAT32, lambda shape: shape)
            context.note("the 16-bit inputs and outputs are now float32")
    if any(op.kind.has(Trait.VARIABLE | Trait.READS_VARIABLE) for op in stayed):
        context.note(f"variables keep their dtype; {command('freeze')} makes them constants")
    elif stayed:
        context.note(f"{stayed[0].name!r} ({stayed[0].kind.name}) keeps its 16 bits, behind a Cast")
    return True


def has_narrow_floats(module: Module) -> bool:
    return any(_is_narrow(value.dtype) for graph in module.graphs for value in _values(graph))


def _is_narrow(dtype: object) -> bool:
    return isinstance(dtype, DType) and dtype.base in _NARROW


def _is_variant(value: Value) -> bool:
    return value.dtype is not None and value.dtype.base is VARIANT


def _values(graph: Graph) -> list[Value]:
    arguments = graph.arguments if isinstance(graph, Function) else ()
    return [*arguments, *(value for op in graph.body.ops() for value in op.outputs)]


class _Widener:
    def __init__(self, module: Module, context: PassContext, is_traced: bool) -> None:
        self._module, self._context, self._is_traced = module, context, is_traced
        self._fixed = _fixed_signatures(module, context.boundary)
        ops = [op for graph in module.graphs for op in graph.body.ops()]
        # A list that is stored, fed or made by an op that stays has its dtype for good.
        makers = (v.op for op in ops if _is_list_op(op) for v in op.inputs if _is_variant(v))
        stored = (op for op in ops if op.is_a("Const") or op.kind.has(Trait.PLACEHOLDER))
        self._keeps_lists = any(map(_is_variant, (v for op in stored for v in op.outputs))) or any(
            op is not None and not (_is_list_op(op) or self._carries(op)) for op in makers
        )

    def _carries(self, op: Operation) -> bool:
        """Return whether the node forwards tensors of any dtype, lists included."""
        is_listed = op.kind.has(Trait.VIEW | Trait.FORWARDS) or op.is_a("AddN", "ZerosLike")
        return is_listed or is_call_or_control_flow(op, self._module)

    def run(self, graph: Graph) -> list[Operation]:
        """Widen one graph, and return the nodes that had to stay as they are."""
        rewriter = Rewriter(graph, self._context.boundary)
        ops = topological_order(graph.body)
        wanted = {op: [value.dtype for value in op.inputs] for op in ops}
        narrow = [op for op in ops if op.control is not None and _has_narrow_type(op)]
        stayed = {op: None for op in narrow if not self._can_widen(op, rewriter)}
        widened = self._worth_widening(narrow, stayed, rewriter)
        changed = {value for op in widened for value in op.outputs}
        if isinstance(graph, Function) and graph not in self._fixed:
            widened[graph.terminator] = None
            changed.update(graph.arguments)
        lists = {v for v in _values(graph) if _is_variant(v) and not self._keeps_lists}
        changed = {value for value in changed if _is_narrow(value.dtype)}
        for value in changed:
            value.type = TensorType(FLOAT32, value.shape)
        for value in lists:  # what is recorded of their elements is out of date
            value.type = TensorType(VARIANT, value.shape)
            if value.op is not None:
                value.op.attributes = value.op.attributes.without(FULL_TYPE, *ABOUT_HANDLES)
        for op in widened:
            _widen_attributes(op)
        casts: dict[tuple[Value, DType], Value] = {}
        for op in ops:
            for slot, (value, dtype) in enumerate(zip(op.inputs, wanted[op])):
                dtype = FLOAT32 if op in widened and _is_narrow(dtype) else dtype
                if dtype is not None and value.dtype is not dtype:
                    if (value, dtype) not in casts:
                        casts[value, dtype] = _cast(value, dtype, graph)
                    op.set_input(slot, casts[value, dtype])
        for op in widened:
            self._context.statistics["nodes widened to float32"] += op.control is not None
            if op.is_a("Cast") and op.inputs[0].dtype is op.output.dtype:
                morph(op, "Identity", op.inputs, T=op.output.dtype)
        if isinstance(graph, Function) and (changed or lists):
            retype_function(graph, {*changed, *lists, *casts.values()} - self._fixed_results(graph))
        rewriter.finish()
        return [op for op in stayed if not is_call_or_control_flow(op, self._module)]

    def _fixed_results(self, function: Function) -> set[Value]:
        is_fixed = function in self._fixed
        return {value for value in function.returned if is_fixed and not _is_variant(value)}

    def _can_widen(self, op: Operation, rewriter: Rewriter) -> bool:
        if op.kind.has(Trait.PLACEHOLDER):
            return not self._is_traced
        if self._is_traced and op.is_a("Const") and rewriter.is_protected(op):
            return False  # the object graph passes it to a traced function
        if op in rewriter.opaque or any(map(is_ref, (*op.inputs, *op.outputs))):
            return False
        if is_call_or_control_flow(op, self._module):
            called = bindings(op, self._module)
            return bool(called) and not any(each.function in self._fixed for each in called)
        if not op.kind.is_standard or op.is_a(*_BITWISE) or not _allows_float32(op):
            return False
        if _is_list_op(op):
            return not self._keeps_lists
        if op.is_a(*_CARRYING) or op.kind.name.startswith(_ARRAY_PREFIXES):
            return True
        # A random op draws other numbers in another dtype.
        is_random = op.kind.has(Trait.RANDOM)
        has_variants = any(map(_is_variant, (*op.inputs, *op.outputs)))
        return is_simple_kind(op.kind) and not is_random and (self._carries(op) or not has_variants)

    def _worth_widening(
        self, narrow: Sequence[Operation], stayed: Iterable[Operation], rewriter: Rewriter
    ) -> dict[Operation, None]:
        """Leave out the constants and Identities that only serve nodes which stay, so that savers
        and initializers remain as they are."""
        kept = set(stayed)
        for op in reversed(narrow):
            is_plain = op.is_a("Const") or op.kind.has(Trait.FORWARDS)
            users = op.outputs[0].users if is_plain else ()
            if users and kept.issuperset(users) and not rewriter.is_protected(op):
                kept.add(op)
        return {op: None for op in narrow if op not in kept}


def _is_list_op(op: Operation) -> bool:
    return op.kind.is_standard and op.kind.name.startswith(_LIST_PREFIXES)


def _fixed_signatures(module: Module, boundary: Boundary) -> set[Function]:
    """Return the functions whose arguments and results keep their dtypes: those that the outside,
    a dataset or a gradient relies on, and those that are run by the same node as one of these."""
    pending = [function for name in boundary.fixed_functions if (function := module.function(name))]
    pending += [f for f in module.functions if f.is_generic or any(k in f.attributes for k in TIES)]
    calls, beside = CallGraph(module), dict[Function, list[Function]]()
    pending += calls.named_by([module, *module.functions])
    for graph in module.graphs:
        opaque = Rewriter(graph, boundary).opaque
        for op in graph.body.ops():
            if named := calls.named_by([op]):
                is_plain = is_call_or_control_flow(op, module) and bindings(op, module)
                if not is_plain or is_generic(graph) or op in opaque or any(map(is_ref, op.inputs)):
                    pending += named
                for function in named[1:]:
                    beside.setdefault(function, []).append(named[0])
                    beside.setdefault(named[0], []).append(function)
    fixed: set[Function] = set()
    for function in pending:
        if function not in fixed:
            fixed.add(function)
            pending += beside.get(function, ())
    return fixed


def _has_narrow_type(op: Operation) -> bool:
    values = (*op.inputs, *op.outputs)
    return any(_is_narrow(value.dtype) for value in values) or any(
        isinstance(given, TypeAttr) and _is_narrow(given.value)
        for given in op.attributes.entries.values()
    )


def _allows_float32(op: Operation) -> bool:
    definition = op.kind.definition
    if definition is None:
        return False
    if any(_is_narrow(arg.dtype) for arg in (*definition.inputs, *definition.outputs)):
        return False
    return all(
        not declared.allowed or TypeAttr(FLOAT32) in declared.allowed
        for key, declared in definition.attrs.items()
        if isinstance(given := op.attribute(key), TypeAttr) and _is_narrow(given.value)
    )


def _widened(given: Attribute) -> Attribute:
    if isinstance(given, TypeAttr) and _is_narrow(given.value):
        return TypeAttr(FLOAT32)
    if isinstance(given, Tensor) and _is_narrow(given.dtype):
        stored = Tensor(given.dtype, (given.stored_count,), given.data).numpy()
        return Tensor(FLOAT32, given.shape, stored.astype("<f4").tobytes())
    if isinstance(given, ArrayAttr):
        return ArrayAttr(map(_widened, given.items))
    return given


def _widen_attributes(op: Operation) -> None:
    """Widen the node's attributes, except those with an underscore: they may describe a variable,
    which keeps its dtype."""
    entries = op.attributes.entries
    changes = {key: _widened(given) for key, given in entries.items() if not key.startswith("_")}
    changes = {key: new for key, new in changes.items() if new is not entries[key]}
    op.attributes = op.attributes.updated(changes).without(FULL_TYPE)


def _cast(value: Value, dtype: DType, graph: Graph) -> Value:
    op = value.op
    builder = Builder.before(graph.body.ops()[0]) if op is None else Builder.after(op)
    name = f"{op.name}/{dtype.name}" if op is not None else dtype.name
    cast = builder.Cast(value, DstT=dtype, name=graph.body.unique_name(name))
    cast.type = TensorType(dtype, value.shape)
    return cast
