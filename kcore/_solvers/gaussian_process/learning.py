"""Maximising Vecchia's likelihood, whose neighbours depend on the length scales that it learns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcore._bound import Among, Search
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gaussian_process.scoring import Optimum

_MAX_CHOICES = 6
_ROWS_PER_BAND = 1500
#: Neighbours are chosen again unless at least this fraction of them would stay the same.
_STAYING = 0.9
#: In log-likelihood. A gain this small moves no parameter by more than a fifth of its standard error.
_TOLERANCE = 0.02


class Learned(NamedTuple):
    optimum: Optimum
    neighborhoods: Neighborhoods
    #: The theta under which the neighbourhoods were chosen.
    chosen_at: np.ndarray


#: Maximises the likelihood on fixed neighbourhoods, from a theta and to a tolerance.
Maximizer = Callable[[Neighborhoods, np.ndarray, float], Optimum]


def sampled_neighborhoods(search: Search, count: int) -> Neighborhoods:
    """Those of a sample of the rows, in a random order. They give a cheap estimate of the likelihood."""
    shuffled = np.random.default_rng(0).permutation(search.shape[0])
    return Neighborhoods.of(search, count, shuffled, _ROWS_PER_BAND)


def learn(
    search_at: Callable[[np.ndarray], Search], theta: np.ndarray, count: int, maximize: Maximizer, is_sampled: bool
) -> Learned:
    """Maximise, and choose the neighbours again until they settle."""
    search, choose = search_at(theta), sampled_neighborhoods if is_sampled else Neighborhoods.of
    for _ in range(_MAX_CHOICES):
        chosen_at, neighborhoods = theta, choose(search, count)
        weight = max((band.weight for band in neighborhoods.bands), default=1)
        optimum = maximize(neighborhoods, theta, _TOLERANCE * weight)
        theta, search = optimum.theta, search_at(optimum.theta)
        if have_settled(search, neighborhoods):
            break
    return Learned(optimum, neighborhoods, chosen_at)


def have_settled(search: Search, neighborhoods: Neighborhoods) -> bool:
    """Whether this search would choose most of the neighbours again, by about 200 rows of the middle band."""
    order, _, bands = neighborhoods
    if not bands:
        return True
    rows, old, _ = bands[len(bands) // 2]
    some = slice(None, None, 1 + len(rows) // 200)
    places = np.argsort(order)[rows[some]]
    new = order[search.nearest(old.shape[1], Among(rows[some], order[: places.max()], limits=places))]
    both = np.sort(np.hstack([old[some], new]), axis=1)
    return bool((both[:, 1:] == both[:, :-1]).sum() >= _STAYING * new.size)
