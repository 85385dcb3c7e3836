import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))


@pytest.fixture(scope="session")
def seeds(tmp_path_factory):
    from fuzz.seeds import write_seeds

    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder, op_rounds=1)
    return folder


@pytest.fixture
def child_environment():
    """For a process that imports `fuzz`. Each thread of BLAS would take address space."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    return {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
