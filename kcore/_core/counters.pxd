# Counters that several threads use at once.

cdef extern from "parallel.h" nogil:
    Py_ssize_t counter_add(Py_ssize_t*, Py_ssize_t)
    Py_ssize_t counter_read(Py_ssize_t*)
    void counter_write(Py_ssize_t*, Py_ssize_t)
    bint counter_claim(Py_ssize_t*, Py_ssize_t)
