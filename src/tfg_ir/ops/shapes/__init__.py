"""Shape rules, a module to a family. A rule maps facts about inputs to facts about outputs."""

from tfg_ir.ops.shapes import (  # noqa: F401  (importing a family registers its rules)
    arithmetic,
    array,
    data,
    image,
    linalg,
    lists,
    nn,
    random,
    slicing,
    sparse,
    state,
    strings,
)
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import apply_rule, has_rule

__all__ = ["Fact", "apply_rule", "has_rule"]
