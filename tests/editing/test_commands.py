import json

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, kinds, placeholder, random, run, save_tf1, serve
from support.sessions import run_graph, v1

import tfg_ir
from tfg_ir.cli.main import invoke
from tfg_ir.dialect.symbols import rename_functions
from tfg_ir.errors import EditError


@pytest.fixture
def tfg(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        capsys.readouterr()
        assert invoke(line.split()) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in line else out + err

    return call


def network():
    x = placeholder("x", [None, 4])
    left, right = tf.split(tf.nn.relu(x @ random(4, 4), name="middle") + x, 2, 1, name="split")
    tf.subtract(left, right, name="y")


def test_the_halves_that_extract_makes_join_again(tfg):
    built(network).save("in.pb")
    tfg("extract in.pb -o a.pb --inputs x --outputs middle")
    summary = tfg("extract in.pb -o b.mlir --inputs middle --outputs y --json")
    assert summary["inputs"]["middle"] == {
        "tensor": "middle:0",
        "dtype": "float32",
        "shape": [None, 4],
    }
    assert "x" in summary["inputs"]
    tfg("join a.pb b.mlir -o both.pb --connect middle=middle --connect x=x")
    tfg("join a.pb b.mlir -o served --connect middle=middle,x=x")
    expected = run(built(network), "y:0", x=random(3, 4))
    close(run(tfg_ir.load("both.pb"), "y:0", x=random(3, 4)), expected)
    close(serve("served", random(3, 4)), expected)


def test_an_input_that_cannot_keep_its_name(tfg):
    built(network).save("in.pb")
    assert "'split_1'" in tfg("extract in.pb -o out.pb --inputs split:0,split:1,x --outputs y")
    result = tfg_ir.load("out.pb")
    assert {op.name for op in result.graph} == {"x", "split", "split_1", "y"}
    close(run(result, "y:0", split=[[3, 3]], split_1=[[1, 2]]), [[2, 1]])


def test_extract_replaces_an_iterator():
    def build():
        data = tf.data.Dataset.from_tensor_slices(random(4, 2)).map(tf.abs).batch(2)
        tf.negative(v1.data.make_one_shot_iterator(data).get_next(name="next"), "y")

    result = built(build).extract(inputs="next", outputs="y")
    assert (len(result.graph), len(result.functions)) == (2, 0)
    assert result.graph["next"].attrs["shape"] == (None, 2)


def test_extract_refuses_the_inside_of_a_branch_or_a_loop():
    def build():
        x = placeholder("x", [])
        x = tf.cond(x > 0, lambda: tf.abs(x), lambda: x, name="cond")
        tf.identity(tf.while_loop(lambda v: v < 3, tf.exp, [x], name="loop"), "y")

    for inner in ("cond/Abs", "loop/Exp"):
        with pytest.raises(EditError, match="inside a"):
            built(build).extract(inputs=inner, outputs="y")


def test_a_saved_model_is_extracted_and_edited(tfg):
    save_tf1("in")
    tfg("extract in -o part --outputs product")
    close(serve("part", np.float32([[-1, 1]])), [[-2, 3]])
    tfg("edit in -o out --batch dynamic --inference --rename w=v --strip-default-attrs")
    result = tfg_ir.load("out")
    assert result.signatures["serving_default"].outputs["out"].shape == (None, 2)
    assert "HistogramSummary" not in kinds(result)
    close(serve("out", np.ones((3, 2), np.float32)), [[2, 3]] * 3)
    tfg("freeze out -o frozen.pb")
    close(run(tfg_ir.load("frozen.pb"), "out:0", image=[[1, 1]]), [[2, 3]])
    assert "tfg freeze" in tfg("join in in -o both.pb", status=1)


def test_the_functions_of_a_saved_model_are_edited(tfg):
    root = tf.Module()
    root.w = tf.Variable(2.0)
    dropout = tf.keras.layers.Dropout(0.2)
    root.seed = dropout.seed_generator.state.value

    def call(x):
        tf.debugging.assert_positive(x)
        tf.print(x)
        return dropout(tf.nn.dropout(x * root.w, 0.5), training=True) @ random(64, 64)

    root.call = tf.function(call, input_signature=[tf.TensorSpec([1, 64])])
    tf.saved_model.save(root, "in", root.call)
    assert "float16" in tfg("edit in -o out --inference --weights float16 --strip-default-attrs")
    x = random(1, 64)
    loaded = tf.saved_model.load("out")
    close(loaded.call(x).numpy(), 2 * x @ random(64, 64), 0.02)
    assert "such as 'call', keep the inputs" in tfg("edit out -o pairs --batch 2")
    (y,) = tf.saved_model.load("pairs").signatures["serving_default"](tf.tile(x, [2, 1])).values()
    close(y.numpy()[1:], 2 * x @ random(64, 64), 0.02)
    tfg("extract out -o part.pb --outputs output_0")
    assert "VarHandleOp" not in kinds(tfg_ir.load("part.pb"))


@pytest.mark.parametrize("functional", [False, True])
def test_join_keeps_functions_frames_and_state_apart(functional):
    def half(step):
        def build():
            v = tf.raw_ops.VariableV2(shape=[], dtype=tf.float32, name="v")
            v1.assign(v, step, name="init")
            x = tf.while_loop(
                lambda i, x: i < 2, lambda i, x: (i + 1, x * step), [0, placeholder("x", [])]
            )
            tf.add(x[1], v, "y")

        model = built(build, functional=functional)
        rename_functions(model.module, {name: f"f{i}" for i, name in enumerate(model.functions)})
        return model

    both = half(2.0).join(half(3.0), connect={"y": "x"})
    assert both.summary["renamed"]["y"] == "y_1"
    steps = [(["init:0"], {}), (["init_1:0"], {}), (["y_1:0"], {"x:0": 1})]
    assert run_graph(both.to_proto(), steps)[-1] == [57]


def test_join_refuses_a_mismatch():
    with pytest.raises(EditError, match=r"float32\[\?, 2\]"):
        built(network).join(built(network), connect={"y": "x"})


def test_only_a_new_error_stops_an_edit():
    proto = built(network).to_proto()
    proto.node.add(name="broken", op="NoOp", input=["^nowhere"])
    assert "z" in tfg_ir.load(proto).edit(rename={"broken": "z"}).graph

    def build():
        v1.assign(tf.raw_ops.VariableV2(shape=[], dtype=tf.float32, name="v"), 1.0, name="y")

    with pytest.raises(EditError, match="would break"):
        built(build).extract(inputs="v", outputs="y")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("", 2, "at least one"),
        ("--rename x", 2, "OLD=NEW"),
        ("--rename midle=m", 1, "did you mean 'middle'"),
        ("--shape x=a", 2, "neither a size"),
        ("--shape x=2,5", 1, "node 'matmul'"),
        ("--batch 0", 1, "positive"),
        ("--set y=1", 1, "only a Placeholder"),
    ],
)
def test_bad_requests_write_nothing(tfg, tmp_path, flags, status, message):
    built(network).save("in.pb")
    assert message in tfg(f"edit in.pb -o out.pb {flags}", status)
    assert not (tmp_path / "out.pb").exists()
