"""The operations that graphs are made of; codes.pxd gives their formulas."""

cimport numpy as cnp


def float64_loop(cnp.ufunc ufunc) -> bytes:
    """The constants of the operation UFUNC: the loop that NumPy itself runs for float64 on this processor."""
    cdef Py_ssize_t index = (<object>ufunc).types.index("d" * ufunc.nin + "->d")
    cdef UfuncLoop loop = UfuncLoop(<InnerLoop><void*>ufunc.functions[index], NULL, ufunc.nin)
    if ufunc.data != NULL:
        loop.data = ufunc.data[index]
    return (<char*>&loop)[:sizeof(loop)]
