"""Random choices: of classes, of an order and of a crop. With a seed they are TensorFlow's own."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, FLOAT64
from tfg_ir.ops.kernels.checks import ranked, require, reserve, reserve_work, scalar, vector
from tfg_ir.runtime.kernels.random_ops import (
    BLOCKS_PER_OUTPUT,
    Philox,
    from_counter,
    from_seed,
    reserved,
    unit_interval,
)
from tfg_ir.runtime.state import Node, stateful

_WORK_OF_A_DRAW = 10_000


@stateful("Multinomial", "StatelessMultinomial")
def multinomial(node: Node, logits: Array, samples: Array, seed: Array | None = None) -> Array:
    """Draw classes as TensorFlow does on one thread. Those with no finite logit never come."""
    rows, each = len(ranked(logits, 2, "the logits")), scalar(samples, "the number of samples")
    require(logits.shape[1], "there are no classes")
    reserve(logits.shape, np.float64)
    result = np.empty(reserve((rows, each), np.int64), np.int64)
    blocks = rows * -(-each // 4) * 8 * BLOCKS_PER_OUTPUT
    source = reserved(node, blocks) if seed is None else from_seed(seed)
    draws = unit_interval(source.words(2 * result.size), FLOAT64).reshape(result.shape)
    wide = logits.astype(np.float64)
    wide[~np.isfinite(wide)] = -np.inf
    totals = np.nan_to_num(np.exp(wide - wide.max(1, keepdims=True))).cumsum(1)
    for i, row in enumerate(totals):
        result[i] = np.searchsorted(row, draws[i] * row[-1], "right")
    return result


@stateful("RandomShuffle", "StatelessShuffle")
def shuffle(node: Node, x: Array, *generator: Array) -> Array:
    if x.size <= 1:
        return x
    swaps = reserve([len(x) - 1], "V64")[0]
    source = from_counter(*generator) if generator else reserved(node, -(-swaps // 4))
    order = list(range(len(x)))
    for i, word in enumerate(source.words(swaps).tolist()):
        other = i + word % (len(x) - i)
        order[i], order[other] = order[other], order[i]
    return x[order]


def _words(source: Philox) -> Iterator[int]:
    for start in count(0, 64):
        yield from source.blocks(np.arange(start, start + 64)).ravel().tolist()


def _below(limit: int, words: Iterator[int]) -> int:
    """Draw a whole number without bias, by skipping the words that would give one."""
    skipped = 2**32 % limit
    return next(word for word in words if word >= skipped) % limit


def _random_crop(
    image: list[int], shares: Array, ratio: np.float32, words: Iterator[int]
) -> Array | None:
    """Return the corners of a crop with that ratio of width to height and with a share of the image
    between two bounds, or `None` if rounding allows none."""

    def width_of(height: int) -> int:
        return round(float(np.float32(height) * ratio))

    areas = shares * np.float32(image[1]) * np.float32(image[0])
    shortest, tallest = (round(float(n)) for n in np.sqrt(areas / ratio))
    if width_of(tallest) > image[1]:
        tallest = int((image[1] + 0.5 - 1e-7) / float(ratio))
        tallest -= width_of(tallest) > image[1]
    tallest = min(tallest, image[0])
    height = shortest + _below(tallest - shortest + 1, words) if shortest < tallest else tallest
    height += bool(height * width_of(height) < areas[0])
    height -= bool(height * width_of(height) > areas[1])
    size = height, width_of(height)
    fits = all(0 < n <= most for n, most in zip(size, image))
    if not (fits and areas[0] <= size[0] * size[1] <= areas[1]):
        return None
    start = np.array([_below(most - n, words) if n < most else 0 for n, most in zip(size, image)])
    return np.stack([start, start + size])


def _covers_an_object(crop: Array, objects: Array, share: float) -> bool:
    areas = (objects[:, 1] - objects[:, 0]).prod(1).astype(np.float32)
    sides = np.minimum(crop[1], objects[:, 1]) - np.maximum(crop[0], objects[:, 0])
    shared = sides.clip(0).prod(1).astype(np.float32)
    return bool(((areas >= 1) & (shared / areas >= np.float32(share))).any())


@stateful(
    "SampleDistortedBoundingBox",
    "SampleDistortedBoundingBoxV2",
    "StatelessSampleDistortedBoundingBox",
)
def sample_box(
    node: Node,
    image_size: Array,
    boxes: Array,
    share: Array | None = None,
    seed: Array | None = None,
    *,
    aspect_ratio_range: list[float],
    area_range: list[float],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
    min_object_covered: float = 0,
) -> tuple[Any, ...]:
    """Try random crops until one covers enough of an object. Failing that, take the whole image."""
    image = vector(image_size, "the image size", 3)[:2]
    least = min_object_covered if share is None else scalar(share, "min_object_covered")
    ratios, shares = (np.array(bounds, np.float32) for bounds in (aspect_ratio_range, area_range))
    require(all(0 < n < 2**31 - 1 for n in image), "the image size is out of range")
    require(len(ratios) == len(shares) == 2, "a range must have 2 elements")
    is_valid = (ratios > 1e-9).all() and (ratios < 1e9).all() and (shares > 0).all()
    require(
        is_valid and (shares <= 1).all() and least >= 0, "a range or min_object_covered is invalid"
    )
    require(max_attempts > 0, "max_attempts must be positive")
    require(ranked(boxes, 3, "the boxes").shape[2] == 4, "each box must have four numbers")
    require(((boxes >= 0) & (boxes <= 1)).all(), "a box is not inside the image")
    require(boxes.size or use_image_if_no_bounding_boxes, "there are no boxes")
    reserve_work(max_attempts, 100 * _WORK_OF_A_DRAW + 10 * boxes.size)
    whole, scale = np.array([[0, 0], image]), np.array(image, np.float32)
    objects = (boxes.reshape(-1, 2, 2) * scale).astype(np.int64) if boxes.size else whole[None]
    words = _words(reserved(node, max_attempts) if seed is None else from_seed(seed))
    for _ in range(max_attempts if shares[0] <= shares[1] else 0):
        draw = unit_interval(np.array(next(words), np.uint32), FLOAT32)
        crop = _random_crop(image, shares, draw * (ratios[1] - ratios[0]) + ratios[0], words)
        if crop is not None and _covers_an_object(crop, objects, least):
            break
    else:
        crop = whole
    begin, size = np.array([*crop[0], 0]), np.array([*(crop[1] - crop[0]), -1])
    return begin, size, (crop.astype(np.float32) / scale).reshape(1, 1, 4)
