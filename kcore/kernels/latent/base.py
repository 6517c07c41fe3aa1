"""What kernels that hold a model share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kcore._inputs.models import HiddenMarkov, Mixture, read_model
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan.points import Points
from kcore._plan.vectors import Vectors
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Parameter, same_value


class Model(Parameter):
    def check(self, subject: str, value: Any) -> None:
        read_model(subject, value)


class Alphabet(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, Sequence | np.ndarray) or len(set(value)) != len(value):
            raise ValueError(f"{subject} must be a string or list of distinct symbols, not {value!r}")


class OnModel(Kernel):
    """The model is stored as given, and read anew at each call."""

    model = Model(shapes_fit=True)
    alphabet = Alphabet(None, shapes_fit=True)

    def _read(self) -> Mixture | HiddenMarkov | None:
        """None for a function. The checks are repeated each time, since the user may have refitted the model."""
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
        """Other libraries' models compare by identity, so their parameters stand in for them."""
        if not isinstance(other, OnModel) or type(other) is not type(self):
            return False
        return same_value(*(kernel.__dict__ | {"model": kernel._read() or kernel.model} for kernel in (self, other)))

    __hash__ = Kernel.__hash__


def encoded(pair: Pair, encode: Callable[[Sample], np.ndarray]) -> Vectors:
    x = Points(encode(pair.x))
    return Vectors(x, x if pair.y is pair.x else Points(encode(pair.y)))
