"""`set_weights` and `tfg edit --load-weights`."""

import copy
import json
import pickle
import shutil
import zipfile

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from support.containers import snapshot
from support.variables import X, in_both_loaders, save_linear_tf1

import tfg_ir

v1 = tf.compat.v1
KERNEL = np.float32([[1, 2], [3, -4], [5, 6]])
KEY = "layer/kernel/.ATTRIBUTES/VARIABLE_VALUE"


def linear(kernel=KERNEL, name="kernel"):
    root = tf.Module()
    root.layer = tf.Module()
    root.layer.kernel = tf.Variable(kernel, name=name)
    root.bias = tf.Variable([0.0, 0.0], name="bias")
    return root


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("weights"), linear()
    captured = tf.zeros([200, 2])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")], autograph=False)
    def serve(x):
        y = x @ root.layer.kernel + root.bias + captured[0]
        return {"y": y * tf.constant(1.0, name="scale")}

    tf.saved_model.save(root, str(folder / "tf2"), serve)
    save_linear_tf1(folder / "tf1", KERNEL)
    return folder


@pytest.fixture
def model(sources, tmp_path):
    return shutil.copytree(sources / "tf2", tmp_path / "model")


def output(model):
    return model.run({"x": X})["y"]


def test_every_job_sees_new_values(model, tmp_path):
    original, kernel = tfg_ir.load(model), -KERNEL
    changed = original.copy()
    assert changed.set_weights({"kernel": kernel}) is changed
    kernel[:] = 0  # the model has its own copy
    frozen = changed.freeze(check=True)
    for each in (changed, copy.deepcopy(changed), pickle.loads(pickle.dumps(changed)), frozen):
        np.testing.assert_allclose(output(each), -X @ KERNEL)
    assert all(weight.kind == "constant" for weight in frozen.weights().values())
    np.testing.assert_array_equal(changed.weights()["kernel"].numpy(), -KERNEL)
    np.testing.assert_allclose(output(original), X @ KERNEL)
    assert [change["name"] for change in original.diff(changed)] == ["kernel"]
    assert original.diff_results(changed)["mismatch"] and changed.verify() == []
    changed.save(tmp_path / "saved")
    np.testing.assert_allclose(in_both_loaders(tmp_path / "saved"), -X @ KERNEL)
    assert not (tmp_path / "saved/fingerprint.pb").exists()
    assert "the values of variables" in changed.save(tmp_path / "graph.pb")[0]


def test_constants_of_functions_and_of_the_object_graph(model, tmp_path):
    loaded = tfg_ir.load(model)
    weights = loaded.weights()
    (scale,) = (name for name in weights if name.startswith("scale@"))
    (captured,) = (name for name, weight in weights.items() if weight.shape == (200, 2))
    loaded.set_weights({scale: 2, captured: np.ones((200, 2), np.float32)})
    assert loaded.save(tmp_path / "saved") == []
    np.testing.assert_allclose(in_both_loaders(tmp_path / "saved"), 2 * (X @ KERNEL + 1))


@pytest.mark.parametrize(
    ("sizes", "message"), [([3, 2], r"from \[6, 1\] to \[3, 2\]"), ([5, 1], "do not fit")]
)
def test_a_constant_that_would_change_a_shape_is_refused(sizes, message):
    graph = tfg_ir.Graph()
    b = graph.builder()
    b.Reshape(b.Placeholder(dtype="float32", shape=[2, 3]), b.const([6, 1], name="sizes"))
    model = tfg_ir.Model(graph)
    before = model.to_bytes()
    with pytest.raises(tfg_ir.EditError, match=message):
        model.set_weights({"sizes": sizes})
    assert model.to_bytes() == before
    assert model.set_weights({"sizes": [-1, 1]}).weights()["sizes"].numpy().tolist() == [-1, 1]


def test_saving_over_the_source(model):
    loaded = tfg_ir.load(model)
    stale = loaded.copy()
    loaded.set_weights({"kernel": -KERNEL}).save(model)
    loaded.set_weights({"bias": [1, 1]}).save(model)
    np.testing.assert_allclose(output(loaded), 1 - X @ KERNEL)
    np.testing.assert_allclose(in_both_loaders(model), 1 - X @ KERNEL)
    with pytest.raises(tfg_ir.FormatError, match="has changed since"):
        output(stale)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("kernal", KERNEL, "no weight 'kernal'; did you mean 'kernel'"),
        ("kernel:0", KERNEL, "did you mean 'kernel'"),
        ("kernel", KERNEL.T, r"has the shape \[3, 2\], but the new value has \[2, 3\]"),
        ("kernel", KERNEL.astype("float64"), "is float32, but the new value is float64"),
        ("kernel", [["1", "2"]] * 3, "is float32, which cannot hold"),
        ("kernel", None, "which cannot hold None"),
        ("layer/kernel/.ATTRIBUTES/VARIABLE_VALUE", KERNEL[0], "has the shape"),
        ("bias/.ATTRIBUTES/VARIABLE_VALUE", [3, 3], "are the same tensor"),
    ],
)
def test_a_refusal_changes_nothing(sources, name, value, message):
    loaded = tfg_ir.load(sources / "tf2")
    with pytest.raises(tfg_ir.Error, match=message):
        loaded.set_weights({"bias": [1, 1], name: value})
    np.testing.assert_allclose(output(loaded), X @ KERNEL)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_what_is_exported_loads_again(tmp_path, suffix):
    def constants(start):
        graph = tfg_ir.Graph()
        for dtype in ("bfloat16", "float8_e4m3fn", "int4", "qint8", "bool", "uint64", "float16"):
            graph.builder().const([start, 1], dtype, name=f"a/../{dtype}")
        if suffix == ".npz":
            graph.builder().const([b"", b"x" * start], name="string")
            graph.builder().const(np.complex64(start), name="complex")
        return tfg_ir.Model(graph)

    archive = tmp_path / f"weights{suffix}"
    tfg_ir.save_weights(constants(2).weights(), archive)
    assert constants(0).edit(load_weights=archive).to_bytes() == constants(2).to_bytes()
    rounded = {"a/../bfloat16": np.float32([1.001, 1])}
    with pytest.raises(tfg_ir.EditError, match="would be rounded"):
        constants(0).set_weights(rounded)
    with pytest.raises(tfg_ir.EditError, match="cannot hold"):
        constants(0).set_weights({"a/../qint8": [300, 1]})
    constants(0).set_weights({"a/../bfloat16": np.ones(2, ml_dtypes.bfloat16)})


def test_archives_of_other_writers(tfg, model, tmp_path):
    from safetensors.numpy import save_file

    np.savez_compressed(tmp_path / "a.npz", kernel=np.asfortranarray(-KERNEL).astype(">f4"))
    save_file({"kernel": -KERNEL}, tmp_path / "a.safetensors", metadata={"format": "tf"})
    for name in ("a.npz", "a.safetensors"):
        done = tfg(
            "edit", model, "-o", tmp_path / "out", "--load-weights", tmp_path / name, "--json"
        )
        assert done.json["changes"] == {"variables set": 1}
        found = tf.train.load_variable(str(tmp_path / "out/variables/variables"), KEY)
        np.testing.assert_array_equal(found, -KERNEL)


def test_bad_files_are_refused(tfg, model, tmp_path):
    def safetensors(entry, data):
        header = json.dumps({"kernel": entry}).encode()
        return len(header).to_bytes(8, "little") + header + data

    np.savez(tmp_path / "pickled.npz", kernel=np.array([{}], object))
    np.savez(tmp_path / "wrong.npz", kernal=KERNEL)
    np.savez(tmp_path / "good.npz", kernel=KERNEL)
    np.savez(tmp_path / "empty.npz")
    good = (tmp_path / "good.npz").read_bytes()
    (tmp_path / "short.npz").write_bytes(good[:-30])
    (tmp_path / "damaged.npz").write_bytes(good.replace(KERNEL.tobytes(), bytes(24)))
    (tmp_path / "a.weights.h5").write_bytes(b"\x89HDF\r\n")
    (tmp_path / "text.npz").write_text("hello")
    with zipfile.ZipFile(tmp_path / "other.npz", "w") as archive:
        archive.writestr("config.json", "{}")
    entry = {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]}
    (tmp_path / "short.safetensors").write_bytes(safetensors(entry, bytes(8)))
    (tmp_path / "odd.safetensors").write_bytes(safetensors(entry | {"shape": "3"}, bytes(24)))
    before = snapshot(model)
    for name, cause in {
        "pickled.npz": "pickled objects",
        "wrong.npz": "did you mean 'kernel'",
        "empty.npz": "holds no weights",
        "short.npz": "cannot read the file",
        "damaged.npz": "CRC",
        "a.weights.h5": "only Keras can read",
        "text.npz": "not a .npz file",
        "other.npz": "cannot read 'config.json'",
        "missing.npz": "missing",
        "short.safetensors": "cut short",
        "odd.safetensors": "malformed",
    }.items():
        done = tfg("edit", model, "-o", model, "--load-weights", tmp_path / name)
        assert done.status == 1 and name in done.err and cause in done.err, done.err
    assert snapshot(model) == before


def test_an_archive_that_changes_is_noticed(model, tmp_path):
    np.savez(tmp_path / "a.npz", kernel=-KERNEL)
    changed = tfg_ir.load(model).edit(load_weights=tmp_path / "a.npz")
    pickled = pickle.dumps(changed)
    np.savez(tmp_path / "a.npz", kernel=KERNEL, more=KERNEL)
    with pytest.raises(tfg_ir.FormatError, match="has changed"):
        changed.save(tmp_path / "out")
    np.testing.assert_allclose(output(pickle.loads(pickled)), -X @ KERNEL)


def test_from_a_checkpoint_of_training(model, tmp_path):
    state = tf.train.Checkpoint(net=linear(-KERNEL, "other_name"), step=tf.Variable(3))
    changed = tfg_ir.load(model).edit(load_weights=state.save(str(tmp_path / "ckpt")))
    np.testing.assert_allclose(output(changed), -X @ KERNEL)
    assert "in the model: 'step/" in changed.summary["notes"][0]
    partial = tf.train.Checkpoint(bias=tf.Variable([1.0, 1]), kernal=tf.Variable(KERNEL))
    with pytest.raises(tfg_ir.NotFoundError, match="no value for 'kernel'"):
        tfg_ir.load(model).edit(load_weights=partial.write(str(tmp_path / "partial")))
    unrelated = tf.train.Checkpoint(step=tf.Variable(3)).write(str(tmp_path / "unrelated"))
    with pytest.raises(tfg_ir.NotFoundError, match="no tensor in this checkpoint matches"):
        tfg_ir.load(model).edit(load_weights=unrelated)


def test_partitioned_variables_and_two_metagraphs(sources, tmp_path):
    loaded = tfg_ir.load(sources / "tf1")
    loaded.set_weights({"kernel/part_1": [[0, 0]], "scale": 2.0}).save(tmp_path / "parts")
    wanted = KERNEL * [[1], [1], [0]]
    for tag in ("serve", "other"):
        np.testing.assert_allclose(in_both_loaders(tmp_path / "parts", tag), 2 * X @ wanted)
    loaded.set_weights({"kernel": -KERNEL}).save(tmp_path / "whole")
    again = tfg_ir.load(sources / "tf1").edit(load_weights=tmp_path / "whole")
    np.testing.assert_allclose(output(again), -X @ KERNEL)


def restored(prefix):
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, str(prefix))
        return session.run("w:0")


def test_a_meta_file_gets_a_checkpoint(tfg, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    with v1.Session(graph=tf.Graph()) as session:
        w = v1.Variable(KERNEL, name="w", use_resource=False)
        session.run(w.initializer)
        saver = v1.train.Saver(write_version=v1.train.SaverDef.V1)
        # The op of early releases, which reads only V1 checkpoints.
        filename = session.graph.get_tensor_by_name(saver.saver_def.filename_tensor_name)
        value = tf.raw_ops.Restore(file_pattern=filename, tensor_name="w", dt=tf.float32)
        saver.saver_def.restore_op_name = v1.assign(w, value).op.name
        saver.save(session, str(old))
    np.savez(tmp_path / "a.npz", w=-KERNEL)
    done = tfg("edit", f"{old}.meta", "-o", f"{new}.meta", "--load-weights", tmp_path / "a.npz")
    assert f"the checkpoint {new}" in done.err
    np.testing.assert_array_equal(restored(new), -KERNEL)
    loaded = tfg_ir.load(f"{new}.meta")
    loaded.set_weights({"w": 2 * KERNEL}).save(f"{new}.meta")
    np.testing.assert_array_equal(restored(new), loaded.weights()["w"].numpy())
    with pytest.raises(tfg_ir.FormatError, match="its checkpoint would replace that of"):
        loaded.copy().set_weights({"w": KERNEL}).save(f"{new}.pbtxt", "metagraph-text")
    alone = tfg_ir.load((tmp_path / "old.meta").read_bytes())
    alone.edit(load_weights=new).save(tmp_path / "third.meta")
    np.testing.assert_array_equal(restored(tmp_path / "third"), 2 * KERNEL)
    with pytest.raises(tfg_ir.EditError, match="a bare graph has no checkpoint"):
        tfg_ir.load(alone.to_bytes("graphdef")).set_weights({"w": KERNEL})


@pytest.mark.parametrize("sharded", [False, True])
def test_a_v1_checkpoint_goes_into_a_saved_model(tfg, tmp_path, sharded):
    with v1.Session(graph=tf.Graph()) as session:
        w = v1.Variable(KERNEL, name="w", use_resource=False)
        tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), w, name="y")
        session.run(w.initializer)
        saver = v1.train.Saver(write_version=v1.train.SaverDef.V1, sharded=sharded)
        filename = session.graph.get_tensor_by_name(saver.saver_def.filename_tensor_name)
        value = tf.raw_ops.Restore(file_pattern=filename, tensor_name="w", dt=tf.float32)
        saver.saver_def.restore_op_name = v1.assign(w, value).op.name
        saver.save(session, str(tmp_path / "old"))
    done = tfg("convert", tmp_path / "old.meta", "-o", tmp_path / "served", "--outputs", "y")
    assert done.err == ""
    np.testing.assert_allclose(in_both_loaders(tmp_path / "served"), X @ KERNEL)


def test_an_archive_of_another_export(tfg, tmp_path):
    def export(name, kernel, scales):
        root = linear(kernel)

        def layer(scale):
            return tf.function(lambda x: x * tf.constant(scale, name="scale"), autograph=False)

        @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")], autograph=False)
        def serve(x):
            y = layer(scales[0])(layer(scales[1])(x @ root.layer.kernel))
            return {"y": y + tf.constant(float(kernel[0, 0]), name="offset")}

        tf.saved_model.save(root, str(tmp_path / name), serve)
        assert tfg("weights", tmp_path / name, "-o", tmp_path / f"{name}.npz").status == 0
        return tmp_path / f"{name}.npz"

    export("first", KERNEL, (2.0, 3.0))
    model = tfg_ir.load(tmp_path / "first")
    model.edit(load_weights=export("second", -KERNEL, (2.0, 3.0))).save(tmp_path / "out")
    np.testing.assert_allclose(in_both_loaders(tmp_path / "out"), -6 * X @ KERNEL - 1)
    # Only their numbers tell the two layers apart, which is too little to change one by.
    with pytest.raises(tfg_ir.NotFoundError, match="no weight 'scale@"):
        model.edit(load_weights=export("third", KERNEL, (3.0, 2.0)))
