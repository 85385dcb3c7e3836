"""Check that ten times the nodes costs at most twelve times the time, for every command.

    python benchmarks/scaling.py [--size N] [--shapes A,B] [--commands A,B]

Each command runs as a whole process on graphs of about N and 10 N nodes. The figures are CPU time,
and the exit status is 1 if a ratio is too high or a command fails. It needs the extra `onnx`,
and no TensorFlow.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

import tfg_ir
from tfg_ir import Builder, Function, Module, Value
from tfg_ir.ir.attributes import FuncAttr
from tfg_ir.ir.traversal import bulk_allocation

GROWTH = 10
MAX_RATIO = 12
WIDTH = 4

Shape = Callable[[Module, Builder, Value, int], Value]
"""Adds about so many nodes after the input, and returns the result."""


def deep(module: Module, b: Builder, x: Value, size: int) -> Value:
    """One chain, with constants that all differ."""
    for step in range(size // 4):
        x = b.Identity(b.Tanh(b.AddV2(x, b.const(np.arange(WIDTH, dtype="float32") + step))))
    return x


def _chain(b: Builder, x: Value, length: int) -> list[Value]:
    """Values that no optimizer can merge."""
    return [x := b.Sin(x) for _ in range(length)]


def many_inputs(module: Module, b: Builder, x: Value, size: int) -> Value:
    return b.AddN(_chain(b, x, size))


def many_controls(module: Module, b: Builder, x: Value, size: int) -> Value:
    return b.Neg(x, after=[b.NoOp(after=_chain(b, x, size))])


def many_users(module: Module, b: Builder, x: Value, size: int) -> Value:
    shared = b.Identity(b.const([0.5] * WIDTH))
    for _ in range(size):
        x = b.Atan2(x, shared)
    return x


def many_outputs(module: Module, b: Builder, x: Value, size: int) -> Value:
    for piece in b.Split(0, b.Tile(x, [size]), num_split=size):
        x = b.Atan2(x, piece)
    return x


def many_functions(module: Module, b: Builder, x: Value, size: int) -> Value:
    """A chain of calls, each to a function of its own."""
    for index in range(size // 10):
        function = Function(f"step_{index}")
        inner = Builder(function.body)
        start = inner.AddV2(function.add_argument("x", x.type), float(index + 1))
        function.add_result("y", _chain(inner, start, 7)[-1])
        module.body.append(function)
        (x,) = b.PartitionedCall([x], Tout=["float32"], f=FuncAttr(function.name))
    return x


def many_branches(module: Module, b: Builder, x: Value, size: int) -> Value:
    """A chain of TensorFlow 1 conditionals, each on a predicate of its own."""
    for _ in range(size // 8):
        no, yes = b.Switch(x, b.Greater(b.Sum(x, 0), 0.0))
        x, _ = b.Merge([b.Sin(no), b.Cos(yes)])
    return x


def many_layers(module: Module, b: Builder, x: Value, size: int) -> Value:
    """A residual network of convolutions, which the export moves to channels first."""
    random = np.random.default_rng(0)
    x = b.Reshape(x, [1, 1, 1, WIDTH])
    for _ in range(size // 6):
        kernel = random.normal(size=(1, 1, WIDTH, WIDTH)).astype("float32")
        y = b.Conv2D(x, kernel, strides=[1, 1, 1, 1], padding="SAME")
        x = b.Tanh(b.AddV2(x, b.BiasAdd(y, random.normal(size=WIDTH).astype("float32"))))
    return b.Reshape(x, [WIDTH])


SHAPES: dict[str, Shape] = {
    "deep": deep,
    "inputs": many_inputs,
    "controls": many_controls,
    "users": many_users,
    "outputs": many_outputs,
    "functions": many_functions,
    "branches": many_branches,
    "layers": many_layers,
}

_SORT = "--pass-pipeline=builtin.module(tfg.graph(tfg-toposort),tfg.func(tfg-toposort))"
COMMANDS = {
    "info": "tfg info in.pb",
    "info-nodes": "tfg info in.pb --nodes",
    "print": "tfg print in.pb",
    "verify": "tfg verify in.pb",
    "to-mlir": "tfg convert in.pb -o out.mlir",
    "from-mlir": "tfg convert in.mlir -o out.pb",
    "to-pbtxt": "tfg convert in.pb -o out.pbtxt",
    "from-pbtxt": "tfg convert in.pbtxt -o out.pb",
    "to-saved-model": "tfg convert in.pb -o out --inputs x --outputs y",
    "optimize": "tfg optimize in.pb -o out.pb --inputs x --outputs y",
    "functionalize": "tfg optimize in.pb -o out.pb --outputs y --passes functionalize",
    "export": "tfg export in.pb -o out.onnx --inputs x --outputs y",
    "freeze": "tfg freeze in.pb -o out.pb --inputs x --outputs y",
    "run": "tfg run in.pb --feed x=[1,2,3,4] --outputs y",
    "extract": "tfg extract in.pb -o out.pb --inputs x --outputs y",
    "edit": "tfg edit in.pb -o out.pb --rename y=z --inference --clear-devices",
    "load-weights": "tfg edit in.pb -o out.pb --load-weights in.npz",
    "rename-signature": "tfg edit in.model -o out --rename-signature serving_default=predict",
    "join": "tfg join in.pb in.pb -o out.pb --connect y=x",
    "diff": "tfg diff in.pb in.mlir",
    "diff-renamed": "tfg diff in.pb in.renamed.pb",
    "draw": "tfg draw in.pb -o out.dot",
    "scan": "tfg scan in.pb",
    "weights": "tfg weights in.pb -o out.npz",
    "opt": f"tfg-opt in.mlir {_SORT} -o out.mlir",
    "translate-import": "tfg-translate --graphdef-to-mlir in.pb -o out.mlir",
    "translate-export": "tfg-translate --mlir-to-graphdef in.mlir -o out.pb",
}


def write_inputs(shape: Shape, size: int, folder: Path, commands: Collection[str]) -> None:
    """Save the graph in the formats that these commands read."""
    graph = tfg_ir.Graph()
    module = Module()
    module.body.append(graph)
    b = Builder(graph.body)
    with bulk_allocation():
        x = b.Placeholder(dtype="float32", shape=[WIDTH], name="x")
        weighted = b.Mul(x, b.const(np.arange(1, WIDTH + 1, dtype="float32")))
        b.Identity(shape(module, b, weighted, size), name="y")
    folder.mkdir()
    words = {word for name in commands for word in COMMANDS[name].split()}
    for name in sorted(word for word in words if word.startswith("in.")):
        write_input(tfg_ir.Model(module), folder / name)


def write_input(model: tfg_ir.Model, path: Path) -> None:
    if path.name == "in.npz":
        tfg_ir.save_weights(model.weights(), path)
    elif path.name == "in.model":
        model.with_signature(inputs="x", outputs="y").save(path, "saved-model")
    elif path.name == "in.renamed.pb":
        model.edit(rename={op.name: f"other/{op.name}" for op in model.graph}).save(path)
    else:
        model.save(path)


def cpu_seconds(command: str, folder: Path, timeout: float) -> float:
    program, *arguments = command.split()
    before = os.times()
    done = subprocess.run(
        [Path(sysconfig.get_path("scripts"), program), *arguments],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        timeout=timeout,
        check=False,
    )
    if done.returncode != int("renamed" in command):  # `diff` exits with 1 where models differ
        raise subprocess.CalledProcessError(done.returncode, command, stderr=done.stderr)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def check_growth(command: str, folders: list[Path], runs: int, timeout: float) -> tuple[bool, str]:
    """Whether it scales, and the figures."""
    try:
        small, large = (
            min(cpu_seconds(command, folder, timeout) for _ in range(runs)) for folder in folders
        )
    except subprocess.TimeoutExpired:
        return False, f"no result after {timeout:g} s"
    except subprocess.CalledProcessError as failure:
        return False, "failed: " + failure.stderr.decode().strip().rpartition("\n")[2]
    scales = large <= MAX_RATIO * small
    verdict = "" if scales else "  too slow"
    return scales, f"{small:6.2f} s {large:7.2f} s {large / small:5.1f}x{verdict}"


def _add_selection(parser: argparse.ArgumentParser, flag: str, known: Collection[str]) -> None:
    def names(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"there is no {unknown[0]!r}")
        return text.split(",")

    parser.add_argument(flag, type=names, default=list(known), metavar="A,B", help=", ".join(known))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=int, default=10_000, help="nodes in the smaller graph")
    parser.add_argument("--runs", type=int, default=1, help="take the best of so many")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each run")
    _add_selection(parser, "--shapes", SHAPES)
    _add_selection(parser, "--commands", COMMANDS)
    options = parser.parse_args()

    failures = 0
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as work:
            folders = [Path(work, "small"), Path(work, "large")]
            for folder, size in zip(folders, (options.size, GROWTH * options.size)):
                write_inputs(SHAPES[shape], size, folder, options.commands)
            for name in options.commands:
                scales, figures = check_growth(
                    COMMANDS[name], folders, options.runs, options.timeout
                )
                failures += not scales
                print(f"{shape:10} {name:17} {figures}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
