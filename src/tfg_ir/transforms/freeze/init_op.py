"""The steps of freezing that concern a model's init op."""

from __future__ import annotations

from tfg_ir.bundle.loader import INIT_NODE
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.values import behind_identities, constant_of
from tfg_ir.rewrite.rewriter import morph
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.transforms.freeze.alias_classes import find_alias_classes
from tfg_ir.transforms.freeze.assets import path_in
from tfg_ir.transforms.freeze.reads import drop_write
from tfg_ir.transforms.freeze.state import FreezeState


def name_tables(work: FreezeState) -> None:
    """Give anonymous tables names: one lasts for a single run, so an init node could not fill
    it."""
    for op in work.graph:
        if op.kind.has(Trait.TABLE) and op.kind.name.startswith("Anonymous"):
            kind = f"{op.kind.name.removeprefix('Anonymous')}V2"
            morph(op, kind, op.inputs, **op.attributes.entries, shared_name=op.name)


def drop_initial_writes(work: FreezeState) -> None:
    """Drop the init op's writes to variables, whose values already include them."""
    if not work.init:
        return
    serving = work.serving_ops()
    for aliases in find_alias_classes(work.graph, work.module):
        for op in aliases.writers if aliases.variables else ():
            is_plain = op.kind.has(Trait.ASSIGNS) and op.parent is work.graph
            if is_plain and op not in serving:
                drop_write(op)


def rebuild_init(work: FreezeState, state: LoadedState) -> None:
    """Leave one init node, or none if the signatures need nothing to be set up."""
    if work.init or state.restored_tables:
        from tfg_ir.transforms.freeze.init_builder import InitBuilder

        InitBuilder(work, state).run()
    needed = backward_slice(work.graph[node] for node in work.init) | work.serving_ops()
    for op in needed:
        if op.kind.has(Trait.READS_VOCABULARY):
            _report_outside_path(work, op)
    work.prune()
    if work.init and INIT_NODE not in work.graph:
        work.rename({work.init[0]: INIT_NODE})


def _report_outside_path(work: FreezeState, initializer: Operation) -> None:
    source = behind_identities(initializer.inputs[1])
    tensor = constant_of(source)
    if source.op and source.op.name not in work.assets and tensor and (path := path_in(tensor)):
        work.paths[source.op.name] = path
