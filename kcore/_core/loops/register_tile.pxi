# The innermost loops: a few rows of one panel against a whole panel, in registers.

cdef inline vec left(const real* x, bint paired, int row, int vector) noexcept nogil:
    return load(x + vector * LANES) if paired else splat(x[row])


cdef inline void add_feature(
    Term term, int n_rows, bint paired, const Reduction* reduction, const real* x, const real* y, Py_ssize_t k,
    vec* total,
) noexcept nogil:
    cdef const real* weights = <const real*>reduction.weights
    cdef vec w = splat(weights[k] if is_weighted(term) else 1)
    cdef vec p = splat(weights[reduction.n_features + k] if has_caps(term) else reduction.parameter)
    cdef vec across[VECTORS]
    cdef int r, c
    for c in range(VECTORS):
        across[c] = held(load(y + k * PANEL + c * LANES))
    for r in range(n_rows):
        for c in range(VECTORS):
            total[r * VECTORS + c] = accumulate(
                term, total[r * VECTORS + c], left(x + k * PANEL, paired, r, c), across[c], w, p
            )


cdef inline void add_exponentials(
    Term term, int n_rows, bint paired, const real* x, const real* y, real weight, vec* total
) noexcept nogil:
    cdef vec values[MOST_CHAINS]
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            values[r * VECTORS + c] = exponent_of(term, left(x, paired, r, c), load(y + c * LANES), splat(weight))
    vexp_each_nonpositive(values, n_rows * VECTORS)
    for c in range(n_rows * VECTORS):
        total[c] += values[c]


cdef inline void add_two_features(
    Term term, int n_rows, bint paired, const real* x, const real* y, real weight, vec* total
) noexcept nogil:
    cdef int r, c
    for r in range(n_rows):
        for c in range(VECTORS):
            total[r * VECTORS + c] = accumulate_two(
                term, total[r * VECTORS + c], left(x, paired, r, c) - load(y + c * LANES),
                left(x + PANEL, paired, r, c), load(y + PANEL + c * LANES), splat(weight),
            )


cdef inline void add_fractions(
    Term term, int n_rows, bint paired, int count, const real* x, const real* y, const real* y_sizes,
    const real* weights, vec p, vec* total,
) noexcept nogil:
    """Add `count` features with one division, over their common denominator."""
    cdef vec a, b, w, top, bottom, above, below
    cdef int r, c, k
    for r in range(n_rows):
        for c in range(VECTORS):
            above, below = splat(0), splat(1)
            for k in range(count):
                a, w = left(x + k * PANEL, paired, r, c), splat(weights[k] if is_weighted(term) else 1)
                b = load(y + k * PANEL + c * LANES)
                top = numerator(term, a, b, w)
                bottom = denominator(term, a, b, load(y_sizes + k * PANEL + c * LANES), w, p)
                if k == 0:
                    above, below = top, bottom
                else:
                    above, below = above * bottom + top * below, below * bottom
            total[r * VECTORS + c] += (p if term == Term.CAUCHY else splat(1)) * (above / below)


cdef inline void find_sizes(const real* y, Py_ssize_t n_features, real* sizes) noexcept nogil:
    """A panel's part of the denominators, which all rows of the tile share."""
    cdef Py_ssize_t i
    for i from 0 <= i < n_features * PANEL by LANES:
        store(sizes + i, size_of(load(y + i)))


cdef inline void register_tile(
    Term term, int n_rows, bint paired, const Reduction* reduction, const Panels* panels,
    Py_ssize_t row, Py_ssize_t column, Py_ssize_t first, Py_ssize_t last, Upcoming* upcoming, const real* y_sizes,
) noexcept nogil:
    """Fold the features first..last into the cells from (row, column) on."""
    cdef Py_ssize_t d = reduction.n_features, stride = panels.stride, k, start = first
    # x and y point to where feature 0 would be, so that k can index them directly.
    cdef const real* x = panels.x + row // PANEL * PANEL * panels.x_width + row % PANEL - panels.first * PANEL
    cdef const real* y = panels.y + column * panels.y_width - panels.first * PANEL
    cdef const real* weights = <const real*>reduction.weights
    cdef real* out = panels.out + row * stride + column
    cdef vec total[DOT_ROWS * VECTORS]
    cdef vec earlier
    cdef int r, c
    for r in range(n_rows):  # as one loop, this would be compiled to a memset, and keep the totals out of registers
        for c in range(VECTORS):
            total[r * VECTORS + c] = splat(1 if is_product(term) else 0)

    if is_fraction(term):
        while start + FRACTION_GROUP <= last:
            add_fractions(
                term, n_rows, paired, FRACTION_GROUP, x + start * PANEL, y + start * PANEL,
                y_sizes + (start - first) * PANEL, weights + start, splat(reduction.parameter), total,
            )
            start += FRACTION_GROUP
        for k in range(start, last):
            add_fractions(
                term, n_rows, paired, 1, x + k * PANEL, y + k * PANEL, y_sizes + (k - first) * PANEL, weights + k,
                splat(reduction.parameter), total,
            )
    elif is_exponential(term):
        for k in range(first, last):
            add_exponentials(term, n_rows, paired, x + k * PANEL, y + k * PANEL, weights[k], total)
    elif reads_two(term):
        for k in range(first, last, 2):  # FEATURE_BLOCK is even
            add_two_features(
                term, n_rows, paired, x + k * PANEL, y + k * PANEL, weights[k] if is_weighted(term) else 1, total
            )
    else:
        while n_rows > ROWS and upcoming.x < upcoming.x_end and start + FETCH_EVERY <= last:
            prefetch(upcoming.x)
            prefetch(upcoming.y)
            upcoming.x, upcoming.y = upcoming.x + 64, upcoming.y + 64
            for k in range(FETCH_EVERY):
                if FEATURES_AHEAD:
                    prefetch_near(x + (start + k + FEATURES_AHEAD) * PANEL)
                add_feature(term, n_rows, paired, reduction, x, y, start + k, total)
            start += FETCH_EVERY
        for k in range(start, last):
            add_feature(term, n_rows, paired, reduction, x, y, k, total)

    if first > panels.restart:
        for r in range(n_rows):
            for c in range(VECTORS):
                earlier = load(out + r * stride + c * LANES)
                if is_product(term):
                    total[r * VECTORS + c] *= earlier
                elif is_maximum(term):
                    total[r * VECTORS + c] = vmax(earlier, total[r * VECTORS + c])
                else:
                    total[r * VECTORS + c] += earlier
    if term == Term.DOT and not paired and last == d and reduction.center != NULL:
        store_distances(n_rows, reduction, panels, row, column, total)
    else:
        for r in range(n_rows):
            for c in range(VECTORS):
                store(out + r * stride + c * LANES, total[r * VECTORS + c])


cdef inline void sweep(Term term, int n_rows, bint paired, const Reduction* reduction, Panels* panels) noexcept nogil:
    """Cover the panels with register tiles, one block of features at a time."""
    cdef Py_ssize_t d = reduction.n_features, height = panels.n_rows, first, last, row, column
    cdef Destination destination = panels.destination
    cdef Upcoming upcoming = Upcoming(NULL, NULL, NULL)
    cdef real y_sizes[FEATURE_BLOCK * PANEL]
    for first from panels.first <= first < panels.last by FEATURE_BLOCK:
        last = min(first + FEATURE_BLOCK, panels.last)
        for column from 0 <= column < panels.n_columns by PANEL:
            if d > FEATURE_BLOCK and n_rows > ROWS:
                upcoming = next_blocks(panels, column, first, last)
            if is_fraction(term):
                find_sizes(panels.y + column * panels.y_width + (first - panels.first) * PANEL, last - first, y_sizes)
            for row from 0 <= row < height by n_rows:
                if not paired and destination.cells != NULL and last == d:
                    fetch_destination(destination, n_rows, row, column)
                register_tile(term, n_rows, paired, reduction, panels, row, column, first, last, &upcoming, y_sizes)


cdef inline void sweep_either(Term term, const Reduction* reduction, Panels* panels) noexcept nogil:
    cdef int light_rows = CAPPED_ROWS if has_caps(term) else LIGHT_ROWS
    if panels.paired:
        sweep(term, 1, True, reduction, panels)
    elif term == Term.DOT and panels.n_rows > ROWS:
        sweep(term, DOT_ROWS, False, reduction, panels)
    elif is_light(term) and light_rows > ROWS and panels.n_rows > ROWS:
        sweep(term, light_rows, False, reduction, panels)
    elif is_heavy(term) and (panels.n_rows == 1 or not is_exponential(term)):
        # A slow term isn't limited by loads. Only exponentials gain from two rows, whose steps are interleaved.
        sweep(term, 1, False, reduction, panels)
    else:
        sweep(term, ROWS, False, reduction, panels)


cdef void sweep_dot(const Reduction* reduction, Panels* panels) noexcept nogil:
    sweep_either(Term.DOT, reduction, panels)
