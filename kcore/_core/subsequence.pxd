# What the subsequence job shares with its loop, which is compiled for each instruction set.
from libc.stdint cimport int32_t

cdef enum:
    MAX_LENGTH = 256
    MAX_PAIRS = 16

cdef struct Tokens:
    const int32_t* codes
    Py_ssize_t count

# One pair of sequences per lane. Each pair has a table, with a row for each token of `down` and a column for each token
# of `across`.
cdef struct SequencePairs:
    Tokens down[MAX_PAIRS]
    Tokens across[MAX_PAIRS]
    Py_ssize_t n_columns
    int length
    double decay
    void* scratch  # 1 + n_columns * length vectors. The first holds the sums so far.

cdef struct SubsequenceLoop:
    int lanes
    void (*start)(const SequencePairs*) noexcept nogil
    void (*add_rows)(const SequencePairs*, Py_ssize_t first, Py_ssize_t end) noexcept nogil
