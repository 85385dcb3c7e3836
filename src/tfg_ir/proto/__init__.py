"""TensorFlow's protocol buffer messages, in a pool of our own.

A private pool lets `tensorflow` and `tfg_ir` be imported together, in either order.
"""

from __future__ import annotations

import os
from functools import cache
from typing import Any, TypeAlias

from tfg_ir.errors import FormatError
from tfg_ir.proto.wire import Buffer, scan
from tfg_ir.threads import publish

Message: TypeAlias = Any
"""A message or a message class. They are made at run time, so they have no static types."""

_shared: dict[str, Any] = {}
"""The pool and the classes. Threads that race to make one must agree, or messages do not mix."""


def package_data(*parts: str) -> bytes:
    """Return the contents of a file that ships in the package."""
    with open(os.path.join(os.path.dirname(os.path.dirname(__file__)), *parts), "rb") as file:
        return file.read()


@cache
def pool() -> Any:
    from google.protobuf import descriptor_pool

    result: Any = descriptor_pool.DescriptorPool()
    for field in scan(package_data("proto", "descriptors.bin")):
        result.AddSerializedFile(bytes(field.payload))
    return publish(_shared, "", result)


@cache
def message(name: str) -> Message:
    """Return the class of the message `tensorflow.<name>`."""
    from google.protobuf import message_factory

    descriptor = pool().FindMessageTypeByName(f"tensorflow.{name}")
    return publish(_shared, name, message_factory.GetMessageClass(descriptor))


def parse(name: str, data: Buffer) -> Message:
    """Return the message `tensorflow.<name>` that `data` holds."""
    try:
        return message(name).FromString(bytes(data))
    except _decoding_errors():
        raise FormatError(f"malformed {name}") from None


def _decoding_errors() -> tuple[type[Exception], ...]:
    from google.protobuf.message import DecodeError

    return DecodeError, UnicodeDecodeError, RecursionError
