"""From a graph to DOT, and from that to a file or a notebook."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Function, Graph, Module, function_name, nodes_of
from tfg_ir.dialect.names import node_name, qualified_name, split_tensor_name
from tfg_ir.errors import Error, FormatError, LimitError, NotFoundError, suggest
from tfg_ir.formats.files import PathLike, write_file
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, bulk_allocation, clone
from tfg_ir.messages import counted, option
from tfg_ir.reports.drawing.collapse import choose_open, keep_neighbourhood
from tfg_ir.reports.drawing.dot import DotWriter
from tfg_ir.reports.drawing.scene import Scene

DEFAULT_BOXES = 60
LAYOUT_SECONDS = 60
"""How long Graphviz may take."""

_FORMATS = ("svg", "png", "pdf", "dot")
# Twice the screen's resolution, and at most the 32,000 pixels that Cairo can make.
_PNG_FLAGS = ("-Gdpi=144", "-Gsize=200,200")


def to_dot(
    graph: Graph,
    *,
    outputs: Sequence[str] = (),
    around: str | None = None,
    radius: int = 3,
    max_boxes: int = DEFAULT_BOXES,
) -> str:
    """Return a graph or a function in DOT, with inferred shapes. It is not changed.

    With `outputs`, only what those nodes need. `around` may be a node of any function.
    """
    with bulk_allocation():
        graph, centre = _with_shapes(graph), None
        if around is None:
            roots = [graph[split_tensor_name(name)[0]] for name in outputs]
            scene = Scene(graph, backward_slice(roots) if roots else None, set(roots))
        else:
            graph, op = _find(graph, around)
            scene = Scene(graph, kept={op, *_producers(op)}, with_functions=False)
            centre = next(node for node in scene.nodes if node.op is op)
            keep_neighbourhood(scene, centre, radius, max_boxes)
        return DotWriter(scene, choose_open(scene, max(max_boxes, 2)), centre).text()


def _producers(op: Operation) -> list[Operation]:
    return [value.op for value in op.inputs if value.op]


def _with_shapes(graph: Graph) -> Graph:
    original = graph.module
    if original is None:
        module, copy = Module(), cast(Graph, clone(graph))
        module.body.append(copy)
    else:
        module = cast(Module, clone(original))
        copy = module.graphs[original.graphs.index(graph)]
    infer_shapes(module, Boundary(), trust_hints=True)
    return copy


def _find(graph: Graph, name: str) -> tuple[Graph, Operation]:
    """Find `node` in this graph or else in the first function that has one; or `node@function`."""
    wanted = {name, node_name(name)}
    functions = graph.module.functions if graph.module else []
    names = []
    for owner in (graph, *functions):
        for op in nodes_of(owner):
            if op.name in wanted or qualified_name(op.name, function_name(owner)) == name:
                return owner, op
            names.append(op.name)
    raise NotFoundError(f"no node {name!r}{suggest(name, dict.fromkeys(names))}")


def picture_format(path: PathLike) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in _FORMATS:
        raise FormatError("a picture is written as .svg, .png, .pdf or .dot", file=str(path))
    return format


def save_picture(dot: str, path: PathLike) -> None:
    """Write a picture whole or not at all. Its suffix gives its format."""
    write_file(path, [render(dot, picture_format(path))])


def render(dot: str, format: str) -> bytes:
    if format == "dot":
        return dot.encode()
    program = shutil.which("dot")
    if program is None:
        raise FormatError(
            f"drawing a .{format} needs Graphviz, whose `dot` is not on the PATH; install it "
            "(apt install graphviz, brew install graphviz), or write a .dot file"
        )
    command = [program, f"-T{format}", *(_PNG_FLAGS if format == "png" else ())]
    try:
        done = subprocess.run(
            command, input=dot.encode(), capture_output=True, timeout=LAYOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise LimitError(
            f"Graphviz found no layout in {LAYOUT_SECONDS} seconds; lower "
            f"{option('max_boxes')}, use {option('around')}, or write a .dot file"
        ) from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:] or f"status {done.returncode}"
        raise FormatError(f"Graphviz failed: {reason}")
    return done.stdout


def notebook_display(graph: Graph) -> dict[str, str]:
    """Return a Jupyter mimebundle: a picture where one can be made, and always a line of text."""
    what = f"Function {graph.name!r}" if isinstance(graph, Function) else "Graph"
    text = f"<{what}: {counted(len(graph), 'node')}>"
    if shutil.which("dot") is None:
        return {"text/plain": f"{text} (install Graphviz to see it drawn)"}
    try:
        return {"text/plain": text, "image/svg+xml": render(to_dot(graph), "svg").decode()}
    except Error as error:
        return {"text/plain": f"{text} (not drawn: {error})"}
