"""Files that earlier releases wrote. Never regenerate one; add a folder for a new release."""

from pathlib import Path

import numpy as np
import pytest

import tfg_ir

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
MODELS = [path for release in RELEASES for path in sorted((release / "models").iterdir())]
TEXTS = [path for release in RELEASES for path in sorted((release / "texts").glob("*.mlir"))]
CHECKPOINTS = [path for model in MODELS for path in model.glob("variables/*.index")]
EXPORTS = [path for release in RELEASES for path in sorted(release.glob("onnx/*.onnx"))]


def label(path):
    return f"{path.parents[1].name}/{path.name}"


@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_stored_model_gives_the_same_results(path):
    model = tfg_ir.load(path)
    assert model.verify() == []
    with np.load(path.parents[1] / "results.npz") as stored:
        scores = model.run({"image": stored["image"]}, "scores")["scores"]
        np.testing.assert_allclose(scores, stored["scores"], atol=1e-3)


@pytest.mark.parametrize("path", EXPORTS, ids=label)
def test_a_stored_export_gives_the_same_results(path):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    with np.load(path.parents[1] / "results.npz") as stored:
        (scores,) = onnxruntime.InferenceSession(path).run(["scores"], {"image": stored["image"]})
        np.testing.assert_allclose(scores, stored["scores"], atol=1e-3)


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: label(path.parents[1]))
def test_a_stored_checkpoint_reads_as_it_does_in_tensorflow(path):
    import tensorflow as tf

    ours, theirs = tfg_ir.read_checkpoint(path), tf.train.load_checkpoint(str(path.with_suffix("")))
    keys = set(theirs.get_variable_to_shape_map()) - {"_CHECKPOINTABLE_OBJECT_GRAPH"}
    assert keys and keys <= set(ours)
    for key in keys:
        np.testing.assert_array_equal(ours[key].numpy(), theirs.get_tensor(key))


@pytest.mark.parametrize("path", TEXTS, ids=label)
def test_stored_text_still_means_the_same_proto(path):
    expected = tfg_ir.load(path.with_suffix(".pb")).to_proto()
    actual = tfg_ir.load(path).to_proto("graphdef")
    serialized = [proto.SerializeToString(deterministic=True) for proto in (actual, expected)]
    assert serialized[0] == serialized[1]
