"""Layers that run backwards, and pairs of layers that run both ways."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, sort_topologically
from tfg_ir.ir.types import INT32, INT64
from tfg_ir.ir.values import Value, behind_identities
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.recurrent.body import producer
from tfg_ir.transforms.recurrent.op import RECURRENT, per_direction

_SETTINGS = ("cell", "activations", "alphas", "linear_before_reset")
_REVERSES = ("ReverseV2", "ReverseSequence")
_UNCHANGED = (0, 1, 2)


class _View(NamedTuple):
    """A tensor of rank 3, as a transposition of another."""

    source: Value
    order: tuple[int, ...]

    def made(self, b: Builder) -> Any:
        return self.source if self.order == _UNCHANGED else b.Transpose(self.source, self.order)


def join_directions(rewriter: Rewriter) -> None:
    """Fold reversals into the layers that read them, and then join the two directions."""
    _Directions(rewriter).run()


class _Directions:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    def _layers(self) -> list[Operation]:
        layers = (op for op in self._rewriter.graph.regions[0].walk() if op.is_a(RECURRENT))
        return [op for op in layers if not self._rewriter.is_protected(op)]

    def run(self) -> None:
        for layer in self._layers():
            if layer.attrs["direction"] == "forward":
                self._run_backwards(layer)
        waiting: dict[Hashable, list[Operation]] = {}
        for layer in self._layers():
            direction = layer.attrs["direction"]
            opposite = "forward" if direction == "reverse" else "reverse"
            if layer.block is None or direction == "bidirectional":
                continue
            key = self._key(layer)
            others = waiting.get((opposite, key), [])
            if others and others[-1].block is not None and self._are_independent(others[-1], layer):
                pair = [others.pop(), layer]
                self._join(*(pair if direction == "reverse" else reversed(pair)))
            else:
                waiting.setdefault((direction, key), []).append(layer)

    def _ints(self, value: Value) -> list[int] | None:
        tensor = self._rewriter.constant(value)
        return None if tensor is None else tensor.numpy().ravel().tolist()

    def _view(self, value: Value, order: Sequence[int] = _UNCHANGED) -> _View:
        opaque = self._rewriter.opaque
        while (op := producer(value, opaque, "Transpose")) and (axes := self._ints(op.inputs[1])):
            value, order = op.inputs[0], [axes[axis] % 3 for axis in order]
        return _View(behind_identities(value, opaque), tuple(order))

    def _lengths_key(self, lengths: Sequence[Value]) -> Hashable:
        """Return what is equal for equal lengths, whether they are int32 or int64."""
        if not lengths:
            return None
        opaque, (value,) = self._rewriter.opaque, lengths
        cast = producer(value, opaque, "Cast")
        if cast is not None and cast.inputs[0].dtype in (INT32, INT64):
            value = cast.inputs[0]
        numbers = self._ints(value)
        return behind_identities(value, opaque) if numbers is None else tuple(numbers)

    def _unreversed(self, x: _View, lengths: Sequence[Value]) -> _View | None:
        """Return the sequence that this one reverses in time, up to these lengths."""
        op = producer(x.source, self._rewriter.opaque, *_REVERSES)
        if op is None:
            return None
        if op.is_a("ReverseV2"):
            axes = [axis % 3 for axis in self._ints(op.inputs[1]) or ()]
            is_in_time = not lengths and axes == [x.order[0]]
        else:
            is_in_time = (op.attrs["seq_dim"], op.attrs["batch_dim"]) == x.order[:2]
            is_in_time &= self._lengths_key(op.inputs[1:]) == self._lengths_key(lengths)
        return self._view(op.inputs[0], x.order) if is_in_time else None

    def _run_backwards(self, layer: Operation) -> None:
        """Make a layer that reads a reversed sequence run backwards, and reverse its output."""
        _, w, r, bias, lengths, *rest = _grouped(layer)
        x = self._unreversed(self._view(layer.inputs[0]), lengths)
        sequences = list(layer.outputs[0].users)
        if x is None or not all(op.is_a("Squeeze") for op in sequences):
            return
        b = Builder.beside(layer)
        outputs = _like(b, layer, "reverse", x.made(b), w, r, bias, lengths, *rest)
        self._rewriter.replace(layer, outputs, b)
        for op in sequences:
            b = Builder.beside(op)
            y = b.Squeeze(outputs[0], squeeze_dims=[1])
            if lengths:
                reversal = b.ReverseSequence(y, lengths[0], seq_dim=0, batch_dim=1)
            else:
                reversal = b.ReverseV2(y, [0])
            self._rewriter.replace(op, [reversal], b)
            self._cancel(reversal, y, lengths)

    def _cancel(self, reversal: Value, y: Value, lengths: Sequence[Value]) -> None:
        """Give `y` to the readers that reverse its reversal, with any transposes between."""
        reached = [reversal]
        for value in reached:
            reached += [op.output for op in value.users if op.is_a("Transpose", "Identity")]
        for op in [op for value in reached for op in value.users if op.is_a(*_REVERSES)]:
            view = self._view(op.inputs[0])
            time_first = _View(op.output, tuple(np.argsort(view.order).tolist()))
            if view.source is reversal and self._unreversed(time_first, lengths):
                b = Builder.beside(op)
                self._rewriter.replace(op, [_View(y, view.order).made(b)], b)

    def _key(self, layer: Operation) -> Hashable:
        x, _, r, _, lengths, _, _, peepholes = _grouped(layer)
        settings = (layer.attributes[key] for key in _SETTINGS)
        shared = layer.block, self._view(x), self._lengths_key(lengths)
        return *shared, r.shape, len(peepholes), *settings

    def _are_independent(self, one: Operation, other: Operation) -> bool:
        """Return whether neither starts from a state that the other computes, or waits for it."""
        operands = (v for op in (one, other) for v in op.operands[1:])
        return backward_slice(v.op for v in operands if v.op).keys().isdisjoint((one, other))

    def _join(self, forward: Operation, backward: Operation) -> None:
        b, rewriter, block = Builder.beside(forward), self._rewriter, forward.block
        (x, *_), pairs = _grouped(forward), list(zip(_grouped(forward), _grouped(backward)))
        w, r, bias = (self._stacked(b, pair) for pair in pairs[1:4])
        optional = [
            [
                self._stacked(
                    b, [own[0] if own else b.ZerosLike((one or other)[0]) for own in (one, other)]
                )
            ]
            if one or other
            else []
            for one, other in pairs[5:]
        ]
        outputs = _like(b, forward, "bidirectional", x, w, r, bias, pairs[4][0], *optional)
        joined = outputs[0].op
        for token in dict.fromkeys((*forward.controls, *backward.controls)):
            joined.add_control(token)
        halves = per_direction(b, joined)
        for layer, half in zip((forward, backward), halves):
            # `per_direction` gave each output a Squeeze, unless the layer was already in the input.
            for old, new, axis in zip(layer.outputs, half, (1, 0, 0)):
                for op in list(old.users):
                    if op.is_a("Squeeze") and op.attrs["squeeze_dims"] == [axis]:
                        rewriter.redirect(op.output, new)
                        rewriter.erase_dead([op], only=lambda each: each.is_a("Squeeze"))
                rewriter.redirect(old, b.ExpandDims(new, axis))
            rewriter.substitute(layer, (), joined.token)
        self._merge_concatenations(outputs[0], [half[0] for half in halves])
        rewriter.erase_dead([*b.created, *(v.op for pair in pairs[:4] for v in pair)])
        assert block is not None
        sort_topologically(block)

    def _stacked(self, b: Builder, parts: Sequence[Value]) -> Any:
        arrays = [tensor.numpy() for part in parts if (tensor := self._rewriter.constant(part))]
        return b.const(np.concatenate(arrays)) if len(arrays) == 2 else b.ConcatV2(list(parts), 0)

    def _merge_concatenations(self, y: Value, halves: Sequence[Value]) -> None:
        """Reshape the output in the place of taking its directions apart and concatenating them."""
        near = [halves[0], *(op.output for op in halves[0].users if op.is_a("Transpose"))]
        for op in dict.fromkeys(op for x in near for op in x.users if op.is_a("ConcatV2")):
            views = [self._view(value) for value in op.inputs[:-1]]
            order, is_last = views[0].order, self._ints(op.inputs[-1]) in ([2], [-1])
            if is_last and order[2] == 2 and views == [_View(half, order) for half in halves]:
                b = Builder.beside(op)
                moved = b.Transpose(y, [2 * order[0], 2 * order[1], 1, 3])
                assert y.op is not None
                width = 2 * ((y.op.inputs[2].shape or ())[2] or 0)
                sizes = b.ConcatV2([b.Slice(b.Shape(moved), [0], [2]), [width]], 0)
                self._rewriter.replace(op, [b.Reshape(moved, sizes)], b)


def _grouped(layer: Operation) -> Any:
    assert layer.kind.definition is not None
    return layer.kind.definition.input_binder(layer.attributes)(list(layer.inputs))


def _like(b: Builder, layer: Operation, direction: str, *inputs: Any) -> Any:
    settings = {key: layer.attrs[key] for key in _SETTINGS}
    return b.call(RECURRENT, *inputs, direction=direction, **settings)
