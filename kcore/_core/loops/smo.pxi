# Sequential minimal optimisation, with the second-order choice of Fan, Chen and Lin (2005): each step raises one
# variable and lowers another by as much.

cdef enum:
    ENTRIES_AHEAD = 128  # to prefetch, since a large matrix is not in the cache
    PATIENCE = 10_000  # how often a helper looks for a new sweep, before it checks for Ctrl-C and yields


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


cdef inline Choice take_step(const Dual* dual, const Sweep* sweep, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Bring the residuals up to date with a step, and choose the i of the maximal violating pair."""
    cdef const real* raised = <real*>sweep.raised
    cdef const real* lowered = <real*>sweep.lowered
    cdef const real* to_rise = <real*>dual.to_rise
    cdef real* residuals = <real*>dual.residuals
    cdef vec residual, gradient, steps = splat(sweep.step), best = splat(-INFINITY), start = splat(first), chosen = start
    cdef Py_ssize_t k
    cdef Choice choice
    for k from first <= k < stop by LANES:
        prefetch_near(lowered + k + ENTRIES_AHEAD)
        residual = load(residuals + k) - steps * (load(raised + k) - load(lowered + k))
        store(residuals + k, residual)
        gradient = residual + load(to_rise + k)
        chosen, best = vmax(chosen, if_less(gradient, best, splat(0), start)), vmax(best, gradient)
        start += splat(LANES)
    choice.index, choice.violation = last_largest(best, chosen, &choice.score), 0
    return choice


cdef inline Choice find_partner(const Dual* dual, const Sweep* sweep, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Choose the j with which i lowers the objective most. A pair lowers it by slope^2 / (2 curvature)."""
    cdef const real* row = <real*>sweep.raised
    cdef const real* residuals = <real*>dual.residuals
    cdef const real* to_fall = <real*>dual.to_fall
    cdef const real* diagonal = <real*>dual.diagonal
    cdef vec gradient = splat(sweep.max_gradient), own = splat(sweep.own_diagonal)
    # A smaller curvature counts as `flat`. Slopes are in units of the last violation, so that squares can't overflow.
    cdef vec flat = splat(max(1e-12 * fabs(sweep.own_diagonal), 1e-250)), unit = splat(1 / sweep.violation)
    cdef vec slope, score, steepest = splat(0), best = splat(0), start = splat(first), chosen = start
    cdef Py_ssize_t k
    cdef Choice choice
    for k from first <= k < stop by LANES:
        prefetch_near(row + k + ENTRIES_AHEAD)
        slope = vmax(splat(0), gradient - (load(residuals + k) + load(to_fall + k)))
        steepest = vmax(steepest, slope)
        slope *= unit
        score = slope * slope / vmax(flat, own + load(diagonal + k) - splat(2) * load(row + k))
        chosen, best = vmax(chosen, if_less(score, best, splat(0), start)), vmax(best, score)
        start += splat(LANES)
    last_largest(steepest, chosen, &choice.violation)
    choice.index = last_largest(best, chosen, &choice.score)
    return choice


cdef inline Choice sweep_over(const Dual* dual, const Sweep* sweep, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    return find_partner(dual, sweep, first, stop) if sweep.lowered == NULL else take_step(dual, sweep, first, stop)


cdef Choice sweep_share(const Dual* dual, Py_ssize_t share) noexcept nogil:
    cdef Py_ssize_t n_vectors = dual.stride // MAX_LANES
    cdef Py_ssize_t first = n_vectors * share // dual.n_shares, stop = n_vectors * (share + 1) // dual.n_shares
    return sweep_over(dual, &dual.team.sweep, first * MAX_LANES, stop * MAX_LANES)


cdef Choice sweep_as_team(const Dual* dual, const Sweep* sweep) noexcept nogil:
    """The last tie wins here too, so the choice is the same for any number of shares."""
    cdef Py_ssize_t number = dual.team.n_sweeps + 1, index
    cdef Share* share
    dual.team.sweep = sweep[0]
    counter_write(&dual.team.n_sweeps, number)
    cdef Choice best = sweep_share(dual, 0)
    for index in range(1, dual.n_shares):
        share = dual.team.shares + index
        if counter_claim(&share.claimed, number):
            share.choice = sweep_share(dual, index)
        else:
            while counter_read(&share.finished) != number:
                pass
        if share.choice.score >= best.score:
            best.index, best.score = share.choice.index, share.choice.score
        best.violation = max(best.violation, share.choice.violation)
    return best


cdef void help_with_sweeps(const Dual* dual, Py_ssize_t index) noexcept nogil:
    cdef Share* share = dual.team.shares + index
    cdef Py_ssize_t number, latest = 0, _
    for _ in range(PATIENCE):
        number = counter_read(&dual.team.n_sweeps)
        if number != latest and counter_claim(&share.claimed, number):
            share.choice = sweep_share(dual, index)
            counter_write(&share.finished, number)
        latest = number


cdef inline Choice sweep_all(const Dual* dual, Sweep sweep) noexcept nogil:
    return sweep_as_team(dual, &sweep) if dual.n_shares > 1 else sweep_over(dual, &sweep, 0, dual.stride)


cdef inline Py_ssize_t update_and_select_i(Dual* dual, Py_ssize_t i, Py_ssize_t j, double step) noexcept nogil:
    cdef Choice choice = sweep_all(dual, Sweep(matrix_row(dual, i), matrix_row(dual, j), step, 0, 0, 0))
    dual.max_gradient = choice.score
    return choice.index


cdef inline Py_ssize_t select_j(Dual* dual, Py_ssize_t i) noexcept nogil:
    cdef Sweep sweep = Sweep(matrix_row(dual, i), NULL, 0, dual.max_gradient, dual.diagonal[i], dual.violation)
    cdef Choice choice = sweep_all(dual, sweep)
    dual.violation = choice.violation
    return choice.index if choice.score > 0 else -1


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
