"""Feeds of Examples, images and whole files, and results as JSON."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import example_models as models
from support.example_models import ROWS, graph_of

import tfg_ir

v1 = tf.compat.v1
PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype="uint8")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return models.save_every_kind(tmp_path_factory.mktemp("examples") / "model")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("cat.png")


@pytest.fixture
def run(tfg, tmp_path):
    def call(graph, *feeds):
        (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
        return tfg("run", "graph.pb", "--outputs", "y", "--json", *(f"--feed={f}" for f in feeds))

    return call


def echo(dtype, shape):
    with tf.Graph().as_default() as graph:
        tf.identity(v1.placeholder(dtype, shape, "x"), "y")
    return graph.as_graph_def()


def test_examples_are_built_from_json(tfg, saved, tmp_path):
    expected = models.compute(tf.constant(models.serialized(ROWS)))
    expected = {key: value.numpy().tolist() for key, value in expected.items()}
    expected["town"] = [town.decode() for town in expected["town"]]
    (tmp_path / "rows.json").write_text(json.dumps(ROWS, ensure_ascii=False), "utf-8-sig")
    (tmp_path / "all.json").write_text(json.dumps({"examples": ROWS}))
    for feed in (
        "examples=rows.json",
        "all.json",
        "examples=all.json",
        f"examples={json.dumps(ROWS)}",
    ):
        assert tfg("run", saved, "--feed", feed, "--json").json == expected
    one = tfg_ir.load(saved).run({"examples": {"age": np.float64(2), "home town": b"\xff"}})
    assert (one["scaled"].tolist(), one["town"].tolist()) == ([[2]], [b"\xff"])


@pytest.mark.parametrize(
    ("value", "status", "message"),
    [
        ("{}", 1, "the feature 'age' (float32 [1]) is missing, and has no default"),
        (
            '[{"age":1},{"age":[1,2]}]',
            1,
            "Example 2 of 2: the feature 'age' (float32 [1]): it takes 1 value, not 2",
        ),
        ('{"age":"old"}', 1, "it takes numbers"),
        ('{"age":1,"tags":[0.5]}', 1, "it takes int64"),
        ('{"age":1,"home town":3}', 1, "it takes strings"),
        ('{"age":1,"home town":{"b64":"!"}}', 1, "is not a valid string"),
        ('{"age":1,"steps":[1,2,3]}', 1, "a multiple of 2 values, not 3"),
        ('{"age":1,"grid":[[1,2,3,4]]}', 1, "the value's shape is [1, 4]"),
        ('{"age":1,"tgs":[1]}', 1, "no feature 'tgs'; did you mean 'tags'"),
        ('{"zzz":1}', 1, "the features are: 'age', 'grid'"),
        ('[{"age":1},2]', 1, "Example 2 of 2: it must hold features by name"),
        ("{age:1}", 1, "is not valid JSON"),
        ('{"age":1,"zzz":1}', 0, "ignored the features that the model does not parse: 'zzz'"),
    ],
)
def test_an_example_is_checked_against_the_features(tfg, saved, value, status, message):
    outcome = tfg("run", saved, "--feed", f"examples={value}")
    assert outcome.status == status and message in outcome.err


@pytest.mark.parametrize(
    ("build", "shape", "expected"),
    [
        (models.parse_v1, None, [[1, 2]]),
        (models.parse_single, None, [1, 2]),
        (models.parse_v2, [], [1, 2]),
        (lambda s: tf.io.parse_single_example(s, models.X)["x"], None, [1, 2]),
        (lambda s: models.parse_v2(s[:, 0]), [None, 1], [[1, 2]]),
        (models.parse_in_a_loop, [None], [[1, 2]]),
    ],
)
def test_one_example_fits_the_input_and_a_check_makes_its_own(run, build, shape, expected):
    graph = graph_of(build, shape)
    assert run(graph, 's={"x":[1,2]}').json == {"y": expected}
    assert np.ndim(run(graph, "s=random").json["y"]) == np.ndim(expected)
    assert "checked 1 output" in tfg_ir.load(graph).optimize(outputs=["y"], check=True).check


def test_what_takes_no_examples_says_so(run):
    assert "as SequenceExamples" in run(graph_of(models.parse_sequences), 's={"x":[1,2]}').err
    assert "not parsed as tf.Example" in run(echo("float32", None), 'x={"x":1}').err


@pytest.mark.parametrize(
    ("dtype", "shape", "expected"),
    [
        ("float32", [None, 6, 8, 3], PIXELS[None]),
        ("uint8", [None, None, 3], PIXELS),
        ("int32", None, PIXELS[None]),
        ("float32", [1, 3, None, None], PIXELS.transpose(2, 0, 1)[None]),
        ("float32", [3, 6, 8], PIXELS.transpose(2, 0, 1)),
        ("float32", [None, 144], PIXELS.reshape(1, -1)),
    ],
)
def test_an_image_is_fitted_to_the_axes_of_the_input(run, dtype, shape, expected):
    assert run(echo(dtype, shape), "x=cat.png").json["y"] == expected.tolist()


@pytest.mark.parametrize("shape", [[1, 6, 8, 1], [1, 6, 8], [6, 8], [1, 48], [1, 6, -1], [1, -1]])
def test_an_image_turns_gray(run, tmp_path, shape):
    gray = tf.io.decode_png((tmp_path / "cat.png").read_bytes(), 1).numpy()
    model = echo("uint8", [None if size < 0 else size for size in shape])
    assert run(model, "x=cat.png").json["y"] == gray.reshape(shape).tolist()


@pytest.mark.parametrize("name", ["cat.png", "cat.JPG", "cat.gif", "cat.bmp"])
def test_an_image_is_resized_as_tensorflow_does(run, tmp_path, name):
    Image.fromarray(PIXELS).save(name)
    pixels = tf.io.decode_image((tmp_path / name).read_bytes(), 3, expand_animations=False)
    outcome = run(echo("float32", [None, 5, 11, 3]), f"x={name}")
    assert f"resized {name} from 6x8 to 5x11" in outcome.err
    slack = 4 if name == "cat.JPG" else 1e-3  # TensorFlow's default is a quicker, rougher DCT
    np.testing.assert_allclose(outcome.json["y"][0], tf.image.resize(pixels, [5, 11]), atol=slack)


def test_an_image_that_does_not_fit_is_refused(run, tmp_path):
    (tmp_path / "text.png").write_text("no image")
    assert "height 6 and width 8 does not fit" in run(echo("float32", [1, 50]), "x=cat.png").err
    assert "not a JPEG, PNG, GIF or BMP" in run(echo("float32", None), "x=text.png").err
    assert "none.png: No such file" in run(echo("float32", None), "x=none.png").err


def test_an_input_of_strings_gets_the_bytes_of_an_image_unless_it_takes_a_path(run, tmp_path):
    assert run(graph_of(lambda s: tf.io.decode_png(s[0])), "s=cat.png").json["y"] == PIXELS.tolist()
    size = (tmp_path / "cat.png").stat().st_size
    assert run(graph_of(tf.strings.length), "s=cat.png").json["y"] == [size]
    by_path = graph_of(lambda s: (tf.io.decode_png(tf.io.read_file(s)), s)[1], [])
    assert run(by_path, "s=cat.png").json["y"] == "cat.png"
    assert run(graph_of(tf.identity), "s=none.png").json["y"] == ["none.png"]


def test_a_file_may_hold_several_inputs(run, tmp_path):
    graph = graph_of(lambda s: tf.strings.length(s) * v1.placeholder("int32", [], "n"))
    np.savez("both.npz", s=np.array(["ab", "c"]), n=3)
    np.savez("one.npz", 3)
    np.savez("pickled.npz", s=np.array([{}]))
    (tmp_path / "both.json").write_text('{"s": ["ab", {"b64": "/w=="}], "n": 3}')
    (tmp_path / "list.json").write_text("[1]")
    (tmp_path / "text.npz").write_text("no archive")
    for feeds in (["both.npz"], ["both.json"], ["s=both.npz", "n=one.npz"], ["s=both.json", "n=3"]):
        assert run(graph, *feeds).json == {"y": [6, 3]}
    for feeds, message in [
        (["both.npz", "n=1"], "'n' is fed twice"),
        (["m=both.npz"], "both.npz: it has no array 'm', but only: 's', 'n'"),
        (["list.json"], "write NAME=list.json"),
        (["pickled.npz"], "pickled.npz: cannot read 's': it holds pickled"),
        (["text.npz"], "text.npz: this is not a .npz file"),
        ([], "these inputs need feeds: 's' (string [?]), 'n' (int32 [])"),
    ]:
        outcome = run(graph, *feeds)
        assert outcome.status and message in outcome.err


def test_a_missing_feed_is_named_by_its_key(tfg, saved):
    assert "needs a feed: 'examples' (string [?], of tf.Example)" in tfg("run", saved).err


def test_random_alone_takes_the_shape_of_the_input(run):
    assert np.shape(run(echo("float32", [None, 3]), "x=random").json["y"]) == (2, 3)
    assert "so it was fed [1, 32]" in run(echo("float32", [1, None]), "x=random").err
    assert run(echo("string", []), "x=random").json["y"] == "random"
    inner = graph_of(lambda s: tf.negative(tf.zeros([4, 5]), "inner"))
    assert np.shape(run(inner, "inner=random").json["y"]) == (4, 5)


@pytest.mark.parametrize(
    ("value", "dtype", "printed"),
    [
        ([0.1, np.nan, -np.inf], "float32", '[0.1, "NaN", "-Infinity"]'),
        (1.5, "bfloat16", "1.5"),
        ([1 + 2j], "complex64", "[[1.0, 2.0]]"),
        ([[], []], "float32", "[[], []]"),
        ([True], "bool", "[true]"),
        (2**62 + 1, "int64", str(2**62 + 1)),
        ([b"a\x1b", b"\xff"], "string", '["a\\u001b", {"b64": "/w=="}]'),
    ],
)
def test_results_are_strict_json(run, value, dtype, printed):
    assert run(graph_of(lambda s: tf.constant(value, dtype))).out == f'{{\n  "y": {printed}\n}}\n'
