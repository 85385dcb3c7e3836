import pytest
from support.random_graphs import check


@pytest.mark.parametrize("seed", range(60))
def test_results_and_effects_are_kept_and_a_second_run_changes_nothing(seed):
    check(seed)
