"""Verifying the result of a job, and telling the errors that it brought in from those that it
inherited."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from tfg_ir.bundle.endpoints import Endpoints
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.diagnostics import Diagnostic
from tfg_ir.dialect.graphs import Function, enclosing_graph
from tfg_ir.errors import EditError, Error
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.messages import command, report_progress
from tfg_ir.reports.diagnostics import Check, MetaGraphChecks


class Baseline:
    """What is wrong with the models that a job starts from.

    They are verified only when the result has an error, and only by the check that found it. A
    job that works in place calls `record` first.
    """

    def __init__(self, sources: Iterable[ModelBundle]) -> None:
        self._checks = [MetaGraphChecks(s, each) for s in sources for each in s.metagraphs]
        self._recorded = {Check.FILES}
        self._names: set[tuple[Check, str]] = set()
        self._counts: Counter[tuple[Check, OpKind | None]] = Counter()
        self._in_functions: set[tuple[Check, OpKind | None]] = set()

    @property
    def is_valid(self) -> bool:
        """Whether the graphs have no structural error."""
        return all(checks.is_valid for checks in self._checks)

    def record(self, checks: Iterable[Check] = Check) -> None:
        for check in checks:
            if check not in self._recorded:
                found = (d for each in self._checks for d in each.run(check))
                self.add(check, [d.op for d in found if _is_failure(check, d)])

    def add(self, check: Check, ops: Iterable[Operation | None]) -> None:
        """Take these to be nodes that the check finds wrong, in the place of running it."""
        self._recorded.add(check)
        for op in ops:
            key = check, op.kind if op else None
            self._counts[key] += 1
            if op and op.name:
                self._names.add((check, op.name))
            if op and isinstance(enclosing_graph(op), Function):
                self._in_functions.add(key)

    def explains(self, check: Check, op: Operation | None) -> bool:
        """Return whether an error of the result is an old one, each of which is found once.

        A job may rename a node or change its op, and may copy a function any number of times.
        """
        if check is Check.FILES:
            return True
        self.record([check])
        key = check, op.kind if op else None
        self._counts[key] -= 1
        is_named = op is not None and (check, op.name) in self._names
        return is_named or key in self._in_functions or self._counts[key] >= 0


def verify_result(
    result: ModelBundle,
    baseline: Baseline,
    job: str,
    *,
    endpoints: Sequence[Endpoints] = (),
    passed: Collection[Check] = (),
    refusal: type[Error] = EditError,
) -> list[str]:
    """Raise if the result has an error that the job brought in. Otherwise return notes on what may
    fail when its outputs are computed.

    `endpoints` are those of each metagraph, and `passed` the checks that are known to find nothing.
    """
    report_progress("verifying")
    reached: list[Diagnostic] = []
    for metagraph, own in zip_longest(result.metagraphs, endpoints):
        checks = MetaGraphChecks(result, metagraph, own)
        for check in (check for check in Check if check not in passed):
            for found in checks.run(check):
                is_error = found.severity == "error"
                if is_error and not baseline.explains(check, found.op):
                    raise refusal(f"{job} would break the model: {found.message}", node=found.node)
                is_said = is_error or check is Check.SHAPES
                if is_said and (check is Check.VARIABLES or checks.is_reached(found.op)):
                    reached.append(found)
    errors = [found for found in reached if found.severity == "error"]
    warnings = [found for found in reached if found.severity != "error"]
    return [
        *_summary("the model was already broken, and so is the result", errors),
        *_summary("the outputs may need a node that cannot run", warnings),
    ]


def _is_failure(check: Check, found: Diagnostic) -> bool:
    """Return whether a node fails if it is run. A job may make certain what was only possible."""
    return found.severity == "error" or check is not Check.STRUCTURE


def _summary(lead: str, found: Sequence[Diagnostic]) -> list[str]:
    if not found:
        return []
    first = found[0]
    node = "" if first.node is None else f"node {first.node!r}: "
    more = f" ({command('verify')} lists {len(found) - 1:,} more)" if len(found) > 1 else ""
    return [f"{lead}: {node}{first.message}{more}"]
