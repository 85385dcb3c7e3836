"""Each `.mlir` and `.pbtxt` file under this folder is a test, run by its RUN lines."""

from pathlib import Path

import pytest
from support.lit import run_line, run_lines

ROOT = Path(__file__).parent
FILES = sorted(path for path in ROOT.rglob("*") if path.suffix in (".mlir", ".pbtxt"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_file(path, tmp_path):
    lines = run_lines(path)
    assert lines, "no RUN line"
    for line in lines:
        run_line(line, path, tmp_path)
