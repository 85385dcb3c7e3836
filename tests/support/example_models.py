"""Models that parse tf.Example."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

FEATURES = {
    "age": tf.io.FixedLenFeature([1], "float32"),
    "grid": tf.io.FixedLenFeature([2, 2], "int64", default_value=[[1, 2], [3, 4]]),
    "home town": tf.io.FixedLenFeature([], "string", default_value="?"),
    "label": tf.io.FixedLenFeature([], "int64", default_value=0),
    "steps": tf.io.FixedLenSequenceFeature([2], "float32", allow_missing=True, default_value=-1.0),
    "tags": tf.io.VarLenFeature("int64"),
    "words": tf.io.RaggedFeature("float32"),
}

ROWS = [
    {"age": 3.5, "home town": "Köln", "steps": [[1, 2], [3, 4]], "tags": [7, -1], "words": [0.5]},
    {"age": [-1], "grid": [5, 6, 7, 2**40], "tags": 3, "words": [1, 2, 3]},
    {"age": 0, "steps": [9, 9], "tags": [], "home town": None},
]


def serialized(rows):
    """Return the rows as TensorFlow's own classes write them."""
    lists = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}
    examples = []
    for row in rows:
        example = tf.train.Example()
        for name, given in row.items():
            values = [] if given is None else np.ravel(given).tolist()
            values = [v.encode() if isinstance(v, str) else v for v in values]
            if values:
                field = lists[tf.as_dtype(FEATURES[name].dtype).name]
                getattr(example.features.feature[name], field).value.extend(values)
        examples.append(example.SerializeToString())
    return examples


def compute(examples):
    """Return outputs that read every feature but the label, and the size of the batch."""
    parsed = tf.function(lambda batch: tf.io.parse_example(batch, FEATURES))(examples)
    tags, count = parsed["tags"], tf.shape(examples)[0]
    return {
        "scaled": parsed["age"] * tf.cast(count, "float32"),
        "cells": parsed["grid"] + 1,
        "town": parsed["home town"],
        "path": parsed["steps"] * 2,
        "tag_sums": tf.math.unsorted_segment_sum(tags.values, tags.indices[:, 0], count),
        "widths": tags.dense_shape,
        "lengths": parsed["words"].row_lengths(),
        "doubled": parsed["words"].values * 2,
    }


def save_every_kind(folder):
    spec = tf.TensorSpec([None], "string", "examples")
    tf.saved_model.save(tf.Module(), str(folder), tf.function(compute).get_concrete_function(spec))
    return str(folder)


def graph_of(build, shape=(None,)):
    """Return the GraphDef in which `y` is what `build` makes of the strings `s`."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder("string", shape, "s")), "y")
    return graph.as_graph_def()


X = {"x": tf.io.FixedLenFeature([2], "float32")}


def parse_v1(s):
    outputs = tf.raw_ops.ParseExample(
        serialized=s,
        names=[],
        sparse_keys=[],
        dense_keys=["x"],
        dense_defaults=[tf.constant([], "float32")],
        sparse_types=[],
        dense_shapes=[[2]],
    )
    return outputs.dense_values[0]


def parse_single(s):
    outputs = tf.raw_ops.ParseSingleExample(
        serialized=s,
        dense_defaults=[tf.constant([], "float32")],
        num_sparse=0,
        sparse_keys=[],
        dense_keys=["x"],
        sparse_types=[],
        dense_shapes=[[2]],
    )
    return outputs.dense_values[0]


def parse_v2(s):
    return tf.io.parse_example(s, X)["x"]


def parse_in_a_loop(s):
    return tf.map_fn(parse_single, s, fn_output_signature="float32")


def parse_sequences(s):
    lists = {"frames": tf.io.FixedLenSequenceFeature([3], "int64")}
    return tf.io.parse_sequence_example(s, X, lists)[0]["x"]
