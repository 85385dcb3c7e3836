"""Regular expressions, matched as RE2 matches them.

Python's `re` can take exponential time. The matcher here never tries one choice at one place twice,
so a search takes at most the size of the pattern times the length of the text.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.allowance import scaled
from tfg_ir.ops.kernels.checks import MAX_KERNEL_WORK, require, reserve_work, scalar
from tfg_ir.ops.kernels.regex_syntax import Anchor, Group, Node, Parser, Repeat
from tfg_ir.ops.kernels.strings import (
    as_bytes,
    decoded,
    mapped,
    numbers_of,
    require_known_characters,
    reserve_text,
)
from tfg_ir.ops.kernels.table import kernel

_MAX_INSTRUCTIONS = 10_000
_WORK_OF_A_STEP = 25_000
_FREE_STEPS_PER_CHARACTER = 16
_WORD = frozenset(string.ascii_letters + string.digits + "_")

Spans = tuple[int, ...]
"""The start and the end of the match and of each group, or -1 for one that took no part."""


class _Do(Enum):
    READ = auto()
    """Take a character that passes a test."""
    CHECK = auto()
    """Go on if an anchor holds."""
    FORK = auto()
    """Try one instruction, and if that fails, another."""
    JUMP = auto()
    MARK = auto()
    """Note the place as the start or the end of a group."""
    ACCEPT = auto()


class Pattern:
    """A compiled expression. All its searches together count against the limit on an op's work."""

    def __init__(self, pattern: str | bytes) -> None:
        source = decoded(as_bytes(pattern))
        require(len(source) <= _MAX_INSTRUCTIONS, "the pattern is too large")
        parser = Parser(source)
        self.groups, self._needs_unicode = parser.groups, parser.needs_unicode
        self._admit_characters(source)
        self._program: list[tuple[_Do, Any]] = []
        self._compile(parser.tree)
        self._emit(_Do.ACCEPT)
        self._steps = 0

    def _emit(self, action: _Do, argument: Any = None) -> int:
        require(len(self._program) < _MAX_INSTRUCTIONS, "the pattern is too large")
        self._program.append((action, argument))
        return len(self._program) - 1

    def _compile(self, node: Node) -> None:
        if isinstance(node, Group):
            self._compile_group(node)
        elif isinstance(node, Repeat):
            self._compile_repeat(node)
        elif isinstance(node, Anchor):
            self._emit(_Do.CHECK, node.kind)
        else:
            self._emit(_Do.READ, node)

    def _compile_group(self, group: Group) -> None:
        program, exits = self._program, []
        # A replacement can refer only to the first nine groups.
        marks = [] if group.number is None or group.number > 9 else [2 * group.number]
        for mark in marks:
            self._emit(_Do.MARK, mark)
        for branch in group.branches:
            fork = None if branch is group.branches[-1] else self._emit(_Do.FORK)
            for item in branch:
                self._compile(item)
            if fork is not None:
                exits.append(self._emit(_Do.JUMP))
                program[fork] = _Do.FORK, (fork + 1, len(program))
        for jump in exits:
            program[jump] = _Do.JUMP, len(program)
        for mark in marks:
            self._emit(_Do.MARK, mark + 1)

    def _compile_repeat(self, repeat: Repeat) -> None:
        program, forks = self._program, []
        for _ in range(repeat.least):
            self._compile(repeat.body)
        for _ in range(1 if repeat.most is None else repeat.most - repeat.least):
            forks.append(self._emit(_Do.FORK))
            self._compile(repeat.body)
        if repeat.most is None:
            self._emit(_Do.JUMP, forks[0])
        for fork in forks:
            program[fork] = _Do.FORK, (fork + 1, len(program))[:: 1 if repeat.is_greedy else -1]

    def fullmatch(self, text: str) -> bool:
        self._admit(text)
        return self._search(text, range(1), is_whole=True) is not None

    def matches(self, text: str) -> Iterator[Spans]:
        """Yield the matches that do not overlap. An empty one right after another is skipped."""
        self._admit(text)
        start, last_end = 0, -1
        while spans := self._search(text, range(start, len(text) + 1)):
            if spans[1] == last_end:
                start += 1
            else:
                yield spans
                start = last_end = spans[1]

    def charge(self, steps: int) -> None:
        """Count work, and raise if there has been too much."""
        self._steps += steps
        reserve_work(self._steps, _WORK_OF_A_STEP)

    def _admit(self, text: str) -> None:
        self.charge(-(len(text) + 1) * _FREE_STEPS_PER_CHARACTER)
        self._admit_characters(text)

    def _admit_characters(self, text: str) -> None:
        if self._needs_unicode:
            require_known_characters(text)

    def _search(self, text: str, starts: range, is_whole: bool = False) -> Spans | None:
        program, size, length = self._program, len(self._program), len(text)
        read, check, fork, jump, mark, _ = _Do
        unset = (-1,) * (2 * min(self.groups, 9) + 2)
        most = scaled(MAX_KERNEL_WORK) // _WORK_OF_A_STEP
        tried: set[int] = set()
        for start in starts:
            pending = [(0, start, unset)]
            while pending:
                index, at, spans = pending.pop()
                while True:
                    self._steps += 1
                    if self._steps > most:
                        self.charge(0)
                    action, argument = program[index]
                    index += 1
                    if action is read:
                        if at == length or not argument(text[at]):
                            break
                        at += 1
                    elif action is fork:
                        if (key := at * size + index) in tried:
                            break
                        tried.add(key)
                        index = argument[0]
                        pending.append((argument[1], at, spans))
                    elif action is jump:
                        index = argument
                    elif action is mark:
                        spans = (*spans[:argument], at, *spans[argument + 1 :])
                    elif action is check:
                        if not _holds(argument, text, at):
                            break
                    elif at == length or not is_whole:
                        return spans
                    else:
                        break
        return None


def _holds(anchor: str, text: str, at: int) -> bool:
    before, after = text[at - 1 : at] if at else "", text[at : at + 1]
    if anchor in "bB":
        # RE2 finds \B between the bytes of one character too.
        require(anchor == "b" or text.isascii(), r"\B is supported only for ASCII text")
        return ((before in _WORD) != (after in _WORD)) == (anchor == "b")
    beside = before if anchor in "A^" else after
    return not beside or (beside == "\n" and anchor in "^$")


@kernel("StaticRegexFullMatch")
def full_match(x: Array, *, pattern: str | bytes) -> Array:
    compiled = Pattern(pattern)
    return numbers_of(lambda text: compiled.fullmatch(decoded(text)), x, np.bool_)


@kernel("RegexFullMatch")
def full_match_of_input(x: Array, pattern: Array) -> Array:
    return full_match(x, pattern=scalar(pattern, "the pattern"))


def _pieces(rewrite: bytes, groups: int) -> list[bytes | int]:
    """Return the text of a replacement, and the numbers of the groups that it refers to."""
    pieces: list[bytes | int] = []
    for piece in re.findall(rb"\\.?|[^\\]+", rewrite, re.DOTALL):
        if piece[:1] != b"\\" or piece == b"\\\\":
            pieces.append(piece.removeprefix(b"\\"))
        else:
            is_valid = piece[1:].isdigit() and int(piece[1:]) <= groups
            require(is_valid, "a backslash in the replacement refers to no group")
            pieces.append(int(piece[1:]))
    return pieces


@kernel("StaticRegexReplace")
def replace(x: Array, *, pattern: str | bytes, rewrite: str | bytes, replace_global: bool) -> Array:
    compiled = Pattern(pattern)
    pieces = _pieces(as_bytes(rewrite), compiled.groups)

    def replaced(data: bytes) -> bytes:
        text, result, end = decoded(data), bytearray(), 0
        for spans in compiled.matches(text):
            compiled.charge(len(pieces))
            result += text[end : spans[0]].encode()
            for piece in pieces:
                if isinstance(piece, int):
                    piece = text[spans[2 * piece] : spans[2 * piece + 1]].encode()
                result += piece
                reserve_text(len(result))
            end = spans[1]
            if not replace_global:
                break
        return bytes(result) + text[end:].encode()

    return mapped(replaced, x)


@kernel("RegexReplace")
def replace_by_inputs(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    old, new = scalar(pattern, "the pattern"), scalar(rewrite, "the replacement")
    return replace(x, pattern=old, rewrite=new, replace_global=replace_global)
