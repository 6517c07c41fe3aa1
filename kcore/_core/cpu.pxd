# Processor builtins, and the loops that were chosen for this processor.
from libc.stdint cimport uint64_t

from kcore._core.table cimport Loops

cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)
    void prefetch(const void*)

cdef extern from "cpu.h" nogil:
    unsigned flush_subnormals()
    unsigned keep_subnormals()
    void restore_float_mode(unsigned)

cdef object module_for(object dtype)
cdef const Loops* loops_for(object dtype) except NULL
