"""The nodes by which a model could reach outside its process."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.object_graph import keras_metadata
from tfg_ir.dialect.graphs import function_name, nodes_of
from tfg_ir.formats.graphdef.embedded import HiddenNode, hidden_nodes
from tfg_ir.ir.attributes import DictAttr, PlaceholderAttr, StringAttr, attributes_in
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import constant_of
from tfg_ir.ops.dangers import PATH_INPUTS, Danger, dangers_of
from tfg_ir.ops.registry import standard_op_names
from tfg_ir.reports.naming import shortened
from tfg_ir.reports.reachability import Reachability
from tfg_ir.reports.schema import SEVERITIES, Finding, Severity
from tfg_ir.reports.severity import FileRatings, Rating

CUSTOM = "custom op"
_KERAS_METADATA = "keras_metadata.pb"
_LAMBDA_LAYER = re.compile(rb'"class_name"\s*:\s*"Lambda"')
_ANY_FILE = StringAttr("file://")
_HIDDEN = "it is in a serialized graph, where its inputs cannot be followed"
_REASONS = {
    CUSTOM: "what a custom op does is unknown",
    Danger.PYTHON.value: "it runs code that is not in the graph",
    Danger.HIDDEN_CODE.value: "it runs code that is not in the graph",
    Danger.NETWORK.value: "it can reach other machines",
}


def scan_model(bundle: ModelBundle) -> list[Finding]:
    """Return the findings of every metagraph, the worst first."""
    found = [each for metagraph in bundle.metagraphs for each in _scan_metagraph(bundle, metagraph)]
    found += _scan_keras_metadata(bundle)
    return sorted(found, key=lambda finding: SEVERITIES.index(finding["severity"]))


def failing(findings: list[Finding], fail_on: Severity, allow: Collection[str]) -> list[Finding]:
    """Return the findings that are at least as severe as `fail_on`, except those of allowed ops."""
    counted = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    return [each for each in findings if each["severity"] in counted and each["op"] not in allow]


def _scan_metagraph(bundle: ModelBundle, metagraph: MetaGraph) -> Iterator[Finding]:
    module, reach = metagraph.module, Reachability(metagraph, bundle.format.is_folder)
    files = FileRatings(bundle, metagraph, reach)
    hidden: dict[int, list[tuple[HiddenNode, list[str]]]] = {}
    for graph in module.graphs:
        for op in nodes_of(graph):
            name, attributes = op.kind.name, op.attributes
            is_defined = op.kind.has(Trait.REGION_CONTROL_FLOW) or bool(module.function(name))
            if id(attributes) not in hidden:
                hidden[id(attributes)] = [
                    (node, risks)
                    for node in hidden_nodes(attributes)
                    if (risks := _risks(node.op, node.attributes, node.is_call))
                ]
            own = _risks(name, attributes, is_defined)
            if not (own or hidden[id(attributes)]):
                continue
            uses = list(dict.fromkeys(use.name for use in reach.uses_of(op)))
            found = _finding(op.name, name, own, uses, _HIDDEN)
            found.update({"function": function_name(graph), "tags": list(metagraph.tags)})
            if own:
                worst = next((Rating("high", _REASONS[r]) for r in _REASONS if r in own), None)
                severity, reason = worst or files.of(op)
                target = _target(op) if CUSTOM not in own else None
                yield found | {"target": target, "severity": severity, "reason": reason}
            for node, risks in hidden[id(attributes)]:
                yield found | {"op": node.op, "risks": risks, "hidden": list(node.path)}


def _scan_keras_metadata(bundle: ModelBundle) -> Iterator[Finding]:
    """Yield a finding for Python bytecode that Keras keeps beside the graph for a Lambda layer, and
    runs when loading."""
    sources = {}
    if _KERAS_METADATA in bundle.side_files:
        sources[_KERAS_METADATA] = bundle.side_file(_KERAS_METADATA).read_bytes()
    sources["object graph"] = "".join(map(keras_metadata, bundle.metagraphs)).encode()
    for source, data in sources.items():
        if _LAMBDA_LAYER.search(data):
            reason = "Keras runs the layer's Python bytecode"
            yield _finding(source, "Lambda", [Danger.PYTHON.value], ["loading in Keras"], reason)


def _finding(node: str, op: str, risks: list[str], uses: list[str], reason: str) -> Finding:
    return {
        "severity": "high",
        "reason": reason,
        "op": op,
        "risks": risks,
        "node": node,
        "function": None,
        "hidden": [],
        "target": None,
        "tags": [],
        "reached_by": uses,
    }


def _risks(op: str, attributes: DictAttr, is_defined: bool) -> list[str]:
    # In a generic function the caller chooses such an attribute, and may name a file.
    chosen = {
        name: _ANY_FILE
        for name, value in attributes.entries.items()
        if isinstance(value, PlaceholderAttr)
    }
    risks = [danger.value for danger in dangers_of(op, attributes.updated(chosen))]
    return risks if is_defined or op in standard_op_names() else [*risks, CUSTOM]


def _target(op: Operation) -> str | None:
    """Return the path or the address, where the node spells it out."""
    urls = attributes_in(op.attributes, StringAttr)
    texts = [url.data for url in urls if b"://" in url.data]
    slot = PATH_INPUTS.get(op.kind.name, (0,))[0]
    for value in op.inputs[slot : slot + 1]:
        tensor = constant_of(value)
        if tensor and isinstance(tensor.data, tuple):
            texts += tensor.data[:1]
    return shortened(texts[0].decode(errors="backslashreplace"), 200) if texts else None
