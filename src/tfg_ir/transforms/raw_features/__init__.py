"""Replacing the parsers of `tf.Example` with an input for each feature."""

from tfg_ir.transforms.raw_features.replacement import replace_parsers
from tfg_ir.transforms.raw_features.serialized import inline_parsers

__all__ = ["inline_parsers", "replace_parsers"]
