"""The text of attributes."""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import lru_cache

from tfg_ir.errors import FormatError
from tfg_ir.ir import attributes as attrs
from tfg_ir.ir.attributes import Attribute
from tfg_ir.ir.foreign import ForeignAttr, NegativeShapeAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import FLOAT64, INT64, DType
from tfg_ir.text.dense_printer import format_element, is_large, tensor_chunks
from tfg_ir.text.floats import FORMATS
from tfg_ir.text.strings import identifier_or_quoted, quote
from tfg_ir.text.syntax import full_type_names

GAP = "\0"
"""Stands where a large tensor's values belong. Any other NUL in the text is escaped."""

_MAX_CACHED = 512
_format_key = lru_cache(maxsize=1024)(identifier_or_quoted)


def format_symbol(name: str) -> str:
    return f"@{identifier_or_quoted(name)}"


def _format_number(value: int | float, dtype: DType) -> str:
    bits = FORMATS[dtype.text].encode(value) if dtype.is_float else int(value)
    return format_element(bits, dtype)


def _format_shape(shape: attrs.ShapeAttr) -> str:
    sizes = shape.spelled if isinstance(shape, NegativeShapeAttr) else shape.value
    return "*" if sizes is None else "x".join("?" if size is None else str(size) for size in sizes)


class AttributePrinter:
    def __init__(self) -> None:
        self.postponed: list[Tensor | attrs.TensorProtoAttr] = []
        """The tensor for each `GAP` that has been handed out, in order."""
        self.prepared: dict[int, str] = {}
        """The text of the tensors that were formatted in bulk, by their `id`."""

    def format(self, attribute: Attribute) -> str:
        text = attribute.printed
        if text is None:
            text = self.prepared.get(id(attribute)) or self._format(attribute)
            if len(text) <= _MAX_CACHED and GAP not in text:
                attribute.printed = text
        return text

    def dictionary(self, entries: Mapping[str, Attribute], last: Container[str] = ()) -> str:
        """Return a dictionary's text, sorted by name, except that some names may be put after all
        others."""
        names = sorted(entries)
        if last:
            names.sort(key=last.__contains__)
        parts = []
        for name in names:
            key, value = _format_key(name), entries[name]
            text = value.printed or self.format(value)
            parts.append(key if value is attrs.UNIT else f"{key} = {text}")
        return f"{{{', '.join(parts)}}}"

    def _format(self, attribute: Attribute) -> str:
        match attribute:
            case attrs.DictAttr():
                return self.dictionary(attribute.entries)
            case Tensor() | attrs.TensorProtoAttr():
                return f"{self._tensor(attribute)} : {attribute.type.text}"
            case attrs.StringAttr():
                return quote(attribute.data)
            case attrs.ArrayAttr():
                return f"[{', '.join([self._array_item(item) for item in attribute.items])}]"
            case attrs.TypeAttr():
                return attribute.value.text
            case attrs.BoolAttr():
                return "true" if attribute.value else "false"
            case attrs.IntAttr() | attrs.FloatAttr():
                return f"{_format_number(attribute.value, attribute.type)} : {attribute.type.text}"
            case attrs.UnitAttr():
                return "unit"
            case attrs.SymbolRefAttr():
                return "::".join(map(format_symbol, (attribute.name, *attribute.nested)))
            case attrs.DenseArrayAttr():
                listed = ", ".join(_format_number(v, attribute.type) for v in attribute.values)
                return f"array<{attribute.type.text}{listed and ': '}{listed}>"
            case ForeignAttr():
                return attribute.text
        return self._dialect_attribute(attribute)

    def _dialect_attribute(self, attribute: Attribute) -> str:
        match attribute:
            case attrs.ShapeAttr():
                return f"#tf_type.shape<{_format_shape(attribute)}>"
            case attrs.FuncAttr():
                symbol = self.format(attribute.symbol) if attribute.name else '""'
                return f"#tf_type.func<{symbol}, {self.format(attribute.attributes)}>"
            case attrs.PlaceholderAttr():
                return f"#tf_type.placeholder<{quote(attribute.name)}>"
            case attrs.VersionAttr():
                fields = f"producer = {attribute.producer}, min_consumer = {attribute.min_consumer}"
                if attribute.bad_consumers:
                    fields += f", bad_consumers = {list(attribute.bad_consumers)}"
                return f"#tf_type.version<{fields}>"
            case attrs.FullTypeAttr():
                return f"#tf_type.full_type<{self._full_type(attribute)}>"
            case attrs.RegionAttr():
                return f"#tfg.region_attrs<{' '.join(map(self.format, attribute.children()))}>"
        raise FormatError(f"the text form has no spelling for {type(attribute).__name__}")

    def _array_item(self, item: Attribute) -> str:
        """Return the text of an array's item. Numbers of the default types go without them."""
        text = self.format(item)
        is_number = isinstance(item, attrs.IntAttr | attrs.FloatAttr)
        if is_number and text.endswith((f" {INT64.text}", f" {FLOAT64.text}")) and "x" not in text:
            return text.partition(" ")[0]
        return text

    def _full_type(self, attribute: attrs.FullTypeAttr) -> str:
        text = full_type_names().get(attribute.type_id)
        if text is None:
            raise FormatError(f"the text form has no name for full type {attribute.type_id}")
        if attribute.args:
            text += f"<{', '.join(map(self._full_type, attribute.args))}>"
        return text if attribute.payload is None else f"{text} {self.format(attribute.payload)}"

    def _tensor(self, tensor: Tensor | attrs.TensorProtoAttr) -> str:
        if is_large(tensor):
            self.postponed.append(tensor)
            return GAP
        return b"".join(tensor_chunks(tensor)).decode()
