"""The table in docs/limits.md: what users bring is within the limits, and what is past them is refused.

Results too large for memory are in conformance/test_scale.py, and the limit on Paths' cycles in structured/.
"""

import itertools
import math
import tracemalloc
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from kcore import _machine
from kcore._kernel import parametrized
from kcore._prepare import decompositions
from kcore.kernels.random_walk import common_walks


def nested(wrap, depth):
    return reduce(lambda k, _: wrap(k), range(depth), kc.RBF(1))


def letters(alphabet, n, seed):
    return np.random.default_rng(seed).choice(np.frombuffer(alphabet, np.uint8), n).tobytes().decode()


def ring(n):
    step = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    return step + step.T


def on_threads(n):
    with kc.threads(n):
        return kc.Linear()([[1]])


def mixture(n):
    return {"weights": np.full(n, 1 / n), "means": np.zeros((n, 1)), "covariances": np.ones((n, 1, 1))}


@pytest.mark.parametrize(
    ("call", "limit", "expected"),
    [
        pytest.param(lambda n: kc.Polynomial(n, gamma=1, coef0=0)([[1]], [[-1]]), 10**6, 1, id="Polynomial"),
        pytest.param(lambda n: kc.ANOVA(degree=n)([[1]]), 10**6, 1, id="ANOVA"),
        pytest.param(lambda n: kc.Chebyshev(n)([[0]]), 1000, 501, id="Chebyshev"),
        pytest.param(lambda n: kc.GeneralizedChebyshev(n)([[0]]), 100, 51, id="GeneralizedChebyshev"),
        pytest.param(lambda n: kc.AllSubsets(degree=n)(np.ones((1, 130))), 128, math.comb(130, 2), id="AllSubsets"),
        pytest.param(lambda n: kc.Polynomial(n, gamma=1, coef0=0).features([[-1]]), 1000, 1, id="features' degree"),
        pytest.param(lambda n: kc.Linear().polynomial(np.ones(n))([[1]]), 10_000, 10_000, id="coefficients"),
        pytest.param(lambda n: kc.Spectrum(n)(["a" * 1002]), 1000, 9, id="Spectrum"),
        pytest.param(lambda n: kc.Subsequence(n, decay=1)(["a" * 257]), 256, 257**2, id="Subsequence"),
        pytest.param(lambda n: kc.WeisfeilerLehman(n)([[[0]]]), 1000, 1001, id="WeisfeilerLehman"),
        pytest.param(lambda n: nested(lambda k: k.centered_at(0), n)([[1]]), 6, 2 - 2 / math.e, id="centered_at"),
        pytest.param(on_threads, 1024, 1, id="threads"),
    ],
)
def test_at_a_limit_and_just_past_it(call, limit, expected):
    assert_allclose(call(limit), [[expected]], rtol=1e-10)
    with pytest.raises(ValueError, match=f"{limit:,}|{limit}"):
        call(limit + 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kc.AllSubsets().features(np.ones((1, 24))), "limit is 10,000,000.*nystrom"),
        (lambda: kc.Linear().series(lambda n: 1, 1)([[0.9999]]), "too slowly.*scale the kernel down"),
        (lambda: kc.Subsequence(201, decay=1e-10), "at least 1e-2000"),
        (lambda: kc.Subsequence(3)(["a" * 600_000]), r"3 x 600,000 x 600,000.*1e\+12.*Spectrum"),
        (lambda: kc.Subsequence(200)(["a" * 80_000], ["a"]), "200 x 80,000 x 80,000"),  # to find its scale
        (lambda: kc.GlobalAlignment(1)([[0], np.zeros(1_000_001)]), r"row 1 has 1,000,001 points.*1e\+12.*band"),
        (lambda: kc.GlobalAlignment()([[0, 1e200]]), "gamma that is not from 1e-280 to 1e280. Rescale"),
        (lambda: kc.Marginalized(mixture(65), joint=kc.TensorProduct(kc.RBF(), kc.RBF()))([[0]]), "limit is 64"),
    ],
    ids=["features", "series", "decay", "steps", "steps with itself", "alignment", "gamma", "states"],
)
def test_past_a_limit(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class TestExpressions:
    @pytest.mark.parametrize(
        "wrap",
        [
            lambda k: k**1,
            lambda k: k.on([0]),
            lambda k: kc.Sum(k, kc.Constant(1e-30)),
            lambda k: kc.Paths({(0, 1): k}, 0, 1),
            lambda k: kc.Convolution(lambda row: [(row,)], k),
        ],
        ids=["power", "on", "Sum", "Paths", "Convolution"],
    )
    def test_the_deepest_expression_needs_no_more_stack_than_python_has(self, wrap):
        k = nested(wrap, 64)
        K, gradient = k([[0], [1]], eval_gradient=True)
        assert K[0, 1] == pytest.approx(1 / math.e)
        assert gradient[0, 1].min() == pytest.approx(-1 / math.e)
        assert k.clone_with_theta(k.theta).explain() and "RBF" in repr(k)
        with pytest.raises(ValueError, match="64 deep"):
            wrap(k)

    def test_an_expression_that_doubles_is_refused_before_it_fills_the_memory(self):
        with pytest.raises(ValueError, match=r"100,000 kernels.*k \*\* 2"):
            kc.Sum(*[nested(lambda k: k * k + k, 4)] * 1000)

    @pytest.mark.parametrize(
        "build",
        [
            lambda parts: kc.Product(*parts),
            lambda parts: kc.Convolution(zip, parts),
            lambda parts: kc.Paths({(i, i + 1): part for i, part in enumerate(parts)}, 0, 1),
        ],
        ids=["Product", "Convolution", "Paths"],
    )
    def test_the_whole_counts_with_its_parts(self, build, monkeypatch):
        monkeypatch.setattr(parametrized, "MAX_KERNELS", 10)
        assert len(build([kc.RBF(1)] * 9).named("copied").get_params()) > 9
        with pytest.raises(ValueError, match="10 kernels"):
            build([kc.RBF(1)] * 10)

    def test_a_long_product_with_a_threshold(self):
        k = kc.Product(*[kc.Constant(1.001)] * 1000, kc.RBF(1))
        # 1.001^1000 / e is 0.9995
        assert [k.sparse([[0], [1], [3]], threshold=cut).nnz for cut in (0.999, 1)] == [5, 3]


class TestStrings:
    def test_genomes_take_memory_in_proportion(self):
        genome = letters(b"ACGT", 100_000, seed=0)
        other = genome[50_000:] + letters(b"ACGT", 50_000, seed=1)
        tracemalloc.start()
        try:
            value = kc.Spectrum(31)([genome], [other])[0, 0]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        left, right = (Counter(text[i : i + 31] for i in range(len(text) - 30)) for text in (genome, other))
        assert value == sum(count * right[word] for word, count in left.items())
        assert peak < 120 * 200_000

    def test_proteins_of_5000_letters(self):
        protein = letters(b"ACDEFGHIKLMNPQRSTVWY", 5000, seed=0)
        pairs, seen = Counter(), Counter()
        for letter in protein:
            pairs.update({first + letter: count for first, count in seen.items()})
            seen[letter] += 1
        assert kc.Subsequence(2, decay=1)([protein])[0, 0] == pytest.approx(sum(n * n for n in pairs.values()), 1e-12)

    @pytest.mark.parametrize("k", [kc.Spectrum(), kc.Subsequence()], ids=repr)
    def test_more_text_than_memory_holds(self, k, monkeypatch):
        monkeypatch.setattr(_machine, "usable_memory", lambda: 10**9)
        with pytest.raises(MemoryError, match=r"100,000,000 characters or tokens takes 4 GB.*fewer rows"):
            k(["a" * 100_000] * 1000)

    def test_long_substrings_need_more_memory(self, monkeypatch):
        monkeypatch.setattr(_machine, "usable_memory", lambda: 10**6)
        assert kc.Spectrum(2)(["ab" * 10_000])[0, 0] == 10_000**2 + 9999**2
        with pytest.raises(MemoryError, match=r"2\.4 MB"):
            kc.Spectrum(31)(["ab" * 10_000])

    def test_a_decomposition_that_never_ends(self, monkeypatch):
        monkeypatch.setattr(decompositions, "MAX_TUPLES", 100)
        k = kc.Convolution(lambda n: itertools.repeat((1,), n), kc.Linear())
        assert k([100])[0, 0] == 100**2
        with pytest.raises(ValueError, match="more than 100 tuples for X's row 1"):
            k([100, 2**60])


class TestGraphs:
    def test_graphs_of_thousands_of_vertices(self):
        # Every vertex of the product graph has four neighbours.
        assert kc.RandomWalk(0.1)([ring(2000)], [ring(1000)])[0, 0] == pytest.approx(2e6 / (1 - 0.4), 1e-12)

    @pytest.mark.parametrize("damping", [0.01, 0.24, 0.2499])
    def test_a_large_graph_at_any_distance_from_divergence(self, damping):
        assert kc.RandomWalk(damping)([ring(500)], [ring(3)])[0, 0] == pytest.approx(1500 / (1 - 4 * damping), 1e-10)

    @pytest.mark.parametrize("damping", [0.2501, 0.3, 1e300])
    def test_a_large_graph_that_diverges(self, damping):
        with pytest.raises(ValueError, match=r"damping=0\.2\d works"):
            kc.RandomWalk(damping)([ring(500)])

    def test_a_large_random_graph_is_not_factorised(self):
        """Its factors would be nearly dense. Every vertex has six edges, and three in the other graph."""
        n, rng = 20_000, np.random.default_rng(0)
        half = sum(sparse.csr_array((np.ones(n), (np.arange(n), rng.permutation(n)))) for _ in range(3))
        value = kc.RandomWalk(0.01)([half + half.T], [1 - np.eye(4)])[0, 0]
        assert value == pytest.approx(4 * n / (1 - 0.18), 1e-12)

    def test_a_series_that_converges_too_slowly(self, monkeypatch):
        monkeypatch.setattr(common_walks, "_MAX_STEPS", 100)
        cycle = np.roll(np.eye(3), 1, axis=0)
        assert kc.RandomWalk(0.5)([cycle])[0, 0] == pytest.approx(18)
        with pytest.raises(ValueError, match=r"100 steps.*Lower it"):
            kc.RandomWalk(0.99)([cycle])

    def test_graphs_too_large_to_compare(self):
        with pytest.raises(MemoryError, match=r"500,000 and 500,000 vertices takes 16\.0 TB"):
            kc.RandomWalk()([sparse.csr_array((500_000, 500_000))])

    def test_a_long_cycle_of_kernels_that_diverges(self):
        edges = {(i, (i + 1) % 1100): "step" for i in range(1100)}
        k = kc.Paths(edges, 0, 1, labels={"step": kc.Linear()})
        with pytest.raises(ValueError, match=r"row 1\..*damping=0\.88 works"):
            k([[0.5], [1.01]])
        assert k.set_params(damping=0.88)([[1.01]])[0, 0] == pytest.approx(0.88 * 1.01**2)


def test_sparse_rows_may_be_wider_than_32_bits():
    X = sparse.csr_array(([1.0, 2], [0, 2**33 - 1], [0, 1, 2]), (2, 2**33))
    assert_allclose(kc.RBF(1)(X), np.exp([[0, -5], [-5, 0]]))
