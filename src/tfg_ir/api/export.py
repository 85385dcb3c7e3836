"""Exporting a model to ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from tfg_ir.analysis.recorded import may_mean_scalar, recorded_shape
from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.analysis.shapes.ranks import declare_shape, fitting_rank
from tfg_ir.api.freeze import FreezeJob
from tfg_ir.api.optimize import budget_for
from tfg_ir.api.options import ExportOptions
from tfg_ir.api.results import working_on
from tfg_ir.api.verification import verify_result
from tfg_ir.bundle.boundaries import boundary_of
from tfg_ir.bundle.endpoints import Resolver
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.names import listed
from tfg_ir.errors import EditError, ExportError, NotFoundError, listing
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.messages import option, report_progress
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.freeze.pipeline import Frozen

if TYPE_CHECKING:
    from tfg_ir.onnx.exporter import Exported
    from tfg_ir.runtime.session import Feeds, Session


class ExportReport(TypedDict):
    """A description of the ONNX file that `Model.export` wrote."""

    inputs: dict[str, str]
    """The name of each input in the file, by key."""
    outputs: dict[str, str]
    state: list[str]
    """The keys of the state variables, each of whose outputs is to be fed to the next call."""
    opset: int
    nodes: int
    external_data: str | None
    """The path of the file that holds the weights, if they exceed 2 GiB."""
    check: str | None
    notes: list[str]


def export(bundle: ModelBundle, options: ExportOptions) -> ExportReport:
    """Freeze a copy of the model, lower it to ONNX, and write that if it is valid."""
    _check_options(options)
    from tfg_ir.onnx.files import validate, write_model

    job = FreezeJob(bundle, options)
    frozen = job.run(tidy=False, for_proto=False)
    usage = frozen.usage
    _check_keys(listed(options.nchw), [*usage.inputs, *usage.outputs])
    with working_on(bundle):
        frozen.bundle.notes += verify_result(frozen.bundle, job.baseline(), "freezing")
        _settle_ranks(frozen)
        exported = _lower(bundle, frozen, options, usage.inputs, usage.outputs)
        report_progress("validating")
        validate(exported.serialized)
    frozen.bundle.notes += exported.notes
    if options.check:
        from tfg_ir.check.comparison import Runtime

        job.check(frozen, Runtime("ONNX Runtime", _OnnxRunner(bundle, frozen, options, exported)))
    report_progress("writing")
    data = write_model(exported.serialized, Path(options.path))
    return {
        "inputs": exported.serialized.inputs,
        "outputs": exported.serialized.outputs,
        "state": usage.state,
        "opset": options.opset,
        "nodes": len(exported.serialized.model.graph.node),
        "external_data": None if data is None else str(data),
        "check": frozen.check,
        "notes": [note for note in dict.fromkeys(frozen.bundle.notes) if note != frozen.check],
    }


def _check_options(options: ExportOptions) -> None:
    try:
        from tfg_ir.onnx.opset import OLDEST_OPSET, newest_opset
    except ImportError as error:
        raise ExportError(
            f"exporting needs the packages onnx and onnxruntime ({error}); "
            "install tfg-ir with its extra [onnx], or run: pip install onnx onnxruntime"
        ) from None
    if options.opset not in range(OLDEST_OPSET, newest_opset() + 1):
        raise ExportError(
            f"{option('opset')} must be from {OLDEST_OPSET} to {newest_opset()}, which is the "
            f"newest that the installed ONNX Runtime runs, not {options.opset!r}"
        )
    if len(listed(options.signature)) > 1:
        raise EditError("an ONNX file holds one signature, not several")


def _check_keys(keys: Sequence[str], known: Sequence[str]) -> None:
    for key in keys:
        if key not in known:
            raise NotFoundError(
                f"{option('nchw')} names {key!r}, which is neither an input nor an output; "
                f"the keys are: {listing(dict.fromkeys(known))}"
            )


def _settle_ranks(frozen: Frozen) -> None:
    """Give each input of unknown rank the one that its signature or its readers say it has."""
    metagraph, scalars = frozen.bundle.metagraph(), []
    for endpoint in frozen.endpoints[frozen.signature].inputs:
        value, module = endpoint.value(metagraph.graph), metagraph.module
        op = value.op
        if op is None or not op.is_a("Placeholder"):
            continue
        is_doubtful = may_mean_scalar(op, module)
        if op.attrs["shape"] is not None and not is_doubtful:
            continue
        shape = (
            recorded_shape(value) if endpoint.declared_shape is None else endpoint.declared_shape
        )
        if shape is None:
            rank = fitting_rank(op, module, metagraph.boundary())
            shape = None if rank is None else (None,) * rank
            if is_doubtful and rank == 0:
                scalars.append(repr(endpoint.label))
        if shape is not None:
            declare_shape(op, module, shape)
    if scalars:
        frozen.bundle.notes.append(
            "this old graph does not distinguish scalars from unknown shapes; "
            f"these inputs are assumed to be scalars: {', '.join(scalars)}"
        )


def _lower(
    source: ModelBundle,
    frozen: Frozen,
    options: ExportOptions,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
) -> Exported:
    """Lower a copy of the frozen graph, between these tensors."""
    from tfg_ir.onnx.exporter import Interface, to_onnx
    from tfg_ir.onnx.pipeline import prepare_for_onnx
    from tfg_ir.transforms.layout.interface import put_channels_first

    metagraph = frozen.bundle.metagraph()
    metagraph = metagraph.copy() if options.check else metagraph
    resolver = Resolver(metagraph)
    endpoints = resolver.resolve(inputs, outputs)
    if keys := listed(options.nchw):
        infer_shapes(metagraph.module, boundary_of(metagraph, endpoints))
        chosen = (
            {
                endpoint.label: endpoint.value(metagraph.graph)
                for endpoint in side
                if endpoint.label in keys
            }
            for side in (endpoints.inputs, endpoints.outputs)
        )
        outputs = {**outputs, **put_channels_first(*chosen)}
        endpoints = Resolver(metagraph).resolve(inputs, outputs)
    context = PassContext(
        boundary_of(metagraph, endpoints),
        skip=frozenset(listed(options.skip)),
        budget=budget_for(frozen.bundle),
    )
    prepare_for_onnx(metagraph.module, context)
    report_progress("lowering")
    graph = metagraph.graph
    fed, fetched = (
        {endpoint.label: endpoint.value(graph) for endpoint in side}
        for side in (endpoints.inputs, endpoints.outputs)
    )
    interface = Interface(graph, fed, fetched, [graph[name] for name in frozen.usage.init])
    original = Resolver(source.metagraph(options.tags), may_guess=True)
    exported = to_onnx(
        interface, context.boundary, options.opset, lambda name: original.knows(name, "inputs")
    )
    return exported._replace(notes=[*context.notes, *exported.notes])


class _OnnxRunner:
    """Computes tensors of the frozen graph with ONNX Runtime."""

    def __init__(
        self, source: ModelBundle, frozen: Frozen, options: ExportOptions, exported: Exported
    ) -> None:
        self._source, self._frozen, self._options = source, frozen, options
        self._exported = exported

    def __call__(self, session: Session, feeds: Feeds, values: Sequence[Value]) -> list[Array]:
        from tfg_ir.onnx.runner import run_onnx
        from tfg_ir.ops.kernels.windows import from_channels_last, to_channels_last
        from tfg_ir.runtime.feeds import made_up

        usage, exported = self._frozen.usage, self._exported
        keys = {name: key for key, name in usage.outputs.items()}
        if not all(value.name in keys for value in values):
            # To find where a difference begins, the inner tensors become outputs.
            keys = {value.name: f"tensor{index}" for index, value in enumerate(values)}
            outputs = {key: name for name, key in keys.items()}
            exported = _lower(self._source, self._frozen, self._options, usage.inputs, outputs)
        given = {value.name: array for value, array in feeds.items()}
        inputs = {}
        for key, name in usage.inputs.items():
            value = session.graph.tensor(name)
            if name in given:
                inputs[key] = given[name]
            elif value.op is not None and not value.op.inputs:  # unused, but a runtime wants it
                inputs[key] = made_up(value, key, None)
        first, wanted = listed(self._options.nchw), [keys[value.name] for value in values]
        moved = {name for key, name in usage.inputs.items() if key in first}
        for key in inputs:
            if usage.inputs[key] in moved:
                inputs[key] = from_channels_last(inputs[key], "NCHW")
        results = zip(wanted, run_onnx(exported.serialized, inputs, wanted))
        return [to_channels_last(y, "NCHW") if key in first else y for key, y in results]
