"""Printing the features of `tf.Example` that inputs are parsed into."""

from __future__ import annotations

import json
from collections.abc import Mapping

from tfg_ir.cli.render import echo, print_table
from tfg_ir.ir.types import format_shape
from tfg_ir.reports.schema import FeatureReport, TensorReport

_DEFAULT_WIDTH = 40


class FeaturePrinter:
    """Prints each list of features once, however many signatures share it."""

    def __init__(self) -> None:
        self._shown: list[tuple[list[FeatureReport], str]] = []

    def show(self, inputs: Mapping[str, TensorReport], place: str = "") -> None:
        """Print the features of those inputs that have any. The inputs are by key or by name."""
        for key, tensor in inputs.items():
            if (features := tensor.get("features")) is None:
                continue
            is_sequence = any(feature["feature_list"] for feature in features)
            lead = f"  the input {key} is parsed as tf.{'Sequence' * is_sequence}Example"
            earlier = next((where for shown, where in self._shown if shown == features), "")
            if not features:
                echo(f"{lead}, with keys that are not constants")
            elif earlier:
                echo(f"{lead}, with the same features as {earlier}")
            else:
                echo(f"{lead}, with these features:")
                print_table(map(_row, features), indent=4)
                self._shown.append((features, f"in {place}" if place else key))


def _row(feature: FeatureReport) -> tuple[str, ...]:
    shape, default = feature["shape"], feature["default"]
    remarks = ["feature list"] * feature["feature_list"]
    if feature["kind"] != "dense":
        remarks.append(feature["kind"])
    elif feature["required"]:
        remarks.append("required")
    elif default is None:
        remarks.append("optional")
    else:
        text = json.dumps(default, ensure_ascii=False)
        text = text if len(text) <= _DEFAULT_WIDTH else f"{text[: _DEFAULT_WIDTH - 3]}..."
        remarks.append(f"{'padded with' if shape and shape[0] is None else 'default'} {text}")
    return feature["name"], feature["dtype"], format_shape(shape), ", ".join(remarks)
