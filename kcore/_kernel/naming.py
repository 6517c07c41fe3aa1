"""Pickles name a kernel's class as ``kcore.RBF``, and so outlive any change to the files inside."""

import copyreg
import pkgutil
import sys
from abc import ABCMeta
from typing import Any


class KernelClass(ABCMeta):
    """The type of the kernel classes. Their `__module__` stays true, so tools find their source."""


def _by_public_name(cls: type) -> Any:
    is_public = getattr(sys.modules["kcore"], cls.__name__, None) is cls
    return (pkgutil.resolve_name, (f"kcore.{cls.__name__}",)) if is_public else cls.__qualname__


copyreg.pickle(KernelClass, _by_public_name)
