"""What a metagraph says about how it is loaded: its restore op, its init op and its assets."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from keyword import iskeyword
from pathlib import Path
from typing import NamedTuple

from tfg_ir.analysis.effects import is_pure_kind
from tfg_ir.analysis.initializers import Resources, ungrouped
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.references import VARIABLE_COLLECTIONS, drop_records
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import node_name, split_tensor_name
from tfg_ir.dialect.resources import ResourceKey, is_read_only_table, resource_key
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint import Checkpoint, is_checkpoint, open_checkpoint
from tfg_ir.formats.checkpoint.locate import legacy_files
from tfg_ir.formats.files import PathLike
from tfg_ir.formats.saved_model.folder import CHECKPOINT_PREFIX
from tfg_ir.formats.saved_model.messages import INIT_OP_SIGNATURE
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, forward_slice
from tfg_ir.messages import command
from tfg_ir.proto import Message, parse

INIT_NODE = "init_all_tables"

_MAIN_OP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_SESSION_BUNDLE_INIT = "serving_init_op"
_INSERTS = ("LookupTableInsert", "LookupTableInsertV2")
_SESSION_LOADER = "the loader of TensorFlow Serving and TensorFlow 1"


class Initialization(NamedTuple):
    """What is run after restoring."""

    ops: list[Operation]
    note: str = ""
    """Which of TensorFlow's loaders that follows, where it makes a difference."""


def find_checkpoint(bundle: ModelBundle, named: PathLike | None = None) -> Checkpoint | None:
    """Open the checkpoint that the user names, or else the model's own with its edits."""
    if named is not None:
        return open_checkpoint(named)
    stored = _stored_checkpoint(bundle)
    if bundle.checkpoint_edits is None:
        return stored
    from tfg_ir.formats.checkpoint.edited import EditedCheckpoint

    prefix = str(own_prefix(bundle) or "variables") if stored is None else stored.prefix
    return EditedCheckpoint(stored, bundle.checkpoint_edits, prefix)


def _stored_checkpoint(bundle: ModelBundle) -> Checkpoint | None:
    origin, prefix = bundle.origin, own_prefix(bundle)
    if origin is None or prefix is None:
        return None
    if origin.is_folder and not bundle.has_variables_folder:
        return None
    folder = origin.path.parent
    index = Path(os.path.relpath(f"{prefix}.index", folder)).as_posix()
    origin.unchanged(index)
    if not is_checkpoint(str(prefix)):
        return None
    checkpoint = open_checkpoint(prefix)
    for file in checkpoint.files:
        name = Path(os.path.relpath(file, folder)).as_posix()
        # An index that is the same vouches for the shards, since it has their checksums.
        is_vouched_for = name != index and checkpoint.index_file.endswith(".index")
        (origin.find if is_vouched_for else origin.unchanged)(name)
    return checkpoint


def stored_files(bundle: ModelBundle) -> list[Path]:
    """Return the files of the model's own checkpoint, V2 or V1, without reading its index."""
    if found := bundle.checkpoint_files():
        return list(found.values())
    prefix = own_prefix(bundle)
    if prefix is None or (bundle.folder and not bundle.has_variables_folder):
        return []
    return list(map(Path, legacy_files(str(prefix))))


def may_hold_state(bundle: ModelBundle) -> bool:
    """Return whether variables and tables may have values that the graph alone lacks."""
    return bool(bundle.folder or bundle.checkpoint_edits or stored_files(bundle))


def notes_on_keywords(bundle: ModelBundle) -> list[str]:
    """Return a note on each input whose key keeps `tf.saved_model.load` from loading the model.

    Unless it follows an object graph, it makes each key a parameter of a Python function.
    """
    if len(bundle.metagraphs) == 1 and bundle.metagraphs[0].has_object_graph:
        return []
    signatures = (s for each in bundle.metagraphs for s in each.proto.signature_def.values())
    return [
        f"tf.saved_model.load refuses the input {key!r}, since that is a keyword of Python; "
        f"{command('edit --rename', 'edit')} gives it another key"
        for key in sorted({key for each in signatures for key in each.inputs if iskeyword(key)})
    ]


def own_prefix(bundle: ModelBundle) -> Path | None:
    """Return where the model's checkpoint would be."""
    prefix = bundle.checkpoint
    if prefix is None and bundle.folder is not None:
        prefix = bundle.folder / CHECKPOINT_PREFIX
    elif prefix is None and bundle.origin and bundle.format.message_name == "MetaGraphDef":
        prefix = bundle.origin.prefix  # a V1 checkpoint has no index to find it by
    return None if prefix == bundle.path else prefix


def restore_ops(metagraph: MetaGraph) -> list[Operation]:
    """Return the saver's restore op. A bare graph may have one too, under its usual name."""
    graph = metagraph.graph
    if declared := metagraph.saver.restore_op:
        return nodes_named(metagraph, [declared])
    if "save/restore_all" in graph:
        return [graph["save/restore_all"]]
    return [
        op
        for op in graph
        if (callee := called_function(op, metagraph.module))
        and re.search(r"__traced_restore_\d+$", callee.name)
    ][:1]


def init_ops(metagraph: MetaGraph, is_saved_model: bool) -> list[Operation]:
    """Return what is run after restoring."""
    return initialization(metagraph, is_saved_model).ops


def initialization(
    metagraph: MetaGraph, is_saved_model: bool, outputs: Iterable[Operation] | None = None
) -> Initialization:
    """Return what is run after restoring, for a caller who wants `outputs`. By default those are
    the signatures'."""
    declared = _declared_init(metagraph)
    if is_saved_model and declared:
        return Initialization(nodes_named(metagraph, declared))
    if is_saved_model:
        return _without_init_op(metagraph, outputs)
    # Without a loader to say, users fill their tables and their local variables.
    names = declared or metagraph.listed_in(_SESSION_BUNDLE_INIT)
    names += metagraph.listed_in("local_init_op")
    names += _unsaved_local_initializers(metagraph)
    ops = [*nodes_named(metagraph, names), *table_initializers(metagraph)]
    return Initialization(list(dict.fromkeys(ops)))


def _declared_init(metagraph: MetaGraph) -> list[str]:
    signature = metagraph.signatures.get(INIT_OP_SIGNATURE)
    if signature is not None:
        return [info.name for info in signature.outputs.values()]
    return next(filter(None, map(metagraph.listed_in, _MAIN_OP_COLLECTIONS)), [])


def _default_init(metagraph: MetaGraph) -> list[Operation]:
    """Return what `tf.saved_model.load` runs for a model with no init op and no object graph."""
    local = [each.initializer_name for each in _variable_defs(metagraph, "local_variables")]
    return nodes_named(metagraph, [*local, *metagraph.listed_in("table_initializer")])


def _without_init_op(metagraph: MetaGraph, outputs: Iterable[Operation] | None) -> Initialization:
    """Follow the session's loader, which runs nothing, unless that leaves the outputs unusable."""
    defaults = _default_init(metagraph)
    if not defaults:
        return Initialization([])
    if outputs is None:
        outputs = nodes_named(metagraph, metagraph.output_names)
    resources = Resources(metagraph.module)
    used = resources.made_by(backward_slice(outputs))
    restored = _restored(metagraph, resources)
    touched = {op: resources.touched_by(op) for op in ungrouped(defaults)}
    differing = [used[key] for keys in touched.values() for key in keys if key in used]
    for op in differing:
        if is_read_only_table(op) or (
            op.kind.has(Trait.VARIABLE) and resource_key(op) not in restored
        ):
            return Initialization(
                defaults,
                f"the model has no init op, so {_SESSION_LOADER} leaves {op.name!r} empty; "
                "followed tf.saved_model.load, which initializes tables and local variables",
            )
    harmless = [op for op, keys in touched.items() if keys and used.keys().isdisjoint(keys)]
    if not differing:
        return Initialization(harmless)
    return Initialization(
        harmless,
        f"the model has no init op; followed {_SESSION_LOADER}, which runs none, "
        f"though tf.saved_model.load would initialize {differing[0].name!r} anew",
    )


def _restored(metagraph: MetaGraph, resources: Resources) -> dict[ResourceKey, Operation]:
    """Return the resources that the saver restores. Without one, a loader makes its own."""
    if metagraph.saver.restore_op or not metagraph.has_collections:
        return resources.made_by(backward_slice(restore_ops(metagraph)))
    names = [each.variable_name for each in _variable_defs(metagraph, "variables")]
    return resources.made_by(nodes_named(metagraph, names))


def _unsaved_local_initializers(metagraph: MetaGraph) -> list[str]:
    """Return the initializers of local variables, except those that the saver restores."""
    local = _variable_defs(metagraph, "local_variables")
    restoring = backward_slice(restore_ops(metagraph)) if local else {}
    saved = {op.name for op in restoring}
    return [v.initializer_name for v in local if split_tensor_name(v.variable_name)[0] not in saved]


def table_initializers(metagraph: MetaGraph) -> list[Operation]:
    """Return the nodes to run, with nothing fed but assets, in order to fill the tables."""
    if listed := metagraph.listed_in("table_initializer"):
        return nodes_named(metagraph, listed)
    graph = metagraph.graph
    found = [op for op in graph if op.kind.has(Trait.TABLE_INITIALIZER)]
    if not found and INIT_NODE not in graph:
        return []
    restoring = forward_slice(op for op in graph if op.kind.has(Trait.RESTORES))
    paths = {*assets(metagraph)}
    paths.update(
        op.name for op in backward_slice(op for op in found if op.kind.has(Trait.READS_VOCABULARY))
    )
    fed = forward_slice(op for op in graph if op.is_a("Placeholder") and op.name not in paths)
    grouped = [
        op for op in nodes_named(metagraph, [INIT_NODE]) if op not in fed and op not in restoring
    ]
    covered, resources = backward_slice(grouped), Resources(metagraph.module)
    restored = _restored(metagraph, resources)

    def is_first_filling(op: Operation) -> bool:
        """Return whether the op gives its tables their first contents. An import into a mutable
        table that has its contents otherwise is there to reset it."""
        return all(
            is_read_only_table(table)
            or not (key in restored or grouped or metagraph.has_collections)
            for key, table in resources.touched_by(op).items()
        )

    loose = (op for op in found if not (op in covered or op in restoring or op in fed))
    return [*grouped, *filter(is_first_filling, loose)]


def possible_initializers(graph: Graph) -> list[Operation]:
    """Return the nodes that a user may have to run before a graph's tables can be used."""
    found = [op for op in graph.body.ops() if op.kind.traits & Trait.TABLE_INITIALIZER]
    if inserts := graph.find(_INSERTS):
        sources = (op for op in graph if not op.inputs and not op.kind.has(Trait.TABLE))
        varying = forward_slice(
            op for op in sources if op.kind.has(Trait.PLACEHOLDER) or not is_pure_kind(op.kind)
        )
        found += [op for op in inserts if op not in varying]
    if found:
        restoring = forward_slice(op for op in graph if op.kind.has(Trait.RESTORES))
        found = [op for op in found if op not in restoring]
    grouped = ungrouped([graph[INIT_NODE]]) if INIT_NODE in graph else []
    return list(dict.fromkeys([*found, *grouped]))


def asset_files(metagraph: MetaGraph) -> list[tuple[str, str]]:
    """Return each node that the loader feeds a path, with its file in `assets/`."""
    proto = metagraph.proto
    listed = list(proto.asset_file_def)
    if not listed and "saved_model_assets" in proto.collection_def:  # as older models have it
        for item in proto.collection_def["saved_model_assets"].any_list.value:
            with suppress(FormatError):
                listed.append(parse("AssetFileDef", item.value))
    return [(node_name(asset.tensor_info.name), asset.filename) for asset in listed]


def assets(metagraph: MetaGraph) -> dict[str, str]:
    """Return the file for each of those nodes that the graph has."""
    return {node: file for node, file in asset_files(metagraph) if node in metagraph.graph}


def declare_loading(metagraph: MetaGraph, init: Iterable[str], files: Mapping[str, str]) -> None:
    """Have loaders run these nodes, and feed others the paths of these files in `assets/`."""
    proto = metagraph.edit_proto()
    for node in init:
        # Not as a signature, which `tf.saved_model.load` would call without its assets.
        proto.collection_def[_MAIN_OP_COLLECTIONS[0]].node_list.value.append(node)
    for node, filename in files.items():
        proto.asset_file_def.add(filename=filename).tensor_info.name = f"{node}:0"


def declare_init_in_collection(metagraph: MetaGraph) -> None:
    """Move the init op from its signature to its collection, where `declare_loading` has it."""
    if INIT_OP_SIGNATURE in metagraph.signatures:
        declared = _declared_init(metagraph)
        del metagraph.edit_proto().signature_def[INIT_OP_SIGNATURE]
        metagraph.drop_collections(_MAIN_OP_COLLECTIONS)
        declare_loading(metagraph, declared, {})


def possible_loading_ops(metagraph: MetaGraph, is_saved_model: bool) -> list[Operation]:
    """Return all that some loader may run. They differ in which init op wins, if there are
    several."""
    keys = (*_MAIN_OP_COLLECTIONS, _SESSION_BUNDLE_INIT, "table_initializer", "local_init_op")
    listed = nodes_named(metagraph, [name for key in keys for name in metagraph.listed_in(key)])
    defaults = [] if _declared_init(metagraph) else _default_init(metagraph)
    return [*restore_ops(metagraph), *init_ops(metagraph, is_saved_model), *listed, *defaults]


def variable_slices(metagraph: MetaGraph) -> dict[str, tuple[str, str]]:
    """Return, for each part of a partitioned variable, the whole's name and the part's extent."""
    found = {}
    for declared in _variable_defs(metagraph, "variables"):
        if (part := declared.save_slice_info_def).full_name:
            extents = ":".join(map("{},{}".format, part.var_offset, part.var_shape))
            spelled = " ".join([*map(str, part.full_shape), extents])
            found[node_name(declared.variable_name)] = part.full_name, spelled
    return found


def variable_nodes(metagraph: MetaGraph) -> dict[str, list[str]]:
    """Return, for each variable in a collection, the other nodes that loaders look up with it."""
    found: dict[str, list[str]] = {}
    for collection in VARIABLE_COLLECTIONS:
        for each in _variable_defs(metagraph, collection):
            names = each.initializer_name, each.initial_value_name, each.snapshot_name
            found.setdefault(node_name(each.variable_name), []).extend(filter(None, names))
    return found


def forget_nodes(metagraph: MetaGraph, nodes: Container[str]) -> list[str]:
    """Take whatever names these nodes out of the collections. Returns the keys of the collections
    that are gone, since nothing was left in them."""
    before = sorted(metagraph.proto.collection_def)
    metagraph.drop_from_collections(nodes)
    drop_records(metagraph.edit_proto(), nodes.__contains__)
    return [key for key in before if key not in metagraph.proto.collection_def]


def _variable_defs(metagraph: MetaGraph, collection: str) -> list[Message]:
    found = []
    if collection in metagraph.proto.collection_def:
        for data in metagraph.proto.collection_def[collection].bytes_list.value:
            with suppress(FormatError):
                found.append(parse("VariableDef", data))
    return found


def nodes_named(metagraph: MetaGraph, names: Iterable[str]) -> list[Operation]:
    nodes = (node_name(name) for name in names)
    return [metagraph.graph[node] for node in nodes if node in metagraph.graph]
