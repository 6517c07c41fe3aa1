"""Kernels on strings."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.extmath import safe_sparse_dot

import kcore as kc
from bench.harness.targets import at_least, at_most
from tests.structured.test_spectrum import kernlab_error, promoter_errors
from tests.support.shared import load_reference


def random_strings(n, size, alphabet):
    return ["".join(row) for row in np.random.default_rng(0).choice(list(alphabet), (n, size))]


def test_kernlab(bench):
    cases = load_reference("kernlab_string")
    matched = sum(kernlab_error(case) < 1e-12 for case in cases)
    bench.figure("kernlab's string kernels: cases within 1e-12", matched, at_least(len(cases)))


def test_promoters(bench):
    bench.figure("promotergene, `Spectrum(6).normalized()`: leave-one-out errors of 106", promoter_errors(), at_most(1))


def numba_subsequence(length, decay):
    """The same programme, with the length a constant."""
    numba = pytest.importorskip("numba")
    from bench.peers.with_numba import symmetric

    @numba.njit(fastmath=True)
    def one_pair(s, t):
        above, along, corner, total = np.zeros((len(t), length - 1)), np.empty(length - 1), np.empty(length - 1), 0.0
        for token in s:
            along[:], corner[:] = 0.0, 0.0
            for j in range(len(t)):
                match, shorter = 1.0 * (token == t[j]), 1.0
                for level in range(length - 1):
                    along[level] = match * shorter + decay * along[level]
                    shorter, corner[level] = corner[level], above[j, level]
                    above[j, level] = along[level] + decay * corner[level]
                total += match * shorter
        return total * decay ** (2 * length)

    gram = symmetric(one_pair)

    def run(X):
        return gram(np.array(X).view(np.int32).reshape(len(X), -1))

    run(["abc", "abd"])
    return run


def test_subsequence(bench):
    X, k, peer = random_strings(500, 100, "acgt"), kc.Subsequence(3), numba_subsequence(3, 0.5)
    case = "`Subsequence(3)`, 500 strings of 100 characters"
    bench.speedup(case, lambda: k(X), {"Numba": lambda: peer(X)}, at_least(1.5, aim=6))


def test_spectrum(bench):
    X, k = random_strings(5000, 200, "acgt"), kc.Spectrum(5)

    def peer():
        counts = CountVectorizer(analyzer="char", ngram_range=(5, 5), lowercase=False, dtype=float).fit_transform(X)
        return safe_sparse_dot(counts, counts.T, dense_output=True)

    case = "`Spectrum(5)`, 5,000 DNA strings of 200"
    bench.speedup(case, lambda: k(X), {"CountVectorizer and a sparse product": peer}, at_least(2, aim=5))
