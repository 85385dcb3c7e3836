"""What the jobs that change a model have in common: a working copy, a check and a summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

from tfg_ir.analysis.validity import reporting_invalid_input
from tfg_ir.api.verification import Baseline, verify_result
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.graphs import nodes_of
from tfg_ir.dialect.verifier import check
from tfg_ir.errors import in_file
from tfg_ir.formats.table import Format
from tfg_ir.ir.collector import free_dropped_models
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.reports.schema import EditSummary
from tfg_ir.transforms.regions.functional_form import without_regions

Edited: TypeAlias = tuple[ModelBundle, EditSummary]
"""A new model, and what its command prints with `--json`."""


@contextmanager
def working_on(bundle: ModelBundle) -> Iterator[None]:
    """Name the model in any error, and report a crash on an invalid model as its first
    diagnostic."""
    free_dropped_models()
    with in_file(bundle.name), reporting_invalid_input(bundle.modules), bulk_allocation():
        yield


def node_count(bundle: ModelBundle) -> int:
    return sum(1 for module in bundle.modules for _ in nodes_of(module))


def working_copy(bundle: ModelBundle, *, functional: bool = True) -> ModelBundle:
    """Return a copy to edit. With `functional`, regions become functions, as they are in every
    proto."""
    copy = bundle.copy()
    for metagraph in copy.metagraphs:
        if bundle.format is Format.MLIR:
            check(metagraph.module)
        if functional:
            without_regions(metagraph, in_place=True)
    return copy


def finish(
    result: ModelBundle, sources: Iterable[ModelBundle], notes: Iterable[str], **details: Any
) -> Edited:
    """Return the result with its summary, or raise if it has an error that its sources lacked."""
    sources = list(sources)
    notes = [*notes, *verify_result(result, Baseline(sources), "the edit")]
    summary = {
        "nodes_before": sum(map(node_count, sources)),
        "nodes_after": node_count(result),
        **details,
        "notes": list(dict.fromkeys(notes)),
    }
    return result, cast(EditSummary, summary)
