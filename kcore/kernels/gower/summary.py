"""What was learned about each column, as a table in text."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from kcore._prepare import cells

_LEVELS_SHOWN = 6


def summarize(fitted: dict[str, Any], weights: Mapping[Hashable, float]) -> str:
    rows = [("column", "type", "weight", "missing", "values")]
    for label, column in zip(fitted["labels"], fitted["columns"], strict=True):
        if column is None:
            rows.append((str(label), "left out", "", "", "none"))
        else:
            weight = f"{weights.get(label, 1):g}"
            rows.append((str(label), column["type"], weight, str(column["gaps"]), _values(column)))
    widths = [max(map(len, texts)) for texts in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _values(column: dict[str, Any]) -> str:
    if column["type"] == "numeric":
        return " to ".join(_quantity(column["unit"], end) for end in column["range"])
    if column["type"] == "asymmetric":
        return f"present in {column['counts'] @ column['points'] / column['counts'].sum():.0%}"
    levels = [_level(level) for level in column["levels"][:_LEVELS_SHOWN]]
    if len(column["levels"]) > _LEVELS_SHOWN:
        levels.append(f"... ({len(column['levels'])} levels)")
    return (" < " if column["type"] == "ordinal" else ", ").join(levels)


def _level(level: Any) -> str:
    is_time = isinstance(level, tuple) and level[:1] in [(cells.DATE,), (cells.ZONED_DATE,), (cells.DURATION,)]
    return _quantity(*level) if is_time else str(level)


def _quantity(unit: str, size: int | float) -> str:
    if unit == cells.NUMBER:
        return f"{size:.10g}"
    if unit == cells.DURATION:
        return f"{size / 1e9:.10g} s"
    time = np.datetime64(int(size) // 1000, "us")
    return str(np.datetime_as_string(time, "auto", "UTC" if unit == cells.ZONED_DATE else "naive"))
