# The formula of each row of kcore/_graph/terms.py. w is the feature's weight, and p the leaf's parameter.

# A sum, a product or a maximum folds one feature into its total.

cdef inline vec term_dot(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + x * y


cdef inline vec term_squared(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + (x - y) * (x - y)


cdef inline vec term_scaled(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + (w * (x - y)) * (w * (x - y))


cdef inline vec term_divided(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + ((x - y) / w) * ((x - y) / w)


cdef inline vec term_absolute(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + w * vabs(x - y)


cdef inline vec term_absolute_sum(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + w * vabs(x + y)


cdef inline vec term_largest(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return vabs_floored(x - y, total)


cdef inline vec term_powered(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + w * if_equal(x - y, splat(0), splat(0), vexp(p * vlog_normal(vabs(x - y))))


cdef inline vec term_capped(vec total, vec x, vec y, vec w, vec cap) noexcept nogil:
    return total + w * vabs_capped(x - y, cap)


cdef inline vec term_equal(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + if_equal(x, y, w, splat(0))


cdef inline vec term_unequal(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + if_equal(x, y, splat(0), w)


cdef inline vec term_smaller(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    # p is 0. On AMD's processors a sum would compete with the minimum for a unit, and a multiply-add doesn't.
    return total + (splat(1) + p) * vmin(x, y)


cdef inline vec term_shared_bits(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + vshared_bits(x, y)


cdef inline vec term_plus(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total + (x + y)


cdef inline vec term_hinge_product(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total * vmax(splat(0), splat(1) - w * vabs(x - y))


cdef inline vec term_cosine_product(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total * vcospi(w * (x - y))


cdef inline vec term_subsets(vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    return total * (splat(1) + w * (x * y))


# An exponential gives its exponent, which is never positive.

cdef inline vec term_gaussian(vec x, vec y, vec w) noexcept nogil:
    return splat(0) - w * (x - y) * (x - y)


# A fraction gives its numerator.

cdef inline vec size_of(vec y) noexcept nogil:
    return vabs_floored(y, splat(2 * TINY))


cdef inline vec share(vec part, vec x, vec y) noexcept nogil:
    """part / (|x| + |y|) at any magnitude. Without range to spare, the numerators divide first."""
    return if_equal(part, splat(0), part, part / (vabs(x) + vabs(y))) if LACKS_RANGE else part


cdef inline vec denominator(Term term, vec x, vec y, vec y_size, vec w, vec p) noexcept nogil:
    if term == Term.CAUCHY:
        return p + (x - y) * (x - y)
    if term == Term.SCALED_CAUCHY:
        return splat(1) + (w * (x - y)) * (w * (x - y))
    return splat(1) if LACKS_RANGE else vabs(x) + y_size


cdef inline vec term_cauchy(vec x, vec y, vec w) noexcept nogil:
    return splat(1)


cdef inline vec term_scaled_cauchy(vec x, vec y, vec w) noexcept nogil:
    return splat(1)


cdef inline vec term_canberra(vec x, vec y, vec w) noexcept nogil:
    return w * share(vabs(x - y), x, y)


cdef inline vec term_relative(vec x, vec y, vec w) noexcept nogil:
    return share(vabs(x - y), x, y)


cdef inline vec term_chi2(vec x, vec y, vec w) noexcept nogil:
    return share(x - y, x, y) * (x - y)


cdef inline vec term_harmonic(vec x, vec y, vec w) noexcept nogil:
    return share(vmax(x, y), x, y) * vmin(x, y) * splat(2) if LACKS_RANGE else (x + x) * y


# A "twos" term reads the features in pairs. It gets the difference of the first ones, and each side's second one.

cdef inline vec term_masked(vec total, vec difference, vec x_second, vec y_second, vec w) noexcept nogil:
    return total + w * (x_second * y_second) * vabs_capped(difference, splat(1))


cdef inline vec term_masked_square(vec total, vec difference, vec x_second, vec y_second, vec w) noexcept nogil:
    return total + (x_second * difference) * (y_second * difference)


cdef inline vec term_overlap(vec total, vec difference, vec x_second, vec y_second, vec w) noexcept nogil:
    """The intervals may be apart, overlapping or nested. Clamps choose the case without a branch."""
    cdef vec p = vmax(x_second, y_second), q = vmin(x_second, y_second)
    cdef vec depth = p - vabs(difference)  # of the narrow interval's centre in the wide one
    cdef vec covered = vmin(q + q, vmax(splat(0), depth + q)), inside = vmax(q, depth)
    cdef vec scale = splat(6) * vmax(splat(TINY), q)
    return total + w * (
        (covered * covered * covered + scale * (inside - q) * (inside + q)) / (scale * vmax(splat(TINY), p + p))
    )
