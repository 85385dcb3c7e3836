import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, placeholder, random, run, save_tf1, serve
from support.sessions import run_graph, v1

import tfg_ir
from tfg_ir.errors import EditError
from tfg_ir.rewrite.patterns import P

X = np.float32([[-1, 2]])


def small():
    graph = tfg_ir.Graph()
    b = graph.builder()
    x = b.Placeholder(dtype="float32", shape=[None, 2], name="x")
    gate = b.NoOp(name="gate")
    scaled = b.Mul(x, b.const([2.0, 3.0], name="w"), name="scaled")
    relu = b.Relu(scaled, name="encoder/relu", device="/cpu:0", after=[gate])
    b.Neg(relu, name="y", _class=["loc:@encoder/relu"])
    b.NoOp(name="done", after=[relu])
    return tfg_ir.load(tfg_ir.Model(graph).to_bytes())


def test_replacement_takes_over_name_device_and_control_edges():
    model = small()
    graph = model.graph
    for relu in graph.find("Relu", name="encoder/*"):
        with graph.before(relu) as b:
            relu.replace_with(b.LeakyRelu(relu.inputs[0], alpha=0.1))
    new = graph["encoder/relu"]
    assert (new.kind.name, new.device) == ("LeakyRelu", "/cpu:0")
    assert list(new.controls) == [graph["gate"].token]
    assert list(graph["done"].controls) == [new.token]
    close(run(model, "y:0", x=X), [[0.2, -6]])


def test_an_old_node_keeps_its_own_name_when_it_replaces_another():
    model = small()
    assert model.graph["encoder/relu"].replace_with(model.graph["x"]).is_a("Identity")
    close(run(model, "y:0", x=X), -X)


def test_find_by_pattern():
    graph = small().graph
    assert graph.find(P.Relu(P.Mul(P.const(), "x"))) == [graph["encoder/relu"]]
    assert graph.find(P.Relu(P.Neg("x"))) == []


def test_insert_bypass_and_remove():
    model = small()
    graph, scaled = model.graph, model.graph["scaled"]
    with graph.after(scaled) as b:
        scaled.output.replace_with(b.AddV2(b.Abs(scaled), scaled.output))
    close(run(model, "y:0", x=X), [[0, -12]])
    graph["encoder/relu"].bypass()
    assert "_class" not in graph["y"].attrs
    assert graph["gate"].token in graph["y"].controls
    graph["gate"].remove()
    assert not graph["y"].controls
    graph["AddV2"].bypass(1)
    close(run(model, "y:0", x=X), [[2, -6]])


REFUSED = {
    "cycle": lambda g, b: g["scaled"].replace_with(b.Abs(g["y"])),
    "cycle after": lambda g, b: g["x"].output.replace_with(b.Abs(g["encoder/relu"])),
    "itself": lambda g, b: g["scaled"].replace_with(b.Abs(g["scaled"])),
    "dtype": lambda g, b: g["scaled"].replace_with(b.Cast(g["x"], DstT="int32")),
    "foreign": lambda g, b: g["scaled"].replace_with(small().graph["x"]),
    "foreign input": lambda g, b: b.Mul(small().graph["x"], 2.0),
    "read": lambda g, b: g["scaled"].remove(),
    "taken": lambda g, b: g["x"].rename("y"),
    "illegal": lambda g, b: g["x"].rename("a:b"),
    "read dtype": lambda g, b: g["x"].attrs.update(dtype="int32"),
    "array dtype": lambda g, b: g["w"].attrs.update(value=np.zeros(2, np.float64)),
    "input dtype": lambda g, b: g["y"].attrs.update(T="int32"),
    "needed": lambda g, b: g["y"].attrs.pop("T"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_edit_changes_nothing(case):
    model = small()
    before = model.to_bytes()
    with pytest.raises(EditError), model.graph.builder() as b:
        REFUSED[case](model.graph, b)
    assert model.to_bytes() == before


def test_a_failed_block_keeps_the_edits_that_were_done():
    graph = small().graph
    with pytest.raises(EditError), graph.builder() as b:
        graph["y"].replace_with(b.Abs(graph["x"]))
        graph["x"].remove()
    assert graph["y"].is_a("Abs")


def test_attributes_keep_types_and_recorded_shapes_in_step():
    model = built(
        lambda: tf.negative(placeholder("x", [1, 1]) * tf.constant([1.0, 2], name="w"), name="y"),
        shapes=True,
    )
    w = model.graph["w"]
    w.attrs["value"] = [1, 2, 3]
    assert (w.output.dtype.name, w.output.shape) == ("float32", (3,))
    w.attrs["value"] = w.output.numpy() * 2
    model.graph["x"].attrs["shape"] = [None, 1]
    close(run(model, "y:0", x=[[1], [2]]), [[-2, -4, -6], [-4, -8, -12]])
    model.graph.infer_shapes()
    assert repr(model.graph["y"]) == "<Neg 'y' (mul:0) -> float32[?, 3]>"
    spare = model.graph.builder().const(1.5).op
    spare.attrs["dtype"] = "float64"
    assert spare.output.numpy().dtype == np.float64


@pytest.mark.parametrize("functional", [False, True])
def test_new_constants_stay_in_their_loop_and_branch(functional):
    def build():
        def body(i, x):
            return i + 1, tf.cond(i < 1, lambda: tf.nn.relu(x), lambda: tf.abs(x))

        tf.identity(tf.while_loop(lambda i, x: i < 3, body, [0, placeholder("x", [])])[1], "y")

    model = built(build, functional=functional)
    for graph in model.module.graphs:
        for op in graph.find("Relu"):
            op.replace_with(graph.before(op).const(-7.0))
        for op in graph.find("Abs"):
            op.output.replace_with(graph.after(op).Mul(op, 2.0))
    close(run(model, "y:0", x=1), 28)


def test_a_tensor_from_outside_a_loop_is_refused():
    model = built(lambda: tf.while_loop(lambda x: x < 3, tf.abs, [placeholder("x", [])]))
    with pytest.raises(EditError, match="loop frame"):
        model.graph.find("Abs")[0].replace_with(model.graph["x"])


def test_a_saved_model_follows_edits(tmp_path):
    save_tf1(tmp_path / "in")
    model = tfg_ir.load(tmp_path / "in")
    graph = model.graph
    graph["w"].rename("weights")
    graph.rename_nodes({"x": "y", "y": "x"})
    graph["x"].output.replace_with(graph.builder().Neg(graph["x"]))
    with pytest.raises(EditError, match="collection"):
        graph["seen"].remove()
    model.save(tmp_path / "out")
    assert model.verify() == []
    assert graph["weights"].attrs["shared_name"] == "w"
    close(serve(tmp_path / "out", X), [[0, -6]])


def test_renaming_keeps_variables_shared():
    def build():
        one = tf.raw_ops.VariableV2(shape=[], dtype=tf.float32, name="v")
        v1.assign(one, 5.0, name="init")
        tf.identity(tf.raw_ops.VariableV2(shape=[], dtype=tf.float32, shared_name="v"), "y")

    model = built(build)
    model.graph["v"].rename("other")
    assert run_graph(model.to_proto(), [(["init:0"], {}), (["y:0"], {})])[1] == [5]


def test_renaming_repairs_a_dangling_input():
    proto = small().to_proto()
    next(node for node in proto.node if node.name == "w").name = "typo"
    model = tfg_ir.load(proto)
    model.graph["typo"].rename("w")
    close(run(model, "y:0", x=X), [[0, -6]])


def function(name, body):
    result = tfg_ir.Function(name)
    result.add_result("y", body(result.builder(), result.add_argument("x", "float32", [])))
    return result


def test_functions_and_control_flow_from_nothing():
    double = function("double", lambda b, x: b.Mul(x, 2.0))
    twice = function("twice", lambda b, x: b.call(double, b.call(double, x)))
    is_small = function("is_small", lambda b, x: b.Less(x, 100.0))
    graph = tfg_ir.Graph()
    b = graph.builder()
    x = b.Placeholder(dtype="float32", shape=[], name="x")
    (chosen,) = b.If(b.Greater(x, 2.0), [x], then_branch=twice, else_branch=double)
    b.Identity(b.While([chosen], cond=is_small, body=double)[0], name="y")
    with pytest.raises(EditError, match="takes"):
        b.call(double, 1)
    assert repr(double) == "<Function 'double' (x: float32[]) -> (float32[]): 2 nodes>"
    close(run(tfg_ir.Model(graph), "y:0", x=3), 192)


def test_a_function_runs_its_effects():
    check = tfg_ir.Function("check")
    x = check.add_argument("x", "bool", [])
    check.add_effect(check.builder().Assert(x, ["failed"]))
    check.add_result("y", check.builder().Identity(x))
    graph = tfg_ir.Graph()
    graph.builder().call(check, False, name="y")
    with pytest.raises(tf.errors.InvalidArgumentError, match="failed"):
        run(tfg_ir.Model(graph), "y:0")


def test_a_new_function_may_call_one_of_the_model():
    model = built(lambda: tf.function(lambda v: v * 3)(placeholder("x", [2])))
    (triple,) = model.functions.values()
    outer = function("outer", lambda b, x: b.Neg(b.call(triple, x)))
    model.graph.builder().call(outer, model.graph["x"], name="y")
    close(run(model, "y:0", x=random(2)), -3 * random(2))


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "editing.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    model = small()
    model.graph["encoder/relu"].rename("hidden")
    model.save("model.pb")
    section, names = page.partition("## Edit nodes in Python")[2], {}
    for example in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(example, names)
    close(run(tfg_ir.load("leaky.pb"), "y:0", x=X), [[0.2, -6]])
    close(run(tfg_ir.load("doubling.pb"), "y:0", x=3), 192)
