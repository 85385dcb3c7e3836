"""Parsing what all operations have in common: results, operands, regions and the generic form."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tfg_ir.dialect.graphs import CLASS_BY_KIND, Function
from tfg_ir.ir.attributes import EMPTY_DICT, Attribute, DictAttr, StringAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.locations import Source, SourceLocation
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL, Type
from tfg_ir.ir.values import Argument, Value, split_controls
from tfg_ir.messages import counted
from tfg_ir.ops.registry import Registry, op_kind
from tfg_ir.text import syntax
from tfg_ir.text.attribute_parser import AttributeParser
from tfg_ir.text.scopes import Reference, Scopes
from tfg_ir.text.strings import VALUE_NAME
from tfg_ir.text.type_parser import UNREGISTERED_ADVICE

_VALUE = re.compile(VALUE_NAME)
_RESULT_NUMBER = re.compile(r"#([0-9]{1,18})\b")
_LABEL = re.compile(r"\^" + VALUE_NAME[1:])
_ALIASED_LOCATION = re.compile(r"loc\s*\(\s*#([A-Za-z0-9_$\-]+)\s*\)")


@dataclass(slots=True)
class Draft:
    """An operation while its text is being read."""

    kind: OpKind
    start: int
    operands: list[Value] = field(default_factory=list)
    result_types: Sequence[Type] = ()
    attributes: DictAttr = EMPTY_DICT
    regions: list[Region] = field(default_factory=list)


class OpParser(AttributeParser):
    def __init__(self, source: Source, registry: Registry, allow_unregistered: bool) -> None:
        super().__init__(source, allow_unregistered)
        self.registry = registry
        self.scopes = Scopes(self)
        self.default_dialect = "builtin"
        self._aliased_locations: list[tuple[Operation | Argument, str, int]] = []

    def operations(self, block: Block) -> None:
        """Parse to the end of a block."""
        raise NotImplementedError

    # Operands

    def value_name(self) -> Reference:
        found = self.take(_VALUE)
        if not found:
            raise self.missing("expected SSA operand")
        return Reference(found[0], found.start())

    def operand(self) -> Reference:
        reference = self.value_name()
        number = self.take(_RESULT_NUMBER)
        if number and int(number[1]):
            return Reference(f"{reference.name}#{int(number[1])}", reference.start)
        return reference

    def operands(self, opener: str) -> list[Reference]:
        """Parse a list in these brackets, if there is one."""
        if self.peek() != opener:
            return []
        return [self.operand() for _ in self.each_within(opener, " in operand list")]

    def resolve(self, references: Sequence[Reference], types: Sequence[Type]) -> list[Value]:
        if len(references) != len(types):
            raise self.missing(
                "number of operands and types do not match: "
                f"got {len(references)} operands and {len(types)} types"
            )
        return list(map(self.scopes.use, references, types))

    def resolve_controls(self, references: Iterable[Reference]) -> list[Value]:
        return [self.scopes.use(reference, CONTROL) for reference in references]

    # Operations

    def operation(self, custom_form: Callable[[OpParser, Draft], None]) -> Operation:
        start = self.position
        groups = self._result_groups()
        is_generic = self.peek() == '"'
        draft = self._generic_form() if is_generic else self._custom_name()
        if not is_generic:
            custom_form(self, draft)
        op = self._build(draft)
        if syntax.family(op.kind) in syntax.CONTAINERS:
            self.scopes.require_defined(since=draft.start)
        self.trailing_location(op)
        if groups:
            self._bind(groups, op.results, start)
        return op

    def _result_groups(self) -> list[tuple[Reference, int]]:
        def group() -> tuple[Reference, int]:
            reference = self.value_name()
            count = self.integer() if self.accept(":") else 1
            if count < 1:
                raise self.missing("expected named operation to have at least 1 result")
            return reference, count

        if self.peek() != "%":
            return []
        groups = self.separated(group)
        self.expect("=", " after SSA name")
        return groups

    def _bind(self, groups: list[tuple[Reference, int]], results: Sequence[Value], at: int) -> None:
        if not results:
            raise self.error("cannot name an operation with no results", at)
        named = sum(count for _, count in groups)
        if named != len(results):
            message = f"operation defines {len(results)} results but was provided {named} to bind"
            raise self.error(message, at)
        first = 0
        for reference, count in groups:
            self.scopes.define(reference, results[first : first + count])
            first += count

    def _kind(self, full_name: str) -> OpKind:
        dialect, dot, name = full_name.partition(".")
        if dialect == "tfg" and dot:
            return self.registry.kind(name)
        return op_kind(name, dialect) if dot and dialect else op_kind(full_name, "")

    def _custom_name(self) -> Draft:
        start, word = self.position, self.word()
        if not word:
            raise self.missing("expected operation name in quotes")
        kind = self._kind(word if "." in word else f"{self.default_dialect}.{word}")
        if kind.dialect not in ("tfg", "builtin", "tf_type"):
            raise self.error(f"Dialect `{kind.dialect}' not found for custom op '{word}'", start)
        if kind.dialect != "tfg" and not syntax.family(kind):
            tried = "" if "." in word else f" (tried '{kind.full_name}' as well)"
            raise self.error(f"custom op '{word}' is unknown{tried}", start)
        return Draft(kind, start)

    def _generic_form(self) -> Draft:
        start, name = self.position, self.name()
        if not name:
            raise self.error("empty operation name is invalid", start)
        if "\0" in name:
            raise self.error("null character not allowed in operation name", start)
        draft = Draft(self._kind(name), start)
        is_ours = draft.kind.dialect == "tfg" or syntax.family(draft.kind)
        if not is_ours and not self.allow_unregistered_dialect:
            message = "operation being parsed with an unregistered dialect"
            raise self.error(f"{message}. {UNREGISTERED_ADVICE}")
        if self.peek() != "(":
            raise self.missing("expected '(' to start operand list")
        references = self.operands("(")
        if self.peek() == "[":
            raise self.error("successors are not supported: TFG has no branches between blocks")
        if self.accept("<"):
            draft.attributes = self.attribute_of(DictAttr)
            self.expect(">", " to close properties")
        if self.peek() == "(":
            draft.regions = [self.region() for _ in self.each_within("(", " in region list")]
        self.add_attributes(draft, self.optional_dictionary())
        self.expect(":", " followed by operation type")
        type_start, signature = self.position, self.function_type()
        if (count := len(references)) != len(signature.inputs):
            expected = counted(count, "operand type")
            raise self.error(f"expected {expected} but had {len(signature.inputs)}", type_start)
        draft.operands = self.resolve(references, signature.inputs)
        draft.result_types = signature.results
        return draft

    def add_attributes(self, draft: Draft, more: DictAttr | Mapping[str, Attribute]) -> None:
        added = more if isinstance(more, DictAttr) else DictAttr(more)
        for name in draft.attributes:
            if name in added:
                message = f"attribute {name!r} occurs more than once in the attribute list"
                raise self.error(message, draft.start)
        draft.attributes = draft.attributes.updated(added.entries) if draft.attributes else added

    def _build(self, draft: Draft) -> Operation:
        kind, types = draft.kind, draft.result_types
        inputs, controls = split_controls(draft.operands)
        has_control = bool(types) and types[-1] is CONTROL
        outputs = types[:-1] if has_control else types
        op = object.__new__(CLASS_BY_KIND.get(kind, Operation))
        Operation.__init__(
            op, kind, inputs, outputs, draft.attributes, "", "", controls, has_control
        )
        op.location = SourceLocation(self.source, draft.start)
        for region in draft.regions:
            op.add_region(region)
        _move_to_slots(op)
        if isinstance(op, Function) and op.regions and op.regions[0].blocks:
            op.reserve_argument_names()
        return op

    # Regions

    def region(self, dialect: str = "", arguments: Sequence[tuple[Reference, Type]] = ()) -> Region:
        """Parse a region. `dialect` is that of the ops inside that name none."""
        self.expect("{", " to begin a region")
        self.descend()
        region, size, outer = Region(), len(self.scopes.values), self.default_dialect
        self.default_dialect = dialect or outer
        if arguments and self.peek() == "^":
            raise self.error("invalid block name in region with named arguments")
        if arguments or self.peek() not in ("^", "}"):
            entry = region.add_block(Block())
            for reference, type_ in arguments:
                self._add_argument(entry, reference, type_)
            self.operations(entry)
        labels: set[str] = set()
        while label := self.take(_LABEL):
            if label[0] in labels:
                raise self.error(f"redefinition of block '{label[0]}'", label.start())
            labels.add(label[0])
            self.operations(region.add_block(self._block_heading()))
        self.expect("}", " to end a region")
        self.scopes.leave(size)
        self.default_dialect = outer
        self.depth -= 1
        return region

    def _block_heading(self) -> Block:
        block = Block()
        if self.peek() == "(":
            for _ in self.each_within("("):
                reference = self.value_name()
                self.expect(":", " and type for SSA operand")
                self.trailing_location(self._add_argument(block, reference, self.type()))
        self.expect(":", " after block name")
        return block

    def _add_argument(self, block: Block, reference: Reference, type_: Type) -> Argument:
        argument = block.add_argument(type_)
        argument.location = SourceLocation(self.source, reference.start)
        self.scopes.define(reference, [argument])
        return argument

    # Locations

    def trailing_location(self, owner: Operation | Argument) -> None:
        if not self.text.startswith("loc", self.position):
            return
        if aliased := self.take(_ALIASED_LOCATION):
            self._aliased_locations.append((owner, aliased[1], aliased.start(1) - 1))
        elif self.peek_word() == "loc":
            owner.location = self.wrapped_location()

    def resolve_locations(self) -> None:
        """Resolve location aliases, which may be defined after their use."""
        for owner, name, start in self._aliased_locations:
            if name not in self.location_aliases:
                raise self.error("operation location alias was never defined", start)
            owner.location = self.location_aliases[name].value


def _move_to_slots(op: Operation) -> None:
    """Take out of the attributes what the operation holds in a slot, or can work out."""
    for slot, key in syntax.slot_attributes(op.kind).items():
        value = op.attributes.typed(key, StringAttr)
        if value is not None and value.data:
            if slot == "name":
                op.set_name(value.value)
            else:
                setattr(op, slot, value.value)
            op.set_attribute(key, None)
    if sizes := syntax.segment_sizes(op):
        for key in (syntax.SEGMENT_SIZES, "operand_segment_sizes"):
            if op.attributes.get(key) is sizes:
                op.set_attribute(key, None)
