"""What scikit-learn expects of a kernel, chiefly `theta`: the logarithms of the parameters that can be learned."""

import sys
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from kcore._kernel.parameters import POSITIVE, Number, check_number
from kcore._kernel.parametrized import Parametrized
from kcore._warnings import warn

Reads = Literal["objects", "vectors", "either", "nothing"]
DEFAULT_BOUNDS = (1e-10, 1e10)


class Hyperparameter(NamedTuple):
    """The same fields as scikit-learn's class. For one that isn't fixed, `n_elements` counts its entries in theta."""

    name: str
    value_type: str
    bounds: Any
    n_elements: int
    fixed: bool


class Learnable(Parametrized):
    #: The kind of row that this kernel itself needs, not counting its parts. "objects" means rows of any type.
    _reads: ClassVar[Reads] = "objects"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """scikit-learn calls a kernel on whole matrices only if it is an instance of its own base class.

        Importing that class is slow, and it may not be loaded yet when a kernel is constructed. But `isinstance` reads
        this attribute, and by then the class is loaded, so this is the place to register as its virtual subclass.
        """
        base = getattr(sys.modules.get("sklearn.gaussian_process.kernels"), "Kernel", None)
        if base is not None:
            base.register(Learnable)
        return type(self)

    def __sklearn_clone__(self) -> Self:
        """A clone keeps the fit, because scikit-learn's estimators never call a kernel's `fit`."""
        return self._copy()

    @property
    def requires_vector_input(self) -> bool:
        """Whether scikit-learn's Gaussian processes should insist on a 2-D array of numbers."""
        return {kernel._reads for _, kernel in self._walk()} - {"nothing"} == {"vectors"}

    def _free(self, name: str) -> np.ndarray:
        """Which of a parameter's numbers are in theta."""
        parameter, value = self._all_parameters()[name], self._get(name)
        if not parameter.is_learned or value is None or (self._bounds or {}).get(name) == "fixed":
            return np.zeros(0, np.intp)
        return (parameter.numbers(value) > 0).nonzero()[0]

    def _own_theta(self) -> Iterator[tuple[str, np.ndarray]]:
        """This kernel's own part of theta, which comes before its parts'."""
        for name in self._all_parameters():
            if len(free := self._free(name)):
                yield name, free

    def _theta_indices(self) -> dict[tuple[int, str], Any]:
        """Positions in theta, by a kernel's id and a parameter's name. The name "" gives the kernel's whole range."""
        indices: dict[tuple[int, str], Any] = {}

        def number(kernel: Learnable, start: int) -> int:
            stop = start
            for name, free in kernel._own_theta():
                value = kernel._get(name)
                own = np.full(len(kernel._all_parameters()[name].numbers(value)), -1)
                own[free], stop = range(stop, stop + len(free)), stop + len(free)
                indices[id(kernel), name] = own if np.iterable(value) else int(own[0])
            for part in kernel._parts().values():
                stop = number(part, stop)
            indices[id(kernel), ""] = range(start, stop)
            return stop

        number(self, 0)
        return indices

    def _ends(self, name: str) -> np.ndarray:
        """The bounds of a parameter's entries in theta, with one row (low, high) per entry."""
        parameter = self._all_parameters()[name]
        numbers = parameter.numbers(self._get(name))
        ends, count = np.reshape((self._bounds or {}).get(name) or _default_bounds(numbers), (-1, 2)), len(numbers)
        if len(ends) not in (1, count):
            raise ValueError(
                f"{type(self).__name__}'s {name} has {count} value{'s' * (count > 1)} but {len(ends)} pairs of bounds; "
                "give one pair, or one for each value"
            )
        return np.minimum(np.broadcast_to(ends, (count, 2))[self._free(name)], [np.inf, parameter.highest])

    def with_bounds(self, **bounds: Any) -> Self:
        """Return a copy with bounds on the parameters that are learned.

        Parameters
        ----------
        **bounds : tuple, list of tuples or "fixed"
            For each parameter, a pair such as `gamma=(1e-3, 1e3)`, or `gamma="fixed"` to leave it out of `theta`.
            A parameter with one value per feature also takes one pair per feature: `gamma=[(0.1, 1), (1, 9)]`.
            In an expression, the keys are those of `get_params`, such as `k1__gamma`.
        """
        copy = self._copy()
        owners = dict(copy._walk())
        for label, kernels in copy._named_parts().items():
            owners.update(kernels[0]._walk(f"{label}__") if len(kernels) == 1 else ())
        for key, ends in bounds.items():
            path, separator, name = key.rpartition("__")
            owner = owners.get(path + separator)
            if owner is None or name not in owner._all_parameters() or not owner._all_parameters()[name].is_learned:
                learned = [
                    prefix + name
                    for prefix, kernel in owners.items()
                    for name, parameter in kernel._all_parameters().items()
                    if parameter.is_learned
                ]
                raise ValueError(f"{key!r} is not a parameter that can be learned; those are {learned}")
            owner._bounds = {**(owner._bounds or {}), name: _checked_bounds(key, ends)}
            if len(owner._free(name)):
                owner._ends(name)  # raises if the number of pairs is wrong
        return copy

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        """Every numeric parameter, in the order of `theta`, with its bounds and whether it is fixed."""
        listed = []
        for prefix, kernel in self._walk():
            for name, parameter in kernel._all_parameters().items():
                if isinstance(parameter, Number) or parameter.is_learned:
                    count = len(kernel._free(name))
                    bounds = kernel._ends(name) if count else "fixed"
                    label = f"{kernel._name}__{name}" if kernel._name and prefix else prefix + name
                    listed.append(Hyperparameter(label, "numeric", bounds, count or 1, not count))
        return listed

    @property
    def theta(self) -> np.ndarray:
        """The logarithms of the learnable parameters: the positive scales and weights that are not fixed or None."""
        return np.log(self._learned_values())

    @theta.setter
    def theta(self, theta: Any) -> None:
        self.set_params(**{prefix + name: value for prefix, _, name, value in self._values_at(theta)})

    def _learned_values(self) -> np.ndarray:
        values = [
            kernel._all_parameters()[name].numbers(kernel._get(name))[free]
            for _, kernel in self._walk()
            for name, free in kernel._own_theta()
        ]
        return np.concatenate([[], *values])

    def _values_at(self, theta: Any) -> list[tuple[str, Self, str, Any]]:
        """Each learned parameter's prefix, kernel and name, and its value at this theta."""
        learned = [(prefix, kernel, *own) for prefix, kernel in self._walk() for own in kernel._own_theta()]
        values, found, n_dims = np.asarray(theta, np.float64), [], sum(len(free) for *_, free in learned)
        if values.shape != (n_dims,):
            raise ValueError(f"theta must have {n_dims} entries, not shape {values.shape}")
        for prefix, kernel, name, free in learned:
            parameter, value = kernel._all_parameters()[name], kernel._get(name)
            numbers = parameter.numbers(value)
            own, values = values[: len(free)], values[len(free) :]
            # An unchanged entry keeps its exact value, since exp(log(3)) is not exactly 3.
            numbers[free] = np.where(own == np.log(numbers[free]), numbers[free], np.exp(own))
            found.append((prefix, kernel, name, parameter.with_numbers(value, numbers)))
        return found

    @property
    def bounds(self) -> np.ndarray:
        """The bounds on `theta`, as logarithms, with one row (low, high) per entry."""
        return np.log(np.vstack([np.empty((0, 2)), *(each.bounds for each in self.hyperparameters if not each.fixed)]))

    @property
    def n_dims(self) -> int:
        """The length of `theta`."""
        return sum(len(free) for _, kernel in self._walk() for _, free in kernel._own_theta())

    def clone_with_theta(self, theta: Any) -> Self:
        """Return a copy of the kernel with its `theta` set to the given values."""
        copy = self._copy()
        for _, kernel, name, value in copy._values_at(theta):  # quicker than set_params, which can undo its changes
            kernel._set(name, value)
            kernel._check_together()
        return copy

    def _check_bounds_params(self) -> None:
        """scikit-learn's Gaussian processes call this after optimising."""
        from sklearn.exceptions import ConvergenceWarning

        names = [each.name for each in self.hyperparameters if not each.fixed for _ in range(each.n_elements)]
        for entry, side in np.argwhere(np.isclose(self.bounds, self.theta[:, None])):
            warn(
                f"The best {names[entry]} found is at its {('lower', 'upper')[side]} bound, "
                f"{np.exp(self.bounds[entry, side]):.3g}. Wider bounds, set by with_bounds, may give a better fit.",
                ConvergenceWarning,
            )


def _default_bounds(values: np.ndarray) -> np.ndarray:
    """For optimisers that don't take bounds from the data. A value beyond the usual ones must not be clipped."""
    low, high = DEFAULT_BOUNDS
    values = values.clip(1e-300, 1e300)
    return np.column_stack(
        [np.where(values < low / 2, values / 1e5, low), np.where(values > 2 * high, values * 1e5, high)]
    )


def _checked_bounds(key: str, ends: Any) -> tuple[Any, ...] | str:
    if isinstance(ends, str) and ends == "fixed":
        return ends
    table = np.array(ends, object)
    if table.ndim not in (1, 2) or table.shape[-1] != 2 or table.size == 0:
        raise ValueError(f"the bounds of {key} must be (low, high), a list of such pairs or 'fixed', not {ends!r}")
    if table.ndim == 2:
        return tuple(_checked_bounds(key, tuple(row)) for row in table)
    for end in table:
        check_number(f"a bound of {key}", end, POSITIVE)
    if table[0] > table[1]:
        raise ValueError(f"the bounds of {key} must be in the order (low, high), not {ends!r}")
    return float(table[0]), float(table[1])
