import pytest
from support.containers import graph_def


@pytest.fixture
def graph_file(tmp_path):
    path = tmp_path / "graph.pb"
    path.write_bytes(graph_def().SerializeToString())
    return path
