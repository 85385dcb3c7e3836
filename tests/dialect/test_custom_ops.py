"""Ops that users define. A registration lasts as long as the process, so each test has its own."""

import pickle

import click
import numpy as np
import pytest

import tfg_ir
from tfg_ir import Graph, Model
from tfg_ir.cli.main import invoke, tfg
from tfg_ir.errors import EvaluationError, VerifyError
from tfg_ir.proto import parse

X, Y = 'input_arg { name: "x" type: DT_FLOAT }', 'output_arg { name: "y" type: DT_FLOAT }'
FACTOR = 'attr { name: "factor" type: "float" default_value { f: 2 } }'


def unary(name, more=""):
    return f'name: "{name}" {X} {Y} {more}'


def model_of(op, shape=(2,), **attrs):
    """Return a model of `op(x) + op([1, 2])`."""
    graph = Graph()
    b = graph.builder()
    x = b.Placeholder(dtype="float32", shape=shape, name="x")
    b.AddV2(b.call(op, x, name="of_x", **attrs), b.call(op, [1.0, 2.0], **attrs), name="y")
    return Model(graph)


def test_a_stateless_op_is_inferred_folded_and_run():
    tfg_ir.register_op(unary("StackedScale", FACTOR))
    tfg_ir.shape_rule("StackedScale")(lambda x: x.shape)
    tfg_ir.kernel("StackedScale")(lambda x, *, factor: x.astype(np.float64) * factor)
    model = tfg_ir.load(model_of("StackedScale", factor=3.0).to_bytes())
    model.graph.infer_shapes()
    assert model.graph["of_x"].output.shape == (2,) and model.verify() == []
    model.optimize(outputs="y")
    assert len(model.graph.find(tfg_ir.P.StackedScale("x"))) == 1
    y = pickle.loads(pickle.dumps(model)).run({"x": [1, 1]}, "y")["y"]
    assert y.dtype == np.float32 and y.tolist() == [6, 9]


def test_a_stateful_op_is_run_and_never_folded():
    calls = []
    tfg_ir.register_op(unary("Counted", "is_stateful: true"))
    tfg_ir.kernel("Counted")(lambda x: calls.append(x) or x)
    model = model_of("Counted")
    model.optimize(outputs="y")
    assert len(model.graph.find("Counted")) == 2 and not calls
    assert model.run({"x": [1, 1]}, "y")["y"].tolist() == [2, 3]


def test_lists_strings_and_several_outputs():
    tfg_ir.register_op("""name: "Describe" input_arg { name: "xs" type_attr: "T" number_attr: "N" }
        output_arg { name: "joined" type_attr: "T" } output_arg { name: "text" type: DT_STRING }
        attr { name: "T" type: "type" } attr { name: "N" type: "int" }""")
    tfg_ir.shape_rule("Describe")(lambda xs: ([sum(x.shape[0] for x in xs), None], ()))
    tfg_ir.kernel("Describe")(lambda xs, *, N: (np.concatenate(xs), f"{N} parts"))
    graph = Graph()
    b = graph.builder()
    joined, text = b.Describe([[[1]], [[2], [3]]], name="d")
    vague, _ = b.Describe([b.Placeholder(dtype="int32")])
    graph.infer_shapes()
    assert (joined.shape, text.shape, vague.shape) == ((3, None), (), None)
    assert Model(graph).run({}, "d:1")["d:1"] == b"2 parts"


def test_a_rule_can_refuse_a_node():
    tfg_ir.register_op(unary("OnlyMatrices"))

    @tfg_ir.shape_rule("OnlyMatrices")
    def shape(x):
        if len(x.shape) != 2:
            raise VerifyError("x must be a matrix")
        return x.shape

    assert "x must be a matrix" in model_of("OnlyMatrices").verify()[0].message


def refuse(x):
    raise EvaluationError("not today")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, r"kernel of Faulty failed: ZeroDivisionError.*test_custom_ops.py:\d+"),
        (lambda x: x.__iadd__(1), "read-only"),
        (lambda x: (x, x), "must return 1 output, not 2"),
        (lambda x: "text", "must return float32"),
        (lambda x, *, scale: x, "lacks the attribute 'scale'"),
        (refuse, "not today"),
    ],
)
def test_a_bad_kernel_gets_a_clear_error(function, message):
    tfg_ir.register_op(unary("Faulty"))
    tfg_ir.kernel("Faulty")(function)
    with pytest.raises(tfg_ir.Error, match=message):
        model_of("Faulty").run({"x": np.ones(2, np.float32)}, "of_x")


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: 3, "must return a shape"), (lambda x: x.shpae, "shpae")]
)
def test_a_bad_rule_gets_a_clear_error(function, message):
    tfg_ir.register_op(unary("Misshapen"))
    tfg_ir.shape_rule("Misshapen")(function)
    with pytest.raises(tfg_ir.Error, match=message):
        model_of("Misshapen").graph.infer_shapes()


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (unary("Relu"), "built in"),
        (unary("IfRegion"), "built in"),
        (unary("lower case"), "its name"),
        ('name: "Untyped" input_arg { name: "x" }', "needs one of"),
        ('name: "Loose" input_arg { name: "x" type_attr: "T" }', "needs an attribute 'T'"),
        ('name: "Odd" attr { name: "a" type: "double" }', "unknown type"),
        (unary("Twice", X), "a name of its own"),
        ('nmae: "Typo"', "nmae"),
        (3, "takes an OpDef"),
    ],
)
def test_bad_definitions(definition, message):
    with pytest.raises(tfg_ir.Error, match=message):
        tfg_ir.register_op(definition)


def test_a_name_has_one_definition():
    tfg_ir.register_op(unary("Once"))
    tfg_ir.register_op(unary("Once", 'summary: "Only the comment differs."'))
    with pytest.raises(tfg_ir.EditError, match="another definition"):
        tfg_ir.register_op(unary("Once", FACTOR))


def test_a_model_keeps_the_kind_that_it_has_met():
    b = Graph().builder()
    early = b.op("Late", [b.const(1.0)], ["float32"])
    assert not hasattr(b, "Later")
    tfg_ir.register_op(unary("Late"))
    tfg_ir.register_op(unary("Later"))
    assert b.op("Late", [early.output], ["float32"]).kind is early.kind
    assert b.Later(1.0).op.kind.definition is not None
    with pytest.raises(AttributeError, match="register it first"):
        b.Late(1.0)


def test_the_builder_knows_the_models_own_ops(tmp_path):
    (tmp_path / "ops.pbtxt").write_text(f"op {{ {unary('Listed')} }}")
    source = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    model = tfg_ir.load(source, op_list=tmp_path / "ops.pbtxt").copy()
    b, x = model.graph.builder(), model.graph.tensor("x")
    kind = b.Listed(x, name="y").op.kind
    assert b.call("Listed", x).op.kind is kind
    tfg_ir.kernel("Listed")(np.negative)
    assert model.run({"x": 2}, "y")["y"] == -2

    function = tfg_ir.Function("f")
    inner = function.builder().op("Listed", [function.add_argument("a", "float32")], ["float32"])
    function.add_result("r", inner.output)
    b.call(function, x)
    assert inner.kind is kind
    assert b.op("Listed", [x, x, x], ["float32"]).kind is kind
    assert [d.severity for d in model.verify()] == ["error"]
    assert not hasattr(Graph().builder(), "Listed")
    assert hasattr(Model(model.graph).graph.builder(), "Listed")


def test_joined_models_agree_on_an_op(tmp_path):
    b = (graph := Graph()).builder()
    b.op("Shared", [b.Placeholder(dtype="float32", name="x")], ["float32"], name="y")
    (tmp_path / "ops.pbtxt").write_text(f"op {{ {unary('Shared')} }}")
    defined = tfg_ir.load(Model(graph).to_bytes(), op_list=tmp_path / "ops.pbtxt")
    first, second = Model(graph).join(defined, connect={"y": "x"}).graph.find("Shared")
    assert first.kind is second.kind is defined.graph["y"].kind


def test_a_saved_model_lists_a_new_custom_op(tmp_path):
    tfg_ir.register_op(unary("Newcomer"))
    model = tfg_ir.load("examples/classifier")
    model.graph.builder().Newcomer(1.0)
    saved = parse("SavedModel", model.to_bytes())
    assert "Newcomer" in [op.name for op in saved.meta_graphs[0].meta_info_def.stripped_op_list.op]


def test_every_command_takes_a_plugin(tmp_path, capsys):
    context = click.Context(tfg)
    for name in tfg.list_commands(context):
        assert any("--plugin" in p.opts for p in tfg.get_command(context, name).params), name
    (tmp_path / "plugin.py").write_text(
        f"import tfg_ir\ntfg_ir.register_op({unary('Plugged')!r})\n"
        "tfg_ir.kernel('Plugged')(lambda x: x + 40)"
    )
    b = (graph := Graph()).builder()
    b.op("Plugged", [b.const(2.0)], ["float32"], name="y")
    Model(graph).save(tmp_path / "m.pb")
    arguments = ["--outputs", "y", "--plugin", str(tmp_path / "plugin.py")]
    assert invoke(["run", str(tmp_path / "m.pb"), *arguments]) == 0
    assert "42" in capsys.readouterr().out
