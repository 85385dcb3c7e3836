"""All of a `FunctionDef` but its body, as a function's attributes and back."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from tfg_ir.codec.attributes import Decoder, Encoder, decode_full_type, encode_full_type
from tfg_ir.codec.entries import read_value
from tfg_ir.codec.types import (
    UnsupportedError,
    decode_dtype,
    decode_shape,
    encode_dtype,
    encode_shape,
)
from tfg_ir.dialect.graphs import Function, declared_name
from tfg_ir.formats.graphdef.extras import strings
from tfg_ir.formats.graphdef.nodedef_import import is_known_full_type
from tfg_ir.ir.attributes import (
    EMPTY_DICT,
    UNIT,
    ArrayAttr,
    Attribute,
    DictAttr,
    FullTypeAttr,
    IntAttr,
    StringAttr,
    TypeAttr,
)
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import CONTROL, INT32, INT64, OPAQUE, FunctionType, TensorType, Type
from tfg_ir.proto import Message, message

_TF = "tf."
_ID_KEYS, _ID_VALUES = "resource_arg_unique_ids_keys", "resource_arg_unique_ids_values"
_GENERIC_ARG_FIELDS = ("type_attr", "number_attr", "type_list_attr")


# A library repeats a few shapes and names on thousands of arguments.
@lru_cache(maxsize=1024)
def _decoded(decoder: Decoder, value: bytes) -> Attribute:
    return read_value(value, decoder)[0]


@lru_cache(maxsize=1024)
def _encoded(encoder: Encoder, attribute: Attribute) -> bytes:
    return b"".join(encoder.attribute(attribute))


@lru_cache(maxsize=1024)
def _encoded_handle(type_: TensorType) -> bytes:
    """Return an `ArgDef` that has only this one item of `handle_data`."""
    arg = message("OpDef.ArgDef")()
    handle = arg.handle_data.add(dtype=encode_dtype(type_))
    handle.shape.MergeFromString(encode_shape(type_.shape))
    handle.shape.SetInParent()
    return bytes(arg.SerializeToString())


class SignatureReader:
    """Reads a function's signature. It leaves out what the IR cannot hold, which a comparison with
    `SignatureWriter`'s result shows."""

    def __init__(self, decoder: Decoder, is_generic: bool) -> None:
        self.decoder = decoder
        self.is_generic = is_generic
        self._handles: dict[bytes, TypeAttr] = {}

    def function(self, proto: Message, types_only: bool = False) -> Function:
        """Return a function with its arguments and attributes, and nothing in its block. With
        `types_only`, the arguments have no attributes."""
        signature = proto.signature
        entries = self._named_attributes(proto.attr, _TF)
        entries.update(self._properties(proto))
        if signature.attr:
            entries.update(self.declared_attributes(signature))
        described = () if types_only else signature.input_arg
        arguments = [self._argument(proto, i, arg) for i, arg in enumerate(described)]
        results = [self._arg_def(arg) for arg in signature.output_arg]
        inputs = [t for arg in signature.input_arg for t in (self.type(arg), CONTROL)]
        outputs = [self.type(arg) for arg in signature.output_arg]
        if self.is_generic:
            results += [{"tfg.name": StringAttr(name)} for name in control_names(proto)]
            outputs += [CONTROL] * (len(results) - len(outputs))
        entries["arg_attrs"] = ArrayAttr(d for a in arguments for d in (DictAttr(a), EMPTY_DICT))
        entries["res_attrs"] = ArrayAttr(map(DictAttr, results))
        entries["function_type"] = TypeAttr(FunctionType(inputs, outputs))
        function = Function(signature.name)
        function.terminator.erase()
        function.attributes = DictAttr(entries)
        for type_ in inputs:
            function.body.add_argument(type_)
        function.reserve_argument_names()
        return function

    def type(self, arg: Message) -> Type:
        if not self.is_generic:
            with suppress(UnsupportedError):
                dtype = self.decoder.dtype(arg.type)
                return TensorType(dtype.ref if arg.is_ref else dtype)
        return OPAQUE

    def declared_attributes(self, signature: Message) -> dict[str, Attribute]:
        declared = {attr.name: self._declaration(attr) for attr in signature.attr if attr.name}
        return {"tfg.func_attrs": DictAttr(declared)}

    def handle_type(self, handle: Message) -> TensorType:
        return TensorType(self.decoder.dtype(handle.dtype), decode_shape(handle.shape))

    def _handle(self, handle: Message) -> TypeAttr:
        if (key := handle.SerializeToString()) not in self._handles:
            self._handles[key] = TypeAttr(self.handle_type(handle))
        return self._handles[key]

    def _properties(self, proto: Message) -> dict[str, Attribute]:
        signature, ids = proto.signature, sorted(proto.resource_arg_unique_id.items())
        entries: dict[str, Attribute] = {"generic": UNIT} if self.is_generic else {}
        if signature.description:
            entries["description"] = StringAttr(signature.description)
        if signature.is_stateful:
            entries["is_stateful"] = UNIT
        if self.is_generic and signature.control_output:
            entries["control_output"] = strings(signature.control_output)
        for key, column in zip((_ID_KEYS, _ID_VALUES), zip(*ids)):
            entries[key] = Tensor(INT32, (len(ids),), struct.pack(f"<{len(ids)}I", *column))
        return entries

    def _declaration(self, attr: Message) -> DictAttr:
        entries: dict[str, Attribute] = {}
        if attr.type:
            entries["function_type"] = StringAttr(attr.type)
        if attr.description:
            entries["description"] = StringAttr(attr.description)
        if attr.has_minimum or attr.minimum:
            entries["minimum"] = IntAttr(
                attr.minimum, INT32 if abs(attr.minimum) < 2**31 else INT64
            )
        for key in ("default_value", "allowed_values"):
            if attr.HasField(key):
                with suppress(UnsupportedError):
                    entries[key] = self.decoder.attribute(getattr(attr, key))
        return DictAttr(entries)

    def _argument(self, proto: Message, index: int, arg: Message) -> dict[str, Attribute]:
        entries = self._arg_def(arg)
        if index in proto.arg_attr:
            given = proto.arg_attr[index].attr
            if self.is_generic:
                entries["tfg.arg_attrs"] = DictAttr(self._named_attributes(given, ""))
            else:
                entries.update(self._named_attributes(given, _TF))
        return entries

    def _arg_def(self, arg: Message) -> dict[str, Attribute]:
        """Return the attributes that arguments and results both have."""
        entries: dict[str, Attribute] = {"tfg.name": StringAttr(arg.name)}
        for key in ("description", *(_GENERIC_ARG_FIELDS if self.is_generic else ())):
            if text := getattr(arg, key):
                entries[f"tfg.{key}"] = StringAttr(text)
        if self.is_generic and arg.type:
            with suppress(UnsupportedError):
                entries["tfg.type"] = TypeAttr(self.decoder.dtype(arg.type))
        if arg.is_ref:
            entries["tfg.is_ref"] = UNIT
        if arg.handle_data:
            with suppress(UnsupportedError):
                entries["tfg.handle_data"] = ArrayAttr(map(self._handle, arg.handle_data))
        if arg.HasField("experimental_full_type"):
            full_type = decode_full_type(arg.experimental_full_type)
            if is_known_full_type(full_type):
                entries["tfg.experimental_full_type"] = full_type
        return entries

    def _named_attributes(self, given: Mapping[str, Message], prefix: str) -> dict[str, Attribute]:
        entries = {}
        for name in sorted(given):
            if prefix + name:
                data = given[name].SerializeToString(deterministic=True)
                with suppress(UnsupportedError):
                    entries[prefix + name] = _decoded(self.decoder, data)
        return entries


class SignatureWriter:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def proto(
        self,
        function: Function,
        argument_names: Sequence[str],
        result_names: Sequence[str],
        control_names: Iterable[str],
    ) -> Message:
        """Return a `FunctionDef` without nodes, `ret` or `control_ret`."""
        proto, attributes = message("FunctionDef")(), function.attributes
        signature, is_generic = proto.signature, function.is_generic
        signature.name = function.name
        signature.description = _text(attributes, "description")
        signature.is_stateful = "is_stateful" in attributes
        signature.control_output.extend(control_names)
        declared = attributes.typed("tfg.func_attrs", DictAttr) or EMPTY_DICT
        for name, declaration in declared.entries.items():
            self._declaration(signature.attr.add(name=name), declaration)
        self._prefixed(attributes, proto.attr)
        proto.resource_arg_unique_id.update(_resource_ids(attributes))
        arguments = zip(argument_names, function.arguments, function.argument_attributes)
        for index, (name, argument, given) in enumerate(arguments):
            self._arg_def(signature.input_arg.add(name=name), given, argument.type, is_generic)
            if any(key.startswith(_TF) for key in given):
                self._prefixed(given, proto.arg_attr[index].attr)
            nested = given.typed("tfg.arg_attrs", DictAttr) or EMPTY_DICT
            for key, value in nested.entries.items():
                self._set(proto.arg_attr[index].attr[key], value)
        results = zip(result_names, function.function_type.results, function.result_attributes)
        for name, type_, given in results:
            self._arg_def(signature.output_arg.add(name=name), given, type_, is_generic)
        return proto

    def dtype(self, type_: Type) -> int:
        """Return the `DataType` without any reference. Passes take types from values, where a
        reference says nothing about the signature."""
        return 0 if type_ is OPAQUE else encode_dtype(decode_dtype(encode_dtype(type_)).base)

    def _set(self, value: Message, attribute: Attribute) -> None:
        value.MergeFromString(_encoded(self.encoder, attribute))
        value.SetInParent()

    def _prefixed(self, attributes: DictAttr, target: Message) -> None:
        for key, value in attributes.entries.items():
            if key.startswith(_TF):
                self._set(target[key.removeprefix(_TF)], value)

    def _declaration(self, attr: Message, declaration: Attribute) -> None:
        if not isinstance(declaration, DictAttr):
            raise UnsupportedError("Expects dict attribute")
        attr.type = _text(declaration, "function_type")
        attr.description = _text(declaration, "description")
        if minimum := declaration.typed("minimum", IntAttr):
            attr.has_minimum, attr.minimum = True, minimum.value
        for key in ("default_value", "allowed_values"):
            if key in declaration:
                self._set(getattr(attr, key), declaration[key])

    def _arg_def(self, arg: Message, given: DictAttr, type_: Type, is_generic: bool) -> None:
        arg.description = _text(given, "tfg.description")
        arg.is_ref = "tfg.is_ref" in given
        if not is_generic:
            arg.type = self.dtype(type_)
        else:
            declared = given.typed("tfg.type", TypeAttr)
            arg.type = encode_dtype(declared.value) if declared else 0
            for key in _GENERIC_ARG_FIELDS:
                setattr(arg, key, _text(given, f"tfg.{key}"))
        handles = given.typed("tfg.handle_data", ArrayAttr)
        for item in handles.items if handles else ():
            if not (isinstance(item, TypeAttr) and isinstance(item.value, TensorType)):
                raise UnsupportedError("Expected an array of tensor types in 'tfg.handle_data'")
            arg.MergeFromString(_encoded_handle(item.value))
        if full_type := given.typed("tfg.experimental_full_type", FullTypeAttr):
            arg.experimental_full_type.MergeFromString(encode_full_type(full_type))
            arg.experimental_full_type.SetInParent()


def control_names(proto: Message) -> list[str]:
    """Return the control results that have a node."""
    return [name for name in proto.signature.control_output if name in proto.control_ret]


def declared_names(function: Function) -> tuple[list[str], list[str]]:
    """Return the declared names of the arguments, and of the results that are tensors."""
    results = zip(function.function_type.results, function.result_attributes)
    return (
        [declared_name(given) for given in function.argument_attributes],
        [declared_name(given) for type_, given in results if type_ is not CONTROL],
    )


def _text(attributes: DictAttr, key: str) -> str:
    found = attributes.typed(key, StringAttr)
    return found.data.decode(errors="replace") if found else ""


def _resource_ids(attributes: DictAttr) -> dict[int, int]:
    keys, values = (attributes.typed(key, Tensor) for key in (_ID_KEYS, _ID_VALUES))
    if keys is None:
        return {}
    if values is None:
        raise UnsupportedError(f"'{_ID_KEYS}' is present but '{_ID_VALUES}' is missing")
    if keys.size != values.size:
        raise UnsupportedError(f"'{_ID_KEYS}' is not the same size as '{_ID_VALUES}'")
    return dict(zip(_unsigned(keys), _unsigned(values)))


def _unsigned(tensor: Tensor) -> tuple[int, ...]:
    data = tensor.expanded()
    if tensor.dtype is not INT32 or isinstance(data, tuple):
        raise UnsupportedError(f"'{_ID_KEYS}' and '{_ID_VALUES}' must hold i32")
    return struct.unpack(f"<{tensor.size}I", data)
