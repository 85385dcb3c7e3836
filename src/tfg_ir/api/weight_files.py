"""Loading a model's weights from an archive or from another checkpoint."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping

from tfg_ir.api.weight_values import fitted
from tfg_ir.api.weights import WeightSetter, WeightsSet
from tfg_ir.bundle import object_graph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.object_variables import corresponding_keys
from tfg_ir.dialect.names import qualified_name
from tfg_ir.errors import EditError, FormatError, NotFoundError, in_file, listing, suggest
from tfg_ir.formats.checkpoint import Checkpoint, open_checkpoint
from tfg_ir.formats.files import PathLike
from tfg_ir.reports.archive_readers import read_archive
from tfg_ir.reports.archives import safely_named
from tfg_ir.reports.diff.matching import stem
from tfg_ir.reports.weights import CONSTANT, Weight, stored_variables
from tfg_ir.transforms.edits.unused_variables import needed_keys

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_SAVE_COUNTER = "save_counter/.ATTRIBUTES/VARIABLE_VALUE"
"""`tf.train.Checkpoint` adds this to whatever it saves."""


def load_weights(bundle: ModelBundle, path: PathLike) -> WeightsSet:
    """Give the model the weights of an `.npz` file, a `.safetensors` file or a checkpoint."""
    file = os.fspath(path)
    if file.lower().endswith(_KERAS_SUFFIXES) and os.path.isfile(file):
        reason = "only Keras can read this file; export that model, and name its SavedModel"
        raise FormatError(reason, file=file)
    archive = read_archive(file)
    source = open_checkpoint(file) if archive is None else archive
    setter = WeightSetter(bundle)
    if isinstance(source, Checkpoint):
        return _from_checkpoint(setter, source, file)
    if not source:
        raise EditError("this file holds no weights", file=file)
    original = dict(zip(safely_named(setter.listed.values()), setter.listed))
    with in_file(file):
        named = {original.get(name, name): each for name, each in source.items()}
        renumbered = _renumbered(named, setter.listed)
        return setter.apply({renumbered.get(name, name): each for name, each in named.items()}, {})


def _renumbered(offered: Mapping[str, Weight], own: Mapping[str, Weight]) -> dict[str, str]:
    """Return the model's names for the constants in the functions of another export of it.

    TensorFlow numbers functions as it traces them. Constants that only those numbers tell apart
    are paired in that order, provided that none of them would change.
    """

    def by_stem(names: Iterable[str]) -> dict[str, list[str]]:
        groups = defaultdict[str, list[str]](list)
        for name in sorted(names, key=lambda name: (len(name), name)):
            node, at, function = name.rpartition("@")
            if at and stem(function) != function:
                groups[qualified_name(node, stem(function))].append(name)
        return groups

    found: dict[str, str] = {}
    candidates = by_stem(name for name, weight in own.items() if weight.kind == CONSTANT)
    for key, theirs in by_stem(offered).items():
        ours = candidates.get(key, [])
        if len(ours) != len(theirs) or ours == theirs:
            continue
        pairs = dict(zip(theirs, ours))
        if len(pairs) == 1 or all(
            fitted(old, offered[old], own[new]).read() == own[new].read()
            for old, new in pairs.items()
        ):
            found.update(pairs)
    return found


def _from_checkpoint(setter: WeightSetter, source: Checkpoint, file: str) -> WeightsSet:
    """Load each tensor that has a place in the model.

    A checkpoint of training has more than a model for serving does. That is no mistake as long as
    every variable that the model needs is found.
    """
    offered = {each.name: each for each in stored_variables(source) if each.has_value}
    own = setter.by_key()
    keys = {
        k: theirs for k, theirs in _matching_keys(setter, own, source).items() if theirs in offered
    }
    constants = {
        name: offered[name]
        for name, weight in setter.listed.items()
        if weight.kind == CONSTANT and name in offered and name not in own
    }
    used = {*keys.values(), *constants, _SAVE_COUNTER}
    extra = [key for key in offered if key not in used]
    unset = [name for name, stored in setter.stored.items() if stored.key not in keys]
    with in_file(file):
        if not (keys or constants or extra):
            raise EditError("this checkpoint holds no weights")
        if extra and not (keys or constants):
            raise NotFoundError(
                "no tensor in this checkpoint matches a weight in the model, by key, by name or by "
                "its path in the object graph; "
                f"it has {listing(extra, 3)}" + suggest(extra[0], setter.listed)
            )
        needed = needed_keys(setter.bundle) if extra and unset else set()
        if lacking := [name for name in unset if setter.stored[name].key in needed]:
            raise NotFoundError(
                f"the checkpoint has no value for {listing(lacking, 3)}, and the model has no "
                f"weight {listing(extra, 3)}{suggest(extra[0], lacking)}"
            )
        done = setter.apply(constants, {key: offered[theirs] for key, theirs in keys.items()})
    if extra:
        done.notes.append(
            f"ignored the tensors that match no weight in the model: {listing(extra, 3)}"
        )
    if unset:
        done.notes.append(f"kept the variables that {file} has no value for: {listing(unset, 3)}")
    return done


def _matching_keys(
    setter: WeightSetter, own: dict[str, Weight], source: Checkpoint
) -> dict[str, str]:
    """Return the source's key for each of the model's keys that it has a tensor for.

    A tensor is found by the same key, or else by its place in the object graph, or else by the
    name of its variable.
    """
    found = {key: key for key in own if key in source.entries}
    taken = set(found.values())
    places = corresponding_keys(setter.checkpoint, source) if setter.checkpoint else {}
    pairs = list(places.items())
    # Keras numbers its names as layers are made, so they say less than the object graphs do.
    if not places:
        names = {key: key for key in source.entries} | object_graph.keys_by_name(source)
        whole = ((name, stored) for name, stored in setter.stored.items() if not stored.part)
        pairs = [(stored.key, names[name]) for name, stored in whole if name in names]
    for key, theirs in pairs:
        if key in own and key not in found and theirs not in taken:
            found[key] = theirs
    return found
