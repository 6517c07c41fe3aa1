"""What an approximation loses on the user's own data, and the lowest rank at which that is next to nothing.

Some rows are held out, and predicted twice: from the usual number of neighbours, and from several times as many. If
that changes nothing, the rows that the approximation passes over have nothing to add.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import Term
from kcore._kernel.parts import parts_of
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.covariance import Undefined
from kcore._solvers.gaussian_process.local import Kriged
from kcore._solvers.gaussian_process.low_rank import choose_landmarks
from kcore._solvers.gaussian_process.replicates import Observed
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.arithmetic import Product, Sum
from kcore.kernels.constant import Constant, White

#: A loss is a relative excess in the mean squared error against the field without its noise.
NEGLIGIBLE = 0.01
#: Beyond this, the approximate likelihood takes for noise what its neighbours miss, and the variances are too large.
LARGE = 0.08
#: Without room for the exact route, a loss up to this doesn't repay ever higher ranks that may not help either.
TOLERABLE = 0.5
_MORE_NEIGHBORS = 90
_SCATTERED = 48  # rows that are held out singly
#: Other rows lie in four gaps, each of this fraction of the rows. They stand for holes in maps, and for forecasts.
_GAP, _ROWS_PER_GAP = 0.05, 4
#: Those of the groups' losses. Predictions in gaps are rarer, and no choice of neighbours is perfect for them.
#: The last is that of the change in the means, which under a wrong kernel adds more than its square to the error.
_WEIGHTS = 1, 0.5, 0.5, 2
#: Of a sum with up to this many terms, one alone chooses the neighbours if that lowers the variances by this fraction.
_MAX_TERMS, _MIN_GAIN = 8, 0.02
_FIRST_RANK, _GROWTH = 128, 4


class Measured(NamedTuple):
    landmarks: np.ndarray
    term: Term
    loss: float
    #: For each group of the rows that were held out, the sum of the errors' variances.
    variances: np.ndarray


class HeldOut:
    """Scattered rows, rows in gaps within the data, and rows in gaps at its ends."""

    def __init__(
        self, observed: Observed, inference: Approximate, weights: np.ndarray | None = None, leniency: float = 1
    ) -> None:
        """The errors at a row count in proportion to its weight, and a loss is divided by the leniency."""
        self.covariance, (columns, coefficients) = observed.covariance, observed.observations
        self.targets = np.ascontiguousarray(columns[:, : coefficients.shape[1]])
        search, n_rows, rng = self.covariance.search, len(columns), np.random.default_rng(0)
        centers = list(rng.choice(n_rows, 2))
        for _ in range(2):
            centers.append(search.farthest(centers[-1]))
        gaps = search.around(np.array(centers), max(1, int(_GAP * n_rows)))
        inside = gaps[:, np.linspace(0, gaps.shape[1] // 2, _ROWS_PER_GAP).astype(int)].ravel()
        outside = np.delete(np.arange(n_rows), gaps.ravel())
        chances = None if weights is None else weights[outside] / weights[outside].sum()
        scattered = rng.choice(outside, min(_SCATTERED, 1 + n_rows // 8), replace=False, p=chances)
        self.rows = np.append(scattered, inside)
        self.weights, self.leniency = 1 if weights is None else weights[self.rows], leniency
        self.groups = np.repeat([0, 1, 2], [len(scattered), 2 * _ROWS_PER_GAP, 2 * _ROWS_PER_GAP])
        self._others = inference.without(np.append(scattered, gaps))

    def _predicted(self, **changes: Any) -> Kriged:
        return self._others.held_out(self.covariance, self.targets, self.rows, **changes)

    def _choose_term(self) -> None:
        """Once the low rank has a sum's smooth terms, the neighbours serve best if they go by the roughest alone."""
        terms = [(), *_terms(self.covariance.bound.kernel)]
        if 2 < len(terms) <= _MAX_TERMS:
            variances = {term: self._predicted(term=term).variances[self.groups == 0].sum() for term in terms}
            best = min(terms, key=variances.__getitem__)
            if variances[best] < (1 - _MIN_GAIN) * variances[self._others.rule.term]:
                self._others = self._others.by(term=best)

    def measure(self, rank: int) -> Measured:
        self._others.forget()
        self._others = self._others.with_landmarks(choose_landmarks(self.covariance, rank))
        if len(self._others.landmarks):
            self._choose_term()
        rule = self._others.rule
        usual, wide = self._predicted(), self._predicted(n_neighbors=rule.n_neighbors + _MORE_NEIGHBORS)
        changes, errors = (np.square(wide.means - each).mean(axis=1) for each in (usual.means, self.targets[self.rows]))
        every = usual.variances, wide.variances, self.covariance.noise_at(self.rows), changes, errors
        before, after, noise, changes, errors = (
            np.bincount(self.groups, self.weights * each.clip(min=0)) for each in every
        )
        # The kernel may be wrong about the errors' size. So the change in the means is also compared with the real
        # errors, or rather with their part that isn't noise. A gap has too few independent errors for that.
        with np.errstate(all="ignore"):
            losses = np.append(before / after - 1, changes[0] / errors[0] * (1 + noise[0] / after[0])) * _WEIGHTS
        return Measured(self._others.landmarks, rule.term, float(np.nan_to_num(losses).max()) / self.leniency, before)


def _terms(kernel: Kernel, place: Term = ()) -> list[Term]:
    """Those of a sum that tell rows apart."""
    if isinstance(kernel, Sum):
        return [term for index, part in enumerate(kernel.kernels) for term in _terms(part, (*place, index))]
    return [] if all(isinstance(part, Constant | White | Product) for part in parts_of(kernel)) else [place]


def ranks_between(low: int, high: int) -> list[int]:
    ranks = [low]
    while ranks[-1] < high:
        rank = max(_FIRST_RANK, _GROWTH * ranks[-1])
        ranks.append(high if 2 * rank > high else rank)
    return ranks


def lowest_rank(held_out: HeldOut, ranks: list[int], tolerable: float, advance: Callable[[int], object]) -> Measured:
    """The first of these ranks whose loss is negligible, or is tolerable while the next rank hardly helps.

    Failing that, it is the first that is as good as any.
    """
    tried: list[Measured] = []
    for rank in ranks:
        try:
            found = held_out.measure(rank)
        except Undefined:  # rounding can swamp what a high rank leaves of a kernel without noise
            if not rank:
                raise
            tried = tried or [held_out.measure(0)]
            break
        advance(1)
        if found.loss <= NEGLIGIBLE:
            return found
        if tried and tried[-1].loss <= tolerable and found.variances[0] > (1 - NEGLIGIBLE) * tried[-1].variances[0]:
            return tried[-1]
        tried.append(found)
        if len(found.landmarks) < rank:  # the kernel has no more to give
            break
    best = np.min([each.variances for each in tried], axis=0)
    return next((each for each in tried if (each.variances <= (1 + NEGLIGIBLE) * best).all()), tried[-1])
