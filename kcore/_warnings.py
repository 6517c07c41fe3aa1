"""Warnings that point at the user's line however deep they arise."""

import inspect
import warnings

# scikit-learn's pipelines and wrappers stand between the user and kcore's estimators.
_LIBRARIES = ("kcore", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
