"""What one call of a model costs, as data that JSON can hold."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import cast

from tfg_ir.analysis.costs import Cost, Estimate, estimate
from tfg_ir.analysis.costs.estimate import MAX_SCOPE_DEPTH
from tfg_ir.analysis.inputs_outputs import likely_inputs
from tfg_ir.analysis.recorded import recorded_type
from tfg_ir.bundle.endpoints import Endpoints
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.errors import listing
from tfg_ir.ir.plain import as_attribute
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.reports.schema import CostReport, CostTotals

_DOMINANT_SHARE = 0.9


def model_cost(
    metagraph: MetaGraph,
    endpoints: Endpoints,
    shapes: Mapping[str, Sequence[int | None] | None],
    batch: int,
    depth: int | None,
) -> CostReport:
    """Return the cost of computing the outputs. `shapes` has one for each of the named inputs."""
    graph = metagraph.graph
    outputs = [endpoint.data(graph) for endpoint in endpoints.outputs]
    # An input with a default is not one unless it is named: its default may be a whole graph.
    fed = {v: recorded_type(v)[1] for v in likely_inputs(graph) if v.op and not v.op.inputs}
    for endpoint in endpoints.declared_inputs:
        recorded = recorded_type(endpoint.data(graph))[1]
        fed[endpoint.data(graph)] = endpoint.declared_shape if recorded is None else recorded
    for endpoint in (endpoint for endpoint in endpoints.inputs if endpoint.label in shapes):
        fed[endpoint.data(graph)] = as_attribute(shapes[endpoint.label], "shape").plain()
    read = _read_values(outputs, fed)
    fed = {value: shape for value, shape in fed.items() if value in read}
    batched = {v: (batch, *shape[1:]) for v, shape in fed.items() if shape and shape[0] is None}
    fed |= batched

    found = estimate(metagraph.module, graph, outputs, fed)
    total, by_op = Cost(), defaultdict[str, Cost](Cost)
    for (_, op), cost in found.costs.items():
        total.add(cost)
        by_op[op].add(cost)
    gaps = list(_gaps(found))
    assumed = [f"the batch size is dynamic, and was assumed to be {batch}"] if batched else []
    return {
        "signature": endpoints.signature,
        "inputs": {v.name: None if shape is None else list(shape) for v, shape in fed.items()},
        "outputs": [value.name for value in outputs],
        "total": _totals(total),
        "complete": not gaps,
        "by_op": _ranked(by_op),
        "by_scope": _ranked(_by_scope(found, depth or _telling_depth(found, total))),
        "loops": found.loops,
        "unknown_shapes": dict(found.unknown_shapes.most_common()),
        "unknown_formulas": dict(found.unknown_formulas.most_common()),
        "notes": [*assumed, *_branch_notes(found), *gaps],
    }


def _read_values(outputs: list[Value], fed: Mapping[Value, object]) -> set[Value]:
    needed = backward_slice([value.op for value in outputs if value.op], fed.__contains__)
    return {*outputs, *(value for op in needed for inner in op.walk() for value in inner.inputs)}


def _by_scope(found: Estimate, depth: int) -> dict[str, Cost]:
    costs = defaultdict[str, Cost](Cost)
    for (scope, _), cost in found.costs.items():
        costs["/".join(scope[:depth])].add(cost)
    return costs


def _telling_depth(found: Estimate, total: Cost) -> int:
    """Return the first depth at which no one scope holds nearly everything."""
    for depth in range(1, MAX_SCOPE_DEPTH):
        name, largest = max(
            _by_scope(found, depth).items(), key=lambda item: _weight(item[1]), default=("", total)
        )
        measure = next((i for i, amount in enumerate(_weight(total)) if amount), 0)
        is_spread = _weight(largest)[measure] < _DOMINANT_SHARE * _weight(total)[measure]
        if is_spread or not name or name.count("/") + 1 < depth:
            return depth
    return MAX_SCOPE_DEPTH


def _weight(cost: Cost) -> tuple[int, ...]:
    return cost.flops, cost.parameters, cost.output_bytes, cost.nodes


def _totals(cost: Cost) -> CostTotals:
    return cast(CostTotals, asdict(cost))


def _ranked(costs: Mapping[str, Cost]) -> dict[str, CostTotals]:
    names = sorted(sorted(costs), key=lambda name: _weight(costs[name]), reverse=True)
    return {name: _totals(costs[name]) for name in names}


def _branch_notes(found: Estimate) -> Iterator[str]:
    if found.choices:
        yield "only the costliest branch of each If and Case is counted"
    if found.has_switches:
        yield "both branches of each Switch are counted"


def _gaps(found: Estimate) -> Iterator[str]:
    if found.unknown_shapes:
        ops = _listed(found.unknown_shapes)
        yield (
            f"these ops are not counted, since their shapes are unknown: {ops}; give the inputs' "
            "shapes with "
            f"{option('shapes', '--shape')}"
        )
    if found.unknown_formulas:
        yield f"the FLOPs of these ops are not counted: {_listed(found.unknown_formulas)}"
    if unknown := [name for name, trips in found.loops.items() if trips is None]:
        yield f"loops with an unknown number of iterations are counted once: {listing(unknown, 1)}"
    if found.recursive_calls:
        yield "recursive calls are not followed"


def _listed(counts: Counter[str]) -> str:
    shown = [f"{count:,} {op}" for op, count in counts.most_common(5)]
    return ", ".join(shown) + (" and others" if len(counts) > len(shown) else "")
