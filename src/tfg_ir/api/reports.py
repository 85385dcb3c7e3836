"""Looking at a model: its cost, its picture, its risks, its weights, and how it differs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from tfg_ir.api.arguments import public
from tfg_ir.api.options import CostOptions, DrawOptions
from tfg_ir.bundle.endpoints import Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.graphs import Graph, function_named
from tfg_ir.dialect.names import Tensors, keyed, listed
from tfg_ir.errors import (
    ArgumentError,
    EditError,
    FormatError,
    NotFoundError,
    expect,
    in_file,
    listing,
)
from tfg_ir.formats.checkpoint import Checkpoint, open_checkpoint
from tfg_ir.formats.files import PathLike
from tfg_ir.messages import option, tell
from tfg_ir.reports.schema import (
    SEVERITIES,
    Change,
    CostReport,
    Finding,
    NodeReport,
    OutputMismatch,
    RunDifference,
    Severity,
)
from tfg_ir.reports.variables import distinct_variables
from tfg_ir.reports.weights import VARIABLE, Weight, as_weight, by_name, constants, stored_variables


def list_nodes(bundle: ModelBundle, glob: str, signature: str | None) -> list[NodeReport]:
    from tfg_ir.reports.nodes import node_reports

    expect(glob, str, "list_nodes() takes a glob")
    with in_file(bundle.name):
        found, notes = node_reports(bundle.metagraph(), glob, signature)
    tell(notes)
    return found


def cost(bundle: ModelBundle, options: CostOptions) -> CostReport:
    from tfg_ir.reports.cost import model_cost
    from tfg_ir.transforms.cut import exposed

    _require_count("batch", options.batch)
    _require_count("depth", options.depth)
    with in_file(bundle.name):
        metagraph, shapes = bundle.metagraph(), options.shapes or {}
        resolver = Resolver(metagraph, options.signature, prefer_keys=True, may_guess=True)
        endpoints = resolver.resolve_call({name: name for name in shapes}, options.outputs)
        found = model_cost(
            exposed(metagraph, endpoints), endpoints, shapes, options.batch, options.depth
        )
        found["notes"][:0] = resolver.notes
        return found


def _require_count(keyword: str, count: int | None) -> None:
    if count is not None and count < 0:
        raise ArgumentError(f"{option(keyword)} cannot be negative")


def draw(bundle: ModelBundle, options: DrawOptions) -> str:
    from tfg_ir.reports import drawing

    _require_count("radius", options.radius)
    _require_count("max_boxes", options.max_boxes)
    if options.path is not None:
        drawing.picture_format(options.path)
    with in_file(bundle.name):
        graph, outputs, around = _subject(bundle.metagraph(), options)
        dot = drawing.to_dot(
            graph,
            outputs=outputs,
            around=around,
            radius=options.radius,
            max_boxes=options.max_boxes,
        )
    if options.path is not None:
        drawing.save_picture(dot, options.path)
    return dot


def _subject(metagraph: MetaGraph, options: DrawOptions) -> tuple[Graph, list[str], str | None]:
    """Return the graph to draw, the outputs that limit it, and the node to draw around."""
    from tfg_ir.transforms.cut import exposed

    module, around = metagraph.module, options.around
    names = [name for _, name in keyed(options.outputs)]
    if options.function is not None:
        return function_named(module, options.function), names, around
    if module.functions and not (module.graph and len(module.graph)):
        if module.functions[1:] and around is None:
            names_shown = listing((each.name for each in module.functions), 10)
            raise NotFoundError(
                f"the model has only functions; choose one with {option('function')}: {names_shown}"
            )
        return module.functions[0], names, around
    is_whole = options.everything or around is not None
    resolver = Resolver(metagraph, options.signature, prefer_keys=not is_whole, may_guess=True)
    if around is not None:
        # The drawing itself finds a node in any function, however often that is called.
        with suppress(NotFoundError, EditError):
            found = resolver.find(around, "outputs")[0]
            around = around if found.calls else found.node
    resolve = resolver.resolve if is_whole or not resolver.signatures else resolver.resolve_call
    endpoints = resolve(outputs=options.outputs)
    tell(resolver.notes)
    graph = exposed(metagraph, endpoints).graph
    return graph, [endpoint.tensor.removeprefix("^") for endpoint in endpoints.outputs], around


def scan(bundle: ModelBundle, fail_on: Severity, allow: str | Iterable[str]) -> list[Finding]:
    from tfg_ir.reports.scan import failing, scan_model

    if fail_on not in SEVERITIES:
        choices = listing(SEVERITIES)
        raise ArgumentError(f"{option('fail_on')} takes one of {choices}, not {fail_on!r:.60}")
    allowed = set(listed(allow))
    with in_file(bundle.name):
        return failing(scan_model(bundle), fail_on, allowed)


def weights(
    source: ModelBundle | Checkpoint, checkpoint: PathLike | None = None
) -> dict[str, Weight]:
    """Return variables, then constants, by name. Each is read when its `numpy()` is called."""
    if isinstance(source, Checkpoint):
        return by_name(stored_variables(source))
    with in_file(source.name):
        metagraph = source.metagraph()
        variables = _variables(source, metagraph, checkpoint)
        return by_name([*variables.values(), *constants(metagraph.module)])


def _variables(
    bundle: ModelBundle, metagraph: MetaGraph, checkpoint: PathLike | None = None
) -> dict[str, Weight]:
    """Return the graph's variables as they are once restored, and whatever else the checkpoint
    holds."""
    from tfg_ir.dialect.resources import declared_type
    from tfg_ir.runtime.lazy_tensors import Stored
    from tfg_ir.runtime.restore import LoadedState

    if metagraph.module.graph is None:
        return {}
    values = LoadedState(bundle, metagraph, checkpoint)
    found, keys = [], set()
    for op in distinct_variables(metagraph):
        held, lazy_value = declared_type(op), values.lazy_value(op)
        has_value = op in values and held.dtype.category not in ("resource", "variant")
        stored_as = None
        if isinstance(lazy_value, Stored):
            stored_as = None if lazy_value.part else (lazy_value.checkpoint, lazy_value.key)
            keys.add(lazy_value.key)
            has_value = has_value and lazy_value.key in lazy_value.checkpoint.entries
        read = partial(values.__getitem__, op)
        found.append(Weight(op.name, VARIABLE, held.dtype, held.shape, read, has_value, stored_as))
    others = stored_variables(values.checkpoint, keys) if values.checkpoint else ()
    return by_name([*found, *others])


def diff(before: ModelBundle | Checkpoint, after: ModelBundle | Checkpoint) -> list[Change]:
    """Return what differs in meaning; nothing if the two are the same. Checkpoints compare too."""
    from tfg_ir.ir.traversal import bulk_allocation
    from tfg_ir.reports.diff import compare_bundles, compare_variables

    if isinstance(before, Checkpoint) and isinstance(after, Checkpoint):
        return compare_variables(weights(before), weights(after))
    if isinstance(before, Checkpoint) or isinstance(after, Checkpoint):
        raise FormatError("a bare checkpoint can be compared only with another")
    with bulk_allocation():
        return list(compare_bundles(before, after, _variables))


def run_difference(
    before: ModelBundle,
    after: ModelBundle,
    feeds: Mapping[str, Any] | None,
    outputs: Tensors | None,
    signature: str | None,
) -> RunDifference:
    """Run both on the same inputs. `mismatch` names the first tensor that differs, if any does."""
    from tfg_ir.check.comparison import compare

    report = compare(before, after, feeds=feeds, outputs=outputs, signature=signature)
    return {
        "judge": report.runtime,
        "outputs": report.output_count,
        "mismatch": cast(OutputMismatch, report.mismatch._asdict()) if report.mismatch else None,
        "notes": report.notes,
    }


@public
def read_checkpoint(path: PathLike) -> dict[str, Weight]:
    """Return the tensors of a checkpoint, by key.

    `path` is its prefix, one of its files or its folder.
    """
    return weights(open_checkpoint(path))


@public
def save_weights(weights: Mapping[str, Any], path: PathLike) -> list[str]:
    """Write an `.npz` or a `.safetensors` file, and return notes on anything it cannot hold."""
    from tfg_ir.reports import archives

    named = (as_weight(name, weight) for name, weight in weights.items())
    return archives.save_weights(named, path).notes
