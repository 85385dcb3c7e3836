"""What `verify` finds beyond single nodes, and that every job verifies what it makes."""

import os
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support.sessions import control_flow

import tfg_ir
from tfg_ir.ir.attributes import TypeAttr
from tfg_ir.ir.types import INT32
from tfg_ir.transforms import optimize as pipeline

v1 = tf.compat.v1


def traced(build, functional=True):
    """The GraphDef of `y = build(x)`. It is built for any shape, and then x is float32[2,3]."""
    with control_flow(functional), tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, None, "x")), "y")
    proto = graph.as_graph_def()
    proto.node[0].attr["shape"].shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
    return proto


def runs(proto, output="y:0", **feeds):
    """Whether TensorFlow runs it, with no shape inference to refuse it first."""
    blurred = v1.GraphDef.FromString(proto.SerializeToString())
    blurred.node[0].attr["shape"].shape.CopyFrom(tf.TensorShape(None).as_proto())
    with tf.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(blurred, name="")
        try:
            session.run(output, {"x:0": np.ones([2, 3])} | {f"{k}:0": v for k, v in feeds.items()})
        except tf.errors.OpError:
            return False
    return True


def found(model):
    model = model if isinstance(model, tfg_ir.Model) else tfg_ir.load(model)
    return [(diagnostic.severity, diagnostic.message) for diagnostic in model.verify()]


def bad_product(x):
    return tf.matmul(x, np.ones([4, 5], "f4"), name="product")


def loop(x, count, step):
    start, free = [0, x], [tf.TensorShape([]), tf.TensorShape(None)]
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), start, free)[1]


def list_of_other_elements(x):
    rows = tf.raw_ops.TensorListReserve(element_shape=[1, 3], num_elements=2, element_dtype=x.dtype)

    def step(i, rows):
        return i + 1, tf.raw_ops.TensorListSetItem(input_handle=rows, index=i, item=x)

    _, rows = tf.while_loop(lambda i, _: i < 2, step, [0, rows])
    return tf.raw_ops.TensorListStack(input_handle=rows, element_shape=-1, element_dtype=x.dtype)


def one_call_of_two(x):
    free = [tf.TensorSpec(None)]
    function = tf.function(bad_product, input_signature=free, autograph=False)
    return function(tf.ones([2, 4])) + function(x)


def unread_result(x):
    """Grappler prunes it, in any graph of a few nodes."""
    return tf.function(lambda x: (x + 1, bad_product(x)), autograph=False)(tf.sin(tf.cos(-x)))[0]


CANNOT_RUN = {
    "the sizes 3 and 4 must be equal": bad_product,
    "the sizes 3 and 2 do not broadcast": lambda x: x + [1.0, 2.0],  # noqa: RUF005
    "the sizes 3 and 5 must be equal": lambda x: tf.concat([x, tf.ones([1, 5])], 0),
    "6 elements cannot be reshaped to a multiple of 4": lambda x: tf.reshape(x, [-1, 4]),
    "the input has 3 channels, but the filter takes 2": lambda x: tf.raw_ops.Conv2D(
        input=x[None, None], filter=tf.ones([1, 1, 2, 4]), strides=[1] * 4, padding="SAME"
    ),
    "the element shape [1, 3] does not fit [2, 3]": list_of_other_elements,
    "on float32[2,3], float32[4,5]": one_call_of_two,
    "MatMulV2 cannot run": lambda x: loop(x, 2, bad_product),
    "3 and 4": lambda x: tf.cond(tf.size(x) > 1, lambda: bad_product(x), lambda: x),
}


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("reason", CANNOT_RUN)
def test_shapes_that_cannot_fit_are_an_error(reason, functional):
    proto = traced(CANNOT_RUN[reason], functional)
    assert not runs(proto)
    ((severity, message),) = found(proto)
    assert severity == "error"
    assert reason in message


MAY_NOT_BE_RUN = {
    "branch": lambda x: tf.cond(tf.reduce_sum(x) < 0, lambda: bad_product(x), lambda: x),
    "dead branch": lambda x: tf.cond(tf.size(x) > 9, lambda: bad_product(x), lambda: x),
    "empty loop": lambda x: loop(x, tf.size(x) - 6, lambda y: y + tf.reduce_sum(bad_product(x))),
    "unread result": unread_result,
    "default": lambda x: v1.placeholder_with_default(bad_product(x), None, "fed"),
}


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("place", MAY_NOT_BE_RUN)
def test_a_node_that_may_not_be_run_is_a_warning(place, functional):
    proto = traced(MAY_NOT_BE_RUN[place], functional)
    assert runs(proto, **({"fed": 1.0} if place == "default" else {}))
    assert [severity for severity, _ in found(proto)] == ["warning"]


@pytest.mark.parametrize("functional", [False, True])
def test_a_shape_that_a_loop_changes_contradicts_nothing_after_it(functional):
    def grown(x):
        return bad_product(loop(x, 1, lambda y: tf.concat([y, y[:, :1]], 1)))

    proto = traced(lambda x: loop(x, 1, grown), functional)
    assert runs(proto)
    assert found(proto) == []


def test_signatures_say_what_is_run_and_what_is_fed():
    proto = traced(lambda x: bad_product(tf.negative(x, "middle")))
    model = tfg_ir.load(proto).with_signature(inputs="x", outputs="y")
    assert [severity for severity, _ in found(model)] == ["error"]
    assert found(model.with_signature(inputs="middle", outputs="y")) == []
    only_middle = model.with_signature(inputs="x", outputs="middle")
    assert [severity for severity, _ in found(only_middle)] == ["warning"]


def test_stale_hints_are_no_error():
    proto = traced(lambda x: bad_product(tf.reshape(x, v1.placeholder(tf.int32))))
    reshape = next(node for node in proto.node if node.op == "Reshape")
    reshape.attr["_output_shapes"].list.shape.append(tf.TensorShape([2, 3]).as_proto())
    assert found(proto) == []


def test_inputs_from_different_frames():
    proto = traced(lambda x: loop(x, 2, lambda y: tf.add(y, x, "sum")), functional=False)
    assert found(proto) == []
    next(node for node in proto.node if node.name == "while/sum").input[1] = "x"
    assert not runs(proto)
    ((severity, message),) = found(proto)
    assert severity == "error"
    assert message.startswith("its inputs are in different loop frames: 'while/Identity_1:0' is in")
    assert message.endswith("'x:0' is in no loop")
    assert runs(proto, "x:0")
    metagraph = v1.MetaGraphDef(graph_def=proto)
    metagraph.signature_def["serving_default"].outputs["y"].name = "x:0"
    assert found(metagraph) == [("warning", message)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verifying")
    (folder / "words.txt").write_text("a\nb\nc\n")
    module = tf.Module()
    module.weights = tf.Variable(np.ones([3, 2], "f4"), name="weights")
    source = tf.lookup.TextFileInitializer(
        str(folder / "words.txt"), tf.string, -2, tf.int64, -1, 3
    )
    module.table = tf.lookup.StaticHashTable(source, 0)
    module.unread = tf.saved_model.Asset(
        shutil.copy(folder / "words.txt", folder / "notes.txt").as_posix()
    )

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(x):
        return tf.gather(module.weights, module.table.lookup(x))

    tf.saved_model.save(module, folder / "model", serve)
    return folder / "model"


SHARD = "variables/variables.data-00000-of-00001"


def flip(path):
    path.write_bytes(b"\1" + path.read_bytes()[1:])


def other_checkpoint(model, **variables):
    tf.train.Checkpoint(**variables).write(str(model / "variables/variables"))


DAMAGE = {
    "this shard of the checkpoint is missing": lambda model: (model / SHARD).unlink(),
    "the file is cut short": lambda model: os.truncate(model / SHARD, 10),
    "bad checksum": lambda model: flip(model / SHARD),
    "variables.index": lambda model: os.truncate(model / "variables/variables.index", 10),
    "the checkpoint is missing": lambda model: shutil.rmtree(model / "variables"),
    "the checkpoint has no 'weights/": lambda model: other_checkpoint(model, other=tf.Variable(1)),
    "it is [2] in the checkpoint": lambda m: other_checkpoint(m, weights=tf.Variable([1.0, 2.0])),
    "'words.txt' is missing": lambda model: (model / "assets/words.txt").unlink(),
    "has 2 lines": lambda model: os.truncate(model / "assets/words.txt", 4),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_the_checkpoint_and_the_assets_are_whole(saved, tmp_path, tfg, reason):
    model = shutil.copytree(saved, tmp_path / "model")
    DAMAGE[reason](model)
    with pytest.raises(
        (tf.errors.OpError, OSError, ValueError, IndexError, RuntimeError, AssertionError)
    ):
        tf.saved_model.load(model).signatures["serving_default"](x=tf.constant(["a"]))
    status, out, _ = tfg("verify", model)
    assert status == 1
    assert reason in out
    assert out.count("error:") == 1


def test_an_asset_that_nothing_reads_may_be_missing(saved, tmp_path):
    model = shutil.copytree(saved, tmp_path / "model")
    assert found(model) == []
    (model / "assets/notes.txt").unlink()
    tf.saved_model.load(model)
    assert found(model) == [("warning", "the asset 'notes.txt' is missing from assets/")]


@tfg_ir.rule(tfg_ir.P.Neg(...))
def to_a_product(b, op):
    """A wrong rule: its matrix has too many rows."""
    return b.MatMul(op.inputs[0], np.ones([4, 5], "f4"))


JOBS = {
    "freeze": lambda model: model.freeze(outputs="y").notes,
    "freeze and optimize": lambda model: model.freeze(outputs="y", optimize=True).notes,
    "optimize": lambda model: model.optimize().notes,
    "passes": lambda model: model.optimize(passes="inline,optimize").notes,
    "edit": lambda model: model.edit(clear_devices=True).summary["notes"],
    "extract": lambda model: model.extract(outputs="y").summary["notes"],
    "extract a SavedModel": lambda m: m.extract(outputs="y", saved_model=True).summary["notes"],
    "join": lambda model: model.join(tfg_ir.load(traced(tf.sin))).summary["notes"],
    "with_signature": lambda model: model.with_signature(outputs="y").bundle.notes,
}


def called_twice(x):
    function = tf.function(bad_product, input_signature=[tf.TensorSpec(None)], autograph=False)
    return function(x) + function(-x)


@pytest.mark.parametrize("job", JOBS)
def test_an_inherited_error_is_noted_once(job):
    notes = [note for note in JOBS[job](tfg_ir.load(traced(called_twice))) if "cannot run" in note]
    assert len(notes) == 1
    assert "already broken" in notes[0]


@pytest.mark.parametrize("job", ["freeze", "extract", "with_signature"])
def test_an_error_that_no_output_reaches_is_not_noted(job):
    notes = JOBS[job](tfg_ir.load(traced(lambda x: [bad_product(x), -x][1])))
    assert not any("cannot run" in note for note in notes)


def test_a_damaged_checkpoint_is_noted_by_a_job_that_copies_it(saved, tmp_path, tfg):
    model = shutil.copytree(saved, tmp_path / "model")
    flip(model / SHARD)
    status, _, err = tfg("optimize", model, "-o", tmp_path / "out")
    assert status == 0
    assert "bad checksum" in err


@pytest.mark.parametrize(
    "job", [lambda m: m.rewrite(to_a_product), lambda m: m.optimize(rules=[to_a_product])]
)
def test_an_error_that_a_rule_brings_in_is_refused(job):
    with pytest.raises(tfg_ir.Error, match="would break the model: MatMul cannot run"):
        job(tfg_ir.load(traced(tf.negative)))


@pytest.mark.parametrize("line", ["optimize", "freeze --outputs y --optimize"])
def test_a_bug_in_a_rule_of_ours_stops_the_write(line, tmp_path, tfg, monkeypatch):
    rules = [to_a_product, *pipeline.default_rules()]
    monkeypatch.setattr(pipeline, "default_rules", lambda: rules)
    tfg_ir.load(traced(tf.negative)).save(tmp_path / "in.pb")
    status, _, err = tfg(*line.split(), tmp_path / "in.pb", "-o", tmp_path / "out.pb")
    assert status == 1
    assert "would break the model: MatMul cannot run" in err
    assert not (tmp_path / "out.pb").exists()


def test_a_bug_in_freezing_stops_the_write(monkeypatch):
    def mistype(work):
        work.graph.find("Neg")[0].set_attribute("T", TypeAttr(INT32))

    monkeypatch.setattr("tfg_ir.transforms.freeze.pipeline.drop_unused_assets", mistype)
    with pytest.raises(tfg_ir.EditError, match="freezing would break the model: input 0"):
        tfg_ir.load(traced(tf.negative)).freeze(outputs="y")


def test_an_output_that_passes_on_a_custom_ops_tensor_keeps_its_dtype():
    model = tfg_ir.load(b"""
        node { name: "custom" op: "Custom" }
        node { name: "y" op: "IdentityN" input: "custom"
               attr { key: "T" value { list { type: DT_DOUBLE } } } }""")
    model.optimize()
    assert [severity for severity, _ in found(model)] == ["warning"]
