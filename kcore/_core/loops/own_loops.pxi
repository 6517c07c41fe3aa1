# The terms that are not a plain sum or product, and so have loops of their own.

cdef void term_elementary(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """The elementary symmetric polynomial needs a partial sum for each lower degree."""
    cdef vec partial[MAX_DEGREE + 1][VECTORS]
    cdef vec z[VECTORS]
    cdef const real* weights = <const real*>reduction.weights
    cdef const real* x
    cdef Py_ssize_t d = reduction.n_features, degree = <Py_ssize_t>reduction.parameter, row, column, k, j
    cdef int c
    for row in range(panels.n_rows):
        x = panels.x + row // PANEL * PANEL * d + row % PANEL
        for column from 0 <= column < panels.n_columns by PANEL:
            for j in range(degree + 1):
                for c in range(VECTORS):
                    partial[j][c] = splat(j == 0)
            for k in range(d):
                for c in range(VECTORS):
                    z[c] = splat(weights[k]) * (
                        left(x + k * PANEL, panels.paired, 0, c) * load(panels.y + column * d + k * PANEL + c * LANES)
                    )
                for j in range(min(degree, k + 1), 0, -1):
                    for c in range(VECTORS):
                        partial[j][c] += z[c] * partial[j - 1][c]
            for c in range(VECTORS):
                store(panels.out + row * panels.stride + column + c * LANES, partial[degree][c])


cdef inline vec times_log(vec x, vec y, vec x_scale, vec y_scale) noexcept nogil:
    cdef vec z = held(x * x_scale) + y * y_scale  # `held` keeps the rounding the same wherever this is inlined
    return z * vlog_normal(vmax(splat(REAL_MIN), z))


cdef inline void negative_entropies(
    int count, bint paired, const real* x, const real* y, Py_ssize_t d, const vec* x_scales, const vec* y_scales,
    vec* totals,
) noexcept nogil:
    """The sums of z log z, for z = x x_scale + y y_scale."""
    cdef vec partial[VECTORS]
    cdef Py_ssize_t block, k
    cdef int c
    for c in range(count):
        totals[c] = splat(0)
    for block from 0 <= block < d by FEATURE_BLOCK:
        for c in range(count):
            partial[c] = splat(0)
        for k in range(block, min(block + FEATURE_BLOCK, d)):
            for c in range(count):
                partial[c] += times_log(
                    left(x + k * PANEL, paired, 0, c), load(y + k * PANEL + c * LANES), x_scales[c], y_scales[c]
                )
        for c in range(count):
            totals[c] += partial[c]


cdef void scale_and_entropy(const real* points, Py_ssize_t d, real* scale, real* own) noexcept nogil:
    """For LANES points of a panel, store what each contributes to a divergence by itself.

    `scale` gets 1 / the point's sum, or NaN if the point is not a distribution. `own` gets its entropy term.
    """
    cdef vec total = splat(0), minimum = splat(0), partial
    cdef Py_ssize_t block, k
    for block from 0 <= block < d by FEATURE_BLOCK:
        partial = splat(0)
        for k in range(block, min(block + FEATURE_BLOCK, d)):
            partial, minimum = partial + load(points + k * PANEL), vmin(minimum, load(points + k * PANEL))
        total += partial
    # A sum so small that it may have lost digits gives NaN too, and so is tried again in a wider type.
    total = if_less(total, splat(DISTANCE_FLOOR), splat(NAN), splat(1) / total)
    total = if_less(minimum, splat(0), splat(NAN), total)
    negative_entropies(1, True, points, points, d, &total, &total, &partial)
    store(scale, total)
    store(own, splat(0.5) * partial)


cdef void term_divergence(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """A row's own term comes from the same sum as a pair's, so that equal rows cancel exactly."""
    cdef Py_ssize_t d = reduction.n_features, row, column, n_left = PANEL if panels.paired else panels.n_rows
    cdef real x_scales[MAX_TILE]
    cdef real x_own[MAX_TILE]
    cdef real y_own[PANEL]
    cdef vec down[VECTORS]
    cdef vec across[VECTORS]
    cdef vec mixed[VECTORS]
    cdef const real* x
    cdef const real* y
    cdef int c
    for row from 0 <= row < n_left by LANES:
        scale_and_entropy(panels.x + row // PANEL * PANEL * d + row % PANEL, d, x_scales + row, x_own + row)
    for column from 0 <= column < panels.n_columns by PANEL:
        y = panels.y + column * d
        for c in range(VECTORS):
            scale_and_entropy(y + c * LANES, d, <real*>(across + c), y_own + c * LANES)
        for row in range(panels.n_rows):
            x = panels.x + row // PANEL * PANEL * d + row % PANEL
            for c in range(VECTORS):
                down[c] = left(x_scales, panels.paired, row, c)
            negative_entropies(VECTORS, panels.paired, x, y, d, down, across, mixed)
            for c in range(VECTORS):
                mixed[c] = left(x_own, panels.paired, row, c) + load(y_own + c * LANES) - mixed[c]
                store(panels.out + row * panels.stride + column + c * LANES, vmax(splat(0), mixed[c]))
