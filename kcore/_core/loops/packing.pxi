# Packs rows into panels: PANEL points side by side, feature after feature.

# The features first..last of some packed points, and where their reduction goes.
cdef struct Panels:
    const real* x  # at the first of those features
    const real* y
    Py_ssize_t x_width, y_width  # the features that each panel holds
    Py_ssize_t first, last
    Py_ssize_t restart  # the feature at which `out` starts from nothing
    const real* x_norms
    const real* y_norms
    Py_ssize_t n_rows, n_columns
    bint paired  # lane against lane, for a list of pairs: the result is one row
    real* out
    Py_ssize_t stride
    const Tile* tile
    Destination destination
    char* scratch  # an interpreted term's scratch space, followed by room for packing


cdef inline void pack_columns(const real** rows, Py_ssize_t k, real* panel) noexcept nogil:
    """Pack COLUMNS features of LANES points."""
    cdef vec columns[COLUMNS]
    cdef int i
    load_columns(rows, k, columns)
    for i in range(COLUMNS):
        store(panel + (k + i) * PANEL, columns[i])


cdef inline void pack(
    const Reduction* reduction, const PackedPoints* side, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count,
    real* panels,
) noexcept nogil:
    pack_features(<const real*>side.values, reduction.n_features, reduction.n_features, chosen, first, count, panels)


cdef void pack_features(
    const real* values, Py_ssize_t stride, Py_ssize_t d, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count,
    real* panels,
) noexcept nogil:
    """Pack d features of `count` points from `first` on, or of the `chosen`. The last point also fills spare lanes."""
    cdef Py_ssize_t start, point, k, block, lane, i, whole = d - d % COLUMNS
    cdef const real* rows[LANES]
    cdef real* panel
    for start from 0 <= start < count by PANEL:
        for block from 0 <= block < d by FEATURE_BLOCK:
            for lane from 0 <= lane < PANEL by LANES:
                panel = panels + start * d + lane
                for i in range(LANES):
                    point = min(start + lane + i, count - 1)
                    rows[i] = values + (first + point if chosen == NULL else chosen[point]) * stride
                for k from block <= k < min(block + FEATURE_BLOCK, whole) by COLUMNS:
                    pack_columns(rows, k, panel)
                if whole == d or block + FEATURE_BLOCK < d:
                    continue
                if whole:
                    pack_columns(rows, d - COLUMNS, panel)  # these overlap the ones before
                    continue
                for k in range(d):
                    for i in range(LANES):
                        panel[k * PANEL + i] = rows[i][k]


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
