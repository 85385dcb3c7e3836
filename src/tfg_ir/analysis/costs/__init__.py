"""What one run of a graph costs: parameters, floating-point operations and bytes."""

from tfg_ir.analysis.costs.estimate import Cost, Estimate, estimate

__all__ = ["Cost", "Estimate", "estimate"]
