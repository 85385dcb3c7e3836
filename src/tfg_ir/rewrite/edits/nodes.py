"""Replacing, bypassing and removing nodes. Each edit checks all before it changes anything."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tfg_ir.analysis.effects import is_ref
from tfg_ir.analysis.frames import TOP
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.dialect import colocation
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Function, Graph, enclosing_graph, set_controls
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.dialect.references import Holder
from tfg_ir.dialect.resources import pin_state, takes_reference
from tfg_ir.errors import EditError, at_node
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import ancestor_in, dependencies
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted
from tfg_ir.rewrite.control_dependencies import accepts_controls
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.names import rename_nodes
from tfg_ir.rewrite.edits.reachability import check_usable, depends_on, private_nodes
from tfg_ir.rewrite.edits.shape_hints import infer_from_records, shape_changed
from tfg_ir.rewrite.rewriter import forward, morph_to_no_op

# Past this many new control edges for each old one, a node stays to gather them.
_MAX_FAN = 8


def rename(op: Operation, name: str) -> None:
    rename_nodes(Editor.around(op), {op: name})


def replace(op: Operation, replacement: Operation | Value | Sequence[Value]) -> Operation:
    """Replace a node, and return the node that now has its name."""
    editor = Editor.around(op)
    values, given = _replacing_values(op, replacement)
    replacements = [*values, *([given.token] if given else [])]
    built = _built_for(editor, replacements, op, op.block)
    leaves = _leaves(replacements, built)
    if any(value.op is op for value in leaves):
        raise EditError(
            "its replacement reads it; to put a node after it, use output.replace_with",
            node=op.name,
        )
    _check_edges(op.name, Builder.before(op), leaves, set(op.users), [op])
    for old, new in zip(op.outputs, values):
        _check_dtype(old, new, old.uses)
    is_const = len(values) == 1 and values[0].op in built and values[0].op.is_a("Const")
    for found in editor.references(op):
        if len(values) <= split_tensor_name(found.name)[1] < len(op.outputs):
            raise EditError(f"{found.place} names {found.name!r}", node=op.name)
        if found.holder is Holder.OBJECT_GRAPH and not found.function and not is_const:
            raise EditError("the object graph needs it to be a Const", node=op.name)
    pivot = None if op.kind.has(Trait.DATAFLOW) else editor.frames.deepest(op.operands)
    if not op.kind.has(Trait.DATAFLOW):
        _check_loops(editor, op.name, leaves, pivot)

    shapes = [recorded_shape(value) for value in op.outputs]
    builder = Builder.beside(op)
    bearer = given or (values[0].op if values else None)
    if (
        bearer is None
        or bearer not in built
        or bearer.is_used
        or list(bearer.outputs[: len(values)]) != values
    ):
        needs_ref = any(is_ref(value) for value in op.outputs)
        bearer = forward(builder, values, dereference=not needs_ref)
        if given is not None and not values:
            bearer.add_control(given.token)
        built = {bearer: None, **built}
    _settle(editor, built, builder, pivot, op.controls)
    for node in built:
        node.device = node.device or op.device
        node.assigned_device = node.assigned_device or op.assigned_device
    editor.substitute(op, bearer.outputs[: len(values)], bearer.token, bearer)
    for value, shape in zip(bearer.outputs, shapes):
        shape_changed(editor, value, shape)
    _update_signature(editor.graph, bearer.outputs)
    return bearer


def replace_tensor(old: Value, new: Value) -> None:
    """Move the readers of `old` to `new`, apart from those that `new` is computed from."""
    block = old.block
    owner = block.parent if block is not None else None
    graph = owner if isinstance(owner, Graph) or owner is None else enclosing_graph(owner)
    name = old.op.name if old.op else old.name
    if graph is None or block is None:
        raise EditError("is not in a graph", node=name)
    if not isinstance(new, Value) or new.is_control or old.is_control:
        raise EditError(f"a tensor can be replaced only with a tensor, not {new!r}", node=name)
    if new is old:
        return
    editor, builder = Editor.of(graph), Builder(block, old.op.next if old.op else block.first)
    built = _built_for(editor, [new], old.op, block)
    leaves = [value for value in _leaves([new], built) if value is not old]
    moved = [(user, slot) for user, slot in old.uses if ancestor_in(user, block) not in built]
    readers = {user for user, _ in moved}
    _check_edges(name, builder, leaves, readers, [old.op] if old.op else [])
    _check_dtype(old, new, moved)
    pivot = editor.frames.deepest([old])
    _check_loops(editor, name, leaves, pivot)

    if pivot is not None and not built and editor.frames.of(new) != editor.frames.of(old):
        new = forward(builder, [new]).output
        built = dict.fromkeys(builder.created)
    _settle(editor, built, builder, pivot, ())
    for user, slot in moved:
        user.set_operand(slot, new)
    for referrer in editor.signature_holders(old):
        referrer.redirect_outputs(old.name, new.name)
    shape_changed(editor, new, recorded_shape(old), readers)
    _update_signature(graph, [new])


def bypass(op: Operation, index: int) -> None:
    editor = Editor.around(op)
    if not 0 <= index < len(op.inputs) or not op.outputs:
        raise EditError(f"cannot bypass it: it has no input {index}, or no output", node=op.name)
    if op.kind.has(Trait.DATAFLOW):
        raise EditError(f"cannot bypass a {op.kind.name}: it directs the flow", node=op.name)
    source, old, readers = op.inputs[index], op.output, op.output.users
    _check_unread(op, op.outputs[1:], "bypass")
    _check_dtype(old, source, old.uses)
    is_plain = not editor.references(op) and is_ref(source) == is_ref(old)
    pivot = editor.frames.deepest(op.inputs)
    if pivot is not None and editor.frames.of(pivot) != editor.frames.of(source):
        is_plain = False
    if not is_plain or (op.controls and not _can_take_controls(readers, len(op.controls))):
        replace(op, source)
        return
    shape = recorded_shape(old)
    for reader in readers:
        for token in op.controls:
            reader.add_control(token)
    old.replace_uses(source)
    _take_out(editor, op, [source, *op.controls])
    if recorded_shape(source) != shape:
        shape_changed(editor, source, shape, readers)
    _update_signature(editor.graph, [source] if any(r.control is None for r in readers) else [])


def remove(op: Operation) -> None:
    editor = Editor.around(op)
    _check_unread(op, op.outputs, "remove")
    for found in editor.references(op):
        raise EditError(f"cannot remove it, since {found.place} names it", node=op.name)
    if op.kind.has(Trait.DATAFLOW) and op.token.use_list:
        raise EditError(f"cannot remove a {op.kind.name} that others depend on", node=op.name)
    needed = [
        v
        for v in dependencies(op)
        if v.is_control or (v.op and (v.op.operands or not v.op.is_a("Const")))
    ]
    _take_out(editor, op, needed)


def move_before(op: Operation, other: Operation) -> None:
    editor, block = Editor.around(op), other.block
    if block is None or enclosing_graph(other) is not editor.graph:
        raise EditError(f"{other.name!r} is not in the same graph", node=op.name)
    if block is op.block:
        op.place_before(other)
        return
    if op in other.ancestors():
        raise EditError("cannot move it into itself", node=op.name)
    for found in editor.references(op):
        raise EditError(f"cannot move it, since {found.place} names it", node=op.name)
    if op.kind.has(Trait.DATAFLOW | Trait.PLACEHOLDER):
        raise EditError(f"a {op.kind.name} cannot enter or leave a region", node=op.name)
    with at_node(op.name):
        for value in dependencies(op):
            check_usable(value, block)
    for user in op.users:
        if ancestor_in(user, block) is None:
            reader = repr(user.name) if user.name else f"a {user.kind.name}"
            raise EditError(f"{reader} could no longer use it there", node=op.name)
    holder = ancestor_in(op, block)
    pivot = editor.frames.deepest(holder.operands) if holder else None
    pin_state(op)
    colocation.set_entries(op, ())
    editor.colocations.rename({op.name: None})
    op.detach()
    op.set_name(op.name and block.unique_name(op.name))
    op.place_before(other)
    _settle(editor, {op: None}, Builder.beside(op), pivot, ())


def _take_out(editor: Editor, op: Operation, needed: Sequence[Value]) -> None:
    """Erase a node that nothing reads. Its dependents get `needed` instead."""
    dependents, builder = op.token.users, Builder.beside(op)
    tokens = list(dict.fromkeys(editor.token_for(v, builder) for v in needed)) if dependents else []
    if tokens and not _can_take_controls(
        [w for w in dependents if w.control is not None], len(tokens)
    ):
        morph_to_no_op(op)
        op.set_controls(tokens)
        return
    for dependent in dependents:
        if dependent.kind.has(Trait.TERMINATOR):
            kept = [t for t in (*dependent.controls, *tokens) if t.op not in (None, op)]
            set_controls(dependent, list(dict.fromkeys(kept)))
            continue
        dependent.remove_control(op.token)
        for token in tokens:
            dependent.add_control(token)
    editor.erase(op)


def _can_take_controls(ops: Collection[Operation], count: int) -> bool:
    return min(len(ops), count) <= _MAX_FAN and all(map(accepts_controls, ops))


def _replacing_values(
    op: Operation, replacement: Operation | Value | Sequence[Value]
) -> tuple[list[Value], Operation | None]:
    """Return the tensors, and the node if it was given as one."""
    given = replacement if isinstance(replacement, Operation) else None
    listed = given.outputs[: len(op.outputs)] if given else replacement
    values = list(listed) if isinstance(listed, list | tuple) else [listed]
    tensors = [value for value in values if isinstance(value, Value) and not value.is_control]
    if len(tensors) < len(values) or (given is not None and given.control is None):
        raise EditError(f"a replacement is a node or tensors, not {replacement!r}", node=op.name)
    if not op.outputs and len(tensors) == 1:
        return [], tensors[0].op
    if len(tensors) > len(op.outputs):
        raise EditError(
            f"it has {counted(len(op.outputs), 'output')}, not {len(tensors)}", node=op.name
        )
    _check_unread(op, op.outputs[len(tensors) :], "replace")
    return tensors, given


def _built_for(
    editor: Editor, values: Sequence[Value], old: Operation | None, block: Block | None
) -> dict[Operation, None]:
    """Return the nodes that were made for this edit. Those of the model keep their names and
    devices, as do those outside the block."""

    def is_excluded(op: Operation) -> bool:
        is_new_here = op is not old and op in editor.fresh and op.block is block
        return not is_new_here or editor.is_protected(op)

    return private_nodes(values, is_excluded)


def _leaves(values: Iterable[Value], built: Collection[Operation]) -> list[Value]:
    """Return what the values take from the graph as it was."""
    read = (*values, *(value for op in built for value in dependencies(op)))
    return [value for value in dict.fromkeys(read) if value.op not in built]


def _check_unread(op: Operation, outputs: Iterable[Value], verb: str) -> None:
    for value in outputs:
        for user, _ in value.use_list or ():
            reader = repr(user.name) if user.name else f"a {user.kind.name}"
            raise EditError(f"cannot {verb} it, since {reader} reads {value.name!r}", node=op.name)


def _check_edges(
    name: str,
    builder: Builder,
    leaves: Iterable[Value],
    readers: Collection[Operation],
    earlier: Sequence[Operation],
) -> None:
    for value in leaves:
        check_usable(value, builder.block)
        if value.op is not None and depends_on(value.op, readers, earlier):
            raise EditError(f"{value.name!r} depends on it, so this would be a cycle", node=name)


def _check_loops(editor: Editor, name: str, leaves: Iterable[Value], pivot: Value | None) -> None:
    loops = (editor.frames.of(pivot) if pivot else TOP).loops
    for value in leaves:
        if editor.frames.of(value).loops != loops:
            raise EditError(f"{value.name!r} is not in the same loop frame as it is", node=name)


def _check_dtype(old: Value, new: Value, uses: Iterable[tuple[Operation, int]]) -> None:
    name = old.op.name if old.op else old.name
    if old.dtype is None or new.dtype is None:
        return
    uses = list(uses)
    is_seen = uses or (old.op is not None and Editor.around(old.op).references(old.op))
    if old.dtype.base is not new.dtype.base and is_seen:
        raise EditError(f"it gives {old.dtype!r}, but {new.name!r} is {new.dtype!r}", node=name)
    for user, slot in uses if is_ref(old) and not is_ref(new) else ():
        if user.kind.definition is not None and takes_reference(user, slot):
            raise EditError(f"{user.name!r} needs it to be a variable", node=name)


def _settle(
    editor: Editor,
    built: dict[Operation, None],
    builder: Builder,
    pivot: Value | None,
    controls: Sequence[Value],
) -> None:
    """Make new nodes depend on `controls`, and run in the loop and the branch of `pivot`."""
    frames, ordered = editor.frames, list(reversed(built))
    frames.forget(built)
    token = None
    for op in ordered:
        # Whatever reads the rest of the graph needs the dependencies, as does the node with the
        # name.
        is_inner = all(value.op in built for value in dependencies(op))
        if op is ordered[-1] or not is_inner or op.kind.has(Trait.STATEFUL):
            for control in controls:
                op.add_control(control)
        if pivot is not None and not op.kind.has(Trait.DATAFLOW):
            deepest = frames.deepest(op.operands)
            if deepest is None or frames.of(deepest).depth < frames.of(pivot).depth:
                token = token or editor.token_for(pivot, builder)
                op.add_control(token)
    infer_from_records(ordered)
    for op in ordered:
        editor.fresh.pop(op, None)


def _update_signature(graph: Graph, values: Iterable[Value]) -> None:
    users = (user for value in values for user, _ in value.use_list or ())
    if isinstance(graph, Function) and graph.terminator in users:
        graph.update_signature()
