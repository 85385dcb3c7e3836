"""The same jobs with TensorFlow's own tools.

python benchmarks/peer.py freeze|optimize|run IN OUT
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

v1 = tf.compat.v1

# Those of Grappler's optimizers that leave a graph portable.
OPTIMIZERS = [
    *("pruning", "function", "common_subgraph_elimination", "constfold"),
    *("shape", "arithmetic", "loop", "dependency"),
]


def grappler(graph_def, fetches):
    metagraph = v1.MetaGraphDef(graph_def=graph_def)
    metagraph.collection_def["train_op"].node_list.value[:] = fetches
    config = v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers[:] = OPTIMIZERS
    rewrites.min_graph_nodes = -1
    return OptimizeGraph(config, metagraph)


def freeze(source):
    loaded = tf.saved_model.load(source)
    frozen = convert_variables_to_constants_v2(loaded.signatures["serving_default"])
    fetches = [tensor.op.name for tensor in (*frozen.inputs, *frozen.outputs)]
    return grappler(frozen.graph.as_graph_def(), fetches)


def optimize(source):
    return grappler(v1.GraphDef.FromString(Path(source).read_bytes()), ["x", "y"])


def run(source):
    """Return the outputs for a random batch of one."""
    loaded = tf.saved_model.load(source)
    signature = loaded.signatures["serving_default"]
    feeds = {
        key: tf.cast(np.random.rand(*(size or 1 for size in spec.shape)), spec.dtype)
        for key, spec in signature.structured_input_signature[1].items()
    }
    return signature(**feeds)


if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    if job == "run":
        np.savez(target, **run(source))
    else:
        result = {"freeze": freeze, "optimize": optimize}[job](source)
        Path(target).write_bytes(result.SerializeToString())
