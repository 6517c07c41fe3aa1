# The distribution of a row given its neighbours: one small Cholesky factorisation in each lane.

cdef enum:
    ROWS_AT_ONCE = 6  # their sums are interleaved, so that no addition waits for the one before it


cdef inline real* row_of(const real* triangle, Py_ssize_t row) noexcept nogil:
    return <real*>triangle + row * (row - 1) // 2 * LANES


cdef inline vec dot_of(const real* a, const real* b, Py_ssize_t count) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t k
    for k from 0 <= k < count * LANES by LANES:
        total += load(a + k) * load(b + k)
    return total


cdef inline void add_multiple(real* target, vec factor, const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < count * LANES by LANES:
        store(target + k, load(target + k) + factor * load(values + k))


cdef inline void find_entries(real* triangle, Py_ssize_t first, int count, Py_ssize_t j, vec inverse) noexcept nogil:
    """Column j of the factor, in some rows from `first` on."""
    cdef const real* pivot_row = row_of(triangle, j)
    cdef real* rows[ROWS_AT_ONCE]
    cdef vec totals[ROWS_AT_ONCE]
    cdef vec shared
    cdef Py_ssize_t k
    cdef int r
    for r in range(count):
        rows[r] = row_of(triangle, first + r)
        totals[r] = load(rows[r] + j * LANES)
    for k from 0 <= k < j * LANES by LANES:
        shared = load(pivot_row + k)
        for r in range(count):
            totals[r] -= shared * load(rows[r] + k)
    for r in range(count):
        store(rows[r] + j * LANES, totals[r] * inverse)


cdef inline void factorize(const Systems* systems) noexcept nogil:
    cdef real* triangle = <real*>systems.triangles
    cdef Py_ssize_t end = systems.size + 1, i, j
    cdef vec own, pivot, inverse
    for j in range(systems.size):
        own = load(<real*>systems.diagonals + j * LANES)
        pivot = own - dot_of(row_of(triangle, j), row_of(triangle, j), j)
        inverse = if_less(splat(PIVOT_ROUNDINGS * DBL_EPSILON) * vabs(own), pivot, splat(1) / vsqrt(pivot), splat(0))
        store(<real*>systems.inverses + j * LANES, inverse)
        i = j + 1
        while i + ROWS_AT_ONCE <= end:
            find_entries(triangle, i, ROWS_AT_ONCE, j, inverse)
            i += ROWS_AT_ONCE
        while i + 2 <= end:
            find_entries(triangle, i, 2, j, inverse)
            i += 2
        if i < end:
            find_entries(triangle, i, 1, j, inverse)


cdef void solve_forward(const Systems* systems, real* values) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec rest
    for i in range(systems.size):
        rest = load(values + i * LANES) - dot_of(row_of(<real*>systems.triangles, i), values, i)
        store(values + i * LANES, rest * load(<real*>systems.inverses + i * LANES))


cdef void solve_backward(const Systems* systems, real* values) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec found
    for i in range(systems.size - 1, -1, -1):
        found = load(values + i * LANES) * load(<real*>systems.inverses + i * LANES)
        store(values + i * LANES, found)
        add_multiple(values, -found, row_of(<real*>systems.triangles, i), i)


cdef inline void allow_for_trend(const Systems* systems) noexcept nogil:
    """Universal kriging: move the weights until they reproduce each term of the trend.

    At this point `weights` holds L' times the final weights, so a move adds its squared length to the variance. If the
    neighbours say so little about some term that the move would add half to the variance, it is not made.
    """
    cdef Py_ssize_t m = systems.size, i, j
    cdef real* weights = <real*>systems.weights
    cdef real* move = <real*>systems.terms + systems.n_terms * systems.stride
    cdef real* term
    cdef const real* earlier
    cdef vec lacking, minimum, rest, inverse, is_made, zero = splat(0), cost = splat(0)
    memset(move, 0, m * LANES * sizeof(real))
    for i in range(systems.n_terms):
        term = <real*>systems.terms + i * systems.stride
        solve_forward(systems, term)
        lacking = load(term + m * LANES) - dot_of(term, weights, m) - dot_of(term, move, m)
        minimum = splat(1e-12) * dot_of(term, term, m)  # a smaller remainder means that it depends on earlier terms
        for j in range(i):
            earlier = <real*>systems.terms + j * systems.stride
            add_multiple(term, -dot_of(term, earlier, m) * load(earlier + m * LANES), earlier, m)
        rest = dot_of(term, term, m)
        inverse = if_less(minimum, rest, splat(1) / rest, zero)
        store(term + m * LANES, inverse)  # for the later terms
        add_multiple(move, lacking * inverse, term, m)
        cost += lacking * lacking / vmax(minimum, rest)
    is_made = if_less(splat(2) * cost, load(weights + m * LANES), splat(1), zero)
    add_multiple(weights, is_made, move, m)
    store(weights + m * LANES, load(weights + m * LANES) + is_made * dot_of(move, move, m))


cdef inline void differentiate(const Systems* systems, Py_ssize_t output) noexcept nogil:
    """With u = (-weights, 1), the variance changes by u' dK u, and K d(weights) is the neighbours' part of dK u."""
    cdef Py_ssize_t m = systems.size, i, k
    cdef const real* triangle = <real*>systems.triangles + output * systems.triangle_stride
    cdef const real* diagonal = <real*>systems.diagonals + output * systems.stride
    cdef const real* weights = <real*>systems.weights
    cdef const real* row
    cdef real* change = <real*>systems.weights + output * systems.stride
    cdef vec own, total, entry
    for i in range(m + 1):
        row, own = row_of(triangle, i), -load(weights + i * LANES) if i < m else splat(1)
        total = own * load(diagonal + i * LANES)
        for k from 0 <= k < i * LANES by LANES:
            entry = load(row + k)
            total -= entry * load(weights + k)
            store(change + k, load(change + k) + entry * own)
        store(change + i * LANES, total)
    store(change + m * LANES, load(change + m * LANES) - dot_of(weights, change, m))
    solve_forward(systems, change)


cdef void condition(const Systems* systems) noexcept nogil:
    cdef Py_ssize_t m = systems.size, stride = systems.stride, j, k
    cdef const real* last = row_of(<real*>systems.triangles, m)
    cdef real* weights = <real*>systems.weights
    cdef real* information = <real*>systems.information
    if sizeof(real) != sizeof(double):
        return
    factorize(systems)
    for k in range(m * LANES):
        weights[k] = last[k]
    store(weights + m * LANES, load(<real*>systems.diagonals + m * LANES) - dot_of(last, last, m))
    if systems.n_terms:
        allow_for_trend(systems)
    solve_backward(systems, weights)
    for j in range(1, systems.n_outputs):
        differentiate(systems, j)
        for k in range(1, j + 1):
            store(information, dot_of(weights + j * stride, weights + k * stride, m))
            information += LANES
    for j in range(1, systems.n_outputs):
        solve_backward(systems, weights + j * stride)
