"""Reading tensors in the background, while the graph is being worked on."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from tfg_ir.threads import Task

# More could not be read in the time that the graph takes, and the job may never get to need it.
MAX_PREFETCHED_BYTES = 2**28
_MAPPED_BYTES = 2**16
_BUFFERS_OF_A_CALL = 1024

Span: TypeAlias = tuple[str, int, int]
"""A file, an offset and a size."""
_Run: TypeAlias = dict[Span, memoryview]
"""Spans that follow one another, with a buffer for each."""


class Prefetch:
    """Spans of files, each read into memory of its own. One that cannot be read is left out."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._read: dict[Span, memoryview] = {}
        runs: list[_Run] = []
        wanted = sorted(set(spans)) if hasattr(os, "preadv") else []
        files = set(filter(os.path.isfile, {path for path, _, _ in wanted}))  # a pipe would block
        end, room = ("", 0), MAX_PREFETCHED_BYTES
        for path, offset, size in wanted:
            if 0 < size <= room and path in files:
                if (path, offset) != end or len(runs[-1]) == _BUFFERS_OF_A_CALL:
                    runs.append({})
                runs[-1][path, offset, size] = _allocate(size)
                end, room = (path, offset + size), room - size
        self._task = Task(partial(self._fill, runs)) if runs else None

    def take(self, span: Span) -> memoryview | None:
        """Return what was read for a span, the first time that it is asked for."""
        if self._task is not None:
            self._task.wait()
        return self._read.pop(span).toreadonly() if span in self._read else None

    def _fill(self, runs: Iterable[_Run]) -> None:
        for run in runs:
            (path, offset, _), buffers = next(iter(run)), list(run.values())
            with suppress(OSError), open(path, "rb", 0) as file:
                if os.preadv(file.fileno(), buffers, offset) == sum(map(len, buffers)):
                    self._read.update(run)


def _allocate(size: int) -> memoryview:
    # A bytearray is cleared now, but the pages of a map are first touched by the thread that reads.
    is_small = size < _MAPPED_BYTES
    return memoryview(bytearray(size) if is_small else mmap.mmap(-1, size, mmap.MAP_PRIVATE))
