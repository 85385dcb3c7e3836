"""Operations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, SupportsIndex

from tfg_ir.errors import ArgumentError, EditError, NotFoundError, at_node, expect, suggest
from tfg_ir.ir.attributes import EMPTY_DICT, Attribute, DictAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.locations import Location
from tfg_ir.ir.plain import AttributeView
from tfg_ir.ir.types import CONTROL, Type
from tfg_ir.ir.values import NO_OPERANDS, Operands, Value
from tfg_ir.threads import imports_lazily

if TYPE_CHECKING:
    from tfg_ir.ir.blocks import Block, Region

# Past this many control inputs, removing one moves the last into its place.
_ORDERED_CONTROLS = 64
# Past this many uses, a use-list becomes a dictionary, so that no edit costs its length.
_FEW_USES = 8


class Operation:
    """A node of a graph, or a piece of the structure around nodes.

    Operands are `inputs` then `controls`; results are `outputs` then `control`. Malformed text
    can put a control token among the inputs or outputs, where the verifier finds it.
    """

    __slots__ = (
        "_name",
        "assigned_device",
        "attributes",
        "block",
        "control",
        "controls",
        "device",
        "inputs",
        "kind",
        "location",
        "next",
        "outputs",
        "previous",
        "regions",
    )

    def __init__(
        self,
        kind: OpKind,
        inputs: Sequence[Value] = (),
        output_types: Sequence[Type] = (),
        attributes: DictAttr = EMPTY_DICT,
        name: str = "",
        device: str = "",
        controls: Sequence[Value] = (),
        has_control: bool = True,
    ) -> None:
        self.kind = kind
        self.attributes = attributes
        self._name = name
        self.device = device
        self.assigned_device = ""
        self.outputs: tuple[Value, ...]
        count = len(output_types)
        if count == 1:
            self.outputs = (Value(output_types[0], self, 0),)
        else:
            self.outputs = tuple([Value(type_, self, i) for i, type_ in enumerate(output_types)])
        self.control = Value(CONTROL, self, count) if has_control else None
        self.inputs: Sequence[Value] = NO_OPERANDS
        self.controls: Sequence[Value] = NO_OPERANDS
        self.regions: tuple[Region, ...] = ()
        self.block: Block | None = None
        self.previous: Operation | None = None
        self.next: Operation | None = None
        self.location: Location = None
        if inputs:
            self.set_inputs(inputs)
        if controls:
            self.set_controls(controls)

    def allocate_copy(self) -> Self:
        """Return an uninitialized object for `clone` to fill. A subclass copies its own fields."""
        return object.__new__(type(self))

    # Identity

    @property
    def name(self) -> str:
        """The node's name, or a function's symbol; empty if it has none."""
        return self._name

    def set_name(self, name: str) -> None:
        """Change the name and nothing that refers to it. Unchecked: it may leave the model
        inconsistent."""
        if self.block is not None:
            self.block.unindex(self)
        self._name = name
        if self.block is not None:
            self.block.index(self)

    def is_a(self, *kinds: str) -> bool:
        """Return whether its op has one of these names."""
        return self.kind.name in kinds

    @property
    def parent(self) -> Operation | None:
        """The operation whose region holds this one."""
        region = self.block.region if self.block is not None else None
        return region.op if region is not None else None

    def ancestors(self) -> Iterator[Operation]:
        """Yield the operations around this one, innermost first."""
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    # Attributes

    @property
    def attrs(self) -> AttributeView:
        """The attributes as plain Python values, with defaults from the op's definition."""
        return AttributeView(self)

    def attribute(self, name: str) -> Attribute | None:
        """Return the attribute, or else its default."""
        found = self.attributes.entries.get(name)
        if found is None and self.kind.definition is not None:
            return self.kind.definition.attribute(self.attributes, name)
        return found

    def set_attribute(self, name: str, value: Attribute | None) -> None:
        """Change the attribute and nothing that follows from it. `None` removes it. Unchecked: it
        may leave the model inconsistent."""
        self.attributes = self.attributes.updated({name: value})

    # Results

    @property
    def output(self) -> Value:
        """The first output."""
        if not self.outputs:
            raise NotFoundError(f"{self.kind.name} has no outputs", node=self._name)
        return self.outputs[0]

    @property
    def token(self) -> Value:
        """`control`, for operations that are known to have one."""
        if self.control is None:
            raise NotFoundError(f"{self.kind.name} has no control result", node=self._name)
        return self.control

    @property
    def results(self) -> tuple[Value, ...]:
        """The outputs, and then the control token."""
        return self.outputs if self.control is None else (*self.outputs, self.control)

    @property
    def is_used(self) -> bool:
        """Whether anything reads an output or depends on it."""
        for value in self.outputs:
            if value.use_list:
                return True
        return self.control is not None and bool(self.control.use_list)

    @property
    def users(self) -> list[Operation]:
        """The operations that read an output or have a control dependency on this one, each
        once."""
        return list({user: None for value in self.results for user, _ in value.use_list})

    def add_output(self, type: Type) -> Value:
        """Add an output, and return it. Unchecked: it may leave the model inconsistent."""
        return self.add_outputs([type])[0]

    def add_outputs(self, types: Iterable[Type]) -> Sequence[Value]:
        """Add outputs, and return them. Unchecked: it may leave the model inconsistent."""
        new = tuple(Value(type_, self, i) for i, type_ in enumerate(types, len(self.outputs)))
        self.outputs += new
        if self.control is not None:
            self.control.index = len(self.outputs)
        return new

    def keep_outputs(self, indices: Iterable[int]) -> None:
        """Drop the other outputs, which must be unused, and renumber. Unchecked: it may leave the
        model inconsistent."""
        kept = tuple(self.outputs[i] for i in indices)
        if any(value.use_list for value in set(self.outputs) - set(kept)):
            raise EditError("cannot drop an output that is in use", node=self._name)
        self.outputs = kept
        for index, value in enumerate(self.results):
            value.index = index

    # Operands

    @property
    def operands(self) -> list[Value]:
        """The inputs, and then the control inputs."""
        return [*self.inputs, *self.controls]

    def operand(self, name: str) -> Any:
        """Return the input that the op's definition gives this name: a `Value`, or a list of them
        where the op takes a list."""
        definition = self.kind.definition
        names = [arg.name for arg in definition.inputs] if definition else []
        if definition is None or name not in names:
            message = f"{self.kind.name} has no input {name!r}{suggest(str(name), names)}"
            raise NotFoundError(message, node=self._name)
        with at_node(self._name):
            return definition.input_binder(self.attributes)(self.inputs)[names.index(name)]

    def set_inputs(self, values: Iterable[Value]) -> None:
        """Replace all the data inputs. Unchecked: it may leave the model inconsistent."""
        new = Operands(values)
        if self.inputs:
            for slot, value in enumerate(self.inputs):
                self._unlink(slot, value)
        self.inputs = new
        slot = 0  # `enumerate` would cost more than the rest of this loop
        for value in new:
            if value.use_list:
                self._link(slot, value)
            else:
                value.use_list = ((self, slot),)
            slot += 1  # noqa: SIM113

    def set_controls(self, values: Iterable[Value]) -> None:
        """Replace all the control inputs. Unchecked: it may leave the model inconsistent."""
        new = Operands(values)
        for index, value in enumerate(self.controls):
            self._unlink(~index, value)
        self.controls = new
        for index, value in enumerate(new):
            self._link(~index, value)

    def set_input(self, index: int, value: Value) -> None:
        """Make one input read another tensor. Unchecked: it may leave the model inconsistent."""
        expect(value, Value, "set_input() takes a tensor, such as a node's `output`")
        if not -len(self.inputs) <= index < len(self.inputs):
            raise EditError(f"{self.kind.name} has no input {index}", node=self._name)
        self.set_operand(index % len(self.inputs), value)

    def set_operand(self, slot: int, value: Value) -> None:
        """Set the slot of a `Use`. Unchecked: it may leave the model inconsistent."""
        operands: Any = self.inputs if slot >= 0 else self.controls
        index = slot if slot >= 0 else ~slot
        self._unlink(slot, operands[index])
        list.__setitem__(operands, index, value)
        self._link(slot, value)

    def add_control(self, token: Value) -> None:
        """Add a control dependency on `token`, unless this operation already has one. Unchecked: it
        may leave the model inconsistent."""
        _expect_token(token)
        if self.control_slots(token):
            return
        if self.controls is NO_OPERANDS:
            self.controls = Operands()
        operands: Any = self.controls
        self._link(~len(operands), token)
        list.append(operands, token)

    def remove_control(self, token: Value) -> None:
        """Remove the control dependency on `token`, if there is one. Unchecked: it may leave the
        model inconsistent."""
        _expect_token(token)
        if len(self.controls) <= _ORDERED_CONTROLS:
            self.set_controls([other for other in self.controls if other is not token])
            return
        operands: Any = self.controls
        for slot in sorted(self.control_slots(token)):
            self.set_operand(slot, operands[-1])
            self._unlink(~(len(operands) - 1), operands[-1])
            list.pop(operands)

    def control_slots(self, token: Value) -> list[int]:
        """Return where `token` is among `controls`, found from whichever side is narrower."""
        uses = token.use_list
        if len(uses) < len(self.controls):
            return [slot for user, slot in uses if user is self and slot < 0]
        return [~index for index, other in enumerate(self.controls) if other is token]

    def drop_operands(self) -> None:
        """Stop using anything, here and in the regions. Unchecked: it may leave the model
        inconsistent."""
        for op in self.walk() if self.regions else (self,):
            if op.inputs:
                op.set_inputs(())
            if op.controls:
                op.set_controls(())

    def _link(self, slot: int, value: Value) -> None:
        uses = value.use_list
        if isinstance(uses, dict):
            uses[self, slot] = None
        else:
            uses += ((self, slot),)
            value.use_list = uses if len(uses) <= _FEW_USES else dict.fromkeys(uses)

    def _unlink(self, slot: int, value: Value) -> None:
        uses = value.use_list
        if isinstance(uses, dict):
            del uses[self, slot]
        else:
            index = uses.index((self, slot))
            value.use_list = uses[:index] + uses[index + 1 :]

    # Structure

    def add_region(self, region: Region) -> Region:
        """Add a region, and return it. Unchecked: it may leave the model inconsistent."""
        region.op = self
        self.regions += (region,)
        return region

    def walk(self) -> Iterator[Operation]:
        """Yield this operation and all inside it, outermost first. Editing is as safe as in a
        block."""
        yield self
        for region in self.regions:
            for block in region.blocks:
                for op in block.ops():
                    if op.block is not block:
                        continue
                    if op.regions:
                        yield from op.walk()
                    else:
                        yield op

    def detach(self) -> None:
        """Take the operation out of its block, with its edges as they are. Unchecked: it may leave
        the model inconsistent."""
        if self.block is not None:
            self.block.remove(self)

    def place_before(self, other: Operation) -> None:
        """Put the operation before another, with its name and its edges as they are. Unchecked: it
        may leave the model inconsistent."""
        if other.block is None:
            raise EditError("is not in a graph", node=other.name)
        other.block.insert(self, before=other)

    def erase(self) -> None:
        """Delete the operation, or raise if another still uses it. Unchecked: it may leave the
        model inconsistent."""
        for value in self.results:
            for user, _ in value.use_list:
                if user is not self and self not in user.ancestors():
                    reader = user.name or user.kind.name
                    raise EditError(f"cannot erase it, since {reader!r} uses it", node=self._name)
        self.drop_operands()
        self.detach()

    # Edits. Each keeps the whole model consistent, or raises `EditError` and changes nothing.

    @imports_lazily
    def rename(self, name: str) -> None:
        """Rename the node. Signatures, collections and colocations follow, and shared state keeps
        its name."""
        from tfg_ir.rewrite.edits.nodes import rename

        rename(self, name)

    @imports_lazily
    def replace_with(self, replacement: Operation | Value | Sequence[Value]) -> Operation:
        """Put a node, or a tensor for each output, in its place. Returns the node that takes over
        its name, device and control edges: the new one, or an Identity of what was there before."""
        from tfg_ir.rewrite.edits.nodes import replace

        return replace(self, replacement)

    @imports_lazily
    def bypass(self, input: int = 0) -> None:
        """Remove the node, and have its readers read that input. If a signature or a collection
        names it, an Identity keeps the name."""
        from tfg_ir.rewrite.edits.nodes import bypass

        expect(input, SupportsIndex, "bypass() takes the position of an input")
        bypass(self, input)

    @imports_lazily
    def remove(self) -> None:
        """Remove a node that nothing reads. Its dependents take over its dependencies."""
        from tfg_ir.rewrite.edits.nodes import remove

        remove(self)

    @imports_lazily
    def move_before(self, other: Operation) -> None:
        """Move the node next to another of its graph, into or out of regions. Its operands and its
        users must stay in scope. Whether it may run more or less often is for you to judge."""
        from tfg_ir.rewrite.edits.nodes import move_before

        expect(other, Operation, "move_before() takes a node")
        move_before(self, other)

    @imports_lazily
    def update_attrs(self, changes: Mapping[str, Any]) -> None:
        """Set attributes from plain values, as `attrs` does. The types of the outputs follow."""
        from tfg_ir.rewrite.edits.attributes import edit_attributes

        edit_attributes(self, changes)

    def __reduce__(self) -> NoReturn:
        raise EditError("a part of a model cannot be copied or pickled alone; take the whole Model")

    def __repr__(self) -> str:
        title = f"{self.kind.name} {self._name!r}" if self._name else self.kind.name
        if self.kind.has(Trait.INTRINSIC):
            return f"<{title}>"
        inputs = brief_list([value.name for value in self.operands])
        outputs = brief_list([value.description for value in self.outputs])
        return f"<{title}{f' ({inputs})' if inputs else ''}{f' -> {outputs}' if outputs else ''}>"

    @imports_lazily
    def __str__(self) -> str:
        from tfg_ir.text.printer import to_text

        return to_text(self, elide=True)


def _expect_token(token: object) -> None:
    if not (isinstance(token, Value) and token.type is CONTROL):
        raise ArgumentError(f"a control dependency is on a node's `control`, not {token!r:.60}")


def brief_list(items: Sequence[str], most: int = 4) -> str:
    rest = [f"{len(items) - most:,} more"] if len(items) > most else []
    return ", ".join([*items[:most], *rest])


def erase_all(ops: Iterable[Operation]) -> None:
    """Delete operations that only one another use, cycles included."""
    doomed = list(ops)
    for op in doomed:
        op.drop_operands()
    for op in doomed:
        op.erase()
