"""Watching passes run: dumps of the IR, times and statistics."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tfg_ir.ir.operations import Operation
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.declaration import Pass

_RULE = f"==={'-' * 73}==="


@dataclass
class IRDumps:
    """Shows the operation before and after the passes that are named."""

    show: Callable[[str, Operation], None]
    before: Collection[str]
    after: Collection[str]

    @contextmanager
    def __call__(self, declared: Pass, target: Operation) -> Iterator[None]:
        if declared.name in self.before:
            self.show(f"// -----// IR Dump Before {declared.name} //----- //", target)
        yield
        if declared.name in self.after:
            self.show(f"// -----// IR Dump After {declared.name} //----- //", target)


class Timing:
    """Wall time for each pass. The rest is parsing, verifying and printing."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, declared: Pass, target: Operation) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[declared.name] += time.perf_counter() - start

    def report(self) -> str:
        total = max(time.perf_counter() - self._start, 1e-9)
        rows = [*self._seconds.items(), ("Rest", total - sum(self._seconds.values()))]
        lines = [
            *_heading("Execution time report"),
            f"  Total Execution Time: {total:.4f} seconds",
            "",
            "  ----Wall Time----  ----Name----",
            *(f"  {s:8.4f} ({s / total:6.1%})  {name}" for name, s in [*rows, ("Total", total)]),
        ]
        return "\n".join(lines)


class Statistics:
    """What each pass added to the context's counters."""

    def __init__(self, context: PassContext) -> None:
        self._counters = context.statistics
        self._by_pass: dict[str, Counter[str]] = defaultdict(Counter)

    @contextmanager
    def __call__(self, declared: Pass, target: Operation) -> Iterator[None]:
        before = self._counters.copy()
        yield
        self._by_pass[declared.name] += self._counters - before

    def report(self) -> str:
        lines = _heading("Pass statistics report")
        for name, counts in self._by_pass.items():
            lines += [name, *(f"  (S) {counts[key]} {key}" for key in sorted(counts))]
        return "\n".join(lines)


def _heading(title: str) -> list[str]:
    return [_RULE, f"... {title} ...".center(len(_RULE)).rstrip(), _RULE]
