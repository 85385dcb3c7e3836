"""The builder's region ops, and checked edits inside them."""

import numpy as np
import pytest

from tfg_ir import EditError, Error, Function, Graph, Model, NotFoundError, P, rule
from tfg_ir.ir.traversal import captures, clone


def start(shape=(2,)):
    graph = Graph()
    b = graph.builder()
    return graph, b, b.Placeholder(dtype="float32", shape=shape, name="x")


def result(graph, x=(1, 2)):
    model = Model(graph)
    assert model.verify() == []
    found = model.run({"x": x}, "y")["y"].tolist()
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.graph_util.import_graph_def(model.to_proto(), name="")
        assert session.run("y:0", {"x:0": x}).tolist() == found
    return found


def summing(b, x):
    """Add a loop that sums `-x` three times, and return the loop and its Neg."""
    _, total = b.while_region(
        [0, b.ZerosLike(x)],
        cond=lambda b, i, total: b.Less(i, 3),
        body=lambda b, i, total: [b.AddV2(i, 1), b.AddV2(total, b.Neg(x, name="neg"), name="sum")],
        name="loop",
    )
    b.Identity(total, name="y")
    return total.op, total.op.regions[1].block.names["neg"]


def test_all_four_nest_and_capture():
    graph, b, x = start()

    def step(b, i, total):
        def odd(b):
            return b.for_region(0, i, 1, [total], lambda b, j, t: b.AddV2(t, x))

        (picked,) = b.case_region(b.FloorMod(i, 2), [lambda b: b.Mul(total, 2), odd])
        return b.AddV2(i, 1), *b.if_region(b.Less(i, 3), lambda b: picked, lambda b: b.Neg(picked))

    _, total = b.while_region([0, x], lambda b, i, total: b.Less(i, 4), step)
    b.Identity(total, name="y")
    assert total.shape == (2,) and captures(total.op.regions[1]) == [x]
    kinds = [op.kind.name for op in graph.find() if op.regions]
    assert kinds == [
        "StatelessWhileRegion",
        "StatelessCaseRegion",
        "ForRegion",
        "StatelessIfRegion",
    ]
    assert result(graph) == [-9, -18]


def test_effects_run_though_no_result_needs_them():
    graph, b, x = start()
    v = b.VarHandleOp(dtype="float32", shape=[2])

    def body(b, i):
        b.if_region(b.Less(i, 2), lambda b: b.AssignAddVariableOp(v, x))
        return b.AddV2(i, 1)

    (i,) = b.while_region([0], lambda b, i: b.Less(i, 5), body, after=b.AssignVariableOp(v, x))
    b.ReadVariableOp(v, dtype="float32", after=i, name="y")
    assert [op.kind.name for op in graph.find() if op.regions] == ["WhileRegion", "IfRegion"]
    assert result(graph) == [3, 6]


def test_shapes_hold_on_every_path():
    graph, b, x = start()
    inner = []

    def grow(b, i, items):
        inner.extend(b.if_region(True, lambda b: b.Neg(items), lambda b: items))
        return b.ConcatV2([inner[0], x], 0)

    (grown,) = b.for_region(0, 2, 1, [x], grow)
    (either,) = b.if_region(False, lambda b: b.Pack([x, x]), lambda b: np.ones((3, 2), "float32"))
    assert (grown.shape, inner[0].shape, either.shape) == ((None,), (None,), (None, 2))
    b.Identity(grown, name="y")
    assert result(graph) == [1, 2, -1, -2, 1, 2]


def test_in_a_function_and_in_a_rule():
    function = Function("f")
    a = function.add_argument("a", "float32", [2])
    function.add_result("r", *function.builder().if_region(True, lambda b: b.Abs(a), lambda b: a))
    graph, b, x = start()
    b.Square(b.call(function, x), name="y")

    @rule(P.Square("x"))
    def by_loop(b, x):
        return b.for_region(0, 1, 1, [x], lambda b, i, product: b.Mul(product, x))[0]

    assert Model(graph).rewrite(by_loop) == {"by-loop": 1}
    assert result(graph, (-3, 2)) == [9, 4]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.if_region(x, lambda b: x, lambda b: x), "takes bool"),
        (lambda b, x: b.if_region(True, lambda b: x), "must return 1 value, not 0"),
        (lambda b, x: b.if_region(True, lambda b: 1, lambda b: x), "must return int32"),
        (lambda b, x: b.if_region(True, x, x), "built by a function"),
        (lambda b, x: b.case_region(0, []), "list of functions"),
        (lambda b, x: b.while_region(x, None, None), "as a list"),
        (lambda b, x: b.while_region([x], lambda b, v: v, lambda b, v: v), "must return bool"),
        (lambda b, x: b.for_region(0, 1.5, 1, [x], lambda b, i, v: v), "takes int32"),
        (lambda b, x: b.for_region(0, 1, 1, [x], lambda _, i, v: b.Neg(v)), "inside a region"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(build, message):
    graph, b, x = start()
    with pytest.raises(Error, match=message):
        build(b, x)
    assert graph.find() == [x.op] and not x.users


def test_edits_inside_a_region():
    graph, b, x = start()
    loop, neg = summing(b, x)
    square = neg.replace_with(graph.before(neg).Square(x))
    assert square.name == "neg" and result(graph) == [3, 12]
    square.rename("square")
    square.output.replace_with(graph.after(square).Mul(square, 2))
    square.bypass()
    total = loop.regions[1].block.arguments[1]
    total.replace_with(graph.before(total.users[0]).AddV2(total, 1))
    assert result(graph) == [9, 15]


def test_a_replacement_from_outside_stays_outside():
    graph, b, x = start()
    _, neg = summing(b, x)
    neg.replace_with(b.Square(x, name="outer"))
    assert "outer" in graph and result(graph) == [3, 12]


def test_edits_keep_scopes_and_make_no_cycles():
    graph, b, x = start()
    loop, neg = summing(b, x)
    zeros, y, inside = loop.inputs[1].op, graph.tensor("y"), graph.before(neg)
    for edit, message in [
        (lambda: zeros.replace_with(inside.OnesLike(x)), "inside a region"),
        (lambda: neg.replace_with(y), "depends on"),
        (lambda: inside.Neg(y), "depends on"),
        (lambda: inside.Neg(loop.outputs[1]), "depends on"),
        (lambda: neg.users[0].move_before(loop), "inside a region"),
        (lambda: zeros.move_before(neg), "could no longer use it"),
        (lambda: y.op.move_before(neg), "depends on"),
        (lambda: loop.move_before(neg), "into itself"),
    ]:
        with pytest.raises(EditError, match=message):
            edit()
    assert result(graph) == [-3, -6]


def test_a_region_op_can_follow_what_it_captures():
    graph, b, x = start()
    b.Square(x, name="y")
    twice = b.AddV2(x, x)
    x.replace_with(*b.if_region(True, lambda b: twice, lambda b: b.Neg(x)))
    assert result(graph) == [4, 16]


def test_a_new_shape_in_a_region_reaches_outside():
    graph, b, x = start()
    loop, neg = summing(b, x)
    assert graph.tensor("y").shape == (2,)
    neg.replace_with(graph.before(neg).Pack([x, x]))
    assert graph.tensor("y").shape is loop.regions[0].block.arguments[1].shape is None
    assert result(graph) == [[3, 6], [3, 6]]


def test_moving_and_inserting_find_free_names():
    graph, b, x = start()
    loop, neg = summing(b, x)
    b.Abs(x, name="neg")
    neg.move_before(loop)
    twin = b.insert(clone(loop))
    assert graph[neg.name] is neg and graph[twin.name] is twin and result(graph) == [-3, -6]
    with pytest.raises(EditError, match="another graph"):
        Graph().builder().insert(clone(neg))


def test_operands_by_name():
    _, b, x = start()
    op = b.ConcatV2([x, x], 0).op
    assert op.operand("values") == [x, x] and op.operand("axis") is op.inputs[2]
    with pytest.raises(NotFoundError, match="did you mean 'axis'"):
        op.operand("axes")


def test_like_nodes_with_other_constants_have_other_shapes():
    _, b, x = start((6,))
    targets = [(2, 3), (3, 2), (2, 3)]
    assert [b.Reshape(x, target).shape for target in targets] == targets
