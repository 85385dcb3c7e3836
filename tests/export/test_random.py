"""Random ops keep their distributions."""

import numpy as np
import pytest
from support.exporting import export_and_run

import tfg_ir

COUNT = 20_000


@pytest.fixture(params=[20, 23])  # ONNX Runtime has no random ops from opset 22 on
def drawn(request, tmp_path):
    def draw(build):
        graph = tfg_ir.Graph()
        b = graph.builder()
        b.Identity(build(b, b.Placeholder(dtype="int32", shape=[1], name="shape")), name="y")
        feeds = {"shape": np.array([COUNT], "int32")}
        options = {"inputs": "shape", "outputs": "y", "opset": request.param}
        results, _ = export_and_run(tfg_ir.Model(graph), tmp_path / "m.onnx", feeds, **options)
        return results["y"]

    return draw


@pytest.mark.parametrize(
    ("op", "dtype", "mean", "deviation", "low", "high"),
    [
        ("RandomUniform", "float32", 0.5, 0.289, 0, 1),
        ("RandomUniform", "float16", 0.5, 0.289, 0, 1),
        ("RandomStandardNormal", "float64", 0, 1, -9, 9),
        ("TruncatedNormal", "float32", 0, 0.880, -2, 2),
    ],
)
def test_floats(op, dtype, mean, deviation, low, high, drawn):
    y = drawn(lambda b, shape: b.call(op, shape, dtype=dtype, seed=3))
    assert (y.dtype, y.shape) == (dtype, (COUNT,))
    assert low <= y.min() and y.max() < high
    np.testing.assert_allclose(
        [y.mean(dtype=float), y.std(dtype=float)], [mean, deviation], atol=0.03
    )


def test_integers(drawn):
    y = drawn(lambda b, shape: b.RandomUniformInt(shape, -2, 2, seed=3))
    np.testing.assert_allclose(np.bincount(y + 2) / COUNT, [0.25] * 4, atol=0.02)


def test_multinomial(drawn):
    logits = np.log([[0.1, 0.2, 0.7]], dtype="float32")
    y = drawn(lambda b, shape: b.Multinomial(logits, b.Squeeze(shape), seed=3))
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, [0.1, 0.2, 0.7], atol=0.02)


def test_shuffle(drawn):
    y = drawn(lambda b, shape: b.RandomShuffle(b.Range(0, b.Squeeze(shape), 1)))
    assert sorted(y) == list(range(COUNT)) != list(y)


def test_two_draws_stay_distinct(drawn):
    def difference(b, shape):
        return b.Sub(*(b.RandomUniform(shape, dtype="float32") for _ in range(2)))

    assert drawn(difference).std() > 0.3


@pytest.mark.parametrize("sizes", [[], [0], [2, 3]])
def test_a_constant_shape(drawn, sizes):
    y = drawn(lambda b, _: b.RandomStandardNormal(np.array(sizes, "int32"), dtype="float32"))
    assert list(y.shape) == sizes
