"""Replacing variables with their values.

Most models write to no variable, so what deals with writes is imported only when there is one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tfg_ir.bundle.endpoints import Endpoint
from tfg_ir.dialect import colocation
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.resources import ResourceKey, declared_type, resource_key
from tfg_ir.errors import EditError, LimitError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import STRING, TensorType, element_count
from tfg_ir.limits import MAX_PROTO_BYTES
from tfg_ir.messages import option
from tfg_ir.rewrite.rewriter import morph, morph_to_constant
from tfg_ir.runtime.lazy_tensors import AssetPath
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.transforms.branches import is_branch
from tfg_ir.transforms.freeze.alias_classes import AliasClass, find_alias_classes
from tfg_ir.transforms.freeze.reads import retype
from tfg_ir.transforms.freeze.state import FreezeState

_SHOWN_VARIABLES = 5


class VariableFreezer:
    def __init__(self, work: FreezeState, state: LoadedState) -> None:
        self.work = work
        self.state = state
        self.sizes: dict[ResourceKey, int] = {}
        """The bytes of each variable that has become a constant."""

    def settle_branches(self) -> None:
        """Freeze the variables that may be predicates. What is in a branch that they turn off then
        needs no value, and its writes do not count."""
        while self._has_branches():
            flags = [
                aliases
                for aliases in self._variable_classes()
                if not aliases.writers and self._is_flag(aliases)
            ]
            if not flags:
                return
            self._freeze(flags)
            self.work.simplify()

    def freeze(self, state_as_io: bool) -> None:
        classes = self._variable_classes()
        self._check_size(classes)
        classes = self._freeze_unwritten(classes)
        if classes and state_as_io:
            self._make_state(classes)
        elif classes:
            self._freeze_written(classes)

    def _freeze_written(self, classes: list[AliasClass]) -> None:
        """Freeze variables whose writes no output sees, or raise an error."""
        from tfg_ir.transforms.freeze import writes

        while classes and (observed := writes.observed_variables(self.work, classes)):
            classes = self._prove_unwritten(observed)
        if classes:
            writes.drop_writes(self.work, classes)
            self.work.prune()
            self._freeze(self._variable_classes())

    def _freeze_unwritten(self, classes: list[AliasClass]) -> list[AliasClass]:
        """Freeze read-only variables, and return those that are written even without the dead
        branches."""
        while classes:
            if read_only := [aliases for aliases in classes if not aliases.writers]:
                self._freeze(read_only)
                if self._has_branches():
                    self.work.simplify()
            else:
                from tfg_ir.transforms.freeze.writes import settle_inferred_conditions

                if not (self._has_branches() and settle_inferred_conditions(self.work, classes)):
                    break
            classes = self._variable_classes() if len(read_only) < len(classes) else []
        return classes

    def _prove_unwritten(self, observed: Sequence[AliasClass]) -> list[AliasClass]:
        """Freeze these variables on trial, and return those that are still written.

        This is optimistic constant propagation: if no write can run while they keep their values,
        they keep them. That holds for a layer that sets itself up once, and has.
        """
        from tfg_ir.transforms.freeze import writes

        refusal, values = writes.refusal(self.work, observed), self.state.interpreter.variables
        is_hopeful = all(writes.can_divert(w) and w.variables[0] in self.state for w in observed)
        if not (is_hopeful and self._has_branches()):
            raise refusal
        for aliases in observed:
            values[resource_key(writes.divert_writes(aliases))] = self.state.lazy_value(
                aliases.variables[0]
            )
        classes = self._freeze_unwritten(self._variable_classes())
        if any(map(writes.is_diverted, classes)):
            raise refusal
        return classes

    def _variable_classes(self) -> list[AliasClass]:
        return [
            aliases
            for aliases in find_alias_classes(self.work.graph, self.work.module)
            if aliases.variables
        ]

    def _has_branches(self) -> bool:
        graphs = self.work.module.graphs
        return any(is_branch(op) for g in graphs for op in g.body.ops())

    def _is_flag(self, aliases: AliasClass) -> bool:
        return all(
            op in self.state and element_count(declared_type(op).shape) == 1
            for op in aliases.sources
        )

    def _check_size(self, classes: Sequence[AliasClass]) -> None:
        variables = {resource_key(op): op for aliases in classes for op in aliases.variables}
        sizes = sorted(((self.state.size(op), op.name) for op in variables.values()), reverse=True)
        constants = sum(
            tensor.stored_bytes
            for graph in self.work.module.graphs
            for op in graph.body.ops()
            if (tensor := op.attributes.typed("value", Tensor))
        )
        stored = sum(size for size, _ in sizes)
        if self.work.is_for_proto and stored + constants > MAX_PROTO_BYTES:
            largest = ", ".join(f"{name!r} ({size:,})" for size, name in sizes[:_SHOWN_VARIABLES])
            raise LimitError(
                f"the frozen graph would take at least {stored + constants:,} bytes "
                f"({stored:,} of variables and {constants:,} of constants), but a protocol buffer "
                f"cannot pass 2 GiB; the largest variables are {largest}"
            )

    def _freeze(self, classes: Sequence[AliasClass]) -> None:
        names = [op.name for aliases in classes for op in aliases.sources]
        retype({aliases: self._replace_sources(aliases) for aliases in classes})
        _drop_colocations(self.work.module.graphs, names)

    def _replace_sources(self, aliases: AliasClass) -> TensorType:
        """Replace an alias class's variables with constants, and return the type that covers them
        all."""
        variable = aliases.variables[0]
        for op in aliases.sources:
            is_variable = op.kind.has(Trait.VARIABLE)
            if not is_variable or declared_type(op).dtype is not declared_type(variable).dtype:
                raise EditError(
                    f"cannot freeze the variable {variable.name!r}: its handle and that of "
                    f"{op.name!r} ({op.kind.name}) may reach the same node"
                )
        holders: dict[tuple[ResourceKey, Operation | None], Operation] = {}
        types = []
        for op in aliases.sources:
            key = resource_key(op)
            holder = op if op.controls else holders.setdefault((key, op.parent), op)
            lazy_value = self.state.lazy_value(op)
            if isinstance(lazy_value, AssetPath) and op.parent is self.work.graph:
                morph(op, "Identity", self.work.graph[lazy_value.node].outputs, T=STRING)
                types.append(TensorType(STRING, ()))
            elif holder is not op:
                morph(op, "Identity", holder.outputs, T=types[0].dtype)
            else:
                tensor = self.state[op]
                morph_to_constant(op, tensor)
                types.append(tensor.type)
                self.sizes[key] = tensor.stored_bytes
        return types[0] if len(set(types)) == 1 else TensorType(types[0].dtype)

    def _make_state(self, classes: Sequence[AliasClass]) -> None:
        from tfg_ir.transforms.freeze.state_as_io import thread_state

        work = self.work
        if len(work.signatures) > 1:
            raise EditError(
                f"{option('state_as_io')} needs one signature; choose it with {option('signature')}"
            )
        (signature,) = work.signatures.values()
        names = {aliases: aliases.variables[0].name for aliases in classes}
        initial = {aliases: self.state[aliases.variables[0]] for aliases in classes}
        _drop_colocations(work.module.graphs, names.values())
        threaded = thread_state(work.module, initial, {endpoint.node for endpoint in work.outputs})
        builder, renamed = work.graph.builder(), {}
        for aliases, (first, last) in threaded.items():
            assert first.op is not None
            key = signature.free_key(re.sub(r"\W", "_", names[aliases]))
            output = builder.Identity(last, name=f"{key.lstrip('_')}_out")
            output.type = first.type
            signature.inputs.append(Endpoint(key, first.name))
            signature.outputs.append(Endpoint(key, output.name))
            renamed[first.op.name] = builder.block.unique_name(f"{key.lstrip('_')}_in")
            self.work.state.append(key)
        work.rename(renamed)


def _drop_colocations(graphs: Iterable[Graph], names: Iterable[str]) -> None:
    """Remove colocations with the named nodes."""
    unwanted = set(names)
    for graph in graphs if unwanted else ():
        colocation.drop(graph.body.ops(), unwanted.__contains__)
