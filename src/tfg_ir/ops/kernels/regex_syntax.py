"""Parses regular expressions in RE2's syntax, which TensorFlow's ops take."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, NoReturn, TypeAlias

from tfg_ir.errors import EvaluationError
from tfg_ir.limits import MAX_NESTING

CharacterTest: TypeAlias = Callable[[str], bool]

MAX_REPEAT = 1000
_NAMED_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
"""Each is the first and the last character of each of its ranges."""
_ESCAPED_CLASSES = {"d": "09", "s": "\t\n\f\r  ", "w": _NAMED_CLASSES["word"]}
_ESCAPED_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v"))
_CATEGORY = "[CLMNPSZ]|C[cfos]|L[lmotu]|M[cen]|N[dlo]|P[cdefios]|S[ckmo]|Z[lps]"
_COUNT = "(0|[1-9][0-9]{0,7})"
_END_OF_CASED_LETTERS = 0x1F000


class Anchor(NamedTuple):
    kind: str
    r"""`A` or `z` for an end of the text, `^` or `$` for one of a line, or `b` or `B`."""


class Group(NamedTuple):
    number: int | None
    """`None` if it captures nothing."""
    branches: list[list[Node]]


class Repeat(NamedTuple):
    body: Node
    least: int
    most: int | None
    is_greedy: bool


Node: TypeAlias = CharacterTest | Anchor | Group | Repeat


def _folded(c: str) -> str:
    """Return the one character that stands for all the cases of this one."""
    return next((other for other in (c.casefold(), c.lower()) if len(other) == 1), c)


@cache
def _other_cases() -> dict[str, str]:
    """Return the characters that fold to each character, other than itself."""
    found: dict[str, str] = {}
    for c in map(chr, range(_END_OF_CASED_LETTERS)):
        if c.casefold() != c and (folded := _folded(c)) != c:
            found[folded] = found.get(folded, "") + c
    return found


def _cases(c: str) -> str:
    return _folded(c) + _other_cases().get(_folded(c), "")


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Group):
        return any(all(map(_may_be_empty, branch)) for branch in node.branches)
    if isinstance(node, Repeat):
        return not node.least or _may_be_empty(node.body)
    return isinstance(node, Anchor)


def _copies(node: Node) -> int:
    """Return the largest product of the counts of repetitions that are inside one another."""
    if isinstance(node, Group):
        return max((_copies(item) for branch in node.branches for item in branch), default=1)
    return max(node.most or node.least, 1) * _copies(node.body) if isinstance(node, Repeat) else 1


class Parser:
    """Raises `EvaluationError` for what RE2 rejects, and for the little that is not supported."""

    def __init__(self, pattern: str) -> None:
        self._pattern, self._at = pattern, 0
        self._flags: set[str] = set()
        self._names: set[str] = set()
        self.groups = 0
        self.needs_unicode = False
        """Whether a match depends on the categories or the cases of characters."""
        self.tree = Group(0, self._branches(0))
        if self._at < len(pattern):
            self._fail("has an unmatched closing parenthesis")

    def _fail(self, problem: str) -> NoReturn:
        raise EvaluationError(f"the pattern {self._pattern!r:.200} {problem}")

    def _take(self, syntax: str) -> re.Match[str] | None:
        found = re.compile(syntax, re.DOTALL).match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def _branches(self, depth: int) -> list[list[Node]]:
        if depth > MAX_NESTING:
            self._fail("is nested too deeply")
        branches: list[list[Node]] = [[]]
        while not self._take(r"(?=\))|\Z"):
            if self._take(r"\|"):
                branches.append([])
            elif found := self._take(r"\(\?([imsU]*)(?:-([imsU]+))?\)"):
                self._flags = (self._flags | set(found[1])) - set(found[2] or "")
            elif found := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
                items: list[Node] = [self._ranges(c + c) for c in found[1]]
                branches[-1] += [*items[:-1], *map(self._repeated, items[-1:])]
            elif self._count() is not None:
                self._fail("has a repetition operator with nothing to repeat")
            else:
                branches[-1].append(self._repeated(self._item(depth)))
        return branches

    def _count(self) -> tuple[int, int | None] | None:
        if found := self._take(r"[*+?]"):
            return int(found[0] == "+"), 1 if found[0] == "?" else None
        if found := self._take(rf"\{{{_COUNT}(,{_COUNT}?)?\}}"):
            most = found[3] if found[2] else found[1]
            return int(found[1]), None if most is None else int(most)
        if self._take(r"\{[0-9,]{9,}\}"):
            self._fail("has a count that is too large")
        return None

    def _repeated(self, body: Node) -> Node:
        if (count := self._count()) is None:
            return body
        least, most = count
        node = Repeat(body, least, most, bool(self._take(r"\?")) == ("U" in self._flags))
        if (most is not None and most < least) or _copies(node) > MAX_REPEAT:
            self._fail("has a count that is out of range")
        if most != 1 and _may_be_empty(body):
            # Engines differ in when such a loop ends, and so in what it matches.
            self._fail("repeats what may be empty, which is not supported")
        return node

    def _item(self, depth: int) -> Node:
        if self._take(r"\("):
            return self._group(depth + 1)
        if self._take(r"\["):
            return self._set()
        if self._take(r"\."):
            return bool if "s" in self._flags else "\n".__ne__
        if found := self._take(r"[$^]"):
            return Anchor(found[0] if "m" in self._flags else {"^": "A", "$": "z"}[found[0]])
        if found := self._take(r"\\([AzbB])"):
            return Anchor(found[1])
        return self._escaped_class() or self._ranges(self._character() * 2)

    def _group(self, depth: int) -> Group:
        outer, number = self._flags, None
        if found := self._take(r"\?([imsU]*)(?:-([imsU]+))?:"):
            self._flags = (outer | set(found[1])) - set(found[2] or "")
        else:
            if found := self._take(r"\?P?<([A-Za-z0-9_]+)>"):
                if found[1] in self._names:
                    self._fail("has two groups with the same name")
                self._names.add(found[1])
            elif self._take(r"\?"):
                self._fail("has a kind of group that is not supported")
            number = self.groups = self.groups + 1
        branches = self._branches(depth)
        if not self._take(r"\)"):
            self._fail("lacks a closing parenthesis")
        self._flags = outer
        return Group(number, branches)

    def _set(self) -> CharacterTest:
        is_negated = bool(self._take(r"\^"))
        tests: list[CharacterTest] = []
        while not (tests and self._take(r"\]")):
            if found := self._take(r"\[:(\^?)(.*?):\]"):
                if found[2] not in _NAMED_CLASSES:
                    self._fail("names an unknown class of characters")
                tests.append(self._ranges(_NAMED_CLASSES[found[2]], bool(found[1])))
            elif test := self._escaped_class():
                tests.append(test)
            else:
                low = self._character()
                high = self._character() if self._take(r"-(?!\])") else low
                if high < low:
                    self._fail("has a range that ends before it starts")
                tests.append(self._ranges(low + high))
        return cache(lambda c: any(test(c) for test in tests) != is_negated)

    def _escaped_class(self) -> CharacterTest | None:
        if found := self._take(r"\\([dswDSW])"):
            return self._ranges(_ESCAPED_CLASSES[found[1].lower()], found[1].isupper())
        found = self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|(.))")
        if found is None:
            return None
        name, is_negated = found[3] or found[4] or "", (found[1] == "P") != bool(found[2])
        if not re.fullmatch(_CATEGORY, name):
            self._fail(f"uses the Unicode class {name!r:.40}, which is not supported")
        self.needs_unicode = True
        return self._test(lambda c: unicodedata.category(c).startswith(name), is_negated)

    def _character(self) -> str:
        if found := self._take(r"[^\\]|\\(?![0-9A-Za-z])[\0-\x7f]"):
            return found[0][-1]
        if found := self._take(r"\\([afnrtv])"):
            return _ESCAPED_CONTROLS[found[1]]
        if found := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return chr(int(found[1], 8))
        found = self._take(r"\\x(?:([0-9A-Fa-f]{2})|\{([0-9A-Fa-f]{1,8})\})")
        if found is None or (code := int(found[1] or found[2], 16)) > 0x10FFFF:
            self._fail("ends early, or has an escape that is not supported")
        return chr(code)

    def _ranges(self, ends: str, is_negated: bool = False) -> CharacterTest:
        pairs = list(zip(ends[::2], ends[1::2]))
        self.needs_unicode |= "i" in self._flags and not ends.isascii()
        return self._test(lambda c: any(low <= c <= high for low, high in pairs), is_negated)

    def _test(self, is_member: CharacterTest, is_negated: bool) -> CharacterTest:
        folds = "i" in self._flags
        return cache(lambda c: any(map(is_member, _cases(c) if folds else c)) != is_negated)
