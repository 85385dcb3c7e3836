"""The forms in which a caller may give names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

Names: TypeAlias = str | Iterable[str]
"""One name, or several."""

Tensors: TypeAlias = Mapping[str, str] | Iterable[str]
"""Names of tensors, with or without keys."""


def listed(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)
