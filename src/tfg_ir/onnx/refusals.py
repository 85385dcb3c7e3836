"""The account of the ops that cannot be exported, with a cut that leaves them out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfg_ir.dialect.graphs import Graph
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import ancestor_in, backward_slice, dependencies, forward_slice
from tfg_ir.ir.types import STRING
from tfg_ir.ir.values import Value
from tfg_ir.messages import setting
from tfg_ir.onnx.converter import Refusal
from tfg_ir.onnx.opset import ELEMENT_TYPES

_MAX_MOVES = 8


def listed_refusals(refusals: Sequence[Refusal]) -> Iterator[str]:
    groups = defaultdict[tuple[str, str], list[str]](list)
    for op, reason in refusals:
        groups[op.kind.name, reason].append(op.name)
    yield "these ops cannot be exported to ONNX:"
    for (kind, reason), (first, *others) in groups.items():
        more = f" and {len(others):,} more" if others else ""
        yield f"  {kind} (node {first!r}{more}): {reason}"


class _Cut(NamedTuple):
    lost: set[Operation]
    values: list[Value]


class CutAdvice:
    """Finds a cut that the user can ask for. It moves past any tensor that cannot be fed or
    fetched, such as the list that `tf.map_fn` fills."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        can_be_named: Callable[[str], bool],
    ) -> None:
        self._graph, self._can_be_named = graph, can_be_named
        self._inputs = {value: key for key, value in inputs.items()}
        self._input_keys = {value: key for key, value in inputs.items() if can_be_named(key)}
        """Without the inputs that the export itself has made, such as raw features."""
        self._outputs = {value: key for key, value in outputs.items()}
        needed = backward_slice(value.op for value in self._outputs if value.op)
        varying = forward_slice(value.op for value in self._inputs if value.op)
        self._live = {op: None for op in needed if op in varying}

    def avoiding(self, refusals: Sequence[Refusal]) -> list[str]:
        """Return advice to cut off the start or the end of the graph, whichever loses less."""
        refused = [op for each in refusals if (op := ancestor_in(each.op, self._graph.body))]
        if len(refused) < len(refusals) or not all(op in self._live for op in refused):
            return []
        start, end = self._start(refused), self._end(refused)
        read = (value for op in end.lost for value in _read_by(op))
        is_decoder = any(value in self._inputs and value.dtype is STRING for value in read)
        keeps_outputs = not any(value.op in start.lost for value in self._outputs)
        if keeps_outputs and (is_decoder or len(start.lost) <= len(end.lost)):
            return self._worded("inputs", self._input_keys, start, "after them, and compute that")
        return self._worded("outputs", self._outputs, end, "before them, and compute the rest")

    def _can_be_cut(self, value: Value, keys: Mapping[Value, str]) -> bool:
        return value.dtype in ELEMENT_TYPES and (value in keys or self._can_be_named(value.name))

    def _start(self, ops: Sequence[Operation]) -> _Cut:
        for _ in range(_MAX_MOVES):
            lost = self._live.keys() & backward_slice(ops)
            edges = [(op, v) for op in self._live if op not in lost for v in _read_by(op)]
            edges = [(op, v) for op, v in edges if v.op in lost or v in self._inputs]
            further = [op for op, v in edges if not self._can_be_cut(v, self._inputs)]
            if not further:
                break
            ops = [*ops, *further]
        return _Cut(lost, [value for _, value in edges])

    def _end(self, ops: Sequence[Operation]) -> _Cut:
        for _ in range(_MAX_MOVES):
            lost = self._live.keys() & forward_slice(ops)
            read = (
                v for op in self._live if op in lost for v in _read_by(op) if v.op in self._live
            )
            cut = [v for v in (*self._outputs, *read) if v.op not in lost and v not in self._inputs]
            further = [v.op for v in cut if v.op and not self._can_be_cut(v, self._outputs)]
            if not further:
                break
            ops = [*ops, *further]
        return _Cut(lost, cut)

    def _worded(self, keyword: str, keys: Mapping[Value, str], cut: _Cut, where: str) -> list[str]:
        if not cut.values or not all(self._can_be_cut(value, keys) for value in cut.values):
            return []
        names = [keys.get(value, value.name) for value in dict.fromkeys(cut.values)]
        return [f"to leave them out, cut the model {where} yourself: {setting(keyword, names)}"]


def _read_by(op: Operation) -> list[Value]:
    """Return the tensors that a node reads, with those that its regions capture."""
    return [value for value in dependencies(op) if not value.is_control]
