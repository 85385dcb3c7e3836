"""Making the names and strings of a model fit to be shown."""

from __future__ import annotations


def shortened(text: str, width: int) -> str:
    """Return the text, with its middle cut out if it is too long."""
    if len(text) <= width:
        return text
    head = width // 3
    return f"{text[:head]}…{text[head + 1 - width :]}"


def escaped(text: str) -> str:
    """Return the text with Python's escapes for the characters that cannot be shown."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
