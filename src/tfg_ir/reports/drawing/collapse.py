"""Choosing which boxes of a scene to open, so that the picture stays readable."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate, count, groupby, pairwise, takewhile

from tfg_ir.messages import counted
from tfg_ir.reports.drawing.scene import Box, Kind, Scene

_STRETCHES = 16
"""Into how many parts a crowded scope is cut."""

_OUTSTANDING = 4
"""A member that is this many times the mean size is not hidden in a stretch."""

_MAX_ABREAST = 7
_MAX_OPEN_DEPTH = 40


def keep_neighbourhood(scene: Scene, centre: Box, radius: int, limit: int) -> None:
    """Drop all but the nodes nearest to `centre`, and mark those that lost a neighbour."""
    neighbours = defaultdict[Box, dict[Box, None]](dict)
    for source, target, _ in scene.edges:
        neighbours[source][target] = neighbours[target][source] = None
    distances, queue = {centre: 0}, [centre]
    for node in queue:
        for other in neighbours[node] if distances[node] < radius else ():
            if other not in distances and len(distances) < limit:
                distances[other] = distances[node] + 1
                queue.append(other)
    for node in queue:
        if hidden := sum(other not in distances for other in neighbours[node]):
            node.remark = counted(hidden, "more neighbour")
    scene.edges = [e for e in scene.edges if e.source in distances and e.target in distances]
    for box in _outermost_first(scene.root):
        box.children = [c for c in box.children if c.kind is not Kind.NODE or c in distances]


def choose_open(scene: Scene, limit: int) -> set[Box]:
    """Return the boxes to draw with their contents. Nodes and closed boxes come to at most
    `limit`."""
    _tidy(scene.root)
    crossings = _crossings(scene)
    readers = defaultdict[Box, list[Box]](list)
    for source, target, _ in scene.edges:
        readers[source].append(target)
    opened: set[Box] = set()
    shown, order = 1, count()
    # Level by level and largest first, so that like parts are shown in like detail.
    pending = [(0, 0, next(order), 0, scene.root)]
    while pending:
        level, _, _, depth, box = heapq.heappop(pending)
        room = limit - shown + 1
        is_most = box is scene.root or 2 * box.size > scene.root.size
        if not is_most and scene.root.size > limit and _is_a_heap(box, readers):
            continue
        if len(box.children) > room:
            if not (is_most and room >= 2):
                continue
            box.children = list(_thinned(box, room, crossings))
        opened.add(box)
        shown += len(box.children) - 1
        for child in box.children:
            if child.kind in (Kind.SCOPE, Kind.BODY) and depth < _MAX_OPEN_DEPTH:
                step = 2 * child.size <= scene.root.size
                heapq.heappush(pending, (level + step, -child.size, next(order), depth + 1, child))
    return opened


def _is_a_heap(box: Box, readers: Mapping[Box, list[Box]]) -> bool:
    """Return whether the box has many members that read no other, which would make one long row."""
    if len(box.children) <= _MAX_ABREAST:
        return False
    members = {node: child for child in box.children for node in child.nodes()}
    reading = {
        members[reader]
        for node, child in members.items()
        for reader in readers.get(node, ())
        if members.get(reader, child) is not child
    }
    return len(box.children) - len(reading) > _MAX_ABREAST


def _outermost_first(root: Box) -> list[Box]:
    boxes = [root]
    for box in boxes:
        boxes += (child for child in box.children if child.kind is not Kind.NODE)
    return boxes


def _tidy(root: Box) -> None:
    """Drop empty boxes, dissolve scopes of one member, and work out sizes and order."""
    for box in reversed(_outermost_first(root)):
        members = [_dissolved(child) for child in box.children if child.size]
        box.children = sorted(members, key=lambda child: child.position)
        box.size = sum(child.size for child in members)
        box.position = box.children[-1].position if members else 0


def _dissolved(box: Box) -> Box:
    if box.kind is not Kind.SCOPE or len(box.children) != 1:
        return box
    (only,) = box.children
    only.name = f"{box.name}/{only.name}"
    return only


def _crossings(scene: Scene) -> list[int]:
    """Return, for each position, how many nodes up to it are read after it."""
    last_reads: dict[int, int] = {}
    for source, target, _ in scene.edges:
        if target.position > last_reads.get(source.position, source.position):
            last_reads[source.position] = target.position
    changes = [0] * (len(scene.nodes) + 1)
    for start, end in last_reads.items():
        changes[start] += 1
        changes[end] -= 1
    return list(accumulate(changes))


def _thinned(box: Box, room: int, crossings: list[int]) -> Iterator[Box]:
    """Yield at most `room` boxes: the outstanding members as they are, and stretches of the
    others."""
    members = box.children
    large = [m for m in members if m.size * len(members) >= _OUTSTANDING * box.size]
    alone = set(heapq.nlargest(min(_STRETCHES // 2, (room - 1) // 3), large, key=lambda m: m.size))
    runs = [(key, list(run)) for key, run in groupby(members, alone.__contains__)]
    needed = sum(len(run) if is_alone else 1 for is_alone, run in runs)
    spare = max(min(room, _STRETCHES + len(alone)) - needed, 0)
    for is_alone, run in runs:
        parts = 1 + spare * len(run) // len(members)
        yield from run if is_alone else _stretches(run, parts, crossings)


def _stretches(members: list[Box], parts: int, crossings: list[int]) -> Iterator[Box]:
    """Yield runs of about equal length, cut where the graph is narrow and the names change."""

    def cost(cut: int) -> tuple[int, int]:
        before, after = members[cut - 1], members[cut]
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(before.name, after.name))
        return crossings[before.position], len(list(alike))

    # Each cut is looked for in its own window around an even share.
    edges = [max(1, (2 * part + 1) * len(members) // (2 * parts)) for part in range(parts)]
    windows = (range(start, end) for start, end in pairwise(edges) if start < end)
    cuts = [0, *(min(window, key=cost) for window in windows), len(members)]
    for start, end in pairwise(cuts):
        run = members[start:end]
        if len(run) == 1:
            yield run[0]
        else:
            size = sum(member.size for member in run)
            yield Box(Kind.STRETCH, "", children=run, position=run[-1].position, size=size)
