"""Non-maximum suppression, which chooses among boxes that overlap."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, DType
from tfg_ir.ops.kernels.checks import WORK_OF_A_STEP, ranked, require, reserve_work, scalar
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import Mode, kernel


def _overlaps(corners: Array, one: int, others: list[int]) -> Array:
    """Return the intersection over union. `corners` has the lower corner of each box, then the
    upper."""
    box, rest = corners[one], corners[others]
    area, areas = (box[1] - box[0]).prod(), (rest[:, 1] - rest[:, 0]).prod(-1)
    sides = np.minimum(box[1], rest[:, 1]) - np.maximum(box[0], rest[:, 0])
    shared = np.maximum(sides, 0).prod(-1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)


def _suppress(
    boxes: Array, scores: Array, limit: int, iou: float, floor: float, sigma: float = 0
) -> tuple[list[int], list[Any]]:
    require(boxes.shape == (len(ranked(scores, 1, "the scores")), 4), "the boxes do not match")
    require(0 <= iou <= 1 and sigma >= 0 and limit >= 0, "a threshold is out of range")
    require(np.isfinite(boxes).all(), "a box is not finite")
    corners = np.sort(boxes.reshape(-1, 2, 2), 1)
    return _choose(partial(_overlaps, corners), scores, limit, iou, floor, sigma)


def _choose(
    overlaps_of: Callable[[int, list[int]], Array],
    scores: Array,
    limit: int,
    iou: float,
    floor: float,
    sigma: float,
) -> tuple[list[int], list[Any]]:
    """Return the boxes that no better one suppresses, and their scores."""
    reserve_work(len(scores), min(limit, len(scores)) * 20 + 10_000)
    # The best first. The third field counts the chosen boxes that it has been compared with.
    queue = sorted((-scores[i], i, 0) for i in np.flatnonzero(scores > floor).tolist())
    chosen: list[int] = []
    chosen_scores = []
    while queue and len(chosen) < limit:
        negated, index, compared = heapq.heappop(queue)
        overlaps = overlaps_of(index, chosen[compared:])
        score = -negated
        if sigma:
            for weight in np.exp(np.float32(-0.5 / sigma) * overlaps * overlaps)[::-1]:
                score = score * weight if score > floor else score
        elif (overlaps > iou).any():
            continue
        if score == -negated:
            chosen.append(index)
            chosen_scores.append(score)
        elif score > floor:
            heapq.heappush(queue, (-score, index, len(chosen)))
    return chosen, chosen_scores


@kernel("NonMaxSuppressionV5", mode=Mode.NUMERIC)
def soft_suppression(
    boxes: Array,
    scores: Array,
    size: Array,
    *thresholds: Array,
    T: DType,
    pad_to_max_output_size: bool,
) -> tuple[Array, Array, int]:
    require(T is FLOAT32, "only float32 is supported")
    limit = scalar(size, "the output size")
    iou, floor, sigma = [scalar(x, "a threshold") for x in thresholds] + [-np.inf, 0][
        len(thresholds) - 1 :
    ]
    chosen, kept = _suppress(boxes, scores, limit, iou, floor, sigma)
    length = limit if pad_to_max_output_size else len(chosen)
    indices, values = zeros([length], np.int32), zeros([length], np.float32)
    indices[: len(chosen)], values[: len(chosen)] = chosen, kept
    return indices, values, len(chosen)


@kernel("NonMaxSuppressionV4", mode=Mode.NUMERIC)
def padded_suppression(*inputs: Array, T: DType, pad_to_max_output_size: bool) -> Any:
    return soft_suppression(*inputs, T=T, pad_to_max_output_size=pad_to_max_output_size)[::2]


@kernel("NonMaxSuppressionV2", "NonMaxSuppressionV3", mode=Mode.NUMERIC)
def suppression(*inputs: Array, T: DType) -> Array:
    return soft_suppression(*inputs, T=T, pad_to_max_output_size=False)[0]


@kernel("NonMaxSuppression", mode=Mode.NUMERIC)
def suppression_by_attribute(*inputs: Array, iou_threshold: float) -> Array:
    return suppression(*inputs, np.asarray(iou_threshold, np.float32), T=FLOAT32)


@kernel("NonMaxSuppressionWithOverlaps", mode=Mode.NUMERIC)
def suppression_by_overlaps(overlaps: Array, scores: Array, size: Array, *rest: Array) -> Array:
    count, limit = len(ranked(scores, 1, "the scores")), scalar(size, "the output size")
    require(overlaps.shape == (count, count), "the overlaps do not match the scores")
    require(limit >= 0, "the output size is negative")
    most, floor = (scalar(x, "a threshold") for x in rest)
    chosen, _ = _choose(lambda one, others: overlaps[one, others], scores, limit, most, floor, 0)
    return np.array(chosen, np.int32)


@kernel("CombinedNonMaxSuppression", mode=Mode.NUMERIC)
def combined_suppression(
    boxes: Array, scores: Array, *rest: Array, pad_per_class: bool, clip_boxes: bool
) -> tuple[Array, Array, Array, Array]:
    """Suppress within each class, and keep each image's best. Of equal scores, the first wins here,
    and TensorFlow's choice depends on the platform."""
    batch, count, classes = ranked(scores, 3, "the scores").shape
    fits = boxes.shape in ((batch, count, 1, 4), (batch, count, classes, 4))
    require(fits, "the boxes do not match")
    per_class, total, iou, floor = (scalar(x, "a size or a threshold") for x in rest)
    require(per_class > 0 and total > 0, "the output sizes must be positive")
    require(0 <= iou <= 1, "a threshold is out of range")
    reserve_work(batch, classes, count * min(per_class, count) * 20 + 10 * WORK_OF_A_STEP)
    length = min(total, per_class * classes) if pad_per_class else total
    results, counts = zeros((batch, length, 6), np.float32), zeros([batch], np.int32)
    boxes = np.broadcast_to(boxes, (batch, count, classes, 4))
    for n in range(batch):
        found = [
            (i, c)
            for c in range(classes)
            for i in _suppress(boxes[n, :, c], scores[n, :, c], per_class, iou, floor)[0]
        ]
        best = sorted(found, key=lambda at: -scores[n][at])[:length]
        counts[n] = len(best)
        for row, (i, c) in zip(results[n], best):
            row[:] = *boxes[n, i, c], scores[n, i, c], c
    require((results[..., 4] > -1).all(), "TensorFlow mixes scores up to -1 with its padding")
    corners = results[..., :4].clip(0, 1) if clip_boxes else results[..., :4]
    return corners, results[..., 4], results[..., 5], counts
