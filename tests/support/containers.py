"""Small models in each container format, made by TensorFlow."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format
from support.sessions import control_flow
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1

GRAPH_TEXT = """\
node { name: "x" op: "Placeholder"
       attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "two" op: "Const"
       attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape {} float_val: 2 } } } }
node { name: "y" op: "Mul" input: "x" input: "two" attr { key: "T" value { type: DT_FLOAT } } }
versions { producer: 1087 }
"""


def graph_def(text: str = GRAPH_TEXT):
    return text_format.Parse(text, v1.GraphDef())


def canonical(proto) -> bytes:
    return proto.SerializeToString(deterministic=True)


def read_saved_model(folder: Path):
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())


def snapshot(folder: Path) -> dict[str, bytes | None]:
    """Everything under a folder, hidden files included."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def save_tf1_model(folder: Path) -> None:
    """Two metagraphs, with a variable, an asset, a table, a branch, a loop and a queue runner."""
    words = folder.parent / "words.txt"
    words.write_text("a\nb\n")
    builder = v1.saved_model.Builder(str(folder))
    with control_flow(False), tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], name="x")
        w = v1.Variable(3.0, name="w")
        y = tf.cond(x[0] > 0, lambda: x * w, lambda: -x)
        _, y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y + 1), (0, y))
        y = tf.identity(y, name="y")
        sparse = v1.sparse_placeholder(tf.float32, name="sparse")
        asset = tf.constant(str(words), name="words")
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, asset)
        table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(asset, tf.string, -2, tf.int64, -1), -1
        )
        index = table.lookup(tf.constant("b"), name="index")
        queue = v1.FIFOQueue(1, tf.float32, name="queue")
        v1.train.add_queue_runner(v1.train.QueueRunner(queue, [queue.enqueue(1.0)]))
        session.run(w.initializer)
        predict = v1.saved_model.predict_signature_def
        signatures = {
            "serving_default": predict({"x": x}, {"y": y, "index": index}),
            "sparse": predict({"sparse": sparse}, {"values": sparse.values}),
        }
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, assets, main_op=v1.tables_initializer()
        )
        builder.add_meta_graph(["train", "gpu"])
    builder.save()


def save_tf2_model(folder: Path) -> None:
    """With a variable, a captured constant and a custom gradient."""
    module = tf.Module()
    module.w = tf.Variable(3.0)
    table = tf.constant([1.0] * 200)

    @tf.custom_gradient
    def square(x):
        twice = x + x
        return x * x, lambda dy: dy * twice

    module.call = tf.function(
        lambda x: {"y": square(x) * module.w + tf.reduce_sum(table)},
        input_signature=[tf.TensorSpec([None], name="x")],
        autograph=False,
    )
    tf.saved_model.save(module, str(folder), signatures=module.call)


def run_tf2_model(folder: Path) -> float:
    loaded = tf.saved_model.load(str(folder))
    return loaded.call([2.0])["y"].numpy().item()
