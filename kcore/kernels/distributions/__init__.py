"""Kernels between probability distributions."""
