"""Time `tfg` beside TensorFlow's freezer, Grappler, saved_model_cli, its runtime and tf2onnx.

Whole processes take turns, and the medians are printed as a Markdown table. Needs the extras
`test` and `bench`, and a POSIX system for the memory figures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
TFG = [str(Path(sys.executable).with_name("tfg"))]
PEER = [sys.executable, str(HERE / "peer.py")]
TF2ONNX = [sys.executable, "-m", "tf2onnx.convert", "--opset", "18", "--saved-model"]
COUNT_ONNX = "import onnx, sys; print(len(onnx.load(sys.argv[1]).graph.node))"


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    nodes: int | None


def jobs(models, scratch):
    """Yield each job's title, the file that it writes, the peer's command and ours."""
    pb, onnx, npz = (scratch / f"out.{suffix}" for suffix in ("pb", "onnx", "npz"))
    show = [sys.executable, "-m", "tensorflow.python.tools.saved_model_cli", "show", "--dir"]
    signature = ["--tag_set", "serve", "--signature_def", "serving_default"]
    resnet, chain = models / "resnet50", models / "chain.pb"
    yield "Show ResNet-50's signature", pb, [*show, resnet, *signature], [*TFG, "info", resnet]
    networks = ("ResNet-50", resnet), ("a 12-layer encoder", models / "encoder")
    for title, model in networks:
        ours = [*TFG, "freeze", model, "--optimize", "-o", pb]
        yield f"Freeze and optimize {title}", pb, [*PEER, "freeze", model, pb], ours
    ours = [*TFG, "optimize", chain, "--inputs", "x", "--outputs", "y", "-o", pb]
    yield "Optimize 100,000 nodes", pb, [*PEER, "optimize", chain, pb], ours
    for title, model in networks:
        ours = [*TFG, "export", model, "-o", onnx]
        yield f"Export {title}", onnx, [*TF2ONNX, model, "--output", onnx], ours
    for title, model in (("ResNet-50", resnet), ("a 2-layer LSTM", models / "lstm")):
        ours = [*TFG, "run", model, "--feed", "x=random", "-o", npz]
        yield f"Run {title} once", npz, [*PEER, "run", model, npz], ours


def measure(command, expected_status=0):
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) != expected_status:
            log.seek(0)
            sys.exit(log.read().decode(errors="replace"))
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def compare(out, *commands, runs):
    samples, nodes = [[] for _ in commands], [None for _ in commands]
    for _ in range(runs):
        for side, command in enumerate(commands):
            out.unlink(missing_ok=True)
            samples[side].append(measure(command))
            nodes[side] = count_nodes(out) if out.exists() else None
    return [Cost(*map(statistics.median, zip(*side)), count) for side, count in zip(samples, nodes)]


def count_nodes(path):
    """In another process: a child's peak memory starts from its parent's."""
    if path.suffix == ".npz":
        return None
    if path.suffix == ".onnx":
        return int(subprocess.check_output([sys.executable, "-c", COUNT_ONNX, path]))
    (metagraph,) = json.loads(subprocess.check_output([*TFG, "info", path, "--json"]))["metagraphs"]
    return metagraph["nodes"]


def print_table(results):
    print("| Job | Seconds | Faster | Peak MiB | Smaller | Nodes left |\n|---|--:|--:|--:|--:|--:|")
    for title, (peer, ours) in results.items():
        cells = [
            title,
            f"{ours.seconds:.2f} / {peer.seconds:.1f}",
            f"{peer.seconds / ours.seconds:.0f}x",
            f"{ours.mebibytes:,.0f} / {peer.mebibytes:,.0f}",
            f"{peer.mebibytes / ours.mebibytes:.1f}x",
            f"{ours.nodes:,} / {peer.nodes:,}" if ours.nodes else "",
        ]
        print(f"| {' | '.join(cells)} |")


def draw_chart(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.8), sharey=True, layout="constrained")
    for column, (title, form) in enumerate((("Seconds", "{:.1f}"), ("Peak MiB", "{:,.0f}"))):
        panel = panels[column]
        for side, (label, color) in enumerate(
            (("TensorFlow or tf2onnx", "#b0b7c0"), ("tfg", "#1f6feb"))
        ):
            places = [row + 0.38 * side - 0.19 for row in range(len(results))]
            values = [costs[side][column] for costs in results.values()]
            panel.bar_label(
                panel.barh(places, values, 0.36, color=color, label=label), fmt=form, padding=3
            )
        panel.set(title=title, xticks=[])
        panel.margins(x=0.15)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].invert_yaxis()
    panels[0].legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None})


def print_bare_work(models, scratch, runs):
    out = scratch / "out.bin"
    for name in ("resnet50", "encoder"):
        command = [sys.executable, HERE / "bare.py", models / name, out]
        measure(command)  # so that every run has a file to replace
        bare, with_imports = (
            statistics.median(measure([*command, *flags])[0] for _ in range(runs))
            for flags in ([], ["--imports"])
        )
        print(f"The bare work for {name}: {bare:.2f} s, and {with_imports:.2f} s with imports")


def built_models(given, scratch):
    """Return the folder of the models, which are built unless it has them."""
    models = given or scratch / "models"
    if not (models / "chain.pb").exists():
        measure([sys.executable, HERE / "models.py", models])
    return models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--models", type=Path, help="a folder in which to keep the models")
    parser.add_argument("--chart", type=Path, help="an .svg file to draw")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models = built_models(options.models, scratch)
        results = {title: compare(*job, runs=options.runs) for title, *job in jobs(models, scratch)}
        print_table(results)
        print_bare_work(models, scratch, options.runs)
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
