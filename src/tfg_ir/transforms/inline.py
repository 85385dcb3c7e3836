"""Putting the bodies of functions in the place of their calls."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects, is_ref
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import TIES
from tfg_ir.dialect.calls import (
    callees,
    drop_compilation_marks,
    fits,
    is_marked_for_compilation,
    is_set,
    spellings,
)
from tfg_ir.dialect.generic import instantiate
from tfg_ir.dialect.graphs import (
    Function,
    Graph,
    Module,
    enclosing_graph,
    enclosing_module,
    is_generic,
)
from tfg_ir.dialect.kinds import MISSING, OUTPUT_NAMES
from tfg_ir.dialect.queries import control_token_of
from tfg_ir.dialect.resources import state_attribute
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError, LimitError, VerifyError
from tfg_ir.ir.attributes import Attribute, StringAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import clone_all
from tfg_ir.ir.values import Value
from tfg_ir.limits import MAX_INLINED_NODES
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.budget import written_bytes
from tfg_ir.rewrite.rewriter import Rewriter, forward

_NODE_BYTES = 200
_NO_NAME = StringAttr("")
_COMPOSITE_MARKS = spellings(["_implements"])


def inline(module: Module, context: PassContext) -> bool:
    """Inline calls, as far as copying their functions keeps the model within its size."""
    return inline_calls(module, context, within_budget=True)


def force_inline(module: Module, context: PassContext) -> bool:
    """Inline every call that can be, whatever that adds, and even if it is marked for XLA.

    The marks that keep a function whole go, and so do gradients.
    """
    marks, changed = [*spellings(["_noinline"]), *_COMPOSITE_MARKS, *TIES], False
    for op in module.walk() if module.functions else ():
        if _asks_to_stay_whole(op) or "gradient" in op.attributes:
            drop_compilation_marks(op)
            op.attributes, changed = op.attributes.without(*marks), True
    return inline_calls(module, context) or changed


def inline_calls(module: Module, context: PassContext, *, within_budget: bool = False) -> bool:
    """Inline partitioned and legacy calls, in the graph and in every function.

    With `within_budget`, a function is copied only while `context.budget` lasts. One that the
    boundary names, or that is recursive, is never inlined.
    """
    return bool(module.functions) and _Inliner(module, context, within_budget).run()


class _Inliner:
    def __init__(self, module: Module, context: PassContext, within_budget: bool) -> None:
        self.module = module
        self.context = context
        self.within_budget = within_budget
        self.effects = Effects(module)
        self.kept = context.boundary.fixed_functions
        self.calls = CallGraph(module)
        self.references = self.calls.references
        self.copied_nodes = 0

    def run(self) -> bool:
        calls = self.calls
        finite = [graph for graph in calls.callees_first if graph not in calls.recursive]
        self.inlinable = {f for f in finite if isinstance(f, Function) and self._is_inlinable(f)}
        self.sharing_a_seed = _calls_that_share_a_seed(self.module, calls)
        if not self.within_budget:
            self._refuse_explosion(finite)
        changed = False
        # Callers first, so that each node is copied once, straight to where it ends up.
        # Those above the longest chains of calls are first to spend the budget.
        heights: dict[Graph, int] = {}
        for graph in calls.callees_first:
            heights[graph] = 1 + max((heights.get(f, 0) for f in calls.callees(graph)), default=0)
        by_height = sorted(heights, key=heights.__getitem__)
        for graph in reversed(by_height):
            if graph.block is not None and calls.callees(graph) and not is_generic(graph):
                changed |= self._inline_into(graph)
        return changed

    def _is_inlinable(self, function: Function) -> bool:
        if function.name in self.kept or _asks_to_stay_whole(function):
            return False
        return _can_be_inlined(function)

    def _callee_to_inline(self, call: Operation) -> Function | None:
        callee = called_function(call, self.module)
        if callee not in self.inlinable or call in self.sharing_a_seed:
            return None
        return None if _asks_to_stay_whole(call) else callee

    def _refuse_explosion(self, callees_first: Iterable[Graph]) -> None:
        """Raise if inlining would pass the limit. Counting is much quicker than copying up to
        it."""
        added: dict[Graph, int] = {}
        allowed = MAX_INLINED_NODES + sum(len(graph.body) for graph in self.module.graphs)
        for graph in callees_first:
            ops = graph.body.ops() if self.calls.callees(graph) else []
            callees = filter(None, map(self._callee_to_inline, ops))
            added[graph] = sum(len(callee.body) + added[callee] for callee in callees)
            if added[graph] > allowed:
                raise LimitError(
                    f"inlining the calls in {graph.name or 'the graph'!r} would copy more than "
                    f"{MAX_INLINED_NODES:,} nodes"
                )

    def _inline_into(self, graph: Graph) -> bool:
        rewriter = Rewriter(graph, self.context.boundary, self.effects)
        has_dataflow = any(op.kind.has(Trait.DATAFLOW) for op in graph.body.ops())
        pending = deque(graph.regions[0].walk())
        changed = False
        while pending:
            call = pending.popleft()
            callee = self._callee_to_inline(call) if call.block is not None else None
            if callee is None or call in rewriter.opaque or call in rewriter.order_sensitive:
                continue
            body = _body_for(call, callee)
            if body is None or not self._pay_for(callee):
                continue
            is_last_use = self.references[callee] == 1
            expanded = _expand(call, body, rewriter, has_dataflow, move=is_last_use)
            copies = [op for copy in expanded if copy.block is not None for op in copy.walk()]
            pending.extend(copies)
            self._release(callee, copies)
            self.context.statistics["inline"] += 1
            changed = True
        if changed:
            self.context.edited.add(graph)
            rewriter.finish()
        return changed

    def _pay_for(self, callee: Function) -> bool:
        if self.references[callee] == 1:
            return True
        if self.within_budget:
            return self.context.budget.spend(sum(map(_approximate_bytes, callee.walk())))
        self.copied_nodes += len(callee.body)
        if self.copied_nodes > MAX_INLINED_NODES:
            raise LimitError(
                f"inlining {callee.name!r} would copy more than {MAX_INLINED_NODES:,} nodes"
            )
        return True

    def _release(self, callee: Function, copies: list[Operation]) -> None:
        self.references.update(self.calls.named_by(copies))
        self.references[callee] -= 1
        if not self.references[callee]:
            self.references.subtract(self.calls.callees(callee))
            callee.erase()


def _asks_to_stay_whole(op: Operation) -> bool:
    """Return whether a function, or a call, asks for the function to stay in one piece."""
    is_composite = any(map(op.attributes.get, _COMPOSITE_MARKS))
    return is_composite or is_set(op, "_noinline") or is_marked_for_compilation(op)


def inline_one(call: Operation) -> dict[str, str]:
    """Inline a call of the main graph, erasing nothing else. Returns each copied node's new
    name."""
    graph, module = enclosing_graph(call), enclosing_module(call)
    assert graph is not None and module is not None
    callee = called_function(call, module)
    body = _body_for(call, callee) if callee and _can_be_inlined(callee) else None
    if body is None or call in _calls_that_share_a_seed(module, CallGraph(module)):
        raise EditError(
            "its function cannot be inlined, so no tensor inside it can be named", node=call.name
        )
    rewriter = Rewriter(graph, protected=graph.body.names)
    has_dataflow = any(op.kind.has(Trait.DATAFLOW) for op in graph.body.ops())
    copies = _expand(call, body, rewriter, has_dataflow)
    return {old.name: new.name for old, new in zip(body.body.ops(), copies)}


def _calls_that_share_a_seed(module: Module, calls: CallGraph) -> set[Operation]:
    """Return the main graph's calls that share the seeded generators of one function.

    Inside a function, TensorFlow itself gives each call a copy.
    """
    ops = module.graph.body.ops() if module.graph and calls.seeded else []
    seeded = {op: callee for op in ops if (callee := called_function(op, module)) in calls.seeded}
    counts = Counter(seeded.values())
    return {call for call, callee in seeded.items() if counts[callee] > 1}


def _can_be_inlined(function: Function) -> bool:
    return not any(map(_is_tied_to_its_function, function.body.ops()))


def _body_for(call: Operation, callee: Function) -> Function | None:
    """Return the function to copy for a call, made concrete; `None` if it does not fit the call."""
    target = callees(call, callee.module)[0].target
    if callee.is_generic and target is not None:
        try:
            callee = instantiate(callee, target.attributes)
        except (VerifyError, LimitError):
            return None
    return callee if fits(call, callee) and _has_same_dtypes(call, callee) else None


def _is_tied_to_its_function(op: Operation) -> bool:
    """Return whether the node cannot be inlined. Frames, dead tensors and node names all end at a
    function's boundary."""
    if op.kind is MISSING or op.kind.has(Trait.DATAFLOW) or op.is_a("_Arg", "_Retval"):
        return True
    if op.kind.definition is None:
        # Without a definition, nothing says which position an output's name stands for.
        return OUTPUT_NAMES in op.attributes and any(v.dtype is None for v in op.outputs)
    return op.attribute(state_attribute(op)) is _NO_NAME


def _has_same_dtypes(call: Operation, callee: Function) -> bool:
    inner = *callee.arguments, *callee.returned
    return all(
        a.dtype and b.dtype and a.dtype.base is b.dtype.base and not is_ref(b)
        for a, b in zip((*call.inputs, *call.outputs), inner)
    )


def _approximate_bytes(op: Operation) -> int:
    def size(attribute: Attribute) -> int:
        if isinstance(attribute, Tensor):
            return written_bytes(attribute)
        if isinstance(attribute, StringAttr):
            return len(attribute.data)
        return 8 + sum(map(size, attribute.children()))

    return _NODE_BYTES + len(op.name) * (1 + len(op.users)) + size(op.attributes)


def _expand(
    call: Operation, callee: Function, rewriter: Rewriter, has_dataflow: bool, *, move: bool = False
) -> list[Operation]:
    """Replace one call with copies of its callee's nodes, and return those in order.

    With `move`, it takes the nodes themselves, which leaves the callee fit only to be erased.
    """
    builder = Builder.beside(call)
    dependencies = rewriter.dependencies.needed_for(call.operands)
    tokens = [rewriter.token_for(dependency, builder) for dependency in dependencies]
    start = builder.op("NoOp", after=tokens).token
    # Where a call may be dead or in a frame, all its nodes need its dependencies. Elsewhere only
    # those with effects do.
    gates_every_node = bool(tokens) and has_dataflow
    mapping: dict[Value, Value] = {}
    for argument, value in zip(callee.arguments, call.inputs):
        if gates_every_node or is_ref(value):
            entry = forward(builder, [value], dereference=True)
            entry.add_control(start)
            value = entry.output
        mapping[argument], mapping[control_token_of(argument)] = value, start

    if move:
        for parameter, given in mapping.items():
            parameter.replace_uses(given)
    *copies, terminator = callee.body.ops() if move else clone_all(callee.body.ops(), mapping)
    returned, effects = terminator.inputs, list(terminator.controls)
    terminator.drop_operands()
    # A reader of one result may write what the call reads for another.
    can_take_controls = (
        rewriter.dependencies.is_order_free
        if len(call.outputs) > 1
        else rewriter.effects.is_removable
    )
    for op in copies:
        _settle(op, call, builder)
        if tokens and (not op.inputs if gates_every_node else not rewriter.effects.is_pure(op)):
            op.add_control(start)
        if op.control is not None and not can_take_controls(op):
            effects.append(op.control)

    finished = builder.op("NoOp", after=dict.fromkeys([*effects, start]))
    exits = [forward(builder, [value]) for value in returned]
    for exit_ in exits if effects else ():
        exit_.add_control(finished.token)
    done = builder.op("NoOp", after=[finished, *exits])
    rewriter.replace(call, [exit_.output for exit_ in exits], builder, done)
    return copies


def _settle(op: Operation, call: Operation, builder: Builder) -> None:
    """Make a copied node one of the caller's. Its `_class` named nodes of the callee."""
    op.detach()
    op.set_name(builder.block.unique_name(op.name or op.kind.name))
    op.device = op.device or call.device
    if "_class" in op.attributes:
        op.set_attribute("_class", None)
    builder.insert(op)
