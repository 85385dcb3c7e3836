"""Files that change, move or are links, under a model that has been loaded from them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfg_ir
from tfg_ir.formats.checkpoint import open_checkpoint

EXAMPLES = Path(__file__).parents[2] / "examples"
FEEDS = {"image": np.linspace(0, 1, 768).reshape(1, 16, 16, 3)}
SHARD = Path("model/variables/variables.data-00000-of-00001")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "classifier", tmp_path / "model")
    shutil.copytree(EXAMPLES / "training", tmp_path / "training")
    monkeypatch.chdir(tmp_path)


def scores(model):
    return model.run(FEEDS)["scores"].tolist()


def zero_the_shard():
    with SHARD.open("r+b") as file:
        file.write(bytes(SHARD.stat().st_size))


def train_on(path="model", write="SaveV2"):
    """Write a valid checkpoint with other values in the place of the model's."""
    import tensorflow as tf

    prefix = open_checkpoint(path).prefix
    values = {name: weight.numpy() for name, weight in tfg_ir.read_checkpoint(path).items()}
    changed = [x + 1 if x.dtype.kind == "f" else x for x in values.values()]
    if write == "SaveV2":
        slices = [""] * len(values)
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=list(values), shape_and_slices=slices, tensors=changed
        )
    else:
        tf.raw_ops.Save(filename=write, tensor_names=list(values), data=changed)


CHANGES = [zero_the_shard, lambda: os.truncate(SHARD, 8), SHARD.unlink, train_on]


@pytest.mark.parametrize("change", CHANGES)
def test_a_frozen_model_keeps_its_weights(change):
    frozen = tfg_ir.load("model").freeze()
    before = frozen.to_bytes()
    change()
    assert frozen.to_bytes() == before


@pytest.mark.parametrize("change", CHANGES)
def test_a_loaded_model_never_takes_other_weights(change):
    model = tfg_ir.load("model")
    weights = model.weights()
    change()
    uses = [
        model.freeze,
        lambda: scores(model),
        lambda: model.save("copy"),
        lambda: model.save("model"),
        lambda: [weight.numpy() for weight in weights.values()],
    ]
    for use in uses:
        with pytest.raises(tfg_ir.Error, match="variables"):
            use()
    assert sorted(os.listdir()) == ["model", "training"]


def test_the_checkpoint_beside_a_metagraph_is_watched_too():
    model = tfg_ir.load("training")
    train_on("training")
    for use in (model.weights, lambda: model.save("copy")):
        with pytest.raises(tfg_ir.FormatError, match="changed since the model was loaded"):
            use()


def test_a_version_1_checkpoint_that_is_rewritten_is_refused():
    train_on("training", write="old.ckpt")
    os.utime("old.ckpt", (0, 0))
    weight = next(iter(tfg_ir.read_checkpoint("old.ckpt").values()))
    train_on("model", write="old.ckpt")
    with pytest.raises(tfg_ir.FormatError, match="changed since it was opened"):
        weight.numpy()


def test_weights_that_are_written_again_as_they_were_still_serve():
    model = tfg_ir.load("model")
    before = scores(model)
    for file in Path("model/variables").iterdir():
        os.utime(file, (0, 0))
    assert scores(model) == before


def test_a_model_may_be_saved_over_itself_again_and_again():
    model = tfg_ir.load("model")
    before = scores(model)
    for format in ("saved-model-text", "saved-model", "saved-model"):
        model.save("model", format)
    assert scores(model) == scores(tfg_ir.load("model")) == before


def test_models_and_weights_survive_a_change_of_folder():
    model, training = tfg_ir.load("model"), tfg_ir.load("training")
    weights = [*model.weights().values(), *tfg_ir.read_checkpoint("training").values()]
    before = scores(model), [weight.numpy().tolist() for weight in weights]
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    model.save("copy")
    training.save("model")
    assert (scores(model.freeze()), [weight.numpy().tolist() for weight in weights]) == before
    assert scores(tfg_ir.load("copy")) == before[0]
    assert tfg_ir.read_checkpoint("model").keys() == tfg_ir.read_checkpoint("../training").keys()


def link_as_a_download_cache(source="model"):
    Path("blobs").mkdir()
    for number, file in enumerate(path for path in Path(source).rglob("*") if path.is_file()):
        link = "links" / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(shutil.copy(file, f"blobs/{number}"), link.parent))


def link_as_a_build_tool():
    Path("links").mkdir()
    for entry in Path("model").iterdir():
        Path("links", entry.name).symlink_to(entry.absolute())


@pytest.mark.parametrize("link", [link_as_a_download_cache, link_as_a_build_tool])
def test_a_folder_of_links_loads(link):
    link()
    model = tfg_ir.load("links")
    model.save("copy")
    assert model.verify() == []
    assert scores(model.freeze()) == scores(tfg_ir.load("copy")) == scores(tfg_ir.load("model"))
    assert not any(path.is_symlink() for path in Path("copy").rglob("*"))


def test_a_training_folder_of_links_loads():
    link_as_a_download_cache("training")
    assert tfg_ir.load("links").diff(tfg_ir.load("training")) == []


def test_a_link_that_ends_anywhere_else_is_refused():
    link_as_a_download_cache()
    link = "links" / SHARD.relative_to("model")
    link.unlink()
    link.symlink_to(SHARD.absolute())
    model = tfg_ir.load("links")
    for use in (model.freeze, lambda: model.save("copy")):
        with pytest.raises(tfg_ir.FormatError, match="leads out of the model's folder"):
            use()


def test_an_output_inside_the_model_holds_no_other_outputs():
    for name in ("a", "b", "a"):
        (note,) = tfg_ir.load("model").save(f"model/{name}")
        assert "inside the model's own folder" in note
    assert len(list(Path("model").rglob("saved_model.pb"))) == 3


@pytest.mark.parametrize("output", ["model/variables/new", "model/assets", str(SHARD)])
def test_an_output_among_the_variables_or_assets_is_refused(output):
    with pytest.raises(tfg_ir.FormatError, match="name an output outside"):
        tfg_ir.load("model").save(output, "graphdef")


def test_an_output_never_takes_the_place_of_the_checkpoint():
    with pytest.raises(tfg_ir.FormatError, match="the model's checkpoint"):
        tfg_ir.load("training").save("training/model.ckpt.index", "graphdef")


def test_a_link_to_nothing_is_named_as_one():
    Path("gone.pb").symlink_to("blobs/1")
    with pytest.raises(tfg_ir.FormatError, match="link to 'blobs/1', which is missing"):
        tfg_ir.load("gone.pb")


@pytest.mark.parametrize("output", ["copy", "copy.pb"])
def test_files_reach_the_disk_before_they_take_their_name(output, monkeypatch):
    flushed = set()

    def fsync(descriptor):
        assert not os.path.exists(output)
        flushed.add(os.fstat(descriptor)[1::5])  # the inode and the size

    monkeypatch.setattr(os, "fsync", fsync)
    tfg_ir.load("model").save(output)
    files = [path for path in (Path(output), *Path(output).rglob("*")) if path.is_file()]
    assert files and {path.stat()[1::5] for path in files} <= flushed
