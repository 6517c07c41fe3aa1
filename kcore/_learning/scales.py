"""The one place that takes starting values and default bounds from the data: from its distances, and the size of y."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from kcore._kernel.parts import fit_on, parts_of
from kcore._kernel.units import LearnedParameter, PartInputs, learned_parameters
from kcore._learning.lengths import spacing_of, typical_length
from kcore._prepare.sample import Sample
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.arithmetic import Product, Sum
from kcore.kernels.combinators.columns import On
from kcore.kernels.combinators.sphere import OnSphere
from kcore.kernels.combinators.wrapper import Wrapper
from kcore.kernels.constant import Constant, White
from kcore.kernels.global_alignment import GlobalAlignment

_REACH = math.log(1e10)  # of the default bounds, on either side of the data's own scale
_LONGEST, _STEP, _MAX_STEPS = 2, 4, 6  # of the length scales that are tried, in typical distances
_FEW_FEATURES = 12
_UNIT_SPREADS = 0.15, 2  # these hold the standard deviations of standardised columns, and of those from 0 to 1
_NOISE = 0.1  # as a fraction of the targets' variance


class Scales(NamedTuple):
    """All are in terms of theta."""

    #: The values at which the kernel has the data's own scales.
    natural: np.ndarray
    #: Each has rows that are worth adding to `natural`. They change one part's length scales, or one parameter.
    scans: list[np.ndarray]
    #: The direction in which the whole kernel grows in proportion, or zeros if there is none.
    variance: np.ndarray
    #: The direction in which the noise does.
    noise: np.ndarray
    bounds: np.ndarray
    #: What takes each length scale from `natural` to the spacing of the rows. It is 0 for other entries.
    to_spacing: np.ndarray

    def is_flat_at(self, theta: np.ndarray) -> bool:
        """Whether a length scale is shorter than any that is tried, so that the kernel may see no two rows as alike."""
        return bool(((theta - self.natural - self.to_spacing) * self.to_spacing > 0).any())

    @classmethod
    def of(
        cls, kernel: Kernel, sample: Sample, sizes: tuple[float, float] | None = None, is_free: np.ndarray | None = None
    ) -> "Scales":
        """`sizes` are the targets' mean square and variance; without them the kernel keeps its own size.

        Entries of theta that aren't `is_free` stay as they are.
        """
        kernel, scans = copy.copy(kernel), []
        theta, inputs, every = kernel.theta, PartInputs(kernel, sample), learned_parameters(kernel)
        to_spacing, has_own_bounds = np.zeros(len(theta)), not all(each.has_default_bounds for each in every)
        bounds = kernel.bounds if has_own_bounds else np.empty((len(theta), 2))
        size, spread = sizes or [float(np.clip(inputs.mean_diagonal(kernel) or 1, 1e-100, 1e100))] * 2
        longest = _LONGEST * (size / spread) ** 0.25  # a variance that must cover y's mean goes with longer scales
        learned = [each for each in every if is_free is None or is_free[each.indices].any()]
        for each in learned:
            if each.length_power == 0:
                if isinstance(each.default, int | float) and each.default > 0:
                    theta[each.indices] = math.log(each.default)
            elif (points := inputs.scale_points(each.part)) is not None:
                values = _values_to_try(each, theta[each.indices], points, size, longest)
                theta[each.indices] = values[0]
                scans.append(np.zeros((len(values) - 1, len(theta))))
                scans[-1][:, each.indices] = values[1:] - values[0]
                if each.length_power and len(values) > 1:
                    shortest = np.min(scans[-1][:, each.indices] / each.length_power, axis=0)
                    to_spacing[each.indices] = each.length_power * shortest
        reach = _REACH + np.abs(np.vstack([np.zeros(len(theta)), *scans])).max(axis=0)
        for each in every:
            if not each.has_default_bounds:
                theta[each.indices] = theta[each.indices].clip(*bounds[each.indices].T)
        kernel.theta = theta
        variances = _Variances(learned, inputs, len(theta), _NOISE * spread)
        variances.resize(kernel, size)
        theta = kernel.theta
        for each in every:
            if each.has_default_bounds:
                ends = theta[each.indices, None] + reach[each.indices, None] * [-1, 1]
                bounds[each.indices] = np.minimum(ends, math.log(each.limit))
        scans = [scan for scan in scans if len(scan)]
        return cls(theta, scans, variances.direction(kernel), variances.noise, bounds, to_spacing)


def with_gammas(kernel: Kernel, sample: Sample, only_unscaled: bool = False) -> Kernel:
    """A copy in which each gamma of None has its default value, and so is in theta. On vectors that is 1 / n_features.

    With `only_unscaled`, it stays None on columns of about unit spread, which that value is made for.
    """
    parts = parts_of(kernel := copy.copy(kernel))
    if unset := [part for part in parts if getattr(part, "gamma", 1) is None]:
        inputs = PartInputs(kernel, sample)
        for part in filter(inputs.has, unset):
            if isinstance(part, GlobalAlignment):
                part.set_params(gamma=fit_on(part, inputs.sample(part), keeps_fits=True).gamma_)
                continue
            points, (low, high) = inputs.points(part), _UNIT_SPREADS
            spread = typical_length(points, False, not part.is_stationary()) / math.sqrt(2 * points.shape[1])
            if not (only_unscaled and low < spread < high):
                part.set_params(gamma=1 / points.shape[1])
    return kernel


def _values_to_try(
    parameter: LearnedParameter, given: np.ndarray, points: Any, size: float, longest: float
) -> np.ndarray:
    """A row of logarithms for the parameter's natural value, and one for each value to try."""
    part, power = parameter.part, parameter.length_power
    is_per_feature = np.size(part.get_params()[parameter.name]) == points.shape[1] > 1
    typical = typical_length(points, is_per_feature, power is not None and not part.is_stationary())
    spacing = spacing_of(points, typical)
    unit = np.log(typical[parameter.free]) if is_per_feature else np.full(len(given), np.log(typical))
    shortest = min(max(spacing, 1e-6), _LONGEST / _STEP)
    count = min(math.ceil(math.log(longest / shortest, _STEP)) + 1, _MAX_STEPS)
    lengths = unit + np.linspace(math.log(longest), math.log(shortest), count)[:, None]
    if power is None:  # it may be a variance, or any common power of a length
        return np.vstack([given, given, np.full(len(given), math.log(size)), *(p * lengths for p in (1, -1, 2, -2))])
    # The likelihood has a peak at each multiple of a period. No scan beats a period that the user had reason to give.
    if parameter.name == "period" and (unit + math.log(spacing) < given).all() and (given < unit + 3).all():
        return given[None]
    if is_per_feature and len(given) <= _FEW_FEATURES:  # a short scale in one feature is lost among all the others
        alone = np.where(np.eye(len(given)), math.log(0.3 / math.sqrt(len(given))), math.log(4 * longest))
        lengths = np.vstack([lengths, unit + alone])
    return power * np.vstack([unit, lengths])


class _Variances:
    """The learned values of `Constant` and `White`, which scale the terms that they are factors of."""

    def __init__(self, learned: list[LearnedParameter], inputs: PartInputs, n_dims: int, noise_variance: float) -> None:
        self.indices = {id(each.part): each.indices for each in learned if isinstance(each.part, Constant | White)}
        self.inputs, self.noise, self.noise_variance = inputs, np.zeros(n_dims), noise_variance

    def direction(self, part: Any) -> np.ndarray:
        found = np.zeros(len(self.noise))
        if isinstance(part, On | OnSphere):
            return self.direction(part.kernel)
        if isinstance(part, Sum):  # every term must grow
            terms = list(map(self.direction, part.kernels))
            return np.sum(terms, axis=0) if all(map(np.any, terms)) else found
        if isinstance(part, Product):  # one factor is enough
            return next(filter(np.any, map(self.direction, part.kernels)), found)
        found[self.indices.get(id(part), [])] = 1
        return found

    def resize(self, part: Any, wanted: float | None, noise: float | None = None) -> float:
        """Set the variances so that k(x, x) is near `wanted`, if they can, and return it. None leaves the choice."""
        noise = noise or (self.noise_variance if wanted else _NOISE)
        if id(part) in self.indices:
            if isinstance(part, White):
                part.noise, self.noise[self.indices[id(part)]] = noise, 1
            else:
                part.value = wanted or 1.0
        elif isinstance(part, On | OnSphere):
            return self.resize(part.kernel, wanted, noise)
        elif isinstance(part, Sum):
            fixed = [term for term in part.kernels if not self.direction(term).any()]
            size = sum(self.resize(term, wanted, noise) for term in fixed)
            if wanted is None and size:  # the other terms follow these
                wanted, noise = size, _NOISE * size
            others = [term for term in part.kernels if self.direction(term).any()]
            return size + sum(self.resize(term, (wanted or 1) / len(others), noise) for term in others)
        elif isinstance(part, Product):
            scaled = next((factor for factor in part.kernels if self.direction(factor).any()), None)
            size = math.prod(self.resize(factor, None) for factor in part.kernels if factor is not scaled)
            if scaled is None or not 1e-150 < size < 1e150:
                return size
            is_noise = any(isinstance(factor, White) for factor in part.kernels if factor is not scaled)
            return size * self.resize(scaled, (noise if is_noise else wanted or 1) / size, noise / size)
        elif isinstance(part, Wrapper):
            self.resize(part.kernel, None)
        return self.inputs.mean_diagonal(part) if self.inputs.has(part) else 1.0
