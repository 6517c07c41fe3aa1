# Each term's formula. `term` is a constant wherever these are inlined, so its tests cost nothing.

cdef inline bint is_product(Term term) noexcept nogil:
    return term in (Term.HINGE_PRODUCT, Term.COSINE_PRODUCT, Term.SUBSETS)


cdef inline bint is_fraction(Term term) noexcept nogil:
    return term in (Term.CANBERRA, Term.RELATIVE, Term.CHI2, Term.HARMONIC)


cdef inline bint reads_two(Term term) noexcept nogil:
    return term in (Term.MASKED, Term.OVERLAP)


cdef inline bint is_light(Term term) noexcept nogil:
    return term in (Term.SQUARED, Term.ABSOLUTE, Term.CAPPED)


cdef inline bint is_heavy(Term term) noexcept nogil:
    return term in (Term.POWERED, Term.GAUSSIAN, Term.ENTROPY, Term.COSINE_PRODUCT)


cdef inline bint is_weighted(Term term) noexcept nogil:
    return term not in (Term.DOT, Term.SQUARED, Term.PLUS, Term.ENTROPY, Term.RELATIVE, Term.CHI2, Term.HARMONIC)


cdef inline vec accumulate(Term term, vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    cdef vec gap = x - y, zero = splat(0), one = splat(1)
    if term == Term.DOT:
        return total + x * y
    elif term == Term.SQUARED:
        return total + gap * gap
    elif term == Term.SCALED:
        return total + (w * gap) * (w * gap)
    elif term == Term.ABSOLUTE:
        return total + w * vabs(gap)
    elif term == Term.POWERED:
        return total + w * if_equal(gap, zero, zero, vexp(p * vlog_normal(vabs(gap))))
    elif term == Term.GAUSSIAN:
        return total + vexp_nonpositive(-w * gap * gap)
    elif term == Term.CAPPED:
        return total + w * vabs_capped(gap, p)
    elif term == Term.EQUAL:
        return total + if_equal(x, y, w, zero)
    elif term == Term.PLUS:
        return total + (x + y)
    elif term == Term.ENTROPY:
        return total + (x + y) * vlog_normal(vmax(splat(REAL_MIN), x + y))
    elif term == Term.HINGE_PRODUCT:
        return total * vmax(zero, one - w * vabs(gap))
    elif term == Term.COSINE_PRODUCT:
        return total * vcospi(w * gap)
    else:  # SUBSETS
        return total * (one + w * (x * y))


cdef inline vec overlap_excess(vec distance, vec p, vec q) noexcept nogil:
    """E|U - V| less the distance of the centres, for half-widths p >= q. Clamps choose among its three cases."""
    cdef vec depth = p - distance  # of the narrow interval's centre in the wide one
    cdef vec covered = vmin(q + q, vmax(splat(0), depth + q)), inside = vmax(q, depth)
    cdef vec scale = splat(6) * vmax(splat(TINY), q)
    return (covered * covered * covered + scale * (inside - q) * (inside + q)) / (scale * vmax(splat(TINY), p + p))


cdef inline vec accumulate_two(Term term, vec total, vec gap, vec x_second, vec y_second, vec w) noexcept nogil:
    if term == Term.MASKED:
        return total + w * (x_second * y_second) * vabs_capped(gap, splat(1))
    else:  # OVERLAP
        return total + w * overlap_excess(vabs(gap), vmax(x_second, y_second), vmin(x_second, y_second))


cdef inline vec numerator(Term term, vec x, vec y, vec w) noexcept nogil:
    if term in (Term.CANBERRA, Term.RELATIVE):
        return w * vabs(x - y)
    elif term == Term.CHI2:
        return (x - y) * (x - y)
    else:  # HARMONIC
        return (x + x) * y


cdef inline vec denominator(vec x, vec y) noexcept nogil:
    # Each side is shared by a row or a column of the register tile, so this is one addition a pair.
    return vabs_floored(x, splat(TINY)) + vabs_floored(y, splat(TINY))
