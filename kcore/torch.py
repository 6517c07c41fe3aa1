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

import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import reduce, wraps
from itertools import compress
from operator import getitem
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, cast

import numpy as np
from scipy import sparse

from kcore._bound import fingerprint

try:
    import torch
except ImportError as error:
    raise ImportError("kcore.torch needs PyTorch: pip install 'kcore[torch]'") from error

from kcore._bound import BoundKernel, Outer
from kcore._kernel.parametrized import as_part
from kcore._kernel.saving import fit_to_json, has_fit, with_fit_from_json
from kcore._migrations import migrated, stamped
from kcore._prepare.copies import copied
from kcore._threads import get_num_threads, threads
from kcore.kernels import base

__all__ = ["Kernel"]

#: An argument's name and, inside a tuple of inputs such as a DirectSum takes, the positions.
_Path = tuple[Any, ...]
_Function = TypeVar("_Function", bound=Callable[..., Any])
#: The key of the kernel's fit in a `state_dict`.
_FIT = "kernel_fit"


def _not_compiled(function: _Function) -> _Function:
    """Like `torch.compiler.disable`, which takes a second to import the compiler even if nothing is compiled."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*arguments, **options)

    return cast(_Function, call)


class Kernel(torch.nn.Module):
    """A kcore kernel as a PyTorch module. It reads CPU tensors without copying them, and has first derivatives only.

    X and Y are tensors with one point per row, or any other input of the kernel, such as a table or a list of strings.
    It uses at most ``torch.get_num_threads()`` threads.

    The module keeps a copy of `kernel`, so fit the kernel first if it needs fitting. Its `state_dict` holds `theta`
    and, if that kernel has a fit or a model, `kernel_fit`.

    Attributes
    ----------
    theta : torch.nn.Parameter
        The logarithms of the kernel's parameters, in float64. PyTorch's optimisers do not enforce the kernel's bounds
        on them.
    """

    def __init__(self, kernel: base.Kernel) -> None:
        super().__init__()
        self._keep(copied(as_part("kernel", kernel)))
        self.theta = torch.nn.Parameter(torch.tensor(kernel.theta, dtype=torch.float64))

    def _keep(self, kernel: base.Kernel) -> None:
        self._first, self._first_theta = kernel, kernel.theta
        # An empty buffer gives `torch.func.functional_call` a place for each entry of the state.
        self.register_buffer(_FIT, torch.empty(0) if has_fit(kernel) else None, persistent=False)

    def __getstate__(self) -> dict[str, Any]:
        return stamped({name: value for name, value in super().__getstate__().items() if name != "_first_theta"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated(type(self), state))
        self._keep(self._first)

    @property
    @_not_compiled
    def kernel(self) -> base.Kernel:
        """A kcore kernel with the current `theta`."""
        return copied(self._current())

    def _current(self) -> base.Kernel:
        kernel, theta = self._kernel_and_theta()
        return kernel.clone_with_theta(theta)

    def _kernel_and_theta(self) -> tuple[base.Kernel, np.ndarray]:
        """The kernel at its first theta, whose graphs serve every step, and the current theta."""
        theta, first = _array("theta", self.theta), self._first_theta
        # An entry that only differs by rounding keeps its exact value, which may be an integer exponent.
        is_unchanged = (theta == first.astype(theta.dtype)) | (theta == first.astype(np.float32))
        fit = getattr(self, _FIT)
        kernel = self._fitted_as(fit) if fit is not None and len(fit) else self._first
        return kernel, np.where(is_unchanged, first, theta)

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        """PyTorch converts a module here. An unchanged entry of theta is converted from its exact value."""
        before, first = self.theta.data, torch.from_numpy(self._first_theta)
        super()._apply(*arguments, **options)
        if (after := self.theta.data).dtype != before.dtype:
            after.copy_(torch.where((before == first.to(before)).to(after.device), first.to(after), after))
        return self

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add the fit, as bytes. They are stored as floats, since programs average the tensors of several states."""
        super()._save_to_state_dict(state, prefix, keep_vars)
        if has_fit(self._first):
            packed = bytearray(zlib.compress(fit_to_json(self._first).encode(), 1))
            state[prefix + _FIT] = torch.frombuffer(packed, dtype=torch.uint8).float()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A state that has only theta leaves the fit as it is."""
        key, errors = prefix + _FIT, rest[-1]
        if key in state:
            try:
                self._keep(self._fitted_as(state.pop(key)))
            except ValueError as error:
                errors.append(f"{key} doesn't suit {self._first!r}: {error}")
                return
        super()._load_from_state_dict(state, prefix, *rest)

    def _fitted_as(self, fit: torch.Tensor) -> base.Kernel:
        try:
            text = zlib.decompress(fit.float().round().byte().numpy(force=True).tobytes()).decode()
        except zlib.error:
            raise ValueError("the saved fit is damaged, as it is by averaging states whose fits differ") from None
        return with_fit_from_json(self._first, text)

    @_not_compiled
    def forward(self, X: Any, Y: Any = None) -> torch.Tensor:
        """Return the matrix `kernel(X, Y)` or, without Y, the Gram matrix of X."""
        return self._evaluated({"X": X, "Y": Y})

    @_not_compiled
    def product(self, X: Any, Y: Any, V: Any) -> torch.Tensor:
        """Return `kernel(X, Y) @ V` for a vector or matrix V, without storing the kernel matrix.

        Memory is linear in the number of rows. Pass None as Y for the Gram matrix of X.
        """
        return self._evaluated({"X": X, "Y": Y, "V": V.toarray() if sparse.issparse(V) else V})

    def extra_repr(self) -> str:
        """The kernel, which PyTorch shows when it prints the module."""
        try:
            return repr(self._current())
        except (TypeError, ValueError):  # theta is invalid, which is when printing it helps most
            return f"{self._first!r}, theta={self.theta.data}"

    def _evaluated(self, arguments: dict[str, Any]) -> torch.Tensor:
        tensors = dict(_tensors({"theta": self.theta} | arguments))
        is_tracked = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors.values())
        # PyTorch notices if a tensor changes before the backward pass, but not if an array does.
        others = _mapped(
            arguments, lambda path, data: None if path in tensors else copied(data, True) if is_tracked else data
        )
        call = _Call(*self._kernel_and_theta(), others, list(tensors), torch.is_grad_enabled())
        return _Evaluation.apply(call, *tensors.values())


class _Call(NamedTuple):
    """A call without its tensors. PyTorch must get those as arguments, and frees them after the backward pass."""

    kernel: base.Kernel
    theta: np.ndarray
    others: dict[str, Any]
    paths: list[_Path]
    is_grad_enabled: bool

    def arguments(self, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
        """Each tensor is replaced by an array that shares its memory."""
        arrays = {path: _array(path[0], tensor) for path, tensor in zip(self.paths, tensors, strict=True)}
        return _mapped(self.others, arrays.get)

    def bind(self, tensors: Sequence[torch.Tensor]) -> tuple[BoundKernel, np.ndarray | None]:
        """The kernel on X and Y, and V."""
        found = self.arguments(tensors)
        V = np.asarray(found["V"]) if "V" in found else None
        if fingerprint(self.kernel) is None:  # it is compiled at each call, since its function or model may change
            return BoundKernel.of(self.kernel.clone_with_theta(self.theta), found["X"], found["Y"]), V
        return BoundKernel.of(self.kernel, found["X"], found["Y"]).at(self.theta), V


class _Evaluation(torch.autograd.Function):
    """The matrix, or its product with V."""

    @staticmethod
    def forward(context: Any, call: _Call, *tensors: torch.Tensor) -> torch.Tensor:
        context.call = call
        context.save_for_backward(*tensors)
        # In this mode, PyTorch refuses to convert a tensor whose gradient would be lost, such as one in a list.
        with _shared_threads(), torch.set_grad_enabled(call.is_grad_enabled):
            if not call.is_grad_enabled and "V" not in call.others:  # theta stays, so a plain call's graph serves again
                return torch.from_numpy(call.kernel.clone_with_theta(call.theta)(**call.arguments(tensors)))
            bound, V = call.bind(tensors)
            if V is None:
                return torch.from_numpy(bound.dense())
            operator = bound.operator()
            if V.ndim not in (1, 2) or len(V) != operator.shape[1] or V.dtype.kind not in "biuf":
                raise ValueError(
                    f"V must be a real vector or matrix with a row for each of the kernel matrix's "
                    f"{operator.shape[1]} columns, not {V.dtype} of shape {V.shape}"
                )
            return torch.from_numpy(operator @ V)

    @staticmethod
    @_not_compiled
    def backward(context: Any, output: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        call, tensors, adjoint = context.call, context.saved_tensors, _array("a gradient", output)
        needed = list(compress(call.paths, context.needs_input_grad[1:]))
        wanted = {path[0] for path in needed if path[0] != "theta" or len(call.theta)}
        bound, V = call.bind(tensors)
        found: Any = {"theta": np.zeros(0)}
        with _shared_threads():
            if wanted - {"V"}:
                weights = adjoint if V is None else Outer.of(adjoint, V)
                found |= bound.contract(weights, wanted, checks_weights=False)
            if "V" in wanted:
                found["V"] = bound.operator().T @ adjoint
        results = [
            torch.as_tensor(reduce(getitem, path, found), dtype=tensor.dtype) if path in needed else None
            for path, tensor in zip(call.paths, tensors, strict=True)
        ]
        if torch.is_grad_enabled():  # the caller may differentiate these again, which must not give silent zeros
            results = [each if each is None else _Final.apply(each, output, *tensors) for each in results]
        return None, *results


class _Final(torch.autograd.Function):
    """Wraps a gradient, so that differentiating it again raises an error."""

    @staticmethod
    def forward(context: Any, gradient: torch.Tensor, *sources: Any) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, output: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "kcore.torch.Kernel has first derivatives only. For second derivatives, write the kernel in PyTorch."
        )


def _shared_threads() -> AbstractContextManager[None]:
    """Respect PyTorch's thread limit (1 in a DataLoader's worker), which may be in a separate OpenMP runtime."""
    return threads(min(get_num_threads(), torch.get_num_threads()))


def _array(name: str, tensor: torch.Tensor) -> np.ndarray:
    if tensor.device.type != "cpu":
        raise ValueError(f"{name} is on the device {tensor.device}, but kcore runs on the CPU. Move it with .cpu().")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor. Convert it with .to_dense(), or pass a SciPy sparse matrix.")
    if tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} has dtype bfloat16, which kcore can't read. Convert it with .float().")
    return tensor.numpy(force=True)


def _tensors(arguments: dict[str, Any]) -> list[tuple[_Path, torch.Tensor]]:
    found: list[tuple[_Path, Any]] = []
    _mapped(arguments, lambda path, data: found.append((path, data)))
    return [(path, data) for path, data in found if isinstance(data, torch.Tensor)]


def _mapped(arguments: dict[str, Any], function: Callable[[_Path, Any], Any]) -> dict[str, Any]:
    """Apply the function to each argument or, if the argument is a tuple, to each of its members."""

    def at(path: _Path, data: Any) -> Any:
        if type(data) is tuple:
            return tuple(at((*path, index), member) for index, member in enumerate(data))
        return function(path, data)

    return {name: at((name,), data) for name, data in arguments.items()}
