"""A wrong call gets one of our errors, which says what is wanted. None does nothing in silence."""

import copy
import inspect
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tfg_ir
from tfg_ir.passes import declaration

CLASSIFIER = Path(__file__).parents[2] / "examples" / "classifier"
PLACEHOLDER = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


@pytest.fixture(scope="module")
def frozen():
    return tfg_ir.load(CLASSIFIER).freeze()


@pytest.fixture
def model(frozen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return frozen.copy()


def relu(model):
    return model.graph.find("Relu")[0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.freeze(output="scores"), "no option 'output'; did you mean 'outputs'"),
        (lambda m: m.run(np.zeros(3)), "`feeds` takes a dict with names as keys, not array"),
        (lambda m: m.extract(outputs=[relu(m)]), "each item a string"),
        (lambda m: m.edit(inference="no"), "takes True or False"),
        (lambda m: m.diff("other.pb"), "`other` takes a Model"),
        (lambda m: m.rewrite(print), "`rules` takes a Rule"),
        (lambda m: m.cost(batch=-1), "cannot be negative"),
        (lambda m: m.save(None), "`path` takes a path"),
        (lambda m: m.save("a\0.pb"), "null character"),
        (lambda m: m.optimize(passes=[relu]), "'relu' is not a pass"),
        (lambda m: tfg_ir.load(CLASSIFIER, op_list=3), "takes a path or an OpList"),
        (lambda m: tfg_ir.save_weights({"w": None}, "w.npz"), "'w' is not an array"),
        (lambda m: tfg_ir.graph_pass(relu), "needs a name"),
        (lambda m: tfg_ir.rule(relu), "takes patterns"),
        (lambda m: m.graph[0], "by a node's name"),
        (lambda m: m.graph.before("image"), "takes a node"),
        (lambda m: relu(m).set_input(0, m.graph["image"]), "takes a tensor"),
        (lambda m: relu(m).add_control(m.graph.tensor("image")), "a node's `control`"),
        (lambda m: relu(m).remove_control(m.graph["image"]), "a node's `control`"),
        (lambda m: m.signatures.update(other=None), "use with_signature"),
        (lambda m: m.signatures["serving_default"].inputs.pop("image"), "would not change"),
        (lambda m: m.functions.clear(), "would not change"),
    ],
)
def test_a_wrong_call_says_what_is_wanted_and_changes_nothing(model, frozen, call, words):
    with pytest.raises(tfg_ir.Error, match=words):
        call(model)
    assert model.to_bytes() == frozen.to_bytes() and not os.listdir()


def test_a_dict_of_feeds_serves_as_its_names_and_any_falsehood_as_a_flag(model):
    before = len(model.graph)
    report = model.optimize(inputs={"image": np.zeros(3)}, skip={"inline": True}, check={})
    assert report.check is None and "image" in model.graph and len(model.graph) < before
    with pytest.raises(tfg_ir.Error, match="each value a string"):
        model.extract(outputs={"image": relu(model).output})


def test_every_annotation_of_the_public_methods_can_be_checked():
    from tfg_ir.api import arguments

    methods = [m for name, m in vars(tfg_ir.Model).items() if callable(m) and name[0] != "_"]
    for method in (*methods, tfg_ir.load, tfg_ir.read_checkpoint, tfg_ir.save_weights):
        for name, parameter in inspect.signature(method).parameters.items():
            if name != "self":
                hint = arguments._evaluated(parameter.annotation, method.__module__)
                assert "Any" in parameter.annotation or not arguments._fits(object(), hint)
                assert arguments._describe(hint)


def test_a_generator_serves_as_a_list(model):
    part = model.extract(outputs=(name for name in ["scores"]))
    assert part.diff(model.extract(outputs=["scores"])) == []


def test_loose_spellings_of_an_option_serve(model):
    assert model.edit(shape={"image": "1,16,16,3"}).graph.tensor("image").shape == (1, 16, 16, 3)
    assert model.cost(batch=None, shapes=()) == model.cost()
    assert model.optimize(rules=None, skip={}, fast_math=0).counts


def test_signatures_are_still_dicts(model):
    mine = copy.deepcopy(model.signatures)
    assert mine == model.signatures and isinstance(model.signatures, dict)
    del mine["serving_default"]


@pytest.mark.parametrize("text", [PLACEHOLDER, f"# a comment\n{PLACEHOLDER}\n" + " " * 5000])
def test_a_string_may_be_a_models_text(text):
    model = tfg_ir.load(text)
    assert "x" in model.graph and "x" in tfg_ir.load(model.to_bytes("mlir").decode()).graph


def test_a_path_with_braces_is_still_a_path():
    with pytest.raises(tfg_ir.FormatError, match="no such file"):
        tfg_ir.load("models/{name}.pb")


def test_plain_arrays_are_saved_as_weights(model):
    name, weight = next(iter(model.weights().items()))
    tfg_ir.save_weights({"a": np.arange(3.0), "b": [1, 2], name: weight}, "w.npz")
    with np.load("w.npz") as saved:
        assert saved["a"].dtype == np.float64 and saved["b"].tolist() == [1, 2]
        assert np.array_equal(saved[name], weight.numpy())


def test_passes_may_be_listed_as_names_and_functions(model, monkeypatch):
    monkeypatch.setattr(declaration, "_declared", {})
    seen = []
    count = tfg_ir.graph_pass("count")(lambda graph: seen.append(len(graph)))
    model.optimize(passes=[count, "optimize", count])
    assert seen[0] > seen[1] == len(model.graph)


def test_options_that_have_no_effect_are_noted(model):
    rule = tfg_ir.rule(tfg_ir.P.Neg("x"))(lambda b, x: None)
    notes = model.optimize(passes="cse", rules=[rule], feeds={"image": 0}).notes
    assert "without `check=`" in notes[0] and "rules were not applied" in notes[1]
    assert "without `check=`" in model.freeze(feeds={"image": 0}).notes[-1]


@pytest.mark.parametrize("output", ["file/model.pb", "file/model"])
def test_a_refusal_by_the_system_is_an_error_of_both_kinds(model, output):
    Path("file").touch()
    with pytest.raises(tfg_ir.Error, match=f"^{output}: Not a directory$") as raised:
        model.save(output)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, NotADirectoryError) and error.filename == output


def test_a_read_only_folder_is_not_replaced(model, monkeypatch):
    os.mkdir("out")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "out")  # even as root
    with pytest.raises(tfg_ir.Error, match=r"^out: Permission denied$"):
        model.save("out")
    assert os.listdir() == ["out"] and not os.listdir("out")
