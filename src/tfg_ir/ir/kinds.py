"""What an operation is. Kinds are interned by the registry, so `is` compares them."""

from __future__ import annotations

from enum import IntFlag, auto

from tfg_ir.ir.definitions import OpDef


class Trait(IntFlag):
    INTRINSIC = auto()
    """Part of the dialect's structure, not a TensorFlow node."""
    TERMINATOR = auto()
    ISOLATED = auto()
    """Its regions capture nothing from above."""
    SYMBOL = auto()
    SYMBOL_TABLE = auto()
    FUNCTIONAL_CONTROL_FLOW = auto()
    REGION_CONTROL_FLOW = auto()
    STATELESS = auto()
    """Control flow that promises to have no effects."""
    COMMUTATIVE = auto()
    STATEFUL = auto()
    """By its definition, or because it has none."""


class OpKind:
    __slots__ = ("definition", "dialect", "full_name", "is_standard", "name", "traits")

    def __init__(
        self, dialect: str, name: str, definition: OpDef | None, traits: int, is_standard: bool
    ) -> None:
        self.dialect = dialect
        self.name = name
        self.full_name = f"{dialect}.{name}" if dialect else name
        self.definition = definition
        self.traits = int(traits)
        self.is_standard = is_standard
        """Whether TensorFlow's own registry has it."""

    def has(self, trait: int) -> bool:
        """Whether it has the trait, or any of several."""
        return self.traits & int(trait) != 0

    def __repr__(self) -> str:
        return f"<OpKind {self.full_name}>"
