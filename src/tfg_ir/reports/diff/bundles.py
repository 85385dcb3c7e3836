"""Comparing all that surrounds the graphs: signatures, collections, variables and files."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from tfg_ir.bundle.digests import collection_fields, metagraph_fields
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.signatures import Signature
from tfg_ir.formats.graphdef.extras import GRADIENTS, REGISTERED_GRADIENTS
from tfg_ir.formats.saved_model.folder import FINGERPRINT
from tfg_ir.ir.attributes import ArrayAttr, StringAttr, VersionAttr
from tfg_ir.reports.diff.alignment import align
from tfg_ir.reports.diff.changes import Fields, compare, type_text
from tfg_ir.reports.diff.graphs import compare_modules
from tfg_ir.reports.diff.matching import stem
from tfg_ir.reports.diff.values import value_of
from tfg_ir.reports.schema import Change
from tfg_ir.reports.weights import Weight

VariablesOf: TypeAlias = Callable[[ModelBundle, MetaGraph], Mapping[str, Weight]]


def compare_bundles(
    before: ModelBundle, after: ModelBundle, variables: VariablesOf
) -> Iterator[Change]:
    old, new = ({",".join(sorted(m.tags)): m for m in p.metagraphs} for p in (before, after))
    if len(old) == len(new) == 1:
        pairs = [(before.metagraphs[0], after.metagraphs[0])]
    else:
        pairs = [(old[tags], new[tags]) for tags in sorted(old.keys() & new.keys())]
        yield from compare("metagraph", old, new, lambda metagraph: {})
    for first, second in pairs:
        new_variables = variables(after, second)
        aligned = align(first, second, variables(before, first), new_variables)
        changes = [
            *_compare_metagraphs(aligned.metagraph, second),
            *compare_modules(aligned.metagraph.module, second.module, aligned.renamed),
            *compare_variables(aligned.variables, new_variables),
        ]
        yield from (
            change | {"tags": list(first.tags)} if pairs[1:] else change for change in changes
        )
    yield from compare("file", _side_files(before), _side_files(after), _file_fields)


def compare_variables(before: Mapping[str, Weight], after: Mapping[str, Weight]) -> list[Change]:
    shared = before.keys() & after.keys()

    def fields(weight: Weight) -> Fields:
        if weight.has_value and weight.name in shared:
            return {"value": value_of(weight)}
        return {"type": type_text(weight.dtype, weight.shape)}

    return list(compare("variable", before, after, fields))


def _compare_metagraphs(before: MetaGraph, after: MetaGraph) -> Iterator[Change]:
    yield from compare("model", {"": before}, {"": after}, _model_fields)
    yield from compare("signature", before.signatures, after.signatures, _signature_fields)
    yield from compare("collection", collection_fields(before), collection_fields(after), dict)


def _model_fields(metagraph: MetaGraph) -> Fields:
    module = metagraph.module
    version = module.graph and module.graph.attributes.typed("version", VersionAttr)
    gradients = (module.attributes.typed(k, ArrayAttr) for k in (GRADIENTS, REGISTERED_GRADIENTS))
    return {
        "tags": frozenset(metagraph.tags),
        "producer": module.producer,
        "min_consumer": version.min_consumer if version else 0,
        "bad_consumers": frozenset(version.bad_consumers if version else ()),
        "gradients": frozenset(
            ArrayAttr(
                StringAttr(stem(i.value)) if isinstance(i, StringAttr) else i for i in pair.items
            )
            for listed in filter(None, gradients)
            for pair in listed.items
            if isinstance(pair, ArrayAttr)
        ),
        **metagraph_fields(metagraph),
    }


def _signature_fields(signature: Signature) -> Fields:
    fields = {"method": signature.method}
    for side, infos in (("input", signature.inputs), ("output", signature.outputs)):
        for key, info in infos.items():
            tensors = ", ".join(name.removesuffix(":0") for name in info.tensors)
            fields[f"{side} {key}"] = f"{tensors} {type_text(info.dtype, info.shape)}"
    return fields


def _side_files(bundle: ModelBundle) -> dict[str, tuple[ModelBundle, str]]:
    """Return the side files to compare: not the checkpoint, whose values are compared, nor what
    only describes the other files."""
    return {
        name: (bundle, name)
        for name in bundle.side_files
        if not name.endswith("/") and not name.startswith(("variables/", "debug/", FINGERPRINT))
    }


def _file_fields(file: tuple[ModelBundle, str]) -> Fields:
    path = file[0].side_file(file[1])
    if not path.is_file():
        return {"contents": "not a regular file"}
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"size": path.stat().st_size, "sha256": digest}
