"""Copying the functions of control flow into regions."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.dialect.call_signatures import (
    CONTROL_FLOW_SHAPES,
    RESOURCE_ALIASES,
    has_shapes_attribute,
)
from tfg_ir.dialect.calls import (
    FUNCTIONAL_FORMS,
    REGION_FORMS,
    WHILE,
    bindings,
    callees,
    is_loop,
    is_marked_for_compilation,
    passed_operands,
)
from tfg_ir.dialect.graphs import Function, Module, enclosing_graph, is_generic
from tfg_ir.dialect.kinds import CONDITION, YIELD
from tfg_ir.dialect.queries import data_arguments, token_of
from tfg_ir.ir.attributes import ArrayAttr, DictAttr, RegionAttr, StringAttr, TypeAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import clone_all
from tfg_ir.ir.types import CONTROL
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import op_kind
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.regions.forms import (
    INLINED,
    can_be_passed,
    is_always_there,
    morph_to_region_form,
)

MAX_REGION_DEPTH = 32
"""Control flow that would nest deeper than this keeps its functions."""

MAX_COPIED_NODES = 100_000
"""Nodes that the pass may copy, beyond ten times what the module had.

A node counts once for each region around it, since every later walk pays for its depth.
"""

_PRESERVED = (*("description", "is_stateful"), *RESOURCE_ALIASES)


def functional_to_region(module: Module, context: PassContext) -> bool:
    """Copy the functions of If, Case, While and For into regions.

    Branches then read the values around them directly, and an input that none reads stays a control
    dependency. An op stays as it is if one of its functions is missing or generic, leads to
    recursion, has a gradient, is marked for compilation, aliases resources, or shares seeded random
    ops with another caller; if it is in a generic function, or is given a reference variable or a
    value of unknown dtype; and once regions nest 32 deep, or the copies come to ten times the
    module plus 100,000 nodes, counting each once for every region around it.
    """
    return RegionConverter(module, context).run()


class RegionConverter:
    """Converts all the functional control flow of a module, within a budget."""

    def __init__(self, module: Module, context: PassContext) -> None:
        self._module = module
        self._context = context
        self._budget = MAX_COPIED_NODES + 10 * sum(1 for _ in module.walk())
        calls = CallGraph(module)
        self._recursive = calls.recursive
        self._sharing_a_seed = {
            f for f in calls.seeded if isinstance(f, Function) and calls.references[f] > 1
        }
        self._extents: dict[Operation, tuple[int, int]] = {}
        self._refused: set[Operation] = set()

    def run(self) -> bool:
        changed, is_changing = False, True
        while is_changing:
            is_changing = False
            for root in self._module.body.ops():
                is_changing |= self._sweep(root)
                self._extents.pop(root, None)
            changed |= is_changing
        return changed

    def _sweep(self, root: Operation) -> bool:
        return sum(map(self._try, list(root.walk()))) > 0

    def _try(self, op: Operation) -> bool:
        if op.kind not in FUNCTIONAL_FORMS or op in self._refused:
            return False
        if functions := self._functions_to_copy(op):
            self._convert(op, functions)
        else:
            self._refused.add(op)
        return bool(functions)

    def _functions_to_copy(self, op: Operation) -> list[Function]:
        functions = [binding.function for binding in bindings(op, self._module)]
        if not functions or not self._is_safe(op, functions):
            return []
        if any(f in self._recursive or "gradient" in f.attributes for f in functions):
            return []
        sizes, depths = zip(*map(self._extent, functions))
        depth = sum(outer.kind in REGION_FORMS for outer in op.ancestors())
        deepest = depth + max(depths) + 1
        cost = sum(sizes) * deepest
        if deepest > MAX_REGION_DEPTH or cost > self._budget:
            self._context.note("some control flow is too deep or too large to become regions")
            return []
        self._budget -= cost
        return functions

    def _extent(self, op: Operation) -> tuple[int, int]:
        """Return how many operations are inside it, and how deeply their regions nest."""
        if op not in self._extents:
            size, depth, level = 0, -1, [op]
            while level:
                inside = [inner for o in level for r in o.regions for inner in r.block.ops()]
                size, depth = size + len(inside), depth + 1
                level = [inner for inner in inside if inner.regions]
            self._extents[op] = size, depth
        return self._extents[op]

    def _is_safe(self, op: Operation, functions: list[Function]) -> bool:
        return (
            not is_generic(enclosing_graph(op))
            and all(map(can_be_passed, [*op.inputs, *op.outputs]))
            and all(can_be_passed(value) for f in functions for value in f.returned)
            and not any(map(is_marked_for_compilation, functions))
            and not any(RESOURCE_ALIASES[0] in f.attributes for f in functions)
            and self._sharing_a_seed.isdisjoint(functions)
        )

    def _convert(self, op: Operation, functions: list[Function]) -> None:
        family = FUNCTIONAL_FORMS[op.kind]
        passed = op.inputs[family.selectors - family.counters :]
        calls = [callee.target.attributes for callee in callees(op) if callee.target]
        morph_to_region_form(op, calls, [_preserve(f, family.is_loop) for f in functions])
        for index, function in enumerate(functions):
            block = Block()
            if family.is_loop:
                sources = self._loop_variables(passed, function)
                block = Block([value.type for value in sources] + [CONTROL] * len(sources))
            op.add_region(Region(block))
            arguments = data_arguments(block) if family.is_loop else passed
            _copy_body(function, block, list(arguments), family is WHILE and index == 0)
            for inner in block.ops() if op.name else ():
                if inner.name:
                    inner.set_name(f"{inner.name}{INLINED}{op.name}_{index}")
        if family is WHILE:
            default = op_kind("While").definition
            assert default is not None
            key = "parallel_iterations"
            op.set_attribute(key, op.attributes.get(key) or default.attrs[key].default)
        self._complete(op, functions)
        if not family.is_loop:
            op.set_inputs(op.inputs[:1])

    def _loop_variables(self, passed: Sequence[Value], function: Function) -> Sequence[Value]:
        """Return the values whose types a loop's region takes for its arguments."""
        return function.arguments

    def _complete(self, op: Operation, functions: list[Function]) -> None:
        """Finish an op that has its regions, and still has all its inputs."""
        if has_shapes_attribute(op) and CONTROL_FLOW_SHAPES not in op.attributes:
            op.set_attribute(CONTROL_FLOW_SHAPES, ArrayAttr())
        if not is_loop(op):
            _hold_unread(op, list(passed_operands(op)), functions)


def _preserve(function: Function, has_arguments: bool) -> RegionAttr:
    entries = function.attributes.entries
    kept = {key: entries[key] for key in entries if key in _PRESERVED or key.startswith("tf.")}
    kept["sym_name"] = StringAttr(function.name)
    arguments = ArrayAttr(function.argument_attributes if has_arguments else ())
    return RegionAttr(DictAttr(kept), arguments, ArrayAttr(function.result_attributes))


def _copy_body(function: Function, block: Block, values: list[Value], is_condition: bool) -> None:
    mapping: dict[Value, Value] = {}
    for argument, value in zip(function.arguments, values):
        mapping[argument], mapping[token_of(argument)] = value, token_of(value)
    copies = clone_all(function.body.ops(), mapping)
    for op in copies:
        block.append(op)
    last = copies[-1]
    last.kind, last.attributes = CONDITION if is_condition else YIELD, DictAttr()
    if is_condition:
        last.set_inputs([last.inputs[0], *values])


def _hold_unread(op: Operation, passed: list[Value], functions: list[Function]) -> None:
    """Give a reader to each input that no branch reads, so that its producer still runs."""
    arguments = zip(*(function.arguments for function in functions))
    read = {value for value, each in zip(passed, arguments) if any(a.use_list for a in each)}
    block = op.regions[0].block
    for value in dict.fromkeys(passed):
        if value not in read and not is_always_there(value) and value.dtype is not None:
            attributes = DictAttr({"T": TypeAttr(value.dtype.base)})
            name = block.unique_name("unread") + f"{INLINED}{op.name}_{len(block)}"
            reader = Operation(op_kind("Identity"), [value], [value.type], attributes, name)
            block.insert(reader, block.terminator)
