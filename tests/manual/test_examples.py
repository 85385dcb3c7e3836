"""Runs the examples of each page, in order, in a folder that holds a copy of `examples/`.

`sh` and `python` blocks must succeed. In a `console` block, what follows each `$` line must be in
its output, and the command must succeed unless it shows an error or `$ echo $?` follows it.
`mlir` blocks must parse. A `text` block shows syntax, and is not an example.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These install the project or take minutes; .ci/run and the benchmarks run them.
ELSEWHERE = re.compile(r"\.venv|benchmarks/|-m fuzz")
NEEDS_GRAPHVIZ = re.compile(r"tfg draw .*\.(svg|png|pdf)")


def lacks_graphviz(code):
    return NEEDS_GRAPHVIZ.search(code) and not shutil.which("dot")


def shell(command):
    if ELSEWHERE.search(command) or lacks_graphviz(command):
        return None
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"capture_output": True, "text": True, "env": {**os.environ, "PATH": path}}
    return subprocess.run(command, shell=True, check=False, **options)


def run_commands(code):
    for command in code.replace("\\\n", "").splitlines():
        done = shell(command)
        assert done is None or done.returncode == 0, f"{command}\n{done.stderr}"


def run_transcript(code):
    for step in re.split(r"^\$ (?!echo \$\?$)", code, flags=re.MULTILINE)[1:]:
        step, _, status = step.partition("$ echo $?\n")
        command, *expected = step.splitlines()
        if done := shell(command):
            shown = " ".join((done.stdout + done.stderr).split())
            report = f"{command}\nexited with {done.returncode}\n{shown}"
            if status:
                assert done.returncode == int(status), report
            else:
                shows_an_error = any("error:" in line for line in expected)
                assert done.returncode in ((1, 2) if shows_an_error else (0,)), report
            for line in expected:
                assert line.strip() == "..." or " ".join(line.split()) in shown, report


def test_a_transcript_must_show_a_failure():
    run_transcript("$ echo found; exit 1\nfound\n$ echo $?\n1\n")
    with pytest.raises(AssertionError, match="exited with 1"):
        run_transcript("$ echo found; exit 1\nfound\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, tmp_path, monkeypatch):
    from tfg_ir.text.parser import parse

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    runners = {
        "sh": run_commands,
        "console": run_transcript,
        "python": lambda code: exec(compile(code, page.name, "exec"), names),
        "mlir": parse,
    }
    text = page.read_text("utf-8")
    for language, code in BLOCK.findall(text):
        if language not in ("text", "json"):
            runners[language](code)
    assert not re.search(r"^    tfg", BLOCK.sub("", text), re.MULTILINE), (
        "fence it, so that it runs"
    )
    if any(lacks_graphviz(code) for language, code in BLOCK.findall(text) if language != "text"):
        pytest.skip("the other examples work; those that draw need Graphviz")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose)):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_generated_pages_are_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_docs.py"))
    for name in script["PAGES"]:
        # Releases of click wrap help differently.
        written, wanted = (ROOT / "docs" / name).read_text("utf-8"), script["page"](name)
        assert written.split() == wanted.split(), "run scripts/write_docs.py"


def test_the_python_examples_are_well_typed(tmp_path):
    """Each page becomes a module in which its examples keep their lines."""
    for page in PAGES:
        text, lines = page.read_text("utf-8"), []
        for block in BLOCK.finditer(text):
            if block[1] == "python":
                lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
                lines += block[2].splitlines()
        if lines:
            (tmp_path / f"{page.stem.replace('-', '_')}_md.py").write_text("\n".join(lines) + "\n")
    # From the root, so that the project's settings hold and its cache is used.
    command = [sys.executable, "-m", "mypy", "--strict", *map(str, tmp_path.glob("*.py"))]
    environment = {**os.environ, "MYPYPATH": str(ROOT / "src")}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
