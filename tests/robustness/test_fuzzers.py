"""A short, seeded run of each fuzzer, without atheris."""

import random
import subprocess
import sys

import pytest

import tfg_ir
from fuzz import commands, parsers
from fuzz.extremes import EXTREMES, contents
from fuzz.models import damaged_model
from tfg_ir.api.results import working_on
from tfg_ir.passes import declaration

# Reaching the real ones takes seconds for each command.
WITH_NEARER_LIMITS = """
import sys
from tfg_ir import limits
limits.MAX_TENSOR_BYTES //= 32
limits.MAX_EVALUATION_STEPS //= 50
limits.FREE_RUNS //= 50
limits.MAX_INLINED_NODES //= 50
limits.MAX_LOOP_ITERATIONS //= 50
from tfg_ir.transforms.regions import to_regions
to_regions.MAX_COPIED_NODES //= 50
from fuzz import extremes
extremes.DEEP //= 4
sys.exit(extremes.main(sys.argv[1:], seconds=30))
"""


@pytest.mark.parametrize("name", parsers.TARGETS)
def test_a_parser_takes_its_seeds_and_survives_their_corruption(seeds, name):
    rng, verdicts = random.Random(0), []
    files = sorted((seeds / name).iterdir())
    for data in (file.read_bytes() for file in files):
        verdicts.append(parsers.accepts(name, data))
        for _ in range(1 + 200 // len(files) if len(data) < 8192 else 0):
            start, source = rng.randint(0, len(data)), rng.randint(0, len(data))
            patch = rng.choice([b"", rng.randbytes(1), data[source : source + 8]])
            parsers.accepts(name, data[:start] + patch + data[start + 1 :])
    assert any(verdicts)


@pytest.mark.parametrize("number", range(16))
def test_a_damaged_model_meets_no_bug(seeds, tmp_path, number):
    model, original = damaged_model(seeds, number, tmp_path)
    for line, outcome in commands.outcomes(model, original, tmp_path / "out", seconds=60):
        assert outcome.bug is None, f"{line}\n{outcome.details}"


@pytest.mark.parametrize("part", range(8))
def test_extreme_models_are_handled_or_refused_in_2_gib(child_environment, part):
    line = [sys.executable, "-c", WITH_NEARER_LIMITS, *list(EXTREMES)[part::8]]
    done = subprocess.run(line, env=child_environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_every_command_is_fuzzed(seeds, tmp_path):
    model = seeds / "models" / "tf2"
    used = {line[0] for line in commands.command_lines(model, model, tmp_path)}
    assert used == {*commands.main.tfg.list_commands(None), "tfg-opt", "tfg-translate"}


def test_a_bug_in_a_pass_is_noticed(seeds, tmp_path, monkeypatch):
    broken = declaration.Pass("tfg-toposort", "graph", lambda graph: 1 // 0)
    monkeypatch.setitem(declaration._declared, "tfg-toposort", broken)
    line = ["optimize", str(seeds / "models" / "tf2"), "-o", str(tmp_path / "a.pb")]
    assert "ZeroDivisionError" in commands.attempt([*line, "--passes=tfg-toposort"]).bug


def test_a_job_that_trips_on_a_malformed_node_names_it():
    model = tfg_ir.load(contents("missing_inputs"))
    expected = pytest.raises(tfg_ir.Error, match=r"node 'identity': has 0 inputs.*verify\(\)")
    with expected, working_on(model.bundle):
        model.graph["identity"].inputs[0]


def test_an_exception_is_never_hidden_behind_a_malformed_node():
    def trip(model):
        with working_on(model.bundle):
            raise TypeError("oops")

    with pytest.raises(TypeError, match="oops"):
        trip(tfg_ir.Model())
    with pytest.raises(tfg_ir.Error, match=r"TypeError\('oops'\), which is a bug") as caught:
        trip(tfg_ir.load(contents("missing_inputs")))
    assert isinstance(caught.value.__cause__, TypeError)
