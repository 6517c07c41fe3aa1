"""The marginalized kernel."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from kcore._graph import ops
from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.nodes import Node
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs, inputs_on
from kcore._kernel.parameters import Parameter
from kcore._kernel.parametrized import as_part
from kcore._kernel.properties import PSD, UNKNOWN, Traits
from kcore._prepare.models import HiddenMarkov, Mixture, read_probabilities
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side
from kcore._prepare.tables import LazyTable
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.arithmetic import DirectSum, TensorProduct
from kcore.kernels.custom import Custom
from kcore.kernels.latent.base import ModelParameter, OnModel, seen_through
from kcore.kernels.part_sums import mean_within

MAX_JOINT_STATES = 64


class _ModelOrFunction(ModelParameter):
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
    """The marginalized kernel, which averages a joint kernel over the hidden states of a fitted model.

    `k(x, y)` is the sum of `p(h | x) p(g | y) joint((x, h), (y, g))` over all hidden states h and g. Without `joint`,
    it depends on the kind of model:

    - For a Gaussian mixture, it is the sum over h of `p(h | x) p(h | y) x' inverse(covariance_h) y`.
    - For a hidden Markov model, it is the dot product of the expected frequencies of (state, symbol) pairs.
    - For a posterior function, it is the sum over h of `p(h | x) p(h | y)`.

    Parameters
    ----------
    model : GaussianMixture, CategoricalHMM, dict or callable
        A model that is already fitted, or a function that takes X and returns `p(h | x)` with one column per state. A
        dict for a mixture has the keys `weights`, `means`, `covariances` and optionally `covariance_type`. One for a
        hidden Markov model has `start`, `transitions` and `emissions`.
    alphabet : str or list, optional
        A hidden Markov model's symbols, in the order of its emissions. The default is 0, 1, 2 and so on.
    joint : Kernel or callable, optional
        A kernel on tuples (rows, one-hot states), such as `TensorProduct(RBF(), Linear())`, or a function
        `joint(X_block, h, Y_block, g)` that returns a matrix, as for `Custom`. It can't be used with a hidden Markov
        model.

    Examples
    --------
    >>> model = {"start": [0.6, 0.4], "transitions": [[0.7, 0.3], [0.4, 0.6]], "emissions": [[0.9, 0.1], [0.2, 0.8]]}
    >>> Marginalized(model, alphabet="01")(["010"], ["11"]).round(6)
    array([[0.231351]])
    """

    model = _ModelOrFunction()
    joint = _Joint(None)

    def _check_together(self) -> None:
        if isinstance(self._read(), HiddenMarkov) and self.joint is not None:
            raise ValueError("Marginalized takes no joint kernel with a hidden Markov model, whose states are paths")

    def _traits(self, n_features: int | None) -> Traits:
        caveat = "it has its joint kernel's guarantee, and a plain function has none"
        if isinstance(self.joint, Kernel):  # each posterior sums to 1, so the conditional guarantees hold too
            return Traits(self.joint._traits(None).guarantees, caveat=caveat)
        return Traits(PSD if self.joint is None else UNKNOWN, caveat=caveat)

    def _parts(self) -> dict[str, Kernel]:
        return {"joint": self.joint} if isinstance(self.joint, Kernel) else {}

    def _parts_width(self, n_features: int | None) -> int | None:
        return None

    def _fit(self, inputs: Inputs) -> None:
        super()._fit(inputs)
        if isinstance(self.joint, Kernel):
            side, inputs = inputs.pair.x, inputs.seen_by(self)
            posterior = side.get(self._posteriors(inputs).x).values
            likeliest = np.eye(posterior.shape[1])[posterior.argmax(axis=1)]
            self.joint._fit(inputs_on(Side(_with_states(side.get(inputs.x), likeliest)), inputs.compilation.keeps_fits))

    def _build(self, inputs: Inputs) -> Node:
        model = self._read()
        if self.joint is not None:
            mean = reduce(ops.add, self._terms(inputs))
            return mean_within(mean, inputs, self.joint) if self._parts() else mean
        if model is None:
            features = self._posteriors(inputs)
        else:
            features = seen_through(inputs, model, self.alphabet, "marginal_features")
        # Except for a mixture, whose features include the points, the features are probabilities.
        return features.leaf(DOT) if isinstance(model, Mixture) else ops.clip(features.leaf(DOT), 0, 1)

    def _terms(self, inputs: Inputs) -> Iterator[Node]:
        """Yield the joint kernel for each pair of states, multiplied by the states' probabilities."""
        posteriors = self._posteriors(inputs)
        n_states = posteriors.n_features
        if n_states > MAX_JOINT_STATES:
            raise ValueError(
                f"the model has {n_states} states, but with a joint kernel the limit is {MAX_JOINT_STATES}, since that "
                "kernel is evaluated for every pair of states"
            )
        for h, g in product(range(n_states), repeat=2):
            if isinstance(self.joint, Kernel):
                x, y = Encoding(_in_state, inputs.x, h, n_states), Encoding(_in_state, inputs.y, g, n_states)
                joint = inputs.made(x, y).node(self.joint)
            else:
                joint = inputs.node(Custom(lambda X, Y, h=h, g=g: self.joint(X, h, Y, g)))
            yield ops.multiply(joint, posteriors.column(h).with_right(posteriors.column(g)).leaf(DOT))

    def _posteriors(self, inputs: Inputs) -> Vectors:
        model = self._read()
        if isinstance(model, Mixture):
            return replace(seen_through(inputs, model, None, "posterior"), n_features=len(model.weights))
        found = inputs.encoded(_called, of_lead(inputs.x), self.model)
        n_states = inputs.ask_sides(lambda pair: _count_states(*pair.read(found)))
        return Vectors(*found).through(_as_points, n_states, n_features=n_states)


def _called(sample: Sample, lead: Sample, function: Callable[[Any], Any]) -> np.ndarray | None:
    """Call the user's posterior function on a sample. Return None if the sample has no rows."""
    if not len(sample):
        return None
    if sample.is_column or sample.is_records:
        data: Any = sample.objects()
    elif sample.labels and lead.labels and sample.labels != lead.labels:
        raise ValueError(
            f"a posterior function gets tables as they are, so {sample.name} must have {lead.name}'s columns in "
            f"{lead.name}'s order, {lead.labels}, not {sample.labels}"
        )
    else:
        data = dict(sample.data) if isinstance(sample.data, LazyTable) else sample.data
    posterior = read_probabilities(f"Marginalized's posterior of {sample.name}", function(data), 2)
    if len(posterior) != len(sample):
        raise ValueError(f"Marginalized's posterior has {len(posterior)} rows for {sample.name}'s {len(sample)}")
    return posterior


def _count_states(*posteriors: np.ndarray | None) -> int:
    widths = [posterior.shape[1] for posterior in posteriors if posterior is not None] or [1]
    if widths[0] != widths[-1]:
        raise ValueError(f"Marginalized's posterior has {widths[0]} states for X but {widths[-1]} for Y")
    return widths[0]


def _as_points(posterior: np.ndarray | None, n_states: int) -> Points:
    return Points(np.empty((0, n_states)) if posterior is None else posterior)


def _in_state(sample: Sample, state: int, n_states: int) -> Sample:
    return _with_states(sample, np.tile(np.eye(n_states)[state], (len(sample), 1)))


def _with_states(sample: Sample, states: np.ndarray) -> Sample:
    both = Sample(sample.name, (sample.data, states))
    both.parts = [sample, Sample("the states", states)]
    return both
