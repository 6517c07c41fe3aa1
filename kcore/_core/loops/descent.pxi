# A packet of nearby points searches a k-d tree together, one point per lane. Idle vectors are skipped.

cdef enum:
    POINTS_AT_ONCE = 4  # their sums are interleaved, so that no addition waits for the one before it


cdef inline void measure_by(
    Term term, const Descent* descent, int first_lane, const double** corners, int count, bint are_boxes, vec* totals
) noexcept nogil:
    cdef const real* weights = <const real*>descent.distance.weights
    cdef Py_ssize_t d = descent.distance.n_features, k
    cdef vec x, y, w
    cdef int i
    for i in range(count):
        totals[i] = splat(0)
    for k in range(d):
        x, w = load(<real*>descent.packet + k * PACKET + first_lane), splat(weights[k] if is_weighted(term) else 1)
        for i in range(count):
            y = splat(corners[i][k])
            if are_boxes:
                y = vmin(splat(corners[i][d + k]), vmax(y, x))
            totals[i] = accumulate(term, totals[i], x, y, w, w)


cdef inline void measure(
    const Descent* descent, int first_lane, const double** corners, int count, bint are_boxes, vec* totals
) noexcept nogil:
    """The distances from one vector of the packet to some points, or to the nearest points of some boxes.

    Even after rounding, no point in a box is nearer than the box.
    """
    if descent.distance.term == Term.SQUARED:
        measure_by(Term.SQUARED, descent, first_lane, corners, count, are_boxes, totals)
    elif descent.distance.term == Term.SCALED:
        measure_by(Term.SCALED, descent, first_lane, corners, count, are_boxes, totals)
    else:
        measure_by(Term.ABSOLUTE, descent, first_lane, corners, count, are_boxes, totals)


cdef inline int next_vector(unsigned* lanes) noexcept nogil:
    """Return the first lane of the first vector in use, and clear that vector's bits in `lanes`."""
    cdef int first_lane = lowest_bit(lanes[0]) // LANES * LANES
    lanes[0] &= ~(ALL_LANES << first_lane)
    return first_lane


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
    while tied:  # break ties by index, or many equal points would all visit each other
        lane = lowest_bit(tied)
        tied &= tied - 1
        if descent.tree.lowest[node] > descent.lists.indices[(lane + 1) * descent.lists.length - 1]:
            lanes ^= 1 << lane
    if lanes and descent.work_left > 0:
        descend(descent, node, lanes)


cdef inline void offer_leaf(Descent* descent, Py_ssize_t leaf, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t first = (leaf * descent.tree.n_points) >> descent.tree.depth
    cdef int count = (((leaf + 1) * descent.tree.n_points) >> descent.tree.depth) - first, first_lane, start, i, place
    cdef const double* points[POINTS_AT_ONCE]
    cdef vec totals[POINTS_AT_ONCE]
    cdef real distances[POINTS_AT_ONCE * LANES]
    cdef unsigned rest = lanes, own
    cdef uint64_t passed
    cdef int32_t row, lane
    cdef vec worst
    while rest:
        first_lane = next_vector(&rest)
        own = lanes >> first_lane & ALL_LANES
        descent.work_left -= count * LANES
        for start from 0 <= start < count by POINTS_AT_ONCE:
            for i in range(POINTS_AT_ONCE):
                points[i] = descent.tree.points + (first + min(start + i, count - 1)) * descent.distance.n_features
            measure(descent, first_lane, points, POINTS_AT_ONCE, False, totals)
            passed, worst = 0, load(<real*>descent.lists.worst + first_lane)
            for i in range(POINTS_AT_ONCE):
                store(distances + i * LANES, totals[i])
                passed |= <uint64_t>(own & lanes_at_most(totals[i], worst)) << i * LANES
            passed &= (<uint64_t>1 << min(count - start, <int>POINTS_AT_ONCE) * LANES) - 1
            while passed:
                place = lowest_bit(passed)
                passed &= passed - 1
                row, lane = descent.tree.order[first + start + place // LANES], first_lane + place % LANES
                if row != descent.own[lane] and row < descent.limits[lane]:
                    offer(&descent.lists, lane, distances[place], row)


cdef void descend(Descent* descent, Py_ssize_t node, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t first_leaf = <Py_ssize_t>1 << descent.tree.depth
    cdef const double* boxes[2]
    cdef vec totals[2]
    cdef real distances[2][PACKET]
    cdef unsigned prefer[2]
    cdef unsigned rest = lanes, unfilled = 0, strays
    cdef int side, first_lane
    if sizeof(real) != sizeof(double):
        return
    if node >= first_leaf:
        offer_leaf(descent, node - first_leaf, lanes)
        return
    for side in range(2):
        boxes[side], prefer[side] = descent.tree.boxes + (2 * node + side) * 2 * descent.distance.n_features, 0
        for first_lane from 0 <= first_lane < PACKET by LANES:
            store(distances[side] + first_lane, splat(0))
    while rest:
        first_lane = next_vector(&rest)
        descent.work_left -= 6 * LANES
        measure(descent, first_lane, boxes, 2, True, totals)
        unfilled |= lanes_at_most(splat(INFINITY), load(<real*>descent.lists.worst + first_lane)) << first_lane
        for side in range(2):
            store(distances[side] + first_lane, totals[side])
            prefer[side] |= lanes & lanes_below(totals[side], totals[1 - side]) << first_lane
    # The majority chooses the first child. Without one, it is the child that would win a tie.
    side = count_bits(prefer[1]) > count_bits(prefer[0])
    if not prefer[0] | prefer[1]:
        side = descent.tree.lowest[2 * node + 1] < descent.tree.lowest[2 * node]
    # A lane whose list isn't full would take every point of the farther child, so it visits its nearer one first.
    strays = unfilled & prefer[1 - side]
    enter(descent, 2 * node + side, distances[side], lanes & ~strays)
    enter(descent, 2 * node + 1 - side, distances[1 - side], lanes)
    if strays:
        enter(descent, 2 * node + side, distances[side], strays)
