"""Blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tfg_ir.errors import EditError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Type
from tfg_ir.ir.values import Argument


class Block:
    """A list of operations. Their order carries no meaning, except that a terminator is last.

    Iteration sees the operations that were there when it began, less those that have left since.
    So it is safe to insert, move and erase anything while iterating.
    """

    __slots__ = (
        "_allocator",
        "_count",
        "_names",
        "_ops",
        "arguments",
        "first",
        "last",
        "region",
        "reserved",
    )

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Argument(type_, self, i) for i, type_ in enumerate(argument_types)]
        self.region: Region | None = None
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.reserved: set[str] = set()
        """Names that `unique_name` avoids though no operation has them."""
        self._count = 0
        self._ops: list[Operation] | None = None
        """The operations in order, until one comes or goes. Following links is much slower."""
        self._names: dict[str, Operation] | None = None
        self._allocator: NameAllocator | None = None

    @property
    def parent(self) -> Operation | None:
        """The operation that holds it."""
        return self.region.op if self.region is not None else None

    @property
    def terminator(self) -> Operation | None:
        """The `return`, `yield` or `condition` at its end; the main graph has none."""
        last = self.last
        return last if last is not None and last.kind.has(Trait.TERMINATOR) else None

    def ops(self) -> list[Operation]:
        """Return a snapshot of the operations."""
        if self._ops is None:
            ops, op = [], self.first
            while op is not None:
                ops.append(op)
                op = op.next
            self._ops = ops
        return self._ops.copy()

    def __iter__(self) -> Iterator[Operation]:
        return (op for op in self.ops() if op.block is self)

    def __len__(self) -> int:
        return self._count

    def __bool__(self) -> bool:
        return True

    # Operations

    def append(self, op: Operation) -> None:
        """Add at the very end, even after a terminator. Unchecked: it may leave the model
        inconsistent."""
        self.insert(op, None)

    def extend(self, ops: Sequence[Operation]) -> None:
        """Append many operations that are in no block. Unchecked: it may leave the model
        inconsistent."""
        previous = self.last
        for op in ops:
            op.block, op.previous = self, previous
            if previous is None:
                self.first = op
            else:
                previous.next = op
            previous = op
        self.last = previous
        self._count += len(ops)
        self._ops = None
        if self._names is not None:
            for op in ops:
                self.index(op)

    def insert(self, op: Operation, before: Operation | None) -> None:
        """Put `op` before another, or at the end, taking it from wherever it is. Unchecked: it may
        leave the model inconsistent."""
        if op is before:
            return
        if op.block is not None:
            op.block.remove(op)
        previous = self.last if before is None else before.previous
        op.block, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op
        self._count += 1
        self._ops = None
        if self._names is not None:
            self.index(op)

    def remove(self, op: Operation) -> None:
        """Take an operation out, with its edges as they are. Unchecked: it may leave the model
        inconsistent."""
        if op.previous is None:
            self.first = op.next
        else:
            op.previous.next = op.next
        if op.next is None:
            self.last = op.previous
        else:
            op.next.previous = op.previous
        op.block = op.previous = op.next = None
        self._count -= 1
        self._ops = None
        self.unindex(op)

    def reorder(self, ops: list[Operation]) -> None:
        """Put the block's own operations, all of them, in this order. Unchecked: it may leave the
        model inconsistent."""
        if len(ops) != self._count:
            raise EditError("a new order must have every operation once")
        previous = None
        for op in ops:
            op.previous, op.next = previous, None
            if previous is not None:
                previous.next = op
            previous = op
        self.first, self.last = ops[0] if ops else None, previous
        self._ops = None

    # Arguments

    def add_argument(self, type: Type, index: int | None = None) -> Argument:
        """Add an argument, by default at the end, and return it. Unchecked: it may leave the model
        inconsistent."""
        index = len(self.arguments) if index is None else index
        argument = Argument(type, self, index)
        self.arguments.insert(index, argument)
        self._renumber(index)
        return argument

    def erase_arguments(self, arguments: Iterable[Argument]) -> None:
        """Delete arguments that nothing uses. Unchecked: it may leave the model inconsistent."""
        doomed = set(arguments)
        if any(argument.use_list for argument in doomed):
            raise EditError("cannot erase an argument that is in use")
        self.arguments = [argument for argument in self.arguments if argument not in doomed]
        self._renumber(0)

    def _renumber(self, start: int) -> None:
        for index in range(start, len(self.arguments)):
            self.arguments[index].index = index

    # Names

    @property
    def names(self) -> dict[str, Operation]:
        """Operations by name, built on first use. In a module this is the symbol table."""
        if self._names is None:
            names: dict[str, Operation] = {}
            for op in self.ops():
                names.setdefault(op.name, op)
            names.pop("", None)
            self._names = names
        return self._names

    def index(self, op: Operation) -> None:
        """Make an operation known by its name. Unchecked: it may leave the model inconsistent."""
        if self._names is not None and op.name:
            self._names.setdefault(op.name, op)

    def unindex(self, op: Operation) -> None:
        """Forget an operation's name. Unchecked: it may leave the model inconsistent."""
        if self._names is not None and self._names.get(op.name) is op:
            del self._names[op.name]

    def unique_name(self, wanted: str) -> str:
        """Return `wanted` if it is free here, else that with a number after it."""
        if self._allocator is None:
            self._allocator = NameAllocator(self.names, self.reserved)
        return self._allocator.find(wanted)


class Region:
    """The body of an operation. Valid TFG has exactly one block in each."""

    __slots__ = ("blocks", "op")

    def __init__(self, *blocks: Block) -> None:
        self.op: Operation | None = None
        self.blocks: list[Block] = []
        for block in blocks:
            self.add_block(block)

    def add_block(self, block: Block) -> Block:
        """Add a block, and return it. Unchecked: it may leave the model inconsistent."""
        block.region = self
        self.blocks.append(block)
        return block

    @property
    def block(self) -> Block:
        """Its one block."""
        return self.blocks[0]

    @property
    def index(self) -> int:
        """Its position among its op's regions."""
        return 0 if self.op is None else self.op.regions.index(self)

    def walk(self) -> Iterator[Operation]:
        """Yield all the operations inside it, outermost first."""
        for block in self.blocks:
            for op in block.ops():
                if op.block is not block:
                    continue
                if op.regions:
                    yield from op.walk()
                else:
                    yield op

    def having(self, trait: int) -> list[Operation]:
        """Return the operations inside it that have the trait, or any of several, outermost
        first."""
        found: list[Operation] = []
        for block in self.blocks:
            for op in block.ops():
                if op.kind.traits & trait:
                    found.append(op)
                if op.regions:
                    for region in op.regions:
                        found += region.having(trait)
        return found
