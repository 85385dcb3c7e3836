"""A SavedModel's signatures and inputs are edited, and both of TensorFlow's loaders follow."""

import re

import numpy as np
import pytest
import tensorflow as tf
from support.freezing import run_saved_model, save_module, save_session, weights

import tfg_ir
from tfg_ir.bundle.object_graph import EXTRACTED

X, WORDS = np.float32([[1, -2, 3]]), np.array([b"b"], object)
KERNEL, LARGE = weights(3, 2), weights(64, 64)
HIDDEN = X @ KERNEL


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A model with a variable, two tables, an asset, and a batch of 1 baked into a shared layer."""
    folder = tmp_path_factory.mktemp("signatures")
    (folder / "words.txt").write_text("a\nb\n")
    root = tf.Module()
    root.kernel, root.calls = tf.Variable(KERNEL, name="kernel"), tf.Variable(0.0, name="calls")
    root.file = tf.saved_model.Asset(str(folder / "words.txt"))
    words = tf.lookup.TextFileInitializer(root.file, tf.string, -2, tf.int64, -1)
    root.table = tf.lookup.StaticHashTable(words, -1)
    pairs = tf.lookup.KeyValueTensorInitializer(["b"], tf.constant([7], tf.int64))
    root.other = tf.lookup.StaticHashTable(pairs, -1)
    x, flag = tf.TensorSpec([1, 3], name="x"), tf.TensorSpec([], tf.bool, "flag")

    def traced(*specs):
        return tf.function(input_signature=specs, autograph=False)

    @traced(x)
    def layer(x):
        tf.debugging.assert_all_finite(x, "x")
        return tf.reshape(tf.matmul(x, root.kernel, name="product"), [1, 2])

    @traced(x)
    def serve(x):
        hidden = tf.identity(layer(x), name="hidden")
        return {"y": hidden * 2, "z": hidden + 1}

    @traced(x, flag)
    def branch(x, flag):
        offset = tf.reduce_max(tf.constant(LARGE) * tf.reduce_max(x))
        return {"y": tf.cond(flag, lambda: layer(x) + offset, lambda: -layer(x))}

    @traced(tf.TensorSpec([1], tf.string, "words"))
    def look_up(words):
        found = root.table.lookup(words) + 10 * root.other.lookup(words)
        return {"ids": found, "text": tf.io.read_file(root.file)}

    @traced(x)
    def composite(x):
        return {"sparse": tf.sparse.from_dense(x), "ragged": tf.RaggedTensor.from_tensor(x)}

    @traced(x)
    def count(x):
        root.calls.assign_add(1.0)
        return {"y": tf.identity(layer(x), name="counted") * root.calls}

    root.__call__, root.layer = serve, layer
    served = {"branch": branch, "look_up": look_up, "composite": composite, "count": count}
    tf.saved_model.save(root, str(folder / "m"), {"serving_default": serve, **served})
    return folder / "m"


class Loaded:
    """A model in both loaders. Making one checks that it has kept its objects."""

    def __init__(self, path):
        self.path, self.root = path, tf.saved_model.load(str(path))
        assert sorted(self.root.signatures) == sorted(
            tfg_ir.load(path).bundle.metagraph().callable_signatures
        )
        np.testing.assert_array_equal(self.root.kernel, KERNEL)
        np.testing.assert_allclose(self.root(X)["y"], 2 * HIDDEN, 1e-5)
        assert self.root.layer(X).shape == (1, 2)

    def check(self, key, feeds, **expected):
        eager = self.root.signatures[key](**{name: tf.constant(v) for name, v in feeds.items()})
        for results in (eager, *run_saved_model(self.path, [feeds], key)):
            assert results.keys() == expected.keys()
            for name, value in expected.items():
                if isinstance(value, bytes):
                    assert np.array(results[name]).item() == value
                else:
                    np.testing.assert_allclose(results[name], np.asarray(value), 1e-5, strict=False)
                    assert np.shape(results[name]) == np.shape(value)


def saved(model, path):
    assert model.save(path) == []
    return Loaded(path)


def extracted(path):
    return [name for name in tfg_ir.load(path).functions if name.startswith(EXTRACTED)]


def test_signatures_are_renamed_and_dropped(tfg, source, tmp_path):
    out = tmp_path / "out"
    swap = "--rename-signature serving_default=look_up --rename-signature look_up=serving_default"
    status, text, _ = tfg("edit", source, "-o", out, *swap.split(), "--drop-signature", "branch")
    assert status == 0
    assert "signatures renamed  2" in text
    loaded = Loaded(out)
    loaded.check("look_up", {"x": X}, y=2 * HIDDEN, z=HIDDEN + 1)
    loaded.check("serving_default", {"words": WORDS}, ids=[71], text=b"a\nb\n")
    model, original = tfg_ir.load(out), tfg_ir.load(source)
    assert "branch" not in model.signatures
    assert "branch_x" not in model.graph
    assert extracted(out) == []
    gone = original.functions.keys() - model.functions.keys()
    assert len(gone) == 4  # the wrapper, the function and its two branches
    assert all("branch" in name or "cond" in name for name in gone)


@pytest.mark.parametrize("key", ["a/b:0", "class", "1st"])
def test_keys_are_renamed(source, tmp_path, key):
    names = {"branch/x": key, "flag": "Z", "serving_default/y": "z", "z": "y", "words": "w"}
    loaded = saved(tfg_ir.load(source).edit(rename=names), tmp_path / "out")
    loaded.check("branch", {key: X, "Z": False}, y=-HIDDEN)
    if key == "class":
        loaded.check("serving_default", {"x": X}, z=2 * HIDDEN, y=HIDDEN + 1)
        loaded.check("look_up", {"w": WORDS}, ids=[71], text=b"a\nb\n")


def test_sparse_and_ragged_outputs_keep_their_types(source, tmp_path):
    model = tfg_ir.load(source).edit(rename={"sparse": "a", "ragged": "b"})
    model = model.with_signature(inputs=["a"], outputs={"same": "a"}, signature="echo")
    signatures = saved(model, tmp_path / "out").root.signatures
    results = signatures["composite"](x=tf.constant(X))
    assert results["b"].to_list() == X.tolist()
    echoed = signatures["echo"](a=results["a"])["same"]
    np.testing.assert_array_equal(tf.sparse.to_dense(echoed), X)


def test_a_signature_ends_or_starts_inside_a_function(tfg, source, tmp_path):
    first, out = tmp_path / "first", tmp_path / "out"
    flags = "--signature inner --inputs x --outputs p=product"
    assert tfg("convert", source, "-o", first, *flags.split()) == (0, "", "")
    flags = "--signature head --inputs h=hidden --outputs y"
    assert tfg("convert", first, "-o", out, *flags.split()) == (0, "", "")
    loaded = Loaded(out)
    loaded.check("inner", {"x": X}, p=HIDDEN)
    loaded.check("head", {"h": np.float32([[1, 2]])}, y=[[2, 4]])
    loaded.check("serving_default", {"x": X}, y=2 * HIDDEN, z=HIDDEN + 1)
    assert len(extracted(out)) == 2

    loaded.root.kernel.assign(2 * KERNEL)  # the signatures share the model's variables
    with tf.GradientTape() as tape:
        product = loaded.root.signatures["inner"](tf.constant(X))["p"]
    np.testing.assert_allclose(product, 2 * HIDDEN, 1e-5)
    np.testing.assert_array_equal(tape.gradient(product, loaded.root.kernel), np.tile(X.T, 2))

    back = tfg_ir.load(out).edit(drop_signature=["inner", "head"])
    original = tfg_ir.load(source)
    assert back.functions.keys() == original.functions.keys()
    assert [op.name for op in back.graph] == [op.name for op in original.graph]


def test_a_signature_that_starts_inside_keeps_the_writes(source, tmp_path):
    model = tfg_ir.load(source)
    call = model.signatures["count"].outputs["y"].name
    inner = f"{call.partition(':')[0]}/StatefulPartitionedCall/counted"
    model = model.with_signature(inputs={"h": inner}, outputs={"y": call}, signature="tail")
    saved(model, tmp_path / "out").check("tail", {"h": np.float32([[1, 2]])}, y=[[1, 2]])


def test_another_batch_size_leaves_the_traced_functions_alone(source, tmp_path):
    model = tfg_ir.load(source).edit(drop_signature=["composite", "branch"], batch="dynamic")
    assert any("such as '__call__', keep the inputs" in note for note in model.summary["notes"])
    loaded = saved(model, tmp_path / "any")
    many = np.tile(HIDDEN, [3, 1])
    loaded.check("serving_default", {"x": np.tile(X, [3, 1])}, y=2 * many, z=many + 1)
    assert loaded.root.signatures["serving_default"].structured_outputs["y"].shape[0] is None
    original = tfg_ir.load(source).functions
    traced = [name for name in original if "_layer_" in name or "_serve_" in name]
    again = tfg_ir.load(tmp_path / "any")
    assert all(str(again.functions[n]) == str(original[n]) for n in traced if "wrapper" not in n)

    # Nothing is rewritten without an edit, and a second edit takes the place of the first.
    assert again.to_bytes() == (tmp_path / "any" / "saved_model.pb").read_bytes()
    pairs = again.edit(batch=2)
    assert len(pairs.functions) == len(again.functions)
    loaded = saved(pairs, tmp_path / "pairs")
    loaded.check("look_up", {"words": np.tile(WORDS, 2)}, ids=[71, 71], text=b"a\nb\n")


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    """A model with no default signature, and one for each of three batch sizes."""
    root, path = tf.Module(), tmp_path_factory.mktemp("sized")
    root.kernel = tf.Variable(KERNEL)

    @tf.function(autograph=False)
    def serve(x):
        product = tf.matmul(x, root.kernel, name="product")
        return {"y": product if x.shape[0] is None else tf.reshape(product, [x.shape[0], -1])}

    sizes = {"one": 1, "eight": 8, "any": None}
    specs = {key: tf.TensorSpec([size, 3], name="x") for key, size in sizes.items()}
    traced = {key: serve.get_concrete_function(spec) for key, spec in specs.items()}
    tf.saved_model.save(root, str(path), traced)
    return path


def in_both_loaders(path, key, **feeds):
    eager = tf.saved_model.load(str(path)).signatures[key]
    return [eager(**feeds), *run_saved_model(path, [feeds], key)]


@pytest.mark.parametrize("edit", [{"batch": "dynamic"}, {"shape": {"x": [5, 3]}}])
def test_each_signature_has_a_batch_of_its_own(sized, tmp_path, edit):
    tfg_ir.load(sized).edit(**edit).save(tmp_path / "out")
    for key in ("one", "eight"):
        for results in in_both_loaders(tmp_path / "out", key, x=np.tile(X, [5, 1])):
            np.testing.assert_allclose(results["y"], np.tile(HIDDEN, [5, 1]), 1e-5)


def test_an_input_with_a_default_takes_any_shape_that_the_default_has(tmp_path):
    root = tf.Module()
    root.kernel = tf.Variable(KERNEL)

    @tf.function(input_signature=[tf.TensorSpec([1, 3], name="x")], autograph=False)
    def serve(x=tf.constant(X)):  # noqa: B008
        return {"y": tf.reshape(x @ root.kernel, [1, -1])}

    tf.saved_model.save(root, str(tmp_path / "m"), serve)
    model = tfg_ir.load(tmp_path / "m")
    assert model.graph["serving_default_x"].is_a("PlaceholderWithDefault")
    model.edit(batch="dynamic").save(tmp_path / "out")
    for results in in_both_loaders(tmp_path / "out", "serving_default", x=np.tile(X, [2, 1])):
        np.testing.assert_allclose(results["y"], np.tile(HIDDEN, [2, 1]), 1e-5)
    (unfed,) = run_saved_model(tmp_path / "out", [{}], "serving_default")
    np.testing.assert_allclose(unfed["y"], HIDDEN, 1e-5)
    with pytest.raises(tfg_ir.EditError, match="its default would not have the new shape"):
        model.edit(shape={"x": [2, 3]})


def test_a_placeholder_that_no_signature_meets_keeps_its_shape(tmp_path):
    def build(x):
        kernel = tf.Variable(KERNEL)
        kernel.assign(tf.compat.v1.placeholder(tf.float32, [3, 2], "new_kernel"))
        return {"y": tf.matmul(x, kernel)}

    model = tfg_ir.load(save_session(tmp_path / "m", build, {"x": X}))
    model = model.edit(batch=2).edit(batch=4)
    assert model.signatures["serving_default"].inputs["x"].shape == (4, 3)
    assert model.graph["new_kernel"].attrs["shape"] == (3, 2)


def test_the_names_of_a_new_signature_choose_among_the_old_ones(sized):
    model = tfg_ir.load(sized)
    with pytest.raises(tfg_ir.EditError, match="in each of the signatures") as refusal:
        model.with_signature(outputs=["product"])
    in_full = re.search("such as '(.*?)' for 'product' in 'any'", str(refusal.value))[1]
    call = model.signatures["one"].outputs["y"].name
    for names, shape in (
        ({"outputs": [in_full]}, (None, 3)),
        ({"inputs": ["x"], "outputs": [call]}, (1, 3)),
    ):
        assert (
            model.with_signature(**names).signatures["serving_default"].inputs["x"].shape == shape
        )


def test_a_new_signature_takes_its_keys_from_the_one_that_has_the_tensor(source):
    model = tfg_ir.load(source).edit(drop_signature=["serving_default", "branch"])
    assert list(
        model.with_signature(outputs=["counted"], signature="s").signatures["s"].inputs
    ) == ["x"]


def test_optimizing_does_not_count_as_an_edit_of_a_signature(source, tmp_path):
    model = tfg_ir.load(source).edit(rename={"x": "pixels"})
    model.optimize()
    saved(model, tmp_path / "out").check(
        "serving_default", {"pixels": X}, y=2 * HIDDEN, z=HIDDEN + 1
    )


def test_inference_strips_dropout_for_both_loaders(tmp_path):
    root = tf.Module()
    root.kernel = tf.Variable(KERNEL)
    root.serve = tf.function(lambda x: {"y": tf.nn.dropout(x @ root.kernel, 0.5)}, autograph=False)
    traced = root.serve.get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    tf.saved_model.save(root, str(tmp_path / "m"), traced)
    assert tfg_ir.load(tmp_path / "m").edit(inference=True).save(tmp_path / "out") == []
    for results in in_both_loaders(tmp_path / "out", "serving_default", x=X):
        np.testing.assert_allclose(results["y"], HIDDEN, 1e-5)


def test_a_shape_that_a_function_cannot_take_is_refused(source):
    with pytest.raises(tfg_ir.EditError, match=r"product.*MatMul"):
        tfg_ir.load(source).edit(shape={"serving_default_x": [1, 4]})


def test_an_input_is_set(source, tmp_path):
    model = tfg_ir.load(source).edit(set={"flag": True, "words": ["a"]})
    loaded = saved(model, tmp_path / "out")
    loaded.check("branch", {"x": X}, y=HIDDEN + 3 * LARGE.max())
    loaded.check("look_up", {}, ids=[-10], text=b"a\nb\n")
    assert not model.graph.find("If")
    assert (tmp_path / "out" / "saved_model.pb").read_bytes().count(LARGE.tobytes()) == 1


def test_an_edit_of_the_main_graph_reaches_an_extracted_function(source, tmp_path):
    tfg_ir.load(source).with_signature(outputs=["product"], signature="s").save(tmp_path / "first")
    model = tfg_ir.load(tmp_path / "first")
    product = model.graph.tensor(model.signatures["s"].outputs["product"].name)
    x = product.op.inputs[0]
    product.op.set_input(0, model.graph.builder().Neg(x))
    model.save(tmp_path / "out")
    Loaded(tmp_path / "out").check("s", {"x": X}, product=-HIDDEN)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--drop-signature serve", "no signature 'serve'; the signatures are: 'branch', "),
        ("--rename-signature serve=a", "no signature 'serve'"),
        ("--rename-signature branch=count", "'branch', since 'count' is taken"),
        ("--rename-signature branch=a --rename-signature count=a", "since 'a' is taken"),
        ("--rename-signature branch=", "cannot be empty"),
        ("--rename-signature branch=a --drop-signature branch", "both renamed and dropped"),
        ("--rename-signature branch=__saved_model_init_op", "for their own use"),
        ("--drop-signature __saved_model_init_op", "for their own use"),
        ("--rename flag=x", "cannot rename the key 'flag', since 'x' is taken"),
        ("--rename flag=", "cannot be empty"),
    ],
)
def test_refusals(tfg, source, tmp_path, flags, message):
    status, _, err = tfg("edit", source, "-o", tmp_path / "out", *flags.split())
    assert status == 1
    assert message in err
    assert not (tmp_path / "out").exists()


def test_the_last_signature_stays_and_a_new_one_needs_outputs(tfg, source, tmp_path):
    model = tfg_ir.load(source)
    with pytest.raises(tfg_ir.EditError, match="cannot drop every signature"):
        model.edit(drop_signature=list(model.bundle.metagraph().callable_signatures))
    with pytest.raises(tfg_ir.EditError, match="for their own use"):
        model.with_signature(outputs=["y"], signature="__saved_model_init_op")
    assert tfg("convert", source, "-o", tmp_path / "out", "--signature", "a").status == 2


def test_tensorflow_1_with_two_metagraphs(tmp_path):
    def build(x):
        hidden = tf.matmul(x, tf.Variable(KERNEL), name="hidden")
        return {"y": tf.multiply(hidden, 2.0, name="doubled")}

    model = tfg_ir.load(save_session(tmp_path / "one", build, {"x": X}))
    model = model.with_signature(inputs=["x"], outputs={"h": "hidden"}, signature="inner")
    training = model.bundle.metagraph().copy()
    training.proto.meta_info_def.tags[:] = ["train"]
    training.rename_signatures({"inner": None})
    model.bundle.metagraphs.append(training)
    model = model.edit(drop_signature="serving_default", rename_signature={"inner": "embed"})
    model.save(tmp_path / "out")
    assert "doubled" not in model.graph
    assert model.select("train").signatures == {}
    eager = tf.saved_model.load(str(tmp_path / "out"), ["serve"]).signatures["embed"]
    (session,) = run_saved_model(tmp_path / "out", [{"x": X}], "embed")
    for results in (eager(x=tf.constant(X)), session):
        np.testing.assert_allclose(results["h"], HIDDEN, 1e-5)


def test_a_key_is_named_with_its_signature(sized, tmp_path):
    signatures = tfg_ir.load(sized).edit(shape={"one/x": [5, 3]}).signatures
    assert [signatures[key].inputs["x"].shape for key in ("one", "eight")] == [(5, 3), (8, 3)]

    def build(x):
        return {"y": x + tf.compat.v1.placeholder_with_default(X, [1, 3], "offset")}

    model = tfg_ir.load(save_session(tmp_path / "m", build, {"x": X}))
    model = model.edit(rename={"serving_default/x": "offset"})
    (note,) = model.edit(set={"offset": 0}).summary["notes"]
    assert note.endswith("the node, and 'serving_default/offset' is the key")
    model.edit(set={"serving_default/offset": 1}).save(tmp_path / "out")
    for results in in_both_loaders(tmp_path / "out", "serving_default"):
        np.testing.assert_array_equal(results["y"], X + 1)


def test_a_new_signature_keeps_the_keys_of_its_inputs(source, tmp_path):
    model = tfg_ir.load(source).with_signature(outputs=["z", "ids"], signature="s")
    assert sorted(model.signatures["s"].inputs) == ["words", "x"]
    path = save_session(tmp_path / "m", lambda x: {"y": tf.negative(x, "minus")}, {"x": X})
    model = tfg_ir.load(path)
    model.graph.tensor(model.signatures["serving_default"].inputs["x"].name).op.rename("in")
    added = model.with_signature(outputs=["minus"], signature="s")
    assert list(added.signatures["s"].inputs) == ["x"]
    (note,) = model.with_signature(outputs=["minus"]).save(tmp_path / "out")
    assert note.startswith("tf.saved_model.load refuses the input 'in'")
    with pytest.raises(ValueError, match="'in' is not a valid parameter name"):
        tf.saved_model.load(str(tmp_path / "out"))


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ((1, 1, 1), (4, 4, 4)),
        ((None, 1, 1), (4, 1, 1)),
        ((1, 8, 1), (4, 4, 1)),
        ((1, 1, None), (4, 4, None)),
    ],
)
def test_a_tf1_graph_has_one_batch_where_it_can(sizes, expected):
    """The first two inputs each have a signature, and the third has none."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        inputs = [v1.placeholder(tf.float32, [n, 3], name) for n, name in zip(sizes, "abc")]
        signatures = [v1.saved_model.predict_signature_def({"x": x}, {"y": -x}) for x in inputs]
        proto = v1.train.export_meta_graph()
    for key, signature in zip("ab", signatures):
        proto.signature_def[key].CopyFrom(signature)
    graph = tfg_ir.load(proto).edit(batch=4).graph
    assert tuple(graph[name].attrs["shape"][0] for name in "abc") == expected


@pytest.mark.parametrize("counted", [None, "query", "item"])
def test_one_tower_gets_a_signature(tmp_path, counted):
    root = tf.Module()
    root.kernel, root.total = tf.Variable(KERNEL), tf.Variable(0.0)

    @tf.function(autograph=False)
    def towers(query, item):
        if counted:
            root.total.assign_add(tf.reduce_sum(query if counted == "query" else item))
        item = tf.debugging.check_numerics(item, "item")
        return {"left": query @ root.kernel, "right": -item @ root.kernel}

    save_module(tmp_path / "m", root, towers, {"query": X, "item": X})
    model, names = tfg_ir.load(tmp_path / "m"), {"inputs": ["query"], "outputs": ["left"]}
    if counted == "item":  # the write is part of every call
        with pytest.raises(tfg_ir.EditError, match="also need 'serving_default_item'"):
            model.with_signature(**names, signature="embed")
        return
    model.with_signature(**names, signature="embed").save(tmp_path / "out")
    for results in in_both_loaders(tmp_path / "out", "embed", query=X):
        assert list(results) == ["left"]
        np.testing.assert_allclose(results["left"], HIDDEN, 1e-5)
    for results in in_both_loaders(tmp_path / "out", "serving_default", query=X, item=X):
        np.testing.assert_allclose(results["right"], -HIDDEN, 1e-5)
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    loaded.signatures["embed"](query=X)
    assert loaded.total.numpy() == (X.sum() if counted else 0)
