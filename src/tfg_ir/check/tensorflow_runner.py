"""Running a model in TensorFlow, where that is installed, as the reference for a check."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tfg_ir.bundle import loader
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.writer import bundle_bytes
from tfg_ir.errors import Error, EvaluationError
from tfg_ir.formats.checkpoint.edited import prefix_on_disk
from tfg_ir.formats.table import Format
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.traits import ops_with
from tfg_ir.runtime.session import Feeds, Session
from tfg_ir.transforms.regions.functional_form import without_regions

TIME_LIMIT_SECONDS = 300

_QUIET_AND_PLAIN = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


@cache
def tensorflow() -> Any:
    """Return the `tensorflow` module, or `None` if it is not installed."""
    added = {name: value for name, value in _QUIET_AND_PLAIN.items() if name not in os.environ}
    os.environ.update(added)
    try:
        return import_module("tensorflow")
    except ImportError:
        return None
    finally:
        for name in added:
            del os.environ[name]


def restore_ops(session: Session) -> list[Operation]:
    """Return the saver's restore op, if TensorFlow's loader would run it."""
    is_usable = session.metagraph.saver.restore_op and session.restored.checkpoint
    return loader.restore_ops(session.metagraph) if is_usable else []


def run_in_tensorflow(session: Session, feeds: Feeds, outputs: Sequence[Value]) -> list[Array]:
    """Run the model in TensorFlow, as `Session.run` would. The caller has made sure that the graph
    is safe to run."""
    tf = tensorflow()
    # Grappler is off, so that it can neither hide a difference nor cause one.
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    # With one op at a time, the iterations of a loop draw their random numbers in order.
    config.use_per_session_threads, config.inter_op_parallelism_threads = True, 1
    config.operation_timeout_in_ms = TIME_LIMIT_SECONDS * 1000
    data = bundle_bytes(
        ModelBundle([without_regions(MetaGraph(session.metagraph.module))]), Format.GRAPHDEF
    )
    named = {value.name: array for value, array in {**session.assets, **feeds}.items()}
    logger = logging.getLogger("tensorflow")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with tf.compat.v1.Session(graph=tf.Graph(), config=config) as runner:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
            if session.has_state(outputs, feeds):
                _restore(session, runner)
                for op in session.init_ops:
                    runner.run(runner.graph.get_operation_by_name(op.name), named)
            results = runner.run([value.name for value in outputs], named)
    except Error:
        raise
    except (tf.errors.OpError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise EvaluationError(_summary(error)) from None
    finally:
        logger.disabled = was_disabled
    return [_as_array(result) for result in results]


def _restore(session: Session, runner: Any) -> None:
    checkpoint, saver = session.restored.checkpoint, session.metagraph.saver
    if checkpoint is not None and restore_ops(session):
        with prefix_on_disk(checkpoint) as prefix:
            runner.run(saver.restore_op, {saver.filename_tensor: prefix})
        return
    raw_ops, assignments = tensorflow().raw_ops, []
    for op in session.graph.find(ops_with(Trait.VARIABLE)):
        if op in session.restored and op.block is session.graph.body:
            target, value = runner.graph.get_tensor_by_name(op.output.name), session.restored[op]
            if op.is_a("VarHandleOp"):
                assignments.append(raw_ops.AssignVariableOp(resource=target, value=value.numpy()))
            else:
                assignments.append(
                    raw_ops.Assign(ref=target, value=value.numpy(), validate_shape=False)
                )
    runner.run(assignments)


def _as_array(result: Any) -> Array:
    array = np.asarray(result, object if isinstance(result, bytes) else None)
    return array.view(array.dtype[0]) if array.dtype.names else array  # quantized


def _summary(error: Exception) -> str:
    """Return the cause, without the Python stack that TensorFlow wraps around it."""
    root = error.__context__ if hasattr(error.__context__, "message") else error
    lines = [line.strip() for line in str(getattr(root, "message", root)).splitlines()]
    return f"{' '.join(filter(None, lines)):.500}"
