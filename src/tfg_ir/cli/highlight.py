"""Colours for TFG text."""

from __future__ import annotations

import re

import click

_TOKEN = re.compile(
    r"""
      (?P<op>     "?\b(?:tfg|builtin)\.\w++"?(?!\ =) | ^module\b | ^\ *+return\b )
    | (?P<string> "(?:[^"\\]++|\\.)*+" )
    | (?P<value>  [%^][\w.$#-]+ )
    | (?P<symbol> @[\w.$-]+ )
    | (?P<type>   \btensor<[^<>\n]*+>? | [!#][\w.]+ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_STYLES = {
    "op": click.style("{}", fg="blue", bold=True),
    "string": click.style("{}", fg="green"),
    "value": click.style("{}", fg="cyan"),
    "symbol": click.style("{}", fg="magenta"),
    "type": click.style("{}", fg="yellow"),
}


def highlight(text: str) -> str:
    """The text with a terminal's colour codes in it."""
    return _TOKEN.sub(lambda token: _STYLES[token.lastgroup or ""].format(token[0]), text)
