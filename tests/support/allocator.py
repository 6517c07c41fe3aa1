"""Makes one of NumPy's allocations fail, through its C interface for memory handlers. The core has no other kind."""

import contextvars
import ctypes
import sys
import traceback
from collections import Counter
from ctypes import PYFUNCTYPE, c_char_p, c_size_t, c_void_p, py_object
from itertools import groupby

from numpy._core._multiarray_umath import _ARRAY_API
from numpy.lib import tracemalloc_domain

_Malloc, _Calloc = PYFUNCTYPE(c_void_p, c_void_p, c_size_t), PYFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)
_Realloc = PYFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", c_void_p),
        ("malloc", _Malloc),
        ("calloc", _Calloc),
        ("realloc", _Realloc),
        ("free", c_void_p),
    )


_CAPSULE_NAME = b"mem_handler"
_unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_wrap = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_api = ctypes.cast(_unwrap(_ARRAY_API, None), ctypes.POINTER(c_void_p))
# Places in NumPy's table are part of its ABI.
_set_handler, _get_handler = PYFUNCTYPE(py_object, py_object)(_api[304]), PYFUNCTYPE(py_object)(_api[305])

_allocations, _failing, _places = 0, None, None


def _fallible(function):
    def allocate(*arguments):
        global _allocations
        _allocations += 1
        if _places is not None:
            _places.append(tuple((frame.f_code, frame.f_lasti) for frame, _ in traceback.walk_stack(sys._getframe())))
        return None if _allocations - 1 == _failing else function(*arguments)

    return type(function)(allocate)


# These live as long as the process, since every array refers to the handler that made it.
_usual = _Handler.from_address(_unwrap(_get_handler(), _CAPSULE_NAME))
_functions = [_fallible(function) for function in (_usual.malloc, _usual.calloc, _usual.realloc)]
_handler = _Handler(b"fallible", 1, _usual.context, *_functions, _usual.free)
_capsule = _wrap(ctypes.addressof(_handler), _CAPSULE_NAME, None)
ctypes.pythonapi.Py_IncRef(py_object((_handler, _functions, _CAPSULE_NAME)))


def run_with_failure(call, index):
    """Make the call with the allocation of this number failing, or none for None. Returns how many were asked for."""
    global _allocations, _failing
    _allocations, _failing = 0, index
    context = contextvars.copy_context()  # NumPy's choice of handler is local to it
    context.run(_set_handler, _capsule)
    try:
        context.run(call)
    finally:  # NumPy reports even the null pointer of a failed allocation to tracemalloc
        ctypes.pythonapi.PyTraceMalloc_Untrack(ctypes.c_uint(tracemalloc_domain), c_size_t(0))
    return _allocations


def distinct_allocations(call):
    """The numbers of the call's allocations, except where a loop in Python repeats them for a third time or more.

    One call of the core makes several from the same stack. A later round is left out only if it makes just as many.
    """
    global _places
    _places = places = []
    try:
        run_with_failure(call, None)
    finally:
        _places = None
    seen, chosen = Counter(), []
    for place, run in groupby(range(len(places)), places.__getitem__):
        indices = list(run)
        seen[place, len(indices)] += 1
        chosen += indices if seen[place, len(indices)] <= 2 else []
    return chosen
