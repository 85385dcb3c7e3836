"""Values and their use-lists."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from tfg_ir.errors import EditError, NotFoundError
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.types import CONTROL, DType, Shape, TensorType, Type, format_shape
from tfg_ir.threads import imports_lazily

if TYPE_CHECKING:
    from tfg_ir.ir.blocks import Block
    from tfg_ir.ir.operations import Operation

Use: TypeAlias = "tuple[Operation, int]"
"""A user and a slot: `i` is `inputs[i]`, and the negative `~i` is `controls[i]`."""


class Value:
    """A tensor or a control token: an operation's result or a block's argument."""

    __slots__ = ("index", "op", "type", "use_list")

    def __init__(self, type: Type, op: Operation | None = None, index: int = 0) -> None:
        self.type = type
        self.op = op
        """The producer; `None` for an argument."""
        self.index = index
        self.use_list: tuple[Use, ...] | dict[Use, None] = ()
        """The uses, oldest first. Most values have few, and a tuple holds those in a fifth of the
        memory that a dictionary takes. Only `Operation` writes it."""

    @property
    def block(self) -> Block | None:
        """The block that holds its producer, or whose argument it is."""
        return None if self.op is None else self.op.block

    @property
    def is_control(self) -> bool:
        """Whether it is a control token."""
        return self.type is CONTROL

    @property
    def dtype(self) -> DType | None:
        """The type of its elements; `None` if that is unknown, and for a control token."""
        return self.type.dtype if isinstance(self.type, TensorType) else None

    @property
    def shape(self) -> Shape:
        """Its sizes. `None` is an unknown rank and, inside the tuple, an unknown size."""
        return self.type.shape if isinstance(self.type, TensorType) else None

    @property
    def name(self) -> str:
        """As TensorFlow spells it: `node:0`, or `^node` for a control token."""
        if self.op is None:
            return f"arg{self.index}"
        return f"^{self.op.name}" if self.type is CONTROL else f"{self.op.name}:{self.index}"

    @property
    def uses(self) -> list[Use]:
        """A snapshot of the uses, oldest first."""
        return list(self.use_list)

    @property
    def users(self) -> list[Operation]:
        """A snapshot of the users, each once."""
        return list({user: None for user, _ in self.use_list})

    @property
    def use_count(self) -> int:
        """How many operands it is."""
        return len(self.use_list)

    def replace_uses(self, new: Value, where: Callable[[Operation], bool] | None = None) -> None:
        """Make all users, or those that `where` accepts, read `new`. Unchecked: it may leave the
        model inconsistent."""
        if new is not self:
            for user, slot in self.uses:
                if where is None or where(user):
                    user.set_operand(slot, new)

    @imports_lazily
    def replace_with(self, new: Value) -> None:
        """Have the value's readers, and signatures that return it, take `new`. The nodes that were
        built to compute `new` go on reading this one, so this also inserts a node after a
        tensor."""
        from tfg_ir.rewrite.edits.nodes import replace_tensor

        replace_tensor(self, new)

    def numpy(self) -> Array:
        """Return the read-only contents of a Const, which may be behind Identities."""
        tensor = constant_of(behind_identities(self))
        if tensor is None:
            raise NotFoundError(f"{self.name!r} is not a constant")
        return tensor.numpy()

    @property
    def description(self) -> str:
        """Its type, as `float32[?, 3]`."""
        if self.dtype is None:
            return "control" if self.is_control else "tensor"
        if self.shape is None:
            return self.dtype.name
        return self.dtype.name + format_shape(self.shape)

    def __repr__(self) -> str:
        return f"<Value {self.name!r} {self.description}>"


def is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


def is_integer(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer


def behind_identities(value: Value, opaque: Container[Operation] = ()) -> Value:
    """Return the value that a chain of Identities passes on. It stops at an `opaque` node."""
    seen = set()
    while (
        (op := value.op)
        and op.is_a("Identity")
        and op.inputs
        and op not in seen
        and op not in opaque
    ):
        seen.add(op)
        value = op.inputs[0]
    return value


def constant_of(value: Value, opaque: Container[Operation] = ()) -> Tensor | None:
    """Return what a Const holds. Nothing is known of `opaque` nodes, such as those that are fed."""
    op = value.op
    if op is None or op.kind.name != "Const" or op in opaque:
        return None
    return op.attributes.typed("value", Tensor)


class Argument(Value):
    """A value that a function or a region is given. Its `op` is `None`."""

    __slots__ = ("location", "owner")

    def __init__(self, type: Type, owner: Block, index: int) -> None:
        super().__init__(type, None, index)
        self.owner = owner
        self.location: Any = None

    @property
    def block(self) -> Block:
        return self.owner


class Operands(list[Value]):
    """A list that only its operation may change, since use-lists must follow."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise EditError("operands are read-only; use set_input, set_inputs or set_controls")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = pop = remove = clear = reverse = sort = _refuse


NO_OPERANDS = Operands()


def split_controls(values: Iterable[Value]) -> tuple[list[Value], list[Value]]:
    """Split a flat operand list into the data, and the control tokens at its end."""
    flat = list(values)
    end = len(flat)
    while end and flat[end - 1].type is CONTROL:
        end -= 1
    return flat[:end], flat[end:]
