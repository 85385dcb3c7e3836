"""Declaring shape rules, and calling them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from tfg_ir.errors import Error, LimitError, VerifyError
from tfg_ir.ir.attributes import DictAttr, PlaceholderAttr
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.types import DType
from tfg_ir.messages import counted
from tfg_ir.ops.callbacks import attribute_arguments
from tfg_ir.ops.custom import CUSTOM_RULES
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.sizes import (
    ContradictionError,
    NoAnswerError,
    Shape,
    Unknown,
    declared,
    require,
)

Output: TypeAlias = Shape | Fact
Outputs: TypeAlias = list[Output]
ShapeRule: TypeAlias = Callable[..., Output | Sequence[Output]]
_R = TypeVar("_R", bound=ShapeRule)

RULES: dict[str, ShapeRule] = {}


def shape(*names: str, table: dict[str, ShapeRule] = RULES) -> Callable[[_R], _R]:
    """Declare the rule of these ops; each string may hold several names.

    It takes a `Fact` for each input (a list for a list) and attributes as keywords. It returns a
    list with a shape or a `Fact` for each output, or one that stands for them all. It raises
    `NoAnswerError` if it cannot tell, and `ContradictionError` if the node cannot run. Any other
    exception is a bug in the rule, and is not caught.
    """

    def register(rule: _R) -> _R:
        for name in " ".join(names).split():
            if table.setdefault(name, rule) is not rule:
                raise ValueError(f"{name} has two shape rules")
        return rule

    return register


def like_input(index: int, *names: str) -> None:
    """Declare ops whose outputs have the shape of one input."""
    shape(*names)(lambda *inputs: inputs[index].shape)


def fixed(outputs: Shape | Outputs, *names: str) -> None:
    """Declare ops whose output shapes are constant."""
    shape(*names)(lambda *inputs: outputs)


def has_rule(kind: OpKind) -> bool:
    if kind.is_standard and kind.name in RULES:
        return True
    return kind.name in CUSTOM_RULES and kind.definition is not None


def apply_rule(
    kind: OpKind,
    inputs: Sequence[Fact],
    attributes: DictAttr,
    dtypes: Sequence[DType | None],
    table: dict[str, ShapeRule] = RULES,
) -> list[Fact]:
    """Return the facts about the outputs of a node, which have these dtypes. Nothing is known of
    the outputs of a node that cannot run."""
    try:
        return checked_outputs(kind, inputs, attributes, dtypes, table)
    except ContradictionError:
        return [Fact(dtype) for dtype in dtypes]


def checked_outputs(
    kind: OpKind,
    inputs: Sequence[Fact],
    attributes: DictAttr,
    dtypes: Sequence[DType | None],
    table: dict[str, ShapeRule] = RULES,
) -> list[Fact]:
    """Return what `apply_rule` does, but raise `ContradictionError` for a node that cannot run."""
    definition = kind.definition
    custom = CUSTOM_RULES.get(kind.name)
    rule = custom or (table.get(kind.name) if kind.is_standard else None)
    if definition is not None and rule is not None:
        try:
            grouped, keywords = _arguments(rule, definition, inputs, attributes)
            if custom:
                call = partial(rule, *grouped, **keywords)
                found: Any = _custom_outputs(call, definition, inputs, len(dtypes))
            else:
                found = rule(*grouped, **keywords)
            outputs = found if isinstance(found, list) else [found] * len(dtypes)
            if len(outputs) != len(dtypes):
                require(_output_count(definition, attributes) == len(dtypes))
            return [_as_fact(*pair) for pair in zip(outputs, dtypes, strict=True)]
        except ContradictionError:
            # Many kernels return early on an empty tensor, before they check anything.
            if not any(0 in (fact.shape or ()) for fact in inputs):
                raise
        except NoAnswerError:
            pass
    return [Fact(dtype) for dtype in dtypes]


def _custom_outputs(
    call: Callable[[], Any], definition: OpDef, inputs: Sequence[Fact], count: int
) -> Outputs:
    """Call a user's rule, and return what it gives in the form that a built-in one would."""
    try:
        found = call()
    except VerifyError as error:
        raise ContradictionError(error.message) from None
    except Error as error:
        cause = error.__cause__
        if isinstance(cause, NoAnswerError):
            raise cause from None
        # So a rule may index a shape without first asking whether the rank is known.
        require(not isinstance(cause, TypeError) or all(f.shape is not None for f in inputs))
        raise
    require(found is not None)
    is_single = len(definition.outputs) == 1 and not definition.outputs[0].is_list
    shapes = [found] if is_single else found
    if not (isinstance(shapes, Sequence) and len(shapes) == count and all(map(_is_shape, shapes))):
        wanted = "a shape" if is_single else f"a shape for each of {counted(count, 'output')}"
        raise Error(f"the shape rule of {definition.name} must return {wanted}, not {found!r:.60}")
    return [
        None if dims is None else declared([int(n) if isinstance(n, Integral) else n for n in dims])
        for dims in shapes
    ]


def _is_shape(dims: object) -> bool:
    if not isinstance(dims, list | tuple):
        return dims is None
    return all(isinstance(n, Integral | Unknown | None) for n in dims)


def _arguments(
    rule: ShapeRule, definition: OpDef, inputs: Sequence[Fact], attributes: DictAttr
) -> tuple[list[Any], dict[str, Any]]:
    """Return a rule's arguments. It never sees inputs or attributes that break the definition."""
    try:
        grouped = definition.input_binder(attributes)(inputs)
    except (VerifyError, LimitError):
        raise NoAnswerError from None
    for arg in definition.inputs:
        if arg.number_attr:
            _checked_attribute(definition, attributes, arg.number_attr)
    return grouped, attribute_arguments(rule, partial(_checked_attribute, definition, attributes))


def _checked_attribute(definition: OpDef, attributes: DictAttr, name: str) -> Any:
    wanted, found = definition.attrs[name], definition.attribute(attributes, name)
    if found is None or wanted.problem_with(found):
        raise NoAnswerError
    require(not any(isinstance(item, PlaceholderAttr) for item in (found, *found.children())))
    value = found.plain()
    require(not isinstance(value, bytes))  # a string that is not text
    return value


def _output_count(definition: OpDef, attributes: DictAttr) -> int | None:
    try:
        return sum(definition.length(arg, attributes) for arg in definition.outputs)
    except (VerifyError, LimitError):
        return None


def _as_fact(output: Any, dtype: DType | None) -> Fact:
    dims = output.shape if isinstance(output, Fact) else output
    for n in dims or ():
        require(isinstance(n, Unknown) or (type(n) is int and 0 <= n < 2**63))
    if not isinstance(output, Fact):
        return Fact(dtype, dims)
    if output.dtype is dtype:
        return output
    is_handle = dtype is not None and output.dtype is not None and dtype.base is output.dtype.base
    return Fact(dtype, dims, output.elements, output.held if is_handle else ())
