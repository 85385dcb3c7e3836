"""The kinds that the dialect itself defines, and the attribute names that it reserves."""

from __future__ import annotations

from tfg_ir.ops.registry import op_kind

MODULE = op_kind("module", "builtin")
GRAPH = op_kind("graph")
FUNC = op_kind("func")
RETURN = op_kind("return")
YIELD = op_kind("yield")
CONDITION = op_kind("condition")
GET_RESULT = op_kind("get_result")
MISSING = op_kind("_missing")
"""Stands for a node that an input names and the graph lacks. It is never written to a proto."""

FULL_TYPE = "_mlir_fulltype"
"""A node's `experimental_type`."""

EXTRA_PREFIX = "tfg."
"""On a node, an attribute with this prefix is not TensorFlow's: it carries what the text form
has no other place for."""

OUTPUT_NAMES = "tfg.output_names"
"""On a node in a function whose op is not a standard one: `name:index` for each output. If the op
has no definition, these are only the outputs that are read, and their positions mean nothing."""
