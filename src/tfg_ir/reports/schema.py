"""The reports that `Model` returns and that commands print with `--json`. This module is public.

A later release may add fields.
"""

# Not `from __future__ import annotations`, which would hide `NotRequired` from `TypedDict`.
from typing import Any, Literal, NotRequired, TypedDict, get_args

__all__ = [
    "Change",
    "ChangeDetail",
    "CostReport",
    "CostTotals",
    "EditSummary",
    "FeatureReport",
    "Finding",
    "InfoReport",
    "MetaGraphReport",
    "NodeReport",
    "OutputMismatch",
    "RunDifference",
    "SignatureReport",
    "TensorReport",
    "VariableReport",
    "WeightsSummary",
]


class FeatureReport(TypedDict):
    """A feature of the `tf.Example`s that an input is parsed into."""

    name: str
    kind: Literal["dense", "sparse", "ragged"]
    dtype: str
    shape: list[int | None] | None
    """Its shape in one Example. A first size of `None` means any number of values."""
    required: bool
    default: Any
    """What stands in for it when it is missing or, if its length varies, pads it. It is `None` if
    there is none, or if it is not a constant."""
    feature_list: bool
    """Whether it is a feature list of a SequenceExample."""


class TensorReport(TypedDict):
    """An input or an output. `None` is an unknown dtype, rank or size."""

    tensor: str | None
    """`None` for a sparse or a composite one, which has `components`."""
    dtype: str | None
    shape: list[int | None] | None
    components: NotRequired[list[str]]
    features: NotRequired[list[FeatureReport]]
    """For an input that is parsed as Examples."""
    training_only: NotRequired[bool]
    """Set on a likely output that needs labels, and on a likely input that no other one needs."""
    unused: NotRequired[bool]
    """Set on a likely input that no node reads."""


class NodeReport(TypedDict):
    """One of the nodes that `Model.list_nodes` returns."""

    name: str
    """What to call it in `inputs` and `outputs`."""
    op: str
    function: str | None
    outputs: list[TensorReport]


class SignatureReport(TypedDict):
    """One way to call a model."""

    method: str
    inputs: dict[str, TensorReport]
    outputs: dict[str, TensorReport]


class VariableReport(TypedDict):
    """A variable, as the graph declares it."""

    name: str
    dtype: str | None
    shape: list[int | None] | None
    bytes: int | None


class MetaGraphReport(TypedDict):
    """One metagraph of an `InfoReport`."""

    tags: list[str]
    producer: int
    tensorflow_version: str | None
    signatures: dict[str, SignatureReport]
    likely_inputs: list[TensorReport]
    """Empty if there is a signature, as is `likely_outputs`."""
    likely_outputs: list[TensorReport]
    variables: list[VariableReport]
    nodes: int
    functions: int
    function_nodes: int
    constant_bytes: int
    ops: dict[str, int]
    custom_ops: list[str]


class InfoReport(TypedDict):
    """What `Model.info` returns."""

    format: str
    variable_bytes: int
    metagraphs: list[MetaGraphReport]


class CostTotals(TypedDict):
    """The cost of a whole call, of one op or of one scope."""

    nodes: int
    parameters: int
    parameter_bytes: int
    flops: int
    output_bytes: int


class CostReport(TypedDict):
    """What `Model.cost` returns."""

    signature: str | None
    inputs: dict[str, list[int | None] | None]
    outputs: list[str]
    total: CostTotals
    complete: bool
    """Whether nothing was left out. If something was, `notes` says what."""
    by_op: dict[str, CostTotals]
    by_scope: dict[str, CostTotals]
    loops: dict[str, int | None]
    """The number of iterations of each loop, where it is known."""
    unknown_shapes: dict[str, int]
    unknown_formulas: dict[str, int]
    notes: list[str]


class ChangeDetail(TypedDict):
    """One field of a `Change`, in words."""

    field: str
    before: str | None
    after: str | None
    note: str | None


class Change(TypedDict):
    """One of the differences that `Model.diff` returns."""

    change: Literal["added", "removed", "changed"]
    kind: str
    name: str
    function: str | None
    tags: list[str]
    op: str | None
    details: list[ChangeDetail]


class OutputMismatch(TypedDict):
    """An output that differs, and the first tensor on the way to it that does."""

    output: str
    tensor: str
    fault: str


class RunDifference(TypedDict):
    """What `Model.diff_results` returns."""

    judge: str
    """What ran the models."""
    outputs: int
    mismatch: OutputMismatch | None
    notes: list[str]


Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Finding(TypedDict):
    """One of the risks that `Model.scan` returns."""

    severity: Severity
    reason: str
    """Why it has that severity, in words that may change."""
    op: str
    risks: list[str]
    node: str
    function: str | None
    hidden: list[str]
    """The way to the node, if it is in a graph that an attribute holds."""
    target: str | None
    """The path or the address, where the node spells it out."""
    tags: list[str]
    reached_by: list[str]


class WeightsSummary(TypedDict):
    """What storing the weights in a narrower dtype saved, and what it cost."""

    dtype: str
    tensors: int
    bytes_before: int
    bytes_after: int
    max_error: float
    max_relative_error: float
    worst: str | None


class EditSummary(TypedDict):
    """How an `EditedModel` was made. Each job has only some of the optional fields."""

    nodes_before: int
    nodes_after: int
    changes: NotRequired[dict[str, int]]
    weights: NotRequired[WeightsSummary]
    inputs: NotRequired[dict[str, TensorReport]]
    outputs: NotRequired[dict[str, TensorReport]]
    renamed: NotRequired[dict[str, str]]
    notes: list[str]
