"""What an operation is. Kinds are interned by the registry, so `is` compares them."""

from __future__ import annotations

import itertools

from tfg_ir.ir.definitions import OpDef

_bits = (1 << position for position in itertools.count())


class Trait:
    """What holds for every node of an op. `ops/traits.py` says which ops have each.

    They are plain bits, to be combined with `|`: an enum's arithmetic is slow on hot paths.
    """

    # Structure

    INTRINSIC = next(_bits)
    """Part of the dialect's structure, not a TensorFlow node."""
    TERMINATOR = next(_bits)
    ISOLATED = next(_bits)
    """Its regions capture nothing from above."""
    SYMBOL = next(_bits)
    SYMBOL_TABLE = next(_bits)

    # Calls and control flow

    CALL = next(_bits)
    FUNCTIONAL_CONTROL_FLOW = next(_bits)
    REGION_CONTROL_FLOW = next(_bits)
    CONTROL_FLOW = FUNCTIONAL_CONTROL_FLOW | REGION_CONTROL_FLOW
    STATELESS = next(_bits)
    """Control flow that promises to have no effects."""
    ENTER = next(_bits)
    EXIT = next(_bits)
    NEXT_ITERATION = next(_bits)
    FRAME = ENTER | EXIT | NEXT_ITERATION
    SWITCH = next(_bits)
    MERGE = next(_bits)
    DATAFLOW = next(_bits)
    """TensorFlow 1's control flow, which does not simply run once, when its inputs are ready."""

    # Values

    PLACEHOLDER = next(_bits)
    REQUIRED_INPUT = next(_bits)
    """A placeholder with no default."""
    FORWARDS = next(_bits)
    """Its output is its input."""
    VIEW = next(_bits)
    """It computes nothing, and its outputs take no new memory."""
    RESHAPES = next(_bits)
    """Its output has the elements of its first input, in the same order and another shape."""
    MAY_ALIAS = next(_bits)
    """For some inputs, its kernel returns the buffer that it was given."""
    ELEMENTWISE = next(_bits)
    """Each element of its output follows from the same element of its broadcast inputs."""
    READS_SHAPE = next(_bits)
    """Its outputs follow from the shapes of its inputs, whatever those hold."""
    BATCH_NORM = next(_bits)
    COMMUTATIVE = next(_bits)
    REDUCTION = next(_bits)
    CONTRACTION = next(_bits)
    """Each element of its output is a sum of products of two inputs, as in a convolution."""
    RANDOM = next(_bits)
    """It draws random numbers, or derives a key for that from a seed."""
    STEP = next(_bits)
    """It gives floats, which may jump at the least change of an input."""

    # State

    STATEFUL = next(_bits)
    """By its definition, or because it has none."""
    IMPURE = next(_bits)
    """Its definition calls it stateless, but it acts on the world, depends on it, or marks a
    place."""
    UNOBSERVABLE = next(_bits)
    """Stateful, yet no other node can tell whether or when it ran."""
    READS_STATE = next(_bits)
    """It leaves state as it is. When it runs matters; whether it runs does not."""
    IN_PLACE = next(_bits)
    """It overwrites the buffer of its first input."""
    VARIABLE = next(_bits)
    REF_VARIABLE = next(_bits)
    READS_VARIABLE = next(_bits)
    ASSIGNS = next(_bits)
    """It replaces the whole of a variable, adds to it or subtracts from it."""
    WRITES_VARIABLE = next(_bits)
    """It is an assignment, a scatter or a step of an optimizer, and takes the variable first."""
    RESTORES = next(_bits)
    TABLE = next(_bits)
    READS_TABLE = next(_bits)
    TABLE_INITIALIZER = next(_bits)
    TABLE_IMPORT = next(_bits)
    READS_VOCABULARY = next(_bits)
    STAGING = next(_bits)
    """It uses a staging area, which it finds by name and not through a handle."""


class OpKind:
    """An op: its `name`, and its `definition` if it has one. A model has one for each name."""

    __slots__ = ("definition", "dialect", "full_name", "is_standard", "name", "traits")

    def __init__(
        self, dialect: str, name: str, definition: OpDef | None, traits: int, is_standard: bool
    ) -> None:
        self.dialect = dialect
        self.name = name
        self.full_name = f"{dialect}.{name}" if dialect else name
        self.definition = definition
        self.traits = traits
        self.is_standard = is_standard
        """Whether TensorFlow's own registry has it."""

    def has(self, trait: int) -> bool:
        """Return whether it has the trait, or any of several."""
        return self.traits & trait != 0

    def __repr__(self) -> str:
        return f"<OpKind {self.full_name}>"
