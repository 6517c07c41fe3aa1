"""Code shared by the kernels that hold a generative model."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np

from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Parameter, same_value
from kcore._prepare.models import HiddenMarkov, Mixture, read_model
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore.kernels.base import Kernel
from kcore.kernels.latent.markov import MarkovView
from kcore.kernels.latent.mixture import MixtureView

#: The method of MarkovView or MixtureView that gives the features.
_Method = Literal["scores", "marginal_features", "posterior"]


class ModelParameter(Parameter):
    def check(self, subject: str, value: Any) -> None:
        read_model(subject, value)


class Alphabet(Parameter):
    def check(self, subject: str, value: Any) -> None:
        are_symbols = isinstance(value, Sequence | np.ndarray) and all(isinstance(each, Hashable) for each in value)
        if not are_symbols or len(set(value)) != len(value):
            raise ValueError(f"{subject} must be a string or list of distinct symbols, not {value!r}")


class OnModel(Kernel):
    """The model is stored as given, and read anew whenever the kernel is compiled."""

    model = ModelParameter(shapes_fit=True)
    alphabet = Alphabet(None, shapes_fit=True)

    def _read(self) -> Mixture | HiddenMarkov | None:
        """Return the checked model, or None for a function. It is read each time, since it may have been refitted."""
        name = type(self).__name__
        model = None if callable(self.model) else read_model(f"{name}'s model", self.model)
        if self.alphabet is None:
            return model
        if not isinstance(model, HiddenMarkov):
            raise ValueError(f"{name}'s alphabet is only for a hidden Markov model")
        if len(self.alphabet) != model.emissions.shape[1]:
            raise ValueError(
                f"{name}'s alphabet has {len(self.alphabet)} symbols, but the model emits {model.emissions.shape[1]}"
            )
        return model

    def _check_together(self) -> None:
        self._read()

    def __eq__(self, other: object) -> bool:
        """Compare the models' parameters, since other libraries' models compare by identity."""
        if not isinstance(other, OnModel) or type(other) is not type(self):
            return False
        return same_value(*(kernel.__dict__ | {"model": kernel._read() or kernel.model} for kernel in (self, other)))

    __hash__ = Kernel.__hash__


def seen_through(inputs: Inputs, model: Mixture | HiddenMarkov, alphabet: Any, method: _Method) -> Vectors:
    """Return each side's features under the model."""
    if isinstance(model, HiddenMarkov):
        return Vectors(*inputs.encoded(_of_sequences, model, alphabet, method))
    inputs.vectors()  # this checks X against Y, and settles the result's dtype
    x, y = (Encoding(_of_rows, sample, of_lead(sample), model, method) for sample in (inputs.x, inputs.y))
    return Vectors(x, y)


def _of_sequences(sample: Sample, model: HiddenMarkov, alphabet: Any, method: _Method) -> Points:
    return Points(getattr(MarkovView(model, alphabet, sample), method)())


def _of_rows(sample: Sample, lead: Sample, model: Mixture, method: _Method) -> Points:
    return Points(getattr(MixtureView(model, lead.labels, sample), method)())
