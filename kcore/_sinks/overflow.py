"""The warning for values that no precision could make finite."""

import warnings

from kcore._plan.plan import Plan


def warn_of_overflow(plan: Plan) -> None:
    warnings.warn(
        plan.undefined
        or f"some kernel values are not finite: they overflow {plan.dtype}, or are undefined. "
        "Scale the data, or lower the kernel's degree or scale.",
        RuntimeWarning,
        stacklevel=4,
    )
