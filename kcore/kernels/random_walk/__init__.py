"""The geometric random-walk kernel between labelled graphs."""

from kcore.kernels.random_walk.kernel import RandomWalk

__all__ = ["RandomWalk"]
