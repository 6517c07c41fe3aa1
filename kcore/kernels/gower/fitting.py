"""What Gower learns from a table, as plain data.

Each column becomes a dict with its `type`, a `range` or `levels` or both, its number of missing values (`gaps`), and
its marginal: the `points` where its values lie, with their `counts`. A column without values becomes None.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from kcore._prepare import cells
from kcore._prepare.sample import Sample
from kcore._prepare.text import cleaned
from kcore._prepare.typed import TypedColumn
from kcore.kernels.gower import mistakes
from kcore.kernels.gower.inference import inferred_type, is_measured
from kcore.kernels.gower.scales import SCALES, Numeric, Positions, UnfitCell, ends, measure


def check_names(parameter: str, given: Mapping[Hashable, Any] | None, labels: Iterable[Hashable]) -> None:
    known = dict.fromkeys(labels)
    if unknown := [label for label in given or () if label not in known]:
        raise ValueError(f"Gower's {parameter} names {unknown}, but the columns are {list(known)}")


def fit_table(
    sample: Sample,
    columns: dict[Hashable, TypedColumn],
    types: Mapping[Hashable, str],
    ranges: Mapping[Hashable, Any],
    warn: Callable[[str], None],
) -> dict[str, Any]:
    check_names("types", types, columns)
    check_names("ranges", ranges, columns)
    if len(columns) == 1 and not (sample.is_column or sample.is_selection or types):
        mistakes.check_separator(*next(iter(columns.items())), warn)
    fitted = {label: _fit_column(column, types.get(label), ranges.get(label)) for label, column in columns.items()}
    empty = [label for label, column in fitted.items() if column is None]
    if len(empty) == len(fitted):
        raise ValueError(f"{sample.name} has no values, so Gower can't learn ranges or levels from it")
    if empty:
        warn(f"Gower leaves out {sample.name}'s columns {empty}, which have no value at all")
    for label, found in fitted.items():
        if found is not None and (message := mistakes.in_fitted_column(columns[label], found, label in types)):
            warn(message)
    return {"labels": list(fitted), "columns": list(fitted.values()), "has_names": sample.table is not None}


def _fit_column(column: TypedColumn, given_type: str | None, limits: Any) -> dict[str, Any] | None:
    is_empty = column.missing.all() if column.unit else not any(column.categories())
    if is_empty:
        return None
    kind = given_type or inferred_type(column)
    fitted: dict[str, Any] = {"type": kind}
    if kind == "numeric":
        fitted["unit"] = column.unit or _measured(column)[0][0]
    elif kind == "ordinal":
        fitted |= _ordered_levels(column)
    elif kind == "nominal":
        fitted["levels"] = list(dict.fromkeys(cells.label(value) for _, value in column.categories()))
    scale = SCALES[kind](fitted)
    if isinstance(scale, Numeric):
        fitted["range"] = _seen_range(column, scale) if limits is None else _given_range(column, scale, limits)
    elif limits is not None:
        raise ValueError(f"Gower's ranges has an entry for {column.subject}, which is {kind} and so has no range")
    positions = scale.locate(column)
    fitted["points"], fitted["counts"] = np.unique(_observed(positions), return_counts=True)
    fitted["gaps"] = int(positions.missing.sum())
    return fitted


def _observed(positions: Positions) -> np.ndarray:
    """Return the exact values' positions or, if there are none, the intervals' midpoints and the OneOf candidates."""
    has_value = positions.centers >= 0
    exact = positions.centers[has_value & (positions.half_widths == 0)]
    if len(exact):
        return exact
    candidates = [np.tile(points, len(rows)) for rows, points in positions.choices]
    return np.concatenate([positions.centers[has_value], *candidates])


def _measured(column: TypedColumn) -> list[tuple[str, int | float]]:
    measured = []
    for code, value in column.exact_values():
        try:
            measured.append(measure(value))
        except UnfitCell as reason:
            column.refuse(code, str(reason))
        if measured[-1][0] != measured[0][0]:
            column.refuse(code, f"among {measured[0][0]}")
    return measured


def _ordered_levels(column: TypedColumn) -> dict[str, Any]:
    if column.levels is not None:
        labels = (cells.label(level) for level in map(cleaned, column.levels) if level is not None)
        return {"levels": list(dict.fromkeys(labels))}
    for code, value in column.exact_values():
        if not is_measured(value):
            column.refuse(code, "whose place in the order is unknown; use an ordered categorical, or numbers")
    measured = sorted(set(_measured(column)))
    unit, sizes = measured[0][0], [size for _, size in measured]
    return {"levels": sizes if unit == cells.NUMBER else measured, "unit": unit, "sizes": np.array(sizes, np.float64)}


def _seen_range(column: TypedColumn, scale: Numeric) -> list[int | float]:
    """Return the minimum and the maximum of the column's values and its intervals' finite ends."""
    if scale.fitted["type"] == "numeric" and column.unit is not None:
        return column.extremes()
    sizes: list[Any] = []
    for code, cell in enumerate(column.distinct):
        span = cells.as_span(cell)
        try:
            if span is None:
                sizes += [scale.size(value) for value in cells.named_values(cell) if cleaned(value) is not None]
            else:
                sizes += [scale.levels.codes[cell]] if cell in scale.levels.codes else ends(span, scale.size)
        except UnfitCell as reason:
            column.refuse(code, str(reason))
    finite = [size for size in sizes if abs(size) < math.inf] or [0]
    return [min(finite), max(finite)]


def _given_range(column: TypedColumn, scale: Numeric, given: Any) -> list[int | float]:
    subject = f"Gower's range for {column.subject} is {given!r}"
    try:
        low, high = map(scale.size, given)
    except UnfitCell as reason:
        raise ValueError(f"{subject}, {reason}") from None
    if low > high:
        raise ValueError(f"{subject}, whose lower end must come first")
    return [low, high]
