"""The warning for values that no precision could make finite."""

import numpy as np

from kcore._plan.plan import Plan
from kcore._warnings import warn


def warn_of_overflow(plan: Plan, *results: np.ndarray) -> None:
    """Where the plan is NaN at some pairs by definition, only an infinity in the results shows an overflow."""
    if plan.undefined:
        warn(plan.undefined, RuntimeWarning)
    if not plan.undefined or any(map(_has_infinity, results)):
        warn(
            f"some kernel values are not finite: they overflow {plan.dtype}, or are undefined. "
            "Scale the data, or lower the kernel's degree or scale.",
            RuntimeWarning,
        )


def _has_infinity(values: np.ndarray) -> bool:
    # These pass over NaN, and need no temporary as large as the result.
    return any(np.isinf(extreme.reduce(values, axis=None, initial=0)) for extreme in (np.fmin, np.fmax))
