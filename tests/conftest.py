"""Fixtures that several areas share."""

import json
import os
import shutil
from typing import NamedTuple

import pytest

from tfg_ir.cli.main import invoke

# Before any test module imports TensorFlow. The referee is its own kernels: oneDNN's differ from
# them on NaNs and empty tensors, and abort on some invalid inputs.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    from support.containers import save_tf1_model, save_tf2_model  # imports TensorFlow

    folder = tmp_path_factory.mktemp("samples")
    save_tf1_model(folder / "tf1")
    save_tf2_model(folder / "tf2")
    return folder


@pytest.fixture
def tf1_model(samples, tmp_path):
    return shutil.copytree(samples / "tf1", tmp_path / "tf1")


@pytest.fixture
def tf2_model(samples, tmp_path):
    return shutil.copytree(samples / "tf2", tmp_path / "tf2")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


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
