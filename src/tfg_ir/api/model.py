"""The facade: a whole model, and what can be done with it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfg_ir.api.arguments import ReadOnlyDict, public, public_methods
from tfg_ir.api.options import (
    CostOptions,
    DrawOptions,
    EditOptions,
    ExportOptions,
    FreezeOptions,
    OptimizeOptions,
    takes,
)
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.reader import read_bundle
from tfg_ir.bundle.signatures import DEFAULT_SIGNATURE, Signature
from tfg_ir.dialect.graphs import Function, Graph, Module
from tfg_ir.dialect.names import Names, Tensors
from tfg_ir.errors import EditError, FormatError
from tfg_ir.formats.files import PathLike
from tfg_ir.formats.table import Format, is_onnx, output_format
from tfg_ir.messages import counted
from tfg_ir.reports.schema import Severity

if TYPE_CHECKING:
    from tfg_ir.api.export import ExportReport
    from tfg_ir.api.optimize import OptimizeReport
    from tfg_ir.dialect.diagnostics import Diagnostic
    from tfg_ir.ir.operations import Operation
    from tfg_ir.ir.tensors import Array
    from tfg_ir.reports.schema import (
        Change,
        CostReport,
        EditSummary,
        Finding,
        InfoReport,
        NodeReport,
        RunDifference,
    )
    from tfg_ir.reports.weights import Weight
    from tfg_ir.rewrite.rule import Rule
    from tfg_ir.transforms.freeze.pipeline import Frozen, Usage


_TENSORFLOW_MODULES = {
    Format.GRAPHDEF: "tensorflow.core.framework.graph_pb2",
    Format.METAGRAPH: "tensorflow.core.protobuf.meta_graph_pb2",
    Format.SAVED_MODEL: "tensorflow.core.protobuf.saved_model_pb2",
}


@public
def load(
    source: PathLike | bytes | Any,
    *,
    tags: Names | None = None,
    op_list: PathLike | Any | None = None,
) -> Model:
    """Read a model in any supported format, without changing it.

    `source` is a path, the bytes of a file, or a `GraphDef`, `MetaGraphDef` or `SavedModel` proto.
    With `tags`, only the metagraph with those tags is kept. `op_list` is an `OpList` that defines
    custom ops.
    """
    model = Model(read_bundle(source, op_list))
    return model if tags is None else model.select(tags)


@public_methods
class Model:
    """A TensorFlow model: its graphs, signatures, variables and assets.

    `load` reads one, `Model()` is empty, and `Model(graph)` holds a graph that was built in Python.
    If it has several metagraphs, `graph`, `module`, `functions` and `signatures` refer to the one
    tagged `serve`; use `select` for the others.
    """

    def __init__(self, contents: Graph | Module | ModelBundle | None = None) -> None:
        if not isinstance(contents, ModelBundle):
            contents = ModelBundle(
                [MetaGraph(_as_module(Graph() if contents is None else contents))]
            )
        self.bundle = contents

    @property
    def format(self) -> Format:
        """The format that the model was read from."""
        return self.bundle.format

    @property
    def module(self) -> Module:
        """The module that holds the graph and the functions."""
        return self.bundle.metagraph().module

    @property
    def graph(self) -> Graph:
        """The main graph. Edits to it change the model."""
        return self.bundle.metagraph().graph

    @property
    def functions(self) -> Mapping[str, Function]:
        """The functions, by name."""
        found = {function.name: function for function in self.module.functions}
        return ReadOnlyDict(found, "edit the functions themselves")

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """The signatures by key, as a read-only mapping."""
        advice = "use with_signature(), or edit() to rename or drop what it has"
        found = {
            key: each._replace(
                inputs=ReadOnlyDict(each.inputs, advice), outputs=ReadOnlyDict(each.outputs, advice)
            )
            for key, each in self.bundle.metagraph().signatures.items()
        }
        return ReadOnlyDict(found, advice)

    @property
    def tag_sets(self) -> list[tuple[str, ...]]:
        """The tags of each metagraph."""
        return [metagraph.tags for metagraph in self.bundle.metagraphs]

    def select(self, tags: Names | None) -> Model:
        """Return a model that has only the metagraph with these tags.

        The two models share that graph, so an edit to one changes both.
        """
        return Model(self.bundle.with_metagraphs([self.bundle.metagraph(tags)]))

    def copy(self) -> Model:
        """Return a model that can be changed without changing this one. Weights are shared."""
        return Model(self.bundle.copy())

    def with_signature(
        self, *, inputs: Tensors | None = None, outputs: Tensors, signature: str = DEFAULT_SIGNATURE
    ) -> Model:
        """Return a copy with a new signature, ready to be saved as a SavedModel.

        Tensors are given as `{key: name}` or as names. Any tensor may be an input; by default, the
        inputs are the Placeholders that the outputs need. `signature` is the key of the new
        signature. Signatures with other keys are kept.
        """
        from tfg_ir.api.signature import with_signature

        return Model(with_signature(self.bundle, inputs, outputs, signature))

    def verify(self) -> list[Diagnostic]:
        """Return the model's errors and warnings. The list is empty if it has none."""
        from tfg_ir.reports.diagnostics import model_diagnostics

        return model_diagnostics(self.bundle)

    def info(self) -> InfoReport:
        """Return the model's signatures, variables and op counts, as `tfg info --json` does."""
        from tfg_ir.reports.info import model_info

        return model_info(self.bundle)

    def list_nodes(self, glob: str = "*", *, signature: str | None = None) -> list[NodeReport]:
        """Return the nodes that can be used as inputs or outputs, with their inferred types.

        These are the nodes of the main graph, and of each function that the signature calls exactly
        once.
        """
        from tfg_ir.api.reports import list_nodes

        return list_nodes(self.bundle, glob, signature)

    @takes(OptimizeOptions)
    def optimize(self, options: OptimizeOptions) -> OptimizeReport:
        """Optimize the model in place, and return a report.

        It runs the default pipeline with any extra `rules`, or else the given `passes`. `inputs`
        stay feedable and `outputs` stay fetchable; by default, every node without a consumer is an
        output. With `check`, the model is run before and after. If the results differ, the model is
        restored and an error is raised.
        """
        from tfg_ir.api.optimize import optimize

        return optimize(self.bundle, options)

    def rewrite(self, *rules: Rule, inputs: Tensors = (), outputs: Tensors = ()) -> dict[str, int]:
        """Apply only these rewrite rules, in place, and return how often each was applied."""
        from tfg_ir.api.rewrite import rewrite

        return rewrite(self.bundle, rules, inputs, outputs)

    def explain(self, rule: Rule, node: str | Operation) -> str:
        """Return a description of why a rule does or does not rewrite a node."""
        from tfg_ir.api.rewrite import explain

        return explain(self.bundle, rule, node)

    @takes(FreezeOptions)
    def freeze(self, options: FreezeOptions) -> FrozenModel:
        """Return a new model whose variables are constants, pruned to what its outputs need.

        Its inputs and outputs are those of `signature`, or else `inputs` and `outputs`. With
        `state_as_io`, each variable that the model updates becomes an extra input and output. With
        `raw_features`, it has an input for each feature instead of serialized Examples. With
        `saved_model`, the result is prepared for saving as a SavedModel, and by default keeps every
        signature.
        """
        from tfg_ir.api.freeze import freeze

        return FrozenModel(freeze(self.bundle, options))

    @takes(ExportOptions)
    def export(self, options: ExportOptions) -> ExportReport:
        """Freeze and optimize a copy of the model, and write it to an ONNX file.

        It takes the options of `freeze`. `nchw` names the inputs and outputs that are to have the
        NCHW layout. If any op cannot be exported, the error lists all such ops and nothing is
        written.
        """
        from tfg_ir.api.export import export

        return export(self.bundle, options)

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        outputs: Tensors | None = None,
        *,
        signature: str | None = None,
        tags: Names | None = None,
        checkpoint: PathLike | None = None,
    ) -> dict[str, Array]:
        """Run the model with NumPy, and return its outputs by name.

        Feeds and outputs are named by signature key or by tensor.
        """
        from tfg_ir.api.run import run

        return run(
            self.bundle.metagraph(tags), self.bundle, feeds or {}, outputs, signature, checkpoint
        )

    def extract(
        self, *, inputs: Tensors = (), outputs: Tensors, saved_model: bool = False
    ) -> EditedModel:
        """Return the subgraph that computes `outputs` from `inputs`, as a new model.

        The inputs become Placeholders.
        """
        from tfg_ir.api.extract import extract

        return EditedModel(*extract(self.bundle, inputs, outputs, saved_model))

    @takes(EditOptions)
    def edit(self, options: EditOptions) -> EditedModel:
        """Return a new model with the changes that `tfg edit` makes.

        Renaming is done last, so every option takes the original names.
        """
        from tfg_ir.api.edit import edit

        return EditedModel(*edit(self.bundle, options))

    def join(
        self,
        other: Model,
        *,
        connect: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        saved_model: bool = False,
    ) -> EditedModel:
        """Return a new model that contains both graphs.

        `connect` maps tensors of this model to inputs of `other`.
        """
        from tfg_ir.api.join import join

        return EditedModel(*join(self.bundle, other.bundle, connect, saved_model))

    @takes(CostOptions)
    def cost(self, options: CostOptions) -> CostReport:
        """Return the parameters, FLOPs and bytes of one run: in total, by op and by scope."""
        from tfg_ir.api.reports import cost

        return cost(self.bundle, options)

    def diff(self, other: Model) -> list[Change]:
        """Return the nodes, weights, signatures and files that differ between two models."""
        from tfg_ir.api.reports import diff

        return diff(self.bundle, other.bundle)

    def diff_results(
        self,
        other: Model,
        *,
        feeds: Mapping[str, Any] | None = None,
        outputs: Tensors | None = None,
        signature: str | None = None,
    ) -> RunDifference:
        """Run both models on the same inputs, and compare their outputs.

        In the result, `mismatch` names the first tensor that differs, if any does.
        """
        from tfg_ir.api.reports import run_difference

        return run_difference(self.bundle, other.bundle, feeds, outputs, signature)

    @takes(DrawOptions)
    def draw(self, options: DrawOptions) -> str:
        """Return a picture of the graph in the DOT language.

        With `path`, it is also written as `.svg`, `.png`, `.pdf` or `.dot`. If the model has
        signatures, only the nodes that one signature needs are drawn, unless `everything` is set.
        """
        from tfg_ir.api.reports import draw

        return draw(self.bundle, options)

    def scan(self, *, fail_on: Severity = "low", allow: str | Iterable[str] = ()) -> list[Finding]:
        """Return the nodes that can reach files, the network or Python, and the custom ops.

        The most severe come first. Findings less severe than `fail_on`, and those of the ops in
        `allow`, are left out, so the list is empty exactly when `tfg scan` would exit with 0.
        Nothing is run.
        """
        from tfg_ir.api.reports import scan

        return scan(self.bundle, fail_on, allow)

    def weights(self, *, checkpoint: PathLike | None = None) -> dict[str, Weight]:
        """Return the variables and then the constants, by name.

        A value is read only when its `numpy()` is called.
        """
        from tfg_ir.api.reports import weights

        return weights(self.bundle, checkpoint)

    def set_weights(self, weights: Mapping[str, Any]) -> Model:
        """Give variables and constants new values, in place, and return the model.

        The names are those of `weights()`. If a name, a dtype or a shape is wrong, nothing changes.
        """
        from tfg_ir.api.weights import set_weights

        set_weights(self.bundle, weights)
        return self

    def save(self, path: PathLike, format: str | None = None) -> list[str]:
        """Write the model atomically, and return notes on anything that the format dropped.

        By default the suffix gives the format: `.pb`, `.pbtxt`, `.meta`, `.mlir`, or none for a
        SavedModel folder. For `.onnx`, this calls `export` with its default options.
        """
        from tfg_ir.bundle.writer import follow_save, save_bundle

        if is_onnx(path, format):
            return self.export(path)["notes"]
        chosen, notes = output_format(path, format), list[str]()
        bundle = _for_writing(self.bundle, chosen, notes)
        notes += save_bundle(bundle, Path(path), chosen)
        follow_save(self.bundle, Path(path), chosen)
        return notes

    def to_bytes(self, format: str | None = None) -> bytes:
        """Return the serialized model, by default as the binary proto that it was read from."""
        from tfg_ir.bundle.writer import bundle_bytes

        chosen = output_format("", format or self.format.binary)
        return bundle_bytes(_for_writing(self.bundle, chosen, []), chosen)

    def to_proto(self, format: str | None = None) -> Any:
        """Return the model as a `GraphDef`, `MetaGraphDef` or `SavedModel` proto.

        This imports TensorFlow.
        """
        from importlib import import_module

        chosen = output_format("", format or self.format).binary
        try:
            protos = import_module(_TENSORFLOW_MODULES[chosen])
        except ImportError:
            raise FormatError("to_proto needs TensorFlow; to_bytes does not") from None
        return getattr(protos, chosen.message_name).FromString(self.to_bytes(chosen))

    def __repr__(self) -> str:
        modules = self.bundle.modules
        nodes = sum(len(module.graph) for module in modules if module.graph)
        functions = sum(len(module.functions) for module in modules)
        name = "" if self.bundle.name is None else f" {self.bundle.name!r}"
        size = f"{counted(nodes, 'node')}, {counted(functions, 'function')}"
        return f"<Model{name}: {self.format.description}, {size}>"


class FrozenModel(Model):
    """A model whose variables have become constants, with a record of how to call it."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen.bundle)
        self.frozen = frozen

    @property
    def usage(self) -> Usage:
        """The inputs, outputs, init nodes and assets, as they were when it was frozen."""
        return self.frozen.usage

    @property
    def notes(self) -> list[str]:
        """The notes that `tfg freeze` would print."""
        return self.bundle.notes


class EditedModel(Model):
    """The result of `extract`, `edit` or `join`, with a summary of what changed."""

    def __init__(self, bundle: ModelBundle, summary: EditSummary) -> None:
        super().__init__(bundle)
        self.summary = summary
        """The summary that the command prints with `--json`."""


def _for_writing(bundle: ModelBundle, format: Format, notes: list[str]) -> ModelBundle:
    """Return the model as the format can hold it, and as all its loaders will agree on."""
    from tfg_ir.bundle.loader import notes_on_keywords, stored_files
    from tfg_ir.transforms.regions.functional_form import writable

    bundle = writable(bundle, format)
    if not format.is_folder:
        return bundle
    if not bundle.format.is_folder and bundle.checkpoint is None and stored_files(bundle):
        from tfg_ir.transforms.edits.savers import with_v2_checkpoint

        bundle = with_v2_checkpoint(bundle)
    if any(metagraph.has_object_graph for metagraph in bundle.metagraphs):
        from tfg_ir.transforms.loaders import for_every_loader

        bundle = for_every_loader(bundle, notes)
    notes += notes_on_keywords(bundle)
    return bundle


def _as_module(contents: Graph | Module) -> Module:
    if isinstance(contents, Module):
        return contents
    if not isinstance(contents, Graph):
        raise EditError(f"a Model holds a Graph or a Module; use load() for {contents!r:.60}")
    return contents.ensure_module()
