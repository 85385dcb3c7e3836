"""How a kernel is declared.

A kernel has a positional parameter for each input of its op (a list where the input is one), and
a keyword-only parameter for each attribute that it needs. It returns its output, or a tuple of
them. It need not give them the right dtype, and must not write to its inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, auto
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from tfg_ir.ir.kinds import OpKind
from tfg_ir.ops.custom import CUSTOM_KERNELS

_F = TypeVar("_F", bound=Callable[..., Any])

_COMMON_FAMILIES = (
    "array",
    "casts",
    "convolution",
    "elementwise",
    "fused",
    "indexing",
    "layers",
    "linalg",
    "reductions",
    "slicing",
)
# Each of these is imported when an op is asked for whose name has one of its words in it.
_OTHER_FAMILIES = {
    "audio": "AudioSpectrogram Mfcc",
    "blocks": "Space",
    "boxes": "NonMaxSuppression",
    "crosses": "SparseCross RaggedCross",
    "diagonals": "Diag MatrixBandPart",
    "examples": "Example",
    "hashing": "HashBucket Fingerprint",
    "image": "HSV Adjust",
    "lists": "TensorList Optional",
    "parsing": "AsString StringToNumber StringFormat Raw DecodeCSV Base64",
    "pooling": "Pool Dilation Patches",
    "quantization": "Quant Dequantize",
    "ragged": "Ragged",
    "recurrent": "LSTM GRU CTC",
    "regex": "Regex",
    "resampling": "ScaleAndTranslate ProjectiveTransform",
    "resizing": "Resize",
    "segments": "Segment",
    "sets": "SetOperation SetSize",
    "sparse": "Sparse",
    "sparse_math": "Sparse",
    "strings": "String Join Substr",
    "tokens": "StringSplit StringNGrams",
    "unicode": "Unicode",
}


class Mode(Flag):
    """What the engine does around a kernel."""

    PLAIN = 0
    VIEW = auto()
    """It takes broadcast views of any size, and checks for itself whatever it allocates."""
    NUMERIC = auto()
    """It gets float32 in place of narrower floats, and denormals are zero going in and out."""
    BROADCAST = auto()
    """Its inputs broadcast against each other, and it sees each repeated element once."""
    NO_DENORMALS = auto()
    """TensorFlow calls a math library for it, and those treat denormals each in its own way."""
    CUSTOM = auto()
    """It is a user's: it cannot write to its inputs, and what it returns is checked and copied."""
    ELEMENTWISE = NUMERIC | BROADCAST


class Kernel(NamedTuple):
    function: Callable[..., Any]
    mode: Mode


_kernels: dict[str, Kernel] = {}


def kernel(*names: str, mode: Mode = Mode.PLAIN) -> Callable[[_F], _F]:
    def declare(function: _F) -> _F:
        for name in names:
            assert name not in _kernels, f"{name} has two kernels"
            _kernels[name] = Kernel(function, mode)
        return function

    return declare


def family(mode: Mode, /, **functions: Callable[..., Any]) -> None:
    """Declare several kernels, each under the name of its op."""
    for name, function in functions.items():
        kernel(name, mode=mode)(function)


@cache
def _load(*families: str) -> None:
    for name in families:
        import_module(f"{__package__}.{name}")


def all_kernels() -> dict[str, Kernel]:
    _load(*_COMMON_FAMILIES, *_OTHER_FAMILIES)
    return _kernels


def families_of(name: str) -> list[str]:
    """Return the modules that may hold the kernel of an op."""
    others = (f for f, words in _OTHER_FAMILIES.items() if any(w in name for w in words.split()))
    return [*_COMMON_FAMILIES, *others]


@lru_cache(maxsize=4096)
def built_in_kernel(name: str) -> Kernel | None:
    _load(*families_of(name))
    return _kernels.get(name)


def find_kernel(kind: OpKind) -> Kernel | None:
    if kind.name in CUSTOM_KERNELS and kind.definition is not None:
        return Kernel(CUSTOM_KERNELS[kind.name], Mode.CUSTOM)
    return built_in_kernel(kind.name) if kind.is_standard else None
