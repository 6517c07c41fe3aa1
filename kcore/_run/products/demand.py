"""What is asked of a strategy, and what it takes."""

from typing import NamedTuple


class Demand(NamedTuple):
    #: The error that each value may have, relative to the largest. 0 asks for the kernel's own accuracy.
    tol: float = 0.0
    #: How many products are expected to share the set-up.
    n_products: int = 1
    #: Whether it must evaluate every pair that can be non-zero, as a check of the other ways does.
    is_by_pairs: bool = False


class Cost(NamedTuple):
    """Rough nanoseconds on one thread."""

    setup: float = 0.0
    #: For each product, and for each of its vectors.
    fixed: float = 0.0
    per_vector: float = 0.0

    def of(self, n_vectors: int, n_products: int = 1) -> float:
        """For one of several products."""
        return self.setup / n_products + self.fixed + self.per_vector * n_vectors

    def __add__(self, other: "Cost") -> "Cost":  # type: ignore[override]
        return Cost(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))
