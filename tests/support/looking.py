"""Models for the tests of reports."""

import tensorflow as tf
from support.graphdefs import proto

import tfg_ir
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.manager import run_passes


def from_text(text):
    return tfg_ir.load(proto(text).SerializeToString())


def traced(function, *shapes):
    specs = [tf.TensorSpec(shape, name=f"x{index}") for index, shape in enumerate(shapes)]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return tfg_ir.load(concrete.graph.as_graph_def())


def with_regions(model):
    copy = model.copy()
    run_passes(copy.module, "tfg-functional-to-region", PassContext())
    assert any(op.regions for op in copy.graph)
    return copy
