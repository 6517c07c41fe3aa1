"""The rules that docs/architecture.md states."""

import ast
import inspect
import pickle
import pickletools
import re
from functools import partial
from pathlib import Path
from types import FunctionType
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._bound import BoundKernel
from kcore._core import cpu
from kcore._core.engine import Program
from kcore._graph import ops, rules
from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import Encoding
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._graph.terms import SQUARED, TERMS, Term
from kcore._graph.vectors import Vectors
from kcore._kernel.compiler import Compiler, Request
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._run import dense
from kcore._run.plan import Plan
from kcore.kernels.vector import VectorKernel
from tests.frozen import snapshot
from tests.support.cases import ALL, each
from tests.support.plans import plan_of

PACKAGE = Path(kc.__file__).parent
#: Each imports only from those before it.
LAYERS = ["_lazy", "_chunks", "_progress", "_naming", "_warnings", "_migrations", "_system", "_core", "_machine"]
LAYERS += ["_threads", "_blas", "_graph", "_prepare", "_run", "_kernel", "_bound", "kernels"]
ABOVE = ["_matrix", "_scales", "_learning", "_solvers", "scipy", "pairwise", "plot", "dask", "sklearn", "torch"]
LAYERS += ABOVE
#: What the layers above may not import. They see all this through the names of `kcore._bound`.
ENGINE = re.compile(
    r"kcore\.(_graph|_run|_bound\.\w+\.|_prepare\.(side|points|support\.(?!sample_))"
    r"|_kernel\.(compiler|inputs|sides|distances|tabulated)|_core\.(engine|sinks|sparse|search|conditionals))"
)
CLASSES = [value for value in snapshot.public_names().values() if inspect.isclass(value)]


def imported_names(path):
    """Those that are imported when it runs."""
    names = []
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Import):
            names += [each.name for each in node.names]
    return names


def imported_layers(path):
    return {[*name.split("."), "kcore"][1] for name in imported_names(path) if name.split(".")[0] == "kcore"}


def modules():
    """Each module's layer, by its path."""
    paths = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]
    assert len(paths) > 100 and any(len(path.relative_to(PACKAGE).parts) > 2 for path in paths)
    return {path: path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in paths}


def test_imports_point_one_way():
    for path, layer in modules().items():
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - ({"_run"} if layer == "kernels" else set())
        allowed |= {"kcore"} if path == PACKAGE / "kernels" / "base.py" else set()  # its subclasses, by their names
        allowed |= {"_prepare", "_kernel"} if layer == "_migrations" else set()  # within a step, on opening a pickle
        assert imported_layers(path) <= allowed, path


def test_solvers_estimators_and_integrations_see_only_the_bound_kernel():
    paths = [path for path, layer in modules().items() if layer in ABOVE]
    assert any(path.parent.name == "gaussian_process" for path in paths) and ENGINE.match("kcore._run.plan.Plan")
    assert [(path, name) for path in paths for name in imported_names(path) if ENGINE.match(name)] == []


def test_the_graph_imports_nothing_that_is_compiled():
    for path in (PACKAGE / "_graph").glob("*.py"):
        assert imported_layers(path) <= {"_graph", "_lazy", "_system"}, path


def test_the_compiled_core_imports_no_other_layer():
    sources = [path for suffix in ("pyx", "pxd", "pxi", "tp") for path in PACKAGE.rglob(f"*.{suffix}")]
    statement = re.compile(r"^\s*(?:from|c?import) kcore\b\.?(\w*)", re.M)
    assert {layer for path in sources for layer in statement.findall(path.read_text("utf-8"))} == {"_core", "_system"}


def test_the_layers_above_use_no_private_method_of_a_kernel():
    private = {name for base in kc.Kernel.__mro__[:-1] for name in vars(base) if name[0] == "_" and name[1] != "_"}
    private |= {
        name for name in (*vars(BoundKernel), *vars(BoundKernel.of(kc.RBF(), [[1]]))) if re.match("_[a-z]", name)
    }
    uses = [
        f"{path}:{node.lineno}: {node.attr}"
        for path, layer in modules().items()
        if layer in ABOVE
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in private and getattr(node.value, "id", "") != "self"
    ]
    assert uses == []


@pytest.mark.parametrize("cls", CLASSES)
def test_a_class_pickles_by_its_public_name(cls):
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        stored = pickle.dumps(cls, protocol)
        (named,) = (text for _, text, _ in pickletools.genops(stored) if "kcore" in str(text))
        assert named.split()[0] in ("kcore", "kcore.scipy", "kcore.sklearn", "kcore.torch")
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
    for loops in cpu.selected_loops.values():
        assert list(loops.terms) == [term.name for term in TERMS]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda vectors: vectors.leaf(Term("NEW", "sum")), "no term NEW"),
        (lambda vectors: ops.apply(99, (vectors.leaf(SQUARED),)), "99"),
    ],
)
def test_an_unknown_code_fails_loudly(build, message):
    with mock.patch.object(Silent, "_formula", staticmethod(build)), pytest.raises(ValueError, match=message):
        BoundKernel(Compiler(Silent()), Pair.of([[1.0]])).dense()


def test_every_operation_states_its_derivative():
    of_two = {Op.MULTIPLY, Op.CLIP_PRODUCT, Op.DIVIDE}
    assert {*rules._OF_INPUT, *rules._OF_ARGUMENT, *rules._OF_TWO, *of_two, Op.CONSTANT, Op.UFUNC} == set(Op)


def test_equal_kernels_share_one_graph_for_each_form():
    def graph(gamma, X):
        return plan_of(2 * kc.RBF(gamma).on([0, 1]).normalized() + kc.Matern(), X).graph

    X = np.random.default_rng(0).normal(size=(5, 3))
    assert graph([1, 2], X) is graph([1, 2], 7 * X[:2])
    others = graph([1, 3], X), graph([1, 2], X[:, :2]), graph([1, 2], X.astype(np.float32))
    assert len({graph([1, 2], X), *others}) == 4


def held_by(graph):
    """All that a graph refers to, short of the insides of kernels and functions."""
    waiting, seen = [graph], {}
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Graph | Node | Vectors):
            waiting += vars(item).values()
        elif isinstance(item, Encoding | Coefficient):
            waiting += [item.function, item.arguments] if isinstance(item, Encoding) else [item.recipe]
        elif isinstance(item, partial):
            waiting += [item.func, item.args]
        elif isinstance(item, list | tuple | dict):
            waiting += item.values() if isinstance(item, dict) else item
    return list(seen.values())


@each(ALL)
def test_a_graph_is_plain_data_and_compiling_runs_nothing(case):
    k, X = case.kernel(3), case.data(5, 3)
    with mock.patch.object(Plan, "__init__", None):
        compiled = (compiler := Compiler(k)).compiled(Pair.of(X), Request(with_theta=True))
    BoundKernel(compiler, Pair.of(X), Request(with_theta=True)).dense_with_gradient(None, False)
    held = held_by(compiled.graph)
    assert not [each for each in held if isinstance(each, Program | Plan | Side | Sample | Points)]
    functions = [each for each in held if isinstance(each, FunctionType) and each.__module__.startswith("kcore")]
    assert not [each for each in functions if each.__closure__ and "__wrapped__" not in vars(each)]


@each(ALL)
def test_any_rows_of_a_plan_can_be_taken(case):
    k, X, rows, columns = case.kernel(3), case.data(9, 3), np.array([7, 0, 7, 3]), np.array([1, 8, 3])
    plan, K = plan_of(k, X), k(X)
    with mock.patch.object(Side, "get", None):  # nothing is prepared again
        part = plan.take(rows, columns).take(slice(1, None), slice(None))
    assert_allclose(dense.dense(part), K[np.ix_(rows[1:], columns)], atol=1e-12 * max(1, abs(K).max()))
