"""Measure each fast path, by running a job with it and without.

Takes the folder that models.py writes. Exits 1 if a gain is below its target.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple
from unittest.mock import patch


class FastPath(NamedTuple):
    title: str
    job: str
    stage: str | None
    """The function whose time counts. With none, the process's peak memory does."""
    part: str
    stand_in: object
    """What turns the fast path off, in the place of `part`."""
    target: float
    clock: Callable[[], float] = time.thread_time


def nothing(*arguments):
    return None


OPTIMIZE = "tfg optimize {models}/chain.pb --inputs x --outputs y -o {out}.pb"
OPTIMIZE_LSTM = "tfg optimize {models}/lstm -o {out}"
FREEZE = "tfg freeze {models}/resnet50 --optimize -o {out}.pb"
PRINT_NODES = "tfg-translate --graphdef-to-mlir {models}/chain.pb -o {out}.mlir"
PRINT_WEIGHTS = "tfg-translate --graphdef-to-mlir {frozen} -o {out}.mlir"
MAINS = {"tfg": "tfg_ir.cli.main:main", "tfg-translate": "tfg_ir.compat.tools.translate:main"}

FAST_PATHS = [
    FastPath(
        "The optimizer's rounds, with the worklist",
        OPTIMIZE,
        "api.optimize.run_default_pipeline",
        "transforms.worklist.Worklist.mark_done",
        nothing,
        1.1,
    ),
    FastPath(
        "Shape inference, with the cache that rounds share",
        OPTIMIZE_LSTM,
        "transforms.optimize.infer_shapes",
        "transforms.optimize.ShapeCache",
        nothing,
        1.1,
    ),
    FastPath(
        "Merging, with keys only for possible duplicates",
        OPTIMIZE,
        "transforms.cse._merge_equal_nodes",
        "transforms.cse._possible_duplicates",
        lambda graph: graph.regions[0].walk(),
        1.5,
    ),
    FastPath(
        "Freezing, with replaced constants freed",
        FREEZE,
        None,
        "rewrite.rewriter.Rewriter.frees_constants",
        property(nothing, nothing),
        1.2,
    ),
    FastPath(
        "Freezing, with the variables read in the background (elapsed time)",
        FREEZE,
        "api.freeze.freeze_bundle",
        "runtime.restore.LoadedState.prefetch",
        nothing,
        1.1,
        time.perf_counter,
    ),
    FastPath(
        "Following the saver, without reading the attributes of its arguments",
        FREEZE,
        "runtime.init_interpreter.InitInterpreter.run",
        "runtime.init_interpreter.body_of",
        lambda function: function,
        1.2,
    ),
    FastPath(
        "Applying rules, with chains of constants folded at once",
        FREEZE,
        "transforms.optimize._run_driver",
        "transforms.optimize.fold_subgraphs",
        nothing,
        1.1,
    ),
    FastPath(
        "Printing small floats in bulk",
        PRINT_NODES,
        "compat.tools.translate.write_module",
        "text.printer.format_in_bulk",
        lambda attributes: {},
        3,
    ),
    FastPath(
        "Printing weights with a table of hex digits",
        PRINT_WEIGHTS,
        "compat.tools.translate.write_module",
        "text.dense_printer._BULK_BYTES",
        2**62,
        1.2,
    ),
    FastPath(
        "Translating a large GraphDef that is mapped, not read",
        PRINT_WEIGHTS,
        "compat.tools.translate._to_mlir",
        "compat.tools.translate.map_input",
        nothing,
        1.05,
    ),
    FastPath(
        "Translating, with the output sent to the disk early (elapsed time)",
        PRINT_WEIGHTS,
        "compat.tools.translate._to_mlir",
        "formats.files.WRITEBACK_BYTES",
        2**62,
        1.05,
        time.perf_counter,
    ),
]


def report(index, state, figure, program, *arguments):
    """Run a job in this process, and write its seconds or its MiB to the file `figure`."""
    path, seconds = FAST_PATHS[int(index)], []
    if state == "off":
        patch(f"tfg_ir.{path.part}", path.stand_in).start()
    if path.stage:
        stage = resolve_name(f"tfg_ir.{path.stage}")

        def timed(*arguments, **options):
            start = path.clock()
            result = stage(*arguments, **options)
            seconds.append(path.clock() - start)
            return result

        patch(f"tfg_ir.{path.stage}", timed).start()

    def leave(status, exit=os._exit):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        Path(figure).write_text(str(sum(seconds) if path.stage else peak))
        exit(status)

    os._exit, sys.argv = leave, [program, *arguments]
    resolve_name(MAINS[program])()


def measure(index, state, files):
    figure = f"{files['out']}.txt"
    job = [word.format(**files) for word in FAST_PATHS[index].job.split()]
    command = [sys.executable, __file__, "--report", str(index), state, figure, *job]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return float(Path(figure).read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models")
    parser.add_argument("--runs", type=int, default=3)
    options, is_behind = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        files = {"models": options.models, "out": f"{folder}/out", "frozen": f"{folder}/frozen.pb"}
        freeze = ["freeze", f"{options.models}/resnet50", "-o", files["frozen"]]
        tfg = [sys.executable, "-c", "from tfg_ir.cli.main import main; main()"]
        subprocess.run([*tfg, *freeze], check=True, stdout=subprocess.DEVNULL)
        for index, path in enumerate(FAST_PATHS):
            runs = [[measure(index, s, files) for s in ("on", "off")] for _ in range(options.runs)]
            on, off = map(min, zip(*runs))
            pair = f"{on:.3f} / {off:.3f} s" if path.stage else f"{on:.0f} / {off:.0f} MiB"
            print(f"| {path.title} | {pair} | {off / on:.2f}x | {path.target}x |", flush=True)
            is_behind |= off / on < path.target
    sys.exit(is_behind)


if __name__ == "__main__":
    report(*sys.argv[2:]) if sys.argv[1:2] == ["--report"] else main()
