"""Calls, branches, loops and lists give in ONNX Runtime what they give in TensorFlow."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from support.exporting import export_and_run
from support.random_exports import check
from support.sessions import control_flow, run_graph
from tensorflow.python.framework import function
from tensorflow.python.ops import list_ops

import tfg_ir
from tfg_ir.errors import ExportError
from tfg_ir.onnx.files import open_session

v1, raw = tf.compat.v1, tf.raw_ops
FEEDS = [
    {"x": np.linspace(-1, 2, rows * 3, dtype="float32").reshape(rows, 3), "n": np.int32(n)}
    for rows, n in ((4, 3), (2, 0), (5, 1), (3, -2))
]


def built(build, functional=True, shape=(None, None)):
    with control_flow(functional), tf.Graph().as_default() as graph:
        x, n = v1.placeholder("float32", shape, "x"), v1.placeholder("int32", [], "n")
        outputs = [tf.identity(y).name for y in tf.nest.flatten(build(x, n))]
    return graph.as_graph_def(), outputs


@pytest.fixture
def exported(tmp_path):
    """Compares the results for each of the feeds, and returns the counts of the ONNX ops."""

    def compare(build, functional=True, shape=(None, None), feeds=FEEDS):
        graph_def, outputs = built(build, functional, shape)
        steps = [(outputs, {f"{key}:0": x for key, x in each.items()}) for each in feeds]
        model, path = tfg_ir.load(graph_def), tmp_path / "model.onnx"
        names = {f"y{index}": name for index, name in enumerate(outputs)}
        _, counts = export_and_run(model, path, feeds[0], inputs=["x", "n"], outputs=names)
        session = open_session(str(path))
        for each, expected in zip(feeds, run_graph(graph_def, steps)):
            for want, got in zip(expected, session.run(list(names), each_array(each)), strict=True):
                np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)
        return counts

    return compare


def each_array(feeds):
    return {key: np.asarray(x) for key, x in feeds.items()}


def has_sequences(counts):
    return any("Sequence" in op for op in counts)


both_versions = pytest.mark.parametrize("functional", [True, False], ids=["v2", "v1"])


@both_versions
def test_nested_branches_capture_and_differ_in_shape(exported, functional):
    def build(x, n):
        def inner():
            return tf.cond(n > 2, lambda: x * 2, lambda: x[:1])

        return tf.cond(n > 0, inner, lambda: tf.zeros([1, 1]))

    assert exported(build, functional)["If"] == 2


def test_an_index_out_of_range_takes_the_last_branch(exported):
    exported(lambda x, n: tf.switch_case(n, [lambda k=k: x + k for k in range(3)]))


def test_a_case_of_many_branches_does_not_nest_deeply(exported):
    exported(lambda x, n: tf.switch_case(n * 13, [lambda k=k: x * (k + 2) for k in range(40)]))


def test_conditions_that_are_not_bool_scalars(exported):
    def build(x, n):
        spec = tf.TensorSpec([None, None])
        then, otherwise = (tf.function(f).get_concrete_function(spec) for f in (tf.sin, tf.cos))
        unranked = tf.cond(n < 2, lambda: tf.cast(n, "float32"), lambda: x[: n - 3])
        for condition in (n, tf.cast(n, "float32") / 4, tf.zeros([tf.abs(n)]), unranked):
            yield raw.If(
                cond=condition, input=[x], Tout=["float32"], then_branch=then, else_branch=otherwise
            )

    exported(lambda x, n: list(build(x, n)))


@both_versions
def test_a_guard_around_an_assert_vanishes(exported, functional):
    def build(x, n):
        with tf.control_dependencies([v1.assert_less(n, 100)]):
            return x + 1

    assert exported(build, functional) == {"Add": 1}


@both_versions
@pytest.mark.parametrize(
    ("start", "test", "step"),
    [(0, tf.less, 1), (-3, tf.less_equal, 2), (7, tf.greater, -3), (2, tf.greater_equal, -1)],
)
def test_a_counted_loop_tests_no_condition(exported, functional, start, test, step):
    def build(x, n):
        def body(i, y):
            return (i + step, y * 0.5 + tf.cast(i, "float32"))

        return tf.while_loop(lambda i, _: test(i, n), body, [start, x])

    counts = exported(build, functional)
    assert counts["Loop"] == 1
    assert not any(op.startswith(("Less", "Greater")) for op in counts)


def test_a_loop_whose_limit_is_the_largest_integer(exported):
    def build(x, n):
        def goes_on(i, total):
            return (i < tf.int64.max) & (total < 20)

        return tf.while_loop(goes_on, lambda i, total: (i + 2, total + 5), [tf.cast(n, "int64"), 0])

    exported(build)


def test_an_empty_batch_is_flattened(exported):
    feeds = [{"x": np.ones((rows, 2, 3), "float32"), "n": np.int32(0)} for rows in (4, 0)]
    exported(lambda x, n: tf.reshape(x, [tf.shape(x)[0], -1]), shape=[None] * 3, feeds=feeds)


def test_the_gradient_of_a_small_network(exported):
    def build(x, n):
        hidden = tf.concat([tf.tanh(x), tf.nn.relu(x[:, 1:])], 1)
        return tf.gradients(tf.sigmoid(hidden) ** 2, x)

    exported(build)


@both_versions
def test_nested_loops_whose_variables_change_shape(exported, functional):
    def build(x, n):
        def doubled(i, y):
            def grow(y):
                return [tf.concat([y, y + 1], 0)]

            (y,) = tf.nest.flatten(
                tf.while_loop(lambda y: tf.size(y) < 20 * i, grow, [y], free[1:])
            )
            return i + 1, y[1:]

        free = [tf.TensorShape([]), tf.TensorShape([None, None])]
        return tf.while_loop(lambda i, _: i < n, doubled, [0, tf.ones([2, 2]) * x[0, 0]], free)

    exported(build, functional)


def test_for(exported):
    def build(x, n):
        body = tf.function(lambda i, y: y * 2 + tf.cast(i, "float32"))
        body = body.get_concrete_function(tf.TensorSpec([], "int32"), tf.TensorSpec([None, None]))
        bounds = [(-2, n, 2), (5, n, -3), (n, n, 0), (0, 3, 1)]
        return [raw.For(start=a, limit=z, delta=d, input=[x], body=body) for a, z, d in bounds]

    exported(build)


def test_complex_values_pass_through(exported):
    def build(x, n):
        def swap(z):
            return tf.complex(tf.math.imag(z) + 1, tf.math.real(z))

        def body(i, z):
            return (i + 1, tf.cond(i < 2, lambda: swap(z), lambda: z))

        _, z = tf.while_loop(lambda i, _: i < n, body, [0, tf.complex(x, -x)])
        return tf.math.real(z), tf.math.imag(z)

    exported(build)


@both_versions
@pytest.mark.parametrize("shape", [(None, None), (None, 3)])
def test_map_and_scan_give_scan_outputs(exported, functional, shape):
    def build(x, n):
        return tf.map_fn(tf.sin, x), tf.scan(tf.add, x, tf.zeros_like(x[0]))

    counts = exported(build, functional, shape)
    assert not has_sequences(counts)
    assert not {"ScatterND", "ScatterElements", "Less"} & set(counts)


@both_versions
def test_nested_maps_and_a_reversed_scan(exported, functional):
    def build(x, n):
        nested = tf.map_fn(lambda row: tf.map_fn(lambda y: y * row, row), x)
        return nested, tf.scan(lambda total, row: total * 2 + row, x, reverse=True)

    assert not has_sequences(exported(build, functional))


@both_versions
def test_a_loop_that_stops_early_leaves_zeros(exported, functional):
    def build(x, n):
        def body(i, total, items):
            return i + 1, total + x[i, 0], items.write(i, x[i] + total)

        items = tf.TensorArray("float32", tf.shape(x)[0], element_shape=[3])

        def test(i, total, _):
            return (i < n) & (total > -1.1)

        i, _, items = tf.while_loop(test, body, [0, 0.0, items])
        return i, items.stack()

    counts = exported(build, functional)
    assert not has_sequences(counts)
    assert "ScatterND" not in counts


@pytest.mark.parametrize("length", [tf.abs, lambda n: 4], ids=["whole", "part"])
def test_no_iteration_keeps_the_declared_sizes(exported, length):
    def build(x, n):
        items = raw.TensorListReserve(
            element_shape=tf.shape(x), num_elements=length(n), element_dtype="float32"
        )

        def body(i, items):
            return (i + 1, raw.TensorListSetItem(input_handle=items, index=i, item=x))

        _, items = tf.while_loop(lambda i, _: i < tf.abs(n), body, [0, items])
        return raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype="float32")

    assert not has_sequences(exported(build))


@both_versions
def test_a_loop_reads_what_it_wrote(exported, functional):
    def build(x, n):
        items = tf.TensorArray("float32", 6, clear_after_read=False).write(0, x).write(1, x * x)

        def body(i, items):
            return (i + 1, items.write(i, items.read(i - 1) + items.read(i - 2)))

        return tf.while_loop(lambda i, _: i < 6, body, [2, items])[1].stack()

    exported(build, functional)


@both_versions
def test_an_array_that_grows_in_a_branch(exported, functional):
    def build(x, n):
        def body(i, items):
            def write():
                return items.write(items.size(), x[i])

            return i + 1, tf.cond(x[i, 0] > 0, write, lambda: items)

        items = tf.TensorArray("float32", 0, dynamic_size=True)
        _, items = tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, [0, items])
        return items.stack(), items.size()

    assert not has_sequences(exported(build, functional))


@both_versions
def test_arrays_outside_any_loop(exported, functional):
    def build(x, n):
        rows = tf.TensorArray("float32", tf.shape(x)[0], clear_after_read=False).unstack(x)
        some = tf.TensorArray("float32", 3).scatter([2, 0], x[:2]).write(1, rows.read(1))
        return rows.gather([1, 0]), some.stack(), some.size()

    assert not has_sequences(exported(build, functional))


@both_versions
def test_elements_of_different_shapes_need_a_sequence(exported, functional):
    def build(x, n):
        items = tf.TensorArray("float32", 3, infer_shape=False, clear_after_read=False)

        def body(i, items):
            return (i + 1, items.write(i, x[:i]))

        _, items = tf.while_loop(lambda i, _: i < 3, body, [0, items])
        parts = tf.TensorArray("float32", 2, infer_shape=False).split(x, [1, tf.shape(x)[0] - 1])
        return items.concat(), items.read(2), parts.read(1)

    assert has_sequences(exported(build, functional))


@pytest.mark.parametrize("is_ragged", [False, True], ids=["dense", "sequence"])
def test_every_list_op(exported, is_ragged):
    def build(x, n):
        dtype, spec = {"element_dtype": "float32"}, {"element_shape": [-1]}

        def stack(items):
            return list_ops.tensor_list_stack(items, **dtype)

        items = list_ops.tensor_list_from_tensor(x, **spec)
        if is_ragged:
            items = list_ops.tensor_list_push_back(items, x[:, 0])
            items, column = list_ops.tensor_list_pop_back(items, **dtype)
            yield column
        longer = raw.TensorListResize(input_handle=items, size=tf.shape(x)[0] + 2)
        yield stack(longer)
        yield list_ops.tensor_list_get_item(longer, tf.shape(x)[0], **dtype)
        yield list_ops.tensor_list_gather(longer, [tf.shape(x)[0], 1], **dtype)
        yield list_ops.tensor_list_concat(items, **dtype)
        yield stack(list_ops.tensor_list_scatter(x[:2], [tf.shape(x)[0], 1], input_handle=items))
        yield stack(list_ops.tensor_list_scatter(x[:2], [1, 0], **spec))
        yield stack(list_ops.tensor_list_set_item(items, 7, x[0], True))
        yield stack(tf.add_n([items, raw.ZerosLike(x=items), items]))
        yield list_ops.tensor_list_length(longer)
        yield tf.reshape(list_ops.tensor_list_element_shape(items, tf.int32), [1])
        empty = raw.TensorListResize(input_handle=items, size=0)
        yield list_ops.tensor_list_stack(empty, element_shape=[3], **dtype)

    assert has_sequences(exported(lambda x, n: list(build(x, n)))) == is_ragged


def test_an_element_may_be_replaced_by_one_of_another_shape(exported):
    items = partial(tf.TensorArray, "float32", 2, infer_shape=False)
    exported(lambda x, n: items().write(0, x[:1, :2]).write(1, x).write(0, x * 2).stack())


def test_a_sequence_may_hold_several_ranks(exported):
    def build(x, n):
        items = tf.TensorArray("float32", 2, infer_shape=False).write(0, x).write(1, x[0])
        return tf.shape(items.read(tf.abs(n) % 2))

    exported(build)


def test_two_lists_meet(exported):
    def build(x, n):
        rows = tf.TensorArray("float32", 2).write(0, x[0])
        columns = tf.TensorArray("float32", 3).write(1, x[:, 0])
        return tf.cond(n > 0, lambda: rows, lambda: columns).stack()

    assert not has_sequences(exported(build))


def test_rows_of_strings(exported):
    exported(
        lambda x, n: tf.equal(tf.map_fn(lambda row: row[::-1], tf.where(x > 0, "a", "b")), "a")
    )


def test_lists_of_complex_numbers(exported):
    def build(x, n):
        z = tf.scan(tf.multiply, tf.complex(x, x + 1))
        return tf.math.real(z), tf.math.imag(z)

    assert not has_sequences(exported(build, shape=(None, 3)))


def test_a_map_over_ragged_rows(exported):
    def build(x, n):
        rows = tf.RaggedTensor.from_row_splits(x, [0, 1, 1, tf.shape(x)[0]], validate=False)
        nested = tf.RaggedTensor.from_row_splits(rows, [0, 2, 3], validate=False)
        for ragged in (rows, nested):
            mapped = tf.map_fn(lambda row: row * 2, ragged)
            yield mapped.flat_values, mapped.nested_row_splits

    exported(lambda x, n: list(build(x, n)), shape=(None, 3))


def test_an_empty_shape_in_an_old_graph_is_a_scalars_unless_it_cannot_be(tmp_path):
    graph_def, outputs = built(
        lambda x, n: v1.while_loop(lambda y: y < 9, lambda y: y + n, [n]), False
    )
    graph_def.versions.producer = 21
    model, path = tfg_ir.load(graph_def), tmp_path / "model.onnx"
    found, _ = export_and_run(model, path, {"n": np.int32(4)}, inputs=["n"], outputs=outputs)
    assert [*found.values()] == [12]
    graph_def, outputs = built(lambda x, n: x @ x, shape=None)
    graph_def.versions.producer = 21
    graph_def.node[0].attr["shape"].shape.unknown_rank = False
    with pytest.raises(ExportError, match="its rank is unknown"):
        tfg_ir.load(graph_def).export(path, inputs=["x"], outputs=outputs)


def test_gradients_push_and_pop_through_loops_and_branches(exported):
    def build(x, n):
        def body(i, y):
            return i + 1, tf.cond(i < 1, lambda: tf.sin(y * y), lambda: y * tf.cos(y))

        _, y = tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, tf.sin(y) * y), [0, x])
        return tf.gradients(y + body(n, x)[1], x)

    exported(build)


def test_calls_that_share_a_seed_draw_apart(tmp_path):
    def build(x, n):
        draw = tf.function(lambda y: tf.random.uniform([8], seed=1) + y)

        def test(i, y):
            return tf.random.uniform([], seed=2) < 0.5

        loop = tf.while_loop(test, lambda i, y: (i + 1, draw(y)), [0, tf.zeros([8])])
        return draw(x[0, 0]), draw(x[0, 0]), loop

    graph_def, outputs = built(build)
    found, _ = export_and_run(
        tfg_ir.load(graph_def),
        tmp_path / "model.onnx",
        FEEDS[0],
        inputs=["x", "n"],
        outputs=outputs,
    )
    first, second, count, total = found.values()
    assert (first != second).all()
    assert ((total >= 0) & (total <= count)).all()


def test_a_node_named_after_its_function(exported):
    @function.Defun(tf.float32)
    def noisy(y):
        return y + tf.floor(tf.random.uniform([], seed=1))  # The seed keeps it from being inlined.

    exported(lambda x, n: noisy(x) * noisy(x + 1))


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed, tmp_path):
    check(seed, tmp_path)


def test_recursion_is_refused(tmp_path):
    graph_def, outputs = built(lambda x, n: tf.function(lambda y: tf.function(tf.sin)(y))(x))
    for callee in graph_def.library.function:
        for node in callee.node_def:
            if "f" in node.attr:
                node.attr["f"].func.name = callee.signature.name
    with pytest.raises(ExportError, match="it is recursive"):
        tfg_ir.load(graph_def).export(tmp_path / "model.onnx", outputs=outputs)
