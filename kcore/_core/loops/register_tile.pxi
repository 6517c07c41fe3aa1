# The innermost loops: a few rows of one panel against a whole panel, in registers.

cdef struct Panels:
    const real* x
    const real* y
    Py_ssize_t n_rows, n_columns
    bint paired  # lane against lane, for a list of pairs: the result is one row
    real* out
    Py_ssize_t stride


cdef inline vec left(const real* x, bint paired, int row, int vector) noexcept nogil:
    return load(x + vector * LANES) if paired else splat(x[row])


cdef inline void add_fractions(
    Term term, int n_rows, bint paired, int count, const real* x, const real* y, const real* weights, vec* total
) noexcept nogil:
    """Add `count` features with one division, over their common denominator."""
    cdef vec a, b, w, above, below
    cdef int r, c, k
    for r in range(n_rows):
        for c in range(VECTORS):
            above, below = splat(0), splat(1)
            for k in range(count):
                a, b = left(x + k * PANEL, paired, r, c), load(y + k * PANEL + c * LANES)
                w = splat(weights[k] if is_weighted(term) else 1)
                if k == 0:
                    above, below = numerator(term, a, b, w), denominator(a, b)
                else:
                    above = above * denominator(a, b) + numerator(term, a, b, w) * below
                    below = below * denominator(a, b)
            total[r * VECTORS + c] += above / below


cdef inline void register_tile(
    Term term, int n_rows, bint paired, const Reduction* reduction, Py_ssize_t first, Py_ssize_t last,
    const real* x, const real* y, real* out, Py_ssize_t stride, const char* upcoming,
) noexcept nogil:
    """Fold the features first..last into out. Meanwhile fetch one line a feature, from `upcoming` on."""
    cdef vec total[DOT_ROWS * VECTORS]
    cdef const real* weights = <const real*>reduction.weights
    cdef vec w, p = splat(reduction.parameter)
    cdef Py_ssize_t k, start = first
    cdef int r, c
    cdef real* cell
    for r in range(n_rows):
        for c in range(VECTORS):
            total[r * VECTORS + c] = splat(1 if is_product(term) else 0)

    if is_fraction(term):
        while start + FRACTION_GROUP <= last:
            add_fractions(
                term, n_rows, paired, FRACTION_GROUP, x + start * PANEL, y + start * PANEL, weights + start, total
            )
            start += FRACTION_GROUP
        for k in range(start, last):
            add_fractions(term, n_rows, paired, 1, x + k * PANEL, y + k * PANEL, weights + k, total)
    else:
        for k in range(first, last):
            if n_rows > ROWS:
                prefetch(upcoming + (k - first) * 64)
            w = splat(weights[k] if is_weighted(term) else 1)
            for r in range(n_rows):
                for c in range(VECTORS):
                    total[r * VECTORS + c] = accumulate(
                        term, total[r * VECTORS + c], left(x + k * PANEL, paired, r, c),
                        load(y + k * PANEL + c * LANES), w, p,
                    )

    for r in range(n_rows):
        for c in range(VECTORS):
            cell = out + r * stride + c * LANES
            if first == 0:
                store(cell, total[r * VECTORS + c])
            elif is_product(term):
                store(cell, load(cell) * total[r * VECTORS + c])
            else:
                store(cell, load(cell) + total[r * VECTORS + c])


cdef inline void sweep(Term term, int n_rows, bint paired, const Reduction* reduction, const Panels* panels) noexcept nogil:
    """Cover the panels with register tiles, one block of features at a time."""
    cdef Py_ssize_t d = reduction.n_features, first = 0, last, row, column
    cdef const real* x
    cdef const real* y
    cdef const real* upcoming
    cdef int strip
    while first < d:
        last = min(first + FEATURE_BLOCK, d)
        for column from 0 <= column < panels.n_columns by PANEL:
            y = panels.y + column * d
            # The first strips fetch the block of Y that comes next; the rest have nothing to wait for.
            upcoming = y + (d + first) * PANEL if column + PANEL < panels.n_columns else panels.y + last * PANEL
            row, strip = 0, 0
            while row < panels.n_rows:
                x = panels.x + row // PANEL * PANEL * d + row % PANEL
                register_tile(
                    term, n_rows, paired, reduction, first, last, x, y, panels.out + row * panels.stride + column,
                    panels.stride, <const char*>upcoming + min(strip, 2) * (last - first) * 64,
                )
                row += n_rows
                strip += 1
        first = last


cdef inline void sweep_either(Term term, const Reduction* reduction, const Panels* panels) noexcept nogil:
    if panels.paired:
        sweep(term, 1, True, reduction, panels)
    else:
        sweep(term, ROWS, False, reduction, panels)


cdef void sweep_dot(const Reduction* reduction, const Panels* panels) noexcept nogil:
    if panels.n_rows > ROWS:
        sweep(Term.DOT, DOT_ROWS, False, reduction, panels)
    else:
        sweep_either(Term.DOT, reduction, panels)


cdef void sweep_elementary(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """The elementary symmetric polynomial needs a partial sum for each lower degree, so it has its own loop."""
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


cdef void reduce_panels(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """Each branch passes a constant, and so compiles the loops for one term."""
    cdef Term term = reduction.term
    if term == Term.DOT:
        sweep_dot(reduction, panels)
    elif term == Term.ELEMENTARY:
        sweep_elementary(reduction, panels)
    elif term == Term.SQUARED:
        sweep_either(Term.SQUARED, reduction, panels)
    elif term == Term.SCALED:
        sweep_either(Term.SCALED, reduction, panels)
    elif term == Term.ABSOLUTE:
        sweep_either(Term.ABSOLUTE, reduction, panels)
    elif term == Term.POWERED:
        sweep_either(Term.POWERED, reduction, panels)
    elif term == Term.GAUSSIAN:
        sweep_either(Term.GAUSSIAN, reduction, panels)
    elif term == Term.HINGE:
        sweep_either(Term.HINGE, reduction, panels)
    elif term == Term.EQUAL:
        sweep_either(Term.EQUAL, reduction, panels)
    elif term == Term.PLUS:
        sweep_either(Term.PLUS, reduction, panels)
    elif term == Term.CANBERRA:
        sweep_either(Term.CANBERRA, reduction, panels)
    elif term == Term.CHI2:
        sweep_either(Term.CHI2, reduction, panels)
    elif term == Term.HARMONIC:
        sweep_either(Term.HARMONIC, reduction, panels)
    elif term == Term.HINGE_PRODUCT:
        sweep_either(Term.HINGE_PRODUCT, reduction, panels)
    elif term == Term.COSINE_PRODUCT:
        sweep_either(Term.COSINE_PRODUCT, reduction, panels)
    elif term == Term.SUBSETS:
        sweep_either(Term.SUBSETS, reduction, panels)
