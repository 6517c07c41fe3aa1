"""Compiles a kernel to a graph, once for each form of the arguments. Equal kernels share one Compiler."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from kcore._graph import precision
from kcore._graph.coefficients import Guards
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._kernel.definition import Definition
from kcore._kernel.inputs import Compilation, Inputs, Question
from kcore._kernel.parametrized import Parametrized
from kcore._lazy import Cache, lazy
from kcore._prepare.copies import copied
from kcore._prepare.side import Pair
from kcore._run.plan import Plan

#: What a call computes, such as values or distances: a function from a kernel and its inputs to the output nodes.
Purpose = Callable[[Any, Inputs], list[Node]]

_CACHED_FORMS = 8
_MAX_NUMBERS = 20_000  # in a parameter of a cached kernel
_MAX_CACHED_WIDTH = 1 << 17  # a graph may hold a weight for each feature
_ATOMS = frozenset({float, int, bool, str, type(None)})
_compilers: "Cache[Compiler]" = Cache(128)


def values(kernel: Definition, inputs: Inputs) -> list[Node]:
    return [inputs.node(kernel)]


class Request(NamedTuple):
    """Which graph of a kernel is wanted."""

    purpose: Purpose = values
    stays_single: bool = True
    #: Whether it has derivatives in theta, and whether its coefficients can be filled in for other values of that.
    with_theta: bool = False
    serves_any_theta: bool = False
    #: Whether it will be differentiated in the points.
    with_points: bool = False


class Compiled(NamedTuple):
    graph: Graph
    dtype: np.dtype
    #: What the graph assumes about the arguments. It can be reused for any call that gives the same answers.
    answers: list[tuple[Question, Any]]
    guards: Guards
    #: The most features that any vector kernel met.
    width: int

    def plan_on(self, pair: Pair) -> Plan:
        return Plan(self.graph.resolved(pair), pair, self.dtype)


class Compiler:
    """Makes and keeps the graphs of one kernel, which must not change afterwards."""

    def __init__(self, kernel: Definition, is_reused: bool = False) -> None:
        self.kernel, self.is_reused = kernel, is_reused
        self._forms: dict[Hashable, list[Compiled]] = {}
        #: For the quick path, which fills it.
        self.shortcuts: Cache[Any] = Cache(_CACHED_FORMS)

    @staticmethod
    def of(kernel: Definition) -> "Compiler":
        key = fingerprint(kernel)
        if key is None:
            return Compiler(kernel)
        return _compilers.get(key) or _compilers.keep(key, Compiler(copied(kernel), is_reused=True))

    def compiled(self, pair: Pair, request: Request) -> Compiled:
        known = self._forms.get((request, pair.is_one_sample), [])
        for compiled in known:
            if all(question(pair) == answer for question, answer in compiled.answers):
                return compiled
        compiled = self._compile(pair, request)
        if not self.is_reused or compiled.width <= _MAX_CACHED_WIDTH or pair.x.lead is not pair.x:
            self._forms[request, pair.is_one_sample] = [compiled, *known[: _CACHED_FORMS - 1]]
        return compiled

    def _compile(self, pair: Pair, request: Request) -> Compiled:
        indices = self.kernel._theta_indices() if request.with_theta else {}
        guards: Guards | None = {} if request.serves_any_theta else None
        compilation = Compilation(pair, request.stays_single, indices, guards, with_points=request.with_points)
        inputs = Inputs(compilation, pair.is_one_sample)
        outputs = request.purpose(self.kernel, inputs)
        inputs.check_rows()
        if len(compilation.reads) > 1:  # some parts read float32 and others didn't, so all must read float64
            again = self._compile(pair, request._replace(stays_single=False))
            return again._replace(answers=compilation.answers + again.answers)
        dtype = precision.DTYPES[precision.DOUBLE if False in compilation.reads else precision.SINGLE]
        return Compiled(Graph(outputs), dtype, compilation.answers, guards or {}, compilation.width)

    @lazy
    def learned(self) -> np.ndarray:
        """The values of the learned parameters."""
        return self.kernel._learned_values()

    @lazy
    def theta(self) -> np.ndarray:
        return np.log(self.learned)

    @lazy
    def limits(self) -> np.ndarray | None:
        """The largest value that each learned parameter accepts, or None if any finite value will do."""
        parts = [
            (part._all_parameters()[name], free) for _, part in self.kernel._walk() for name, free in part._own_theta()
        ]
        limits = np.array([parameter.highest for parameter, free in parts for _ in free])
        return limits if (limits < 1e300).any() else None

    def mutable_parameters(self, kernel: Definition) -> dict[str, Any]:
        """The parameters of an equal kernel that may hold arrays, each under its description."""
        return {f"the kernel's {key}": each for key, each in kernel.get_params().items()} if self._has_arrays else {}

    @lazy
    def _has_arrays(self) -> bool:
        settings = self.kernel.get_params().values()
        return not all(type(each) in _ATOMS or isinstance(each, Parametrized) for each in settings)


def fingerprint(kernel: Any, base: type | tuple[type, ...] = Parametrized) -> Hashable | None:
    """A key that is equal for equal kernels, whose parts are instances of `base`, or None if there is none."""
    try:
        return _key(kernel, base)
    except _NotPlain:
        return None


class _NotPlain(Exception):
    """The kernel can't be cached: a function or model may change unseen, and a large fit is too slow to compare."""


def _key(value: Any, base: type | tuple[type, ...]) -> Any:
    """It holds arrays' current values, since users may change them."""
    kind = type(value)
    if isinstance(value, base):
        state = value.__dict__
        if _ATOMS.issuperset(map(type, state.values())):
            return kind, *state.items()
        if type(state.get("_fitted")) is dict:
            raise _NotPlain
        return kind, *state, *[each if type(each) in _ATOMS else _key(each, base) for each in state.values()]
    if (kind is tuple or kind is list) and len(value) <= _MAX_NUMBERS:
        is_flat = _ATOMS.issuperset(map(type, value))  # as a wide table's labels are
        return kind, *(value if is_flat else [each if type(each) in _ATOMS else _key(each, base) for each in value])
    if kind is dict:
        return kind, _key(list(value.items()), base)
    if kind is slice or kind is range:
        return kind, value.start, value.stop, value.step
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.size <= _MAX_NUMBERS and value.dtype.kind != "O":
        return kind, value.dtype, value.shape, value.tobytes()
    raise _NotPlain
