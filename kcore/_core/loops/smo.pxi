# Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005): each step raises one
# variable and lowers another by as much.

cdef enum:
    ENTRIES_AHEAD = 128  # to prefetch, since a large matrix is not in the cache


cdef inline Py_ssize_t last_largest(vec values, vec starts, double* largest) noexcept nogil:
    """The index of the maximum, from each lane's best and its vector's start. The last tie wins, as in LIBSVM."""
    cdef real each[LANES]
    cdef real places[LANES]
    cdef real best = -INFINITY, chosen = -1
    cdef int lane
    store(each, values)
    store(places, starts)
    for lane in range(LANES):
        best = max(best, each[lane])
    for lane in range(LANES):
        chosen = max(chosen, places[lane] + lane if each[lane] == best else -1)
    largest[0] = best
    return <Py_ssize_t>chosen


cdef inline Py_ssize_t update_and_select_i(Dual* dual, Py_ssize_t i, Py_ssize_t j, double step) noexcept nogil:
    """Bring the residuals up to date with a step from j to i. Returns the i of the maximal violating pair."""
    cdef const real* raised = <real*>matrix_row(dual, i)
    cdef const real* lowered = <real*>matrix_row(dual, j)
    cdef const real* to_rise = <real*>dual.to_rise
    cdef real* residuals = <real*>dual.residuals
    cdef vec residual, gradient, steps = splat(step), best = splat(-INFINITY), chosen = splat(0), start = splat(0)
    cdef Py_ssize_t k, stride = dual.stride
    for k from 0 <= k < stride by LANES:
        prefetch_near(lowered + k + ENTRIES_AHEAD)
        residual = load(residuals + k) - steps * (load(raised + k) - load(lowered + k))
        store(residuals + k, residual)
        gradient = residual + load(to_rise + k)
        chosen, best = vmax(chosen, if_less(gradient, best, splat(0), start)), vmax(best, gradient)
        start += splat(LANES)
    return last_largest(best, chosen, &dual.max_gradient)


cdef inline Py_ssize_t select_j(Dual* dual, Py_ssize_t i) noexcept nogil:
    """The partner with which i lowers the objective most. A pair lowers it by slope^2 / (2 curvature)."""
    cdef const real* row = <real*>matrix_row(dual, i)
    cdef const real* residuals = <real*>dual.residuals
    cdef const real* to_fall = <real*>dual.to_fall
    cdef const real* diagonal = <real*>dual.diagonal
    cdef vec gradient = splat(dual.max_gradient), own = splat(dual.diagonal[i])
    # A smaller curvature counts as `flat`. Slopes are in units of the last violation, so that squares can't overflow.
    cdef vec flat = splat(max(1e-12 * fabs(dual.diagonal[i]), 1e-250)), unit = splat(1 / dual.violation)
    cdef vec slope, score, steepest = splat(0), best = splat(0), chosen = splat(0), start = splat(0)
    cdef Py_ssize_t k, stride = dual.stride
    cdef double best_score
    for k from 0 <= k < stride by LANES:
        prefetch_near(row + k + ENTRIES_AHEAD)
        slope = vmax(splat(0), gradient - (load(residuals + k) + load(to_fall + k)))
        steepest = vmax(steepest, slope)
        slope *= unit
        score = slope * slope / vmax(flat, own + load(diagonal + k) - splat(2) * load(row + k))
        chosen, best = vmax(chosen, if_less(score, best, splat(0), start)), vmax(best, score)
        start += splat(LANES)
    last_largest(steepest, chosen, &dual.violation)
    k = last_largest(best, chosen, &best_score)
    return k if best_score > 0 else -1


cdef Py_ssize_t optimize_pairs(Dual* dual, Py_ssize_t max_steps) noexcept nogil:
    cdef Py_ssize_t count, best, j, i = update_and_select_i(dual, 0, 0, 0)
    cdef double* values = dual.coefficients
    cdef double ceiling, floor, curvature, step, room_above, room_below
    for count in range(max_steps):
        j = select_j(dual, i) if fabs(dual.max_gradient) < INFINITY else -1
        if j < 0 or not dual.violation > dual.tolerance:
            return count
        # The penalty on a coefficient's size has a corner at 0, so a step stops there.
        ceiling, floor = 0 if values[i] < 0 else dual.upper[i], 0 if values[j] > 0 else dual.lower[j]
        room_above, room_below = ceiling - values[i], values[j] - floor
        curvature = dual.diagonal[i] + dual.diagonal[j] - 2 * dual.rows[i][j]
        step = min(room_above, room_below)
        if curvature > 0:
            step = min(step, (dual.max_gradient - (dual.residuals[j] + dual.to_fall[j])) / curvature)
        set_coefficient(dual, i, ceiling if step == room_above else min(values[i] + step, ceiling))
        set_coefficient(dual, j, floor if step == room_below else max(values[j] - step, floor))
        if not step < INFINITY:
            return count
        best = update_and_select_i(dual, i, j, step)
        # A step that met no bound leaves its two gradients equal. If rounding chose between them, the last bits of the
        # kernel's values would decide the path, and so the result would depend on the input's layout.
        if (best == i or best == j) and step < min(room_above, room_below):
            best = max(i, j)
            dual.max_gradient = dual.residuals[best] + dual.to_rise[best]
        i = best
    return max_steps
