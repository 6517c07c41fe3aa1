"""Drop-in replacements for functions and classes of SciPy's, with its arguments."""

from typing import TYPE_CHECKING, Any

from kcore import _naming
from kcore.scipy._distances import cdist, pdist
from kcore.scipy._interpolator import RBFInterpolator

if TYPE_CHECKING:
    from kcore.scipy._kde import gaussian_kde

__all__ = ["RBFInterpolator", "cdist", "gaussian_kde", "pdist"]

_naming.publish(__name__, ["RBFInterpolator", "cdist", "pdist"])


def __getattr__(name: str) -> Any:
    """gaussian_kde needs scipy.stats, which would double the time to import kcore."""
    if name != "gaussian_kde":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kcore.scipy._kde import gaussian_kde

    return gaussian_kde


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
