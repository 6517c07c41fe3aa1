"""A kernel on some of the columns."""

from typing import Any

from kcore._inputs.columns import check_columns, has_names, is_one_column
from kcore._inputs.pair import Pair
from kcore._plan.nodes import Node
from kcore._plan.support import Support
from kcore.kernels._parameters import Parameter
from kcore.kernels._properties import Guarantees, Interval
from kcore.kernels.combinators.wrapper import Wrapper


class _Columns(Parameter):
    def check(self, subject: str, value: Any) -> None:
        check_columns(subject, value)

    def __set__(self, kernel: Any, value: Any) -> None:
        previous = kernel.__dict__.get(self.name)
        super().__set__(kernel, value)
        if previous is not None and previous is not value:  # what was learned is about other columns
            kernel._discard_fit()


class On(Wrapper):
    """``kernel.on(columns)``. Fitting on a table keeps its column names, to find them in arrays later."""

    columns = _Columns()

    def _expression(self) -> tuple[str, int]:
        return self._method("on", self.columns)

    def _selected(self, pair: Pair) -> Pair:
        return pair.on(self.columns, self._fitted)

    def _parts_width(self, n_features: int | None) -> int | None:
        if isinstance(self.columns, slice):
            return None if n_features is None else max(1, len(range(n_features)[self.columns]))
        return 1 if is_one_column(self.columns) else len(self.columns)

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return self.kernel._guarantees(self._parts_width(n_features))

    def _range(self, n_features: int | None) -> Interval:
        # A fitted slice counts in the training table, which may be wider or narrower than this one.
        return self.kernel._range(self._parts_width(len(self._fitted) if self._fitted else n_features))

    def _is_compact(self, n_features: int | None) -> bool:
        covers_all = n_features is not None and self._parts_width(n_features) == n_features
        return covers_all and self.kernel._is_compact(n_features)

    def is_radial(self) -> bool:
        return False

    def _fit(self, pair: Pair) -> None:
        if pair.labels is None and self._fitted and has_names(self.columns):  # only the earlier fit can find those
            return self.kernel._fit(self._selected(pair))
        self.kernel._fit(pair.on(self.columns))
        self.__dict__.pop("_fitted", None)
        if pair.labels is not None:
            self._fitted = pair.labels

    def _lower(self, pair: Pair) -> Node:
        return self.kernel._node(self._selected(pair))

    def _rescaled(self, pair: Pair) -> Node:
        return self.kernel._rescaled(self._selected(pair))

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        return self.kernel._gradient(self._selected(pair))

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        return self.kernel._support(self._selected(pair), threshold)
