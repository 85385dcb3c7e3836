"""Install the package as users do, outside the checkout, and run its main job without TensorFlow.

    python scripts/check_package.py

A wheel is tried with the newest dependencies, on both of protobuf's backends, and the last commit,
through a git URL, with the lowest that we declare. Each then gets the extra `onnx`, and exports.
Run it with each Python that is to be checked.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
MODEL = ROOT / "examples" / "classifier"
MAX_MEBIBYTES = 150
PROGRAMS = "Scripts" if os.name == "nt" else "bin"

# A new environment must see nothing of this one, and a warning from a dependency is an error.
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
STRICT = {**CLEAN, "PYTHONWARNINGS": "error"}
JOBS = [
    ["tfg", "freeze", MODEL, "-o", "frozen.pb", "--optimize", "--check"],
    ["tfg", "convert", "frozen.pb", "-o", "frozen.mlir"],
    ["tfg", "convert", "frozen.mlir", "-o", "frozen.pbtxt"],
    ["tfg", "diff", "frozen.pb", "frozen.pbtxt"],
    ["tfg", "verify", MODEL],
    ["tfg", "info", MODEL, "--cost"],
    ["tfg-translate", "--graphdef-to-mlir", "frozen.pb", "-o", "upstream.mlir"],
    ["tfg-opt", "upstream.mlir", "--tfg-shape-inference"],
    ["python", "-c", "import cramjam, ml_dtypes; cramjam.snappy.decompress_raw; ml_dtypes.int2"],
]


def run(*words: object, env: dict[str, str] = CLEAN, cwd: Path | None = None) -> str:
    line = list(map(str, words))
    done = subprocess.run(line, env=env, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"failed: {' '.join(line)}\n{done.stdout}{done.stderr}")
    return done.stdout


def pip(*words: object) -> str:
    return run(sys.executable, "-m", "pip", "--disable-pip-version-check", *words)


def pip_install(folder: Path, *requirements: object) -> None:
    python = folder / PROGRAMS / ("python.exe" if os.name == "nt" else "python")
    pip("--python", python, "install", "-q", *requirements)


def install(folder: Path, *requirements: object) -> str:
    """Make an environment, and say what is in it."""
    venv.create(folder, symlinks=os.name != "nt")
    pip_install(folder, *requirements)
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    size = sum(path.stat().st_size for path in files) / 2**20
    names = sorted(path.stem for path in folder.rglob("*.dist-info"))
    summary = f"{size:.0f} MiB: {' '.join(names)}"
    if size > MAX_MEBIBYTES or "tensorflow" in summary:
        sys.exit(f"the environment is too heavy: {summary}")
    return summary


def run_jobs(folder: Path, **variables: str) -> bytes:
    """Gives the frozen model."""
    for program, *arguments in JOBS:
        run(folder / PROGRAMS / program, *arguments, env={**STRICT, **variables}, cwd=folder)
    return (folder / "frozen.pb").read_bytes()


def export(folder: Path, *requirements: object) -> None:
    """Add the extra to an environment, and export with it."""
    pip_install(folder, "--no-compile", *requirements)
    run(folder / PROGRAMS / "tfg", "export", MODEL, "-o", "model.onnx", "--check", cwd=folder)


def from_wheel(scratch: Path) -> str:
    pip("wheel", "-q", "--no-deps", "-w", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    summary = install(scratch / "newest", wheel)
    backend = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    if run_jobs(scratch / "newest") != run_jobs(scratch / "newest", **backend):
        sys.exit("the result depends on protobuf's backend")
    export(scratch / "newest", f"{wheel}[onnx]")
    return f"wheel, {summary}"


def from_git(scratch: Path) -> str:
    # The lowest releases have no wheels for later Pythons.
    is_lowest = PROJECT["requires-python"] == ">={}.{}".format(*sys.version_info)
    base, extra = (
        [need.replace(">=", "==") if is_lowest else need for need in needs]
        for needs in (PROJECT["dependencies"], PROJECT["optional-dependencies"]["onnx"])
    )
    summary = install(scratch / "lowest", f"git+{ROOT.as_uri()}", *base)
    run_jobs(scratch / "lowest")
    export(scratch / "lowest", *extra)
    return f"git URL, {summary}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        for job in [pool.submit(check, Path(name)) for check in (from_wheel, from_git)]:
            print(job.result())
