"""Finding the loops and branches that Enter, Switch and Merge spell out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from tfg_ir.analysis.constants import Constants, taken_output
from tfg_ir.analysis.effects import is_ref
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies, is_back_edge, post_order
from tfg_ir.ir.values import Value, behind_identities
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.functionalize.guards import (
    UNKNOWN,
    Guard,
    Literal,
    Predicate,
    Selection,
    conjunction,
    narrowed,
    selection_of,
)
from tfg_ir.transforms.regions.to_regions import MAX_REGION_DEPTH


@dataclass(eq=False)
class Loop:
    """One frame. Seen from outside it is a single node, which its Exits depend on."""

    parent: Loop | None
    depth: int
    members: list[Node] = field(default_factory=list)
    """Its Enters, what runs in it, and the loops directly inside it with their Exits."""
    exits: list[Operation] = field(default_factory=list)

    def ops_with(self, trait: int) -> list[Operation]:
        return [op for op in self.members if isinstance(op, Operation) and op.kind.has(trait)]

    @property
    def first(self) -> Operation:
        """The node by which messages name it."""
        return [*self.conditions, *self.ops_with(Trait.ENTER)][0]

    @property
    def variables(self) -> list[Operation]:
        return list(filter(is_loop_variable, self.ops_with(Trait.MERGE)))

    @property
    def conditions(self) -> list[Operation]:
        return [op for op in self.ops_with(Trait.DATAFLOW) if op.is_a("LoopCond")]


Node: TypeAlias = Operation | Loop


def is_loop_variable(op: Operation) -> bool:
    return op.kind.has(Trait.MERGE) and any(map(is_back_edge, op.inputs))


def is_invariant(op: Operation | None) -> bool:
    return op is not None and op.kind.has(Trait.ENTER) and bool(op.attrs.get("is_constant"))


class Dataflow:
    """The frame and the guard of each node of one block. A guard is relative to its frame."""

    def __init__(self, block: Block, rewriter: Rewriter) -> None:
        self.block = block
        self.guards: dict[Node, Guard] = {}
        """When each node runs. That of an Enter or a loop belongs to the frame outside."""
        self.loop_of: dict[Node, Loop | None] = {}
        self.exited: dict[Operation, Loop] = {}
        self.literals: dict[Operation, list[Literal]] = {}
        """For each Switch, what each of its outputs adds to its guard."""
        self.selections: dict[Operation, Selection] = {}
        self.obstacles: dict[Operation, str] = {}
        """The nodes that fit no loop or branch, and why."""
        self.cycle: Operation | None = None
        """A node that depends on itself, if each loop counts as one node."""
        self._rewriter = rewriter
        self._constants = Constants(rewriter.opaque)
        self._sources: dict[Value, Value] = {}
        self.loops = self._find_loops()
        nodes: list[Node] = [*block.ops(), *self.loops]
        self.order = list(post_order(nodes, self.producers))
        for node in self.order:
            self.guards[node] = self._guard(node)

    def producers(self, node: Node) -> Iterator[Node]:
        """Yield what a node depends on in its block, without the edges that close a loop."""
        if isinstance(node, Loop):
            yield from node.members
        elif node.kind.has(Trait.EXIT) and node in self.exited:
            yield self.exited[node]
        else:
            for value in dependencies(node):
                if value.op and value.block is node.block and not is_back_edge(value):
                    yield value.op

    def guard_of(self, value: Value) -> Guard:
        op = value.op
        if op is None or op.block is not self.block or op.kind.has(Trait.ENTER):
            return ()
        guard = self.guards.get(op, UNKNOWN)
        if op in self.literals and not value.is_control:
            return narrowed(guard, self.literals[op][value.index])
        return guard

    def source_of(self, value: Value) -> Value:
        """Return the tensor that Identities and Switches pass on to become this one."""
        return self._sources.get(value, value)

    def is_inside(self, node: Node) -> bool:
        """Return whether it runs in a loop or a branch."""
        return bool(self.guards[node] or self.loop_of[node])

    def is_in_body(self, node: Node) -> bool:
        """Return whether it runs only once its loop's condition has been found to hold."""
        is_enter = isinstance(node, Operation) and node.kind.has(Trait.ENTER)
        return not is_enter and any(p.is_loop for p, _ in self.guards[node])

    def _find_loops(self) -> list[Loop]:
        loops: dict[tuple[object, ...], Loop] = {}
        frames, ops = self._rewriter.frames, self.block.ops()
        has_loops = any(op.kind.has(Trait.ENTER) for op in ops)
        paths = {op: frames.after(op).loops if has_loops else () for op in ops}
        for path in sorted(dict.fromkeys(filter(None, paths.values())), key=len):
            loop = loops[path] = Loop(loops.get(path[:-1]), len(path))
            self._place(loop, loop.parent)
        for op in ops:
            self._place(op, loops.get(paths[op]))
            source = op.inputs[0].op if op.kind.has(Trait.EXIT) and op.inputs else None
            if source is not None and paths.get(source):
                self.exited[op] = loops[paths[source]]
                self.exited[op].exits.append(op)
        return list(loops.values())

    def _place(self, node: Node, loop: Loop | None) -> None:
        self.loop_of[node] = loop
        if loop is not None:
            loop.members.append(node)

    def _guard(self, node: Node) -> Guard:
        if any(source not in self.guards for source in self.producers(node)):
            self.cycle = self.cycle or (node if isinstance(node, Operation) else node.first)
            return UNKNOWN
        if isinstance(node, Loop):
            return self._loop_guard(node)
        if node in self.exited:
            return self.guards[self.exited[node]]
        operands = dependencies(node)
        if not self._is_in_its_frame(node, operands):
            return self._refuse(node, "joins tensors of different loops")
        if node.kind.has(Trait.MERGE):
            guard = self._merge_guard(node)
        elif node.is_a("ControlTrigger"):
            self.obstacles[node] = "runs even when its inputs are dead"
            return ()
        else:
            guard = conjunction(map(self.guard_of, operands))
            if node.is_a("Identity") or node.kind.has(Trait.SWITCH):
                self._follow(node)
            if node.kind.has(Trait.SWITCH) and not self._read_predicate(node):
                return self._refuse(node, "has no predicate that a branch could take")
        if len(guard) > MAX_REGION_DEPTH:
            return self._refuse(node, f"is in more than {MAX_REGION_DEPTH} branches")
        return guard

    def _refuse(self, op: Operation, reason: str) -> Guard:
        self.obstacles.setdefault(op, reason)
        return UNKNOWN

    def _is_in_its_frame(self, op: Operation, operands: Iterable[Value]) -> bool:
        loop = self.loop_of[op]
        if op.kind.has(Trait.FRAME) or op.is_a("LoopCond"):
            if (
                loop is None
                or op.kind.has(Trait.EXIT)
                or not 1 == len(op.inputs) == len(op.outputs)
            ):
                return False
            loop = loop.parent if op.kind.has(Trait.ENTER) else loop
        return all((value.op and self.loop_of.get(value.op)) is loop for value in operands)

    def _follow(self, op: Operation) -> None:
        data = op.inputs[0] if op.inputs else None
        if data and data.dtype and not is_ref(data) and op not in self._rewriter.opaque:
            self._sources.update(dict.fromkeys(op.outputs, self.source_of(data)))

    def _read_predicate(self, switch: Operation) -> bool:
        is_index, count = switch.is_a("_SwitchN"), len(switch.outputs)
        if len(switch.inputs) != 2 or not (count if is_index else count == 2):
            return False
        source = self.source_of(switch.inputs[1])
        if source.dtype is None or is_ref(source) or source.op in self.literals:
            return False
        taken = taken_output(switch, self._constants.value(source))
        predicate = Predicate(source if taken is None else None, count, is_index, taken)
        self.literals[switch] = [Literal(predicate, side) for side in range(count)]
        return True

    def _merge_guard(self, merge: Operation) -> Guard:
        if not merge.inputs or len(merge.outputs) != 2:
            return self._refuse(merge, "is not a Merge of a loop or a branch")
        if is_loop_variable(merge):
            return ()
        inputs = [self.guard_of(value) for value in merge.inputs]
        if len(inputs) == 1:
            guard = inputs[0]
        elif selection := selection_of(inputs):
            self.selections[merge], guard = selection, selection.guard
        else:
            self._refuse(merge, "has inputs that are not the sides of one predicate")
            weakest = min(inputs, key=len)
            return weakest if all(set(weakest) <= set(other) for other in inputs) else UNKNOWN
        control_guard = conjunction(map(self.guard_of, merge.controls))
        if any(literal.predicate.is_loop and literal not in guard for literal in control_guard):
            self._refuse(merge, "depends on the body of the loop whose condition it is in")
        return guard

    def _loop_guard(self, loop: Loop) -> Guard:
        enters = loop.ops_with(Trait.ENTER)
        if problem := next(self._irregularities(loop), None):
            return self._refuse(*problem)
        guard = conjunction(self.guards[enter] for enter in enters)
        uneven = [enter for enter in enters if len(self.guards[enter]) < len(guard)]
        if uneven and not self._dies_whole(loop, guard):
            return self._refuse(uneven[0], "can be alive while other inputs of its loop are dead")
        return guard

    def _dies_whole(self, loop: Loop, guard: Guard) -> bool:
        """Return whether nothing of the loop shows when one of its inputs is dead."""

        def sources(node: Node) -> Iterable[Node]:
            return () if node in enters else self.producers(node)

        enters = set(loop.ops_with(Trait.ENTER))
        roots: Iterable[Node] = loop.conditions
        tested = [node for node in post_order(roots, sources) if node in enters]
        is_removable = self._rewriter.effects.is_removable
        return len(conjunction(self.guards[enter] for enter in tested)) == len(guard) and all(
            self.is_in_body(node) or (isinstance(node, Operation) and is_removable(node))
            for node in loop.members
        )

    def _irregularities(self, loop: Loop) -> Iterator[tuple[Operation, str]]:
        """Yield the nodes that make a frame something other than a While. Ask only for the
        first."""
        conditions, variables = loop.conditions, loop.variables
        if len(conditions) != 1 or not variables or self.guards[conditions[0]]:
            yield loop.first, "is in a frame that is not a loop with one condition"
        predicate = Predicate(conditions[0].output)
        enters = set(loop.ops_with(Trait.ENTER))
        leaving, staying = Literal(predicate, 0), Literal(predicate, 1)
        for merge in variables:
            first = next((value.op for value in merge.inputs if not is_back_edge(value)), None)
            is_entered = first and first.kind.has(Trait.ENTER) and not is_invariant(first)
            if len(merge.inputs) != 2 or not is_entered or merge.controls:
                yield merge, "is not the Merge of one Enter and one NextIteration"
            if merge.outputs[1].use_list:
                yield merge, "has its `value_index` read, which a While cannot give"
        for op in loop.ops_with(Trait.ENTER | Trait.NEXT_ITERATION):
            if not is_invariant(op) and not all(map(is_loop_variable, op.users)):
                yield op, "is used by more than a loop variable"
            if op.kind.has(Trait.NEXT_ITERATION) and self.guards[op] != (staying,):
                yield op, "does not run exactly when its loop goes on"
        for node in loop.members:
            if leaving in self.guards[node] and node not in enters:
                op = node if isinstance(node, Operation) else node.first
                yield op, "runs between the last iteration and an Exit"
        for op in loop.exits:
            switch = op.inputs[0].op
            guard = conjunction(map(self.guard_of, op.operands))
            if switch not in self.literals or guard != (leaving,):
                yield op, "does not run exactly when its loop ends"
            assert switch is not None
            value = behind_identities(switch.inputs[0])
            if not (is_invariant(value.op) or (value.op and is_loop_variable(value.op))):
                yield op, "returns something other than a variable of its loop"


def propagate(
    order: Iterable[Node],
    targets: Callable[[Node], Iterable[Node]],
    bits: Mapping[Node, int],
    passing: Mapping[Node, Callable[[int], int]] | None = None,
) -> dict[Node, int]:
    """Return for each node the union of its own bits and those of all that lead to it.

    `passing` changes what some nodes hand on. `order` is for speed: any gives the same result.
    """
    found, pending = dict(bits), list(order)
    waiting = set(pending)
    for node in pending:
        waiting.discard(node)
        given = found.get(node, 0)
        if passing and node in passing:
            given = passing[node](given)
        for target in targets(node) if given else ():
            old = found.get(target, 0)
            if (new := old | given if old else given) != old:
                found[target] = new
                if target not in waiting:
                    waiting.add(target)
                    pending.append(target)
    return found
