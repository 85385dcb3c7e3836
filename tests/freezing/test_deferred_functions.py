"""`tfg freeze` reads only the functions that it needs, and the result is the same."""

import shutil
from pathlib import Path

import pytest

import tfg_ir
from tfg_ir.bundle.reader import read_bundle
from tfg_ir.dialect.deferred import is_unread
from tfg_ir.proto import parse

CLASSIFIER = Path(__file__).parents[2] / "examples" / "classifier"


def deferred(path):
    return tfg_ir.Model(read_bundle(path, defer_functions=True))


def with_broken_function(folder, part_of_name):
    """Copy the classifier, and give two nodes of some of its functions the same name."""
    shutil.copytree(CLASSIFIER, folder)
    proto = parse("SavedModel", (folder / "saved_model.pb").read_bytes())
    for function in proto.meta_graphs[0].graph_def.library.function:
        if part_of_name in function.signature.name:
            function.node_def.add().CopyFrom(function.node_def[0])
    (folder / "saved_model.pb").write_bytes(proto.SerializeToString())
    return folder


@pytest.mark.parametrize("format", ["mlir", "saved-model"])
def test_a_deferred_model_is_the_whole_model(format):
    assert deferred(CLASSIFIER).to_bytes(format) == tfg_ir.load(CLASSIFIER).to_bytes(format)


def test_freezing_leaves_the_source_unread_and_whole():
    model = deferred(CLASSIFIER)
    frozen, expected = (m.freeze(saved_model=True) for m in (model, tfg_ir.load(CLASSIFIER)))
    assert frozen.to_bytes("saved-model") == expected.to_bytes("saved-model")
    assert all(map(is_unread, model.module.functions))
    assert model.to_bytes("saved-model") == tfg_ir.load(CLASSIFIER).to_bytes("saved-model")


@pytest.mark.parametrize("name", ["traced_restore", "signature_wrapper"])
def test_a_broken_function_that_is_needed_is_an_error(tfg, tmp_path, name):
    folder = with_broken_function(tmp_path / "model", name)
    result = tfg("freeze", folder, "-o", tmp_path / "out.pb")
    assert result.status == 1 and not (tmp_path / "out.pb").exists()
    assert all(part in result.err for part in (str(folder), "duplicate name", name))


def test_a_broken_function_that_nothing_needs_is_an_error_only_elsewhere(tfg, tmp_path):
    folder = with_broken_function(tmp_path / "model", "traced_save")
    assert tfg("freeze", folder, "-o", tmp_path / "out.pb").status == 0
    assert "duplicate name" in tfg("verify", folder).err
    with pytest.raises(tfg_ir.FormatError, match="duplicate name"):
        tfg_ir.load(folder)
