import pytest
from support.sessions import run_graph
from tensorflow.python.framework import op_def_registry

from tfg_ir import Error, Graph, Model
from tfg_ir.ops.registry import op_kind, standard_op_names


@pytest.fixture
def b():
    return Graph().builder()


def test_the_registry_is_tensorflows():
    names = [name for name in standard_op_names() if not name.startswith("_")]
    assert len(names) > 1400
    for name in names:
        ours, theirs = op_kind(name).definition, op_def_registry.get(name)
        assert list(ours.attrs) == [attr.name for attr in theirs.attr]
        assert [arg.name for arg in ours.outputs] == [arg.name for arg in theirs.output_arg]
        assert ours.is_stateful == theirs.is_stateful


def test_types_counts_and_names_are_inferred():
    graph = Graph()
    b = graph.builder()
    x = b.Placeholder(dtype="int64", shape=[2], name="x")
    joined = b.ConcatV2([x, b.Mul(x, 2), b.Mul(x, 3)], 0)
    _, index = b.TopKV2(joined, 1, name="top")
    assert (joined.op.attrs["N"], joined.dtype.name, index.dtype.name) == (3, "int64", "int32")
    assert [op.name for op in graph.find("Mul")] == ["Mul", "Mul_1"]
    ((best, place),) = run_graph(Model(graph).to_proto(), [(["top:0", "top:1"], {"x:0": [5, 1]})])
    assert (best.tolist(), place.tolist()) == ([15], [4])


def test_an_unknown_op_is_made_from_explicit_types(b):
    op = b.op("Mystery", [b.const(1.0)], ["float32", "string"], {"level": 3})
    assert [value.dtype.name for value in op.outputs] == ["float32", "string"]
    assert op.attrs["level"] == 3
    assert op.kind is op_kind("Mystery")


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda b, x: b.AddV2(x), "its inputs are: x, y"),
        (lambda b, x: b.MatMul(x, 1.0, transpose=True), "did you mean"),
        (lambda b, x: b.Cast(x), "needs the attribute 'DstT'"),
        (lambda b, x: b.ConcatV2([x], 0), "N is 1, and must be at least 2"),
        (lambda b, x: b.MaxPool(x, ksize=[1], strides=[1] * 4, padding="SAME"), "4 or more"),
        (lambda b, x: b.LogicalAnd(True, x), "must be bool"),
        (
            lambda b, x: b.MaxPool(x, ksize=[1] * 4, strides=[1] * 4, padding="same"),
            "must be one of",
        ),
    ],
)
def test_a_wrong_call_says_why_and_adds_nothing(b, build, complaint):
    x = b.const([[1.0]])
    with pytest.raises(Error, match=complaint):
        build(b, x)
    assert b.block.ops() == [x.op]


@pytest.mark.parametrize("op", ["Placeholder", "PlaceholderV2"])
def test_a_placeholder_has_the_shape_that_it_declares(b, op):
    assert b.call(op, dtype="float32", shape=[None, 2]).shape == (None, 2)
