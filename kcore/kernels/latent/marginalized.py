"""The marginalized kernel."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from kcore._core.codes import Term
from kcore._inputs.models import HiddenMarkov, Mixture, read_probabilities
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._inputs.tables import LazyTable
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.vectors import Vectors
from kcore.kernels import _sides
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Parameter
from kcore.kernels._parametrized import as_part
from kcore.kernels._part_sums import mean_within
from kcore.kernels._properties import PSD, UNKNOWN, Guarantees
from kcore.kernels.combinators import DirectSum, TensorProduct
from kcore.kernels.custom import Custom
from kcore.kernels.latent.base import Model, OnModel, encoded
from kcore.kernels.latent.markov import MarkovView
from kcore.kernels.latent.mixture import MixtureView

MAX_JOINT_STATES = 64


class _ModelOrFunction(Model):
    def check(self, subject: str, value: Any) -> None:
        if not callable(value):
            super().check(subject, value)


class _Joint(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if isinstance(value, Kernel):
            is_valid = any(isinstance(part, TensorProduct | DirectSum) for _, part in value._walk())
        else:
            is_valid = callable(value)
        if not is_valid:
            raise TypeError(
                f"{subject} must be a kernel on tuples (rows, one-hot states), such as TensorProduct(RBF(), Linear()), "
                f"or a function (X_block, state, Y_block, other_state), not {value!r}"
            )

    def __set__(self, kernel: Any, value: Any) -> None:
        super().__set__(kernel, as_part(self.name, value) if isinstance(value, Kernel) else value)


class Marginalized(OnModel):
    """k(x, y) = the sum over hidden states h and g of p(h | x) p(g | y) joint((x, h), (y, g)).

    Without `joint`, this is

    - for a Gaussian mixture, the sum over h of p(h | x) p(h | y) x' inverse(covariance_h) y;
    - for a hidden Markov model, the dot product of the expected frequencies of (state, symbol) pairs;
    - for a posterior function, the sum over h of p(h | x) p(h | y).

    Parameters
    ----------
    model : GaussianMixture, CategoricalHMM, dict or callable
        Already fitted. A dict has the keys weights, means, covariances and optionally covariance_type; or start,
        transitions and emissions. A function takes X and returns p(h | x), with one column a state.
    alphabet : str or list, optional
        A hidden Markov model's symbols, in the order of its emissions. The default is 0, 1, 2 and so on.
    joint : Kernel or callable, optional
        A kernel on tuples (rows, one-hot states), such as ``TensorProduct(RBF(), Linear())``; or a function
        ``joint(X_block, h, Y_block, g)`` that returns a matrix, as for `Custom`. Not for hidden Markov models.

    Examples
    --------
    >>> model = {"start": [0.6, 0.4], "transitions": [[0.7, 0.3], [0.4, 0.6]], "emissions": [[0.9, 0.1], [0.2, 0.8]]}
    >>> Marginalized(model, alphabet="01")(["010"], ["11"]).round(6)
    array([[0.231351]])
    """

    model = _ModelOrFunction()
    joint = _Joint(None)

    _caveat = "it has its joint kernel's guarantee, and a plain function has none"

    def _check_together(self) -> None:
        if isinstance(self._read(), HiddenMarkov) and self.joint is not None:
            raise ValueError("Marginalized takes no joint kernel with a hidden Markov model, whose states are paths")

    def _parts(self) -> dict[str, Kernel]:
        return {"joint": self.joint} if isinstance(self.joint, Kernel) else {}

    def _guarantees(self, n_features: int | None) -> Guarantees:
        # Each posterior sums to 1, so averaging keeps the conditional guarantees too.
        if isinstance(self.joint, Kernel):
            return self.joint._guarantees(None)
        return PSD if self.joint is None else UNKNOWN

    def _parts_width(self, n_features: int | None) -> int | None:
        return None

    def _fit(self, pair: Pair) -> None:
        if isinstance(self.joint, Kernel):
            posterior = self._posteriors(pair).x.values
            sample = _with_states(pair.x, np.eye(posterior.shape[1])[posterior.argmax(axis=1)])
            self.joint._fit(Pair(sample, sample, is_one_sample=True))

    def _lower(self, pair: Pair) -> Node:
        model = self._read()
        if self.joint is not None:
            mean = self._averaged(pair, lambda kernel, inner: [kernel._node(inner)])[0]
            return mean_within(mean, self.joint._range(None)) if self._parts() else mean
        if isinstance(model, HiddenMarkov):
            features = encoded(pair, lambda sample: MarkovView(model, self.alphabet, pair, sample).marginal_features())
        elif isinstance(model, Mixture):
            features = encoded(pair, lambda sample: MixtureView(model, pair, sample).marginal_features())
        else:
            features = self._posteriors(pair)
        # Without a mixture's points, the features are probabilities.
        return features.leaf(Term.DOT) if isinstance(model, Mixture) else ops.clip(features.leaf(Term.DOT), 0, 1)

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        return self._averaged(pair, lambda kernel, inner: kernel._gradient(inner)) if self._parts() else []

    def _averaged(self, pair: Pair, lower: Callable[[Kernel, Pair], list[Node]]) -> list[Node]:
        terms = [
            [ops.multiply(node, weight) for node in lower(kernel, inner)]
            for weight, kernel, inner in self._state_pairs(pair)
        ]
        return [reduce(ops.add, each) for each in zip(*terms, strict=True)]

    def _state_pairs(self, pair: Pair) -> Iterator[tuple[Node, Kernel, Pair]]:
        """For each two states: their probability, the joint kernel, and its input."""
        posteriors = self._posteriors(pair)
        n_states = posteriors.n_features
        if n_states > MAX_JOINT_STATES:
            raise ValueError(
                f"a joint kernel is evaluated for every two states, so the limit is {MAX_JOINT_STATES}, not {n_states}"
            )
        completed = {
            sample: [_with_states(sample, np.tile(state, (len(sample), 1))) for state in np.eye(n_states)]
            for sample in {pair.x, pair.y}
        }
        for h, g in product(range(n_states), repeat=2):
            weight = _sides.row_times_column(posteriors.x.values[:, h], posteriors.y.values[:, g])
            if isinstance(self.joint, Kernel):
                inner = Pair(completed[pair.x][h], completed[pair.y][g], pair.is_one_sample, pair.is_paired)
                yield weight, self.joint, inner
            else:
                yield weight, Custom(lambda X, Y, h=h, g=g: self.joint(X, h, Y, g)), pair

    def _posteriors(self, pair: Pair) -> Vectors:
        model = self._read()
        if isinstance(model, Mixture):
            return encoded(pair, lambda sample: MixtureView(model, pair, sample).posterior)
        found = {sample: self._call_posterior(pair, sample) for sample in dict.fromkeys(pair.samples()) if len(sample)}
        widths = [posterior.shape[1] for posterior in found.values()] or [1]
        if widths[0] != widths[-1]:
            raise ValueError(f"Marginalized's posterior has {widths[0]} states for X but {widths[-1]} for Y")
        return encoded(pair, lambda sample: found.get(sample, np.empty((0, widths[0]))))

    def _call_posterior(self, pair: Pair, sample: Sample) -> np.ndarray:
        if sample.is_column or sample.is_records:
            data: Any = sample.objects()
        elif sample.labels and pair.labels and sample.labels != pair.labels:
            raise ValueError(
                f"a posterior function gets tables as they are, so {sample.name} must have X's columns in X's order, "
                f"{pair.labels}, not {sample.labels}"
            )
        else:
            data = dict(sample.data) if isinstance(sample.data, LazyTable) else sample.data
        posterior = read_probabilities(f"Marginalized's posterior of {sample.name}", self.model(data), 2)
        if len(posterior) != len(sample):
            raise ValueError(f"Marginalized's posterior has {len(posterior)} rows for {sample.name}'s {len(sample)}")
        return posterior


def _with_states(sample: Sample, states: np.ndarray) -> Sample:
    both = Sample(sample.name, (sample.data, states))
    both.parts = [sample, Sample("the states", states)]
    return both
