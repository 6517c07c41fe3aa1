# A packet of nearby queries sums a kernel over a k-d tree, one query per lane. For float64 only.
#
# A query leaves a node out if the kernel there is at most rtol / 2 times its sum so far. It takes a node as one point
# if the kernel varies over it by a factor of at most 1 + rtol, or if the node's series is within rtol / 2. What is left
# out costs at most half of the tolerance, and so does the rest.

cdef enum:
    SUMMED_AT_ONCE = 8
    EXPONENTIALS_AT_ONCE = 4


cdef inline void measure_points(
    Term term, const Summation* sums, int first_lane, Py_ssize_t first, int count, real* out
) noexcept nogil:
    cdef Py_ssize_t d = sums.n_features, k
    cdef const double* points[SUMMED_AT_ONCE]
    cdef vec totals[SUMMED_AT_ONCE]
    cdef vec x, one = splat(1)
    cdef int start, i
    for start from 0 <= start < count by SUMMED_AT_ONCE:
        for i in range(SUMMED_AT_ONCE):
            points[i], totals[i] = sums.tree.points + (first + min(start + i, count - 1)) * d, splat(0)
        for k in range(d):
            x = load(<real*>sums.packet + k * PACKET + first_lane)
            for i in range(SUMMED_AT_ONCE):
                totals[i] = accumulate(term, totals[i], x, splat(points[i][k]), one, one)
        for i in range(SUMMED_AT_ONCE):
            store(out + (start + i) * LANES, totals[i])


cdef inline void measure_children(
    Term term, const Summation* sums, int first_lane, Py_ssize_t node, real* out
) noexcept nogil:
    """The least and the greatest distance to the first child's box, and then to the second's."""
    cdef Py_ssize_t d = sums.n_features, k
    cdef const double* boxes = sums.tree.boxes + 4 * node * d
    cdef vec totals[4]
    cdef vec x, low, high, one = splat(1)
    cdef int i
    for i in range(4):
        totals[i] = splat(0)
    for k in range(d):
        x = load(<real*>sums.packet + k * PACKET + first_lane)
        for i in range(0, 4, 2):
            low, high = splat(boxes[i * d + k]), splat(boxes[(i + 1) * d + k])
            totals[i] = accumulate(term, totals[i], x, vmin(high, vmax(low, x)), one, one)
            totals[i + 1] = accumulate(term, totals[i + 1], x, if_less(x - low, high - x, high, low), one, one)
    for i in range(4):
        store(out + i * LANES, totals[i])


cdef inline vec squared_arc(vec square) noexcept nogil:
    """From a squared chord of the unit sphere. A short one takes the series of (2 asin(chord / 2))^2."""
    cdef vec total = splat(1)
    cdef int n
    if lanes_at_most(square, splat(0.03)) == ALL_LANES:
        for n in range(7, 0, -1):
            total = splat(1) + total * square * splat(n * n / (2.0 * (n + 1) * (2 * n + 1)))
        return total * square
    total = vangle(vsqrt(square), vsqrt(vmax(splat(0), splat(4) - square)))
    return splat(4) * total * total


cdef void apply_shape(const Summation* sums, real* values, int count) noexcept nogil:
    """Turn what `measure_points` gives into the kernel's values."""
    cdef Shape shape = sums.shape
    cdef bint has_squares = sums.norm <= Norm.GREAT_CIRCLE
    cdef vec inverse = splat(1 / sums.bandwidth), edge = splat(sums.edge), zero = splat(0), one = splat(1), given, value
    cdef int k
    if sums.norm == Norm.GREAT_CIRCLE:
        for k from 0 <= k < count * LANES by LANES:
            store(values + k, squared_arc(load(values + k)))
    if shape == Shape.NORMAL and has_squares:
        for k from 0 <= k < count * LANES by LANES:
            store(values + k, load(values + k) * splat(-0.5 / (sums.bandwidth * sums.bandwidth)))
        return
    for k from 0 <= k < count * LANES by LANES:
        given = load(values + k)
        if shape == Shape.TOPHAT:
            value = one
        elif shape == Shape.NORMAL or shape == Shape.EPANECHNIKOV:
            value = (given if has_squares else given * given) * (inverse * inverse)
            value = splat(-0.5) * value if shape == Shape.NORMAL else one - value
        else:
            value = (if_less(given, splat(INFINITY), vsqrt(given), given) if has_squares else given) * inverse
            if shape == Shape.COSINE:
                value = vcospi(splat(0.5) * vmin(one, value))
            else:
                value = -value if shape == Shape.EXPONENTIAL else one - value
        store(values + k, if_less(given, edge, vmax(zero, value), zero) if shape >= Shape.TOPHAT else value)


cdef inline vec by_lane(unsigned lanes, real chosen, real other) noexcept nogil:
    cdef real values[LANES]
    cdef int lane
    if lanes == ALL_LANES:
        return splat(chosen)
    for lane in range(LANES):
        values[lane] = chosen if lanes >> lane & 1 else other
    return load(values)


cdef void add_terms(
    Summation* sums, int first_lane, unsigned lanes, real* values, const double* weights, int count
) noexcept nogil:
    """Add weighted values to the sums of some lanes of one vector. The values have room for a whole group."""
    cdef real* totals = <real*>sums.totals + first_lane
    cdef vec group[EXPONENTIALS_AT_ONCE]
    cdef vec total = splat(0), before, peak, excluded
    cdef int start, i
    if sums.shape >= Shape.TOPHAT:
        for i in range(count):
            total += load(values + i * LANES) * splat(weights[i])
        store(totals, load(totals) + total * by_lane(lanes, 1, 0))
        return
    before, peak = load(<real*>sums.peaks + first_lane), splat(-INFINITY)
    for i in range(count):
        store(values + i * LANES, load(values + i * LANES) + splat(weights[i]))
        peak = vmax(peak, load(values + i * LANES))
    for i in range(count, (count + EXPONENTIALS_AT_ONCE - 1) // EXPONENTIALS_AT_ONCE * EXPONENTIALS_AT_ONCE):
        store(values + i * LANES, splat(-INFINITY))
    excluded = by_lane(lanes, 0, INFINITY)
    peak = vmax(before, peak - excluded)
    for start from 0 <= start < count by EXPONENTIALS_AT_ONCE:
        for i in range(EXPONENTIALS_AT_ONCE):
            group[i] = load(values + (start + i) * LANES) - (peak + excluded)
        vexp_each_nonpositive(group, EXPONENTIALS_AT_ONCE)
        total += (group[0] + group[1]) + (group[2] + group[3])
    if lanes_below(before, peak):
        store(totals, load(totals) * vexp_nonpositive(before - peak))
        store(<real*>sums.peaks + first_lane, peak)
    total += load(totals)
    store(totals, total)
    # The absolute tolerance waits for a first term, so that the logarithm is finite.
    peak = vmax(splat(sums.log_atol), peak + vlog_normal(vmax(splat(1), total)) + splat(sums.log_rtol))
    store(<real*>sums.cutoffs + first_lane, if_less(splat(0), total, peak, splat(-INFINITY)))


cdef inline void sum_leaf(Summation* sums, Py_ssize_t leaf, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t first = (leaf * sums.tree.n_points) >> sums.leaf_level
    cdef int count = (((leaf + 1) * sums.tree.n_points) >> sums.leaf_level) - first, first_lane
    cdef real values[MAX_SUMMED * LANES]
    cdef unsigned rest = lanes
    while rest:
        first_lane = next_vector(&rest)
        if sums.norm == Norm.MANHATTAN:
            measure_points(Term.ABSOLUTE, sums, first_lane, first, count, values)
        elif sums.norm == Norm.CHEBYSHEV:
            measure_points(Term.LARGEST, sums, first_lane, first, count, values)
        else:
            measure_points(Term.SQUARED, sums, first_lane, first, count, values)
        apply_shape(sums, values, count)
        add_terms(sums, first_lane, lanes >> first_lane & ALL_LANES, values, sums.weights + first, count)


cdef inline vec horner_in(const double** terms, vec x, int count) noexcept nogil:
    """It moves past the coefficients that it reads, which go from the highest power down."""
    cdef vec total = splat(0)
    cdef int k
    for k in range(count):
        total = total * x + splat(terms[0][k])
    terms[0] += count
    return total


cdef inline unsigned by_series(Summation* sums, Py_ssize_t node, int first_lane, unsigned lanes) noexcept nogil:
    """Add the node for those lanes that its series serves, and return them.

    With offsets u and v from the box's middle, the Gaussian is exp(-u^2 / 2) exp(-v^2 / 2) exp(u v). The series is
    that of the last factor, so its error is relative.
    """
    cdef Py_ssize_t d = sums.n_features, k
    cdef const double* box = sums.tree.boxes + 2 * node * d
    cdef const double* terms = sums.series + node * sums.n_terms
    cdef real value[EXPONENTIALS_AT_ONCE * LANES]
    cdef vec offsets[2]
    cdef vec variable = splat(0), square = splat(0), total = splat(0), inverse = splat(1 / sums.bandwidth)
    cdef int i
    if terms[sums.n_terms - 1] == 0:
        return 0
    for k in range(d):
        offsets[k] = (load(<real*>sums.packet + k * PACKET + first_lane) - splat(box[k] / 2 + box[d + k] / 2)) * inverse
        variable += vabs(offsets[k]) * splat((box[d + k] - box[k]) / 2) * inverse
        square += offsets[k] * offsets[k]
    lanes &= lanes_at_most(variable, splat(sums.reach)) & lanes_below(square, splat(1e20))
    if not lanes:
        return 0
    if d == 1:
        total = horner_in(&terms, offsets[0], SERIES_ORDER)
    else:
        for i in range(SERIES_ORDER):
            total = total * offsets[0] + horner_in(&terms, offsets[1], i + 1)
    total = vlog_normal(total) - splat(0.5) * square
    store(value, if_less(by_lane(lanes, 0, 1), splat(1), total, splat(0)))
    add_terms(sums, first_lane, lanes, value, sums.node_weights + node, 1)
    return lanes


cdef inline void settle(
    Summation* sums, Py_ssize_t node, const real* highs, const real* lows, unsigned lanes
) noexcept nogil:
    """Sum over a node, between whose bounds on the kernel these lanes may not have to look."""
    cdef real middle[EXPONENTIALS_AT_ONCE * LANES]
    cdef unsigned rest = lanes, own, flat
    cdef vec high, low
    cdef int first_lane
    while rest:
        first_lane = next_vector(&rest)
        high, low = load(highs + first_lane), load(lows + first_lane)
        own = lanes >> first_lane & lanes_below(load(<real*>sums.cutoffs + first_lane), high)
        flat = own & lanes_at_most(high - low, splat(sums.rtol) * (low if sums.shape >= Shape.TOPHAT else splat(1)))
        if flat:
            store(middle, splat(0.5) * high + splat(0.5) * low)
            add_terms(sums, first_lane, flat, middle, sums.node_weights + node, 1)
        if node < sums.n_expanded and own & ~flat:
            flat |= by_series(sums, node, first_lane, own & ~flat)
        lanes = lanes & ~(ALL_LANES << first_lane) | (own & ~flat) << first_lane
    if lanes:
        sum_node(sums, node, lanes)


cdef void sum_node(Summation* sums, Py_ssize_t node, unsigned lanes) noexcept nogil:
    cdef real bounds[4][PACKET]
    cdef real values[4 * LANES]
    cdef unsigned prefer[2]
    cdef unsigned rest = lanes, empty = 0, strays
    cdef int first_lane, i, side
    if node >> sums.leaf_level:
        sum_leaf(sums, node - (<Py_ssize_t>1 << sums.leaf_level), lanes)
        return
    prefer[0] = prefer[1] = 0
    while rest:
        first_lane = next_vector(&rest)
        if sums.norm == Norm.MANHATTAN:
            measure_children(Term.ABSOLUTE, sums, first_lane, node, values)
        elif sums.norm == Norm.CHEBYSHEV:
            measure_children(Term.LARGEST, sums, first_lane, node, values)
        else:
            measure_children(Term.SQUARED, sums, first_lane, node, values)
        apply_shape(sums, values, 4)
        for i in range(4):
            store(bounds[i] + first_lane, load(values + i * LANES))
        empty |= lanes_at_most(load(<real*>sums.cutoffs + first_lane), splat(-INFINITY)) << first_lane
        prefer[0] |= lanes & lanes_below(load(values + 2 * LANES), load(values)) << first_lane
        prefer[1] |= lanes & lanes_below(load(values), load(values + 2 * LANES)) << first_lane
    # The majority chooses the first child. A lane with no sum yet could leave nothing out, so it goes its own way. With
    # many features it would leave little out anyway, and its vector would go through the child twice.
    side = count_bits(prefer[1]) > count_bits(prefer[0])
    strays = empty & prefer[1 - side] if sums.n_features <= FEW_FEATURES else 0
    settle(sums, 2 * node + side, bounds[2 * side], bounds[2 * side + 1], lanes & ~strays)
    settle(sums, 2 * node + 1 - side, bounds[2 - 2 * side], bounds[3 - 2 * side], lanes)
    settle(sums, 2 * node + side, bounds[2 * side], bounds[2 * side + 1], strays)


cdef void sum_kernels(Summation* sums, int n_queries) noexcept nogil:
    cdef bint is_compact = sums.shape >= Shape.TOPHAT
    cdef int lane
    if sizeof(real) != sizeof(double):
        return
    for lane in range(PACKET):
        sums.totals[lane], sums.peaks[lane] = 0, 0 if is_compact else -DBL_MAX
        sums.cutoffs[lane] = 0 if is_compact else -INFINITY
    sum_node(sums, 1, (1 << n_queries) - 1)
