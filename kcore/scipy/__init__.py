"""Drop-in replacements for functions of SciPy's. They take its arguments, and a kcore kernel too."""

from kcore import _naming
from kcore.scipy._distances import cdist, pdist

__all__ = ["cdist", "pdist"]

_naming.publish(__name__, __all__)
