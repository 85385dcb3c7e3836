"""What each pure op computes, in NumPy and as TensorFlow computes it on a CPU."""

from tfg_ir.ops.kernels.engine import BoundKernel, evaluate, has_kernel

__all__ = ["BoundKernel", "evaluate", "has_kernel"]
