"""Expected counts and scores under a hidden Markov model."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from kcore._core.sequences import Chain
from kcore._machine import require_memory
from kcore._prepare.libraries import is_array_like
from kcore._prepare.models import HiddenMarkov
from kcore._prepare.sample import Sample


class MarkovView:
    """The sequences of one argument, as the model sees them."""

    def __init__(self, model: HiddenMarkov, alphabet: Sequence[Hashable] | None, sample: Sample) -> None:
        sequences, chain, self.model = sample.objects(), Chain(*model), model
        n, n_symbols = len(sequences), model.emissions.shape[1]
        n_bytes = 16 * n * sum(array.size for array in model)
        require_memory(n_bytes, f"The expected counts of {n:,} sequences", "Use fewer rows, or a smaller model.")
        #: For each sequence, the expected counts that match each of the model's arrays.
        self.counts = starts, transitions, emissions = [np.zeros((n, *array.shape)) for array in model]
        self.lengths = np.zeros(n)
        codes = {symbol: code for code, symbol in enumerate(range(n_symbols) if alphabet is None else alphabet)}
        for row, sequence in enumerate(sequences):
            subject = f"{sample.name}'s row {row}"
            symbols = _encode(subject, sequence, codes, is_numbered=alphabet is None)
            position = chain.expect(symbols, starts[row], transitions[row], emissions[row])
            if position >= 0:
                raise ValueError(
                    f"{subject} has probability 0 under the model from position {position} on, so it has no "
                    "posterior. Smooth the model's zero probabilities."
                )
            self.lengths[row] = len(symbols)

    def marginal_features(self) -> np.ndarray:
        return _flat(self.counts[-1]) / np.maximum(self.lengths, 1)[:, None]

    def scores(self) -> np.ndarray:
        """Return the gradient of log p in each distribution's logits: the counts, minus what their total predicts."""
        pairs = zip(self.counts, self.model, strict=True)
        return np.hstack([_flat(counts - p * counts.sum(axis=-1, keepdims=True)) for counts, p in pairs])


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), np.prod(stack.shape[1:]))


def _encode(subject: str, sequence: Any, codes: dict[Any, int], is_numbered: bool) -> np.ndarray:
    if is_array_like(sequence) and not np.ma.isMaskedArray(sequence):
        sequence = np.asarray(sequence)
    if isinstance(sequence, np.ndarray):
        sequence = sequence[:, 0] if sequence.shape[1:] == (1,) else sequence  # a column, as hmmlearn has it
        is_codes = is_numbered and type(sequence) is np.ndarray and sequence.ndim == 1 and sequence.dtype.kind in "iu"
        if is_codes and sequence.min(initial=0) >= 0 and sequence.max(initial=0) < len(codes):
            return np.require(sequence, np.intp, ["C", "A"])
        sequence = sequence.tolist()
    if not isinstance(sequence, Sequence):
        raise TypeError(f"{subject} must be a sequence of symbols, not {sequence!r}. Pass a list of sequences.")
    try:
        return np.fromiter(map(codes.__getitem__, sequence), np.intp, len(sequence))
    except (KeyError, TypeError):
        at = next(i for i, symbol in enumerate(sequence) if not isinstance(symbol, Hashable) or symbol not in codes)
        numbers = f"0 to {len(codes) - 1}; to use other symbols, pass alphabet="
        known = numbers if is_numbered else "those of the alphabet"
        raise ValueError(f"{subject} has {sequence[at]!r} at position {at}, but the symbols are {known}") from None
