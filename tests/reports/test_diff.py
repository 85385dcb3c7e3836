import numpy as np
import pytest
import tensorflow as tf
from support.graphdefs import FLOAT, X_TO_Y, function, graph, node
from support.looking import from_text, traced, with_regions

import tfg_ir

X = node("x", "Placeholder", dtype=FLOAT)


def const(name, values, size=2):
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ dim {{ size: {size} }} }} {values} }}"
    return node(name, "Const", dtype=FLOAT, value=tensor)


def summary(changes):
    return [
        (c["change"], c["kind"], c["name"], *(d["field"] for d in c["details"])) for c in changes
    ]


def test_order_encoding_defaults_and_spelling_do_not_count():
    first = graph(X, const("c", "float_val: 1"), node("y", "MatMul", "x", "c", "^x", "^c", T=FLOAT))
    second = graph(
        node("y", "MatMul", "x:0", "c", "^c", "^x", T=FLOAT, transpose_a="b: false"),
        const("c", r'tensor_content: "\000\000\200?\000\000\200?"'),
        X,
    )
    assert from_text(first).diff(from_text(second)) == []


def test_each_kind_of_change_to_a_node():
    first = graph(X, node("gone", "NoOp"), node("y", "LeakyRelu", "x", "^gone", T=FLOAT))
    changed = node("y", "LeakyRelu", "n", T=FLOAT, alpha="f: 0.5", more='device: "/cpu:0"')
    changes = from_text(first).diff(from_text(graph(X, node("n", "Neg", "x", T=FLOAT), changed)))
    assert summary(changes) == [
        ("removed", "node", "gone"),
        ("added", "node", "n"),
        ("changed", "node", "y", "input 0", "control inputs", "device", "attribute alpha"),
    ]
    assert changes[2]["details"][3]["before"] == "0.2"


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ("float_val: [0, 3]", "999,999,999,999 of 1,000,000,000,000 elements differ, by at most 3"),
        ("float_val: [-0.0, 0]", "1 of 1,000,000,000,000 elements differ, by at most 0"),
    ],
)
def test_splats_are_compared_as_they_are_stored(values, note):
    models = (from_text(graph(const("c", v, 10**12))) for v in ("float_val: 0", values))
    assert tfg_ir.Model.diff(*models)[0]["details"][0]["note"] == note


def test_functions():
    def library(op, result):
        return from_text(graph(X) + function(X_TO_Y, node("n", op, "x", T=FLOAT), y=result))

    changes = library("Neg", "n:y:0").diff(library("Abs", "x"))
    assert summary(changes) == [
        ("changed", "function", "f", "result 0"),
        ("changed", "node", "n", "op"),
    ]
    assert changes[1]["function"] == "f"


def test_regions():
    model = with_regions(traced(lambda x: tf.cond(x > 0, lambda: -x, lambda: x), []))
    other = model.copy()
    assert model.diff(other) == []
    (inner,) = other.graph.find("Neg")
    inner.device = "/cpu:0"
    assert summary(model.diff(other)) == [("changed", "node", f"cond#0/{inner.name}", "device")]


@pytest.mark.parametrize("name", ["tf1", "tf2"])
def test_a_model_is_the_same_in_any_format(samples, tmp_path, name):
    model = tfg_ir.load(samples / name, tags="serve")
    for suffix in ("pb", "pbtxt", "mlir"):
        model.save(tmp_path / f"graph.{suffix}")
    for suffix in ("pbtxt", "mlir"):
        pair = (tfg_ir.load(tmp_path / f"graph.{end}") for end in ("pb", suffix))
        assert tfg_ir.Model.diff(*pair) == []


def test_signatures_assets_and_metagraphs(tfg, samples, tf1_model):
    assert tfg("diff", samples / "tf1", tf1_model) == (0, "", "")
    (tf1_model / "assets" / "words.txt").write_text("a\nc\n")
    model = tfg_ir.load(tf1_model, tags="serve")
    model.bundle.metagraph().proto.signature_def["serving_default"].outputs["y"].name = "x:0"
    assert summary(tfg_ir.load(samples / "tf1").diff(model)) == [
        ("removed", "metagraph", "gpu,train"),
        ("changed", "signature", "serving_default", "output y"),
        ("changed", "file", "assets/words.txt", "sha256"),
    ]


def test_variables_and_the_first_tensor_that_differs(tfg, tmp_path):
    for name, last in (("a", 2.0), ("b", 2.5)):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float32, [2], "x")
            w = tf.compat.v1.Variable([1.0, 2.0], name="w")
            y = tf.exp(tf.multiply(tf.abs(x), w, "scaled"))
            w.load([1.0, last], session)
            tf.compat.v1.saved_model.simple_save(session, str(tmp_path / name), {"x": x}, {"y": y})
    outcome = tfg("diff", tmp_path / "a", tmp_path / "b", "--run", "--json")
    assert outcome.status == 1
    assert summary(outcome.json["changes"]) == [("changed", "variable", "w", "value")]
    assert outcome.json["run"]["mismatch"]["tensor"] in ("scaled:0", "scaled/ReadVariableOp:0")
    bare = tfg("diff", *(tmp_path / name / "variables" for name in "ab"))
    assert bare.status == 1
    assert "[1.0, 2.0] -> float32[2] [1.0, 2.5]" in bare.out


def test_trouble_is_status_2(tfg, tf2_model, tmp_path):
    outcome = tfg("diff", tf2_model, tmp_path / "missing.pb")
    assert outcome.status == 2
    assert "missing.pb" in outcome.err


def test_a_renamed_node_is_one_line(tfg, tmp_path):
    def model(middle, last):
        nodes = node(middle, "Neg", "x", T=FLOAT), node(last, "Abs", middle, T=FLOAT)
        path = tmp_path / f"{middle}{last}.pbtxt"
        path.write_text(graph(X, *nodes, node("done", "NoOp", f"^{middle}")))
        return path

    outcome = tfg("diff", model("n", "y"), model("m", "y"))
    assert outcome[:2] == (1, "~ node n -> m (Neg)\n1 node renamed\n")
    (change,) = tfg("diff", model("n", "y"), model("n", "y_1"), "--json").json["changes"]
    assert change["details"] == [{"field": "name", "before": "y", "after": "y_1", "note": None}]


def test_a_graph_imported_under_a_scope_differs_only_in_names():
    def model(scope):
        x, a, b = (scope + name for name in "xab")
        nodes = (
            const(a, "float_val: 1"),
            const(b, "float_val: 2"),
            node(x, "Placeholder", dtype=FLOAT),
        )
        return from_text(graph(*nodes, node(scope + "y", "AddN", x, a, b, T=FLOAT, N="i: 3")))

    changes = summary(model("").diff(model("import/")))
    assert changes == [("changed", "node", f"import/{name}", "name") for name in "abxy"]


def test_generated_names_hide_no_change_of_structure():
    def library(name, first, second, operands):
        nodes = node(first, "Neg", "x", T=FLOAT), node(second, "Abs", "x", T=FLOAT)
        last = node("z", "Sub", *(f"{each}:y:0" for each in operands), T=FLOAT)
        text = function(X_TO_Y, *nodes, last, y="z:z:0").replace('name: "f"', f'name: "{name}"')
        return from_text(graph(X) + text)

    old = library("f_1", "n_1", "n_2", ["n_1", "n_2"])
    assert old.diff(library("f_2", "n_2", "n_1", ["n_2", "n_1"])) == []
    swapped = old.diff(library("f_2", "n_2", "n_1", ["n_1", "n_2"]))
    assert summary(swapped) == [("changed", "node", "z", "input 0", "input 1")]
    assert old.graph.module.function("f_1")["n_1"].is_a("Neg")


def test_tables_must_be_shared_alike():
    def tables(*names):
        kinds = {"key_dtype": FLOAT, "value_dtype": FLOAT}
        nodes = (
            node(f"t{i}", "HashTableV2", shared_name=f's: "table_{n}"', **kinds)
            for i, n in enumerate(names)
        )
        return from_text(graph(*nodes))

    assert tables(1, 2).diff(tables(3, 4)) == []
    assert tables(1, 2).diff(tables(2, 2))
    assert tables(1, 1).diff(tables(1, 2))


def test_exports_of_one_keras_model_differ_only_in_what_was_trained(tmp_path):
    import keras

    def export(folder, change=0):
        keras.utils.set_random_seed(0)
        x, word = keras.Input((2, 2), name="x"), keras.Input((1,), dtype="string", name="word")
        found = keras.layers.StringLookup(vocabulary=["a"], output_mode="one_hot")(word)
        hidden = keras.layers.SimpleRNN(2)(keras.layers.Dense(2, activation="swish")(x))
        last = keras.layers.Dense(2)
        model = keras.Model([x, word], last(hidden + found))
        last.bias.assign(np.float32([change, 0]))
        model.export(tmp_path / folder, verbose=False)
        return tfg_ir.load(tmp_path / folder), last.name

    (first, _), (second, _), (retrained, layer) = export("a"), export("b"), export("c", 1)
    assert first.functions.keys() != second.functions.keys()
    assert first.diff(second) == []
    assert summary(first.diff(retrained)) == [("changed", "variable", f"{layer}/bias", "value")]


def test_exports_of_one_session_are_the_same(tmp_path):
    for name in "ab":
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float32, [], "x")
            w = tf.compat.v1.Variable(1.0, name="w")
            y = tf.cond(x > 0, lambda x=x, w=w: x * w, lambda x=x: -x)
            session.run(w.initializer)
            tf.compat.v1.saved_model.simple_save(session, str(tmp_path / name), {"x": x}, {"y": y})
    assert tfg_ir.load(tmp_path / "a").diff(tfg_ir.load(tmp_path / "b")) == []
