"""Making every loader of a SavedModel give the same results.

A TensorFlow 2 model holds its computation twice. `tf.saved_model.load` follows its object graph;
TensorFlow Serving and the other loaders run its main graph. They share only the functions. Edits
change the main graph, and the object graph is then made to follow it.
"""

from __future__ import annotations

from tfg_ir.bundle import object_graph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.reader import read_bundle
from tfg_ir.bundle.traced_signatures import NewSignature, set_traced_signatures
from tfg_ir.errors import EditError, NotFoundError
from tfg_ir.transforms.loaders.comparison import Comparison, lost_constants
from tfg_ir.transforms.loaders.extraction import extract_signature
from tfg_ir.transforms.signatures import remove_unused

_KERAS_METADATA = "keras_metadata.pb"


def for_every_loader(bundle: ModelBundle, notes: list[str]) -> ModelBundle:
    """Return the model, or a copy whose object graph does what its main graph does.

    A difference that the model had when it was read stays. Where the object graph cannot follow,
    the copy has none.
    """
    if not _is_loaded_by_objects(bundle):
        return bundle
    now = Comparison(bundle)
    if not (now.in_loading or now.in_signatures):
        return bundle
    before = _as_read(bundle)
    in_loading = [each for each in now.in_loading if not (before and each in before.in_loading)]
    changed = [key for key in now.in_signatures if not (before and now.inherits(key, before))]
    if not (in_loading or changed):
        return bundle
    try:
        return _followed(bundle, now, before, changed, notes)
    except EditError as error:
        metagraph = bundle.metagraph()
        result = bundle.with_metagraphs([metagraph.with_module(metagraph.module)])
        notes.append(_leave_out_object_graph(result, error.message))
        return result


def _is_loaded_by_objects(bundle: ModelBundle) -> bool:
    """Return whether `tf.saved_model.load` follows an object graph, as it does only in a model of
    one metagraph."""
    metagraph, *others = bundle.metagraphs
    has_objects = object_graph.has_objects(metagraph)
    return not others and has_objects and metagraph.module.graph is not None


def _as_read(bundle: ModelBundle) -> Comparison | None:
    """Return the comparison for the model as it was before any edit."""
    if not bundle.as_read.source:
        return None
    original = bundle.with_metagraphs(read_bundle(bundle.as_read.source).metagraphs)
    return Comparison(original) if _is_loaded_by_objects(original) else None


def _followed(
    bundle: ModelBundle,
    now: Comparison,
    before: Comparison | None,
    changed: list[str],
    notes: list[str],
) -> ModelBundle:
    """Return a copy whose object graph has the changed signatures as the main graph has them, or
    raise `EditError` with the reason that it cannot."""
    result = bundle.copy()
    metagraph = result.metagraph()
    if before is not None:  # the calls that told which table is which may be gone
        now.objects.bound |= before.objects.bound
    signatures: dict[str, int | NewSignature] = {
        key: traced.number for key, traced in now.theirs.items() if key not in changed
    }
    leaves_traced = False
    for key in (key for key in changed if key in now.ours):
        if (same := now.traced_like(key)) is not None:
            signatures[key] = same.number
            continue
        name = metagraph.module.body.unique_name(object_graph.EXTRACTED)
        try:
            function, signatures[key] = extract_signature(now.objects, key, name)
        except (EditError, NotFoundError) as error:
            raise EditError(f"in the signature {key!r}, {error.message}") from None
        metagraph.module.body.append(function)
        leaves_traced |= key in now.theirs and not now.theirs[key].is_extracted
    functions, nodes = set_traced_signatures(metagraph, signatures)
    remove_unused(metagraph, nodes, functions)
    for difference in (*now.in_init_op, *lost_constants(metagraph)):
        if not (before and difference in before.in_loading):
            raise EditError(difference)
    if leaves_traced and (methods := object_graph.root_functions(metagraph)):
        notes.append(
            "only the signatures change; the methods that tf.saved_model.load gives, such as "
            f"{methods[0]!r}, keep the inputs and outputs that they were traced with"
        )
    return result


def _leave_out_object_graph(bundle: ModelBundle, reason: str) -> str:
    """Drop a model's object graph in place, and return the note that says so."""
    object_graph.drop_object_graph(bundle.metagraph())
    # Keras rebuilds its layers from the two together.
    bundle.side_files = [name for name in bundle.side_files if name != _KERAS_METADATA]
    return (
        f"left out the object graph, which cannot follow the edit ({reason}); the variables stay, "
        "and tf.saved_model.load gives only the signatures"
    )
