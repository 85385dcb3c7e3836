"""Running a model without TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfg_ir.bundle.endpoints import Endpoint, Endpoints, Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.names import Tensors
from tfg_ir.errors import in_file
from tfg_ir.formats.checkpoint import find_prefix
from tfg_ir.formats.files import PathLike
from tfg_ir.ir.tensors import Array
from tfg_ir.messages import tell
from tfg_ir.ops.kernels.allowance import growing_limits
from tfg_ir.ops.kernels.checks import require, reserve
from tfg_ir.runtime.feeds import bind_feeds, refuse_missing_feeds
from tfg_ir.runtime.session import Session
from tfg_ir.transforms.cut import exposed


def run(
    metagraph: MetaGraph,
    bundle: ModelBundle,
    feeds: Mapping[str, Any],
    outputs: Tensors | None,
    signature: str | None,
    checkpoint: PathLike | None,
) -> dict[str, Array]:
    """Return each output's value, under the name by which it was asked for.

    Variables start from the checkpoint on every call.
    """
    with in_file(bundle.name), growing_limits():
        resolver = Resolver(metagraph, signature, prefer_keys=True)
        endpoints = resolver.resolve_call({name: name for name in feeds}, outputs)
        tell(resolver.notes)
        if checkpoint is not None:
            find_prefix(os.fspath(checkpoint))  # a wrong name is an error, needed or not
        metagraph = exposed(metagraph, endpoints)
        names = [endpoint.tensor for endpoint in endpoints.outputs]
        session = Session(bundle, metagraph, checkpoint, outputs=names)
        fetched = [endpoint.data(session.graph) for endpoint in endpoints.outputs]
        arrays = bind_feeds(session.graph, endpoints.inputs, feeds)
        refuse_missing_feeds(session.graph, _unfed(session, endpoints))
        results = session.run(arrays, fetched)
        return {e.label: _owned(e.label, result) for e, result in zip(endpoints.outputs, results)}


def _unfed(session: Session, endpoints: Endpoints) -> list[Endpoint]:
    """Return the inputs that the outputs need and that have no feed, under their keys."""
    keys = {endpoint.tensor: endpoint for endpoint in reversed(endpoints.declared_inputs)}
    return [
        keys.get(op.output.name) or Endpoint(op.name, op.output.name)
        for op in endpoints.unfed_placeholders(session.graph)
        # One with a control input may be in a branch that is not taken.
        if op.outputs and not op.controls and op.output not in session.assets
    ]


def _owned(name: str, result: Array) -> Array:
    is_plain = result.dtype.kind != "O" or not result.size or isinstance(result.flat[0], bytes)
    require(is_plain, f"{name!r} is a handle or a list, which has no value outside the graph")
    reserve(result.shape, result.dtype)
    return np.array(result, order="C")
