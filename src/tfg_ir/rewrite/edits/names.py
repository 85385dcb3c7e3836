"""Renaming nodes, and all that depends on their names."""

from __future__ import annotations

from collections.abc import Mapping

from tfg_ir.dialect.graphs import Function, declared_name
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.names import check_node_name
from tfg_ir.dialect.resources import pin_state
from tfg_ir.errors import EditError
from tfg_ir.ir.operations import Operation
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.reachability import depends_on


def rename_nodes(editor: Editor, wanted: Mapping[Operation, str]) -> list[str]:
    """Rename nodes all at once, so that they may trade names. Returns notes for the user."""
    changes = {op: new for op, new in wanted.items() if op.name != new}
    _check(editor, changes)
    names = {op.name: new for op, new in changes.items() if op.name}
    editor.colocations.rename(names)
    named = {op.name: new for op, new in changes.items() if op.block is editor.graph.body}
    notes = [
        note for each in editor.referrers for note in each.rename_nodes(editor.function_name, named)
    ]
    for op in changes:
        pin_state(op)
        op.set_name("")
    for op, new in changes.items():
        if (missing := _holder_of(new, op)) is not None:
            editor.substitute(missing, op.outputs, op.token)
        op.set_name(new)
    return notes


def _holder_of(name: str, neighbour: Operation) -> Operation | None:
    return neighbour.block.names.get(name) if neighbour.block else None


def _check(editor: Editor, changes: Mapping[Operation, str]) -> None:
    graph = editor.graph
    taken: set[str] = set()
    if isinstance(graph, Function):
        taken.update(map(declared_name, graph.argument_attributes))
    for op, new in changes.items():
        check_node_name(new)
        holder = _holder_of(new, op)
        if holder is not None and holder.kind is MISSING and holder not in changes:
            # Giving a node the name that dangling inputs ask for repairs them.
            if len(holder.outputs) > len(op.outputs) or depends_on(op, set(holder.users)):
                raise EditError(f"it cannot replace the missing node {new!r}", node=op.name)
        elif new in taken or (holder is not None and holder not in changes):
            raise EditError(f"cannot rename it, since the name {new!r} is taken", node=op.name)
        taken.add(new)
