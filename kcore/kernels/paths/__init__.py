"""Sums over the paths of a graph of kernels."""
