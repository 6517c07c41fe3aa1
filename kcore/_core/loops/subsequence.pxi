# The gap-weighted subsequence programme, on one pair of sequences per lane. With B_1 = [s_i = t_j]:
#
#   D_q(i, j) = B_q(i, j) + decay D_q(i, j - 1)      C_q(i, j) = D_q(i, j) + decay C_q(i - 1, j)
#   B_q+1(i, j) = [s_i = t_j] C_q(i - 1, j - 1)      result = the sum of B_length
#
# Nothing is subtracted, so nothing cancels. Only gaps are charged, so a sequence scores at least 1 against itself.
# Padding matches nothing and adds exact zeros, so a pair's bits don't depend on the other lanes.
from kcore._core.subsequence cimport MAX_LENGTH, SequencePairs, SubsequenceLoop, Tokens


cdef inline void spread_tokens(const Tokens* sequences, Py_ssize_t position, real padding, real* out) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        out[lane] = sequences[lane].codes[position] if position < sequences[lane].count else padding


cdef void start_subsequences(const SequencePairs* batch) noexcept nogil:
    """After the sums, each column has its tokens and then C_1 ... C_length-1 of the latest row."""
    cdef Py_ssize_t column
    memset(batch.scratch, 0, (1 + batch.n_columns * batch.length) * sizeof(vec))
    for column in range(batch.n_columns):
        spread_tokens(batch.across, column, -1, <real*>batch.scratch + (1 + column * batch.length) * LANES)


cdef inline void sweep_rows(int length, const SequencePairs* batch, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef vec along[MAX_LENGTH]  # D_q(i, j)
    cdef vec corner[MAX_LENGTH]  # C_q(i - 1, j - 1)
    cdef real row_tokens[LANES]
    cdef vec zero = splat(0), decay = splat(batch.decay), down, across, shorter, total
    cdef real* sums = <real*>batch.scratch
    cdef real* cell
    cdef Py_ssize_t row, _column, n_columns = batch.n_columns
    cdef int level
    for row in range(first, end):
        spread_tokens(batch.down, row, -2, row_tokens)
        down, total, cell = load(row_tokens), zero, sums + LANES
        for level in range(1, length):
            along[level] = zero
            corner[level] = zero
        for _column in range(n_columns):
            across, shorter = load(cell), splat(1)
            for level in range(1, length):
                along[level] = if_equal(down, across, shorter, zero) + decay * along[level]
                shorter = corner[level]
                corner[level] = load(cell + level * LANES)
                store(cell + level * LANES, along[level] + decay * corner[level])
            total = total + if_equal(down, across, shorter, zero)
            cell += length * LANES
        store(sums, load(sums) + total)


cdef void add_subsequence_rows(const SequencePairs* batch, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    # With a constant length, the levels unroll and stay in registers.
    if batch.length == 2:
        sweep_rows(2, batch, first, end)
    elif batch.length == 3:
        sweep_rows(3, batch, first, end)
    elif batch.length == 4:
        sweep_rows(4, batch, first, end)
    elif batch.length == 5:
        sweep_rows(5, batch, first, end)
    else:
        sweep_rows(batch.length, batch, first, end)


cdef SubsequenceLoop subsequence_loop = SubsequenceLoop(LANES, start_subsequences, add_subsequence_rows)

subsequence_table = PyCapsule_New(&subsequence_loop, NULL, NULL)
