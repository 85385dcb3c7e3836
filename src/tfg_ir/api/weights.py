"""Giving a model's variables and constants new values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tfg_ir.api.reports import weights as list_weights
from tfg_ir.api.weight_values import check_keeps_shapes, fitted
from tfg_ir.bundle import loader
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.errors import EditError, Error, NotFoundError, in_file, listing, suggest
from tfg_ir.formats.checkpoint import Entry
from tfg_ir.formats.checkpoint.edited import CheckpointEdits, NewSlice
from tfg_ir.formats.checkpoint.slices import parse_specification, touches, whole
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import element_count
from tfg_ir.messages import command, tell
from tfg_ir.passes.context import PassContext
from tfg_ir.reports.weights import CONSTANT, VARIABLE, Weight, constant_nodes, stored_variables
from tfg_ir.runtime.lazy_tensors import Stored
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.transforms.edits.savers import restore_from_v2


class WeightsSet(NamedTuple):
    variables: int
    constants: int
    notes: list[str]

    def report(self, context: PassContext) -> None:
        """Add the counts and the notes to those of an edit."""
        for count, noun in ((self.variables, VARIABLE), (self.constants, CONSTANT)):
            context.statistics[f"{noun}s set"] += count
        context.notes += self.notes


def set_weights(bundle: ModelBundle, values: Mapping[str, object]) -> None:
    """Set weights in place, by the names that `tfg weights` lists."""
    with in_file(bundle.name):
        tell(WeightSetter(bundle).apply(values, {}).notes)


class WeightSetter:
    """Finds a model's weights by name, and changes them all or none."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.bundle, self.metagraph = bundle, bundle.metagraph()
        self.listed = list_weights(bundle)
        """What `tfg weights` lists."""
        self.checkpoint = loader.find_checkpoint(bundle)
        self._state: LoadedState | None = None
        self.variables: dict[str, Operation] = {}
        if self.metagraph.module.graph is not None:
            # With edits, even a model that has no checkpoint shows which keys its saver asks for.
            edits = bundle.checkpoint_edits or CheckpointEdits()
            self._state = LoadedState(replace(bundle, checkpoint_edits=edits), self.metagraph)
            self.variables = {op.name: op for op in self._state.variables}
        names = (name for name, weight in self.listed.items() if weight.kind == CONSTANT)
        self._constants = dict(zip(names, constant_nodes(self.metagraph.module), strict=True))
        self.stored = {
            name: value
            for name, op in self.variables.items()
            if self._state and isinstance(value := self._state.lazy_value(op), Stored)
        }
        """Where the checkpoint has each variable that is restored as it is."""

    def by_key(self) -> dict[str, Weight]:
        """Return the whole tensors of the checkpoint, which have another name in the graph if
        they are variables. One that may change its shape keeps the shape that the graph has."""
        tensors = stored_variables(self.checkpoint) if self.checkpoint else ()
        found = {weight.name: weight for weight in tensors}
        for name, stored in self.stored.items():
            if name in self.listed:
                weight = self._target(name)
                shape = parse_specification(stored.part)[0] if stored.part else weight.shape
                found[stored.key] = replace(weight, name=stored.key, shape=shape)
        return found

    def _target(self, name: str) -> Weight:
        weight, op = self.listed[name], self.variables.get(name)
        # The oldest op does not tell a scalar from a tensor of any shape.
        if op is not None and op.is_a("Variable") and weight.shape is None and weight.has_value:
            return replace(weight, shape=weight.read().shape)
        return weight

    def apply(self, named: Mapping[str, object], keyed: Mapping[str, Weight]) -> WeightsSet:
        """Set weights by their listed names, and tensors of the checkpoint by their keys."""
        by_key, constants = self.by_key(), dict[str, Tensor]()
        variables = {
            key: _replacement(key, "", fitted(key, value, by_key[key]))
            for key, value in keyed.items()
        }
        for name, value in named.items():
            if name not in self.listed and name not in by_key:
                raise self.unknown(name)
            target = self._target(name) if name in self.listed else by_key[name]
            new = fitted(name, value, target)
            if name in self._constants:
                constants[name] = new.read()
            elif name in self.stored:
                variables[name] = _replacement(self.stored[name].key, self.stored[name].part, new)
            elif name not in self.variables or name not in self.listed:
                key = target.stored_as[1] if target.stored_as else name
                variables[name] = _replacement(key, "", new)
            elif not target.has_value or target.read() != new.read():
                raise EditError(f"cannot set {name!r}, since no checkpoint gives it its value")
        notes: list[str] = []
        changes = self._constant_changes(constants, notes)
        if variables:
            notes += self._set_variables(variables)
        for op, tensor in changes.items():
            op.update_attrs({"value": tensor})
        return WeightsSet(len(variables), len(constants), notes)

    def unknown(self, name: str) -> Error:
        """Return the error for a name that the model lacks."""
        bare = name.removesuffix(":0")  # as TensorFlow and Keras 2 call a variable
        hint = suggest(bare, self.listed) or f"; {command('weights')} lists the names"
        return NotFoundError(f"the model has no weight {name!r}{hint}")

    def _set_variables(self, new: Mapping[str, NewSlice]) -> list[str]:
        _check_agree(new)
        if self.checkpoint is None:
            self._check_complete(new)
        notes = self._overwritten({each.entry.name for each in new.values()})
        for metagraph in self.bundle.metagraphs:
            restore_from_v2(metagraph.module)
        edits = self.bundle.checkpoint_edits or CheckpointEdits()
        self.bundle.checkpoint_edits = edits.replacing(new.values())
        return notes

    def _check_complete(self, new: Mapping[str, NewSlice]) -> None:
        """Raise unless the new values make a whole checkpoint, for a model that has none."""
        if not self.bundle.format.holds_signatures:
            raise EditError(
                "a bare graph has no checkpoint to hold the values of its variables; "
                f"{command('freeze --checkpoint', 'freeze')} makes them constants"
            )
        if self.metagraph.has_object_graph:
            raise EditError("cannot set variables, since the model's own checkpoint is missing")
        given = {(each.entry.name, each.box) for each in new.values()}
        wholes = {each.entry.name for each in new.values() if each.box == whole(each.entry.shape)}
        missing = [
            name
            for name, stored in self.stored.items()
            if stored.key not in wholes
            and not (stored.part and (stored.key, parse_specification(stored.part)[1]) in given)
        ]
        if missing:
            raise EditError(
                "the model has no checkpoint, so every variable needs a value; "
                f"there is none for {listing(missing, 3)}"
            )

    def _overwritten(self, keys: set[str]) -> list[str]:
        """Return a note on the variables whose new values the init op replaces."""
        if self._state is None:
            return []
        state = LoadedState(self._state.bundle, self.metagraph)
        state.initialize()
        found = [
            name
            for name, stored in self.stored.items()
            if stored.key in keys and not isinstance(state.lazy_value(self.variables[name]), Stored)
        ]
        return [f"the init op overwrites {listing(found, 3)} after restoring"] if found else []

    def _constant_changes(
        self, new: Mapping[str, Tensor], notes: list[str]
    ) -> dict[Operation, Tensor]:
        """Return the nodes to set, in every metagraph that has the same name for the same value."""
        changed = {name: each for name, each in new.items() if each != self.listed[name].read()}
        found, differing = {}, []
        for metagraph in self.bundle.metagraphs if changed else ():
            nodes, own = constant_nodes(metagraph.module), {}
            if metagraph is self.metagraph:
                pairs = [(name, self._constants[name]) for name in changed]
            else:
                pairs = [(each.name, op) for op, each in nodes.items() if each.name in changed]
            for name, op in pairs:
                if nodes[op].read() == self.listed[name].read():
                    own[op] = changed[name]
                else:
                    differing.append(name)
            check_keeps_shapes(metagraph.module, own)
            found.update(own)
        if differing:
            names = listing(differing, 3)
            notes.append(f"did not change {names} in the metagraphs that have a different value")
        return found


def _replacement(key: str, part: str, new: Weight) -> NewSlice:
    own = tuple(size or 0 for size in new.shape or ())
    shape, box = parse_specification(part) if part else (own, whole(own))
    entry = Entry(key, new.dtype, shape, (element_count(shape) or 0) * new.dtype.itemsize)
    return NewSlice(entry, box, new.read)


def _check_agree(new: Mapping[str, NewSlice]) -> None:
    """Raise if two names stand for the same place in the checkpoint, but have different values."""
    earlier = defaultdict[str, list[str]](list)
    for name, each in new.items():
        for other in earlier[each.entry.name]:
            rival = new[other]
            if touches(each.box, rival.box) and (
                each.box != rival.box or each.read() != rival.read()
            ):
                raise EditError(
                    f"{other!r} and {name!r} are the same tensor in the checkpoint; give only one "
                    "of them"
                )
        earlier[each.entry.name].append(name)
