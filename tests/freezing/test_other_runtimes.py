"""A frozen and optimized network runs in the TFLite converter and in OpenCV."""

import numpy as np
import pytest
import tensorflow as tf
from support.freezing import run_saved_model, tfg_freeze, v1

IMAGE = np.random.default_rng(0).uniform(0, 1, (1, 16, 16, 3)).astype("float32")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The blocks of ResNet and of MobileNet, with statistics that are not neutral."""
    import keras
    from keras import layers

    def normalized(layer, x):
        return layers.BatchNormalization()(layer(x))

    keras.utils.set_random_seed(0)
    image = keras.Input(IMAGE.shape[1:])
    x = layers.ReLU()(normalized(layers.Conv2D(8, 5, 2), layers.ZeroPadding2D(2)(image)))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    x = layers.ReLU()(x + normalized(layers.Conv2D(8, 3, padding="same"), x))
    x = layers.ZeroPadding2D(((0, 1), (0, 1)))(x)
    x = layers.ReLU(6.0)(normalized(layers.DepthwiseConv2D(3, 2, use_bias=False), x))
    model = keras.Model(image, layers.Dense(4)(layers.GlobalAveragePooling2D()(x)))
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name != "kernel":
            low = 0.7 if weight.name in ("gamma", "moving_variance") else -0.2
            weight.assign(rng.uniform(low, low + 0.5, weight.shape))
    path = tmp_path_factory.mktemp("network") / "model"
    spec = tf.TensorSpec([None, *IMAGE.shape[1:]], name="x")
    model.export(str(path), input_signature=[spec], verbose=False)
    return path, run_saved_model(path, [{"x": IMAGE}])[0]["output_0"]


@pytest.fixture
def deployed(network, tmp_path, capsys):
    tfg_freeze(capsys, network[0], "-o", tmp_path / "deployed.pb", "--optimize")
    return str(tmp_path / "deployed.pb")


def test_tflite(network, deployed):
    converter = v1.lite.TFLiteConverter.from_frozen_graph(deployed, ["x"], ["output_0"])
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGE)
    interpreter.invoke()
    result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(result, network[1], atol=1e-4)


def test_opencv(network, deployed):
    cv2 = pytest.importorskip("cv2")
    net = cv2.dnn.readNetFromTensorflow(deployed)
    net.setInput(np.ascontiguousarray(IMAGE.transpose(0, 3, 1, 2)))
    np.testing.assert_allclose(net.forward(), network[1], atol=1e-4)
