"""The models that the benchmarks run on:  python benchmarks/models.py FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

layers = keras.layers


def resnet():
    return keras.applications.ResNet50(weights=None, classifier_activation=None)


def encoder(depth=12, width=256):
    tokens = keras.Input((64,), dtype="int32")
    x = layers.Embedding(8000, width)(tokens)
    for _ in range(depth):
        attended = layers.MultiHeadAttention(4, width // 4)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return keras.Model(tokens, layers.Dense(2)(x))


def export(model, folder):
    """Constant initial values would let an optimizer drop what a trained model needs."""
    numbers = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(numbers.uniform(0.5, 1.0, weight.shape))
    model.export(folder, verbose=False)


def chain(path, steps=10_000):
    """100,000 nodes with small tensors, as an unrolled recurrent network has."""
    numbers = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        state = tf.compat.v1.placeholder("float32", [None, 8], "x")
        for step in range(steps):
            with tf.name_scope(f"step{step}"):
                kernel, bias = (numbers.normal(size=s).astype("float32") for s in ((8, 8), 8))
                gate = tf.sigmoid(tf.nn.bias_add(state @ tf.identity(kernel), bias))
                state = tf.identity(state * gate + 0.5)
        tf.identity(state, "y")
    path.write_bytes(graph.as_graph_def().SerializeToString())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    export(resnet(), folder / "resnet50")
    export(encoder(), folder / "encoder")
    chain(folder / "chain.pb")
