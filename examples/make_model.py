"""Write examples/classifier, the small SavedModel that the README and the manual use.

It needs TensorFlow. The weights are seeded random numbers, so it classifies nothing.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

layers = keras.layers


def build():
    x = image = keras.Input((16, 16, 3), name="image")
    for number, filters in enumerate((8, 16), 1):
        x = layers.Conv2D(filters, 3, strides=2, padding="same", name=f"conv{number}")(x)
        x = layers.BatchNormalization(name=f"norm{number}")(x)
        x = layers.ReLU(name=f"relu{number}")(x)
    x = layers.Dropout(0.2, name="dropout")(layers.GlobalAveragePooling2D(name="pool")(x))
    scores = layers.Dense(4, activation="softmax", name="dense")(x)
    return keras.Model(image, {"scores": scores}, name="net")


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model = build()
    numbers = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name != "kernel":
            weight.assign(numbers.uniform(0.1, 0.9, weight.shape))
    folder = Path(__file__).resolve().parent / "classifier"
    shutil.rmtree(folder, ignore_errors=True)
    spec = tf.TensorSpec([None, 16, 16, 3], name="image")
    model.export(folder, input_signature=[spec], verbose=False)
    (folder / "assets").rmdir()
