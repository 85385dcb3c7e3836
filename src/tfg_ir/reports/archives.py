"""Writing weights as `.npz` or `.safetensors`. Neither holds anything that needs pickle."""

from __future__ import annotations

import json
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tfg_ir.errors import FormatError, listing
from tfg_ir.formats.files import PathLike, atomic_file
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.limits import MAX_GROWTH_BYTES, MAX_TENSOR_BYTES
from tfg_ir.reports.naming import escaped, shortened
from tfg_ir.reports.weights import Weight, by_name

_MAX_NUMPY_RANK = 32
_MAX_NAME = 4096
SAFETENSORS_DTYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fn": "F8_E4M3",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
# What would lead out of the folder in which an archive is unpacked, or is the format's own.
_UNSAFE_IN_NAME = re.compile(r"^/|\\|(?<![^/])\.\.(?![^/])|(?<=^.):|^__metadata__$")


class Saved(NamedTuple):
    names: list[str]
    notes: list[str]
    """What was left out, renamed or widened."""


def save_weights(weights: Iterable[Weight], path: PathLike) -> Saved:
    """Write the file whole or not at all. Its suffix gives its format."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".safetensors"):
        raise FormatError("weights are written as .npz or .safetensors", file=str(path))
    converter = _Converter(is_npz=suffix == ".npz")
    with atomic_file(path) as stream:
        write = write_npz if converter.is_npz else _write_safetensors
        write(converter.arrays(weights), stream)
    return Saved(converter.written, converter.notes())


def safely_named(weights: Iterable[Weight]) -> dict[str, Weight]:
    """Return the weights in their order, by the names that they have in an archive."""
    return by_name(
        replace(each, name=_UNSAFE_IN_NAME.sub("_", escaped(shortened(each.name, _MAX_NAME))))
        for each in weights
    )


def widened(dtype: np.dtype[Any]) -> str | None:
    """Return the dtype that an archive holds in the place of one that NumPy itself lacks."""
    if dtype.isbuiltin == 1:
        return None
    return "float32" if "float" in dtype.name else "int8"


class _Converter:
    def __init__(self, is_npz: bool) -> None:
        self.is_npz = is_npz
        self.written: list[str] = []
        self._remarks = defaultdict[str, list[str]](list)
        self._growth_left = MAX_TENSOR_BYTES

    def notes(self) -> list[str]:
        return [f"{remark}: {listing(names, 3)}" for remark, names in self._remarks.items()]

    def arrays(self, weights: Iterable[Weight]) -> Iterator[tuple[str, Array]]:
        given = list(weights)
        for old, (name, weight) in zip(given, safely_named(given).items()):
            if name != old.name:
                self._remarks["renamed, since their names are not safe in an archive"].append(name)
            tensor = weight.read() if weight.has_value else None
            obstacle = "they have no value" if tensor is None else self._obstacle(tensor)
            if obstacle or tensor is None:
                self._remarks[f"left out, since {obstacle}"].append(name)
            else:
                self.written.append(name)
                yield name, self._portable(name, tensor.numpy())

    def _obstacle(self, tensor: Tensor) -> str | None:
        dtype, data, width = tensor.dtype, tensor.data, tensor.dtype.itemsize
        if not self.is_npz and dtype.category in ("string", "complex"):
            return f"safetensors has no {dtype.category} dtype; .npz has"
        if len(tensor.shape) > _MAX_NUMPY_RANK:
            return "NumPy cannot hold so many dimensions"
        if isinstance(data, tuple):
            if any(item.endswith(b"\0") for item in data):
                return "NumPy would drop the trailing zero bytes of their strings"
            width = max(8, *map(len, data), 0)
        growth = tensor.size * width - tensor.stored_bytes
        if growth > min(MAX_GROWTH_BYTES, self._growth_left):
            return "they are stored compactly and would be huge in full"
        self._growth_left -= max(growth, 0)
        return None

    def _portable(self, name: str, array: Array) -> Array:
        dtype = array.dtype
        if dtype.kind == "O":
            return array.astype("S")
        wider = widened(dtype)
        if wider is None or (not self.is_npz and dtype.name in SAFETENSORS_DTYPES):
            return array
        self._remarks[f"widened from {dtype.name} to {wider}, with no loss"].append(name)
        return array.astype(wider)


def write_npz(arrays: Iterable[tuple[str, Array]], stream: BinaryIO) -> None:
    """Write an `.npz` archive. `np.savez` would take some names for its own parameters."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays:
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _write_safetensors(arrays: Iterable[tuple[str, Array]], stream: BinaryIO) -> None:
    """Write the length of a JSON header, that header, and the data, widest first for alignment.

    The `safetensors` package would hold a copy of every weight, and cannot write to a stream.
    """
    ordered = sorted(arrays, key=lambda item: -item[1].itemsize)
    header, offset = {}, 0
    for name, array in ordered:
        header[name] = {
            "dtype": SAFETENSORS_DTYPES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    stream.write(struct.pack("<Q", len(text)) + text)
    for _, array in ordered:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
