"""The closing Markdown table."""

from dataclasses import dataclass, field

from bench.harness.targets import Target

HEADER = ["Case", "kcore", "Peers", "Ratio or figure", "Must reach", "Aim", "Met"]


@dataclass(frozen=True)
class Row:
    case: str
    value: float | None
    target: Target
    unit: str = ""
    seconds: float | None = None
    peer_seconds: dict = field(default_factory=dict)


def markdown(rows):
    lines = [HEADER, ["---"] * len(HEADER), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row):
    limit = "" if row.target.higher_is_better else "at most "
    return [
        row.case,
        "" if row.seconds is None else _duration(row.seconds),
        "; ".join(f"{name} {_duration(seconds)}" for name, seconds in row.peer_seconds.items()),
        "" if row.value is None else f"{_number(row.value, 4 if row.seconds is None else 3)}{row.unit}",
        *("" if bound is None else f"{limit}{bound:g}{row.unit}" for bound in (row.target.must, row.target.aim)),
        row.target.verdict(row.value),
    ]


def _duration(seconds):
    if seconds >= 1:
        return f"{_number(seconds)} s"
    return f"{_number(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{_number(seconds * 1e6)} µs"


def _number(value, digits=3):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{digits}g}"
