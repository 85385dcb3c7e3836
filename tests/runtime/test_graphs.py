"""Whole graphs give what TensorFlow gives: control flow, containers, state and random numbers."""

import numpy as np
import pytest
import tensorflow as tf
from support.pipelines import run_passes
from support.sessions import control_flow, new_session

import tfg_ir
from tfg_ir.errors import EvaluationError

v1, raw = tf.compat.v1, tf.raw_ops
X = np.arange(6, dtype=np.float32).reshape(3, 2) - 2


@pytest.fixture(params=["frames", "functions", "regions"])
def style(request):
    with control_flow(request.param != "frames"):
        yield request.param


def in_tensorflow(graph, feeds, names):
    with new_session(graph) as session:
        session.run(v1.tables_initializer())
        return session.run(names, feeds)


def assert_agrees(build, counts=(3,), style=None):
    """`build` takes a float32[3, 2] and an int32, and gives a list of tensors."""
    with tf.Graph().as_default() as graph:
        built = build(v1.placeholder("float32", [3, 2], "x"), v1.placeholder("int32", [], "n"))
        names = [tf.identity(tensor).name for tensor in built]
        model = tfg_ir.load(graph.as_graph_def())
        if style == "regions":
            run_passes(model.module, "tfg-functional-to-region")
            assert any(op.kind.name.endswith("Region") for op in model.graph)
        for count in counts:
            feeds = {"x:0": X, "n:0": count}
            actual = model.run(feeds, names)
            for name, want in zip(names, in_tensorflow(graph, feeds, names)):
                got = actual[name]
                assert got.shape == np.shape(want), name
                if got.dtype.kind in "Oiub":
                    assert got.tolist() == np.asarray(want, got.dtype).tolist(), name
                else:
                    np.testing.assert_allclose(got.astype(float), np.float64(want), 1e-5, 1e-5)


def count_to(n, body, start):
    step = lambda i, y: (i + 1, body(i, y))  # noqa: E731
    return tf.while_loop(lambda i, _: i < n, step, [0, start], parallel_iterations=1)[1]


def test_nested_branches(style):
    def build(x, n):
        inner = lambda: tf.cond(n > 2, lambda: x * 2, lambda: tf.ones([3, 2]))  # noqa: E731
        chosen = tf.switch_case(n, [lambda: x, lambda: -x], default=lambda: x + 7)
        return [tf.cond(n > 0, inner, lambda: x - 1), chosen]

    assert_agrees(build, (0, 1, 3, -1), style)


def test_loops_in_branches_in_loops(style):
    def build(x, n):
        def iteration(i, y):
            looped = lambda: count_to(i, lambda j, z: count_to(j, lambda _, w: w + x, z), y)  # noqa: E731
            return tf.cond(tf.equal(i % 2, 1), looped, lambda: y * 0.5)

        dead_or_not = tf.cond(
            n > 2, lambda: count_to(n, iteration, count_to(2, iteration, x)), lambda: -x
        )
        return [count_to(n, iteration, x), dead_or_not]

    assert_agrees(build, (0, 1, 6), style)


def test_tensor_arrays(style):
    def build(x, n):
        growing = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=[3, 2])
        written = count_to(n, lambda i, array: array.write(i, x * tf.cast(i, "float32")), growing)
        uneven = lambda: tf.TensorArray("float32", 2, infer_shape=False).split(x, [1, 2])  # noqa: E731
        scattered = tf.TensorArray("float32", 3).scatter([2, 0, 1], x)
        results = [written.stack(), written.size(), uneven().concat(), uneven().read(1)]
        return [*results, scattered.gather([1, 2]), tf.scan(tf.add, x), tf.map_fn(tf.square, x)]

    assert_agrees(build, (0, 300), style)


def test_gradient_of_a_loop(style):
    build = lambda x, n: tf.gradients(count_to(n, lambda _, y: tf.tanh(y * x), x), x)  # noqa: E731
    assert_agrees(build, (0, 3), style)


def test_variables_change_in_order(style):
    def build(x, n):
        handle = raw.VarHandleOp(dtype="float32", shape=[3, 2], shared_name="v")
        read = lambda: raw.ReadVariableOp(resource=handle, dtype="float32")  # noqa: E731

        def iteration(i, y):
            with tf.control_dependencies([y]):
                update = raw.ResourceScatterAdd(resource=handle, indices=[i % 3], updates=1.0)
            with tf.control_dependencies([update]):
                return y + read()

        with tf.control_dependencies([raw.AssignVariableOp(resource=handle, value=x)]):
            total = count_to(n, iteration, tf.identity(x))
        with tf.control_dependencies([total]):
            return [total, raw.ResourceGather(resource=handle, indices=[2], dtype="float32")]

    assert_agrees(build, (0, 4), style)


def test_reference_variables():
    def build(x, n):
        variable = raw.VariableV2(shape=[3, 2], dtype="float32")
        updated = raw.AssignAdd(ref=raw.Assign(ref=variable, value=x + 0), value=x * x)
        updated = raw.StridedSliceAssign(
            ref=updated, begin=[2], end=[0], strides=[1], value=[5.0, 6.0], shrink_axis_mask=1
        )
        return [raw.ScatterUpdate(ref=updated, indices=[1], updates=[[8.0, 9.0]]) + 1]

    assert_agrees(build)


def test_lists_and_optionals():
    def build(x, n):
        common = {"element_dtype": "float32", "element_shape": [2]}
        items = raw.EmptyTensorList(max_num_elements=-1, **common)
        for row in tf.unstack(x):
            items = raw.TensorListPushBack(input_handle=items, tensor=row)
        items, last = raw.TensorListPopBack(input_handle=items, **common)
        longer = raw.TensorListResize(input_handle=items, size=4)
        held = tf.experimental.Optional.from_value(x)
        return [
            last,
            raw.TensorListStack(input_handle=longer, **common),
            raw.TensorListGetItem(input_handle=longer, index=n, **common),
            raw.TensorListElementShape(input_handle=longer, shape_type="int64"),
            held.has_value(),
            held.get_value(),
        ]

    assert_agrees(build)


def test_tables():
    def build(x, n):
        pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([4, 5], "int64"))
        fixed = tf.lookup.StaticVocabularyTable(pairs, num_oov_buckets=7)
        mutable = tf.lookup.experimental.MutableHashTable("int32", "float32", [-1.0, -2.0])
        with tf.control_dependencies([mutable.insert([1, 3, 5], x)]):
            found = [mutable.lookup([[n, 4]]), mutable.size()]
        return [fixed.lookup(tf.constant([["b", "unknown"]])), *found]

    assert_agrees(build)


def test_a_single_example():
    example = tf.train.Example()
    example.features.feature["ids"].int64_list.value.extend([-3, 2**40])

    def build(x, n):
        parsed = raw.ParseSingleExample(
            serialized=example.SerializeToString(),
            dense_defaults=[tf.constant([0.5])],
            num_sparse=1,
            sparse_keys=["ids"],
            dense_keys=["absent"],
            sparse_types=["int64"],
            dense_shapes=[[1]],
        )
        return [part[0] for part in parsed]

    assert_agrees(build)


def test_calls_and_for():
    from tensorflow.python.framework import function
    from tensorflow.python.ops import functional_ops

    legacy = function.Defun(tf.int32, tf.float32, func_name="legacy")(
        lambda i, y: y + tf.cast(i, "float32")
    )

    def build(x, n):
        return [tf.function(tf.exp)(x), legacy(n, x), *functional_ops.For(1, n, 2, [x], legacy)]

    assert_agrees(build, (1, 6))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_seeded_random_numbers_are_tensorflows(dtype):
    def build(x, n):
        shape, random = [7, 3], tf.random
        results = [random.uniform(shape, -4, 9, "int64", seed=2)]
        results += [random.stateless_uniform(shape, [n, -5], 0, 9, "int32")]
        results += [random.stateless_uniform(shape, [n, 1], None, None, "uint32")]
        results += [raw.StatelessRandomNormal(shape=shape, seed=[n, 1], dtype=dtype)]
        for name in ("uniform", "normal", "truncated_normal"):
            results.append(getattr(random, name)(shape, dtype=dtype, seed=1))
            results.append(getattr(random, f"stateless_{name}")(shape, [n, 8], dtype=dtype))
        drawn = count_to(n, lambda _, y: y * 2 + random.uniform(tf.shape(y), seed=3), x)
        return [*results, drawn, random.uniform(shape, dtype="float16", seed=1)]

    assert_agrees(build)


def test_seeded_choices_are_tensorflows():
    def build(x, n):
        boxes, image = [[[0.1, 0.2, 0.7, 0.9], [0.0, 0.0, 0.3, 0.2]]], tf.image
        results = [tf.random.categorical(x, 9, seed=1), tf.random.shuffle(tf.range(20), seed=2)]
        results += [tf.random.stateless_categorical(x, 5, [n, 1], "int32")]
        results += [tf.random.experimental.stateless_shuffle(tf.tile(x, [4, 1]), [n, 1])]
        for share in (0.0, 0.5, 1.0):
            options = {"min_object_covered": share, "area_range": [0.05, 0.6]}
            results += image.sample_distorted_bounding_box([40, 57, 3], boxes, 3, **options)
            results += image.stateless_sample_distorted_bounding_box(
                [90, 31, 3], boxes, [n, 2], **options
            )
        return [*results, count_to(n, lambda _, y: tf.random.shuffle(y, seed=5), tf.range(9))]

    assert_agrees(build, (0, 3))


def test_ragged_tensors_as_variants():
    def build(x, n):
        rows = tf.RaggedTensor.from_row_lengths(x, [2, 0, 1])
        nested = tf.RaggedTensor.from_row_lengths(rows, [1, 2])
        doubled = tf.map_fn(lambda row: row * 2, nested)
        spec = tf.RaggedTensorSpec([None], "int32", 0)
        ranges = tf.map_fn(tf.range, tf.range(n), fn_output_signature=spec)
        sums = tf.map_fn(tf.reduce_sum, rows, fn_output_signature="float32")
        return [doubled.to_tensor(), ranges.to_tensor(), sums]

    assert_agrees(build, (1, 4))


def test_anonymous_tables_and_the_first_list_concat():
    def build(x, n):
        table = raw.AnonymousMutableHashTable(key_dtype="int32", value_dtype="float32")
        filled = raw.LookupTableInsertV2(table_handle=table, keys=[3], values=[1.5])
        with tf.control_dependencies([filled]):
            found = raw.LookupTableFindV2(table_handle=table, keys=[n, 9], default_value=0.0)
        items = raw.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=[1, 2])
        joined = raw.TensorListConcat(input_handle=items, element_dtype="float32")
        return [found, *joined, raw.Empty(shape=[n], dtype="int32", init=True)]

    assert_agrees(build)


def test_parallel_stack():
    assert_agrees(lambda x, n: [tf.parallel_stack([x, x * 2])])


def test_the_batch_norm_that_only_old_graphs_may_have():
    graph = tfg_ir.Graph()
    b = graph.builder()
    x, moments = b.const(X.reshape(1, 1, 3, 2)), map(b.const, np.abs(X[[0, 1, 2, 0]]))
    options = {"variance_epsilon": 0.1, "scale_after_normalization": True}
    b.BatchNormWithGlobalNormalization(x, *moments, name="y", **options)
    model = tfg_ir.Model(graph)
    old = v1.GraphDef.FromString(model.to_proto("graphdef").SerializeToString())
    old.versions.producer = 8
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(old, name="")
        expected = in_tensorflow(imported, {}, "y:0")
    np.testing.assert_allclose(model.run({}, "y")["y"], expected, 1e-5)


def test_the_buckets_that_tensorflow_no_longer_computes():
    graph = tfg_ir.Graph()
    b = graph.builder()
    x = b.const(np.float32([-1, 0, 0.5, 9, 2]))
    b.BoostedTreesBucketize([x], [b.const(np.float32([0, 2, 4]))], name="bucket")
    assert tfg_ir.Model(graph).run({}, "bucket")["bucket"].tolist() == [0, 0, 1, 2, 1]


def test_a_failed_assertion_names_its_node():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder("int32", [], "x")
        with tf.control_dependencies([raw.Assert(condition=x > 0, data=["low", x], name="guard")]):
            tf.identity(x, "y")
    model = tfg_ir.load(graph.as_graph_def())
    assert model.run({"x": 1}, "y") == {"y": 1}
    with pytest.raises(EvaluationError, match=r"'guard': Assert: .*low.*-4"):
        model.run({"x": -4}, "y")
