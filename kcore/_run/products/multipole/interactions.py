"""Goes down the trees a level at a time, and chooses the cheapest accurate way to sum each pair of boxes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcore._core.boxes import ChildPairs, Kind
from kcore._core.multipole import Translations
from kcore._run.products.multipole import costs
from kcore._run.products.multipole.accuracy import Accuracy
from kcore._run.products.multipole.blocks import MAX_OFFSET, Block, Blocks, distinct_offsets, errors_at_zero
from kcore._run.products.multipole.chebyshev import basis_of
from kcore._run.products.multipole.tree import MAX_LEVELS, Boxes, Tree, corner_bits
from kcore._run.products.profiles import Profile
from kcore._threads import get_num_threads

#: For each target box its first pair; and for each pair its source box, and the number of its offset.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]

_NEVER = np.iinfo(np.int64).max
# These bound the memory, where a kernel is rough over a wide range of distances. What they stop is summed directly.
_MAX_OFFSETS = {1: 20_000, 2: 20_000, 3: 6_000}
_MAX_PAIRS_PER_POINT = 16
_PER_OFFSET = costs.SERIAL * 50_000


class Level(NamedTuple):
    targets: Boxes
    sources: Boxes
    far: Pairs
    translations: Translations
    #: The highest order among its blocks, or 0 without any.
    order: int
    near: Pairs
    #: For each target box, the number of pairs of points that are summed directly.
    near_work: np.ndarray
    far_cost: float


class Prices(NamedTuple):
    tol: float
    #: The nanoseconds for a pair of points that is summed directly.
    per_pair: float
    n_products: int


def levels_of(
    x: Tree, y: Tree, weights: np.ndarray, profile: Profile, accuracy: Accuracy, prices: Prices
) -> Iterator[Level]:
    n_axes, (tol, per_pair, n_products) = len(weights), prices
    basis = basis_of(n_axes, costs.max_order(n_axes, tol))
    diameter = math.hypot(*x.boxes.widths * weights)
    needles = profile.needles(4 * diameter**2, accuracy.squares)
    at_zero, _ = errors_at_zero(profile, basis.order, diameter / 2.0 ** np.arange(MAX_LEVELS + 1))
    open_pairs: Pairs = np.arange(2), np.zeros(1, np.int32), np.zeros(1, np.int32)
    offsets, table = _children_of(np.zeros((1, n_axes), int), np.ones(1, bool))
    usual_cost = costs.of_usual_translation(n_axes, tol)
    while len(open_pairs[1]):
        branching = _split(x, y, open_pairs)
        pairs = ChildPairs(x.boxes, y.boxes, open_pairs, table, get_num_threads)
        kinds = np.full(len(offsets), Kind.FAR, np.uint8)
        thresholds = np.full(len(offsets), int(usual_cost / 2 / per_pair))
        _, heavy, light = pairs.tally(kinds, thresholds)
        blocks = Blocks(profile, basis, offsets, x.boxes.widths * weights)
        fraction = (heavy + light).sum() / x.n_points / y.n_points
        is_negligible, is_smooth = blocks.survey(accuracy, needles, at_zero[x.depth], fraction)

        # A series is fitted only if it can save more time than that takes.
        savings = np.bincount(blocks.class_of, heavy * per_pair * n_products - _PER_OFFSET, len(is_smooth))
        is_tried = is_smooth & ~is_negligible & (savings > costs.of_fit(n_axes, basis.order))
        fits = blocks.fitted(np.flatnonzero(is_tried).tolist())
        own: list[Block | None] = [fits.get(index) for index in blocks.class_of]
        is_far = np.array([block is not None for block in own])
        block_costs = np.array([block.cost if block else 0 for block in own])
        usual_cost = float(block_costs[is_far].mean()) if is_far.any() else usual_cost
        is_split = (is_tried | ~is_smooth)[blocks.class_of] & ~is_far & (np.abs(offsets).max(axis=1) < MAX_OFFSET // 4)
        kinds = np.select([is_negligible[blocks.class_of], is_split], [Kind.DROPPED, Kind.SPLIT], Kind.FAR).astype("u1")
        thresholds = (np.where(is_split, branching * usual_cost, block_costs) / per_pair).astype(np.int64)
        thresholds[~is_far & ~is_split] = _NEVER

        n_heavy, heavy, _ = pairs.tally(kinds, thresholds)
        children, table = _children_of(offsets, is_split & (n_heavy > 0))
        is_too_much = n_heavy[is_split].sum() * branching > _MAX_PAIRS_PER_POINT * (x.n_points + y.n_points)
        is_too_little = 0 < heavy[is_split].sum() * per_pair * n_products < 2 * costs.PER_LEVEL
        if is_too_much or is_too_little or len(children) > _MAX_OFFSETS[n_axes]:
            thresholds[is_split] = _NEVER
            pairs.tally(kinds, thresholds)
        (far, open_pairs, near), near_work = pairs.listed()
        used = [block if count else None for block, count in zip(own, n_heavy, strict=True)]
        translations = Translations((block and blocks.turned(i, block) for i, block in enumerate(used)), len(used))
        order = max((block.order for block in used if block), default=0)
        yield Level(x.boxes, y.boxes, far, translations, order, near, near_work, float(n_heavy @ block_costs))
        offsets = children


def _split(x: Tree, y: Tree, pairs: Pairs) -> float:
    """Split the boxes of these pairs. Returns about how many pairs of children each pair has."""
    starts, sources, _ = pairs
    is_target = starts[1:] > starts[:-1]
    is_source = is_target if x is y else np.bincount(sources, minlength=len(y.boxes.counts)) > 0
    x.split(is_target)
    if y is not x:
        y.split(is_source)
    return max(2, len(x.boxes.counts) / is_target.sum()) * max(2, len(y.boxes.counts) / is_source.sum())


def _children_of(offsets: np.ndarray, is_split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets between the children, and their numbers by parents' offset, target's corner and source's corner."""
    bits = corner_bits(n_axes := offsets.shape[1])
    found = 2 * offsets[is_split, None, None] + bits - bits[:, None]
    children, numbers = distinct_offsets(found.reshape(-1, n_axes))
    table = np.zeros((len(offsets), len(bits), len(bits)), np.int32)
    table[is_split] = numbers.reshape(found.shape[:-1])
    return children, table
