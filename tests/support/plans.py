"""How a call is computed, for tests that are about one route. Other tests need not know how a kernel is compiled."""

from unittest import mock

from kcore._bound import BoundKernel
from kcore._graph.encodings import Encoding
from kcore._kernel.compiler import Compiler
from kcore._run import dense
from kcore._run.plan import Plan
from kcore.kernels import base
from tests.support.spies import spy


def plan_of(k, X, Y=None, with_theta=False, with_points=False):
    return BoundKernel.of(k, X, Y)._plan_for_derivatives(with_theta, with_points)


def steps_of(k, X, Y=None, **options):
    """The nodes in running order, each with the positions of its inputs."""
    return plan_of(k, X, Y, **options).graph.steps


def leaves_of(k, X, Y=None):
    """Each with the points that it reads from X."""
    return [(leaf, x) for leaf, x, _ in plan_of(k, X, Y).leaves()]


def terms_of(k, X, Y=None):
    """The name of each leaf's term."""
    return [leaf.term.name for leaf, _ in leaves_of(k, X, Y)]


def terms_with_gradient(k, X):
    return [leaf.term.name for leaf, _, _ in BoundKernel.of(k, X).with_gradient()._plan.leaves()]


def working_dtype(k, X, Y=None):
    """The type in which the core first tries the call."""
    return plan_of(k, X, Y).program().dtype


def expands(k, X, Y=None):
    """Whether the kernel's only leaf takes its distances from dot products."""
    plan = plan_of(k, X, Y)
    ((leaf, _, _),) = plan.leaves()
    return plan.expansion(leaf, plan.program().dtype) is not None


def support_of(k, X):
    return BoundKernel.of(k, X)._support


def warning_for_nan(k, X):
    """What the graph would say of a NaN in k(X), or "" if it allows none."""
    return plan_of(k, X).graph.undefined


def passes_of_the_core():
    """A spy that is called once for each pass."""
    return spy(Plan, "program")


def compilations():
    """A spy that is called once for each graph that a kernel is compiled to."""
    return spy(Compiler, "_compile")


def by_shortcut(k, X, Y=None):
    """k(X, Y), which must be computed without preparing the rows."""
    with spy(BoundKernel, "__init__") as plans:
        K = k(X, Y)
    assert not plans.called
    return K


def on_thin_loops(k, X, Y):
    """k(X, Y) without the shortcut, which must be computed by the loops for a few rows."""
    with mock.patch.object(base, "quick_matrix", return_value=None), spy(dense, "write_dense") as writes:
        K = k(X, Y)
    assert [call.args[0].is_thin for call in writes.call_args_list] == [True]
    return K


def code_run_by(k, X, Y=None):
    """The parts of the compiled core that k(X, Y) runs, each with the type that it works in."""
    plan, parts = plan_of(k, X, Y), set()
    for node, _ in plan.graph.steps:
        if node.kind == "operation":
            parts.add(("operation", node.op.name))
        elif node.kind == "leaf":
            parts.add(("term", node.term.name, node.is_exact, node.numbers is None))
            parts.update(("step", *step.kind) for step in (node.bytecode.steps if node.bytecode else ()))
        else:  # Python code, which may call loops of its own
            parts.add(("block", type(k).__name__))
    return {(*part, plan.precision) for part in parts}


def readers_of(k, X):
    """The functions, with their options, that turn the argument of k(X) into what the core or a block reads."""
    left, found = [each for node, _ in steps_of(k, X) for each in node.reads], set()
    while left:
        if isinstance(encoding := left.pop(), Encoding):
            name = getattr(encoding.function, "__qualname__", type(encoding.function).__name__)
            found.add(("reader", name, *(each for each in encoding.arguments if isinstance(each, bool | str))))
            left += encoding.arguments
    return found
