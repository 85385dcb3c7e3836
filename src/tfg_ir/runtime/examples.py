"""Building serialized `tf.Example`s for an input, from plain values or at random."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfg_ir.analysis.features import Feature, Parser, features_of
from tfg_ir.errors import EvaluationError, listing, suggest
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import format_shape, is_compatible
from tfg_ir.messages import counted, tell
from tfg_ir.ops.kernels.checks import require, reserve
from tfg_ir.ops.kernels.examples import serialize_example
from tfg_ir.ops.kernels.strings import string_array
from tfg_ir.runtime.arrays import converted, is_base64, random_values

_SHOWN_FEATURES = 20


def holds_examples(given: Any) -> bool:
    """Return whether a feed gives features by name: a mapping, or lists of mappings."""
    while isinstance(given, list | tuple) and given:
        given = given[0]
    return isinstance(given, Mapping) and not is_base64(given)


def build_examples(given: Any, parsers: Sequence[Parser]) -> Array:
    """Return an array with a serialized Example in the place of each mapping of features."""
    features = {feature.name: feature for feature in _known_features(parsers)}
    rows = np.array(given, object) if isinstance(given, list | tuple) else string_array([given], ())
    ignored: dict[str, None] = {}
    examples = []
    for number, row in enumerate(rows.flat, 1):
        try:
            require(isinstance(row, Mapping), f"it must hold features by name, not {row!r:.60}")
            ignored.update(dict.fromkeys(_unknown_names(row, features)))
            examples.append(serialize_example(_checked(row, features)))
        except EvaluationError as error:
            place = f"Example {number} of {rows.size}: " if rows.size > 1 else ""
            raise EvaluationError(place + error.message) from None
    if ignored:
        tell(
            [
                "ignored the features that the model does not parse: "
                f"{listing(list(ignored), _SHOWN_FEATURES)}"
            ]
        )
    return string_array(examples, rows.shape)


def random_examples(
    shape: tuple[int, ...], parsers: Sequence[Parser], lengths: Mapping[str, int]
) -> Array:
    """Return Examples with seeded values for every feature.

    A feature of any length has the one that `lengths` gives it, or else 1, since many models take
    a sparse feature to have at most one value.
    """
    count = math.prod(reserve(shape, object))
    columns = {}
    for feature in _known_features(parsers):
        length = lengths.get(feature.name, 1)
        size = math.prod(length if size is None else size for size in feature.shape or ())
        columns[feature.name] = random_values((count, size), feature.dtype, feature.name)
    rows = ({name: column[index] for name, column in columns.items()} for index in range(count))
    return string_array(map(serialize_example, rows), shape)


def _known_features(parsers: Sequence[Parser]) -> list[Feature]:
    for parser in parsers:
        advice = "so feed it strings that are already serialized"
        name = parser.op.name
        require(not parser.takes_sequences, f"{name!r} parses it as SequenceExamples, {advice}")
        require(parser.features is not None, f"the keys of {name!r} are not constants, {advice}")
    return features_of(parsers)


def _unknown_names(row: Mapping[Any, Any], features: Mapping[str, Feature]) -> list[str]:
    """Return the names that no parser reads, or raise an error if one looks like a slip."""
    unknown = [str(name) for name in row if name not in features]
    absent = [name for name in features if name not in row] if unknown else []
    for name in unknown:
        hint = suggest(name, absent)
        require(not hint, f"there is no feature {name!r}{hint}")
    if unknown and len(unknown) == len(row):
        known = listing(list(features), _SHOWN_FEATURES)
        raise EvaluationError(f"there is no feature {unknown[0]!r}; the features are: {known}")
    return unknown


def _checked(row: Mapping[str, Any], features: Mapping[str, Feature]) -> dict[str, Array]:
    """Return the values of each feature that is given. `None` stands for a missing one."""
    found = {}
    for name, feature in features.items():
        described = f"the feature {name!r} ({feature.dtype.name} {format_shape(feature.shape)})"
        if row.get(name) is None:
            require(not feature.is_required, f"{described} is missing, and has no default")
            continue
        try:
            found[name] = _values(row[name], feature)
        except EvaluationError as error:
            raise EvaluationError(f"{described}: {error.message}") from None
    return found


def _values(given: Any, feature: Feature) -> Array:
    values, shape = converted(given, feature.dtype), feature.shape or ()
    size = math.prod(size for size in shape if size is not None)
    if values.ndim > 1 and len(shape) > 1:
        require(is_compatible(shape, values.shape), f"the value's shape is {list(values.shape)}")
    elif feature.has_fixed_length:
        require(values.size == size, f"it takes {counted(size, 'value')}, not {values.size}")
    else:
        require(values.ndim <= 1, "it takes a flat list")
        is_whole = size and not values.size % size
        require(is_whole, f"it takes a multiple of {counted(size, 'value')}, not {values.size}")
    return values.ravel()
