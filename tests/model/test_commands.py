"""`tfg`, and its commands info, print, verify and convert."""

import errno
import json
import subprocess
import sys

import pytest
import tensorflow as tf
from support.containers import GRAPH_TEXT, graph_def, v1

import tfg_ir
from tfg_ir.cli import main
from tfg_ir.process import exit_status

TFG = [sys.executable, "-c", "from tfg_ir.cli.main import main; main()"]


def test_every_command_has_an_example(tfg):
    names = main.tfg.list_commands(None)
    assert {"convert", "info", "print", "verify"} <= set(names)
    for name in names:
        status, out, _ = tfg(name, "--help")
        assert status == 0
        assert f"  tfg {name} " in out.partition("Example")[2], name


def test_version_and_mistyped_commands(tfg):
    assert tfg("--version").out == f"tfg {tfg_ir.__version__}\n"
    status, _, err = tfg("ifno")
    assert status == 2
    assert "did you mean 'info'" in err


def test_the_shell_completes_commands(tfg, monkeypatch):
    words = {"_TFG_COMPLETE": "bash_complete", "COMP_WORDS": "tfg ver", "COMP_CWORD": "1"}
    for name, value in words.items():
        monkeypatch.setenv(name, value)
    assert tfg().out == "plain,verify\n"


def test_info_of_a_graph(tfg, graph_file):
    (metagraph,) = json.loads(tfg("info", graph_file, "--json").out)["metagraphs"]
    assert metagraph == {
        "tags": [],
        "producer": 1087,
        "tensorflow_version": None,
        "signatures": {},
        "likely_inputs": [{"tensor": "x:0", "dtype": "float32", "shape": [None, 2]}],
        "likely_outputs": [{"tensor": "y:0", "dtype": "float32", "shape": [None, 2]}],
        "variables": [],
        "nodes": 3,
        "functions": 0,
        "function_nodes": 0,
        "constant_bytes": 4,
        "ops": {"Const": 1, "Mul": 1, "Placeholder": 1},
        "custom_ops": [],
    }
    assert "x:0  float32  [?, 2]" in tfg("info", graph_file).out


def test_info_of_a_saved_model(tfg, tf1_model):
    out = tfg("info", tf1_model).out
    assert "tags: train, gpu" in out
    assert "(sparse/indices:0, sparse/values:0, sparse/shape:0)" in out
    size = sum(path.stat().st_size for path in (tf1_model / "variables").iterdir())
    assert tfg_ir.load(tf1_model).info()["variable_bytes"] == size


def test_info_counts_unread_functions_as_the_library_counts_them(tfg, tf2_model):
    info = json.loads(tfg("info", tf2_model, "--json").out)
    assert info == tfg_ir.load(tf2_model).info()
    (metagraph,) = info["metagraphs"]
    assert metagraph["function_nodes"] > 0
    assert metagraph["variables"] == [
        {"name": "Variable", "dtype": "float32", "shape": [], "bytes": 4}
    ]


def test_likely_inputs_and_outputs_look_past_training_and_saving():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], name="x")
        loss = tf.reduce_sum(x * v1.Variable(1.0), name="loss")
        v1.train.AdamOptimizer().minimize(loss)
        v1.summary.scalar("summary", loss)
        v1.train.Saver()
    (info,) = tfg_ir.load(graph.as_graph_def()).info()["metagraphs"]
    assert [end["tensor"] for end in info["likely_inputs"]] == ["x:0"]
    assert [end["tensor"] for end in info["likely_outputs"]] == ["loss:0"]


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, [])])
def test_an_old_placeholders_empty_shape_is_unknown(producer, shape):
    graph = graph_def()
    graph.node[0].attr["shape"].shape.ClearField("dim")
    graph.versions.producer = producer
    assert tfg_ir.load(graph).info()["metagraphs"][0]["likely_inputs"][0]["shape"] == shape


def test_info_imports_nothing_heavy(tf2_model):
    script = (
        "import sys; from tfg_ir.cli.main import invoke; invoke(['info', sys.argv[1]])\n"
        "sys.exit(', '.join({'numpy', 'rich', 'tensorflow'} & sys.modules.keys()) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, tf2_model], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("command", ["info", "print", "verify"])
def test_names_stay_text(tfg, graph_file, command):
    graph = graph_def()
    graph.node[0].name = 'x\x1b[2J\n"\x9b'
    graph.node[2].op = "Op\x1b[2J"
    graph.node[2].input[0] = "gone\x1b[2J"
    graph_file.write_bytes(graph.SerializeToString())
    _, out, err = tfg(command, graph_file)
    assert "[2J" in out
    assert not {"\x1b", "\x9b"} & set(out + err)


def test_print_elides_large_tensors_and_that_text_is_refused(tfg, tmp_path):
    model = tfg_ir.Model()
    model.graph.builder().const(list(range(5000)), name="big")
    model.save(tmp_path / "a.pb")
    text = tmp_path / "a.mlir"
    text.write_text(tfg("print", tmp_path / "a.pb").out)
    status, _, err = tfg("convert", text, "-o", tmp_path / "b.pb")
    assert status == 1
    assert "elided" in err
    text.write_text(tfg("print", tmp_path / "a.pb", "--full").out)
    assert tfg_ir.load(text).graph["big"].attrs["value"][-1] == 4999


def test_print_colours_only_where_wanted(tfg, graph_file, monkeypatch):
    import click

    plain = tfg("print", graph_file).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    coloured = tfg("print", graph_file).out
    assert coloured != plain
    assert click.unstyle(coloured).rstrip() == plain.rstrip()
    monkeypatch.setenv("NO_COLOR", "1")
    assert tfg("print", graph_file).out == plain


def test_verify_lists_all_errors_of_a_graph_that_still_converts(tfg, graph_file, tmp_path):
    assert tfg("verify", graph_file) == (0, f"{graph_file}: no errors\n", "")
    path = tmp_path / "broken.pbtxt"
    path.write_text(
        GRAPH_TEXT.replace('input: "two"', 'input: "gone"') + 'node{name:"c" op:"Const"}'
    )
    status, out, _ = tfg("verify", path, "--json")
    report = json.loads(out)
    assert (status, report["valid"]) == (1, False)
    assert {diagnostic["node"] for diagnostic in report["faults"]} == {"y", "c"}
    assert tfg("convert", path, "-o", tmp_path / "out.pb").status == 0


def test_convert_tells_what_is_lost_and_writes_to_a_pipe(tfg, tf2_model, graph_file, tmp_path):
    status, out, err = tfg("convert", tf2_model, "-o", tmp_path / "a.pb")
    assert (status, out) == (0, "")
    assert err.startswith("note: left out, since a GraphDef cannot hold them: ")
    out = tfg("convert", graph_file, "-o", "-", "--format", "graphdef-text").out
    assert graph_def(out) == graph_def()


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (tfg_ir.Error("bad\x1b", file="a.pb"), 1, "error: a.pb: bad\\x1b\n"),
        (OSError(errno.ENOSPC, "No space left", "a.pb"), 1, "error: a.pb: No space left\n"),
        (MemoryError(), 1, "error: there is not enough memory for this model\n"),
        (RecursionError(), 1, "error: the input is nested too deeply\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures_end_without_a_traceback(capsys, failure, status, message):
    def fail():
        raise failure

    assert exit_status(fail) == status
    assert capsys.readouterr().err == message


def test_a_closed_pipe_ends_quietly(tmp_path):
    nodes = [{"name": f"n{i}", "op": "NoOp"} for i in range(10_000)]
    (tmp_path / "a.pb").write_bytes(v1.GraphDef(node=nodes).SerializeToString())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TFG, "print", tmp_path / "a.pb"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_command_that_cannot_write_onnx_names_the_one_that_can(tfg, tf1_model, tmp_path):
    done = tfg("edit", tf1_model, "-o", tmp_path / "x.onnx", "--clear-devices")
    assert done.status == 1 and "cannot write ONNX; use `tfg export`" in done.err


def test_a_long_name_does_not_move_the_columns_of_a_table(capsys):
    from tfg_ir.cli.render import print_table

    print_table([("x", "float32", "[1]"), ("y" * 70, "int32", "[2]")], indent=2)
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["  x  float32  [1]", "  " + "y" * 70, "     int32    [2]"]
