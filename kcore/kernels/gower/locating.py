"""One argument's columns, as positions on the fitted scales."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from kcore._graph.encodings import Encoding
from kcore._lazy import Cache
from kcore._prepare.headers import advice_on_labels, warnings_about
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side
from kcore._prepare.typed import TypedColumn, raw_columns, typed_column
from kcore.kernels.gower import mistakes
from kcore.kernels.gower.fitting import check_names, fit_table
from kcore.kernels.gower.marginal import Marginal
from kcore.kernels.gower.scales import SCALES, Positions, Scale


class Column(NamedTuple):
    """A fitted column that has values and a positive weight."""

    scale: Scale
    marginal: Marginal
    weight: float


class Located(NamedTuple):
    """One column of one side."""

    cells: TypedColumn
    scale: Scale
    positions: Positions


class LocatedTable(NamedTuple):
    columns: dict[Hashable, Column]
    located: dict[Hashable, Located]
    #: If the side is reused across queries, the points that were made for the latest ones.
    kept: Cache[Points] | None


def learn(side: Side, sample: Sample, kernel: Any) -> dict[str, Any]:
    table = raw_columns(sample) if sample.table is None else sample.table
    # A column that the user has named is meant as a feature, even if it is a stored index.
    named = {*(kernel.types or ()), *(kernel.ranges or ()), *(kernel.weights or ())}
    index = [] if sample.table is None else [label for label in sample.table.index if label in named]
    columns = {label: typed_column(sample, table, label) for label in [*table, *index]}
    check_names("weights", kernel.weights, columns)
    fitted = fit_table(sample, columns, kernel.types or {}, kernel.ranges or {}, side.warn)
    for message in warnings_about(sample.name, list(columns), named, sample.is_selection):
        side.warn(message)
    return fitted


def counted_columns(fitted: dict[str, Any], kernel: Any) -> dict[Hashable, Column]:
    check_names("weights", kernel.weights, fitted["labels"])
    weights = {label: float((kernel.weights or {}).get(label, 1)) for label in fitted["labels"]}
    pairs = zip(fitted["labels"], fitted["columns"], strict=True)
    used = {label: column for label, column in pairs if column is not None and weights[label] > 0}
    if not used:
        raise ValueError("Gower's weights are 0 for every column that has values; at least one must be positive")
    # Only the weights' ratios matter, and a power of two rescales them without rounding.
    exponent = math.frexp(max(weights[label] for label in used))[1]
    return {
        label: Column(SCALES[column["type"]](column), Marginal(column), math.ldexp(weights[label], -exponent))
        for label, column in used.items()
    }


def locate(sample: Sample, side: Side, lead: Sample, kernel: Any) -> LocatedTable | None:
    """Place the sample's columns on the scales. Return None if the kernel is unfitted and the sample has no rows."""
    if kernel._fitted is not None:
        fitted, columns = kernel._fitted, side.lead.get(Encoding(counted_columns, kernel._fitted, kernel))
    elif len(sample if sample.table is not None or sample.width is not None else sample.grid()):
        fitted = learn(side, sample, kernel)
        columns = counted_columns(fitted, kernel)
    else:
        return None
    raw, located = _matched(sample, lead, fitted, list(columns)), {}
    for label, column in columns.items():
        cells, scale = typed_column(sample, raw, label), column.scale.fork()
        located[label] = Located(cells, scale, scale.locate(cells))
        if scale.unseen and (message := mistakes.in_new_column(cells, scale)):
            side.warn(message, key=(id(scale.fitted), label))
    return LocatedTable(columns, located, Cache(12) if side.is_kept else None)


def _matched(sample: Sample, lead: Sample, fitted: dict[str, Any], needed: list[Hashable]) -> Mapping[Hashable, Any]:
    """A sample's columns under the fitted labels: by name if both have names, and otherwise by position."""
    if sample.table is None:
        return raw_columns(sample, fitted["labels"])
    if not fitted["has_names"]:
        return raw_columns(sample.ordered_as(lead.labels or list(sample.table), lead.name), fitted["labels"])
    if absent := [label for label in needed if label not in sample.table]:
        hint = " Where no record has a value, give None." if sample.is_records else advice_on_labels(sample.labels)
        raise ValueError(
            f"{sample.name} lacks the columns {absent}, which Gower was fitted on; it has {sample.labels}.{hint}"
        )
    return sample.table
