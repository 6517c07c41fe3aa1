"""The format of pickles. This is the only module that knows the forms in which earlier releases stored objects.

To change what a class stores, raise `FORMAT`, and add a step that rewrites the state of the format before.
"""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

FORMAT = 6
_KEY = "_format"

State = dict[str, Any]


class Versioned:
    """An object whose pickle states its format, and is brought up to date when it is opened."""

    def __getstate__(self) -> State:
        return stamped(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(migrated(type(self), state))


def stamped(state: State) -> State:
    return state | {_KEY: FORMAT}


def migrated(cls: type, state: State) -> State:
    """The state that this release would have stored for an object of this class."""
    state = dict(state)
    stored = state.pop(_KEY, 1)  # formats 1 and 2 have no stamp, so the step between them leaves format 2 as it is
    if stored > FORMAT:
        raise ValueError(
            f"This {cls.__name__} was stored in format {stored} by a later release of kcore, and this one reads "
            f"formats up to {FORMAT}. Upgrade kcore to open it."
        )
    for version in range(stored, FORMAT):
        # A format knows a class by its public name, as a pickle does. Importing it could need an optional library.
        _STEPS[version]({base.__name__ for base in cls.__mro__ if base.__module__.startswith("kcore")}, state)
    return state


def _add(state: State, /, **defaults: Any) -> None:
    state.update(defaults | state)


def _from_1(classes: set[str], state: State) -> None:
    if "Custom" in classes:
        _add(state, objects=False)
    if classes & {"KernelRidge", "KernelPCA"}:
        _add(state, gamma=None, degree=3, coef0=1, kernel_params=None)
        if "X_fit_" in state:
            _add(state, _form="kernel")
    if "KernelRidge" in classes and "intercept_" in state:
        _add(state, _intercept=np.atleast_1d(state["intercept_"]))
    if "KernelPCA" in classes:
        _add(state, alpha=1.0, fit_inverse_transform=False, remove_zero_eig=False, max_iter=None, eigen_solver="auto")
        _add(state, iterated_power="auto", random_state=None, copy_X=True, n_jobs=None)
    if "GramTransformer" in classes and "means_" in state:
        _add(state, _means=state["means_"])


def _from_2(classes: set[str], state: State) -> None:
    from kcore._kernel.learnable import Learnable  # which imports this module

    if classes & {"Reference", "Nystrom"}:
        _add(state, _spot_values=None)
    if "SVC" in classes and "_calibrated" in state:
        # It is None or a CalibratedClassifierCV, whose probabilities no sigmoids of pairs would reproduce.
        _add(state, _calibrator=state.pop("_calibrated"), probA_=np.empty(0), probB_=np.empty(0))
    kernel = state.get("kernel_", state.get("_kernel", state.get("kernel")))
    labels = None
    for name in ("X_fit_", "X_train_", "support_vectors_", "_landmarks", "Y"):
        if name in state and isinstance(kernel, Learnable):
            labels = _keep_stored_index(kernel, state[name])
            if kernel.requires_vector_input:  # Gower and the kernels on tokens kept every digit
                state[name] = _rounded(state[name])
    if "GaussianProcessRegressor" in classes and "_basis" in state:
        state["_basis"] = (*state["_basis"], (), labels)  # no column was read as a longitude


def _from_3(classes: set[str], state: State) -> None:
    if "GaussianProcessRegressor" not in classes:
        return
    _add(state, rank=None, progress=False)
    # A second fit left the first one's private attributes behind, and so did one that failed.
    names = "_order", "_n_neighbors", "_chosen_at", "_dual_basis"
    order, n_neighbors, chosen_at, dual_basis = (state.pop(name, None) for name in names)
    if "X_train_" not in state:
        return
    if state["method_"] == "exact":
        posterior: tuple[Any, ...] = state.pop("L_"), state["alpha_"].reshape(len(dual_basis), -1), dual_basis
    else:
        means = np.empty((0, sum(state["_coefficients"].shape)))
        posterior = (order, n_neighbors, chosen_at, ()), np.empty(0, np.intp), means, np.empty((0, 0)), None
    _add(state, rank_=0, _posterior=posterior)


def _from_4(classes: set[str], state: State) -> None:
    if classes & {"KernelRidge", "KernelPCA"}:
        _add(state, landmarks=None, progress=False)


def _from_5(classes: set[str], state: State) -> None:
    if "GaussianProcessRegressor" in classes:
        _add(state, likelihood="gaussian")
        if "_basis" in state:
            state["_basis"] = (*state["_basis"], ())  # no trend named its columns


def _rounded(rows: Any) -> Any:
    """Integers beyond 2^53 were rounded to float64, and a fit's coefficients suit only the rounded rows."""
    frame = nw.from_native(rows, pass_through=True, eager_only=True)
    if isinstance(frame, nw.DataFrame):
        long = [name for name, dtype in frame.schema.items() if dtype.is_integer() and _is_long(frame[name].to_numpy())]
        return frame.with_columns(frame[name].cast(nw.Float64) for name in long).to_native() if long else rows
    if sparse.issparse(rows) or isinstance(rows, np.ndarray):
        return rows.astype(np.float64) if rows.dtype.kind in "iu" and _is_long(rows) else rows
    if isinstance(rows, dict):
        return {label: _rounded(column) for label, column in rows.items()}
    if type(rows) in (list, tuple):
        return type(rows)(map(_rounded, rows))
    return float(rows) if isinstance(rows, int) and abs(rows) > 2**53 else rows


def _is_long(values: Any) -> bool:
    return 0 not in values.shape and abs(values.astype(np.float64)).max() > 2**53


def _keep_stored_index(kernel: Any, rows: Any) -> list[Any] | None:
    """A pandas index that Arrow had stored counted as a feature. It stays one where a fit names all the columns."""
    # These modules import this one.
    from kcore._kernel.parts import complete_fit
    from kcore._prepare.tables import as_table, select_columns

    if (table := as_table("X", rows)) is None or not table.index:
        return None
    complete_fit(kernel, select_columns(table, labels := [*table, *table.index]))
    return labels


#: For each format, the step to the next. It gets the names of the object's classes, and changes the state in place.
_STEPS: dict[int, Callable[[set[str], State], None]] = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4, 5: _from_5}
