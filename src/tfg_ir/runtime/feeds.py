"""From what a user gives for an input to an array that the input can take."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfg_ir.analysis.features import Parser, features_of, parsers_of
from tfg_ir.analysis.readers import StringReaders
from tfg_ir.analysis.recorded import recorded_type
from tfg_ir.bundle.endpoints import Endpoint
from tfg_ir.dialect.graphs import Graph, enclosing_module
from tfg_ir.errors import EvaluationError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, Shape, format_shape, is_compatible
from tfg_ir.ir.values import Value
from tfg_ir.messages import option, tell
from tfg_ir.ops.kernels.allowance import admit_feed
from tfg_ir.ops.kernels.checks import require, reserve
from tfg_ir.runtime.arrays import converted, random_values
from tfg_ir.runtime.examples import build_examples, holds_examples, random_examples

_BATCH_SIZE, _OTHER_SIZE = 2, 32
"""What a made-up input has where its shape does not say."""
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp")


@dataclass(frozen=True)
class RandomFill:
    """A feed of seeded random values."""

    shape: tuple[int, ...] | None = None
    """By default, the input's own."""
    lengths: Mapping[str, int] = field(default_factory=dict)
    """For Examples, the lengths of features whose length may vary."""


@dataclass(frozen=True)
class Text:
    """A feed as it was typed. The input decides whether it is a literal, a word or an image."""

    text: str
    literal: Any = None


@dataclass(frozen=True)
class FromFile:
    """A feed that was read from a file, which errors are to name."""

    path: str
    value: Any
    may_hold_several: bool = False
    """Whether the value may be a mapping of inputs by name, of which one is meant."""


def bind_feeds(
    graph: Graph, inputs: Iterable[Endpoint], feeds: Mapping[str, Any]
) -> dict[Value, Array]:
    """Return the array for each of the inputs that `feeds` has, by its tensor."""
    arrays: dict[Value, Array] = {}
    for endpoint in inputs:
        if endpoint.label in feeds:
            tensor = endpoint.value(graph)
            array = as_feed(feeds[endpoint.label], tensor, endpoint.label, endpoint.declared_shape)
            admit_feed(array)
            first = arrays.setdefault(tensor, array)
            require(
                first is array or np.array_equal(first, array), f"{tensor.name!r} has two feeds"
            )
        elif endpoint.key in feeds:
            raise EvaluationError(
                f"{endpoint.key!r} is a sparse or composite input; feed each of its components, "
                f"such as {endpoint.label!r}"
            )
    return arrays


def as_feed(given: Any, tensor: Value, label: str, known_shape: Shape = None) -> Array:
    """Convert what the user gave to an array for the tensor. `label` is what the user calls the
    tensor, and `known_shape` what a signature says of it."""
    try:
        array = _Input(tensor, label, known_shape).array_for(given)
        if tensor.op is not None and tensor.op.kind.has(Trait.PLACEHOLDER):
            shape = recorded_type(tensor)[1]
            wanted = format_shape(shape or ())
            require(
                is_compatible(shape, array.shape), f"it takes {wanted}, not {list(array.shape)}"
            )
    except EvaluationError as error:
        source = f" from {given.path}" if isinstance(given, FromFile) else ""
        raise EvaluationError(f"cannot feed {label!r}{source}: {error.message}") from None
    return array


def made_up(tensor: Value, label: str, known_shape: Shape = None) -> Array:
    """Return a seeded value for an input that the user has not fed; of unknown rank, a scalar."""
    dtype = recorded_type(tensor)[0]
    if dtype is None or not (dtype.bits or parsers_of(tensor)):
        kind = f"dtype {dtype.name}" if dtype else "unknown dtype"
        raise EvaluationError(f"cannot make a value for {label!r}, of {kind}; give it a feed")
    return as_feed(RandomFill(), tensor, label, known_shape)


def refuse_missing_feeds(graph: Graph, missing: Sequence[Endpoint]) -> None:
    """Raise an error that gives the key, the dtype and the shape of each of these inputs."""
    if not missing:
        return
    inputs = [
        _Input(endpoint.value(graph), endpoint.label, endpoint.declared_shape)
        for endpoint in missing
    ]
    lead = "this input needs a feed" if len(inputs) == 1 else "these inputs need feeds"
    flag = option("feeds", f"--feed {inputs[0].label}=VALUE")
    raise EvaluationError(f"{lead}: {', '.join(map(str, inputs))}; use {flag}")


class _Input:
    """A tensor that is fed, with what the model says of the values that it takes."""

    def __init__(self, tensor: Value, label: str, known_shape: Shape) -> None:
        self.tensor, self.label = tensor, label
        self.dtype, shape = recorded_type(tensor)
        self.shape = known_shape if shape is None else shape
        self.parsers = parsers_of(tensor)
        self.module = enclosing_module(tensor.op) if tensor.op else None

    def __str__(self) -> str:
        dtype = self.dtype.name if self.dtype else "unknown dtype"
        kind = ", of tf.Example" if self.parsers else ""
        return f"{self.label!r} ({dtype} {format_shape(self.shape)}{kind})"

    def array_for(self, given: Any) -> Array:
        if isinstance(given, FromFile):
            given = self._own_part(given.value) if given.may_hold_several else given.value
        if isinstance(given, Text):
            given = self._as_strings(given) if self.dtype is STRING else self._as_numbers(given)
        if isinstance(given, RandomFill):
            return self._random(given)
        if holds_examples(given):
            require(
                self.parsers, "it is not parsed as tf.Example, so it cannot be fed named features"
            )
            return self._as_batch(build_examples(given, self.parsers))
        array = converted(given, self.dtype)
        is_one_of_a_batch = (
            self.dtype is STRING and not array.ndim and self.shape in ((None,), (1,))
        )
        return array[None] if is_one_of_a_batch else array

    def _own_part(self, value: Any) -> Any:
        """Return this input's value in a file that may hold several, or else the whole file."""
        if not isinstance(value, Mapping) or not holds_examples(value):
            return value
        if self.label in value and all(f.name != self.label for f in features_of(self.parsers)):
            return value[self.label]
        require(self.parsers, f"the file holds an object that has no key {self.label!r}")
        return value

    def _as_numbers(self, given: Text) -> Any:
        if given.text == "random":
            return self._own_shape()
        if given.literal is None and given.text.lower().endswith(_IMAGE_SUFFIXES):
            from tfg_ir.runtime.images import pixels_for

            data = Path(given.text).read_bytes()
            return pixels_for(data, self.dtype, self._best_shape(), given.text)
        require(
            given.literal is not None, f"{given.text!r:.60} is not a literal, a file or a shape"
        )
        return given.literal

    def _as_strings(self, given: Text) -> Any:
        text = given.text
        if isinstance(given.literal, str | bytes | list):
            return given.literal
        if self.parsers and text == "random":
            return self._own_shape()
        if self.parsers and text.lstrip().startswith(("{", "[")):
            require(given.literal is not None, f"{text!r:.60} is not valid JSON")
            return given.literal
        if text.lower().endswith(_IMAGE_SUFFIXES) and self._takes_contents(text):
            return Path(text).read_bytes()
        if text.startswith("[") and text.endswith("]"):
            tell([f"fed {text!r:.60} as one string; in a list, each string needs quotes"])
        elif os.path.isfile(text) and not self._may_be_a_path():
            tell([f"fed the name {text!r}; to feed that file's bytes, write @{text}"])
        return text

    def _takes_contents(self, path: str) -> bool:
        """Return whether the name of an image stands for the file's bytes, and not for itself."""
        uses = StringReaders(self.tensor, self.module).uses if self.module else []
        is_decoded = any(op.kind.name.startswith("Decode") for op, _ in uses)
        return is_decoded or (os.path.isfile(path) and not self._may_be_a_path())

    def _may_be_a_path(self) -> bool:
        """Return whether the model has a node that reads a vocabulary or any other whole file."""
        ops = self.module.walk() if self.module else ()
        return any(op.kind.has(Trait.READS_VOCABULARY) or op.is_a("ReadFile") for op in ops)

    def _best_shape(self) -> Shape:
        """Return the shape that is recorded, or else that the parser or inference gives."""
        op = self.tensor.op
        if self.shape is not None or op is None or self.module is None:
            return self.shape
        if not op.kind.has(Trait.PLACEHOLDER):
            from tfg_ir.analysis.shapes import analyze_shapes

            found = analyze_shapes(self.module).type(self.tensor)
            if found is not None and found.shape is not None:
                return found.shape
        if self.parsers:
            return (None,) if any(map(_takes_batches, self.parsers)) else ()
        return None

    def _own_shape(self) -> RandomFill:
        """Return the feed that `random` stands for, with a note on the sizes that are guesses."""
        shape = self._best_shape()
        if shape is None or None in shape[1:]:
            sizes = list(_guessed(shape))
            tell([f"the shape of {self.label!r} is not fully known, so it was fed {sizes}"])
        return RandomFill()

    def _random(self, fill: RandomFill) -> Array:
        shape = fill.shape
        if shape is None:
            # The file chose this shape, and a check holds several copies.
            shape = reserve(_guessed(self._best_shape()), np.complex128)
        if self.parsers:
            return random_examples(shape, self.parsers, fill.lengths)
        return random_values(shape, self.dtype, self.label)

    def _as_batch(self, examples: Array) -> Array:
        """Give Examples the axes of size 1 that the input has and they lack."""
        rank = len(self._best_shape() or ())
        return examples.reshape(examples.shape + (1,) * (rank - examples.ndim))


def _takes_batches(parser: Parser) -> bool:
    """Return whether the input of a parser is likely to be a vector, where its rank is unknown."""
    producer = parser.serialized.op
    # To parse one Example, TensorFlow makes it a batch, or first asserts that it is a scalar.
    if producer is not None and (producer.is_a("ExpandDims") or producer.controls):
        return False
    is_single = parser.op.kind.name.startswith("ParseSingle")
    return not is_single and recorded_type(parser.serialized)[1] != ()


def _guessed(shape: Shape) -> tuple[int, ...]:
    guesses = [_BATCH_SIZE] + [_OTHER_SIZE] * len(shape or ())
    return tuple(guess if size is None else size for size, guess in zip(shape or (), guesses))
