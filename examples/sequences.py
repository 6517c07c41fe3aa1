"""Find a motif in simulated DNA. Where the motif has gaps, subsequences see more of it than substrings do."""

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import kcore as kc

BASES = list("acgt")
MOTIF = "ttgacatataat"


def simulate(rng: np.random.Generator, has_motif: bool) -> str:
    bases = rng.choice(BASES, 40)
    if has_motif:
        positions = rng.integers(12) + np.cumsum(rng.integers(1, 3, len(MOTIF)))
        bases[positions] = list(MOTIF)
    return "".join(bases)


def main() -> None:
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2 == 0
    sequences = [simulate(rng, label) for label in labels]
    for kernel in kc.Spectrum(3), kc.Spectrum(6), kc.Subsequence(6, decay=0.7):
        K = kernel.normalized()(sequences)
        accuracy = cross_val_score(SVC(kernel="precomputed"), K, labels).mean()
        print(f"{kernel!r:36} accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
