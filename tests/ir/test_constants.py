import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import types_pb2

from tfg_ir import Error
from tfg_ir.ir.attributes import ArrayAttr, BoolAttr, FloatAttr, IntAttr, StringAttr
from tfg_ir.ir.tensors import Tensor, tensor_taking
from tfg_ir.ir.types import BY_ENUM, FLOAT32, INT32, RESOURCE, TensorType


@pytest.mark.parametrize("enum", [number for number in types_pb2.DataType.values() if number])
def test_every_dtype_has_tensorflows_name_and_size(enum):
    ours, theirs = BY_ENUM[enum], tf.as_dtype(enum)
    assert ours.name == theirs.name
    assert not ours.bits or ours.numpy.itemsize == np.dtype(theirs.as_numpy_dtype).itemsize


def test_types_and_attributes_are_interned():
    held = [TensorType(FLOAT32, (None, 3))]
    assert TensorType(RESOURCE.holding(held)) is TensorType(RESOURCE.holding(held))
    assert ArrayAttr([IntAttr(1), StringAttr("a")]) is ArrayAttr([IntAttr(1), StringAttr(b"a")])
    assert FloatAttr(float("nan")) is FloatAttr(float("nan"))


def test_values_that_python_calls_equal_stay_apart():
    alike = [IntAttr(0), IntAttr(0, INT32), BoolAttr(False), FloatAttr(0.0), FloatAttr(-0.0)]
    assert len(set(alike)) == len(alike)


def test_tensors_compare_by_bits_however_they_are_stored():
    full = Tensor.of(np.float32([1, 2] + [2] * 9998))
    short = Tensor(FLOAT32, (10000,), np.float32([1, 2]).tobytes())
    assert (full, hash(full)) == (short, hash(short))
    np.testing.assert_array_equal(short.numpy(), full.numpy())
    assert Tensor.of(0.0) != Tensor.of(-0.0)


def test_a_huge_splat_is_never_expanded():
    splat = Tensor.of(np.broadcast_to(np.float32(7), (10**6, 10**6)))
    assert (splat.stored_bytes, splat.is_splat, splat.numpy()[5, 5]) == (4, True, 7)
    with pytest.raises(Error, match="too large"):
        splat.expanded()


def test_literals_get_tensorflows_dtypes():
    dtypes = [Tensor.of(value).dtype.name for value in (1.5, 1, 2**40, True, "a", np.float64(1))]
    assert dtypes == ["float32", "int32", "int64", "bool", "string", "float64"]
    assert Tensor.of([b"a\0"]).numpy().tolist() == [b"a\0"]


@pytest.mark.parametrize(
    ("view", "is_shared"),
    [
        (lambda x: x, True),
        (lambda x: x[:1], False),
        (np.transpose, False),
        (lambda x: np.broadcast_to(x[0, 0], x.shape), False),
    ],
)
def test_a_tensor_takes_over_only_a_large_array_that_is_in_order(view, is_shared):
    array = view(np.arange(2**14, dtype="float32").reshape(64, -1))
    taken, copied = tensor_taking(array), Tensor.of(array)
    assert taken == copied and hash(taken) == hash(copied)
    assert np.shares_memory(taken.numpy(), array) == is_shared
    assert not taken.numpy().flags.writeable


def test_a_part_of_an_array_does_not_keep_the_whole():
    whole = np.ones((64, 8192), "float32")
    assert not np.shares_memory(tensor_taking(whole[:4]).numpy(), whole)
    assert np.shares_memory(tensor_taking(whole.reshape(-1)).numpy(), whole)
