"""Writing V2 checkpoints. TensorFlow writes the sources and reads the results."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint import Entry, open_checkpoint
from tfg_ir.formats.checkpoint.edited import CheckpointEdits, EditedCheckpoint, NewSlice
from tfg_ir.formats.checkpoint.writer import write_checkpoint
from tfg_ir.ir.tensors import BLOCK_ELEMENTS, Tensor
from tfg_ir.ir.types import FLOAT32

NUMBERS = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64
    complex64 complex128 bfloat16 float8_e5m2 float8_e4m3fn""".split()  # noqa: SIM905
QUANTIZED = ["qint8", "quint8", "qint16", "quint16", "qint32"]
GRID = np.arange(24, dtype=np.float32).reshape(6, 4)


def save(prefix, tensors, slices=None):
    names = [name for name, _ in tensors]
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=names,
        shape_and_slices=slices or [""] * len(names),
        tensors=[tf.convert_to_tensor(value) for _, value in tensors],
    )
    return prefix


def restore(prefix, name, dtype, part=""):
    return tf.raw_ops.RestoreV2(
        prefix=str(prefix), tensor_names=[name], shape_and_slices=[part], dtypes=[dtype]
    )[0]


def rewritten(source, prefix, replacements=(), dropped=()):
    edits = CheckpointEdits().replacing(replacements).dropping(dropped)
    write_checkpoint(EditedCheckpoint(open_checkpoint(source), edits, str(source)), prefix)
    return tf.train.load_checkpoint(str(prefix))


def samples(start):
    found = {}
    for name in NUMBERS:
        dtype = getattr(ml_dtypes, name, name)
        found[name] = np.arange(start, start + 6).reshape(2, 3).astype(dtype)
    found["scalar"], found["empty"] = np.float32(start), np.zeros((0, 3), np.int64)
    found["strings"] = np.array([[b"", b"\0\xff\0"], [b"x" * (200 + start), b"y"]], object)
    found["no strings"] = np.empty((0,), object)
    return found


@pytest.mark.parametrize("is_replaced", [False, True])
def test_every_dtype(tmp_path, is_replaced):
    old, new = samples(0), samples(1 if is_replaced else 0)
    quantized = {name: tf.constant([1, 2], getattr(tf, name)) for name in QUANTIZED}
    old["no strings"] = tf.constant([], tf.string)
    source = save(tmp_path / "old", [*old.items(), *quantized.items()])
    values = {
        name: Tensor.of(value, "string" if value.dtype == object else None)
        for name, value in new.items()
    }
    values |= {name: Tensor.of([3, 4], name) for name in QUANTIZED}
    replacements = [NewSlice.of(*item) for item in values.items()] if is_replaced else []
    reader = rewritten(source, tmp_path / "new", replacements)
    dtypes = tf.train.load_checkpoint(str(source)).get_variable_to_dtype_map()
    assert reader.get_variable_to_dtype_map() == dtypes
    for name, value in new.items():
        np.testing.assert_array_equal(reader.get_tensor(name), value, strict=value.dtype != object)
    for name in QUANTIZED:
        assert reader.get_tensor(name).tolist() == ([3, 4] if is_replaced else [1, 2])


def test_a_variant_is_copied(tmp_path):
    iterator = iter(tf.data.Dataset.range(5))
    next(iterator)
    state = tf.train.Checkpoint(iterator=iterator, step=tf.Variable(1))
    source = state.write(str(tmp_path / "old"))
    step = NewSlice.of("step/.ATTRIBUTES/VARIABLE_VALUE", Tensor.of(7))
    rewritten(source, tmp_path / "new", [step])
    next(iterator)
    state.read(str(tmp_path / "new")).assert_consumed()
    assert (int(next(iterator)), int(state.step)) == (1, 7)


@pytest.fixture
def sharded(tmp_path):
    """A partitioned variable and partitioned strings, each over two shards."""
    words = np.array([b"a", b"bb", b"ccc"], object)
    prefixes = [
        str(save(tmp_path / f"part{n}", [("grid", rows), ("words", some)], slices))
        for n, (rows, some, slices) in enumerate(
            [
                (GRID[:2], words[:1], ["6 4 0,2:-", "3 0,1"]),
                (GRID[2:], words[1:], ["6 4 2,4:-", "3 1,2"]),
            ]
        )
    ]
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes,
        destination_prefix=str(tmp_path / "old"),
        delete_old_dirs=False,
    )
    return tmp_path / "old"


def test_slices_of_several_shards_stay_slices(sharded, tmp_path):
    words = NewSlice.of("words", Tensor.of([b"x", b"y", b"z"]))
    reader = rewritten(sharded, tmp_path / "new", [words])
    np.testing.assert_array_equal(reader.get_tensor("grid"), GRID)
    # TensorFlow can read a slice of strings only as it was saved.
    assert restore(tmp_path / "new", "words", tf.string, "3 1,2").numpy().tolist() == [b"y", b"z"]


def test_later_parts_cover_earlier_ones(sharded, tmp_path):
    entry, wanted = Entry("grid", FLOAT32, (6, 4), 96), -GRID
    wanted[1:3] = 7
    middle = NewSlice(entry, ((1, 2), (0, 4)), lambda: Tensor.of(wanted[1:3]))
    reader = rewritten(sharded, tmp_path / "new", [NewSlice.of("grid", Tensor.of(-GRID)), middle])
    np.testing.assert_array_equal(reader.get_tensor("grid"), wanted)
    reader = rewritten(sharded, tmp_path / "part", [middle], ["words"])
    np.testing.assert_array_equal(reader.get_tensor("grid"), np.abs(wanted))
    assert not reader.has_tensor("words")


def test_a_v1_checkpoint_becomes_v2(tmp_path):
    tf.raw_ops.SaveSlices(
        filename=str(tmp_path / "old"),
        tensor_names=["grid", "grid", "step"],
        shapes_and_slices=["6 4 0,2:-", "6 4 2,4:-", ""],
        data=[GRID[:2], GRID[2:], np.int64(5)],
    )
    reader = rewritten(tmp_path / "old", tmp_path / "new")
    assert (tmp_path / "new.index").exists() and reader.get_tensor("step") == 5
    np.testing.assert_array_equal(reader.get_tensor("grid"), GRID)


def test_an_index_of_many_blocks(tmp_path):
    names = [f"{n * 7919 % 1500}/{'layer' * 100}" for n in range(1500)]
    values = [NewSlice.of(name, Tensor.of(n)) for n, name in enumerate(names)]
    reader = rewritten(save(tmp_path / "old", [("a", 1)]), tmp_path / "new", values)
    assert (tmp_path / "new.index").stat().st_size > 2 * 2**18
    assert [reader.get_tensor(name) for name in names[::7]] == list(range(1500))[::7]
    assert {*reader.get_variable_to_shape_map()} == {*open_checkpoint(tmp_path / "new").entries}


def test_a_large_splat_is_spelled_out(tmp_path):
    ones = np.broadcast_to(np.int8(1), (2 * BLOCK_ELEMENTS + 3,))
    source = save(tmp_path / "old", [("a", 1)])
    reader = rewritten(source, tmp_path / "new", [NewSlice.of("a", Tensor.of(ones))])
    np.testing.assert_array_equal(reader.get_tensor("a"), ones)


def test_damage_is_found_while_copying(tmp_path):
    source = save(tmp_path / "old", [("grid", GRID)])
    shard = tmp_path / "old.data-00000-of-00001"
    shard.write_bytes(b"\1" + shard.read_bytes()[1:])
    with pytest.raises(FormatError, match=r"old\.data.*'grid': bad checksum"):
        rewritten(source, tmp_path / "new")
