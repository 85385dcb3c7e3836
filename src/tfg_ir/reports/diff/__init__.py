"""What differs between two models, whatever the order and the encoding of their files."""

from tfg_ir.reports.diff.changes import Change
from tfg_ir.reports.diff.packages import compare_packages, compare_variables

__all__ = ["Change", "compare_packages", "compare_variables"]
