"""Ops that published models have, and that TensorFlow no longer runs. They are never folded."""

from __future__ import annotations

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import ranked, require
from tfg_ir.runtime.state import Node, stateful


@stateful("BoostedTreesBucketize")
def bucketize(node: Node, features: list[Array], boundaries: list[Array]) -> list[Array]:
    """Return the first boundary that each value does not pass, or else the last."""
    found = []
    for x, bounds in zip(features, boundaries):
        require((np.diff(ranked(bounds, 1)) >= 0).all(), "the boundaries are not sorted")
        require(not np.isnan(ranked(x, 1, "a feature")).any(), "NaN has no bucket")
        found.append(np.searchsorted(bounds[:-1], x))
    return found
