import re
from importlib import import_module
from pathlib import Path

import pytest

from tfg_ir import limits

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\|.*\| ([\d,]+) ?(\w*) \|.*\| `([\w.]+)\.(\w+)` \|$", PAGE, re.MULTILINE)
UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30}


@pytest.mark.parametrize(("figure", "unit", "module", "name"), ROWS)
def test_a_figure_is_true(figure, unit, module, name):
    assert (
        getattr(import_module(f"tfg_ir.{module}"), name)
        == int(figure.replace(",", "")) * UNITS[unit]
    )


def test_every_row_is_checked_and_every_shared_limit_has_a_row():
    assert len(ROWS) == PAGE.count("\n| ") - 1
    listed = {name for _, _, module, name in ROWS if module == "limits"}
    assert listed == {name for name in vars(limits) if name.isupper()}
