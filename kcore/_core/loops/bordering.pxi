# Systems that are bordered by polynomials, as in universal kriging. For float64 only.
#
# Let Q be an orthonormal basis of the polynomials on the neighbours, and P = I - Q Q'. The weights are the shortest
# ones that reproduce the polynomials, plus a solution in P A P + Q Q', which is positive definite if A is conditionally
# so. Each term has an entry for the row itself after those of the neighbours. The room after the terms holds A Q, the
# neighbours' scales, and the shortest weights.


cdef inline real* term_of(const Systems* systems, Py_ssize_t index) noexcept nogil:
    return <real*>systems.terms + index * systems.stride


cdef inline void equilibrate(const Systems* systems, real* scales) noexcept nogil:
    """Scale the entries to about 1, or else the projection would spread a very noisy neighbour's rounding errors."""
    cdef real* triangle = <real*>systems.triangles
    cdef real* diagonal = <real*>systems.diagonals
    cdef const real* is_present = term_of(systems, 0)
    cdef Py_ssize_t m = systems.size, i, k
    cdef vec usual = splat(0), size, scale
    cdef real* row
    for i in range(1, m):
        usual = vmax(usual, load(is_present + i * LANES) * vabs(load(row_of(triangle, i))))
    for i in range(m):
        size = usual + vabs(load(diagonal + i * LANES))
        store(scales + i * LANES, load(is_present + i * LANES) / vsqrt(if_less(splat(0), size, size, splat(1))))
    store(scales + m * LANES, splat(1))
    for i in range(m + 1):
        row, scale = row_of(triangle, i), load(scales + i * LANES)
        for k from 0 <= k < i * LANES by LANES:
            store(row + k, load(row + k) * scale * load(scales + k))
        store(diagonal + i * LANES, load(diagonal + i * LANES) * scale * scale)
        for k in range(systems.n_terms):
            store(term_of(systems, k) + i * LANES, load(term_of(systems, k) + i * LANES) * scale)


cdef inline void project(const Systems* systems, Py_ssize_t n_terms, real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_terms):
        add_multiple(values, -dot_of(term_of(systems, i), values, systems.size), term_of(systems, i), count)


cdef inline vec orthonormalize(const Systems* systems) noexcept nogil:
    """A term that depends on earlier ones becomes 0, as on a survey line. Returns inf where the row is off the line."""
    cdef Py_ssize_t m = systems.size, i, k
    cdef vec floor, rest, lacking, inverse, penalty = splat(0)
    cdef real* term
    for i in range(systems.n_terms):
        term = term_of(systems, i)
        floor = splat(1e-16) * dot_of(term, term, m)
        project(systems, i, term, m + 1)
        project(systems, i, term, m + 1)
        rest, lacking = dot_of(term, term, m), load(term + m * LANES) * load(term + m * LANES)
        # A term can also be rounding noise from the start, which only weights of a billion would reproduce.
        inverse = if_less(vmax(floor, splat(1e-18) * lacking), rest, splat(1) / vsqrt(rest), splat(0))
        lacking = if_equal(inverse, splat(0), lacking, splat(0))
        penalty = if_less(splat(1e4) * floor, lacking, splat(INFINITY), penalty)
        for k from 0 <= k <= m * LANES by LANES:
            store(term + k, load(term + k) * inverse)
    return penalty


cdef inline void multiply_symmetric(const Systems* systems, const real* values, real* out) noexcept nogil:
    cdef const real* row
    cdef Py_ssize_t i
    for i in range(systems.size):
        row = row_of(<real*>systems.triangles, i)
        store(out + i * LANES, load(<real*>systems.diagonals + i * LANES) * load(values + i * LANES))
        store(out + i * LANES, load(out + i * LANES) + dot_of(row, values, i))
        add_multiple(out, load(values + i * LANES), row, i)


cdef void remove_border(const Systems* systems) noexcept nogil:
    """Leave a plain covariance matrix, which has the same conditional variance."""
    cdef Py_ssize_t m = systems.size, n_terms = systems.n_terms, i, j, k
    cdef real* diagonal = <real*>systems.diagonals
    cdef real* last = row_of(<real*>systems.triangles, m)
    cdef real* shortest = term_of(systems, 2 * n_terms + 1)
    cdef real* term
    cdef real* image
    cdef real* row
    cdef vec variance, own, its_image
    equilibrate(systems, term_of(systems, 2 * n_terms))
    variance = load(diagonal + m * LANES) + orthonormalize(systems)
    memset(shortest, 0, m * LANES * sizeof(real))
    for i in range(n_terms):
        add_multiple(shortest, load(term_of(systems, i) + m * LANES), term_of(systems, i), m)
    variance -= dot_of(shortest, last, m)
    for i in range(n_terms):
        term, image = term_of(systems, i), term_of(systems, n_terms + i)
        multiply_symmetric(systems, term, image)
        add_multiple(last, -load(term + m * LANES), image, m)
        # With these images V, the new matrix is A - Q V' - V Q'.
        for j in range(n_terms):
            own = dot_of(term_of(systems, j), image, m) + splat(j == i)
            add_multiple(image, splat(-0.5) * own, term_of(systems, j), m)
    store(diagonal + m * LANES, variance - dot_of(shortest, last, m))
    project(systems, n_terms, last, m)
    for j in range(m):
        row = row_of(<real*>systems.triangles, j)
        for i in range(n_terms):
            term, image = term_of(systems, i), term_of(systems, n_terms + i)
            own, its_image = load(term + j * LANES), load(image + j * LANES)
            for k from 0 <= k < j * LANES by LANES:
                store(row + k, load(row + k) - own * load(image + k) - its_image * load(term + k))
            store(diagonal + j * LANES, load(diagonal + j * LANES) - splat(2) * own * its_image)


cdef void restore_border(const Systems* systems) noexcept nogil:
    """Turn the plain system's weights into those of the bordered one."""
    cdef real* weights = <real*>systems.weights
    cdef const real* scales = term_of(systems, 2 * systems.n_terms)
    cdef const real* shortest = term_of(systems, 2 * systems.n_terms + 1)
    cdef Py_ssize_t k
    project(systems, systems.n_terms, weights, systems.size)
    for k from 0 <= k < systems.size * LANES by LANES:
        store(weights + k, (load(weights + k) + load(shortest + k)) * load(scales + k))


cdef void estimate_condition(const Systems* systems) noexcept nogil:
    """By the trace of the equilibrated matrix's inverse, from one vector that follows no pattern."""
    cdef real* probe = term_of(systems, systems.n_terms)
    cdef Py_ssize_t m = systems.size, i
    for i in range(m):
        store(probe + i * LANES, splat((i * i * 37 + i * 11) % 101 / 29.0 - 1.7))
        store(probe + i * LANES, load(probe + i * LANES) * vsqrt(vabs(load(<real*>systems.diagonals + i * LANES))))
    solve_forward(systems, probe)
    store(<real*>systems.inverses + m * LANES, dot_of(probe, probe, m))
