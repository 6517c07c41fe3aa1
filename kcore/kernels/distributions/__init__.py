"""Kernels between probability distributions."""

from kcore.kernels.distributions.jensen_shannon import JensenShannon
from kcore.kernels.distributions.product import ProbabilityProduct

__all__ = ["JensenShannon", "ProbabilityProduct"]
