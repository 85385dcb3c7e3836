"""Replacing and erasing nodes without changing what a graph does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from tfg_ir.analysis.aliases import Aliases
from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects, is_ref
from tfg_ir.analysis.frames import TOP, Frames
from tfg_ir.dialect import colocation
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.graphs import Function, Graph, Module, is_generic
from tfg_ir.errors import VerifyError
from tfg_ir.ir.attributes import EMPTY_DICT, ArrayAttr, DictAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import dependencies, sort_topologically
from tfg_ir.ir.types import DType, TensorType
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.ops.registry import op_kind
from tfg_ir.rewrite.control_dependencies import (
    ControlDependencies,
    accepts_controls,
    dependency_on,
    is_strict,
)
from tfg_ir.rewrite.dead_code import erase_unused

if TYPE_CHECKING:
    from tfg_ir.analysis.rounding import Rounding


class Rewriter:
    """Edits one graph or function, looking after protected names, control edges and frames."""

    pivot_search = 8
    """How many readers of a value are looked at for an Identity whose token can be used."""
    frees_constants = False
    """Whether an erased Const loses its value. Analyses and its own outputs still refer to the
    node, so its memory would otherwise be held beside that of the constant that replaces it."""

    def __init__(
        self,
        graph: Graph,
        boundary: Boundary | None = None,
        effects: Effects | None = None,
        protected: Container[str] = (),
    ) -> None:
        """Set up a rewriter for one graph. `protected` names nodes that must stay, beyond those
        that the boundary names."""
        self.graph = graph
        self.boundary = boundary
        self.effects = effects or Effects(graph.module)
        self.frames = Frames()
        self.on_touch: Callable[[Operation], None] = lambda op: None
        """Told of each node that is new, or whose operands or users have changed."""
        self._outputs = () if boundary is None or isinstance(graph, Function) else boundary.outputs
        self._protected = protected
        self._has_erased = False

    # Questions

    @cached_property
    def _aliases(self) -> Aliases:
        return Aliases(self.graph.regions[0])

    @cached_property
    def opaque(self) -> Container[Operation]:
        """The nodes of whose outputs nothing may be assumed: those that are fed, that are
        overwritten in place, that the object graph captures, or that are malformed."""
        boundary, graph = self.boundary or Boundary(), self.graph
        named = boundary.nodes_in(graph.name) if isinstance(graph, Function) else boundary.inputs
        return {graph[name] for name in named if name in graph} | self._aliases.overwritten

    @cached_property
    def order_sensitive(self) -> Collection[Operation]:
        """The nodes whose inputs are written to later, so that it matters when they run."""
        return self._aliases.order_sensitive

    @cached_property
    def dependencies(self) -> ControlDependencies:
        # A function's caller may write what the function reads.
        has_writers = isinstance(self.graph, Function) or not all(
            map(self.effects.is_removable, self.graph.body.ops())
        )
        return ControlDependencies(self.effects, self.opaque, has_writers, self.order_sensitive)

    @cached_property
    def calls(self) -> CallGraph:
        return CallGraph(self.graph.module or Module())

    @cached_property
    def rounding(self) -> Rounding:
        """Which inexact nodes of constants may be folded."""
        from tfg_ir.analysis.rounding import Rounding

        return Rounding(self.graph.module, self.opaque, self.is_protected, self.calls)

    @cached_property
    def _has_loops(self) -> bool:
        return any(op.kind.traits & Trait.ENTER for op in self.graph.body.ops())

    def is_in_frame(self, op: Operation) -> bool:
        """Return whether the node runs inside one of TensorFlow 1's loops."""
        return self._has_loops and any(self.frames.of(value).loops for value in dependencies(op))

    def is_protected(self, op: Operation) -> bool:
        """Return whether the node must stay, under its name."""
        name = op.name
        is_output = name in self._outputs and op.block is self.graph.body
        return is_output or op in self.opaque or name in self._protected

    def is_value(self, op: Operation) -> bool:
        """Return whether its outputs follow from its operands alone, so that an equal node, or
        the node in another place, would do as well."""
        is_special = op.kind.has(Trait.PLACEHOLDER | Trait.DATAFLOW)
        return not is_special and op not in self.opaque and self.effects.is_pure(op)

    def is_rewritable(self, op: Operation) -> bool:
        """Return whether the node's outputs follow from the tensors that its inputs name, whenever
        it runs."""
        return (
            op not in self.opaque
            and op not in self.order_sensitive
            and not any(map(is_ref, op.inputs))
        )

    def constant(self, value: Value) -> Tensor | None:
        """Return what `value` holds, if it is a Const's that nobody may feed."""
        tensor = constant_of(value, self.opaque)
        return tensor if tensor is not None and tensor.dtype is value.dtype else None

    def is_used_once(self, value: Value) -> bool:
        """Return whether the value's producer goes when its one reader does."""
        return self.goes_with_its_uses(value, 1)

    def goes_with_its_uses(self, value: Value, count: int) -> bool:
        """Return whether the value's producer goes when so many of the value's uses do."""
        op = value.op
        if op is None or value.use_count != count or self.is_protected(op):
            return False
        return not any(output.use_list for output in op.outputs if output is not value)

    # Control dependencies

    def token_for(self, value: Value, builder: Builder) -> Value:
        """Return a control token that comes after `value`, and is alive just when that is."""
        need = dependency_on(value, self.opaque)
        if need.is_control:
            return need
        for user, _ in islice(need.use_list or (), self.pivot_search):
            is_plain = (
                user.kind.name == "Identity" and not user.controls and user not in self.opaque
            )
            if is_plain and user is not builder.insertion_point and user.block is builder.block:
                return user.token
        pivot = forward(builder, [need], dereference=True)
        self.on_touch(pivot)
        return pivot.token

    def run_after(self, op: Operation, value: Value) -> None:
        """Make `op` run after `value`, in its frame and its branch, unless that has no operands."""
        if value.op is not None and (value.op.inputs or value.op.controls):
            op.add_control(self.token_for(value, Builder.beside(op)))

    def const_near(
        self, near: Value, builder: Builder, value: object, dtype: object = None
    ) -> Value:
        """Return a new constant in the same frame and branch as `near`."""
        constant = builder.const(value, dtype)
        if constant.op is not None and self.frames.of(near) != TOP:
            constant.op.add_control(self.token_for(near, builder))
        return constant

    def keep_dependencies(self, op: Operation, dropped: Iterable[Value]) -> None:
        """Give `op` control inputs for whatever mattered in the operands that it has lost."""
        needs = self.dependencies.needed_for(dropped)
        given = op.operands if is_strict(op.kind) else op.controls
        builder = Builder.beside(op)
        for need in self.dependencies.unimplied(needs, given):
            op.add_control(self.token_for(need, builder))

    # Replacing and erasing

    def replace(
        self,
        op: Operation,
        values: Sequence[Value | None],
        builder: Builder,
        done: Operation | None = None,
    ) -> None:
        """Put `values` in the place of `op`'s outputs, and erase it and what only it needed.

        `builder` made the new nodes. `None` may stand for an output that nothing can read. `done`
        is the new node that the dependents of `op` must depend on, if the values are not enough.
        """
        operands = list(dependencies(op))
        created = set(builder.created)
        if not all(map(self.dependencies.is_effect_free, operands)):
            values = [v and self._kept_in_frame(v, operands, builder, created) for v in values]
            if done in created and not any(values):
                self.keep_dependencies(done, operands)
            if self.is_in_frame(op):
                self._keep_in_frame(builder, operands)
        bearer = self._name_bearer(op, values, builder, created, done)
        if bearer is not None and len(bearer.outputs) == len(values) and self.is_protected(op):
            values = bearer.outputs
        for old, new in zip(op.outputs, values):
            if new and new.op in created and new.shape is None and new.dtype is old.dtype:
                new.type = old.type
        token = None
        if op.control is not None and op.control.use_list:
            token = self._completion(op, values, builder, done or bearer)
        for new_op in builder.created:
            self.on_touch(new_op)
        producers = [value.op for value in dependencies(op)]
        self.substitute(op, values, token, bearer)
        self.erase_dead(producers)
        self.erase_dead(builder.created)

    def substitute(
        self,
        op: Operation,
        values: Sequence[Value | None],
        token: Value | None,
        bearer: Operation | None = None,
    ) -> None:
        """Move the users of `op` to these values and this token, and erase it and nothing else.

        `bearer` takes over its name, its placement and its location.
        """
        for old, new in zip(op.outputs, values):
            if new is not None:
                self.redirect(old, new)
        if token is not None:
            self.redirect(op.token, token)
        if bearer is None:
            self.erase(op)
        else:
            op.erase()
            self._copy_metadata(op, bearer)

    def _copy_metadata(self, op: Operation, bearer: Operation) -> None:
        bearer.assigned_device = bearer.assigned_device or op.assigned_device
        bearer.location = bearer.location or op.location
        if tied := colocation.entries(op):
            colocation.set_entries(bearer, (*colocation.entries(bearer), *tied))
        if op.name:
            bearer.set_name(op.name)

    def redirect(self, old: Value, new: Value) -> None:
        """Make the users of a value use another, without giving any the same control input
        twice."""
        for user, slot in old.uses:
            # A function's control results have names, and so are no repeats.
            if slot < 0 and user.control is not None and user.control_slots(new):
                user.remove_control(old)
            elif slot >= 0 or user.control is None:
                user.set_operand(slot, new)
            else:
                for current in user.control_slots(old)[:1]:
                    user.set_operand(current, new)
            self.on_touch(user)

    def erase(self, op: Operation) -> None:
        """Erase an unused node, whose name goes out of use."""
        op.erase()
        self._has_erased = True
        if self.frees_constants and op.kind.name == "Const":
            op.attributes = EMPTY_DICT

    def erase_dead(
        self,
        candidates: Iterable[Operation | None],
        only: Callable[[Operation], bool] = lambda op: True,
    ) -> int:
        """Erase the candidates that nothing needs, and what only they needed. Inputs stay."""

        def may_erase(op: Operation) -> bool:
            is_kept = op.kind.has(Trait.PLACEHOLDER | Trait.TERMINATOR) or self.is_protected(op)
            return not is_kept and self.effects.is_removable(op) and only(op)

        return erase_unused(candidates, may_erase, self.erase, self.on_touch)

    def finish(self) -> None:
        """Bring the signature and the colocations up to date. Call it after the last edit."""
        if isinstance(self.graph, Function):
            self.graph.update_signature()
        if self._has_erased:
            colocation.drop_stale(self.graph.body)
        self.graph.invalidate()

    def _kept_in_frame(
        self, value: Value, operands: list[Value], builder: Builder, created: set[Operation]
    ) -> Value:
        """Return `value`, made to depend on all that the old operands stood for."""
        kept = _leaves(value, created)
        lost = self.dependencies.needed_for(self._survivors(operands, kept), kept)
        missing = self.dependencies.unimplied(lost, kept)
        if not missing:
            return value
        tokens = [self.token_for(need, builder) for need in missing]
        holder = value.op
        if holder is None or holder not in created or not accepts_controls(holder):
            holder = forward(builder, [value])
            created.add(holder)
            value = holder.output
        for token in tokens:
            holder.add_control(token)
        return value

    def _survivors(self, operands: list[Value], kept: Collection[Value]) -> Iterator[Value]:
        """Yield these operands, or the ones behind those that will be erased with their only
        reader."""
        pending = list(operands)
        passed: set[Operation] = set()
        for value in pending:
            op = value.op
            if op in passed:  # an invalid graph may have a cycle
                continue
            is_doomed = op is not None and value not in kept and self.is_used_once(value)
            if op is not None and is_doomed and self.dependencies.is_transparent(op):
                passed.add(op)
                pending += dependencies(op)
            else:
                yield value

    def _keep_in_frame(self, builder: Builder, operands: list[Value]) -> None:
        """Give a dependency to new nodes that have no operands, which would run outside the
        loop."""
        sources = [op for op in builder.created if not op.inputs and not op.controls]
        if sources:
            needs = self.dependencies.needed_for(operands)
            need = next((w for w in needs if w.op and self.dependencies.is_pivot(w.op)), needs[0])
            token = self.token_for(need, builder)
            for source in sources:
                source.add_control(token)

    def _name_bearer(
        self,
        op: Operation,
        values: Sequence[Value | None],
        builder: Builder,
        created: set[Operation],
        done: Operation | None,
    ) -> Operation | None:
        """Return the new node that takes the name of `op`."""
        given = [value for value in values if value is not None]
        first = given[0].op if given else done
        if first in created and list(first.outputs[: len(given)]) == given:
            return first
        if not self.is_protected(op):
            return None
        bearer = forward(builder, given)
        if not given:
            self.keep_dependencies(bearer, dependencies(op))
        return bearer

    def _completion(
        self,
        op: Operation,
        values: Sequence[Value | None],
        builder: Builder,
        last: Operation | None,
    ) -> Value:
        if last is not None:
            return last.token
        joined = forward(builder, [])
        self.keep_dependencies(joined, [*dependencies(op), *filter(None, values)])
        return joined.token


def rewriters(
    module: Module,
    boundary: Boundary | None,
    graphs: Iterable[Graph] | None = None,
    analyses: tuple[Effects, CallGraph] | None = None,
    *,
    is_sorted: bool = False,
) -> Iterator[Rewriter]:
    """Yield a rewriter for each graph, which is finished afterwards. It is sorted first, unless
    the caller knows that it is."""
    effects, calls = analyses or (Effects(module), CallGraph(module))
    for graph in module.graphs if graphs is None else graphs:
        if not is_generic(graph):
            if not is_sorted:
                sort_topologically(graph.body)
            rewriter = Rewriter(graph, boundary, effects)
            rewriter.calls = calls
            yield rewriter
            rewriter.finish()


def morph(op: Operation, kind: str, inputs: Iterable[Value], **attrs: object) -> None:
    """Make a node another op, with the same name, device, colocation, control edges and users."""
    op.kind = op_kind(kind)
    entries = {key: attribute_for(op.kind.definition, key, value) for key, value in attrs.items()}
    if "_class" in op.attributes:
        entries["_class"] = op.attributes["_class"]
    op.attributes = DictAttr(entries)
    op.set_inputs(inputs)


def morph_to_constant(op: Operation, tensor: Tensor) -> None:
    morph(op, "Const", (), dtype=tensor.dtype, value=Tensor.of(tensor))
    op.output.type = tensor.type


def morph_to_no_op(op: Operation) -> None:
    """Make a node whose outputs are unused do nothing."""
    op.keep_outputs(())
    morph(op, "NoOp", ())


def add_copy(
    builder: Builder,
    op: Operation,
    inputs: Sequence[Value],
    attrs: Mapping[str, object],
    *,
    without: Iterable[str] = (),
    name: str | None = None,
) -> Operation:
    """Add a node like `op` with other inputs, these attributes changed, and no shapes."""
    changes = {key: attribute_for(op.kind.definition, key, value) for key, value in attrs.items()}
    attributes = op.attributes.without(NODE_SHAPES, *without).updated(changes)
    types = [TensorType(v.dtype) if v.dtype else v.type for v in op.outputs]
    return builder.op(op.kind, inputs, types, attributes, name=name, device=op.device or None)


def forward(builder: Builder, values: Sequence[Value], *, dereference: bool = False) -> Operation:
    """Add one node that passes on these values: a NoOp, an Identity or an IdentityN."""
    if not values:
        return builder.op("NoOp")
    dtypes = [dtype.base for value in values if (dtype := value.dtype or dtype_as_read(value))]
    if len(values) == 1 and is_ref(values[0]) and not dereference:
        return builder.op("RefIdentity", values, [values[0].type], {"T": dtypes[0]})
    types = [
        TensorType(v.dtype.base, v.shape) if v.dtype and v.dtype.is_ref else v.type for v in values
    ]
    if len(values) == 1:
        return builder.op("Identity", values, types, {"T": dtypes[0]} if dtypes else {})
    listed = DictAttr({"T": ArrayAttr(map(TypeAttr, dtypes))})
    return builder.op("IdentityN", values, types, listed)


def dtype_as_read(value: Value) -> DType | None:
    """Return the dtype that its users take an output of an unknown op to have."""
    for user, slot in value.uses:
        if user.kind.definition is not None and slot >= 0:
            with suppress(VerifyError, IndexError):
                return user.kind.definition.input_dtypes(user.attributes)[slot]
    return None


def _leaves(value: Value, created: set[Operation]) -> dict[Value, None]:
    """Return the values from before the rewrite that `value` is sure to depend on."""
    found: dict[Value, None] = {}
    seen: set[Operation] = set()
    pending = [value]
    while pending:
        value = pending.pop()
        op = value.op
        if op is None or op not in created:
            found[value] = None
        elif op not in seen:
            seen.add(op)
            pending += op.operands if is_strict(op.kind) else ()
    return found
