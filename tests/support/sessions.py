"""Running GraphDefs in TensorFlow, with nothing between the graph and its kernels."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)


@contextmanager
def control_flow(functional):
    """Build If and While nodes, or else Switch and Merge."""
    (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def plain_config():
    """Grappler is off."""
    config = v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return config


def new_session(graph=None):
    return v1.Session(graph=graph or tf.Graph(), config=plain_config())


def run_graph(graph_def, steps):
    """The results of each (fetches, feeds) in one session."""
    with new_session() as session:
        tf.import_graph_def(graph_def, name="")
        return [list(map(np.asarray, session.run(fetches, feeds))) for fetches, feeds in steps]
