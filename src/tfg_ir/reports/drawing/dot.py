"""A scene in Graphviz's language. A model's text is only ever the escaped words of a label."""

from __future__ import annotations

import html
from collections.abc import Iterator

from tfg_ir.ir.values import Value
from tfg_ir.messages import counted
from tfg_ir.reports.drawing import labels
from tfg_ir.reports.drawing.scene import Box, Kind, Scene
from tfg_ir.reports.naming import escaped, shortened

_EDGES_PER_BOX = 3
_INK, _FAINT, _HIGHLIGHT = "#1f2933", "#616e7c", "#d6336c"
_RUN_STYLE = 'style=dotted, penwidth=1.5, color="#8e6cc0", arrowhead=empty'
_HEADER = f"""\
digraph model {{
  graph [fontname="Helvetica", bgcolor="white", pad=0.2, nodesep=0.3, ranksep=0.2, newrank=true,
         compound=true, nslimit=20, mclimit=2, labeljust=l]
  node [fontname="Helvetica", fontcolor="{_INK}", shape=box, style="rounded,filled",
        margin="0.14,0.06", height=0.3]
  edge [fontname="Helvetica", fontsize=9, fontcolor="{_FAINT}", color="#7b8794", arrowsize=0.6]"""


def _text(text: str, size: int, colour: str = _INK, bold: bool = False) -> str:
    # Graphviz reads backslashes and entities once more after it has parsed a label.
    plain = escaped(text).replace("&", r"\x26").replace("\\", "\\\\")
    words = html.escape(plain, quote=False) or " "
    words = f"<b>{words}</b>" if bold else words
    return f'<font point-size="{size}" color="{colour}">{words}</font>'


def _table(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


class DotWriter:
    def __init__(self, scene: Scene, opened: set[Box], centre: Box | None = None) -> None:
        self._scene, self._opened, self._centre = scene, opened, centre
        self._numbers: dict[Box, int] = {}
        self._shown_as: dict[Box, Box] = {}
        self._clusters: dict[Box, int] = {}

    def text(self) -> str:
        lines = [_HEADER]
        for box in self._scene.root.children:
            lines += self._box(box, 1)
        return "\n".join([*lines, *self._edges(), "}\n"])

    def _box(self, box: Box, depth: int) -> Iterator[str]:
        indent = "  " * depth
        if box not in self._opened:
            self._numbers[box] = len(self._numbers)
            self._shown_as.update(dict.fromkeys(box.nodes(), box))
            style = self._node_style(box) if box.kind is Kind.NODE else _closed_style(box)
            yield f"{indent}n{self._numbers[box]} [{style}]"
        else:
            self._clusters[box] = len(self._clusters)
            yield f"{indent}subgraph cluster_{self._clusters[box]} {{"
            yield f"{indent}  graph [{_cluster_style(box, depth)}]"
            for child in box.children:
                yield from self._box(child, depth + 1)
            yield f"{indent}}}"

    def _node_style(self, node: Box) -> str:
        rows = [_text(shortened(node.title, 36), 11, bold=True)]
        if node.name and node.name != node.title:
            rows.append(_text(shortened(node.name, 40), 9))
        rows += [_text(line, 8, _FAINT) for line in labels.node_lines(node)]
        if node.remark:
            rows.append(_text(node.remark, 8, _HIGHLIGHT))
        fill, line = labels.colours_of(node.title)
        border = (
            f'color="{_HIGHLIGHT}", penwidth=2.5' if node is self._centre else f'color="{line}"'
        )
        return f'label={_table(rows)}, fillcolor="{fill}", {border}'

    def _edges(self) -> Iterator[str]:
        """Yield an edge for each pair of boxes. Past a number that can be followed, the least
        telling go."""
        carried: dict[tuple[Box, Box], dict[Value, None]] = {}
        for source, target, value in self._scene.edges:
            edge = self._shown_as[source], self._shown_as[target]
            if edge[0] is not edge[1] or edge[0].kind is Kind.NODE:
                carried.setdefault(edge, {}).update({} if value.is_control else {value: None})
        limit = _EDGES_PER_BOX * len(self._numbers) + 20
        ranked = sorted(carried, key=lambda e: (not carried[e], abs(e[1].position - e[0].position)))
        for edge in filter(set(ranked[:limit]).__contains__, carried):
            style = _edge_style(list(carried[edge]))
            if edge[0].position > edge[1].position:
                # Laid out from top to bottom like the others, so that a loop keeps its order.
                yield self._edge(edge[1], edge[0], style, "dir=back")
            else:
                yield self._edge(*edge, style)
        runs = dict.fromkeys(self._runs())
        yield from list(runs)[:limit]
        if left_out := max(len(carried) - limit, 0) + max(len(runs) - limit, 0):
            words = f"not drawn: {counted(left_out, 'more edge')}"
            yield f"  label=<{_text(words, 10, _HIGHLIGHT)}>"

    def _runs(self) -> Iterator[str]:
        """Yield a dotted edge from an op to the top of each body that it runs."""
        tops: dict[Box, Box | None] = {}
        for node, body in self._scene.runs:
            if body not in tops:
                tops[body] = min(body.nodes(), key=lambda inner: inner.position, default=None)
            source, top = self._shown_as.get(node), tops[body]
            if source is not None and top is not None and self._shown_as[top] is not source:
                is_outside = (
                    body in self._clusters and not top.position <= node.position <= body.position
                )
                head = f"lhead=cluster_{self._clusters[body]}" if is_outside else ""
                yield self._edge(source, self._shown_as[top], _RUN_STYLE, head)

    def _edge(self, source: Box, target: Box, *style: str) -> str:
        listed = ", ".join(filter(None, style))
        return f"  n{self._numbers[source]} -> n{self._numbers[target]} [{listed}]"


def _edge_style(values: list[Value]) -> str:
    if not values:
        return "style=dashed"
    if len(values) > 1:
        return f"{_edge_label(f'{len(values):,} tensors')}, penwidth=1.8"
    (value,) = values
    words = labels.type_label(value)
    if value.op is not None and value.op.is_a("Switch", "RefSwitch"):
        words = f"{'true' if value.index else 'false'}: {words}".removesuffix(": ")
    elif value.op is not None and value.index:
        words = f":{value.index} {words}"
    return _edge_label(words) if words else ""


def _edge_label(words: str) -> str:
    """Return an edge's label. An empty cell keeps the words off the line, since SVG drops leading
    spaces."""
    cells = f'<td width="4"></td><td>{_text(words, 9, _FAINT)}</td>'
    return f'label=<<table border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table>>'


def _closed_style(box: Box) -> str:
    summary, leading = labels.group_summary(box)
    rows = [_text(labels.group_name(box), 11, bold=True), _text(summary, 9, _FAINT)]
    fill, line = labels.colours_of(leading)
    look = f'shape=box3d, style=filled, margin="0.16,0.11", fillcolor="{fill}", color="{line}"'
    return f"label={_table(rows)}, {look}"


def _cluster_style(box: Box, depth: int) -> str:
    words = labels.group_name(box)
    if box.kind is Kind.BODY:
        if box.name and box.title.startswith("@"):
            words = shortened(box.title, 44)
        colours = 'color="#b9a3dc", fillcolor="#faf8fe"'
    else:
        colours = f'color="#cbd2d9", fillcolor="{"#fafbfc" if depth % 2 else "#ffffff"}"'
    return f'label=<{_text(words, 10, _FAINT)}>, style="rounded,filled", {colours}'
