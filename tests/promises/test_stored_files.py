"""Files that earlier releases wrote. Never regenerate one; add a folder for a new release."""

from pathlib import Path

import numpy as np
import pytest

import tfg_ir

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())
MODELS = [path for release in RELEASES for path in sorted((release / "models").iterdir())]
TEXTS = [path for release in RELEASES for path in sorted((release / "texts").glob("*.mlir"))]


def label(path):
    return f"{path.parents[1].name}/{path.name}"


@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_stored_model_gives_the_same_results(path):
    model = tfg_ir.load(path)
    assert model.verify() == []
    with np.load(path.parents[1] / "results.npz") as stored:
        scores = model.run({"image": stored["image"]}, "scores")["scores"]
        np.testing.assert_allclose(scores, stored["scores"], atol=1e-3)


@pytest.mark.parametrize("path", TEXTS, ids=label)
def test_stored_text_still_means_the_same_proto(path):
    expected = tfg_ir.load(path.with_suffix(".pb")).to_proto()
    actual = tfg_ir.load(path).to_proto("graphdef")
    serialized = [proto.SerializeToString(deterministic=True) for proto in (actual, expected)]
    assert serialized[0] == serialized[1]
