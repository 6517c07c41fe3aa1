"""Kernels as PyTorch modules, differentiable in their parameters and in the points.

Examples
--------
>>> import torch
>>> import kcore.torch
>>> module = kcore.torch.Kernel(RBF(1.0))
>>> X = torch.tensor([[0.0], [1.0]], requires_grad=True)
>>> module(X)[0, 1].backward()
>>> X.grad
tensor([[ 0.7358],
        [-0.7358]])
"""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

try:
    import torch
except ImportError as error:
    raise ImportError("kcore.torch needs PyTorch: pip install 'kcore[torch]'") from error

from kcore._kernel import base
from kcore._kernel.parametrized import as_part
from kcore._learning.gradients import Outer, gradients
from kcore._threads import get_num_threads, threads

__all__ = ["Kernel"]


class Kernel(torch.nn.Module):
    """A kcore kernel as a module. It works on CPU tensors without copying them, and has first derivatives only.

    X and Y are tensors with one point a row, or any other input of the kernel, such as a table or a list of strings.
    It uses at most ``torch.get_num_threads()`` threads.

    Parameters
    ----------
    kernel : kcore.Kernel
        The module keeps a copy. Fit it first if it needs fitting.

    Attributes
    ----------
    theta : torch.nn.Parameter
        The logarithms of the kernel's parameters, in float64. An optimiser doesn't know of their bounds.
    """

    def __init__(self, kernel: base.Kernel) -> None:
        super().__init__()
        self._first = as_part("kernel", kernel)
        self.theta = torch.nn.Parameter(torch.tensor(kernel.theta, dtype=torch.float64))

    @property
    def kernel(self) -> base.Kernel:
        """A kcore kernel with the current `theta`."""
        theta = _arrays("theta", self.theta)
        # The way through logarithms would round a whole exponent, or a radius that some distances equal.
        is_unchanged = np.array_equal(theta, self._first.theta.astype(theta.dtype))
        return copy.copy(self._first) if is_unchanged else self._first.clone_with_theta(theta)

    def forward(self, X: Any, Y: Any = None) -> torch.Tensor:
        """The matrix ``kernel(X, Y)``. Without Y, the Gram matrix of X."""
        return self._evaluated(X, Y, None)

    def product(self, X: Any, Y: Any, V: Any) -> torch.Tensor:
        """``kernel(X, Y) @ V`` for a vector or matrix V, in memory linear in the rows. Y may be None."""
        return self._evaluated(X, Y, V if isinstance(V, torch.Tensor) else torch.from_numpy(np.array(V)))

    def extra_repr(self) -> str:
        """The kernel, which PyTorch shows when it prints the module."""
        return repr(self.kernel if self.theta.device.type == "cpu" else self._first)

    def _evaluated(self, X: Any, Y: Any, V: torch.Tensor | None) -> torch.Tensor:
        return _Evaluation.apply(self.kernel, (X, Y), self.theta, V, *_tensors(X), *_tensors(Y))


class _Evaluation(torch.autograd.Function):
    """The matrix, or its product with V. The tensors in X and Y come again at the end, where PyTorch can see them."""

    @staticmethod
    def forward(context: Any, kernel: base.Kernel, data: Any, theta: Any, V: Any, *points: Any) -> torch.Tensor:
        X, Y = data
        context.kernel, context.data = kernel, (_arrays("X", X), _arrays("Y", Y))
        context.places = [(name, path) for name, own in (("X", X), ("Y", Y)) for path in _paths(own)]
        context.save_for_backward(theta, V, *points)  # so that PyTorch objects if they are changed in place
        with _shared_threads():
            if V is None:
                return torch.from_numpy(kernel(*context.data))
            context.operator = kernel.operator(*context.data)
            if V.ndim not in (1, 2) or len(V) != context.operator.shape[1] or V.is_complex():
                raise ValueError(
                    f"V must be a real vector or matrix with a row for each of the kernel matrix's "
                    f"{context.operator.shape[1]} columns, not {V.dtype} of shape {tuple(V.shape)}"
                )
            return torch.from_numpy(context.operator @ _arrays("V", V))

    @staticmethod
    def backward(context: Any, output: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, needed, adjoint = context.saved_tensors, context.needs_input_grad[2:], _arrays("a gradient", output)
        V, places = inputs[1], [("theta", ()), ("V", ()), *context.places]
        wanted = {name for (name, _), is_needed in zip(places, needed, strict=True) if is_needed}
        if not context.kernel.n_dims:
            wanted.discard("theta")
        found = {"theta": np.zeros(0)}
        with _shared_threads():
            if wanted - {"V"}:
                weights = adjoint if V is None else Outer.of(adjoint, _arrays("V", V))
                found |= gradients(context.kernel, weights, *context.data, wanted=wanted)
            if "V" in wanted:
                found["V"] = context.operator.T @ adjoint
        results = [
            torch.from_numpy(_at(found[name], path)).to(tensor.dtype) if is_needed else None
            for (name, path), tensor, is_needed in zip(places, inputs, needed, strict=True)
        ]
        if torch.is_grad_enabled():  # the caller may differentiate these again, which must not give silent zeros
            results = [each if each is None else _Final.apply(each, output, *inputs) for each in results]
        return None, None, *results


class _Final(torch.autograd.Function):
    """A gradient that depends on the other tensors in a way that can't be differentiated."""

    @staticmethod
    def forward(context: Any, gradient: torch.Tensor, *sources: Any) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, output: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "kcore.torch.Kernel has first derivatives only. For second derivatives, write the kernel in PyTorch."
        )


def _shared_threads() -> AbstractContextManager[None]:
    """PyTorch may have an OpenMP runtime of its own, whose limit ours can't see: 1 in a DataLoader's worker, say."""
    return threads(min(get_num_threads(), torch.get_num_threads()))


def _arrays(name: str, data: Any) -> Any:
    """The data with arrays in place of its tensors, in the same memory."""
    if isinstance(data, tuple):
        return tuple(_arrays(name, member) for member in data)
    if not isinstance(data, torch.Tensor):
        return data
    if data.device.type != "cpu":
        raise ValueError(
            f"{name} is on the device {data.device}, but kcore runs on the CPU. Move it there with .cpu()."
        )
    if data.layout != torch.strided or data.dtype == torch.bfloat16:
        raise TypeError(f"{name} is {data.layout} and {data.dtype}; convert it with .to_dense().float()")
    return data.numpy(force=True)


def _paths(data: Any) -> Iterator[tuple[int, ...]]:
    """The positions of the tensors in a tuple of inputs, as a DirectSum takes. A tensor alone has an empty one."""
    if isinstance(data, torch.Tensor):
        yield ()
    for index, member in enumerate(data if isinstance(data, tuple) else ()):
        yield from ((index, *path) for path in _paths(member))


def _at(data: Any, path: tuple[int, ...]) -> Any:
    return _at(data[path[0]], path[1:]) if path else data


def _tensors(data: Any) -> list[torch.Tensor]:
    return [_at(data, path) for path in _paths(data)]
