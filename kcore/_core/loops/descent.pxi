# A packet of nearby points searches a k-d tree together, one point to a lane.

cdef inline void measure_by(
    Term term, const Descent* descent, const double* low, const double* high, bint is_box, real* out
) noexcept nogil:
    cdef const real* weights = <const real*>descent.distance.weights
    cdef vec totals[PACKET]
    cdef vec x, y, w
    cdef Py_ssize_t k
    cdef int c
    for c in range(PACKET // LANES):
        totals[c] = splat(0)
    for k in range(descent.distance.n_features):
        w = splat(weights[k] if is_weighted(term) else 1)
        for c in range(PACKET // LANES):
            x, y = load(<real*>descent.packet + k * PACKET + c * LANES), splat(low[k])
            totals[c] = accumulate(term, totals[c], x, vmin(splat(high[k]), vmax(y, x)) if is_box else y, w, w)
    for c in range(PACKET // LANES):
        store(out + c * LANES, totals[c])


cdef inline void measure(
    const Descent* descent, const double* low, const double* high, bint is_box, real* out
) noexcept nogil:
    """The distances to a point, or to a box's nearest point. Even after rounding, no point in the box is nearer."""
    if descent.distance.term == Term.SQUARED:
        measure_by(Term.SQUARED, descent, low, high, is_box, out)
    elif descent.distance.term == Term.SCALED:
        measure_by(Term.SCALED, descent, low, high, is_box, out)
    else:
        measure_by(Term.ABSOLUTE, descent, low, high, is_box, out)


cdef inline unsigned packet_at_most(const real* a, const real* b) noexcept nogil:
    cdef unsigned lanes = 0
    cdef int c
    for c in range(PACKET // LANES):
        lanes |= lanes_at_most(load(a + c * LANES), load(b + c * LANES)) << c * LANES
    return lanes


cdef inline void enter(Descent* descent, Py_ssize_t node, const real* distances, unsigned lanes) noexcept nogil:
    """Search a node with those of the lanes whose lists it could improve."""
    cdef const real* worst = <const real*>descent.lists.worst
    cdef unsigned tied
    cdef int lane
    lanes &= packet_at_most(distances, worst)
    tied = lanes & packet_at_most(worst, distances)
    while tied:  # or else many equal points would all visit each other
        lane = lowest_bit(tied)
        tied &= tied - 1
        if descent.tree.lowest[node] > descent.lists.indices[(lane + 1) * descent.lists.length - 1]:
            lanes ^= 1 << lane
    if lanes and descent.work_left > 0:
        descend(descent, node, lanes)


cdef inline void offer_leaf(Descent* descent, Py_ssize_t leaf, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t first = (leaf * descent.tree.n_points) >> descent.tree.depth, point
    cdef Py_ssize_t end = ((leaf + 1) * descent.tree.n_points) >> descent.tree.depth
    cdef real distances[PACKET]
    cdef unsigned passed
    cdef int lane
    descent.work_left -= end - first
    for point in range(first, end):
        measure(descent, descent.tree.points + point * descent.distance.n_features, NULL, False, distances)
        passed = lanes & packet_at_most(distances, <const real*>descent.lists.worst)
        while passed:
            lane = lowest_bit(passed)
            passed &= passed - 1
            if descent.tree.order[point] != descent.own[lane]:
                offer(&descent.lists, lane, distances[lane], descent.tree.order[point])


cdef void descend(Descent* descent, Py_ssize_t node, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t d = descent.distance.n_features, first_leaf = <Py_ssize_t>1 << descent.tree.depth
    cdef const double* boxes = descent.tree.boxes + 2 * node * 2 * d
    cdef real distances[2][PACKET]
    cdef unsigned prefer[2]
    cdef unsigned strays
    cdef int side, lane
    if sizeof(real) != sizeof(double):
        return
    if node >= first_leaf:
        offer_leaf(descent, node - first_leaf, lanes)
        return
    descent.work_left -= 4
    for side in range(2):
        measure(descent, boxes + side * 2 * d, boxes + side * 2 * d + d, True, distances[side])
    for side in range(2):
        prefer[side] = lanes & ~packet_at_most(distances[1 - side], distances[side])
    # The majority chooses the first child. Without one, it is the child that would win a tie.
    side = count_bits(prefer[1]) > count_bits(prefer[0])
    if not prefer[0] | prefer[1]:
        side = descent.tree.lowest[2 * node + 1] < descent.tree.lowest[2 * node]
    # A lane whose list isn't full would take every point on the wrong side, so it keeps to its own order.
    strays = 0
    for lane in range(PACKET):
        strays |= (descent.lists.worst[lane] == INFINITY) << lane
    strays &= prefer[1 - side]
    enter(descent, 2 * node + side, distances[side], lanes & ~strays)
    enter(descent, 2 * node + 1 - side, distances[1 - side], lanes)
    if strays:
        enter(descent, 2 * node + side, distances[side], strays)
