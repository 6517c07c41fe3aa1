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
    #: The time and the value for a call that reuses the pages of the one before.
    seconds_again: float | None = None
    value_again: float | None = None


def markdown(rows):
    lines = [HEADER, ["---"] * len(HEADER), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row):
    limit = "" if row.target.higher_is_better else "at most "
    digits = 4 if row.seconds is None else 3
    verdict, verdict_again = row.target.verdict(row.value), row.target.verdict(row.value_again)
    return [
        row.case,
        _both(_duration, row.seconds, row.seconds_again),
        "; ".join(f"{name} {_duration(seconds)}" for name, seconds in row.peer_seconds.items()),
        _both(lambda value: _number(value, digits) + row.unit, row.value, row.value_again),
        *("" if bound is None else f"{limit}{bound:g}{row.unit}" for bound in (row.target.must, row.target.aim)),
        _both(str, verdict, None if verdict_again in ("", verdict) else verdict_again),
    ]


def _both(show, first, again):
    return ("" if first is None else show(first)) + ("" if again is None else f" ({show(again)})")


def _duration(seconds):
    if seconds >= 1:
        return f"{_number(seconds)} s"
    return f"{_number(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{_number(seconds * 1e6)} µs"


def _number(value, digits=3):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{digits}g}"
