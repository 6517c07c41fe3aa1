# The terms of sparse_input.pxi between sparse rows and dense ones. Each entry of a sparse row looks its feature up in
# the dense rows: in a whole panel of them at once, or in a few as they are, if packing would take longer than it saves.

cdef enum:
    GATHERED_ROWS = 4


# A tile, by its sparse and its dense rows.
cdef struct Crossing:
    const PackedPoints* sparse
    Py_ssize_t first_sparse, n_sparse, sparse_stride
    Py_ssize_t first_dense, n_dense, dense_stride


cdef inline real weighted_entry(
    Term term, bint is_plain, const Reduction* reduction, const PackedPoints* side, Py_ssize_t entry,
    int64_t* feature, real* factor,
) noexcept nogil:
    """The overlap of the result with a dense value, times `factor`, is that of the two weighted values.

    If the leaf `is_plain`, it has no weights, and its indices have 32 bits.
    """
    cdef real value = (<const real*>side.values)[entry]
    feature[0], factor[0] = (<const int32_t*>side.indices)[entry] if is_plain else feature_at(side, entry), 1
    if is_plain:
        return value
    if term == Term.DOT:
        return with_weight(reduction, with_weight(reduction, value, feature[0]), feature[0])
    factor[0] = with_weight(reduction, 1, feature[0])
    return value


cdef inline void cross_panel(
    Term term, bint is_plain, const Reduction* reduction, const Crossing* tile, const real* panel, Py_ssize_t count,
    real* out,
) noexcept nogil:
    cdef PackedPoints sparse = tile.sparse[0]
    cdef Py_ssize_t row, run, last, entry, lane
    cdef const real* cells
    cdef vec totals[VECTORS]
    cdef real lanes[PANEL]
    cdef real value, factor
    cdef int64_t feature
    cdef int c
    for row in range(tile.n_sparse):
        last = sparse.indptr[tile.first_sparse + row + 1]
        for run from sparse.indptr[tile.first_sparse + row] <= run < last by FEATURE_RUN:
            for c in range(VECTORS):
                totals[c] = splat(0)
            for entry in range(run, min(run + FEATURE_RUN, last)):
                value = weighted_entry(term, is_plain, reduction, &sparse, entry, &feature, &factor)
                cells = panel + feature * PANEL
                for c in range(VECTORS):
                    totals[c] += splat(factor) * overlaps(term, splat(value), load(cells + c * LANES))
            for c in range(VECTORS):
                store(lanes + c * LANES, totals[c])
            for lane in range(count):
                out[row * tile.sparse_stride + lane * tile.dense_stride] += lanes[lane]


cdef inline void cross_rows(
    Term term, bint is_plain, int count, bint is_single, const Reduction* reduction, const Crossing* tile,
    Py_ssize_t first, real* out,
) noexcept nogil:
    cdef PackedPoints sparse = tile.sparse[0]
    cdef const void* dense = reduction.dense.values
    cdef Py_ssize_t d = reduction.n_features, row, run, end, entry, last
    cdef real totals[GATHERED_ROWS]
    cdef real value, factor
    cdef int64_t feature
    cdef int n_chains = GATHERED_ROWS // count, chain, i
    for row in range(tile.n_sparse):
        end = sparse.indptr[tile.first_sparse + row + 1]
        for run from sparse.indptr[tile.first_sparse + row] <= run < end by FEATURE_RUN:
            entry, last = run, min(run + FEATURE_RUN, end)
            for i in range(GATHERED_ROWS):
                totals[i] = 0
            while entry < last:
                for chain in range(n_chains):  # with one sum, each addition would wait for the last
                    if chain and entry == last:
                        break
                    value = weighted_entry(term, is_plain, reduction, &sparse, entry, &feature, &factor)
                    for i in range(count):
                        totals[chain + i] += factor * overlap(
                            term, value, cell_at(dense, is_single, (first + i) * d + feature)
                        )
                    entry += 1
            for chain in range(1, n_chains):
                totals[0] += totals[chain]
            for i in range(count):
                out[row * tile.sparse_stride + i * tile.dense_stride] += totals[i]


cdef inline void cross(
    Term term, bint is_plain, const Reduction* reduction, const Crossing* tile, real* out
) noexcept nogil:
    cdef const real* panels = <real*>(reduction.x.panels if reduction.dense.are_x else reduction.y.panels)
    cdef Py_ssize_t done = 0, first, count
    cdef real* cells
    while done < tile.n_dense:
        first, count, cells = tile.first_dense + done, tile.n_dense - done, out + done * tile.dense_stride
        if not reduction.is_thin:
            count = min(count, <Py_ssize_t>PANEL)
            cross_panel(term, is_plain, reduction, tile, panels + first * reduction.n_features, count, cells)
        elif count >= GATHERED_ROWS:
            count = GATHERED_ROWS
            cross_rows(term, is_plain, GATHERED_ROWS, reduction.dense.are_single, reduction, tile, first, cells)
        else:
            count = 1
            cross_rows(term, is_plain, 1, reduction.dense.are_single, reduction, tile, first, cells)
        done += count


cdef void mixed_overlaps(const Reduction* reduction, const Tile* tile, real* out) noexcept nogil:
    cdef Crossing crossing = Crossing(&reduction.x, tile.row, tile.n_rows, tile.stride, tile.column, tile.n_columns, 1)
    if reduction.dense.are_x:
        crossing = Crossing(&reduction.y, tile.column, tile.n_columns, 1, tile.row, tile.n_rows, tile.stride)
    memset(out, 0, tile.n_rows * tile.stride * sizeof(real))  # each run of entries adds to it
    if reduction.term == Term.ABSOLUTE or reduction.term == Term.SMALLER:
        cross(Term.ABSOLUTE, False, reduction, &crossing, out)
    elif reduction.weights == NULL and not crossing.sparse.has_wide_indices:
        cross(Term.DOT, True, reduction, &crossing, out)
    else:
        cross(Term.DOT, False, reduction, &crossing, out)


cdef void pack_widened(
    const float* values, Py_ssize_t d, Py_ssize_t first, Py_ssize_t count, real* panels
) noexcept nogil:
    cdef real block[PANEL * FEATURE_BLOCK]
    cdef Py_ssize_t start, feature, height, width, row, k
    for start from 0 <= start < count by PANEL:
        for feature from 0 <= feature < d by FEATURE_BLOCK:
            height, width = min(count - start, <Py_ssize_t>PANEL), min(d - feature, <Py_ssize_t>FEATURE_BLOCK)
            for row in range(height):
                for k in range(width):
                    block[row * FEATURE_BLOCK + k] = values[(first + start + row) * d + feature + k]
            pack_features(block, FEATURE_BLOCK, width, NULL, 0, height, panels + start * d + feature * PANEL)


cdef real mixed_pair(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column, real* differences) noexcept nogil:
    """One pair. A distance is the dense row's norm, changed at the sparse row's features, unless that cancels."""
    cdef const PackedPoints* sparse = &reduction.y if reduction.dense.are_x else &reduction.x
    cdef const PackedPoints* dense = &reduction.x if reduction.dense.are_x else &reduction.y
    cdef Py_ssize_t own = column if reduction.dense.are_x else row, other = row + column - own
    cdef Py_ssize_t start = other * reduction.n_features, last = sparse.indptr[own + 1], block, entry, place
    cdef PackedPoints changed = PackedPoints(differences, NULL, NULL, False, NULL, NULL)
    cdef Sum all_added = Sum(0, 0), replaced = Sum(0, 0)
    cdef real a, b, added, removed, total
    for block from sparse.indptr[own] <= block < last by 16:
        added = removed = 0
        for entry in range(block, min(block + 16, last)):
            place = feature_at(sparse, entry)
            a = (<const real*>sparse.values)[entry]
            b = cell_at(dense.values, reduction.dense.are_single, start + place)
            if is_overlap(reduction.term):
                added += overlap(reduction.term, a, b)
                continue
            a, b = with_weight(reduction, a - b, place), with_weight(reduction, b, place)
            added, removed = added + overlap(reduction.term, a, a), removed + overlap(reduction.term, b, b)
        add_to(&all_added, added)
        add_to(&replaced, removed)
    if is_overlap(reduction.term):
        return value_of(all_added)
    total = value_of(all_added) + max((<real*>dense.norms)[other] - value_of(replaced), 0)
    if 16 * total > replaced.value:  # at most four bits have cancelled
        return total
    for place in range(reduction.n_features):
        differences[place] = cell_at(dense.values, reduction.dense.are_single, start + place)
    for entry in range(sparse.indptr[own], sparse.indptr[own + 1]):
        differences[feature_at(sparse, entry)] -= (<const real*>sparse.values)[entry]
    return norm_of(reduction, &changed, False, 0, reduction.n_features)


cdef inline real sparse_pair(
    const Reduction* reduction, Py_ssize_t row, Py_ssize_t column, void* scratch
) noexcept nogil:
    if reduction.x.indptr == NULL or reduction.y.indptr == NULL:
        return mixed_pair(reduction, row, column, <real*>scratch)
    if reduction.scatters:
        return scattered_pair(reduction, row, column, <real*>scratch)
    return merged_pair(reduction, row, column)
