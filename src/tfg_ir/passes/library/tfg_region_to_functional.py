from __future__ import annotations

from tfg_ir.dialect.graphs import Module, declared_name
from tfg_ir.ir.attributes import EMPTY_DICT, UNIT, DictAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import INT32
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import op_kind
from tfg_ir.passes import control_flow as flow
from tfg_ir.passes import extraction
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.declaration import module_pass
from tfg_ir.passes.outline import regions_to_functions
from tfg_ir.passes.reuse import resembles, returned_by
from tfg_ir.passes.trivially_dead import erase_if_dead, is_registered


@module_pass("tfg-region-to-functional")
def region_to_functional(
    module: Module, context: PassContext, *, force_control_capture: bool = False
) -> bool:
    """Turn the regions of If, Case, While and For into functions.

    What a region captures becomes an argument. If all the regions of an op still equal the
    functions that they came from, it calls those. An op that captures the control token of a node
    with no outputs stays as it is, unless `force-control-capture` lets a constant carry the token.

    Under `tfg optimize` every op is converted: it waits for such tokens itself. It gets the
    attributes that TensorFlow needs, and its functions get unique names for all that is in them.
    A loop that gains variables keeps the control edges that leave it, which upstream turns into
    data edges. Unused stateless control flow is not deleted, and functions that new ones have
    replaced are, unless the model still names them.
    """
    if not context.is_upstream:
        return regions_to_functions(module, context)
    converter = _Converter(module, force_control_capture)
    changed = False
    while converter.sweep(module):
        changed = True
    return changed


class _Converter:
    def __init__(self, module: Module, force_control_capture: bool) -> None:
        self._module = module
        self._library = extraction.Library(module)
        self._force_control_capture = force_control_capture

    def sweep(self, op: Operation) -> bool:
        if is_registered(op) and erase_if_dead(op):
            return True
        changed = False
        for block in [block for region in op.regions for block in region.blocks]:
            for inner in block.ops():
                if inner.block is block and (inner.regions or is_registered(inner)):
                    changed |= self.sweep(inner)
        return (op.kind in flow.REGION_FORMS and self._convert(op)) or changed

    def _convert(self, op: Operation) -> bool:
        origins = flow.origins(op)
        blocks = [region.block for region in op.regions]
        functions = [self._module.function(origin.name) for origin in origins]
        if any(map(flow.holds_regions, [*blocks, *(f.body for f in functions if f)])):
            return False
        values = self._captured_data(op)
        if values is None:
            return False
        extraction.isolate(op, values, [value.type for value in values])
        if values and flow.REGION_FORMS[op.kind].is_loop:
            _shift_control_edges(op, op.outputs[-len(values)])
        if all(f and resembles(block, f) for block, f in zip(blocks, functions)):
            names = [origin.name for origin in origins]
        else:
            names = [self._extract(op, index, origin) for index, origin in enumerate(origins)]
        flow.become_functional_form(op, names)
        op.set_attribute("output_shapes", None)
        return True

    def _captured_data(self, op: Operation) -> list[Value] | None:
        captured = extraction.captured_by(op)
        data = {value: flow.data_of(value) if value.is_control else value for value in captured}
        bare = [token for token, carrier in data.items() if carrier is None]
        if bare and not self._force_control_capture:
            return None
        carriers = {token: _carrier(op, token, index) for index, token in enumerate(bare)}
        for region in op.regions:
            flow.substitute(region.block.ops(), {t: made.token for t, made in carriers.items()})
        values = dict.fromkeys(filter(None, data.values()))
        return [*values, *(made.output for made in carriers.values())]

    def _extract(self, op: Operation, index: int, origin: flow.Origin) -> str:
        block = op.regions[index].block
        if extraction.is_condition(block):
            name = "while_cond_function"
        else:
            name = extraction.function_name(op, index, origin)
            for inner in block.ops():
                inner.set_name(extraction.original_name(inner))
        names = extraction.Names()

        def named(kept: DictAttr, value: Value) -> DictAttr:
            found = "" if declared_name(kept) else extraction.name_for(value)
            return extraction.with_name(kept, names.claim(found)) if found else kept

        def end(kept: DictAttr, value: Value) -> DictAttr:
            return named(kept, value).updated({"tfg.regenerate_output_shapes": UNIT})

        arguments, results = extraction.preserved_ends(block, origin)
        arguments = list(map(end, arguments, extraction.passed_values(op)))
        results = list(map(end, results, returned_by(block)))
        controls = [named(EMPTY_DICT, token) for token in flow.terminator(block).controls]
        return self._library.add(name, block, origin, arguments, results, controls).name


def _carrier(op: Operation, token: Value, index: int) -> Operation:
    """A constant, placed like `op`, that is ready when the token is."""
    zero = Tensor(INT32, (), bytes(4))
    attributes = DictAttr({"dtype": TypeAttr(INT32), "value": zero})
    attributes = attributes.updated({"_tpu_replicate": op.attributes.get("_tpu_replicate")})
    name = op.name and f"{op.name}_mlir_const_capture_{index}"
    constant = Operation(op_kind("Const"), (), [zero.type], attributes, name, op.device, [token])
    constant.assigned_device = op.assigned_device
    constant.location = token.op.location if token.op else None
    constant.move_before(op)
    return constant


def _shift_control_edges(loop: Operation, first_added: Value) -> None:
    """Upstream rewires by position, so those that waited for the loop read its first new output.

    We follow it wherever that leaves IR that can be printed and verified.
    """
    for user in loop.token.users:
        is_plain = not is_registered(user) and not user.kind.has(Trait.INTRINSIC)
        while is_plain and user.controls and user.controls[0] is loop.token:
            user.set_inputs([*user.inputs, first_added])
            user.set_controls(user.controls[1:])
