"""Running graphs with the NumPy kernels."""

from tfg_ir.analysis.evaluation.evaluator import Evaluator
from tfg_ir.analysis.evaluation.state import State

__all__ = ["Evaluator", "State"]
