"""What each write to a variable computes, as an op on tensors."""

from __future__ import annotations

from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.ops.slices import SliceMasks
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.rewriter import morph
from tfg_ir.transforms.freeze.reads import int32

_WHOLE = {"Assign": "Identity", "AssignAdd": "AddV2", "AssignSub": "Sub"}
_SCATTERS = ("Update", "Add", "Sub", "Min", "Max")
_BY_ROW = {f"Scatter{name}": f"TensorScatter{name}" for name in _SCATTERS}
_BY_INDEX = {f"ScatterNd{name}": f"TensorScatter{name}" for name in _SCATTERS}


def _family(op: Operation) -> str:
    """Return the name that the op has for reference variables."""
    return op.kind.name.removeprefix("Resource").removesuffix("VariableOp")


def has_update(op: Operation) -> bool:
    known = (*_WHOLE, *_BY_ROW, *_BY_INDEX, "ScatterMul", "StridedSliceAssign")
    return op.kind.is_standard and _family(op) in known


def morph_to_update(op: Operation) -> None:
    """Make a write compute the variable's new value. Its first input is by now the old one."""
    old, *operands = op.inputs
    family, dtype = _family(op), old.dtype
    if family in _WHOLE:
        morph(op, _WHOLE[family], operands if family == "Assign" else [old, *operands], T=dtype)
    elif family == "StridedSliceAssign":
        attributes = {key: op.attribute(key) for key in ("Index", *SliceMasks._fields)}
        morph(op, "TensorStridedSliceUpdate", [old, *operands], T=dtype, **attributes)
    elif family in _BY_INDEX:
        kept = {"Tindices": op.attrs["Tindices"]}
        if policy := op.attrs.get("bad_indices_policy"):  # older runtimes lack the attribute
            kept["bad_indices_policy"] = policy
        morph(op, _BY_INDEX[family], [old, *operands], T=dtype, **kept)
    else:
        _morph_to_row_update(op, family, old)


def _morph_to_row_update(op: Operation, family: str, old: Value) -> None:
    builder, (_, rows, updates) = Builder.beside(op), op.inputs

    def constant(number: int) -> Value:
        return Editor.around(op).const_near(old, builder, int32(number))

    # One scalar may stand for all the updates.
    updates = builder.BroadcastTo(updates, builder.Shape(builder.GatherV2(old, rows, constant(0))))
    # The indices may have any rank, but the ops on tensors need a vector of them.
    rows = builder.Reshape(rows, builder.ExpandDims(constant(-1), constant(0)))
    updates = builder.Reshape(updates, builder.Shape(builder.GatherV2(old, rows, constant(0))))
    if family == "ScatterMul":
        count = builder.GatherV2(builder.Shape(old), constant(0), constant(0))
        morph(op, "Mul", [old, builder.UnsortedSegmentProd(updates, rows, count)], T=old.dtype)
    else:
        operands = [old, builder.ExpandDims(rows, constant(-1)), updates]
        morph(op, _BY_ROW[family], operands, T=old.dtype, Tindices=op.attrs["Tindices"])
