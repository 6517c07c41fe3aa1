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


cdef inline vec overlaps(int term, vec x, vec y) noexcept nogil:
    if term != Term.ABSOLUTE and term != Term.SMALLER:
        return x * y
    return vmax(vmin(x, y), splat(0)) - vmin(vmax(x, y), splat(0))


cdef inline real cell_at(const void* values, bint is_single, Py_ssize_t k) noexcept nogil:
    return (<const float*>values)[k] if is_single else (<const real*>values)[k]


cdef inline vec cells_from(const void* values, bint is_single, Py_ssize_t k) noexcept nogil:
    cdef real lanes[LANES]
    cdef int lane
    if not is_single:
        return load(<const real*>values + k)
    for lane in range(LANES):
        lanes[lane] = (<const float*>values)[k + lane]
    return load(lanes)


cdef inline real plain_norm(
    Term term, const void* values, bint is_single, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """No value goes through more than 16 additions in the loops' own type."""
    cdef Py_ssize_t whole = last - (last - first) % LANES, block, k
    cdef Sum total = Sum(0, 0)
    cdef real value, rest = 0
    cdef vec partial, cells
    for block from first <= block < whole by 8 * LANES:
        partial = splat(0)
        for k from block <= k < min(block + 8 * LANES, whole) by LANES:
            cells = cells_from(values, is_single, k)
            partial += vabs(cells) if term == Term.ABSOLUTE else cells * cells
        add_to(&total, sum_lanes(partial))
    for k in range(whole, last):
        value = cell_at(values, is_single, k)
        rest += max(value, -value) if term == Term.ABSOLUTE else value * value
    return value_of(total) + rest


cdef real norm_of(
    const Reduction* reduction, const PackedPoints* side, bint is_single, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """The distance from 0 over some of a side's stored values: a dense row, or some entries of a sparse one."""
    cdef Py_ssize_t k
    cdef Sum total = Sum(0, 0)
    cdef real value
    if reduction.weights != NULL:
        for k in range(first, last):
            value = cell_at(side.values, is_single, k)
            value = with_weight(reduction, value, k - first if side.indptr == NULL else feature_at(side, k))
            add_to(&total, overlap(reduction.term, value, value))
        return value_of(total)
    if reduction.term == Term.ABSOLUTE:
        return plain_norm(Term.ABSOLUTE, side.values, is_single, first, last)
    return plain_norm(Term.SQUARED, side.values, is_single, first, last)


cdef void find_norms(
    const Reduction* reduction, const PackedPoints* side, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, point
    cdef real* norms = <real*>side.norms
    memset(norms + first, 0, (count + PANEL - 1) // PANEL * PANEL * sizeof(real))
    for point in range(first, first + count):
        if side.indptr == NULL:
            norms[point] = norm_of(reduction, side, reduction.dense.are_single, point * d, (point + 1) * d)
        else:
            norms[point] = norm_of(reduction, side, False, side.indptr[point], side.indptr[point + 1])


cdef real merged_pair(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """One pair from its differences, by merging the two sorted rows."""
    cdef const PackedPoints* x = &reduction.x
    cdef const PackedPoints* y = &reduction.y
    cdef int64_t i = x.indptr[row], i_end = x.indptr[row + 1], j = y.indptr[column], j_end = y.indptr[column + 1]
    cdef int64_t left, right
    cdef real a, b, partial = 0
    cdef Sum total = Sum(0, 0)
    cdef int n_added = 0
    while i < i_end and j < j_end:  # without a branch on which row is behind, since that can't be predicted
        left, right = feature_at(x, i), feature_at(y, j)
        a, b = (<const real*>x.values)[i] * (left <= right), (<const real*>y.values)[j] * (right <= left)
        i, j = i + (left <= right), j + (right <= left)
        if not is_overlap(reduction.term):
            a = b = with_weight(reduction, a - b, min(left, right))
        partial, n_added = partial + overlap(reduction.term, a, b), n_added + 1
        if n_added == 16:
            add_to(&total, partial)
            partial, n_added = 0, 0
    if not is_overlap(reduction.term):
        partial += norm_of(reduction, x, False, i, i_end) + norm_of(reduction, y, False, j, j_end)
    return value_of(total) + partial


cdef real scattered_pair(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column, real* spread) noexcept nogil:
    """The same for entries in any order. Only the two rows' own features of `spread` are touched."""
    cdef PackedPoints x = reduction.x, y = reduction.y
    cdef Py_ssize_t entry
    for entry in range(x.indptr[row], x.indptr[row + 1]):
        spread[feature_at(&x, entry)] = 0
    for entry in range(y.indptr[column], y.indptr[column + 1]):
        spread[feature_at(&y, entry)] = (<const real*>y.values)[entry]
    if is_overlap(reduction.term):
        return take_from(reduction, &x, row, 1, spread)
    return take_from(reduction, &x, row, 1, spread) + take_from(reduction, &y, column, 0, spread)


cdef inline real take_from(
    const Reduction* reduction, const PackedPoints* side, Py_ssize_t row, real factor, real* spread
) noexcept nogil:
    """Sum the terms of a dense row and a multiple of a sparse one at the latter's features, and clear those."""
    cdef Py_ssize_t last = side.indptr[row + 1], block, entry
    cdef Sum total = Sum(0, 0)
    cdef int64_t feature
    cdef real a, b, partial
    for block from side.indptr[row] <= block < last by 16:
        partial = 0
        for entry in range(block, min(block + 16, last)):
            feature = feature_at(side, entry)
            a, b, spread[feature] = factor * (<const real*>side.values)[entry], spread[feature], 0
            if not is_overlap(reduction.term):
                a = b = with_weight(reduction, a - b, feature)
            partial += overlap(reduction.term, a, b)
        add_to(&total, partial)
    return value_of(total)


# The rows of Y in a tile, by feature. A feature that a quarter of them have is kept as a dense row.
cdef struct Posting:
    int64_t feature  # -1 in a free slot
    int32_t start
    int32_t count

cdef struct InvertedIndex:
    Posting* slots
    Py_ssize_t mask
    uint64_t multiplier  # a feature's first slot is feature * multiplier >> shift
    int shift
    real* values
    int32_t* columns


cdef Py_ssize_t count_slots(const Reduction* reduction, Py_ssize_t n_entries) noexcept nogil:
    cdef Py_ssize_t n_slots = 16
    # A small index is kept nearly empty, so that most features are found absent at the first try.
    while n_slots < min(max(2 * n_entries, min(32 * n_entries, 8000)), reduction.n_features) + 1:
        n_slots *= 2
    return n_slots


cdef Py_ssize_t sparse_scratch_bytes(const Reduction* reduction, Py_ssize_t n_entries) noexcept nogil:
    return count_slots(reduction, n_entries) * sizeof(Posting) + 4 * n_entries * (sizeof(real) + sizeof(int32_t))


cdef inline Posting* find_posting(const InvertedIndex* index, int64_t feature) noexcept nogil:
    """The feature's slot, or the free one where it would go."""
    cdef Py_ssize_t slot = <uint64_t>feature * index.multiplier >> index.shift
    # One test for "neither this feature nor free", which is rare. Two separate tests would each be mispredicted.
    while (index.slots[slot].feature ^ feature) > 0:
        slot = (slot + 1) & index.mask
    return index.slots + slot


cdef InvertedIndex invert(const Reduction* reduction, const Tile* tile, void* scratch) noexcept nogil:
    cdef const PackedPoints* y = &reduction.y
    cdef const int64_t* indptr = y.indptr + tile.column
    cdef Py_ssize_t n_entries = indptr[tile.n_columns] - indptr[0], n_slots = count_slots(reduction, n_entries)
    cdef real* values = <real*>(<Posting*>scratch + n_slots)
    cdef int32_t* columns = <int32_t*>(values + 4 * n_entries)
    cdef InvertedIndex index = InvertedIndex(<Posting*>scratch, n_slots - 1, 1, 0, values, columns)
    cdef Py_ssize_t slot, entry, column, used = 0, place
    cdef Posting* posting
    # Unless each feature has a slot of its own, all are scattered. A run of full slots would take long to pass.
    if n_slots <= reduction.n_features:
        index.multiplier, index.shift = 0x9E3779B97F4A7C15ULL, 64 - lowest_bit(n_slots)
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


cdef inline void join_entries(
    Term term, const Reduction* reduction, const InvertedIndex* index, Py_ssize_t first, Py_ssize_t last,
    Py_ssize_t stride, real* cells,
) noexcept nogil:
    cdef const PackedPoints* x = &reduction.x
    cdef Py_ssize_t entry, place
    cdef const Posting* posting
    cdef const real* values
    cdef real value
    memset(cells, 0, stride * sizeof(real))
    for entry in range(first, last):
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


cdef inline void join_rows(
    Term term, const Reduction* reduction, const Tile* tile, const InvertedIndex* index, real* out
) noexcept nogil:
    """A long row is summed in runs, so that its rounding errors don't build up."""
    cdef real later[MAX_TILE]
    cdef Py_ssize_t row, first, last, run, place, stride = tile.stride
    for row in range(tile.n_rows):
        first, last = reduction.x.indptr[tile.row + row], reduction.x.indptr[tile.row + row + 1]
        join_entries(term, reduction, index, first, min(first + FEATURE_RUN, last), stride, out + row * stride)
        for run from first + FEATURE_RUN <= run < last by FEATURE_RUN:
            join_entries(term, reduction, index, run, min(run + FEATURE_RUN, last), stride, later)
            for place in range(stride):
                out[row * stride + place] += later[place]


cdef void indexed_overlaps(const Reduction* reduction, const Tile* tile, void* scratch, real* out) noexcept nogil:
    cdef InvertedIndex index = invert(reduction, tile, scratch)
    if reduction.term == Term.ABSOLUTE or reduction.term == Term.SMALLER:
        join_rows(Term.ABSOLUTE, reduction, tile, &index, out)
    else:
        join_rows(Term.DOT, reduction, tile, &index, out)
