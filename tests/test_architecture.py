"""The rules that docs/architecture.md states."""

import ast
import inspect
import pickle
import pickletools
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._core import native
from kcore._graph.codes import Op
from kcore._graph import ops, rules
from kcore._graph.graph import Graph
from kcore._graph.nodes import Operation
from kcore._graph.terms import SQUARED, TERMS, Term
from kcore._kernel.calls import Call
from kcore._kernel.compiler import Compiler
from kcore._prepare.side import Side
from kcore._run import dense
from kcore._run.plan import Plan
from kcore.kernels.vector import VectorKernel
from tests.frozen import snapshot
from tests.support.cases import ALL, each

PACKAGE = Path(kc.__file__).parent
#: Each imports only from those before it.
LAYERS = [
    *(
        "_lazy",
        "_chunks",
        "_progress",
        "_naming",
        "_warnings",
        "_migrations",
        "_core",
        "_machine",
        "_threads",
        "_graph",
        "_prepare",
        "_run",
        "_kernel",
        "kernels",
    ),
    *("_matrix", "_scales", "_learning", "_solvers", "pairwise", "plot", "sklearn", "dask", "torch"),
]
CLASSES = [value for value in snapshot.public_names().values() if inspect.isclass(value)]


def imported_layers(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Import):
            names += [each.name for each in node.names]
    return {[*name.split("."), "kcore"][1] for name in names if name.split(".")[0] == "kcore"}


def modules():
    """Each module's layer, by its path."""
    paths = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]
    assert len(paths) > 100 and any(len(path.relative_to(PACKAGE).parts) > 2 for path in paths)
    return {path: path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in paths}


def test_imports_point_one_way():
    for path, layer in modules().items():
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - ({"_run"} if layer == "kernels" else set())
        allowed |= {"_run", "kcore"} if path.parent.name == "kernels" and path.stem in ("base", "vector") else set()
        allowed |= {"_prepare", "_kernel"} if layer == "_migrations" else set()  # within a step, on opening a pickle
        assert imported_layers(path) <= allowed, path


def test_the_compiled_core_imports_no_other_layer():
    sources = [path for suffix in ("pyx", "pxd", "pxi", "tp") for path in PACKAGE.rglob(f"*.{suffix}")]
    statement = re.compile(r"^\s*(?:from|c?import) kcore\b\.?(\w*)", re.M)
    assert {layer for path in sources for layer in statement.findall(path.read_text("utf-8"))} == {"_core"}


def test_only_kernels_use_their_private_methods():
    private = {name for base in kc.Kernel.__mro__[:-1] for name in vars(base) if name[0] == "_" and name[1] != "_"}
    uses = [
        f"{path}:{node.lineno}: {node.attr}"
        for path, layer in modules().items()
        if layer not in ("_kernel", "kernels")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in private and getattr(node.value, "id", "") != "self"
    ]
    assert uses == []


@pytest.mark.parametrize("cls", CLASSES)
def test_a_class_has_its_source_and_pickles_by_its_public_name(cls):
    assert re.search(rf"^class {cls.__name__}\b", inspect.getsource(cls), re.M)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        stored = pickle.dumps(cls, protocol)
        (named,) = (text for _, text, _ in pickletools.genops(stored) if "kcore" in str(text))
        assert named.split()[0] in ("kcore", "kcore.sklearn", "kcore.torch")
        assert pickle.loads(stored) is cls


class Silent(VectorKernel):
    def _formula(self, vectors):
        return ops.exp(vectors.leaf(SQUARED), -0.01)


def test_a_kernel_that_says_nothing_claims_nothing_and_gets_plain_differences(expanding_early):
    k, X = Silent(), np.random.default_rng(0).normal(size=(200, 30))
    assert (k.definiteness(), k.is_stationary(), k.is_radial(), k.is_compact()) == ("unknown", False, False, False)
    assert_allclose(k(X), np.exp(-0.01 * cdist(X, X, "sqeuclidean")), atol=1e-14)
    (k + kc.RBF())(X)
    assert not expanding_early
    kc.RBF()(X)
    assert expanding_early
    assert pickle.loads(pickle.dumps(k)) == k


def test_every_build_of_the_loops_has_the_table_of_terms(instruction_set):
    for loops in native.selected_loops.values():
        assert list(loops.terms) == [term.name for term in TERMS]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda vectors: vectors.leaf(Term("NEW", "sum")), "no term NEW"),
        (lambda vectors: Operation(99, (vectors.leaf(SQUARED),)), "99"),
    ],
)
def test_an_unknown_code_fails_loudly(build, message):
    with mock.patch.object(Silent, "_formula", staticmethod(build)), pytest.raises(ValueError, match=message):
        Call(Compiler(Silent()), Call.of(kc.RBF(), [[1.0]]).pair).matrix()


def test_every_operation_states_its_derivative():
    of_two = {Op.MULTIPLY, Op.CLIP_PRODUCT, Op.DIVIDE}
    assert {*rules._OF_INPUT, *rules._OF_ARGUMENT, *rules._OF_TWO, *of_two, Op.CONSTANT, Op.UFUNC} == set(Op)


def test_equal_kernels_share_one_graph_for_each_form():
    def graph(gamma, X):
        return Call.of(2 * kc.RBF(gamma).on([0, 1]).normalized() + kc.Matern(), X).plan().graph

    X = np.random.default_rng(0).normal(size=(5, 3))
    assert graph([1, 2], X) is graph([1, 2], 7 * X[:2])
    others = graph([1, 3], X), graph([1, 2], X[:, :2]), graph([1, 2], X.astype(np.float32))
    assert len({graph([1, 2], X), *others}) == 4


@each(ALL)
def test_compiling_never_runs_the_engine(case):
    k, X = case.kernel(3), case.data(5, 3)
    with mock.patch.object(Graph, "program", None), mock.patch.object(Plan, "__init__", None):
        assert Call(Compiler(k), Call.of(k, X).pair).compiled(with_theta=True).graph.outputs


@each(ALL)
def test_any_rows_of_a_plan_can_be_taken(case):
    k, X, rows, columns = case.kernel(3), case.data(9, 3), np.array([7, 0, 7, 3]), np.array([1, 8, 3])
    plan, K = Call.of(k, X).plan(), k(X)
    with mock.patch.object(Side, "get", None):  # nothing is prepared again
        part = plan.take(rows, columns).take(slice(1, None), slice(None))
    assert_allclose(dense.dense(part), K[np.ix_(rows[1:], columns)], atol=1e-12 * max(1, abs(K).max()))
