"""Reading variables ahead and flushing the output, on threads of our own."""

import errno
import os
import threading

import numpy as np
import pytest
import tensorflow as tf

import tfg_ir
from tfg_ir import threads
from tfg_ir.formats import files
from tfg_ir.formats.checkpoint import open_checkpoint, prefetch
from tfg_ir.formats.checkpoint.storage import StoredFile
from tfg_ir.formats.checkpoint.tensor_bundle import TensorBundle

# More than one system call takes, and on both sides of the size from which memory is mapped.
VALUES = {f"v{i:04}": np.arange(30_000 if i % 500 == 7 else 3, dtype="f") + i for i in range(1500)}


@pytest.fixture
def prefix(tmp_path):
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "model"),
        tensor_names=list(VALUES),
        shape_and_slices=[""] * len(VALUES),
        tensors=list(VALUES.values()),
    )
    return tmp_path / "model"


def prefetched(prefix, names):
    checkpoint = open_checkpoint(prefix)
    checkpoint.prefetch(names)
    return checkpoint


def assert_reads(checkpoint, names):
    for name in names:
        array = checkpoint.read(name).numpy()
        assert not array.flags.writeable and array.tobytes() == VALUES[name].tobytes()


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="nothing is read ahead")
@pytest.mark.parametrize("step", [1, 7])
def test_what_was_read_ahead_is_not_read_again(prefix, step, monkeypatch):
    names = list(VALUES)[::-step]
    checkpoint = prefetched(prefix, names)
    monkeypatch.delattr(StoredFile, "__getitem__")
    assert_reads(checkpoint, names)


def no_thread(thread):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize(
    "hindrance",
    [
        lambda patch: patch.delattr(os, "preadv", raising=False),
        lambda patch: patch.setattr(os, "preadv", lambda *arguments: 0, raising=False),
        lambda patch: patch.setattr(prefetch, "MAX_PREFETCHED_BYTES", 1000),
        lambda patch: patch.setattr(threading.Thread, "start", no_thread),
    ],
    ids=["no preadv", "short read", "too much", "no thread"],
)
def test_what_cannot_be_read_ahead_is_read_when_it_is_needed(prefix, hindrance, monkeypatch):
    hindrance(monkeypatch)
    assert_reads(prefetched(prefix, VALUES), [*VALUES, "v0007"])


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"), "bad checksum"),
        (lambda path: os.truncate(path, 1000), "cut short"),
        (lambda path: path.unlink(), "missing"),
    ],
)
def test_a_damaged_shard_is_reported_as_if_nothing_was_read_ahead(prefix, damage, problem):
    damage(prefix.with_suffix(".data-00000-of-00001"))
    with pytest.raises(tfg_ir.FormatError, match=f"data-00000.*'v1499'.*{problem}"):
        prefetched(prefix, VALUES).read("v1499")


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_flush_that_fails_in_the_background_keeps_the_old_file(tmp_path, blocks, monkeypatch):
    def fsync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    (path := tmp_path / "model.pb").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"model\.pb"):
        files.write_file(path, [bytes(files.WRITEBACK_BYTES)] * blocks)
    assert os.listdir(tmp_path) == ["model.pb"] and path.read_bytes() == b"old"


def test_a_task_does_not_count_as_a_thread_that_may_import(monkeypatch):
    imported, done = [], threading.Event()
    task = threads.Task(done.wait)
    monkeypatch.setattr(threads, "_import_packages", imported.append)
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread(), task])
    threads.prepare_imports()
    done.set()
    task.wait()
    assert not imported


def test_a_shard_that_has_lost_only_zeros_is_cut_short(tmp_path):
    prefix = tmp_path / "model"
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=["bias"], shape_and_slices=[""], tensors=[np.zeros(4)]
    )
    os.truncate(prefix.with_suffix(".data-00000-of-00001"), 8)
    with pytest.raises(tfg_ir.FormatError, match="cut short"):
        prefetched(prefix, ["bias"]).read("bias")


def test_a_variable_that_the_inputs_cut_off_is_not_read(tmp_path, monkeypatch):
    v1, asked = tf.compat.v1, []
    with tf.Graph().as_default(), v1.Session() as session:
        table, scale = (v1.Variable(tf.ones([4]), name=name) for name in ("table", "scale"))
        tf.multiply(tf.negative(table, "embedded"), scale, "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
    monkeypatch.setattr(TensorBundle, "prefetch", lambda self, names: asked.extend(names))
    tfg_ir.load(tmp_path).freeze(inputs=["embedded"], outputs=["y"])
    assert asked == ["scale"]
