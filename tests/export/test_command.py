"""`tfg export` and `Model.export`: names, options, refusals and the files that are written."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support.exporting import export_and_run

import tfg_ir
from tfg_ir.cli.main import invoke
from tfg_ir.onnx import files, table

CLASSIFIER = str(Path(__file__).resolve().parents[2] / "examples" / "classifier")


def model_of(build, shape=(None, 4), dtype="float32"):
    graph = tfg_ir.Graph()
    b = graph.builder()
    b.Identity(build(b, b.Placeholder(dtype=dtype, shape=shape, name="x")), name="y")
    return tfg_ir.Model(graph)


def dims(described):
    return [d.dim_param or d.dim_value for d in described.type.tensor_type.shape.dim]


def test_a_classifier(tmp_path, capsys):
    path = tmp_path / "m.onnx"
    assert not invoke(["export", CLASSIFIER, "-o", str(path), "--json", "--check"])
    report = json.loads(capsys.readouterr().out)
    assert (report["inputs"], report["outputs"]) == ({"image": "image"}, {"scores": "scores"})
    assert "ONNX Runtime" in report["check"]
    written = onnx.load(path)
    assert (written.opset_import[0].version, written.ir_version) == (20, 9)
    (batch, *image), scores = dims(written.graph.input[0]), dims(written.graph.output[0])
    assert (image, scores) == ([16, 16, 3], [batch, 4])


def test_convert_and_save_export_with_the_defaults(tmp_path):
    paths = [tmp_path / f"{name}.onnx" for name in "abc"]
    tfg_ir.load(CLASSIFIER).export(paths[0])
    tfg_ir.load(CLASSIFIER).save(paths[1])
    assert not invoke(["convert", CLASSIFIER, "-o", str(paths[2])])
    assert len({path.read_bytes() for path in paths}) == 1


@pytest.mark.parametrize(("opset", "ir_version"), [(17, 8), (23, 11)])
def test_the_lowest_ir_version_that_fits(opset, ir_version, tmp_path):
    tfg_ir.load(CLASSIFIER).export(tmp_path / "m.onnx", opset=opset)
    assert onnx.load(tmp_path / "m.onnx").ir_version == ir_version


@pytest.mark.parametrize("opset", [16, 99])
def test_an_opset_out_of_range(opset, tmp_path):
    with pytest.raises(tfg_ir.ExportError, match="must be from 17 to"):
        tfg_ir.load(CLASSIFIER).export(tmp_path / "m.onnx", opset=opset)


def test_an_output_gives_way_to_an_input_of_its_key(tmp_path):
    model, path = model_of(lambda b, x: b.Neg(x)), tmp_path / "m.onnx"
    report = model.export(path, inputs={"v": "x"}, outputs={"v": "y", "same": "x", "again": "y"})
    assert report["outputs"] == {"again": "again", "same": "same", "v": "v_1"}
    x = np.ones((1, 4), "float32")
    results = files.open_session(str(path)).run(["v_1", "same", "again"], {"v": x})
    np.testing.assert_array_equal(results, [-x, x, -x])


def test_an_unknown_rank_is_asked_for_unless_a_reader_settles_it(tmp_path):
    path = tmp_path / "m.onnx"
    with pytest.raises(tfg_ir.ExportError, match="'x' cannot be exported: its rank is unknown"):
        model_of(lambda b, x: b.Neg(x), None).export(path, inputs="x", outputs="y")
    model_of(lambda b, x: b.Neg(x), None).export(path, inputs="x", outputs="y", shape={"x": []})
    assert dims(onnx.load(path).graph.input[0]) == []
    dense = model_of(lambda b, x: b.MatMul(x, np.ones((4, 2), "float32")), None)
    dense.export(path, inputs="x", outputs="y")
    assert len(dims(onnx.load(path).graph.input[0])) == 2


@pytest.mark.parametrize(
    ("build", "rank"),
    [(lambda b, x: b.Neg(x), 0), (lambda b, x: b.MatMul(x, np.ones((4, 2), "float32")), 2)],
)
def test_an_old_empty_shape_is_a_scalar_unless_a_reader_contradicts_that(tmp_path, build, rank):
    model, path = model_of(build, []), tmp_path / "m.onnx"
    model.graph.set_attribute("version", tfg_ir.VersionAttr(21))
    report = tfg_ir.load(model.to_bytes()).export(path, inputs="x", outputs="y", check=not rank)
    assert len(dims(onnx.load(path).graph.input[0])) == rank
    assert any("to be scalars: 'x'" in note for note in report["notes"]) == (rank == 0)


def test_every_refusal_is_listed_with_the_cut_that_avoids_them(tmp_path, capsys):
    def build(b, x):
        pixels = b.Cast(b.DecodePng(b.DecodeBase64(x, name="text"), name="png"), DstT="float32")
        return b.Tanh(b.Neg(b.Square(pixels)))

    source, path = str(tmp_path / "m.pb"), tmp_path / "m.onnx"
    model_of(build, [], "string").save(source)
    assert invoke(["export", source, "-o", str(path), "--outputs", "y"]) == 1
    error = capsys.readouterr().err
    assert "DecodeBase64 (node 'text')" in error and "DecodePng (node 'png')" in error
    assert not path.exists()
    advice = error.split()[-2:]
    assert advice == ["--inputs", "png:0"]
    assert not invoke(["export", source, "-o", str(path), "--outputs", "y", *advice])


def test_the_cut_lies_past_the_loop_that_decodes_a_batch(tmp_path, capsys):
    def serve(files):
        def decode(file):
            return tf.image.resize(tf.io.decode_jpeg(file, 3), [4, 4])

        images = tf.map_fn(decode, files, fn_output_signature="float32")
        return {"y": tf.nn.softmax(tf.tanh(tf.reduce_max(images, [1, 2])))}

    signature = tf.function(serve).get_concrete_function(tf.TensorSpec([None], "string"))
    tf.saved_model.save(tf.Module(), str(tmp_path / "m"), signature)
    command = ["export", str(tmp_path / "m"), "-o", str(tmp_path / "m.onnx")]
    assert invoke(command) == 1
    advice = capsys.readouterr().err.split()[-2:]
    assert advice[0] == "--inputs" and advice[1].endswith("TensorListStack:0")
    assert not invoke([*command, *advice])
    assert dims(onnx.load(tmp_path / "m.onnx").graph.input[0])[1:] == [4, 4, 3]


def test_the_cut_has_what_only_a_branch_reads(tmp_path):
    with tf.Graph().as_default() as graph:
        text = tf.compat.v1.placeholder("string", [], "text")
        flag = tf.compat.v1.placeholder("bool", [], "flag")
        data = tf.io.decode_raw(text, "float32", name="data")
        tf.identity(tf.cond(flag, lambda: tf.tanh(data), lambda: -data), "y")
    with pytest.raises(tfg_ir.ExportError, match=r"inputs=\['flag', 'data:0'\]"):
        tfg_ir.load(graph.as_graph_def()).export(tmp_path / "m.onnx", outputs="y")


def test_a_stablehlo_program_is_refused_by_name(tmp_path):
    def build(b, x):
        return b.XlaCallModule([x], version=9, module="", Sout=[[None, 4]], Tout=["float32"])[0]

    with pytest.raises(tfg_ir.ExportError, match=r"XlaCallModule.*StableHLO"):
        model_of(build).export(tmp_path / "m.onnx", outputs="y")


def test_the_check_names_the_first_tensor_that_differs(tmp_path, monkeypatch):
    monkeypatch.setitem(table._custom, "Cos", lambda b, x: b.Sin(x))
    model = model_of(lambda b, x: b.Exp(b.Tanh(b.Cos(b.Neg(x), name="wrong"))))
    with pytest.raises(tfg_ir.Error, match="first at 'wrong:0'"):
        model.export(tmp_path / "m.onnx", outputs="y", check=True)
    assert not list(tmp_path.iterdir())


def test_an_invalid_result_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(table._custom, "Cos", lambda b, x: b.Pad(x, [0] * 4, mode="none"))
    with pytest.raises(tfg_ir.ExportError, match="would not be a valid ONNX model"):
        model_of(lambda b, x: b.Cos(x)).export(tmp_path / "m.onnx", outputs="y")
    assert not list(tmp_path.iterdir())


def saved(folder, call, variable):
    module = tf.Module()
    module.variable = variable
    function = tf.function(call).get_concrete_function(tf.TensorSpec([None, 40], name="x"))
    tf.saved_model.save(module, str(folder), function)
    return tfg_ir.load(folder)


def test_a_model_too_large_to_freeze_gets_a_data_file(tmp_path, monkeypatch):
    weights = tf.Variable(np.random.default_rng(0).random((50, 40), "float32"))
    model = saved(tmp_path / "m", lambda x: {"y": tf.matmul(x, weights, transpose_b=True)}, weights)
    for module in ("tfg_ir.onnx.files", "tfg_ir.transforms.freeze.variables"):
        monkeypatch.setattr(f"{module}.MAX_PROTO_BYTES", 4000)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 100)
    with pytest.raises(tfg_ir.LimitError):
        model.freeze()
    x = np.ones((1, 40), "float32")
    results, _ = export_and_run(model, tmp_path / "m.onnx", {"x": x})
    np.testing.assert_allclose(results["y"], x @ weights.numpy().T, rtol=1e-5)
    assert (tmp_path / "m.onnx.data").stat().st_size == 8000
    assert (tmp_path / "m.onnx").stat().st_size < 1000


def test_state_as_inputs_and_outputs(tmp_path):
    total, path = tf.Variable(5.0, name="total"), tmp_path / "m.onnx"
    model = saved(tmp_path / "m", lambda x: {"y": total.assign_add(tf.reduce_sum(x)) * 2}, total)
    report = model.export(path, state_as_io=True, check=True)
    assert report["state"] == ["total"]
    session, x = files.open_session(str(path)), np.ones((1, 40), "float32")
    y, state = session.run(["y", report["outputs"]["total"]], {"x": x})
    assert (y, state) == (90, 45)
    assert session.run(["y"], {"x": x, report["inputs"]["total"]: state}) == [170]


def test_a_plain_network_is_exported_without_importing_what_loops_need(tmp_path):
    code = "import sys, tfg_ir; tfg_ir.load(sys.argv[1]).export(sys.argv[2]); print(*sys.modules)"
    line = [sys.executable, "-c", code, CLASSIFIER, tmp_path / "m.onnx"]
    imported = set(subprocess.run(line, capture_output=True, text=True).stdout.split())
    assert "tfg_ir.onnx.lowerings.linalg" in imported
    assert not {"tfg_ir.onnx.lowerings.loops", "tfg_ir.transforms.functionalize.lifter"} & imported


def test_without_the_extra_the_error_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['onnx'] = None; from tfg_ir.cli.main import main; main()"
    line = [sys.executable, "-c", code, "export", CLASSIFIER, "-o", tmp_path / "m.onnx"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install onnx onnxruntime" in done.stderr and "Traceback" not in done.stderr


def test_the_check_feeds_a_cut_in_its_inferred_shape(tmp_path):
    source = model_of(lambda b, x: b.MatMul(b.Neg(x, name="cut"), np.ones((4, 2), "float32")))
    report = tfg_ir.load(source.to_bytes()).export(
        tmp_path / "m.onnx", inputs="cut", outputs="y", check=True
    )
    assert report["check"].startswith("checked 1 output")


def test_two_keys_of_one_tensor_share_an_input(tmp_path):
    model = model_of(lambda b, x: b.Neg(x))
    report = model.export(tmp_path / "m.onnx", inputs={"a": "x", "b": "x"}, outputs="y")
    assert report["inputs"] == {"a": "a", "b": "a"}


@pytest.mark.parametrize("nchw", [["a"], ["a", "b"]])
def test_a_shared_input_gets_its_channels_first_once(nchw, tmp_path):
    model, path = model_of(lambda b, x: b.Neg(x), [1, 5, 6, 3]), tmp_path / "m.onnx"
    model.export(path, inputs={"a": "x", "b": "x"}, outputs="y", nchw=nchw, check=True)
    assert dims(onnx.load(path).graph.input[0]) == [1, 3, 5, 6]


def test_a_node_that_cannot_run_is_refused(tmp_path):
    model = model_of(lambda b, x: b.Split(5, x, num_split=2, name="split")[0])
    with pytest.raises(tfg_ir.ExportError, match=r"Split \(node 'split'\)"):
        model.export(tmp_path / "m.onnx", outputs="y")


@pytest.mark.parametrize("fed", ["bfloat16", "float32"])
@pytest.mark.parametrize("fetched", ["bfloat16", "float32"])
def test_a_check_exchanges_bfloat16(fed, fetched, tmp_path):
    model = model_of(lambda b, x: b.Cast(b.Neg(x), DstT=fetched), dtype=fed)
    report = model.export(tmp_path / "m.onnx", outputs=["y"], check=True)
    assert "ONNX Runtime" in report["check"]
    graph = onnx.load(tmp_path / "m.onnx").graph
    found = (each.type.tensor_type.elem_type for each in (*graph.input, *graph.output))
    assert [onnx.helper.tensor_dtype_to_np_dtype(n).name for n in found] == [fed, fetched]
