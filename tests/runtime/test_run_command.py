"""`tfg run`."""

import io

import numpy as np
import pytest
import tensorflow as tf

from tfg_ir.cli.main import invoke

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with tf.Graph().as_default() as built:
        tf.multiply(v1.placeholder("float32", [None, 2], "x"), 2.0, "file")
        tf.negative(v1.placeholder("int32", None, "n"), "negated")
        tf.identity(v1.placeholder("string", [None], "text") + "!", "shout")
    path = tmp_path_factory.mktemp("run") / "graph.pb"
    path.write_bytes(built.as_graph_def().SerializeToString())
    return str(path)


@pytest.fixture
def tfg(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = invoke(["run", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return call


def test_each_kind_of_feed(tfg, graph, tmp_path):
    np.save("x.npy", np.ones((3, 2)))
    (tmp_path / "bytes").write_bytes(b"\xff\x1b")
    feeds = ["--feed", "x=x.npy", "--feed", "n:0=[1,-2]", "--feed", "text=@bytes"]
    assert tfg(graph, *feeds, "-o", "out.npz")[0] == 0
    with np.load("out.npz") as saved:
        results = {name: saved[name].tolist() for name in saved}
    assert results == {"file:0": [[2, 2]] * 3, "negated:0": [-1, 2], "shout:0": [b"\xff\x1b!"]}


def test_results_are_printed_as_text(tfg, graph):
    status, text = tfg(graph, "--feed", "text=a\x1b[2J", "--outputs", "shout")
    assert (status, text) == (0, "shout: string [1]\n  [b'a\\x1b[2J!']\n")


def test_a_random_feed_is_seeded(tfg, graph):
    first = tfg(graph, "--feed", "x=random:4,2", "--outputs", "file")
    assert first == tfg(graph, "--feed", "x=4x2", "--outputs", "file")
    assert first[1].startswith("file: float32 [4, 2]\n")


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ("n=1", "this input needs a feed: 'x' (float32 [?, 2]); use --feed x=VALUE"),
        ("x=[1,2,3]", "cannot feed 'x': it takes [?, 2], not [3]"),
        ("x=[[1],[2,3]]", "not a rectangular array"),
        ("x=word", "'word' is not a literal"),
        ("x=random:999999x999999", "above the limit"),
        ("x=random:two", "not a shape"),
        ("n=1.5", "it takes int32"),
        ("n=9999999999", "it takes int32"),
        ("text=[1]", "it takes strings"),
        ("txet=a", "did you mean 'text'"),
        ("x", "not NAME=VALUE"),
        ("x=absent.npy", "absent.npy: No such file"),
        ("x=pickled.npy", "pickled.npy: not an .npy file"),
        ("x=short.npy", "short.npy: not an .npy file"),
    ],
)
def test_a_bad_feed_is_explained_and_nothing_is_written(tfg, graph, tmp_path, feed, message):
    np.save("pickled.npy", np.array([{}]))
    np.save("short.npy", np.ones((9, 2)))
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-9])
    status, text = tfg(graph, "--feed", feed, "--outputs", "file", "-o", "out.npz")
    assert status != 0
    assert message in text
    assert not (tmp_path / "out.npz").exists()


def vocabulary_table(path):
    initializer = tf.lookup.TextFileInitializer(path, "string", -2, "int64", -1)
    return tf.lookup.StaticHashTable(initializer, -1)


def test_a_saved_model_with_a_variable_and_an_asset(tfg, tmp_path):
    (tmp_path / "words.txt").write_text("fig\npear\n")
    module = tf.Module()
    module.table, module.offset = vocabulary_table("words.txt"), tf.Variable(np.int64(10))
    serve = tf.function(lambda words: {"ids": module.table.lookup(words) + module.offset})
    tf.saved_model.save(
        module, "saved", serve.get_concrete_function(tf.TensorSpec([None], "string"))
    )
    (tmp_path / "words.txt").unlink()
    assert tfg("saved", "--feed", 'words=["pear","kiwi"]') == (0, "ids: int64 [2]\n  [11,  9]\n")
    assert "the signatures are: 'serving_default'" in tfg("saved", "--signature", "other")[1]


def test_a_file_is_never_taken_for_a_word_in_silence(tfg, graph, tmp_path):
    files = {"a.json": '["fig", "pear"]', "b.json": '{"other": 1}', "c.json": "[", "d.txt": "fig"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for value, status, words in [
        ("a.json", 0, "[b'fig!', b'pear!']"),
        ("b.json", 1, "from b.json: the file holds an object that has no key 'text'"),
        ("c.json", 1, "c.json: not valid JSON"),
        ("none.json", 1, "none.json: No such file"),
        ("all.npz", 1, "all.npz: the file is missing"),
        ("d.txt", 0, "write @d.txt"),
        ("[fig,pear]", 0, "each string needs quotes"),
    ]:
        outcome = tfg(graph, "--feed", f"text={value}", "--outputs", "shout")
        assert outcome[0] == status and words in outcome[1]


def test_no_option_is_ignored_in_silence(tfg, graph):
    line = graph, "--feed", "n=1", "--outputs", "negated"
    assert "no such checkpoint" in tfg(*line, "--checkpoint", "none")[1]
    assert "out.npy is an .npz archive" in tfg(*line, "-o", "out.npy")[1]


def test_the_archive_may_go_to_standard_output(graph, capsysbinary):
    assert invoke(["run", graph, "--feed", "n=1", "--outputs", "negated", "-o", "-"]) == 0
    assert np.load(io.BytesIO(capsysbinary.readouterr().out))["negated"] == -1


def test_a_graph_reads_no_file_that_it_was_not_given(tfg, tmp_path):
    (tmp_path / "words.txt").write_text("fig\npear\n")
    with tf.Graph().as_default() as built:
        table = vocabulary_table(tf.constant("words.txt", name="path"))
        tf.identity(table.lookup(tf.constant("pear")), "id")
    (tmp_path / "graph.pb").write_bytes(built.as_graph_def().SerializeToString())
    assert "is not an asset of the model" in tfg("graph.pb", "--outputs", "id")[1]
    assert tfg("graph.pb", "--outputs", "id", "--feed", "path=words.txt")[1].endswith("  1\n")


def test_a_restored_dense_table_and_a_sparse_input(tfg):
    with tf.Graph().as_default(), v1.Session() as session:
        table = tf.lookup.experimental.DenseHashTable("int64", "float32", -1.0, 0, -2)
        session.run(table.insert(np.int64([7, 9]), [0.5, 1.5]))
        ids = v1.sparse_placeholder("int64")
        outputs = {"found": table.lookup(ids.values), "size": table.size()}
        v1.saved_model.simple_save(session, "saved", {"ids": ids}, outputs)
    printed = "found: float32 [2]\n  [ 1.5, -1. ]\nsize: int64 []\n  2\n"
    assert tfg("saved", "--feed", "ids/values=[9,3]") == (0, printed)
