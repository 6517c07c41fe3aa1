"""The tables and pictures of docs/kernels.md agree with the classes."""

import inspect
import re

import pytest

import kcore as kc
from docs.scripts import gallery
from kcore._kernel.parameters import PerFeature
from tests.support.cases import ALL
from tests.support.manual import KCORE, code, table

ON_VECTORS = table("kernels.md", "Kernels on vectors")
ON_OTHER_DATA = table("kernels.md", "Kernels on other data")
COMBINED = table("kernels.md", "Kernels made of kernels")

#: With the conformance cases, these meet each condition in the tables from both sides.
BORDERLINE = [
    *(kc.Wendland(dim=dim) for dim in (1, 2, 3)),
    *(kc.Askey(nu=nu) for nu in (1, 1.4, 1.5, 2)),
    *(kc.Polynomial(degree, coef0=coef0) for degree in (1, 2) for coef0 in (-0.1, 0)),
    *(kc.Constant(value) for value in (-0.1, 0)),
    *(kc.Custom(max, declared=declared) for declared in kc.Definiteness),
    *(kc.Radial(abs, declared=declared) for declared in kc.Definiteness),
    *(kc.Formula(max, declared=declared) for declared in kc.Definiteness),
    kc.Convolution("sum", kc.Power()),
    kc.Paths({(0, 1): kc.Power()}, 0, 1),
    kc.Marginalized(max, joint=kc.DirectSum(kc.Power(), kc.Linear())),
    kc.Marginalized(max, joint=max),
]


def class_of(row):
    return KCORE[code(row[0]).partition("(")[0]]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: class_of(row).__name__)


def test_every_kernel_has_one_row():
    public = [name for name, value in KCORE.items() if inspect.isclass(value) and kc.Kernel in value.__mro__[1:]]
    assert sorted(class_of(row).__name__ for row in ON_VECTORS + ON_OTHER_DATA + COMBINED) == sorted(public)


def test_every_kernel_with_a_shape_has_a_picture():
    drawn = {type(panel.kernel) for panel in gallery.PANELS}
    assert set(map(class_of, ON_VECTORS)) - drawn == {kc.Constant, kc.White}


@each(ON_VECTORS)
def test_parameters(row):
    cls = class_of(row)
    listed = (f"{name}{'*' * isinstance(each, PerFeature)}={each.default}" for name, each in cls._parameters.items())
    assert code(row[0]) == f"{cls.__name__}({', '.join(listed)})"


def stated(cell, k, d):
    """What a cell says of this kernel on d features: the first of its clauses that applies."""
    for clause in cell.split("; otherwise "):
        if clause == "as declared":
            return k.declared
        if clause == "as `joint`":
            return k.joint.definiteness() if isinstance(k.joint, kc.Kernel) else "unknown"
        verdict, condition = re.fullmatch(r"(PSD|CPD|none)(?: if (.*))?", clause).groups()
        if condition == "its parts are":
            applies = all(part.definiteness(d) == verdict.lower() for part in k._parts().values())
        else:
            applies = condition is None or eval(code(condition), k.get_params() | {"d": d})
        if applies and verdict != "none":
            return verdict.lower()
    return "unknown"


@pytest.fixture(scope="module")
def examples():
    return [case.kernel(3) for case in ALL] + BORDERLINE


@each(ON_VECTORS + ON_OTHER_DATA)
def test_definiteness(row, examples):
    kernels = [k for k in examples if type(k) is class_of(row)]
    assert kernels
    for k in kernels:
        for d in (1, 2, 3, 4):
            assert k.definiteness(d) == stated(row[2], k, d), (k, d)


@each(COMBINED)
def test_built_by(row):
    parts = {"k": kc.RBF(), "k1": kc.RBF(), "k2": kc.Linear()}
    numbers = {"columns": [0], "exponent": 2, "scale": 2, "coefficients": [1, 2], "radius": 2, "origin": [0]}
    built = eval(code(row[1]), KCORE | parts | numbers | {"coefficient": lambda n: 0.5**n})
    assert type(built) is class_of(row)
