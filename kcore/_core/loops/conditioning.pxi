# The distribution of a row given its neighbours: one small Cholesky factorisation in each lane.

cdef enum:
    BLOCK = 4  # the columns of the factor that are found together, so that each load serves several sums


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


cdef inline void subtract_earlier(
    const real* triangle, Py_ssize_t top, int height, Py_ssize_t left, int width, vec* totals
) noexcept nogil:
    """From a tile of the matrix, take what the factor's columns before `left` explain."""
    cdef vec columns[BLOCK]
    cdef vec entry
    cdef Py_ssize_t k
    cdef int r, c
    for k from 0 <= k < left * LANES by LANES:
        for c in range(width):
            columns[c] = load(row_of(triangle, left + c) + k)
        for r in range(height):
            entry = load(row_of(triangle, top + r) + k)
            for c in range(width):
                totals[r * BLOCK + c] -= entry * columns[c]


cdef inline void factor_square(const Systems* systems, Py_ssize_t left, int width) noexcept nogil:
    cdef real* triangle = <real*>systems.triangles
    cdef real* diagonal = <real*>systems.diagonals + left * LANES
    cdef vec totals[BLOCK * BLOCK]
    cdef const real* entry
    cdef vec floor, inverse
    cdef int r, c, k
    for r in range(width):
        for c in range(width):
            entry = row_of(triangle, left + r) + (left + c) * LANES if c < r else diagonal + r * LANES
            totals[r * BLOCK + c] = load(entry)
    subtract_earlier(triangle, left, width, left, width, totals)
    for c in range(width):
        for k in range(c):
            for r in range(c, width):
                totals[r * BLOCK + c] -= totals[r * BLOCK + k] * totals[c * BLOCK + k]
        floor = splat(PIVOT_ROUNDINGS * DBL_EPSILON) * vabs(load(diagonal + c * LANES))
        inverse = if_less(floor, totals[c * BLOCK + c], splat(1) / vsqrt(totals[c * BLOCK + c]), splat(0))
        store(<real*>systems.inverses + (left + c) * LANES, inverse)
        for r in range(c + 1, width):
            totals[r * BLOCK + c] *= inverse
            store(row_of(triangle, left + r) + (left + c) * LANES, totals[r * BLOCK + c])


cdef inline void factor_tile(
    const Systems* systems, Py_ssize_t top, int height, Py_ssize_t left, int width
) noexcept nogil:
    """For a tile below the square on the diagonal."""
    cdef real* triangle = <real*>systems.triangles
    cdef vec totals[BLOCK * BLOCK]
    cdef int r, c, k
    for r in range(height):
        for c in range(width):
            totals[r * BLOCK + c] = load(row_of(triangle, top + r) + (left + c) * LANES)
    subtract_earlier(triangle, top, height, left, width, totals)
    for c in range(width):
        for r in range(height):
            for k in range(c):
                totals[r * BLOCK + c] -= totals[r * BLOCK + k] * load(row_of(triangle, left + c) + (left + k) * LANES)
            totals[r * BLOCK + c] *= load(<real*>systems.inverses + (left + c) * LANES)
            store(row_of(triangle, top + r) + (left + c) * LANES, totals[r * BLOCK + c])


cdef void factorize(const Systems* systems) noexcept nogil:
    """The odd columns come first, so that whole tiles fill the rest, down to the row itself."""
    cdef Py_ssize_t size = systems.size, left, top
    cdef int height = BLOCK if LANES >= 8 else BLOCK // 2  # so that the sums stay in the registers
    for left in range(size % BLOCK):
        factor_square(systems, left, 1)
        for top in range(left + 1, size + 1):
            factor_tile(systems, top, 1, left, 1)
    for left from size % BLOCK <= left < size by BLOCK:
        factor_square(systems, left, BLOCK)
        for top from left + BLOCK <= top < size by height:
            factor_tile(systems, top, height, left, BLOCK)
        factor_tile(systems, size, 1, left, BLOCK)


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
    if systems.is_bordered:
        remove_border(systems)
    factorize(systems)
    if systems.is_checked:
        estimate_condition(systems)
    for k in range(m * LANES):
        weights[k] = last[k]
    store(weights + m * LANES, load(<real*>systems.diagonals + m * LANES) - dot_of(last, last, m))
    if systems.n_terms and not systems.is_bordered:
        allow_for_trend(systems)
    solve_backward(systems, weights)
    if systems.is_bordered:
        restore_border(systems)
    for j in range(1, systems.n_outputs):
        differentiate(systems, j)
        for k in range(1, j + 1):
            store(information, dot_of(weights + j * stride, weights + k * stride, m))
            information += LANES
    for j in range(1, systems.n_outputs):
        solve_backward(systems, weights + j * stride)
