"""Building control flow in region form, from a Python function for each region."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from tfg_ir.dialect.kinds import CONDITION, YIELD
from tfg_ir.errors import ArgumentError, EditError, at_node
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BOOL, CONTROL, INT32, OPAQUE, DType, TensorType, Type, takes_floats
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted

if TYPE_CHECKING:
    from tfg_ir.dialect.op_methods import After, Input

LoopBody: TypeAlias = Callable[..., object]
"""It takes a builder and then a `Value` for each argument of the region."""


class RegionMethods:
    """The methods of a `Builder` that make the four region ops.

    Each region is built by a function that gets a builder of its own, and simply uses any value
    from outside. It returns its results: a list, one alone, or `None`. Literals become constants.
    Every node in it that has an effect runs whenever the region does. The op is the stateless form
    if all inside it is pure, and its outputs have the shapes that hold on every path.
    """

    def if_region(
        self,
        condition: Input,
        then: Callable[[Self], object],
        otherwise: Callable[[Self], object] | None = None,
        *,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
    ) -> list[Value]:
        """Add an `IfRegion` on a bool, and return its outputs. `then` and `otherwise` each take a
        builder, and return results of the same dtypes. With no results, `otherwise` may go."""
        with _building(self, "IfRegion", [condition], [BOOL], [], name, device, after) as op:
            _add_branches(self, op, {"then": then, "else": otherwise or (lambda b: None)})
        return list(op.outputs)

    def case_region(
        self,
        index: Input,
        branches: Sequence[Callable[[Self], object]],
        *,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
    ) -> list[Value]:
        """Add a `CaseRegion` on an int32, and return its outputs. Each branch takes a builder. An
        index out of range runs the last one."""
        if not isinstance(branches, Sequence) or not branches:
            raise ArgumentError(f"case_region() takes a list of functions, not {branches!r:.60}")
        with _building(self, "CaseRegion", [index], [INT32], [], name, device, after) as op:
            _add_branches(self, op, {f"branch_{i}": each for i, each in enumerate(branches)})
        return list(op.outputs)

    def while_region(
        self,
        initial: Sequence[Input],
        cond: LoopBody,
        body: LoopBody,
        *,
        parallel_iterations: int = 10,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
    ) -> list[Value]:
        """Add a `WhileRegion`, and return the last values of its variables. `cond` and `body` each
        take a builder and the variables; one returns a bool, and the other their next values."""
        if not isinstance(parallel_iterations, int) or parallel_iterations < 1:
            raise ArgumentError("`parallel_iterations` must be a positive integer")
        with _building(self, "WhileRegion", [], [], initial, name, device, after) as op:
            op.attrs["parallel_iterations"] = parallel_iterations
            types = [value.type for value in op.outputs]
            _add_region(self, op, "cond", cond, types, [BOOL], CONDITION)
            _add_region(self, op, "body", body, types, [value.dtype for value in op.outputs])
        return list(op.outputs)

    def for_region(
        self,
        start: Input,
        limit: Input,
        delta: Input,
        initial: Sequence[Input],
        body: LoopBody,
        *,
        name: str | None = None,
        device: str | None = None,
        after: After = (),
    ) -> list[Value]:
        """Add a `ForRegion` over a range of int32s, and return the last values of its variables.
        `body` takes a builder, the index and the variables, and returns their next values."""
        bounds = [start, limit, delta]
        with _building(self, "ForRegion", bounds, [INT32] * 3, initial, name, device, after) as op:
            types = [TensorType(INT32, ()), *(value.type for value in op.outputs)]
            _add_region(self, op, "body", body, types, [value.dtype for value in op.outputs])
        return list(op.outputs)


@contextmanager
def _building(
    b: Any,
    kind: str,
    selectors: Sequence[object],
    dtypes: Sequence[DType],
    variables: Sequence[object],
    name: str | None,
    device: str | None,
    after: After,
) -> Iterator[Operation]:
    """Add an op that has yet to get its regions. If that fails, nothing is left of it."""
    if not isinstance(variables, list | tuple):
        raise ArgumentError(f"a loop's variables are given as a list, not {variables!r:.60}")
    start, op = len(b.created), None
    try:
        steering = _values(b, selectors, dtypes, f"{kind} takes")
        initial = _values(b, variables, [None] * len(variables), f"{kind} takes")
        types = [_passed_type(value) for value in initial]
        op = b.op(kind, [*steering, *initial], types, name=name, device=device, after=after)
        with at_node(op.name):
            yield op
        b._finish_region_op(op)
    except BaseException:
        if op is not None:
            op.drop_operands()
            op.detach()
        b.discard(start)
        raise


def _add_branches(b: Any, op: Operation, branches: dict[str, Callable[..., object]]) -> None:
    dtypes = None
    for label, function in branches.items():
        results = _add_region(b, op, label, function, [], dtypes)
        if dtypes is None:
            dtypes = [value.dtype for value in results]
            op.add_outputs(map(_passed_type, results))


def _add_region(
    b: Any,
    op: Operation,
    label: str,
    function: Callable[..., object],
    argument_types: Sequence[Type],
    dtypes: Sequence[DType | None] | None,
    terminator: OpKind = YIELD,
) -> list[Value]:
    """Build one region, and return its results. They must have these dtypes, if any are given."""
    if not callable(function):
        raise ArgumentError(f"the {label} region is built by a function, not {function!r:.60}")
    block = Block([*argument_types, *[CONTROL] * len(argument_types)])
    op.add_region(Region(block))
    inner = b._nested(block, f"{op.name}/{label}/")
    arguments = block.arguments[: len(argument_types)]
    given = function(inner, *arguments)
    if given is None or (isinstance(given, Operation) and not given.outputs):
        given = []
    items = given if isinstance(given, list | tuple) else [given]
    wanted = [None] * len(items) if dtypes is None else dtypes
    results = _values(inner, items, wanted, f"the {label} region must return")
    inner._check_node(None, results)
    passed = [*results, *arguments] if terminator is CONDITION else results
    block.append(Operation(terminator, passed, has_control=False))
    return results


def _values(
    b: Any, items: Sequence[object], dtypes: Sequence[DType | None], lead: str
) -> list[Value]:
    """Return the items as tensors of these dtypes, with a constant for each literal."""
    if len(items) != len(dtypes):
        raise EditError(f"{lead} {counted(len(dtypes), 'value')}, not {len(items)}")
    values = []
    for item, dtype in zip(items, dtypes):
        value = item.output if isinstance(item, Operation) else item
        if value is None or (isinstance(value, Value) and value.is_control):
            raise EditError(f"{lead} tensors, not {value!r}")
        if not isinstance(value, Value):
            is_lossy = dtype and Tensor.of(value).dtype.is_float and not takes_floats(dtype)
            value = b.const(value, None if is_lossy else dtype)
        assert isinstance(value, Value)
        if dtype is not None and value.dtype is not None and value.dtype.base is not dtype.base:
            raise EditError(f"{lead} {dtype.base!r}, but {value.name!r} is {value.dtype!r}")
        values.append(value)
    return values


def _passed_type(value: Value) -> Type:
    """Return the type of an argument or a result that stands for the value. None is a reference."""
    if value.dtype is None:
        return OPAQUE
    return TensorType(value.dtype.base) if value.dtype.is_ref else value.type
