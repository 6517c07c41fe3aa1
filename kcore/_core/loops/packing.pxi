# Rows into panels: PANEL points side by side, feature after feature.

# The features first..last of some packed points, and where their reduction goes.
cdef struct Panels:
    const real* x  # at the first of those features
    const real* y
    Py_ssize_t x_width, y_width  # the features that each panel holds
    Py_ssize_t first, last
    const real* x_norms
    const real* y_norms
    Py_ssize_t n_rows, n_columns
    bint paired  # lane against lane, for a list of pairs: the result is one row
    real* out
    Py_ssize_t stride
    const Tile* tile
    Lookahead* ahead


cdef inline Lookahead next_blocks(
    const Panels* panels, Py_ssize_t column, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """What to fetch while one panel of Y is swept: the next block of Y, and one panel's next block of X."""
    cdef Py_ssize_t n_bytes = FEATURE_BLOCK * PANEL * sizeof(real), following = (last - panels.first) * PANEL
    cdef const real* y = panels.y + (column + PANEL) * panels.y_width + (first - panels.first) * PANEL
    cdef const real* x = panels.x + column * panels.x_width + (following if last < panels.last else 0)
    if column + PANEL >= panels.n_columns:
        y = panels.y + (following if last < panels.last else (column + PANEL) * panels.y_width)
    return Lookahead(<const char*>y, <const char*>y + n_bytes, <const char*>x, n_bytes, 0, 1, 1)


cdef inline void pack_square(const real** rows, Py_ssize_t k, real* panel) noexcept nogil:
    """LANES features of LANES points."""
    cdef vec square[LANES]
    cdef int i
    for i in range(LANES):
        square[i] = load(rows[i] + k)
    transpose(square)
    for i in range(LANES):
        store(panel + (k + i) * PANEL, square[i])


cdef inline void pack(
    const Reduction* reduction, const Side* side, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count,
    real* panels,
) noexcept nogil:
    pack_features(<const real*>side.values, reduction.n_features, reduction.n_features, chosen, first, count, panels)


cdef void pack_features(
    const real* values, Py_ssize_t stride, Py_ssize_t d, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count,
    real* panels,
) noexcept nogil:
    """Pack d features of `count` points from `first` on, or of the `chosen`. The last point also fills spare lanes."""
    cdef Py_ssize_t start, point, k, block, lane
    cdef const real* rows[PANEL]
    cdef real* panel
    for start from 0 <= start < count by PANEL:
        panel = panels + start * d
        for lane in range(PANEL):
            point = min(start + lane, count - 1)
            rows[lane] = values + (first + point if chosen == NULL else chosen[point]) * stride
        if d < LANES:
            for k in range(d):
                for lane in range(PANEL):
                    panel[k * PANEL + lane] = rows[lane][k]
            continue
        for block from 0 <= block < d by FEATURE_BLOCK:
            for lane from 0 <= lane < PANEL by LANES:
                for k from block <= k < min(block + FEATURE_BLOCK, d) by LANES:
                    pack_square(rows + lane, min(k, d - LANES), panel + lane)  # the last overlaps the one before


cdef void center_panels(const Reduction* reduction, Py_ssize_t count, real* panels, real* norms) noexcept nogil:
    """Subtract the centre, then scale (the other order loses digits), and take the squared norms."""
    cdef Py_ssize_t d = reduction.n_features, start, lane, block, k
    cdef const real* center = <const real*>reduction.center
    cdef const real* weights = <const real*>reduction.weights
    cdef vec z, partial, total
    cdef real* column
    for start from 0 <= start < count by PANEL:
        for lane from 0 <= lane < PANEL by LANES:
            column = panels + start * d + lane
            total = splat(0)
            for block from 0 <= block < d by FEATURE_BLOCK:
                partial = splat(0)
                for k in range(block, min(block + FEATURE_BLOCK, d)):
                    z = load(column + k * PANEL) - splat(center[k])
                    if reduction.term == Term.SCALED:
                        z = z * splat(weights[k])
                    store(column + k * PANEL, z)
                    partial += z * z
                total += partial
            store(norms + start + lane, total)
