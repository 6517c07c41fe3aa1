# DOT, SMALLER, SQUARED, SCALED, DIVIDED and ABSOLUTE on CSR input, at a cost that follows the non-zeros.
# A distance is norm(x) + norm(y) - 2 overlap(x, y), and only shared features overlap.

cdef inline int64_t feature_at(const PackedPoints* side, Py_ssize_t entry) noexcept nogil:
    return (<const int64_t*>side.indices)[entry] if side.has_wide_indices else (<const int32_t*>side.indices)[entry]


cdef inline real with_weight(const Reduction* reduction, real value, int64_t feature) noexcept nogil:
    cdef const real* weights = <const real*>reduction.weights
    if weights == NULL:
        return value
    return value / weights[feature] if reduction.term == Term.DIVIDED else value * weights[feature]


cdef inline bint is_overlap(int term) noexcept nogil:
    return term == Term.DOT or term == Term.SMALLER


cdef inline real overlap(int term, real x, real y) noexcept nogil:
    if term != Term.ABSOLUTE and term != Term.SMALLER:
        return x * y
    return max(min(x, y), 0) - min(max(x, y), 0)


cdef void sparse_norms(
    const Reduction* reduction, const PackedPoints* side, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t point, entry
    cdef long double total
    cdef real value
    memset(<real*>side.norms + first, 0, (count + PANEL - 1) // PANEL * PANEL * sizeof(real))
    for point in range(first, first + count):
        total = 0
        for entry in range(side.indptr[point], side.indptr[point + 1]):
            value = with_weight(reduction, (<const real*>side.values)[entry], feature_at(side, entry))
            total += overlap(reduction.term, value, value)
        (<real*>side.norms)[point] = <real>total


cdef real sparse_pair(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """One pair from its differences, by merging the two sorted rows."""
    cdef const PackedPoints* x = &reduction.x
    cdef const PackedPoints* y = &reduction.y
    cdef int64_t i = x.indptr[row], i_end = x.indptr[row + 1], j = y.indptr[column], j_end = y.indptr[column + 1]
    cdef int64_t feature
    cdef real a, b, difference
    cdef long double total = 0
    while i < i_end or j < j_end:
        feature = min(feature_at(x, i) if i < i_end else INT64_MAX, feature_at(y, j) if j < j_end else INT64_MAX)
        a = b = 0
        if i < i_end and feature_at(x, i) == feature:
            a = (<const real*>x.values)[i]
            i += 1
        if j < j_end and feature_at(y, j) == feature:
            b = (<const real*>y.values)[j]
            j += 1
        difference = with_weight(reduction, a - b, feature)
        if is_overlap(reduction.term):
            total += overlap(reduction.term, a, b)
        else:
            total += overlap(reduction.term, difference, difference)
    return <real>total


# The rows of Y in a tile, by feature. A feature that a quarter of them have is kept as a dense row.
cdef struct Posting:
    int64_t feature  # -1 in a free slot
    int32_t start
    int32_t count

cdef struct InvertedIndex:
    Posting* slots
    Py_ssize_t mask
    real* values
    int32_t* columns


cdef Py_ssize_t count_slots(const Reduction* reduction, Py_ssize_t n_entries) noexcept nogil:
    cdef Py_ssize_t n_slots = 16
    # A small index is kept nearly empty, so that most features are found absent at the first try.
    while n_slots < min(max(2 * n_entries, min(32 * n_entries, 8000)), reduction.n_features) + 1:
        n_slots *= 2
    return n_slots


cdef Py_ssize_t sparse_scratch_bytes(const Reduction* reduction, Py_ssize_t n_entries) noexcept nogil:
    if reduction.is_one_column:
        return reduction.n_features * sizeof(real)
    return count_slots(reduction, n_entries) * sizeof(Posting) + 4 * n_entries * (sizeof(real) + sizeof(int32_t))


cdef inline Posting* find_posting(const InvertedIndex* index, int64_t feature) noexcept nogil:
    """The feature's slot, or the free one where it would go."""
    # Low features keep their own slots; high ones are hashed, so that evenly spaced ones don't collide.
    cdef Py_ssize_t slot = (feature + (<uint64_t>(feature & ~index.mask) * 0x9E3779B97F4A7C15ULL >> 40)) & index.mask
    # One test for "neither this feature nor free", which is rare. Two separate tests would each be mispredicted.
    while (index.slots[slot].feature ^ feature) > 0:
        slot = (slot + 1) & index.mask
    return index.slots + slot


cdef InvertedIndex invert(const Reduction* reduction, const Tile* tile, void* scratch) noexcept nogil:
    cdef const PackedPoints* y = &reduction.y
    cdef const int64_t* indptr = y.indptr + tile.column
    cdef Py_ssize_t n_entries = indptr[tile.n_columns] - indptr[0], n_slots = count_slots(reduction, n_entries)
    cdef real* values = <real*>(<Posting*>scratch + n_slots)
    cdef InvertedIndex index = InvertedIndex(<Posting*>scratch, n_slots - 1, values, <int32_t*>(values + 4 * n_entries))
    cdef Py_ssize_t slot, entry, column, used = 0, place
    cdef Posting* posting
    for slot in range(n_slots):
        index.slots[slot] = Posting(-1, -1, 0)
    for entry in range(indptr[0], indptr[tile.n_columns]):
        posting = find_posting(&index, feature_at(y, entry))
        posting.feature = feature_at(y, entry)
        posting.count += 1

    for column in range(tile.n_columns):
        for entry in range(indptr[column], indptr[column + 1]):
            posting = find_posting(&index, feature_at(y, entry))
            if posting.start < 0:  # met for the first time: set its room aside
                posting.start = <int32_t>used
                if 4 * posting.count >= tile.stride:
                    memset(values + used, 0, tile.stride * sizeof(real))
                    used, posting.count = used + tile.stride, -1
                else:
                    used, posting.count = used + posting.count, 0
            if posting.count < 0:
                place = posting.start + column
            else:
                place = posting.start + posting.count
                index.columns[place] = <int32_t>column
                posting.count += 1
            values[place] = with_weight(reduction, (<const real*>y.values)[entry], posting.feature)
    return index


cdef inline void join_rows(
    Term term, const Reduction* reduction, const Tile* tile, const InvertedIndex* index, real* out
) noexcept nogil:
    cdef const PackedPoints* x = &reduction.x
    cdef Py_ssize_t row, entry, place, stride = tile.stride
    cdef const Posting* posting
    cdef const real* values
    cdef real value
    cdef real* cells
    for row in range(tile.n_rows):
        cells = out + row * stride
        memset(cells, 0, stride * sizeof(real))
        for entry in range(x.indptr[tile.row + row], x.indptr[tile.row + row + 1]):
            posting = find_posting(index, feature_at(x, entry))
            if posting.count == 0:
                continue
            value = with_weight(reduction, (<const real*>x.values)[entry], feature_at(x, entry))
            values = index.values + posting.start
            if posting.count < 0:
                for place in range(stride):
                    cells[place] += overlap(term, value, values[place])
            for place in range(posting.count):
                cells[index.columns[posting.start + place]] += overlap(term, value, values[place])


cdef inline void join_one_column(
    Term term, const Reduction* reduction, const Tile* tile, real* spread, real* out
) noexcept nogil:
    """For a query of one row. That row is made dense, so that no feature has to be looked up."""
    cdef PackedPoints x = reduction.x, y = reduction.y
    cdef Py_ssize_t row, entry
    cdef real total
    memset(spread, 0, reduction.n_features * sizeof(real))
    for entry in range(y.indptr[0], y.indptr[1]):
        spread[feature_at(&y, entry)] = (<const real*>y.values)[entry]
    memset(out, 0, tile.n_rows * tile.stride * sizeof(real))
    for row in range(tile.n_rows):
        total = 0
        for entry in range(x.indptr[tile.row + row], x.indptr[tile.row + row + 1]):
            total += overlap(term, (<const real*>x.values)[entry], spread[feature_at(&x, entry)])
        out[row * tile.stride] = total


cdef inline void join(Term term, const Reduction* reduction, const Tile* tile, void* scratch, real* out) noexcept nogil:
    cdef InvertedIndex index
    if reduction.is_one_column:
        join_one_column(term, reduction, tile, <real*>scratch, out)
    else:
        index = invert(reduction, tile, scratch)
        join_rows(term, reduction, tile, &index, out)


cdef void sparse_overlaps(const Reduction* reduction, const Tile* tile, void* scratch, real* out) noexcept nogil:
    if reduction.term == Term.ABSOLUTE or reduction.term == Term.SMALLER:
        join(Term.ABSOLUTE, reduction, tile, scratch, out)
    else:
        join(Term.DOT, reduction, tile, scratch, out)
