"""A kernel on some of the columns."""

from typing import Any

from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Parameter, same_value
from kcore._kernel.properties import Traits
from kcore._prepare.columns import check_columns, has_names, is_one_column, labels_for
from kcore.kernels.combinators.wrapper import InputWrapper


class _Columns(Parameter):
    def check(self, subject: str, value: Any) -> None:
        check_columns(subject, value)

    def __set__(self, kernel: Any, value: Any) -> None:
        previous = kernel.__dict__.get(self.name)
        super().__set__(kernel, value)
        if previous is not None and not same_value(previous, value):  # the fit was made on the old columns
            kernel._discard_fit()


class On(InputWrapper):
    """A kernel applied to some of the columns. Build it with `kernel.on(columns)`.

    If you fit it on a table, it remembers the table's column names, so it can later find named columns in plain arrays.

    Parameters
    ----------
    kernel : Kernel
        The kernel to apply.
    columns : list, slice, str or int
        The columns' names or positions, or a slice. A single name or position, without a list, passes that column's
        values as they are, such as strings.
    """

    columns = _Columns()
    _METHOD = "on"

    def _inner_inputs(self, inputs: Inputs) -> Inputs:
        return inputs.on(self.columns, self._fitted)

    def _parts_width(self, n_features: int | None) -> int | None:
        if isinstance(self.columns, slice):
            return None if n_features is None else max(1, len(range(n_features)[self.columns]))
        return 1 if is_one_column(self.columns) else len(self.columns)

    def _traits(self, n_features: int | None) -> Traits:
        width = self._parts_width(n_features)
        inner = self.kernel._traits(width)
        # After fitting, a slice refers to the training table, which may be wider or narrower than this one.
        if self._fitted and (fitted_width := self._parts_width(len(self._fitted))) != width:
            inner = inner._replace(values=self.kernel._traits(fitted_width).values)
        return inner._replace(
            is_radial=False, is_compact=inner.is_compact and width is not None and width == n_features
        )

    def _fit(self, inputs: Inputs) -> None:
        labels = inputs.ask(lambda x, y: labels_for(self.columns, x))
        needs_earlier_fit = labels is None and self._fitted and has_names(self.columns)  # to find those names
        if needs_earlier_fit or inputs.keeps_fit_of(self):
            return super()._fit(inputs)
        self.kernel._fit(inputs.on(self.columns))
        self.__dict__.pop("_fitted", None)
        if labels is not None:
            self._fitted = labels
