"""What we deploy must stay readable by the runtimes that people hand it to."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfg_ir

layers = keras.layers
IMAGE = np.random.default_rng(0).uniform(size=(1, 16, 16, 3)).astype("float32")


def block(x, layer):
    return layers.ReLU(6.0)(layers.BatchNormalization()(layer(x)))


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """The first layers of a ResNet and a block of a MobileNet: its path, and what it computes."""
    keras.utils.set_random_seed(0)
    image = keras.Input(batch_shape=IMAGE.shape, name="image")
    x = block(layers.ZeroPadding2D(3)(image), layers.Conv2D(8, 7, strides=2))
    x = x + block(x, layers.Conv2D(8, 3, padding="same"))
    x = block(layers.ZeroPadding2D(((0, 1), (0, 1)))(x), layers.DepthwiseConv2D(3, strides=2))
    model = keras.Model(image, {"scores": layers.Dense(5)(layers.GlobalAveragePooling2D()(x))})
    numbers = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(numbers.uniform(0.2, 1.0, weight.shape))
    folder = tmp_path_factory.mktemp("deployed")
    spec = tf.TensorSpec(IMAGE.shape, name="image")
    model.export(folder / "saved", input_signature=[spec], verbose=False)
    frozen = tfg_ir.load(folder / "saved").freeze(optimize=True)
    assert not frozen.graph.find(["Pad", "Mul", "Identity"])
    frozen.save(folder / "frozen.pb")
    return str(folder / "frozen.pb"), model(IMAGE)["scores"].numpy()


def test_tflite(deployed):
    path, expected = deployed
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(path, ["image"], ["scores"])
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGE)
    interpreter.invoke()
    scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_opencv(deployed):
    import cv2

    path, expected = deployed
    network = cv2.dnn.readNetFromTensorflow(path)
    network.setInput(IMAGE.transpose(0, 3, 1, 2))
    np.testing.assert_allclose(network.forward(), expected, atol=1e-4)
