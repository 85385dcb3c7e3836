"""SavedModels with variables, and what TensorFlow's two loaders make of them."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.float32([[1, -2, 3], [0.5, 0, -1]])


def in_both_loaders(folder, tag="serve"):
    """Return the one output of `serving_default` for `X`, on which the loaders must agree."""
    loaded = tf.saved_model.load(str(folder), [tag])
    (result,) = loaded.signatures["serving_default"](tf.constant(X)).values()
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.load(session, [tag], str(folder)).signature_def[
            "serving_default"
        ]
        (fed,), (fetched,) = signature.inputs.values(), signature.outputs.values()
        np.testing.assert_allclose(session.run(fetched.name, {fed.name: X}), result, rtol=1e-6)
    return result.numpy()


def save_linear_tf1(folder, kernel, use_resource=True):
    """Save a partitioned kernel with Adam's state, in the metagraphs `serve` and `other`."""
    builder = v1.saved_model.Builder(str(folder))
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 3], name="x")
        parts = v1.get_variable(
            "kernel",
            initializer=tf.constant(kernel),
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=use_resource,
        )
        y = tf.matmul(x, parts) * tf.constant(1.0, name="scale")
        with tf.device("/cpu:0"):  # the saver gives this device a shard of its own
            step = v1.train.get_or_create_global_step()
        v1.summary.scalar("step", step)
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y), step)
        session.run(v1.global_variables_initializer())
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.add_meta_graph(["other"], signatures)
    builder.save()
