"""The signature of an op: TensorFlow's `OpDef`, as plain objects."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tfg_ir.errors import LimitError, VerifyError
from tfg_ir.ir.attributes import (
    UNIT,
    ArrayAttr,
    Attribute,
    BoolAttr,
    DictAttr,
    FloatAttr,
    FullTypeAttr,
    FuncAttr,
    IntAttr,
    PlaceholderAttr,
    ShapeAttr,
    StringAttr,
    TensorProtoAttr,
    TypeAttr,
)
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType
from tfg_ir.limits import MAX_RESULTS
from tfg_ir.messages import counted

_T = TypeVar("_T")

_TYPE_NAMES: dict[type[Attribute], str] = {
    StringAttr: "string",
    IntAttr: "int",
    FloatAttr: "float",
    BoolAttr: "bool",
    TypeAttr: "type",
    ShapeAttr: "shape",
    Tensor: "tensor",
    TensorProtoAttr: "tensor",
    FuncAttr: "func",
}


class ArgDef(NamedTuple):
    """An input or an output. With `number_attr` or `type_list_attr` it is a list of tensors."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False
    full_type: FullTypeAttr | None = None

    @property
    def is_list(self) -> bool:
        """Whether it stands for a list of tensors."""
        return bool(self.number_attr or self.type_list_attr)


class AttrDef(NamedTuple):
    """An attribute that an op declares."""

    name: str
    type: str
    """As TensorFlow spells it: `int`, `type`, `list(shape)` and so on."""
    default: Attribute | None = None
    allowed: tuple[Attribute, ...] | None = None
    minimum: int | None = None

    @property
    def is_list(self) -> bool:
        """Whether its value is a list."""
        return self.type.startswith("list(")

    @property
    def element_type(self) -> str:
        """Its type, or that of each item of a list."""
        return self.type.removeprefix("list(").removesuffix(")")

    def problem_with(self, found: Attribute) -> str | None:
        """Return why the attribute cannot have this value, as the rest of a sentence, if so."""
        if isinstance(found, PlaceholderAttr):
            return None
        items = [found]
        if isinstance(found, ArrayAttr):
            items = [item for item in found.items if not isinstance(item, PlaceholderAttr)]
            fits = self.is_list and set(map(_type_name, items)) <= {self.element_type}
        else:
            fits = _type_name(found) == self.type
        if not fits:
            return f"must have the type {self.type}, not {_type_name(found)}"
        for item in items:
            if self.allowed and item not in self.allowed:
                choices = ", ".join(repr(choice.plain()) for choice in self.allowed)
                return f"is {item.plain()!r}, and must be one of {choices}"
        if self.minimum is not None:
            if isinstance(found, IntAttr) and found.value < self.minimum:
                return f"is {found.value}, and must be at least {self.minimum}"
            if isinstance(found, ArrayAttr) and len(found.items) < self.minimum:
                return f"has {counted(len(found.items), 'item')}, but needs {self.minimum} or more"
        return None


def _type_name(found: Attribute) -> str:
    if isinstance(found, ArrayAttr):
        return f"list({', '.join(dict.fromkeys(map(_type_name, found.items)))})"
    if isinstance(found, TypeAttr) and not isinstance(found.value, DType):
        return str(found.value)
    for cls in type(found).__mro__:
        if cls in _TYPE_NAMES:
            return _TYPE_NAMES[cls]
    return "nothing" if found is UNIT else type(found).__name__


class OpDef(NamedTuple):
    """The inputs, outputs and attributes of an op."""

    name: str
    inputs: tuple[ArgDef, ...]
    outputs: tuple[ArgDef, ...]
    attrs: Mapping[str, AttrDef]
    is_stateful: bool = False
    removed_in: int | None = None
    """The GraphDef version from which TensorFlow refuses the op."""

    def problems(self) -> Iterator[str]:
        """Yield each reason for which TensorFlow would refuse the definition."""
        if not re.fullmatch(r"_?[A-Z][A-Za-z0-9>_]*", self.name):
            yield "its name must be a capital, then letters and digits"
        args = (*self.inputs, *self.outputs)
        for names in ([arg.name for arg in side] for side in (self.inputs, self.outputs)):
            if not all(names) or len({*names, *self.attrs}) < len(names) + len(self.attrs):
                yield "each input, output and attribute needs a name of its own"
        for name, declared in self.attrs.items():
            if declared.element_type not in _TYPE_NAMES.values():
                yield f"the attribute {name!r} has the unknown type {declared.type!r}"
            elif declared.default and (problem := declared.problem_with(declared.default)):
                yield f"the default of {name!r} {problem}"
        for arg in args:
            if [arg.dtype is not None, bool(arg.type_attr), bool(arg.type_list_attr)].count(
                True
            ) != 1:
                yield f"{arg.name!r} needs one of `type`, `type_attr` and `type_list_attr`"
            keys = (arg.type_attr, arg.number_attr, arg.type_list_attr)
            for key, wanted in zip(keys, ("type", "int", "list(type)")):
                if key and (key not in self.attrs or self.attrs[key].type != wanted):
                    yield f"{arg.name!r} needs an attribute {key!r} of the type {wanted}"

    def attribute(self, attributes: DictAttr, name: str) -> Attribute | None:
        """Return a node's attribute, or else its default."""
        found = attributes.entries.get(name)
        if found is None and name in self.attrs:
            return self.attrs[name].default
        return found

    def length(self, arg: ArgDef, attributes: DictAttr) -> int:
        """Return how many tensors `arg` stands for on a node with these attributes."""
        if arg.type_list_attr:
            types = self.attribute(attributes, arg.type_list_attr)
            if not isinstance(types, ArrayAttr):
                raise self._unusable(arg.type_list_attr, types, "a list of dtypes")
            return len(types.items)
        if not arg.number_attr:
            return 1
        number = self.attribute(attributes, arg.number_attr)
        if not isinstance(number, IntAttr) or number.value < 0:
            raise self._unusable(arg.number_attr, number, "a count")
        if number.value > MAX_RESULTS:
            raise LimitError(f"{arg.number_attr} is {number.value:,}; the limit is {MAX_RESULTS:,}")
        return number.value

    def spans(self, args: Iterable[ArgDef], attributes: DictAttr) -> dict[str, range]:
        """Return the positions of the tensors of each input or output in `args`, by its name."""
        spans, start = {}, 0
        for arg in args:
            spans[arg.name] = range(start, start := start + self.length(arg, attributes))
        return spans

    def input_binder(self, attributes: DictAttr) -> Callable[[Sequence[_T]], list[Any]]:
        """Return a function that groups a node's inputs as the op declares them: an item for
        each plain input, and a list for each list. It raises `VerifyError` on a wrong count."""
        spans = self.spans(self.inputs, attributes).values()
        count = sum(map(len, spans))
        places = [
            slice(s.start, s.stop) if a.is_list else s.start for a, s in zip(self.inputs, spans)
        ]

        def bind(inputs: Sequence[_T]) -> list[Any]:
            if len(inputs) != count:
                raise VerifyError(f"{self.name} takes {counted(count, 'input')}, not {len(inputs)}")
            flat = list(inputs)
            return [flat[place] for place in places]

        return bind

    def dtypes(self, arg: ArgDef, attributes: DictAttr) -> list[DType]:
        """Return the dtype of each tensor of `arg`. Raises `VerifyError` if the attributes don't
        say."""
        count = self.length(arg, attributes)
        name = arg.type_list_attr or arg.type_attr
        if arg.dtype is not None and not name:
            found = [arg.dtype] * count
        else:
            given = self.attribute(attributes, name)
            listed = arg.type_list_attr and isinstance(given, ArrayAttr)
            found = []
            for item in given.children() if listed and given is not None else [given] * count:
                if not (isinstance(item, TypeAttr) and isinstance(item.value, DType)):
                    raise self._unusable(name, item, "a dtype")
                found.append(item.value)
        return [dtype.ref for dtype in found] if arg.is_ref else found

    def input_dtypes(self, attributes: DictAttr) -> list[DType]:
        """Return the dtype of each input of a node with these attributes."""
        return [dtype for arg in self.inputs for dtype in self.dtypes(arg, attributes)]

    def output_dtypes(self, attributes: DictAttr) -> list[DType]:
        """Return the dtype of each output of a node with these attributes."""
        return [dtype for arg in self.outputs for dtype in self.dtypes(arg, attributes)]

    def _unusable(self, name: str, found: Attribute | None, wanted: str) -> VerifyError:
        if found is None:
            return VerifyError(f"{self.name} needs the attribute {name!r}")
        return VerifyError(f"the attribute {name!r} of {self.name} must be {wanted}")
