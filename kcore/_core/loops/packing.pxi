# Rows into panels: PANEL points side by side, feature after feature.

cdef void pack(
    const Reduction* reduction, const Side* side, const int64_t* chosen, Py_ssize_t first, Py_ssize_t count,
    real* panels,
) noexcept nogil:
    """Pack `count` points from `first` on, or the `chosen` ones. The last one also fills spare lanes."""
    cdef Py_ssize_t d = reduction.n_features, start, point, k, block, lane
    cdef const real* rows[PANEL]
    cdef real* panel
    for start from 0 <= start < count by PANEL:
        panel = panels + start * d
        for lane in range(PANEL):
            point = min(start + lane, count - 1)
            rows[lane] = <const real*>side.values + (first + point if chosen == NULL else chosen[point]) * d
        for block from 0 <= block < d by FEATURE_BLOCK:
            for lane in range(PANEL):
                for k in range(block, min(block + FEATURE_BLOCK, d)):
                    panel[k * PANEL + lane] = rows[lane][k]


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


cdef void pack_run(
    const Reduction* reduction, const Side* side, Py_ssize_t first, Py_ssize_t count, real* panels, real* norms
) noexcept nogil:
    pack(reduction, side, NULL, first, count, panels)
    if reduction.center != NULL:
        center_panels(reduction, count, panels, norms)
