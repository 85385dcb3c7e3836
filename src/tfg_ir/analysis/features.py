"""Which features of `tf.Example` an input is parsed into."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from tfg_ir.analysis.constants import Constants
from tfg_ir.analysis.readers import StringReaders
from tfg_ir.dialect.graphs import enclosing_module
from tfg_ir.errors import Error, VerifyError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, DType, Shape
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.ops.traits import PARSERS, SEQUENCE_PARSERS

Kind: TypeAlias = Literal["dense", "sparse", "ragged"]

_PARTS: Mapping[Kind, Mapping[str, str]] = {
    "dense": {"": "values"},
    "sparse": {"indices": "indices", "values": "values", "dense_shape": "shapes"},
    "ragged": {"values": "values", "row_splits": "row_splits"},
}
"""The parts of each kind of feature, and how the names of the parser's outputs for them end."""
_LISTS = "feature_list_"
_MAX_ELEMENTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Feature:
    """One feature that a parser reads."""

    name: str
    kind: Kind
    dtype: DType
    shape: Shape
    """Its shape in one Example. A first size of `None` means any number of values."""
    is_required: bool
    default: Array | None
    """What stands in for a missing feature or, if its length varies, pads it. It is `None` if
    there is none, or if it is not a constant."""
    parts: Mapping[str, Value]
    """The parser's outputs for it. A dense feature has one, whose name is empty."""
    is_list: bool = False
    """Whether it is a feature list of a SequenceExample."""

    @property
    def has_fixed_length(self) -> bool:
        return self.shape is not None and None not in self.shape


class Parser(NamedTuple):
    """A node that parses Examples or SequenceExamples."""

    op: Operation
    features: list[Feature] | None
    """`None` if the node is malformed, or if its keys are not constants."""

    @property
    def serialized(self) -> Value:
        return self.op.inputs[0]

    @property
    def takes_sequences(self) -> bool:
        return self.op.is_a(*SEQUENCE_PARSERS)


def parsers_of(value: Value, opaque: Container[Operation] = ()) -> list[Parser]:
    """Return the parsers that a tensor's strings reach, in called functions and in loops too.

    Nothing is assumed of the values of `opaque` nodes.
    """
    is_text = value.dtype is not None and value.dtype.base is STRING
    module = enclosing_module(value.op) if is_text and value.op else None
    if module is None:
        return []
    readers = StringReaders(value, module)
    ops = [op for op, slot in readers.uses if slot == 0 and op.is_a(*PARSERS)]

    def known(asked: Value) -> Array | None:
        if (tensor := constant_of(asked, opaque)) is not None:
            return tensor.numpy() if tensor.size <= _MAX_ELEMENTS else None
        passed = readers.passed.get(asked)
        return None if passed is None else constants.value(passed)

    constants = Constants(opaque, known)
    return [Parser(op, _features(op, constants.value)) for op in ops]


def features_of(parsers: Iterable[Parser]) -> list[Feature]:
    """Return the features of all the parsers, each once, in the order of their names.

    A run may not reach every parser, so a feature is required only if all of them require it.
    """
    listed = [parser.features or [] for parser in parsers]
    required = [{(f.is_list, f.name) for f in features if f.is_required} for features in listed]
    found: dict[tuple[bool, str], Feature] = {}
    for feature in (feature for features in listed for feature in features):
        key = feature.is_list, feature.name
        found.setdefault(key, replace(feature, is_required=all(key in keys for keys in required)))
    return [found[key] for key in sorted(found)]


def _features(op: Operation, constant: Callable[[Value], Array | None]) -> list[Feature] | None:
    try:
        node = _ParserNode(op, constant)
        prefixes = ("context_", _LISTS) if op.is_a(*SEQUENCE_PARSERS) else ("",)
        return [f for prefix in prefixes for kind in _PARTS for f in node.features(prefix, kind)]
    except Error:
        return None


class _ParserNode:
    """Reads a parser by the names in its op's definition, which all six ops choose alike."""

    def __init__(self, op: Operation, constant: Callable[[Value], Array | None]) -> None:
        definition = op.kind.definition
        assert definition is not None, "every parser is one of TensorFlow's ops"
        self._op, self._constant = op, constant
        self._inputs, self._outputs = (
            _by_name(definition.spans(args, op.attributes), list(values))
            for args, values in ((definition.inputs, op.inputs), (definition.outputs, op.outputs))
        )

    def features(self, prefix: str, kind: Kind) -> Iterator[Feature]:
        group, is_list = f"{prefix}{kind}_", prefix == _LISTS
        values = self._outputs.get(f"{group}values", [])
        if not values:
            return
        names = self._listed(f"{group}keys")
        outputs = {part: self._outputs.get(group + end) for part, end in _PARTS[kind].items()}
        _expect(all(len(each) == len(values) for each in (names, *filter(None, outputs.values()))))
        shapes = self._listed(f"{group}shapes") if kind == "dense" else [(None,)] * len(values)
        _expect(len(shapes) == len(values))
        defaults = self._inputs.get(f"{group}defaults", [])
        optional = self._optional_lists(names) if is_list and kind == "dense" else names
        for index, (name, value, shape) in enumerate(zip(names, values, shapes)):
            _expect(isinstance(name, str) and isinstance(shape, tuple | None) and value.dtype)
            assert value.dtype is not None
            default = self._constant(defaults[index]) if defaults else None
            is_empty = default is not None and not default.size
            yield Feature(
                name,
                kind,
                value.dtype,
                (None, *shape) if is_list and shape is not None else shape,
                is_required=is_empty or (is_list and name not in optional),
                default=None if is_empty else default,
                parts={part: each[index] for part, each in outputs.items() if each},
                is_list=is_list,
            )

    def _optional_lists(self, names: list[str]) -> list[str]:
        """Return the dense feature lists that may be missing: ops give their names, or flags."""
        given = self._listed(f"{_LISTS}dense_missing_assumed_empty")
        return [*given, *(name for name, flag in zip(names, given) if flag is True)]

    def _listed(self, name: str) -> list[Any]:
        """Return the items of a list, which some ops take as an attribute and others as inputs."""
        if name in self._inputs:
            arrays = [self._constant(value) for value in self._inputs[name]]
            _expect(all(array is not None for array in arrays))
            items = [
                item for array in arrays if array is not None for item in array.ravel().tolist()
            ]
        else:
            items = self._op.attrs.get(name)
            _expect(isinstance(items, list))
        return [x.decode(errors="surrogateescape") if isinstance(x, bytes) else x for x in items]


def _by_name(spans: Mapping[str, range], values: list[Value]) -> dict[str, list[Value]]:
    _expect(sum(map(len, spans.values())) == len(values))
    return {name: values[span.start : span.stop] for name, span in spans.items()}


def _expect(condition: object) -> None:
    if not condition:
        raise VerifyError("cannot determine the features of this parser")
