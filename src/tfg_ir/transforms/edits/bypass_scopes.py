"""Replacing name scopes, such as the layers that augment a model's data, with their inputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import is_handle, is_pure_kind, is_seeded_by_input
from tfg_ir.analysis.inputs_outputs import likely_outputs
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.analysis.shapes import analyze_shapes
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.calls import bindings, is_loop
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.graphs import Function, Graph, Module, is_generic
from tfg_ir.dialect.names import node_name
from tfg_ir.errors import EditError, NotFoundError, listing, suggest
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, dependencies
from tfg_ir.ir.types import Shape, format_shape
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, forward, morph, morph_to_no_op
from tfg_ir.transforms.edits.shared import drop_gradient_contexts, metagraph_of

_SHOWN = 3
_AUGMENTATION = ("*/random_*", "random_*")
_NEVER_MEMBERS = Trait.PLACEHOLDER | Trait.VARIABLE | Trait.TABLE | Trait.INTRINSIC


def bypass_scopes(module: Module, context: PassContext, *, scopes: Sequence[str] = ()) -> bool:
    """Replace each outermost name scope that matches a glob with its one data input.

    What the scope did to variables goes with it. Functions are searched too.
    """
    metagraph = metagraph_of(module, context)
    drop_gradient_contexts(metagraph, context)
    signatures = metagraph.callable_signatures.values()
    fetched = [name for s in signatures for info in s.outputs.values() for name in info.tensors]
    bypasser = _Bypasser(module, context, {*context.boundary.requested, *map(node_name, fetched)})
    known: dict[str, None] = {}
    bypassed = Counter[str]()
    graphs = list(bypasser.roots)
    for graph in graphs:
        live = bypasser.live_ops(graph)
        known.update((scope, None) for op in live for scope in _scopes_of(op.name))
        bypassed.update(bypasser.run(graph, live, scopes))
        # A function that only a bypassed scope called has nothing to do with the results.
        called = CallGraph(module).named_by(bypasser.live_ops(graph))
        graphs += [f for f in dict.fromkeys(called) if bypasser.is_new(f)]
    for pattern in scopes:
        matches = [scope for scope in known if _matches(scope, pattern)]
        if not matches:
            hint = suggest(pattern, known) or _deeper(pattern, known)
            raise NotFoundError(f"no name scope that the outputs need matches {pattern!r}{hint}")
        if not any(outer in bypassed for scope in matches for outer in _scopes_of(scope)):
            raise EditError(f"cannot bypass {matches[0]!r}: it has no data input")
    context.statistics["scopes bypassed"] += bypassed.total()
    return bool(bypassed)


def seeded_layers(writers: Collection[Operation]) -> list[str]:
    """Return globs for the layers in which any of these nodes advances the seed of a random op."""
    graphs = dict.fromkeys(op.parent for op in writers if isinstance(op.parent, Graph))
    ops = [op for graph in graphs for op in graph]
    drawing = {s for op in ops if is_seeded_by_input(op) for s in _scopes_of(op.name)}
    layers = set()
    for op in writers:
        is_counter = all(v.dtype and not v.dtype.is_float for v in op.inputs)
        around = [scope for scope in _scopes_of(op.name) if scope in drawing]
        if is_counter and around:
            layers.add(_outermost(around[-1], _AUGMENTATION) or around[-1])
    globs = []
    for pattern in _AUGMENTATION:  # one glob covers Keras's layers, unless it takes in more
        matched = {scope for op in ops if (scope := _outermost(op.name, [pattern]))}
        if matched and matched <= layers:
            globs.append(pattern)
            layers -= matched
    return [*globs, *sorted(map(escape, layers))]


def _scopes_of(name: str) -> list[str]:
    """Return the scopes of a node, outermost first. Its own name is one, since TensorFlow names
    the last node of a scope after it."""
    return [name[: found.start()] for found in re.finditer("/|$", name) if found.start()]


def _matches(scope: str, pattern: str) -> bool:
    pattern = pattern.removesuffix("/")
    return scope == pattern or fnmatchcase(scope, pattern)


def _outermost(name: str, patterns: Sequence[str]) -> str | None:
    return next((s for s in _scopes_of(name) if any(_matches(s, p) for p in patterns)), None)


def _deeper(pattern: str, scopes: Iterable[str]) -> str:
    wider = f"*/{pattern}"
    return f"; did you mean {wider!r}?" if any(_matches(s, wider) for s in scopes) else ""


class _Bypasser:
    def __init__(self, module: Module, context: PassContext, outputs: Collection[str]) -> None:
        self._boundary, graph = context.boundary, module.graph
        self._outputs = [graph[name] for name in sorted(outputs) if graph and name in graph]
        self._results: set[Operation] = set(self._outputs)
        if graph is not None and not self._outputs:
            self._outputs = [value.op for value in likely_outputs(graph) if value.op]
            self._results.update(self._outputs)
        fixed = context.boundary.fixed_functions
        self.roots = [g for g in module.graphs if g is graph or graph is None or g.name in fixed]
        self._seen = set(self.roots)
        self._data = _data_values(module)
        self._facts = analyze_shapes(module, context.boundary, trust_hints=True)

    def is_new(self, function: Function) -> bool:
        is_new = function not in self._seen
        self._seen.add(function)
        return is_new

    def live_ops(self, graph: Graph) -> dict[Operation, None]:
        """Return what the results need, which leaves out initializers, savers and gradients."""
        if is_generic(graph):
            return {}
        needed = backward_slice(
            [graph.terminator] if isinstance(graph, Function) else self._outputs
        )
        return {op: None for op in graph.body.ops() if op in needed}

    def run(self, graph: Graph, live: Collection[Operation], patterns: Sequence[str]) -> list[str]:
        """Bypass the scopes of one graph, and return their names."""
        scopes: dict[str, dict[Operation, None]] = {}
        for op in live:
            if not op.kind.has(_NEVER_MEMBERS) and (scope := _outermost(op.name, patterns)):
                scopes.setdefault(scope, {})[op] = None
        rewriter, done = Rewriter(graph, self._boundary), []
        for scope, members in scopes.items():
            outputs = [v for op in members for v in op.outputs if self._leaves(v, members, live)]
            if outputs:
                source = self._source(scope, members, outputs, rewriter)
                self._replace(members, outputs[0], source, rewriter)
                done.append(scope)
        if done:
            rewriter.finish()
        return done

    def _leaves(
        self, value: Value, members: Collection[Operation], live: Collection[Operation]
    ) -> bool:
        """Return whether it is data that the rest of the model takes from the scope."""
        if value not in self._data or is_handle(value):
            return False
        is_result = value.op in self._results and value.index == 0
        return is_result or any(user in live and user not in members for user in value.users)

    def _source(
        self, scope: str, members: Collection[Operation], outputs: list[Value], rewriter: Rewriter
    ) -> Value:
        """Return the tensor that is to stand for the scope's output, or refuse."""

        def refusal(cause: str) -> EditError:
            graph = rewriter.graph
            place = f" in the function {graph.name!r}" if isinstance(graph, Function) else ""
            return EditError(f"cannot bypass {scope!r}{place}: {cause}")

        read = dict.fromkeys(v for op in members for v in op.inputs if v.op not in members)
        inputs = [value for value in read if value in self._data and not is_handle(value)]
        # A scalar beside a tensor is a rate or a flag.
        inputs = [value for value in inputs if self._shape(value) != ()] or inputs
        if not inputs:
            raise refusal("it has no data input")
        for side, values in (("data inputs", inputs), ("outputs", outputs)):
            if values[1:]:
                names = listing([value.name for value in values], _SHOWN)
                raise refusal(f"it has {len(values)} {side}, not one: {names}")
        (source,), (output,) = inputs, outputs
        is_alike = source.dtype and output.dtype and source.dtype.base is output.dtype.base
        if not is_alike or not shapes_agree(self._shape(source), self._shape(output)):
            raise refusal(f"it takes {self._described(source)} and gives {self._described(output)}")
        if output.op and output.op.kind.has(Trait.SWITCH | Trait.ENTER | Trait.NEXT_ITERATION):
            raise refusal("it holds only a part of a loop or a branch")
        # TensorFlow 1 names a Switch or an Enter after the scope that first needs the tensor.
        ways_in = [source]
        for value in ways_in:
            if rewriter.frames.of(value) == rewriter.frames.of(output):
                return value
            for user in value.users:
                if user in members and user.kind.has(Trait.SWITCH | Trait.ENTER):
                    ways_in += [v for v in user.outputs if v.use_list and user.inputs[0] is value]
        # A loop invariant is tied to each iteration by a control dependency, which will be kept.
        frame = rewriter.frames.of(output)
        tokens = (v for v in _entering(output.op, members) if v.is_control) if output.op else ()
        if any(rewriter.frames.of(token) == frame for token in tokens):
            for value in ways_in:
                if rewriter.frames.of(value).loops == frame.loops:
                    return value
        raise refusal("its input and its output are not in the same loop or branch")

    def _shape(self, value: Value) -> Shape:
        shape = self._facts.shape(value)
        return recorded_shape(value) if shape is None else shape

    def _described(self, value: Value) -> str:
        dtype = value.dtype.base.name if value.dtype else "an unknown dtype"
        return f"{dtype} {format_shape(self._shape(value))}"

    def _replace(
        self, members: Collection[Operation], output: Value, source: Value, rewriter: Rewriter
    ) -> None:
        """Pass the source on under the output's name, and drop the rest with its effects."""
        last = output.op
        assert last is not None and source.dtype is not None
        before = [v for op in members for v in dependencies(op) if v.op not in members]
        # A control dependency on a node of the scope also orders what that node depends on.
        ordering = {
            op: _entering(op, members)
            for op in members
            if op is last or any(user not in members for user in op.token.users)
        }
        if len(last.outputs) == 1:
            morph(last, "Identity", [source], T=source.dtype.base)
            last.set_controls(())
            bearer = last
        else:
            bearer = forward(Builder.beside(last), [source])
            rewriter.redirect(output, bearer.output)
            if last in self._results or rewriter.is_protected(last):
                name = last.name
                last.set_name(rewriter.graph.body.unique_name(f"{name}/bypassed"))
                bearer.set_name(name)
                self._outputs = [bearer if op is last else op for op in self._outputs]
        rewriter.keep_dependencies(bearer, [v for v in ordering[last] if v.is_control])
        self._data.add(bearer.output)
        read = (op for op in members if any(u not in members for v in op.outputs for u in v.users))
        named = (op for op in members if rewriter.is_protected(op))
        kept = backward_slice([bearer, *read, *named], stop=lambda value: value.op not in members)
        doomed = [op for op in members if op not in kept]
        for op in doomed:
            op.set_inputs(())
            op.set_controls(())
        for op in doomed:
            if op in ordering and op.token.use_list:
                morph_to_no_op(op)
                rewriter.frames.forget([op])
                rewriter.keep_dependencies(op, ordering[op])
            else:
                rewriter.erase(op)
        rewriter.erase_dead(value.op for value in before)


def _entering(op: Operation, members: Collection[Operation]) -> list[Value]:
    """Return the operands from outside the scope that a node of it depends on."""
    inside = backward_slice([op], stop=lambda value: value.op not in members)
    return [value for each in inside for value in dependencies(each) if value.op not in members]


def _data_values(module: Module) -> set[Value]:
    """Return the tensors that vary from call to call: all but weights, constants, sizes and what
    is computed from these alone."""
    called = set(CallGraph(module).reachable([module.graph] if module.graph else []))
    pending: list[Value] = []
    arguments: dict[Value, list[Value]] = {}
    for graph in module.graphs:
        is_served = graph is module.graph or graph in called
        if isinstance(graph, Function) and not is_served:
            pending += graph.arguments
        for op in graph.body.ops():
            if op.kind.has(Trait.PLACEHOLDER) or not (is_pure_kind(op.kind) or _holds_weights(op)):
                pending += op.outputs
            for binding in bindings(op, module) if is_served else ():
                given = (op.inputs[slot] for slot in binding.callee.slots)
                for value, argument in zip(given, binding.arguments):
                    arguments.setdefault(value, []).append(argument)
                if is_loop(op) or not binding.callee.gives_outputs:
                    pending += binding.function.arguments
    data: set[Value] = set()
    for value in pending:
        if value not in data and not is_handle(value):
            data.add(value)
            pending += arguments.get(value, ())
            readers = (user for user in value.users if not user.kind.has(Trait.READS_SHAPE))
            pending += [output for user in readers for output in user.outputs]
    return data


def _holds_weights(op: Operation) -> bool:
    return op.kind.has(Trait.VARIABLE | Trait.READS_STATE)
