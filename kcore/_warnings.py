"""Warnings that point at the user's line however deep they arise, and finding which estimator called kcore."""

import inspect
import warnings

# scikit-learn's pipelines and wrappers stand between the user and kcore's estimators.
_LIBRARIES = ("kcore", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def calling_estimator() -> str | None:
    """The class name of the innermost scikit-learn estimator on the call stack, or None if there is none."""
    frame = inspect.currentframe()
    while frame:
        owner = type(frame.f_locals.get("self"))
        if owner.__module__.startswith("sklearn.") and hasattr(owner, "fit") and not owner.__name__.endswith("CV"):
            return owner.__name__
        frame = frame.f_back
    return None
