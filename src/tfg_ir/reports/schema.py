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
    """Its default value or, if its length varies, its padding. It is `None` if there is no such
    value, or if that is not a constant."""
    feature_list: bool
    """Whether it is a feature list of a SequenceExample."""


class TensorReport(TypedDict):
    """An input or an output. `None` is an unknown dtype, rank or size."""

    tensor: str | None
    """The tensor's name, or `None` for a sparse or a composite tensor, which has `components`."""
    dtype: str | None
    shape: list[int | None] | None
    components: NotRequired[list[str]]
    features: NotRequired[list[FeatureReport]]
    """The features of an input that is parsed as Examples."""
    training_only: NotRequired[bool]
    """Set on a likely output that needs labels, and on a likely input that no other one needs."""
    unused: NotRequired[bool]
    """Set on a likely input that no node reads."""


class NodeReport(TypedDict):
    """One of the nodes that `Model.list_nodes` returns."""

    name: str
    """The name to give in `inputs` and `outputs`."""
    op: str
    function: str | None
    outputs: list[TensorReport]


class SignatureReport(TypedDict):
    """A signature of a model."""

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
    """The description of a model that `Model.info` returns."""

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
    """The cost of one run, as `Model.cost` returns it."""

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
    """The comparison of two runs that `Model.diff_results` returns."""

    judge: str
    """The name of the runtime that ran the models."""
    outputs: int
    mismatch: OutputMismatch | None
    notes: list[str]


Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Finding(TypedDict):
    """One of the risks that `Model.scan` returns."""

    severity: Severity
    reason: str
    """The reason for the severity. Its wording may change between releases."""
    op: str
    risks: list[str]
    node: str
    function: str | None
    hidden: list[str]
    """The path to the node, if it is inside a serialized graph in an attribute."""
    target: str | None
    """The file path or the network address, if that is a constant."""
    tags: list[str]
    reached_by: list[str]


class WeightsSummary(TypedDict):
    """The bytes saved by storing the weights in a narrower dtype, and the resulting error."""

    dtype: str
    tensors: int
    bytes_before: int
    bytes_after: int
    max_error: float
    max_relative_error: float
    worst: str | None


class EditSummary(TypedDict):
    """A summary of an edit. `extract`, `edit` and `join` each set some of the optional fields."""

    nodes_before: int
    nodes_after: int
    changes: NotRequired[dict[str, int]]
    weights: NotRequired[WeightsSummary]
    inputs: NotRequired[dict[str, TensorReport]]
    outputs: NotRequired[dict[str, TensorReport]]
    renamed: NotRequired[dict[str, str]]
    notes: list[str]
