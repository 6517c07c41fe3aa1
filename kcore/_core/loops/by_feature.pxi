# An interpreted term that isn't reduced over the features: its sums for each row, or its values for a list of pairs.

cdef inline void add_plain_slopes(
    bint is_difference, const Reduction* reduction, const Panels* panels, const real* factors, double* sums
) noexcept nogil:
    """A fast path for x - y and y, the slopes of a squared distance and a dot product. Totals stay in registers."""
    cdef const Step* step = reduction.bytecode.steps
    cdef Py_ssize_t d = reduction.bytecode.n_features, row, column, k
    cdef const real* x
    cdef const real* y
    cdef vec totals[STEP_FEATURES]
    cdef vec down[STEP_FEATURES]
    cdef vec across[VECTORS]
    cdef vec part, slope
    cdef int f, c
    for k from 0 <= k < d by STEP_FEATURES:
        for row in range(panels.n_rows):
            x = panels.x + row // PANEL * PANEL * panels.x_width + row % PANEL + (step.s + k) * PANEL
            y = panels.y + ((step.t if is_difference else step.s) + k) * PANEL
            for f in range(STEP_FEATURES):
                totals[f], down[f] = splat(0), splat(x[f * PANEL])
            for column from 0 <= column < panels.n_columns by PANEL:
                for c in range(VECTORS):
                    across[c] = held(load(factors + row * panels.stride + column + c * LANES))
                for f in range(STEP_FEATURES):
                    for c in range(VECTORS):
                        slope = load(y + column * panels.y_width + f * PANEL + c * LANES)
                        slope = down[f] - slope if is_difference else slope
                        part = part + across[c] * slope if c else across[c] * slope
                    totals[f] += part
            for f in range(STEP_FEATURES):
                if k + f < d:
                    sums[row * d + k + f] += sum_lanes(totals[f])


cdef void add_by_row(
    const Reduction* reduction, const Tile* tile, void* scratch, void* own, void* factors, double* sums
) noexcept nogil:
    cdef Panels panels = panels_of(reduction, tile, scratch, own, Destination(NULL, 0))
    cdef Py_ssize_t only_step = reduction.bytecode.steps.code if reduction.bytecode.n_steps == 1 else -1, row, column
    next_span(reduction, &panels)
    sums += tile.row * reduction.bytecode.n_features
    for row in range(tile.n_rows):
        for column in range(tile.n_columns, tile.stride):  # the padding must add nothing
            (<real*>factors)[row * tile.stride + column] = 0
    if only_step == X_MINUS_Y:
        add_plain_slopes(True, reduction, &panels, <real*>factors, sums)
    elif only_step == LOAD_Y:
        add_plain_slopes(False, reduction, &panels, <real*>factors, sums)
    else:
        interpret(reduction, &panels, <real*>factors, sums)


cdef void list_features(
    const Reduction* reduction, const int64_t* rows, const int64_t* columns, Py_ssize_t count, void* scratch, void* own,
    double* out,
) noexcept nogil:
    cdef Panels panels = panels_of_pairs(reduction, scratch)
    cdef Py_ssize_t start
    for start from 0 <= start < count by PANEL:
        pack_pairs(reduction, rows, columns, start, count, &panels, <real*>own)
        panels.n_columns = min(<Py_ssize_t>PANEL, count - start)
        interpret(reduction, &panels, panels.out, out + start * reduction.bytecode.n_features)
