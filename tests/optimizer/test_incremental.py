"""The work that the optimizer skips would have changed nothing."""

import pytest
from support.random_graphs import Generator, optimized

from tfg_ir.transforms import cse, optimize
from tfg_ir.transforms.worklist import Worklist


@pytest.mark.parametrize("seed", range(100, 115))
def test_the_result_is_that_of_rounds_that_skip_nothing(seed, monkeypatch):
    sample = Generator(seed).sample()
    result, report = optimized(sample.graph_def, sample)
    monkeypatch.setattr(Worklist, "mark_done", lambda *arguments: None)
    monkeypatch.setattr(optimize, "ShapeCache", lambda: None)
    monkeypatch.setattr(cse, "_possible_duplicates", lambda graph: graph.regions[0].walk())
    expected, full_report = optimized(sample.graph_def, sample)
    assert report.counts == full_report.counts
    assert result == expected
