import shutil
from typing import NamedTuple

import pytest
from support.containers import graph_def, save_tf1_model, save_tf2_model

from tfg_ir.cli.main import invoke


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    save_tf1_model(folder / "tf1")
    save_tf2_model(folder / "tf2")
    return folder


@pytest.fixture
def tf1_model(originals, tmp_path):
    return shutil.copytree(originals / "tf1", tmp_path / "tf1")


@pytest.fixture
def tf2_model(originals, tmp_path):
    return shutil.copytree(originals / "tf2", tmp_path / "tf2")


@pytest.fixture
def graph_file(tmp_path):
    path = tmp_path / "graph.pb"
    path.write_bytes(graph_def().SerializeToString())
    return path


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def tfg(capsys, monkeypatch):
    """Runs a command line in this process."""
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)

    def run(*arguments):
        capsys.readouterr()
        status = invoke([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
