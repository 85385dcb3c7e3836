import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf
from support.graphdefs import FLOAT, X_TO_Y, function, graph, node
from support.looking import from_text, traced, with_regions

import tfg_ir
from tfg_ir.dialect.graphs import Graph
from tfg_ir.reports.drawing import notebook_display

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
TIMES = "\N{MULTIPLICATION SIGN}"


def boxes(dot):
    return re.findall(r"^ *n\d+ \[(.*)", dot, re.M)


def chain(names):
    built = Graph()
    b = built.builder()
    x = b.Placeholder(dtype="float32", shape=[None, 3], name="x")
    for name in names:
        x = b.Relu(x)
        x.op.set_name(name)
    return tfg_ir.Model(built)


def test_shapes_weights_scopes_and_control_edges():
    model = chain(["block/a", "block/b"])
    b = model.graph.builder()
    b.MatMul(model.graph["block/b"].output, np.ones((3, 5), "f"), after=[model.graph["x"]])
    before = str(model.graph)
    dot = model.draw()
    assert (len(boxes(dot)), dot.count("subgraph"), dot.count("dashed")) == (4, 1, 1)
    assert (dot.count(f"?{TIMES}3"), dot.count(f"b 3{TIMES}5")) == (3, 1)
    assert str(model.graph) == before


@pytest.mark.parametrize("pattern", ["n{0}", "s{0}/n", "s{1}/t{2}/n{0}", "{1}/" * 40 + "{0}"])
@pytest.mark.parametrize("limit", [2, 7, 60])
def test_large_graphs_are_collapsed(pattern, limit):
    names = [pattern.format(i, i // 100, i // 10) for i in range(500)]
    dot = chain(names).draw(max_boxes=limit)
    assert 2 <= len(boxes(dot)) <= limit
    assert dot.count(" -> ") == len(boxes(dot)) - 1


def test_around(tfg, tmp_path):
    chain(f"n{i}" for i in range(50)).save(path := tmp_path / "g.pb")
    dot = tfg("draw", path, "--around", "n20:0", "--radius", 1, "-o", "-").out
    assert re.findall(r">(n\d+)<", dot) == ["n19", "n20", "n21"]
    assert dot.count("1 more neighbour<") == 2
    assert "did you mean" in tfg("draw", path, "--around", "n200", "-o", "-").err


def test_functions_and_regions_are_boxes():
    model = traced(lambda x: tf.cond(x > 0, lambda: -x, lambda: tf.abs(x)), [])
    assert re.search(r"@cond_true.*Neg.*", model.draw(), re.S)
    assert re.search(r">then<.*Neg.*>else<.*Abs", with_regions(model).draw(), re.S)
    assert "Abs" not in model.draw(around="cond/Neg")


def test_recursive_and_broken_graphs():
    text = graph(node("x", "Placeholder", dtype=FLOAT), node("y", "f", "x"), node("z", "Neg", "no"))
    dot = from_text(text + function(X_TO_Y, node("r", "f", "x"), y="r:y:0")).draw()
    assert dot.count("@f") == 1


def test_a_signature_hides_the_saver(tf2_model):
    model = tfg_ir.load(tf2_model)
    assert "SaveV2" not in model.draw(max_boxes=500)
    assert "SaveV2" in model.draw(everything=True, max_boxes=500)


def test_without_graphviz(tfg, tf2_model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert tfg("draw", tf2_model, "-o", tmp_path / "g.dot").status == 0
    assert "needs Graphviz" in tfg("draw", tf2_model, "-o", tmp_path / "g.svg").err
    assert not (tmp_path / "g.svg").exists()
    assert list(notebook_display(chain("ab").graph)) == ["text/plain"]


@needs_graphviz
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_formats(tf1_model, tmp_path, suffix, start):
    tfg_ir.load(tf1_model).draw(tmp_path / f"g.{suffix}")
    assert (tmp_path / f"g.{suffix}").read_bytes().startswith(start)


@needs_graphviz
def test_hostile_names_stay_text():
    names = {
        '"] URL="x" image="x.png': None,
        '<img src="x.png"><script>': None,
        r"\N \G \l\\": None,
        "a&b; &lt;": r"a\x26b; \x26lt;",
        "new\nline\x1b\udcff\uffff": r"new\nline\x1b\udcff\uffff",
    }
    svg = notebook_display(chain(names).graph)["image/svg+xml"]
    elements = list(ElementTree.fromstring(svg).iter())
    tags = {element.tag.rpartition("}")[2] for element in elements}
    assert tags <= {"svg", "g", "title", "polygon", "path", "text"}
    assert {element.text for element in elements} >= {shown or n for n, shown in names.items()}
