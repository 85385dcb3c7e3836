"""What ONNX's ops take in one opset, and which of that ONNX Runtime runs on a CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import onnx
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from tfg_ir.errors import ExportError, NotFoundError, suggest
from tfg_ir.ir.types import BY_NAME, FLOAT16, FLOAT32, DType
from tfg_ir.messages import option

ML_DOMAIN = "ai.onnx.ml"
OLDEST_OPSET = 17
_NO_LAST_VERSION = 2**31 - 1

_PLAIN = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 string"
_SPELLINGS = {name: name for name in _PLAIN.split()} | {"float32": "float", "float64": "double"}
ELEMENT_TYPES: dict[DType, int] = {
    BY_NAME[name]: onnx.TensorProto.DataType.Value(spelled.upper())
    for name, spelled in _SPELLINGS.items()
}
DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}
_BY_TYPE_STRING = {f"tensor({spelled})": BY_NAME[name] for name, spelled in _SPELLINGS.items()}

# What can stand in for a dtype, best first. Integer arithmetic wraps alike in a wider integer.
_WIDER = {
    "bool": "uint8 int32 int64",
    "int8": "int32 int64",
    "uint8": "int32 int64",
    "int16": "int32 int64",
    "uint16": "int32 int64",
    "int32": "int64",
    "uint32": "int64",
    "float16": "float32 float64",
    "bfloat16": "float32 float64",
    "float32": "float64",
}
# These ops make no new numbers, so a float that holds every value of the integer will do too.
_MOVING = """Compress Concat DepthToSpace Equal Expand Flatten Gather GatherElements GatherND
    NonZero OneHot Pad Reshape ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu
    Unsqueeze Where"""
_ORDERING = """ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max MaxPool Min ReduceMax
    ReduceMin Relu Sign TopK Unique"""
_SELECTING = frozenset(f"{_MOVING} {_ORDERING}".split())
_SIGN_BLIND = frozenset(f"{_MOVING} Add Sub Mul".split())


def stored_dtype(dtype: DType) -> DType:
    """Return the dtype that holds this one in ONNX, where quantized integers are plain ones."""
    dtype = dtype.base
    stored = BY_NAME[dtype.name[1:]] if dtype.category in ("qint", "quint") else dtype
    if stored not in ELEMENT_TYPES:
        raise ExportError(f"ONNX Runtime has no tensors of {dtype.name}")
    return stored


def _stand_ins(op: str, dtype: DType) -> list[DType]:
    names = _WIDER.get(dtype.name, "").split()
    if op in _SELECTING and not dtype.is_float and 0 < dtype.bits <= 32:
        names += ["float32", "float64"][dtype.bits > 16 :]
    if op in _SIGN_BLIND and dtype.name == "uint64":
        names.append("int64")
    return [dtype, *(BY_NAME[name] for name in names)]


def _dtypes(type_strings: Iterable[str]) -> frozenset[DType]:
    return frozenset(_BY_TYPE_STRING[text] for text in type_strings if text in _BY_TYPE_STRING)


@cache
def _cpu_kernels() -> dict[tuple[str, str], list[Any]]:
    kernels = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            kernels[kernel.domain, kernel.op_name].append(kernel)
    return kernels


@cache
def newest_opset() -> int:
    """Return the newest opset that both ONNX and ONNX Runtime have, as they are installed."""
    kernels = (k for (domain, _), found in _cpu_kernels().items() if not domain for k in found)
    newest: int = max(kernel.version_range[0] for kernel in kernels)
    return min(newest, onnx.defs.onnx_opset_version())


def versions(opset: int) -> dict[str, int]:
    """Return the version of each domain, as the first release of ONNX with this opset had them."""
    row = next(row for row in onnx.helper.VERSION_TABLE if row[2] >= opset)
    return {"": opset, ML_DOMAIN: row[3]}


class Schema:
    """One op in one opset."""

    def __init__(self, schema: onnx.defs.OpSchema) -> None:
        self.native = schema
        self.op, self.domain, self.least_outputs = schema.name, schema.domain, schema.min_output
        self.input_names = [formal.name for formal in schema.inputs]
        declared: Mapping[str, Any] = schema.attributes
        self.attribute_types = {name: int(each.type) for name, each in declared.items()}
        formals = (*schema.inputs, *schema.outputs)
        self.allowed = {formal.type_str: _dtypes(formal.types) for formal in formals}
        """The dtypes of each type constraint."""
        self._inputs = [formal.type_str for formal in schema.inputs]
        self._outputs = [formal.type_str for formal in schema.outputs]
        self._kernels = [
            {name: _dtypes(types) for name, types in kernel.type_constraints.items()}
            for kernel in _cpu_kernels().get((self.domain, self.op), ())
            if _implements(kernel.version_range, schema.since_version)
        ]
        self._runnable: dict[tuple[tuple[str, DType], ...], dict[str, DType]] = {}

    @property
    def has_kernel(self) -> bool:
        return bool(self._kernels)

    def input_constraint(self, index: int) -> str:
        return self._inputs[min(index, len(self._inputs) - 1)]

    def output_constraint(self, index: int) -> str:
        return self._outputs[min(index, len(self._outputs) - 1)]

    def runnable(self, given: Mapping[str, DType]) -> dict[str, DType]:
        """Return the dtype of each constraint, widened without loss until ONNX Runtime runs it."""
        key = tuple(given.items())
        if key not in self._runnable:
            choices = product(*(_stand_ins(self.op, dtype) for dtype in given.values()))
            found = next(filter(self._runs, (dict(zip(given, each)) for each in choices)), None)
            if found is None:
                names = " and ".join(dict.fromkeys(dtype.name for dtype in given.values()))
                raise ExportError(f"ONNX Runtime has no {self.op} of {names}")
            self._runnable[key] = found
        return self._runnable[key]

    def _runs(self, dtypes: Mapping[str, DType]) -> bool:
        if any(dtype not in self.allowed[name] for name, dtype in dtypes.items()):
            return False
        # With no kernel, it runs the op's definition as a function.
        return not self._kernels or any(_fits(kernel, dtypes) for kernel in self._kernels)


def _implements(served: tuple[int, int], version: int) -> bool:
    """Return whether ONNX Runtime uses a kernel for this version of its op. A kernel with no last
    version serves only its first."""
    first, last = served
    return version == first or first < version <= last < _NO_LAST_VERSION


def _fits(kernel: Mapping[str, frozenset[DType]], dtypes: Mapping[str, DType]) -> bool:
    # ONNX Runtime itself casts around a float16 op, so the file can stay as a GPU wants it.
    return all(
        name not in kernel
        or dtype in kernel[name]
        or (dtype is FLOAT16 and FLOAT32 in kernel[name])
        for name, dtype in dtypes.items()
    )


def _native_schema(op: str, opset: int) -> onnx.defs.OpSchema | None:
    for domain, version in versions(opset).items():
        if onnx.defs.has(op, version, domain):
            return onnx.defs.get_schema(op, version, domain)
    return None


@cache
def schema_of(op: str, opset: int, keywords: Sequence[str] = ()) -> Schema:
    """Return an op that has these attributes or inputs, or say which opset would have it."""
    for version in range(opset, max(opset, newest_opset()) + 1):
        found = _native_schema(op, version)
        names = {*found.attributes, *(formal.name for formal in found.inputs)} if found else set()
        if found is not None and names.issuperset(keywords):
            if version > opset:
                raise needs_opset(version, f"its {op}")
            return Schema(found)
    if _native_schema(op, opset):
        raise NotFoundError(f"ONNX's {op} does not take {', '.join(map(repr, keywords))}")
    known = [schema.name for schema in onnx.defs.get_all_schemas()]
    raise NotFoundError(f"ONNX has no op {op!r}{suggest(op, known)}")


def needs_opset(version: int, what: str = "it") -> ExportError:
    return ExportError(f"{what} needs opset {version}; choose that with {option('opset')}")
