"""Everything that is compiled only once. It is one module, since each module adds seconds to the build."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cython.parallel cimport parallel, threadid
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, fabs, isfinite, log, log1p, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from kcore._core.codes cimport Fold, Op
from kcore._core.subsequence cimport MAX_LENGTH, SequencePairs, SubsequenceLoop, Tokens
from kcore._core.table cimport (
    FEW_ROWS, MAX_DEGREE, MAX_SORTED, MAX_TILE, MAX_LANES, PACKET, PIVOT_ROUNDINGS, SLOT_BYTES, TILE_UNIT, Bytecode,
    Descent, Destination, Dual, Loops, Matrix, Nodes, Offers, Operands, Operation, Products, Reduction, Shortlists,
    PackedPoints, Step, Systems, Tile, features_at_once, set_coefficient,
)

import os

import numpy as np

from kcore._core.codes import Op as operation_codes
from kcore._core.fork import POOL_MAY_BE_DEAD

cnp.import_array()

cdef extern from "bits.h" nogil:
    int lowest_bit(uint64_t)
    void prefetch(const void*)

cdef object FLOAT64 = np.dtype(np.float64), INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)
cdef object INTP = np.dtype(np.intp)
cdef Py_ssize_t CACHE_LINE = 64

#: The module of loops for each NumPy type character. `dispatch` fills it in.
selected_loops = {}
max_degree, few_rows, max_sorted, most_lanes = MAX_DEGREE, FEW_ROWS, MAX_SORTED, MAX_LANES
least_pivot = PIVOT_ROUNDINGS * DBL_EPSILON

include "engine/cpu.pxi"
include "engine/results.pxi"
include "engine/scheduler.pxi"
include "engine/program.pxi"
include "engine/checks.pxi"
include "engine/tiles.pxi"
include "sinks/dense.pxi"
include "sinks/product.pxi"
include "sinks/contraction.pxi"
include "sinks/pairs.pxi"
include "sinks/conditionals.pxi"
include "sinks/rows.pxi"
include "sinks/scan.pxi"
include "sinks/nearest.pxi"
include "search/tree.pxi"
include "search/nearest.pxi"
include "search/neighbors.pxi"
include "search/merge.pxi"
include "sequences/subsequence.pxi"
include "sequences/forward_backward.pxi"
include "svm/subproblem.pxi"
include "svm/stored.pxi"

Neighbors, Selection = TreeSearch, Submatrix
close_gaps = compact_runs
