"""Reading tensors in the background, while the graph is being worked on."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable, Sequence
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
_Run: TypeAlias = tuple[str, int, list[memoryview]]
"""A file, an offset, and the buffers for the spans that follow one another from there."""


class Prefetch:
    """Spans of files, each read into memory of its own.

    A read may fail or fall short unnoticed. Whoever takes a span must test its checksum, and read
    it again if that is wrong.
    """

    def __init__(self, spans: Iterable[Span]) -> None:
        self._buffers: dict[Span, memoryview] = {}
        runs: list[_Run] = []
        end, room = ("", 0), MAX_PREFETCHED_BYTES if hasattr(os, "preadv") else 0
        for path, offset, size in sorted(set(spans)):
            if 0 < size <= room:
                if (path, offset) != end or len(runs[-1][2]) == _BUFFERS_OF_A_CALL:
                    runs.append((path, offset, []))
                self._buffers[path, offset, size] = buffer = _allocate(size)
                runs[-1][2].append(buffer)
                end, room = (path, offset + size), room - size
        files = set(filter(os.path.isfile, {path for path, _, _ in runs}))  # a pipe would block
        runs = [run for run in runs if run[0] in files]
        self._task = Task(partial(_read, runs)) if runs else None

    def take(self, span: Span) -> memoryview | None:
        """Return what was read for a span, the first time that it is asked for."""
        if self._task is None or span not in self._buffers:
            return None
        self._task.wait()
        return self._buffers.pop(span).toreadonly()


def _allocate(size: int) -> memoryview:
    # A bytearray is cleared now, but the pages of a map are first touched by the thread that reads.
    is_small = size < _MAPPED_BYTES
    return memoryview(bytearray(size) if is_small else mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def _read(runs: Sequence[_Run]) -> None:
    for path, offset, buffers in runs:
        with suppress(OSError), open(path, "rb", 0) as file:
            os.preadv(file.fileno(), buffers, offset)
