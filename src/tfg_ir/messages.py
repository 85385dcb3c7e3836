"""How the library speaks to its caller, who is either a Python program or a command."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """A Python caller: messages name keywords and methods, and notes are logged."""

    def option(self, keyword: str, flag: str) -> str:
        return f"`{keyword}=`"

    def setting(self, keyword: str, flag: str, names: Sequence[str]) -> str:
        return f"`{keyword}={list(names)!r}`"

    def command(self, words: str, method: str) -> str:
        return f"`{method}()`"

    def note(self, text: str) -> None:
        import logging

        logging.getLogger("tfg_ir").warning(text)

    def progress(self, step: str) -> None:
        pass


_PYTHON = Listener()
_listener = ContextVar("listener", default=_PYTHON)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Address this listener in the place of a Python caller, in this thread."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def option(keyword: str, flag: str = "") -> str:
    """Spell an option for a message. By default its flag is the keyword with dashes."""
    return _listener.get().option(keyword, flag or f"--{keyword.replace('_', '-')}")


def setting(keyword: str, names: Sequence[str]) -> str:
    """Spell an option with a list of names as its value, ready to be pasted."""
    return _listener.get().setting(keyword, f"--{keyword.replace('_', '-')}", names)


def command(words: str, method: str = "") -> str:
    """Spell a job for a message. By default its method has the name of its command."""
    return _listener.get().command(words, method or words)


def counted(count: int, noun: str, plural: str = "") -> str:
    """Spell a count with its noun: `1 node`, `2,048 nodes`. The plural adds an s by default."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def tell(notes: Iterable[str]) -> None:
    """Pass on the notes of a job whose result has no place for them."""
    for note in notes:
        _listener.get().note(note)


def report_progress(step: str) -> None:
    _listener.get().progress(step)
