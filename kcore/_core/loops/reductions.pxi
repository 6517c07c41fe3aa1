# The table's entry points for leaves.

cdef void prepare(
    const Reduction* reduction, const PackedPoints* side, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    if has_sparse_rows(reduction) and not is_overlap(reduction.term):
        find_norms(reduction, side, first, count)
    if side.panels == NULL:
        return
    cdef real* panels = <real*>side.panels + first * reduction.n_features
    if reduction.dense.are_single:
        pack_widened(<const float*>side.values, reduction.n_features, first, count, panels)
    else:
        pack(reduction, side, NULL, first, count, panels)
    if reduction.center != NULL:
        center_panels(reduction, count, panels, <real*>side.norms + first)


cdef real* find_panels(
    const Reduction* reduction, const PackedPoints* side, Py_ssize_t first, Py_ssize_t count, const Panels* span,
    real* scratch, const real** panels, Py_ssize_t* width, const real** norms,
) noexcept nogil:
    """Point to the panels for some features of some points, packing them if needed. Returns the unused scratch."""
    cdef Py_ssize_t d = reduction.n_features, padded = (count + PANEL - 1) // PANEL * PANEL
    if side.panels != NULL:
        panels[0], width[0] = <real*>side.panels + first * d + span.first * PANEL, d
        norms[0] = <real*>side.norms + first
        return scratch
    panels[0], width[0], norms[0] = scratch + padded, span.last - span.first, scratch
    pack_features(<const real*>side.values + span.first, d, width[0], NULL, first, count, scratch + padded)
    if reduction.center != NULL:
        center_panels(reduction, count, scratch + padded, scratch)
    return scratch + padded * (width[0] + 1)


cdef inline Panels panels_of(
    const Reduction* reduction, const Tile* tile, void* scratch, void* out, Destination destination
) noexcept nogil:
    return Panels(
        NULL, NULL, 0, 0, 0, 0, 0, <real*>reduction.x.norms + tile.row, <real*>reduction.y.norms + tile.column,
        tile.n_rows, tile.n_columns, False, <real*>out, tile.stride, tile, destination, <char*>scratch,
    )


cdef inline void next_span(const Reduction* reduction, Panels* panels) noexcept nogil:
    cdef const Tile* tile = panels.tile
    cdef real* rest = <real*>(panels.scratch + reduction.bytecode.scratch_bytes)
    panels.first, panels.last = panels.last, min(panels.last + features_at_once(reduction), reduction.n_features)
    rest = find_panels(
        reduction, &reduction.x, tile.row, tile.n_rows, panels, rest, &panels.x, &panels.x_width, &panels.x_norms
    )
    find_panels(
        reduction, &reduction.y, tile.column, tile.n_columns, panels, rest, &panels.y, &panels.y_width, &panels.y_norms
    )


cdef inline void end_run(Panels* panels, double* sums, Py_ssize_t count) noexcept nogil:
    """Add a run's sums to those of the runs before it. `out` gets the totals, which the next run overwrites."""
    cdef Py_ssize_t i
    if not panels.restart:
        memset(sums, 0, count * sizeof(double))
    for i in range(count):
        sums[i] += panels.out[i]
        panels.out[i] = <real>sums[i]
    panels.restart = panels.last


cdef void reduce_in_runs(const Reduction* reduction, Panels pairs) noexcept nogil:
    cdef double sums[PANEL]
    while pairs.restart < reduction.n_features:
        pairs.first, pairs.last = pairs.restart, min(pairs.restart + FEATURE_RUN, reduction.n_features)
        reduce_panels(reduction, &pairs)
        end_run(&pairs, sums, PANEL)
        pairs.x, pairs.y = pairs.x + FEATURE_RUN * PANEL, pairs.y + FEATURE_RUN * PANEL


cdef void reduce_tile(
    const Reduction* reduction, const Tile* tile, void* scratch, void* out, Destination destination
) noexcept nogil:
    cdef Py_ssize_t n_sums = tile.n_rows * tile.stride if reduction.sums_in_runs else 0
    cdef Panels panels = panels_of(reduction, tile, <double*>scratch + n_sums, out, destination)
    if has_sparse_rows(reduction):
        if reduction.dense.values == NULL:
            indexed_overlaps(reduction, tile, scratch, <real*>out)
        else:
            mixed_overlaps(reduction, tile, <real*>out)
        if not is_overlap(reduction.term):
            overlaps_to_distances(reduction, &panels)
        return
    if reduction.is_thin:
        reduce_thin_tile(reduction, tile, <real*>out)
        return
    while panels.last < reduction.n_features:
        next_span(reduction, &panels)
        if reduction.center == NULL:
            reduce_panels(reduction, &panels)
        else:
            sweep_dot(reduction, &panels)
        if reduction.sums_in_runs and (panels.last % FEATURE_RUN == 0 or panels.last == reduction.n_features):
            end_run(&panels, <double*>scratch, n_sums)


cdef inline Panels panels_of_pairs(const Reduction* reduction, void* scratch) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features
    cdef real* x = <real*>(<char*>scratch + reduction.bytecode.scratch_bytes)
    return Panels(
        x, x + PANEL * d, d, d, 0, d, 0, NULL, NULL, 1, PANEL, True, NULL, 0, NULL, Destination(NULL, 0), <char*>scratch
    )


cdef inline void pack_pairs(
    const Reduction* reduction, const int64_t* rows, const int64_t* columns, Py_ssize_t start, Py_ssize_t count,
    Panels* panels, real* out,
) noexcept nogil:
    """Pack one panel of the pairs, from `start` on."""
    cdef Py_ssize_t d = reduction.n_features, pair
    cdef const real* row
    # The rows of Y are scattered: ask for the next panel's first lines while packing this one.
    for pair in range(start + PANEL if start else 0, min(start + 2 * PANEL, count)):
        row = <const real*>reduction.y.values + columns[pair] * d
        prefetch(row)
        prefetch(row + d - 1)
    pack(reduction, &reduction.x, rows + start, 0, min(count - start, PANEL), <real*>panels.x)
    pack(reduction, &reduction.y, columns + start, 0, min(count - start, PANEL), <real*>panels.y)
    panels.out = out + start


cdef void reduce_pairs(
    const Reduction* reduction, const int64_t* rows, const int64_t* columns, Py_ssize_t count, void* scratch, void* out
) noexcept nogil:
    cdef Py_ssize_t start
    if has_sparse_rows(reduction):
        for start in range(count):
            (<real*>out)[start] = sparse_pair(reduction, rows[start], columns[start], scratch)
        return
    if reduction.has_thin_pairs:
        reduce_thin_pairs(reduction, rows, columns, count, <real*>out)
        return
    cdef Panels panels = panels_of_pairs(reduction, scratch)
    for start from 0 <= start < count by PANEL:
        pack_pairs(reduction, rows, columns, start, count, &panels, <real*>out)
        if reduction.sums_in_runs:
            reduce_in_runs(reduction, panels)
        else:
            reduce_panels(reduction, &panels)
