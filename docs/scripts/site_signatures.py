"""A Griffe extension that gives the reference each kernel's signature.

A kernel has no __init__ in its source: its signature is made from its declared parameters when the class is created.
"""

import inspect
from typing import Any

import griffe

import kcore


class KernelSignatures(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        signature = getattr(getattr(kcore, cls.name, None), "__signature__", None)
        if signature is not None:
            parameters = griffe.Parameters(griffe.Parameter("self"), *map(described, signature.parameters.values()))
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))


def described(parameter: inspect.Parameter) -> griffe.Parameter:
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return griffe.Parameter(parameter.name, kind=griffe.ParameterKind[parameter.kind.name.lower()], default=default)
