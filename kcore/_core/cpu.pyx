"""What this processor runs, the loops that were chosen for it, and their limits."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport DBL_EPSILON

from kcore._core.table cimport MAX_DEGREE, MAX_LANES, MAX_SORTED, PIVOT_ROUNDINGS, Loops

cdef extern from "cpu.h":
    const char* COMPILER_NAME
    bint cpu_has_avx2()
    bint cpu_has_avx512()

compiler = COMPILER_NAME.decode()
instruction_sets = ["baseline"]
if cpu_has_avx2():
    instruction_sets.append("avx2")
if cpu_has_avx512():
    instruction_sets.append("avx512")

#: The module of loops for each NumPy type character. `dispatch` fills it in.
selected_loops = {}
max_degree, max_sorted, max_lanes = MAX_DEGREE, MAX_SORTED, MAX_LANES
min_pivot = PIVOT_ROUNDINGS * DBL_EPSILON


cdef object module_for(object dtype):
    return selected_loops[dtype.char]


cdef const Loops* loops_for(object dtype) except NULL:
    return <const Loops*>PyCapsule_GetPointer(module_for(dtype).table, NULL)
