"""The models that the benchmarks run on:  python benchmarks/models.py FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

layers = keras.layers


def resnet():
    image = keras.Input((224, 224, 3), name="x")
    return keras.applications.ResNet50(weights=None, input_tensor=image, classifier_activation=None)


def encoder(depth=12, width=256):
    tokens = keras.Input((64,), dtype="int32")
    x = layers.Embedding(8000, width)(tokens)
    for _ in range(depth):
        attended = layers.MultiHeadAttention(4, width // 4)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return keras.Model(tokens, layers.Dense(2)(x))


def lstm():
    steps = keras.Input((100, 64), name="x")
    x = layers.LSTM(256)(layers.LSTM(256, return_sequences=True)(steps))
    return keras.Model(steps, layers.Dense(10)(x))


def small_networks():
    """Yield one for each common use of Keras's layers, with its name."""
    image, sequence, tokens = ((64, 64, 3), "float32"), ((50, 32), "float32"), ((50,), "int32")

    def attend(x):
        return layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x))

    def convolve(filters=32, **options):
        return layers.Conv2D(filters, 3, activation="relu", **options)

    bodies = {
        "dense": (sequence, [layers.Flatten(), layers.Dense(256, "relu")]),
        "gelu": (sequence, [layers.Dense(256, "gelu")]),
        "convolution": (image, [convolve(), layers.MaxPool2D(), convolve(), layers.Flatten()]),
        "batch_norm": (image, [convolve(), layers.BatchNormalization(), convolve()]),
        "group_norm": (image, [convolve(), layers.GroupNormalization(4), convolve()]),
        "separable": (image, [convolve(), layers.SeparableConv2D(32, 3, activation="swish")]),
        "dilated": (image, [convolve(), convolve(dilation_rate=2, padding="same")]),
        "transposed": (image, [convolve(strides=2), layers.Conv2DTranspose(8, 3, 2)]),
        "upsampling": (image, [convolve(8), layers.UpSampling2D(), convolve(8)]),
        "resizing": (image, [layers.Resizing(48, 48), layers.Rescaling(1 / 255), convolve()]),
        "causal": (sequence, [layers.Conv1D(64, 3, padding="causal"), layers.AvgPool1D(2)]),
        "embedding": (tokens, [layers.Embedding(100, 64), layers.GlobalAvgPool1D()]),
        "attention": (sequence, [attend]),
        "lstm": (sequence, [layers.LSTM(64)]),
        "gru": (sequence, [layers.GRU(64)]),
        "bidirectional": (sequence, [layers.Bidirectional(layers.LSTM(64))]),
    }
    for name, ((shape, dtype), body) in bodies.items():
        x = start = keras.Input(shape, dtype=dtype)
        for layer in [*body, layers.Dense(4)]:
            x = layer(x)
        yield name, keras.Model(start, x)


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
    export(lstm(), folder / "lstm")
    for name, model in small_networks():
        export(model, folder / "small" / name)
    chain(folder / "chain.pb")
