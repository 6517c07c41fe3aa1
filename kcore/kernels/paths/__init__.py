"""Sums over the paths of a graph of kernels."""

from kcore.kernels.paths.kernel import Paths

__all__ = ["Paths"]
