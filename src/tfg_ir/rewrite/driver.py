"""Applying rules from a worklist until none matches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from tfg_ir.analysis.shapes import ShapeFacts
from tfg_ir.dialect.builder import Builder
from tfg_ir.errors import Error, LimitError, PassError
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.budget import Budget, written_bytes
from tfg_ir.rewrite.patterns import Bindings, OpPattern
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.rewrite.rule import Replacement, Rule, RuleBuilder

_REWRITES_PER_NODE = 20
_SPARE_REWRITES = 1000
_INDEXED_INPUTS = 2
_CONSTANT_BYTES = 64


def rewrite_limit(node_count: int) -> int:
    """Return the number of rewrites past which the rules must be undoing one another."""
    return _REWRITES_PER_NODE * node_count + _SPARE_REWRITES


class RuleIndex:
    """Rules by their root op and the ops that feed it. Earlier rules come first."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._patterns = [(rule, pattern) for rule in rules for pattern in rule.patterns]
        self._index: dict[tuple[OpKind | None, ...], list[tuple[Rule, OpPattern]]] = {}

    def candidates(self, op: Operation) -> list[tuple[Rule, OpPattern]]:
        key: tuple[OpKind | None, ...] = (op.kind,)
        for value in op.inputs[:_INDEXED_INPUTS]:
            key += (value.op.kind if value.op else None,)
        found = self._index.get(key)
        if found is None:
            found = self._index[key] = [
                (rule, pattern)
                for rule, pattern in self._patterns
                if pattern.admits(op.kind)
                and not op.kind.has(Trait.INTRINSIC)
                and len(key) > min(len(pattern.inputs), _INDEXED_INPUTS)
                and all(inner.admits(kind) for inner, kind in zip(pattern.inputs, key[1:]))
            ]
        return found


class PatternDriver:
    """Applies rules to the nodes of a graph, within a budget, and counts them."""

    def __init__(
        self,
        rules: Iterable[Rule],
        budget: Budget | None = None,
        counts: Counter[str] | None = None,
    ) -> None:
        self._rules = RuleIndex(rules)
        self._budget = budget
        self.counts: Counter[str] = Counter() if counts is None else counts

    def run(self, rewriter: Rewriter, facts: ShapeFacts | None = None) -> bool:
        """Visit the nodes in order, and again each that a rewrite touches."""
        pending = list(rewriter.graph.regions[0].walk())[::-1]
        queued = set(pending)
        allowed = limit = rewrite_limit(len(pending))

        def revisit(op: Operation) -> None:
            # A node that is down to one reader may now match as part of that reader's pattern.
            readers = op.output.users if op.outputs and op.output.use_count == 1 else ()
            for other in (*readers, op):
                if other not in queued:
                    queued.add(other)
                    pending.append(other)

        rewriter.on_touch = revisit
        try:
            while pending:
                op = pending.pop()
                queued.discard(op)
                if op.block is not None and (fired := self._rewrite(op, rewriter, facts)):
                    self.counts[fired.name] += 1
                    allowed -= 1
                    if not allowed:
                        raise PassError(f"the rule {fired.name!r} never stops", node=op.name)
        finally:
            rewriter.on_touch = lambda op: None
        return allowed < limit

    def _rewrite(self, op: Operation, rewriter: Rewriter, facts: ShapeFacts | None) -> Rule | None:
        for rule, pattern in self._rules.candidates(op):
            bound: Bindings = {"op": op}
            if pattern.match_op(op, rewriter, bound):
                continue
            builder = RuleBuilder(op, rewriter, facts)
            result = build_replacement(rule, op, builder, bound)
            if result is not None and self.commit(rule, op, result, builder):
                return rule
            if builder.created:
                builder.discard()
        return None

    def commit(self, rule: Rule, op: Operation, result: Replacement, builder: RuleBuilder) -> bool:
        """Put what the rule built in the place of `op`, if that is allowed."""
        values = _as_values(op, result)
        if _objection(rule, op, values, builder) or not self._can_afford(op, builder):
            return False
        done = result if isinstance(result, Operation) else None
        builder.rewriter.replace(op, values, builder, done)
        return True

    def _can_afford(self, op: Operation, builder: RuleBuilder) -> bool:
        if self._budget is None:
            return True
        rewriter = builder.rewriter
        tensors = (rewriter.constant(value) for new in builder.created for value in new.outputs)
        sizes = [written_bytes(tensor) for tensor in tensors if tensor is not None]
        # One new constant takes the place of the old node.
        added = sum(sizes) + (_CONSTANT_BYTES + 2 * len(op.name)) * len(sizes[1:])
        return not added or self._budget.spend(added - sum(_freed_bytes(op, rewriter)))


def build_replacement(rule: Rule, op: Operation, builder: Builder, bound: Bindings) -> Replacement:
    """Return what the rule makes of a match, or `None` if it declines or meets a limit."""
    try:
        return rule.build(builder, bound)
    except LimitError:
        return None
    except Error as error:
        builder.discard()
        raise PassError(f"the rule {rule.name!r} failed: {error.message}", node=op.name) from error


def _as_values(op: Operation, result: Replacement) -> list[Value | None]:
    if isinstance(result, Operation):
        result = result.outputs
    values = [result] if isinstance(result, Value) else list(result or ())
    return values + [None] * (len(op.outputs) - len(values))


def _objection(
    rule: Rule, op: Operation, values: list[Value | None], builder: RuleBuilder
) -> str | None:
    if len(values) > len(op.outputs):
        raise PassError(f"the rule {rule.name!r} gave too many outputs", node=op.name)
    if any(value.op is op for new in builder.created for value in new.operands):
        raise PassError(f"the rule {rule.name!r} reads the node that it replaces", node=op.name)
    for old, new in zip(op.outputs, values):
        if new is None and (old.use_list or builder.rewriter.is_protected(op)):
            return f"the rule gives nothing for {old.name!r}, which is needed"
        if new is not None and new.op is op:
            return "the rule gives the node's own output"
        if new is not None and new.dtype and old.dtype and new.dtype.base is not old.dtype.base:
            change = f"{old.dtype!r} to {new.dtype!r}"
            raise PassError(f"the rule {rule.name!r} would change {change}", node=op.name)
    return None


def _freed_bytes(op: Operation, rewriter: Rewriter) -> Iterator[int]:
    """Yield the constants that will go with `op`. Those that its replacement reads have a user
    left."""
    pending = list(op.inputs)
    lost_uses: dict[Value, int] = {}
    for value in pending:
        lost = lost_uses[value] = lost_uses.get(value, 0) + 1
        if value.op is not None and rewriter.goes_with_its_uses(value, lost):
            if (tensor := rewriter.constant(value)) is not None:
                yield written_bytes(tensor)
            elif not value.op.kind.has(Trait.MERGE):
                pending += value.op.inputs


def explain(rule: Rule, op: Operation, rewriter: Rewriter) -> str:
    """Return why the rule does not rewrite this node, or that it does. Nothing is changed."""
    reasons: list[str] = []
    relevant = [p for p in rule.patterns if not p.kinds or op.kind.name in p.kinds]
    for pattern in relevant or rule.patterns:
        bound: Bindings = {"op": op}
        if mismatch := pattern.match_op(op, rewriter, bound):
            reasons.append(mismatch())
            continue
        builder = RuleBuilder(op, rewriter, None)
        try:
            result = build_replacement(rule, op, builder, bound)
            if result is None:
                return "the pattern matches, but the rule returned None"
            return _objection(rule, op, _as_values(op, result), builder) or "the rule matches"
        finally:
            builder.discard()
    return "; or ".join(dict.fromkeys(reasons))
