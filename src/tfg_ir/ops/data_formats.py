"""What the attribute `data_format` says about an image's axes."""

from __future__ import annotations


def has_channels_first(data_format: str | None) -> bool:
    """Return whether the channels follow the batch. An op with no format has them last."""
    return data_format is not None and data_format.startswith(("NC", "CHANNELS_FIRST"))
