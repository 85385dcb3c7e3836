"""Write the small models and the image that the README and the manual use. This needs TensorFlow.

`classifier` is a SavedModel from Keras, `training` a folder that a TensorFlow 1 training script
would leave, and `clicks` a SavedModel that takes tf.Examples. Their weights are seeded random
numbers.
"""

import contextlib
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

HERE = Path(__file__).resolve().parent
layers, v1 = keras.layers, tf.compat.v1
numbers = np.random.default_rng(0)


def write_classifier(folder):
    keras.utils.set_random_seed(0)
    x = image = keras.Input((16, 16, 3), name="image")
    for number, filters in enumerate((8, 16), 1):
        x = layers.Conv2D(filters, 3, strides=2, padding="same", name=f"conv{number}")(x)
        x = layers.BatchNormalization(name=f"norm{number}")(x)
        x = layers.ReLU(name=f"relu{number}")(x)
    x = layers.Dropout(0.2, name="dropout")(layers.GlobalAveragePooling2D(name="pool")(x))
    scores = layers.Dense(4, activation="softmax", name="dense")(x)
    model = keras.Model(image, {"scores": scores}, name="net")
    for weight in model.weights:
        if weight.name != "kernel":
            weight.assign(numbers.uniform(0.1, 0.9, weight.shape))
    spec = tf.TensorSpec([None, 16, 16, 3], name="image")
    model.export(folder, input_signature=[spec], verbose=False)
    (folder / "assets").rmdir()


def dense(x, units, name):
    with tf.name_scope(name):
        kernel, bias = (
            v1.Variable(numbers.normal(0, 0.3, shape).astype("float32"), name=role)
            for role, shape in (("kernel", (x.shape[1], units)), ("bias", units))
        )
        return tf.nn.bias_add(x @ kernel, bias)


def write_training(folder):
    v1.disable_control_flow_v2()
    v1.disable_resource_variables()
    with tf.Graph().as_default(), tf.device("/cpu:0"), v1.Session() as session:
        x = v1.placeholder("float32", [1, 4, 4], "x")
        labels = v1.placeholder("int32", [1], "labels")
        is_training = v1.placeholder("bool", [], "is_training")
        keep_prob = v1.placeholder("float32", [], "keep_prob")
        flat = tf.reshape(x, [1, 16], "flat")
        noisy = tf.cond(is_training, lambda: flat + tf.random.normal([16]), lambda: flat)
        hidden = tf.nn.relu(dense(noisy, 8, "layer1"), "hidden")
        checked = tf.debugging.check_numerics(hidden, "hidden")
        logits = tf.identity(dense(tf.nn.dropout(checked, 1 - keep_prob), 3, "layer2"), "logits")
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        v1.train.GradientDescentOptimizer(0.1).minimize(loss, name="train")
        session.run(v1.global_variables_initializer())
        folder.mkdir()
        with contextlib.chdir(folder):
            v1.train.Saver(save_relative_paths=True).save(session, "./model.ckpt")


def write_clicks(folder):
    features = {
        "age": tf.io.FixedLenFeature([1], "float32"),
        "country": tf.io.FixedLenFeature([], "int64", default_value=0),
        "pages": tf.io.VarLenFeature("int64"),
    }
    weights = np.random.default_rng(0).normal(0, 0.3, (2, 8)).astype("float32")
    module = tf.Module()
    module.countries = tf.Variable(weights[0], name="countries")
    module.pages = tf.Variable(weights[1], name="pages")

    @tf.function(input_signature=[tf.TensorSpec([None], "string", "examples")])
    def serve(examples):
        parsed = tf.io.parse_example(examples, features)
        pages, count = parsed["pages"], tf.size(examples)
        seen = tf.gather(module.pages, pages.values)
        history = tf.math.unsorted_segment_sum(seen, pages.indices[:, 0], count)
        country = tf.gather(module.countries, parsed["country"])
        return {"chance": tf.sigmoid(parsed["age"][:, 0] / 100 + country + history)}

    tf.saved_model.save(module, folder, serve)
    (folder / "assets").rmdir()


def write_image(path):
    rows, columns = np.mgrid[0:24, 0:32]
    pixels = np.stack([rows * 10, columns * 8, np.full_like(rows, 128)], -1).astype("uint8")
    path.write_bytes(tf.io.encode_png(pixels, compression=9).numpy())


if __name__ == "__main__":
    write_image(HERE / "photo.png")
    # TensorFlow 1's model comes last, since it turns off features of TensorFlow 2.
    writers = {"classifier": write_classifier, "clicks": write_clicks, "training": write_training}
    for name, write in writers.items():
        shutil.rmtree(HERE / name, ignore_errors=True)
        write(HERE / name)
