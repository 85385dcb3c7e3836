"""Which functions an op runs, and how its operands and outputs meet their arguments and results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.symbols import is_legacy_call
from tfg_ir.ir.attributes import ArrayAttr, Attribute, BoolAttr, FuncAttr, StringAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import op_kind


class Slot(NamedTuple):
    """The attributes that concern one body. Those of `Case` are arrays, with an item a branch."""

    callee: str
    call_attributes: str
    preserved: str


class Family(NamedTuple):
    """`If`, `Case`, `While` or `For`, whether its bodies are functions or regions."""

    name: str
    slots: tuple[Slot, ...]
    selectors: int
    """How many inputs steer the op: those that come before the values that it passes on."""
    is_loop: bool = False
    counters: int = 0
    """How many arguments a body has before the loop's variables."""


IF = Family(
    "If",
    (
        Slot("then_branch", "then_attrs", "then_region_attrs"),
        Slot("else_branch", "else_attrs", "else_region_attrs"),
    ),
    selectors=1,
)
CASE = Family("Case", (Slot("branches", "branch_attrs", "region_attrs"),), selectors=1)
WHILE = Family(
    "While",
    (
        Slot("cond", "cond_attrs", "cond_region_attrs"),
        Slot("body", "body_attrs", "body_region_attrs"),
    ),
    selectors=0,
    is_loop=True,
)
FOR = Family("For", (Slot("body", "body_attrs", "region_attrs"),), 3, is_loop=True, counters=1)

FUNCTIONAL_FORMS = {op_kind("For"): FOR} | {
    op_kind(prefix + family.name): family
    for family in (IF, CASE, WHILE)
    for prefix in ("", "Stateless", "Stateful")
}
REGION_FORMS = {op_kind(f"{kind.name}Region"): of for kind, of in FUNCTIONAL_FORMS.items()}
FAMILIES = FUNCTIONAL_FORMS | REGION_FORMS

_CAPTURES = ("other_arguments", "other_args", "captured_inputs")
_COMPILATION_MARKS = ("_xla_compile_id", "_tpu_replicate", "_XlaMustCompile", "_XlaCompile")


class Callee(NamedTuple):
    """One function that an op names in order to run it."""

    attribute: str
    """The attribute that names it; empty where the op itself is named after it."""
    position: int | None
    """Its place, if that attribute is a list."""
    target: FuncAttr | None
    """`None` if the attribute is missing, or names no function."""
    slots: range
    """The op's inputs that become the function's last arguments."""
    gives_outputs: bool
    """Whether the function's results become the op's outputs."""


class Binding(NamedTuple):
    """A callee whose function is there and fits the op."""

    callee: Callee
    function: Function

    @property
    def arguments(self) -> Sequence[Value]:
        """The argument for each of the callee's slots."""
        arguments = self.function.arguments
        return arguments[len(arguments) - len(self.callee.slots) :]

    def flows(self, op: Operation) -> Iterator[tuple[Value, Value]]:
        """Yield each argument of the function and each output of the op, with each value that it
        may be. A loop's outputs also stand for what one iteration hands to the next."""
        arguments, given = self.arguments, [op.inputs[slot] for slot in self.callee.slots]
        yield from zip(arguments, given)
        if self.callee.gives_outputs:
            yield from zip(op.outputs, self.function.returned)
        if is_loop(op):
            yield from zip(arguments, op.outputs)
            yield from zip(op.outputs, given)


def is_loop(op: Operation) -> bool:
    return FAMILIES.get(op.kind) in (WHILE, FOR)


def is_call_or_control_flow(op: Operation, module: Module) -> bool:
    """Return whether the op itself runs its callees at once, unlike a dataset."""
    return op.kind.has(Trait.CALL | Trait.FUNCTIONAL_CONTROL_FLOW) or is_legacy_call(op, module)


def passed_operands(op: Operation) -> Sequence[Value]:
    """Return the inputs that a call or control flow hands to its bodies."""
    family = FAMILIES.get(op.kind)
    return op.inputs[family.selectors :] if family else op.inputs


def callees(op: Operation, module: Module | None = None) -> list[Callee]:
    """Return the functions that an op runs, in the order of its bodies; none if that is unknown."""
    attributes, everything = op.attributes, range(len(op.inputs))
    if module is not None and is_legacy_call(op, module):
        return [Callee("", None, FuncAttr(op.kind.name, attributes), everything, True)]
    if family := FUNCTIONAL_FORMS.get(op.kind):
        passed = everything[family.selectors :]
        roles = [(slot.callee, passed, slot.callee != "cond") for slot in family.slots]
    elif op.kind.has(Trait.CALL) or op.is_a("BatchFunction"):
        roles = [("f", everything, True)]
    else:
        roles = [(key, slots, False) for key, slots in _captures(op)]
    found = []
    for key, slots, gives_outputs in roles:
        named = attributes.get(key)
        items = enumerate(named.items) if isinstance(named, ArrayAttr) else [(None, named)]
        for position, item in items:
            target = item if isinstance(item, FuncAttr) else None
            found.append(Callee(key, position, target, slots, gives_outputs))
    return found


def _captures(op: Operation) -> list[tuple[str, range]]:
    """Return the inputs that each function of a dataset, or of a like op, captures."""
    definition = op.kind.definition
    if definition is None or not op.kind.is_standard:
        return []
    keys = [key for key, declared in definition.attrs.items() if declared.type == "func"]
    spans = definition.spans(definition.inputs, op.attributes) if keys else {}
    return [
        (key, slots)
        for name, slots in spans.items()
        if name.endswith(_CAPTURES) and slots.stop <= len(op.inputs)
        for key in keys
        if len(keys) == 1 or name.startswith(key)
    ]


def fits(op: Operation, function: Function, callee: Callee | None = None) -> bool:
    """Return whether a function has as many arguments and results as the op needs of this callee.
    A plain call has only one, which may be left out."""
    family = FUNCTIONAL_FORMS.get(op.kind)
    leading = len(function.arguments) - len(op.inputs if callee is None else callee.slots)
    if callee is None or callee.gives_outputs:
        results = len(op.outputs)
    elif family is WHILE:
        results = 1
    else:
        return leading >= 0  # a dataset passes an element first, and gives a handle
    if family is not None and len(op.inputs) < family.selectors:
        return False
    return leading == (family.counters if family else 0) and len(function.returned) == results


def bindings(op: Operation, module: Module) -> list[Binding]:
    """Return each callee with its function; none if one is missing, generic or does not fit."""
    found = []
    for callee in callees(op, module):
        function = module.function(callee.target.name) if callee.target else None
        if not function or function.is_generic or not fits(op, function, callee):
            return []
        found.append(Binding(callee, function))
    return found


def retarget(op: Operation, callee: Callee, name: str) -> None:
    """Make the op run another function in the place of one callee."""
    if not callee.attribute or callee.target is None:
        op.kind = op_kind(name)
        return
    target: Attribute = FuncAttr(name, callee.target.attributes)
    if callee.position is not None:
        items = list(op.attributes[callee.attribute].children())
        items[callee.position] = target
        target = ArrayAttr(items)
    op.set_attribute(callee.attribute, target)


def is_true(condition: Array | int) -> bool:
    """Return what If and While make of a condition: a scalar is true unless it is zero or empty
    text, and any other tensor unless it has no elements."""
    if isinstance(condition, int):
        return bool(condition)
    return bool(condition.size if condition.ndim else condition.item())


def taken_branch(family: Family, selector: Array | int, count: int) -> int:
    """Return which of `count` branches an If or a Case runs. An index out of range is the last."""
    if family is IF:
        return 0 if is_true(selector) else 1
    index = int(selector)
    return index if 0 <= index < count else count - 1


def is_marked_for_compilation(function: Operation) -> bool:
    """Return whether an attribute asks XLA to compile the function, or the node."""
    return is_set(function, *_COMPILATION_MARKS)


def drop_compilation_marks(op: Operation) -> None:
    op.attributes = op.attributes.without(*spellings(_COMPILATION_MARKS))


def spellings(keys: Iterable[str]) -> list[str]:
    """Return these attributes as a node has them, and as an imported function does."""
    return [prefix + key for key in keys for prefix in ("", "tf.")]


def is_set(op: Operation, *keys: str) -> bool:
    """Return whether any of these flags is on. The import puts `tf.` before those of a function."""
    return any(
        name.removeprefix("tf.") in keys and isinstance(mark, BoolAttr | StringAttr) and mark.value
        for name, mark in op.attributes.entries.items()
    )
