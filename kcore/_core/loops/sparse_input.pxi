# DOT, SQUARED, SCALED and ABSOLUTE on CSR input, at a cost that follows the non-zeros.
# A distance is norm(x) + norm(y) - 2 overlap(x, y), and only shared features overlap.

cdef inline real sparse_weight(const Reduction* reduction, int64_t feature) noexcept nogil:
    return (<const real*>reduction.weights)[feature] if is_weighted(reduction.term) else 1


cdef inline real overlap(Term term, real x, real y) noexcept nogil:
    if term != Term.ABSOLUTE:
        return x * y
    return max(min(x, y), 0) - min(max(x, y), 0)


cdef void sparse_norms(const Reduction* reduction, const Side* side, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t point, entry
    cdef long double total
    cdef real value
    for point in range(first, first + count):
        total = 0
        for entry in range(side.indptr[point], side.indptr[point + 1]):
            value = (<const real*>side.values)[entry] * sparse_weight(reduction, side.indices[entry])
            total += overlap(reduction.term, value, value)
        (<real*>side.norms)[point] = <real>total


cdef real sparse_pair(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """One pair from its differences, by merging the two sorted rows."""
    cdef const Side* x = &reduction.x
    cdef const Side* y = &reduction.y
    cdef int64_t i = x.indptr[row], i_end = x.indptr[row + 1], j = y.indptr[column], j_end = y.indptr[column + 1]
    cdef int64_t feature
    cdef real a, b, gap
    cdef long double total = 0
    while i < i_end or j < j_end:
        feature = min(x.indices[i] if i < i_end else INT64_MAX, y.indices[j] if j < j_end else INT64_MAX)
        a = b = 0
        if i < i_end and x.indices[i] == feature:
            a = (<const real*>x.values)[i]
            i += 1
        if j < j_end and y.indices[j] == feature:
            b = (<const real*>y.values)[j]
            j += 1
        gap = (a - b) * sparse_weight(reduction, feature)
        total += a * b if reduction.term == Term.DOT else overlap(reduction.term, gap, gap)
    return <real>total


cdef void sparse_overlaps(const Reduction* reduction, const Tile* tile, void* scratch, real* out) noexcept nogil:
    """A hash join: index the tile's rows of Y by feature, and look up each entry of its rows of X."""
    cdef const Side* x = &reduction.x
    cdef const Side* y = &reduction.y
    cdef int32_t* heads = <int32_t*>scratch
    cdef SparseEntry* entries = <SparseEntry*>(heads + HASH_SLOTS)
    cdef Py_ssize_t n_entries = y.indptr[tile.column + tile.n_columns] - y.indptr[tile.column]
    cdef Py_ssize_t slots = 64, row, column, entry
    cdef Term term = reduction.term
    cdef int32_t link = 0
    cdef int64_t feature
    cdef real value
    cdef real* cells
    while slots < min(4 * n_entries, HASH_SLOTS):
        slots *= 2
    memset(heads, -1, slots * sizeof(int32_t))
    for column in range(tile.n_columns):
        for entry in range(y.indptr[tile.column + column], y.indptr[tile.column + column + 1]):
            feature = y.indices[entry]
            entries[link] = SparseEntry(
                feature, <double>(<const real*>y.values)[entry], <int32_t>column, heads[feature & (slots - 1)]
            )
            heads[feature & (slots - 1)] = link
            link += 1

    for row in range(tile.n_rows):
        cells = out + row * tile.stride
        memset(cells, 0, tile.stride * sizeof(real))
        for entry in range(x.indptr[tile.row + row], x.indptr[tile.row + row + 1]):
            feature = x.indices[entry]
            link = heads[feature & (slots - 1)]
            while link >= 0:
                if entries[link].feature == feature:
                    value = sparse_weight(reduction, feature)
                    cells[entries[link].column] += overlap(
                        term, value * (<const real*>x.values)[entry], value * <real>entries[link].value
                    )
                link = entries[link].next
