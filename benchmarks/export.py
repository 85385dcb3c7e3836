"""Export small Keras networks with `tfg` and with tf2onnx, and time the files in ONNX Runtime.

A model counts as converted if its file loads and gives TensorFlow's results.
"""

import argparse
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
from run import TF2ONNX, TFG, built_models

BATCH = 8


def example(model):
    """Return an input, and TensorFlow's output for it."""
    loaded = tf.saved_model.load(str(model))
    signature = loaded.signatures["serving_default"]
    ((key, spec),) = signature.structured_input_signature[1].items()
    numbers = np.random.default_rng(0).uniform(0, 4, [size or BATCH for size in spec.shape])
    x = numbers.astype(spec.dtype.as_numpy_dtype)
    (y,) = signature(**{key: tf.constant(x)}).values()
    return x, y.numpy()


def convert(command, file, x, y):
    """Return a function that runs the exported file, or `None` if there is no good one."""
    if subprocess.run(command, capture_output=True).returncode:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(file, options)
        feeds = {session.get_inputs()[0].name: x}
        np.testing.assert_allclose(session.run(None, feeds)[0], y, rtol=1e-3, atol=1e-3)
    except Exception:  # ONNX Runtime's errors have no common base
        return None
    return lambda: session.run(None, feeds)


def milliseconds(runs):
    """Return the least time of each, timed in turns."""
    rounds = [[run and timeit.timeit(run, number=5) * 200 for run in runs] for _ in range(20)]
    return [times[0] and min(times) for times in zip(*rounds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a folder in which to keep the models")
    options, rows = parser.parse_args(), []
    print("| Model | Ours, ms | tf2onnx, ms |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        for model in sorted((built_models(options.models, Path(name)) / "small").iterdir()):
            ours, theirs = (Path(name, f"{model.name}-{side}.onnx") for side in "ab")
            x, y = example(model)
            runs = (
                convert([*TFG, "export", model, "-o", ours], ours, x, y),
                convert([*TF2ONNX, model, "--output", theirs], theirs, x, y),
            )
            rows.append(milliseconds(runs))
            cells = (f"{time:.3f}" if time else "not converted" for time in rows[-1])
            print(f"| {model.name} | {' | '.join(cells)} |", flush=True)
    counts = [sum(map(bool, side)) for side in zip(*rows)]
    ratio = statistics.geometric_mean(theirs / ours for ours, theirs in rows if ours and theirs)
    print(f"Of {len(rows)} models, we convert {counts[0]} and tf2onnx {counts[1]}.")
    print(f"Where both do, its files take {ratio:.2f} times as long, in the geometric mean.")


if __name__ == "__main__":
    main()
