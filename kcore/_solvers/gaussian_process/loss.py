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
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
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
TOLERABLE = 0.25
_MORE_NEIGHBORS = 90
_SCATTERED = 48  # rows that are held out singly
#: Other rows lie in a few gaps, each of a fraction of the rows. They stand for forecasts, and for holes in maps.
_GAPS, _ROWS_PER_GAP, _GAP = 4, 4, 0.05
#: The weight of a loss in the gaps. Predictions there are rarer, and no choice of neighbours is perfect for them.
_GAP_WEIGHT = 0.5
#: Of a sum with up to this many terms, one alone chooses the neighbours if that lowers the variances by this fraction.
_MAX_TERMS, _MIN_GAIN = 8, 0.02
_FIRST_RANK, _GROWTH = 128, 4


class Measured(NamedTuple):
    inference: Approximate
    loss: float
    #: The mean variance of the errors, at the scattered rows and in the gaps.
    variances: np.ndarray


class HeldOut:
    def __init__(self, observed: Observed, theta: np.ndarray, order: np.ndarray) -> None:
        self.covariance, self.theta, n_rows, rng = observed.covariance, theta, len(order), np.random.default_rng(0)
        self.targets = np.ascontiguousarray(observed.observations.columns[:, : observed.observations.n_targets])
        gaps = self.covariance.search.around(rng.choice(n_rows, min(_GAPS, n_rows // 4)), max(1, int(_GAP * n_rows)))
        outside = np.delete(np.arange(n_rows), gaps.ravel())
        scattered = rng.choice(outside, min(_SCATTERED, 1 + n_rows // 8), replace=False)
        inside = gaps[:, np.linspace(0, gaps.shape[1] // 2, _ROWS_PER_GAP).astype(int)].ravel()
        self.rows, self.groups = np.append(scattered, inside), np.repeat([0, 1], [len(scattered), len(inside)])
        self.others = order[~np.isin(order, np.append(scattered, gaps))]

    def _predicted(self, inference: Approximate, **changes: Any) -> Kriged:
        rule = inference.rule._replace(order=self.others, **changes)
        return inference.held_out(self.covariance, self.targets, self.rows, rule)

    def by_best_term(self, inference: Approximate) -> Approximate:
        """Once the low rank has a sum's smooth terms, the neighbours serve best if they go by the roughest alone."""
        terms = [(), *_terms(self.covariance.bound.kernel)]
        if len(terms) <= 2 or len(terms) > _MAX_TERMS or not len(inference.landmarks):
            return inference
        variances = {term: self._predicted(inference, term=term).variances[self.groups == 0].sum() for term in terms}
        best = min(terms, key=variances.__getitem__)
        if variances[best] >= (1 - _MIN_GAIN) * variances[inference.rule.term]:
            return inference
        inference.forget()
        rule = inference.rule._replace(chosen_at=self.theta, term=best)
        return Approximate.by(rule, self.covariance, inference.landmarks)

    def measure(self, inference: Approximate) -> Measured:
        usual = self._predicted(inference)
        wide = self._predicted(inference, n_neighbors=inference.rule.n_neighbors + _MORE_NEIGHBORS)
        noise = self.covariance.noise_at(self.rows)
        changes, errors = (np.square(wide.means - each).mean(axis=1) for each in (usual.means, self.targets[self.rows]))
        before, after, noise, changes, errors = (
            np.bincount(self.groups, each.clip(min=0))
            for each in (usual.variances, wide.variances, noise, changes, errors)
        )
        # The kernel may be wrong about the errors' size. So the change in the means is also compared with the real
        # errors, or rather with their part that isn't noise.
        with np.errstate(all="ignore"):
            losses = np.nan_to_num(np.fmax(before / after - 1, changes / errors * (1 + noise / after)))
        return Measured(inference, float(max(losses * [1, _GAP_WEIGHT])), before)


def _terms(kernel: Kernel, place: Term = ()) -> list[Term]:
    """Those of a sum that tell rows apart."""
    if isinstance(kernel, Sum):
        return [term for index, part in enumerate(kernel.kernels) for term in _terms(part, (*place, index))]
    return [] if all(isinstance(part, Constant | White | Product) for part in parts_of(kernel)) else [place]


def at_rank(covariance: Covariance, inference: Approximate, rank: int) -> Approximate:
    # If all rows are each other's neighbours, nothing is left to approximate.
    return inference.with_landmarks(choose_landmarks(covariance, rank if inference.neighborhoods.bands else 0))


def ranks_between(low: int, high: int) -> list[int]:
    ranks = [low]
    while ranks[-1] < high:
        rank = max(_FIRST_RANK, _GROWTH * ranks[-1])
        ranks.append(high if 2 * rank > high else rank)
    return ranks


def lowest_rank(
    held_out: HeldOut, start: Approximate, ranks: list[int], tolerable: float, advance: Callable[[int], object]
) -> Measured:
    """The first of these ranks whose loss is negligible, or is tolerable while the next rank hardly helps.

    Failing that, it is the first that is as good as any.
    """
    tried: list[Measured] = []
    for rank in ranks:
        start.forget()
        try:
            start = held_out.by_best_term(at_rank(held_out.covariance, start, rank))
            found = held_out.measure(start)
        except Undefined:  # rounding can swamp what a high rank leaves of a kernel without noise
            if not rank:
                raise
            tried = tried or [held_out.measure(at_rank(held_out.covariance, start, 0))]
            break
        advance(1)
        if found.loss <= NEGLIGIBLE:
            return found
        if tried and tried[-1].loss <= tolerable and found.variances[0] > (1 - NEGLIGIBLE) * tried[-1].variances[0]:
            return tried[-1]
        tried.append(found)
        if len(start.landmarks) < rank:  # the kernel has no more to give
            break
    best = np.min([each.variances for each in tried], axis=0)
    return next((each for each in tried if (each.variances <= (1 + NEGLIGIBLE) * best).all()), tried[-1])
