"""Each op of a family is treated like the others, by every pass that asks about the family."""

import numpy as np
import pytest
import tensorflow as tf
from support.building import call, define, effect, new_graph
from support.editing import built, kinds, placeholder, run

from tfg_ir.analysis.aliases import Aliases
from tfg_ir.analysis.inputs_outputs import likely_outputs
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.types import RESOURCE
from tfg_ir.ops.registry import op_kind, standard_op_names
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.dead_arguments import narrow_signatures
from tfg_ir.transforms.edits.strip_training import strip_training
from tfg_ir.transforms.inline import inline_calls


def switch_n(b, x, index, count):
    return b.op("_SwitchN", [x, index], [x.type] * count, {"T": x.dtype, "num_outs": count}).outputs


def test_every_op_that_updates_a_variable_has_the_trait():
    for kind in map(op_kind, standard_op_names()):
        first = kind.definition.inputs[0] if kind.definition and kind.definition.inputs else None
        is_named = any(word in kind.name for word in ("Apply", "Scatter", "Assign"))
        if is_named and not any(word in kind.name for word in ("Accumulator", "Array", "Xla")):
            takes_variable = first.is_ref or first.dtype is RESOURCE
            assert kind.has(Trait.WRITES_VARIABLE) == takes_variable, kind.name


def test_a_custom_op_is_not_taken_for_an_optimizer():
    graph, b, x = new_graph()
    b.Neg(x)
    masked = b.op("ApplyMask", [x], ["float32"]).output
    assert masked in likely_outputs(graph)


@pytest.mark.parametrize("op", ["StatelessRandomNormal", "StatelessTruncatedNormal"])
def test_any_noise_that_stays_is_reported(op):
    graph, b, x = new_graph()
    b.AddV2(x, b.call(op, [2], [1, 2], name="noise"))
    context = PassContext()
    strip_training(graph.module, context)
    assert context.notes == ["'noise' is still random: it is not part of a plain dropout"]


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
def test_a_numeric_check_passes_on_its_buffer(op):
    graph, b, _ = new_graph()
    constant = b.const([[1.0]])
    b.InplaceAdd(b.call(op, constant, message=""), [0], [[1.0]])
    assert constant.op in Aliases(graph.regions[0]).overwritten


@pytest.mark.parametrize("index", [0, 1, 2, 7, -1])
def test_a_constant_index_resolves_a_lowered_case(index):
    model = built(lambda: placeholder("x", [2]))
    b = model.graph.builder()
    sides = switch_n(b, model.graph.tensor("x"), b.const(index), 3)
    merged, _ = b.Merge([b.call(op, x) for op, x in zip(("Neg", "Exp", "Square"), sides)])
    b.Identity(merged, name="y")
    expected = run(model, "y:0", x=[1, 3])
    model.optimize(inputs=["x"], outputs=["y"])
    assert not {"_SwitchN", "Merge"} & set(kinds(model))
    np.testing.assert_array_equal(run(model, "y:0", x=[1, 3]), expected)


@pytest.mark.parametrize("has_index", [False, True])
def test_a_result_that_may_be_dead_does_not_become_a_control_result(has_index):
    def body(b, x):
        index = b.Cast(x, DstT="int32" if has_index else "bool")
        return effect(b, (switch_n(b, x, index, 2) if has_index else b.Switch(x, index))[0])

    graph, b, x = new_graph()
    function = define(graph.module, "f", body)
    b.NoOp(name="done", after=[call(b, "f", x, "StatefulPartitionedCall")])
    narrow_signatures(graph.module, PassContext(Boundary(outputs={"done"})))
    assert len(function.returned) == 1
    assert not function.terminator.controls


def test_a_temporary_variable_that_goes_by_its_node_is_not_renamed_by_inlining():
    def body(b, x):
        total = b.Assign(b.TemporaryVariable(shape=[], dtype="float32", name="x_1"), x)
        return b.DestroyTemporaryVariable(total, var_name="x_1")

    graph, b, x = new_graph()
    define(graph.module, "f", body)
    call(b, "f", b.Neg(x, name="x_1"), "StatefulPartitionedCall")
    assert not inline_calls(graph.module, PassContext())


def test_shape_inference_knows_no_more_of_an_overwritten_tensor_than_the_rewriter():
    def build():
        sizes = tf.constant([1, 2])
        update = tf.raw_ops.InplaceAdd(x=sizes, i=[0], v=placeholder("n", [1], tf.int32))
        with tf.control_dependencies([update]):
            tf.identity(tf.gather(sizes, 0), name="y")

    model = built(build)
    assert run(model, "y:0", n=[5]) == 6
    model.optimize(inputs=["n"], outputs=["y"])
    assert run(model, "y:0", n=[5]) == 6
